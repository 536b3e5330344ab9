"""Sums over rows that don't depend on the rows' order: values are scaled, rounded to integers, and added exactly.

Arrays are (rows,), and None or NULL stands for all ones. `repeats` means that the weights are whole numbers, which
multiply a value after it is rounded and not before. The caller picks scales that keep every sum under 2^62. Threads
take blocks of rows, and each adds into its own part of the scratch.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport fabs, frexp, isfinite, ldexp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastboost._kernels.grow.structs cimport narrow_word
from fastboost._kernels.round.loops cimport (
    LINE, MASKED, N_TALLIES, REPEATED, SCALED, Operand, PackJob, PackTotals, RowGradients, SumLoops, Weighting,
)
from fastboost._kernels.runtime.maths cimport bits_of, clip, from_bits, nearest, rounder
from fastboost._kernels.runtime.memory cimport start_of
from fastboost._kernels.runtime.threads cimport run_blocks, run_tasks, sum_over_threads, threads_for

import numpy as np


cdef enum:
    BLOCK = 512

cdef double[BLOCK] ONES
for index in range(BLOCK):
    ONES[index] = 1


ctypedef struct ReduceJob:
    Operand source
    bint absolute
    int64_t* results


ctypedef struct TotalsJob:  # Each task sums one vector. They lie end to end, starting at `first.values`.
    Operand first
    Py_ssize_t n_rows
    int spare_bits
    double tiny
    double* out


ctypedef struct Rounded:  # what `round_narrow` has summed over a block
    int64_t total
    int64_t size
    int64_t lost
    uint64_t squares


ctypedef struct GroupJob:
    RowGradients rows
    const int32_t* groups
    int64_t* sums  # (threads, n_tallies, stride)
    Py_ssize_t n_tallies  # a power of two
    Py_ssize_t stride


cdef inline const double* block_of(const double* array, Py_ssize_t start) noexcept nogil:
    # Returns `array` from index `start` on, or a BLOCK of ones if it is NULL.
    return array + start if array else &ONES[0]


cdef inline void round_block(Operand source, Py_ssize_t start, Py_ssize_t count, int64_t* out) noexcept nogil:
    # Writes the weighted, scaled and rounded values of `count` rows from `start`, at most a BLOCK, to `out`.
    cdef const double* values = block_of(source.values, start)
    cdef const double* weights = block_of(source.weights, start)
    cdef double scale = source.scale
    cdef int64_t unit
    cdef Py_ssize_t i
    if source.values == NULL and (source.weights == NULL or source.weighting == MASKED):
        unit = nearest(scale)
        for i in range(count):
            out[i] = unit if weights[i] else 0
    elif source.weights == NULL:
        for i in range(count):
            out[i] = nearest(values[i] * scale)
    elif source.weighting == MASKED:
        for i in range(count):
            out[i] = nearest(zero_if_unweighted(values[i], weights[i]) * scale)
    elif source.weighting == REPEATED:
        for i in range(count):
            out[i] = nearest(zero_if_unweighted(values[i], weights[i]) * scale) * <int32_t>weights[i]
    else:
        for i in range(count):
            out[i] = nearest(values[i] * weights[i] * scale)


cdef inline double zero_if_unweighted(double value, double weight) noexcept nogil:
    # The scale ignores rows of weight 0, so their values could overflow the rounding.
    return value if weight else 0


cdef void peak_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Magnitudes order like their bits, with NaN above infinity. Four running maxima hide the comparison's latency.
    cdef const ReduceJob* job = <const ReduceJob*>shared
    cdef const double* values = block_of(job.source.values, start)
    cdef const double* weights = block_of(job.source.weights, start)
    cdef bint is_scaled = job.source.weighting == SCALED
    cdef int64_t[BLOCK] sizes
    cdef int64_t a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t i, quarter = (count + 3) // 4
    for i in range(count):
        sizes[i] = bits_of(fabs(values[i] * weights[i] if is_scaled else zero_if_unweighted(values[i], weights[i])))
    for i in range(count, 4 * quarter):
        sizes[i] = 0
    for i in range(quarter):
        a, b = max(a, sizes[i]), max(b, sizes[quarter + i])
        c, d = max(c, sizes[2 * quarter + i]), max(d, sizes[3 * quarter + i])
    job.results[LINE * thread] = max(job.results[LINE * thread], a, b, c, d)


cdef double find_peak(Operand source, Py_ssize_t n_rows, int64_t* scratch, int n_threads) noexcept nogil:
    # Returns the largest magnitude that a sum of `source` has to round, before scaling; NaN if any is NaN.
    cdef ReduceJob job = ReduceJob(source, False, scratch)
    cdef int thread
    n_threads = threads_for(n_threads, 0.3 * n_rows)
    memset(scratch, 0, 8 * LINE * n_threads)
    run_blocks(peak_block, &job, n_rows, BLOCK, n_threads)
    for thread in range(n_threads):
        scratch[0] = max(scratch[0], scratch[LINE * thread])
    return from_bits(scratch[0])


cdef void total_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const ReduceJob* job = <const ReduceJob*>shared
    cdef int64_t[BLOCK] rounded
    cdef int64_t total = 0
    cdef bint absolute = job.absolute
    cdef Py_ssize_t i
    round_block(job.source, start, count, rounded)
    for i in range(count):
        total += -rounded[i] if absolute and rounded[i] < 0 else rounded[i]
    job.results[LINE * thread] += total


cdef int64_t find_total(Operand source, bint absolute, Py_ssize_t n_rows, int64_t* scratch,
                        int n_threads) noexcept nogil:
    # Returns the fixed-point sum of `source`, or of its magnitudes if `absolute`.
    cdef ReduceJob job = ReduceJob(source, absolute, scratch)
    n_threads = threads_for(n_threads, 0.5 * n_rows)
    memset(scratch, 0, 8 * LINE * n_threads)
    run_blocks(total_block, &job, n_rows, BLOCK, n_threads)
    sum_over_threads(scratch, LINE, n_threads)
    return scratch[0]


cdef inline int64_t nearest_small(double x) noexcept nogil:
    # A faster `nearest`, for |x| < 2^51.
    return bits_of(x + rounder()) - bits_of(rounder())


cdef inline int64_t nearest_narrow(double x) noexcept nogil:
    # Rounds x, and saturates at the range of int32. A scale that was guessed may be too large, and x may be NaN.
    x = x if x < 2147483647.0 else 2147483647.0
    return nearest_small(x if x > -2147483647.0 else -2147483647.0)


cdef inline Rounded round_rows(const double* values, const double* weights, const Weighting weighting, double scale,
                               double floor, Py_ssize_t count, int64_t* out) noexcept nogil:
    # `round_narrow` for one constant `weighting`. MASKED rows may have NULL `weights`.
    cdef Rounded sums = Rounded(0, 0, 0, 0)
    cdef double value, size, weight
    cdef int64_t once, whole
    cdef Py_ssize_t i
    for i in range(count):
        weight = weights[i] if weighting != MASKED or weights else 1
        value = values[i] * weight if weighting == SCALED else zero_if_unweighted(values[i], weight)
        size = max(fabs(values[i]), floor) * (scale * weight if weighting == SCALED else scale)
        once = nearest_narrow(value * scale)
        out[i] = whole = nearest_narrow(<int32_t>once * weight) if weighting == REPEATED else once
        sums.total, sums.size = sums.total + whole, sums.size + (whole if whole > 0 else -whole)
        sums.squares += <uint64_t>(<int64_t><int32_t>once * <int32_t>whole)
        sums.lost += nearest_small((1 if weighting == SCALED else weight) if (size > 0) & (size < 1) else 0)
    return sums


cdef inline Rounded round_narrow(Operand source, double floor, Py_ssize_t start, Py_ssize_t count,
                                 int64_t* out) noexcept nogil:
    # `round_block` for results under 2^31, which also returns the sums that `PackTotals` describes.
    cdef const double* values = block_of(source.values, start)
    if source.weights == NULL:
        return round_rows(values, NULL, MASKED, source.scale, floor, count, out)
    if source.weighting == MASKED:
        return round_rows(values, source.weights + start, MASKED, source.scale, floor, count, out)
    if source.weighting == REPEATED:
        return round_rows(values, source.weights + start, REPEATED, source.scale, floor, count, out)
    return round_rows(values, source.weights + start, SCALED, source.scale, floor, count, out)


cdef void pack_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Quantizes a block of rows into their words, and adds them to the thread's totals.
    cdef const PackJob* job = <const PackJob*>shared
    cdef Py_ssize_t i, n_words = 1 + job.wide + job.counted
    cdef int64_t* words = job.words + start * n_words
    cdef PackTotals* totals = job.totals + thread
    cdef const double* weights = block_of(job.rows.g.weights, start)
    cdef const double* copies = block_of(job.rows.copies, start)
    cdef int64_t[BLOCK] gs, hs, ns
    cdef Rounded g = Rounded(0, 0, 0, 0), h = g
    cdef int64_t n = 0
    if job.wide:
        round_block(job.rows.g, start, count, gs)
        round_block(job.rows.h, start, count, hs)
        for i in range(count):
            words[i * n_words], words[i * n_words + 1] = gs[i], hs[i]
            g.total, h.total = g.total + gs[i], h.total + hs[i]
    else:
        g = round_narrow(job.rows.g, job.floor, start, count, gs)
        h = round_narrow(job.rows.h, job.floor, start, count, hs)
        for i in range(count):
            words[i * n_words] = narrow_word(gs[i], hs[i])
    for i in range(count):
        ns[i] = nearest_small(zero_if_unweighted(copies[i], weights[i]))
        n += ns[i]
    for i in range(count if job.counted else 0):
        words[(i + 1) * n_words - 1] = ns[i]
    totals[0] = PackTotals(totals.g + g.total, totals.h + h.total, totals.n + n, totals.size_g + g.size,
                           totals.size_h + h.size, totals.lost_g + g.lost, totals.lost_h + h.lost,
                           totals.squares + g.squares)


cdef void add_by_group(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Consecutive rows add to different tallies. They are often in one group, and each would wait for the last's store.
    cdef const GroupJob* job = <const GroupJob*>shared
    cdef const int32_t* groups = job.groups + start
    cdef int64_t* sums = job.sums + thread * job.n_tallies * job.stride
    cdef int64_t[BLOCK] gs, hs
    cdef uint32_t[BLOCK] places
    cdef uint32_t i, last_tally = job.n_tallies - 1, stride = job.stride
    cdef int64_t* pair
    round_block(job.rows.g, start, count, gs)
    round_block(job.rows.h, start, count, hs)
    for i in range(<uint32_t>count):
        places[i] = 2 * <uint32_t>groups[i] + (i & last_tally) * stride
    for i in range(<uint32_t>count):
        pair = sums + places[i]
        pair[0], pair[1] = pair[0] + gs[i], pair[1] + hs[i]


cdef void sum_groups(const RowGradients* rows, const int32_t* groups, Py_ssize_t n_groups, int64_t* scratch,
                     int n_threads) noexcept nogil:
    # Sums the fixed-point gradients and Hessians by `groups`, which gives each row's group, such as its leaf. The
    # result is (n_groups, 2), at the start of `scratch`.
    cdef int n_tallies = N_TALLIES if rows.n_rows > 32 * n_groups * n_threads else 1
    cdef GroupJob job = GroupJob(rows[0], groups, scratch, n_tallies, 2 * n_groups + LINE)
    n_threads = threads_for(n_threads, 1.5 * rows.n_rows - 2 * n_groups * n_threads)
    memset(scratch, 0, 8 * job.stride * n_tallies * n_threads)
    run_blocks(add_by_group, &job, rows.n_rows, BLOCK, n_threads)
    sum_over_threads(scratch, job.stride, n_tallies * n_threads)


cdef SumLoops loops = SumLoops(find_peak, find_total, pack_block, sum_groups)
LOOPS = PyCapsule_New(&loops, b"SumLoops", NULL)


cdef inline Operand operand(const double[::1] values, const double[::1] weights, double scale, bint repeats) noexcept:
    return Operand(start_of(values), start_of(weights), scale, REPEATED if repeats else SCALED)


def peak(const double[::1] values, const double[::1] weights, Py_ssize_t n_rows, bint repeats, int n_threads):
    """Return the largest magnitude among the terms of a weighted sum, or NaN if any is NaN, to choose its scale.

    That is the maximum of |value * weight| or, with `repeats`, of |value| among the rows of non-zero weight.
    """
    cdef int64_t[::1] scratch = np.empty(LINE * n_threads, np.int64)
    cdef Operand source = operand(values, weights, 1, repeats)
    cdef double found
    with nogil:
        found = find_peak(source, n_rows, &scratch[0], n_threads)
    return found


def total(const double[::1] values, const double[::1] weights, Py_ssize_t n_rows, double scale, bint repeats,
          int n_threads):
    """Return the weighted sum of `values` in fixed point: an integer, about `scale` times the true sum."""
    cdef int64_t[::1] scratch = np.empty(LINE * n_threads, np.int64)
    cdef Operand source = operand(values, weights, scale, repeats)
    with nogil:
        find_total(source, False, n_rows, &scratch[0], n_threads)
    return scratch[0]


cdef void total_vector(void* shared, Py_ssize_t index, int thread) noexcept nogil:
    cdef const TotalsJob* job = <const TotalsJob*>shared
    cdef Operand source = job.first
    cdef int64_t[LINE] scratch
    cdef int exponent
    source.values += index * job.n_rows
    cdef double highest = find_peak(source, job.n_rows, scratch, 1)
    if not isfinite(highest):
        job.out[index] = highest
    elif highest > job.tiny:
        frexp(highest, &exponent)
        source.scale = ldexp(1, job.spare_bits - exponent)
        job.out[index] = find_total(source, False, job.n_rows, scratch, 1) / source.scale


def totals(const double[:, ::1] values, const double[::1] weights, bint repeats, int spare_bits, double tiny,
           int n_threads):
    """Return the weighted sum of each vector in `values`, (vectors, rows), as `WeightedRows.total` would on one worker.

    Each vector is scaled so that its largest term is under 2^spare_bits. If that term is at most `tiny`, the sum is 0.
    """
    result = np.zeros(values.shape[0])
    if values.shape[0] == 0 or values.shape[1] == 0:
        return result
    cdef TotalsJob job = TotalsJob(operand(values[0], weights, 1, repeats), values.shape[1], spare_bits, tiny,
                                   <double*>start_of(result))
    with nogil:
        run_tasks(total_vector, &job, values.shape[0], threads_for(n_threads, values.shape[0] * job.n_rows))
    return result


def group_sums(const double[::1] values, const double[::1] others, const double[::1] weights, double scale,
               double other_scale, bint repeats, const int32_t[::1] groups, Py_ssize_t n_groups, int n_threads):
    """Return (n_groups, 2): each group's weighted fixed-point sums of `values` and of `others`.

    `groups` gives each row's group. `scale` and `other_scale` are the two columns' fixed-point scales.
    """
    cdef RowGradients rows = RowGradients(operand(values, weights, scale, repeats),
                                          operand(others, weights, other_scale, repeats), NULL, groups.shape[0], 0)
    cdef const int32_t* first_group = &groups[0] if rows.n_rows else NULL
    result = np.empty((2 * n_groups + LINE) * N_TALLIES * n_threads, np.int64)
    cdef int64_t[::1] sums = result
    with nogil:
        sum_groups(&rows, first_group, n_groups, &sums[0], n_threads)
    return result[:2 * n_groups].reshape(-1, 2)


def clipped_errors(const double[::1] residuals, const double[::1] steps, const int32_t[::1] groups, double limit):
    """Return (2, rows) for the errors residuals - steps[groups], as the Huber line search needs them.

    Row 0 is each error clipped to [-limit, limit]. Row 1 is 1 where the error was within those limits, and else 0.
    """
    result = np.empty((2, residuals.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row
    cdef double error
    with nogil:
        for row in range(residuals.shape[0]):
            error = residuals[row] - steps[groups[row]]
            out[0, row], out[1, row] = clip(error, -limit, limit), 1.0 if fabs(error) <= limit else 0.0
    return result
