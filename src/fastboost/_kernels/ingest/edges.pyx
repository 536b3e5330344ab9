"""Chooses bin edges from sorted values, so that the bins have about equal weight."""
from cython cimport floating
from libc.math cimport INFINITY, fabs, floor
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.runtime.maths cimport between

import numpy as np


ctypedef struct Distinct:  # a column's distinct values, ascending, and the total weight of each
    double* values
    double* lows  # after `merge_roundings`, the least of each merged run, of which `values` has the greatest
    int64_t* weights
    Py_ssize_t count
    int64_t total


cdef inline void add_value(Distinct* column, double value, int64_t weight) noexcept nogil:
    # Appends `value` to `column`, or adds `weight` to the last value if they are equal.
    if column.count and column.values[column.count - 1] == value:
        column.weights[column.count - 1] += weight
    else:
        column.values[column.count], column.weights[column.count] = value + 0.0, weight  # -0 becomes 0
        column.count += 1
    column.total += weight


cdef void collect(const floating* values, const int64_t* weights, Py_ssize_t count, int64_t total,
                  Distinct* column) noexcept nogil:
    # Fills `column` with the distinct values among `count` sorted `values`, leaving out NaN. NULL `weights` are ones.
    # Any part of the weight `total` that `values` lack belongs to the implicit zeros of a sparse column.
    cdef Py_ssize_t i
    cdef int64_t zeros = total
    for i in range(count):
        zeros -= weights[i] if weights else 1
    column.count = column.total = 0
    for i in range(count):
        if zeros and not values[i] < 0:
            add_value(column, 0, zeros)
            zeros = 0
        if values[i] != values[i]:
            break
        add_value(column, values[i], weights[i] if weights else 1)
    if zeros:
        add_value(column, 0, zeros)


cdef inline bint may_be_one(double low, double high) noexcept nogil:
    # Whether two values are as close as one number that was computed in two ways: within 2^-38 of their size, or of 1
    # if they are smaller, as for sin(pi) and 0. Small values that a float32 holds get 2^-20. Integers are exact.
    cdef double gap = high - low, size = max(-low, high, 1.0)
    cdef double tolerance = 2.0 ** -20 if (<float>low == low) & (<float>high == high) & (size < 1024) else 2.0 ** -38
    return gap < tolerance * size and not (low == floor(low) and high == floor(high))


cdef inline bint is_one_value(const Distinct* column, Py_ssize_t first, Py_ssize_t last, double below) noexcept nogil:
    # Whether the close values first to last differ only by rounding; `below` is the value before them. Closeness alone
    # would merge a column in tiny units, so they must also lie far from all others, and not be most of a long column.
    cdef double low = column.values[first], high = column.values[last]
    cdef double above = column.values[last + 1] if last + 1 < column.count else INFINITY
    cdef double distance = min(low - below, above - high)
    if distance == INFINITY:
        return high - low <= 2.0 ** -50 * fabs(high)
    if last - first > 1 and (high - low) * 2.0 ** 14 > max(-low, high) and not low < 0 < high:
        return False  # Rounding errors would lie on both sides of 0, so these are real, like p-values.
    return (high - low) * 2.0 ** 14 <= distance and (last - first < 16 or 2 * (last - first) < column.count)


cdef void merge_roundings(Distinct* column, double* lows) noexcept nogil:
    # Merges, in place, each run of values that differ only by rounding, with `lows` as scratch for `column.lows`. An
    # edge within such a run would send a new value to either side, by how it was computed or how its file rounded it.
    cdef Py_ssize_t i, last, first = 0, kept = 0
    cdef bint merges
    column.lows = column.values
    for i in range(column.count - 1):
        if may_be_one(column.values[i], column.values[i + 1]):
            break
    else:
        return
    column.lows = lows
    while first < column.count:
        last = first
        while last + 1 < column.count and may_be_one(column.values[last], column.values[last + 1]):
            last += 1
        merges = last > first and is_one_value(column, first, last, column.values[kept - 1] if kept else -INFINITY)
        for i in range(first, last + 1):
            if merges and i > first:
                column.weights[kept - 1] += column.weights[i]
            else:
                column.lows[kept], column.weights[kept] = column.values[i], column.weights[i]
                kept += 1
            column.values[kept - 1] = column.values[i]
        first = last + 1
    column.count = kept


cdef Py_ssize_t cut(const Distinct* column, Py_ssize_t max_bins, double* edges) noexcept nogil:
    # Writes at most `max_bins` upper bin edges to `edges`, the last infinite, and returns their number. A value that
    # outweighs an average bin gets a bin to itself, and the other (light) values share the remaining bins evenly.
    cdef Py_ssize_t i, n_edges = 0, light_bins = max_bins
    cdef int64_t light = column.total, held = 0, heavy = column.total // max_bins + 1
    cdef const int64_t* weights = column.weights
    cdef bint close
    for i in range(column.count):
        if weights[i] >= heavy:
            light, light_bins = light - weights[i], light_bins - 1
    for i in range(column.count - 1):
        held += weights[i] if weights[i] < heavy else 0
        close = column.count - i <= max_bins - n_edges or weights[i] >= heavy
        if not close and weights[i + 1] >= heavy:
            close = light_bins > 1
        elif not close:
            close = (held + weights[i + 1] / 2.0) * light_bins > light and light_bins > 1
        if close and n_edges < max_bins - 1:
            edges[n_edges] = between(column.values[i], column.lows[i + 1])
            n_edges += 1
            light, light_bins, held = light - held, light_bins - (held > 0), 0
    edges[n_edges] = INFINITY
    return n_edges + 1


def summarise(const floating[::1] values, const int64_t[::1] weights, const int64_t[::1] starts, int64_t total,
              Py_ssize_t max_bins):
    """Choose up to `max_bins` bins for each column j, from its sorted values[starts[j]:starts[j + 1]], with NaN last.

    `weights` are positive, or None for ones. `total` is the weight of all rows, including a sparse column's implicit
    zeros. Return five arrays: all columns' upper edges, concatenated, each column's ending in infinity; and by column,
    the number of bins, the number of distinct values, the commonest value (which may be NaN), and that value's share of
    the weight.
    """
    cdef Py_ssize_t j, i, top, used = 0, n_columns = starts.shape[0] - 1
    lengths = np.diff(starts) + 1
    cdef double[::1] distinct_values = np.empty(lengths.max()), edges = np.empty(np.minimum(lengths, max_bins).sum())
    cdef double[::1] lows = np.empty(lengths.max())
    cdef int64_t[::1] distinct_weights = np.empty(lengths.max(), np.int64)
    cdef int32_t[::1] n_bins = np.empty(n_columns, np.int32), n_distinct = np.empty(n_columns, np.int32)
    cdef double[::1] commonest = np.full(n_columns, np.nan), share = np.empty(n_columns)
    cdef Distinct column = Distinct(&distinct_values[0], NULL, &distinct_weights[0], 0, 0)
    cdef const floating* all_values = &values[0] if values.shape[0] else NULL
    cdef const int64_t* all_weights = &weights[0] if weights is not None and weights.shape[0] else NULL
    with nogil:
        for j in range(n_columns):
            collect(all_values + starts[j], all_weights + starts[j] if all_weights else NULL, starts[j + 1] - starts[j],
                    total, &column)
            merge_roundings(&column, &lows[0])
            n_distinct[j], n_bins[j] = column.count, cut(&column, max_bins, &edges[used])
            used += n_bins[j]
            top = total - column.total
            for i in range(column.count):
                if column.weights[i] > top:
                    top, commonest[j] = column.weights[i], column.values[i]
            share[j] = top / <double>total
    return (np.asarray(edges)[:used], np.asarray(n_bins), np.asarray(n_distinct), np.asarray(commonest),
            np.asarray(share))
