"""Sums over rows that don't depend on their order: numbers are scaled, rounded to integers, and added as such.

Arrays are (rows,). A `weights` of None, or a `hessians` of None, is all ones. Where the weights are `repeats`, a value
is rounded before it is multiplied, so that a weight of 3 gives just what three rows would. The caller picks scales
that keep every sum under 2^62. Threads take blocks of rows, and their sums meet in a reduction.
"""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.runtime.maths cimport bits_of, from_bits, nearest
from fastboost._kernels.runtime.memory cimport start_of
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


cdef enum:
    BLOCK = 512
    LINE = 8  # words in a cache line, which keeps the threads' results apart


ctypedef struct Operand:
    const double* values
    const double* weights
    double scale
    bint repeats


ctypedef struct ReduceJob:
    Operand source
    bint absolute
    int64_t* results  # (threads, LINE)


ctypedef struct PackJob:
    Operand g
    Operand h
    Operand n
    double floor
    bint wide
    Py_ssize_t n_words
    int64_t* words
    int64_t* totals  # (threads, LINE)


ctypedef struct GroupJob:
    Operand g
    Operand h
    const int32_t* groups
    int64_t* sums  # (threads, stride)
    Py_ssize_t stride


cdef inline void round_block(Operand source, Py_ssize_t start, Py_ssize_t count, int64_t* out) noexcept nogil:
    cdef const double* values = source.values
    cdef const double* weights = source.weights
    cdef Py_ssize_t i
    if weights == NULL:
        for i in range(count):
            out[i] = nearest((values[start + i] if values else 1) * source.scale)
    elif source.repeats:
        for i in range(count):
            out[i] = nearest(((values[start + i] if values else 1) if weights[start + i] else 0) * source.scale) \
                * <int32_t>weights[start + i]
    else:
        for i in range(count):
            out[i] = nearest((values[start + i] if values else 1) * weights[start + i] * source.scale)


cdef void peak_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Magnitudes are ordered as their bits, with NaN above infinity.
    cdef const ReduceJob* job = <const ReduceJob*>shared
    cdef Operand source = job.source
    cdef Py_ssize_t i
    cdef int64_t peak = job.results[LINE * thread]
    cdef double value
    for i in range(start, start + count):
        value = source.values[i] if source.values else 1
        if source.weights:
            value *= (1.0 if source.weights[i] else 0.0) if source.repeats else source.weights[i]
        peak = max(peak, bits_of(fabs(value)))
    job.results[LINE * thread] = peak


def peak(const double[::1] values, const double[::1] weights, Py_ssize_t n_rows, bint repeats, int n_threads):
    """Return the greatest magnitude that will be rounded; NaN if there is one."""
    cdef int64_t[::1] peaks = np.zeros(LINE * n_threads, np.int64)
    cdef ReduceJob job = ReduceJob(Operand(start_of(values), start_of(weights), 1, repeats), False, &peaks[0])
    with nogil:
        run_blocks(peak_block, &job, n_rows, BLOCK, threads_for(n_threads, 0.3 * n_rows))
    for thread in range(n_threads):
        peaks[0] = max(peaks[0], peaks[LINE * thread])
    return from_bits(peaks[0])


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


def total(const double[::1] values, const double[::1] weights, Py_ssize_t n_rows, double scale, bint repeats,
          bint absolute, int n_threads):
    """Return the sum of the rounded values, or of their magnitudes."""
    cdef int64_t[::1] totals = np.zeros(LINE * n_threads, np.int64)
    cdef ReduceJob job = ReduceJob(Operand(start_of(values), start_of(weights), scale, repeats), absolute, &totals[0])
    with nogil:
        run_blocks(total_block, &job, n_rows, BLOCK, threads_for(n_threads, 0.5 * n_rows))
    for thread in range(1, n_threads):
        totals[0] += totals[LINE * thread]
    return totals[0]


cdef int64_t count_lost(Operand source, double floor, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    # Rows whose value is not zero, yet under one unit.
    cdef Py_ssize_t i
    cdef int64_t lost = 0
    cdef double size, weight
    for i in range(start, start + count):
        size = max(fabs(source.values[i]), floor) if source.values else 1
        weight = source.weights[i] if source.weights else 1
        size *= source.scale * (1 if source.repeats else weight)
        lost += (<int32_t>weight if source.repeats else 1) if (size > 0) & (size < 1) else 0
    return lost


cdef void pack_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const PackJob* job = <const PackJob*>shared
    cdef Operand g = job.g, h = job.h, n = job.n
    cdef Py_ssize_t n_words = job.n_words, wide = job.wide
    cdef int64_t* words = job.words + start * n_words
    cdef int64_t* totals = job.totals + thread * LINE
    cdef int64_t[BLOCK] gs, hs
    cdef int64_t sum_g = 0, sum_h = 0, sum_n = 0, rows
    cdef Py_ssize_t i
    round_block(g, start, count, gs)
    round_block(h, start, count, hs)
    for i in range(count):
        sum_g += gs[i]
        sum_h += hs[i]
    if n_words == 1:
        for i in range(count):
            words[i] = gs[i] * 4294967296LL + hs[i]
    elif wide:
        for i in range(count):
            words[i * n_words], words[i * n_words + 1] = gs[i], hs[i]
    else:
        for i in range(count):
            words[2 * i] = gs[i] * 4294967296LL + hs[i]
    for i in range(count if n_words > 1 + wide else 0):
        rows = 1
        if g.weights and g.weights[start + i] == 0:
            rows = 0
        elif n.weights:
            rows = <int64_t>n.weights[start + i]
        words[(i + 1) * n_words - 1] = rows
        sum_n += rows
    totals[0] += sum_g
    totals[1] += sum_h
    totals[2] += sum_n
    if not wide:
        totals[3] += count_lost(g, job.floor, start, count)
        totals[4] += count_lost(h, job.floor, start, count)


def pack(const double[::1] gradients, const double[::1] hessians, const double[::1] weights, const double[::1] copies,
         double g_scale, double h_scale, bint repeats, double floor, bint wide, int64_t[:, ::1] words, int n_threads):
    """Fill `words`, (rows, 1 to 3): g and h in one word or two, and if there is a word more, the row's count.

    A row counts as its `copies`, or as one. Returns the sums of g, h and the counts, then how many rows lose their g
    and their h to rounding in one word. For that, no value counts as smaller than `floor`.
    """
    cdef Operand g = Operand(start_of(gradients), start_of(weights), g_scale, repeats)
    cdef Operand h = Operand(start_of(hessians), g.weights, h_scale, repeats)
    cdef Operand n = Operand(NULL, start_of(copies), 1, True)
    result = np.zeros((n_threads, LINE), np.int64)
    cdef int64_t[:, ::1] totals = result
    cdef int64_t* first_word = &words[0, 0] if words.shape[0] else NULL
    cdef PackJob job = PackJob(g, h, n, floor, wide, words.shape[1], first_word, &totals[0, 0])
    with nogil:
        run_blocks(pack_block, &job, words.shape[0], BLOCK, threads_for(n_threads, words.shape[0]))
    return result[0] if n_threads == 1 else result.sum(axis=0)


cdef void add_by_group(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const GroupJob* job = <const GroupJob*>shared
    cdef const int32_t* groups = job.groups
    cdef int64_t* sums = job.sums + thread * job.stride
    cdef int64_t[BLOCK] gs, hs
    cdef Py_ssize_t i, place
    round_block(job.g, start, count, gs)
    round_block(job.h, start, count, hs)
    for i in range(count):
        place = 2 * <Py_ssize_t>groups[start + i]
        sums[place], sums[place + 1] = sums[place] + gs[i], sums[place + 1] + hs[i]


def group_sums(const double[::1] gradients, const double[::1] hessians, const double[::1] weights, double g_scale,
               double h_scale, bint repeats, const int32_t[::1] groups, Py_ssize_t n_groups, int n_threads):
    """(n_groups, 2): the sums of g and of h in each group, such as a leaf. Each thread adds into its own copy."""
    cdef Operand g = Operand(start_of(gradients), start_of(weights), g_scale, repeats)
    cdef Operand h = Operand(start_of(hessians), g.weights, h_scale, repeats)
    cdef Py_ssize_t n_rows = groups.shape[0]
    n_threads = threads_for(n_threads, 1.5 * n_rows - 2 * n_groups * n_threads)
    result = np.zeros((n_threads, n_groups + 4, 2), np.int64)
    cdef int64_t[:, :, ::1] sums = result
    cdef const int32_t* first_group = &groups[0] if n_rows else NULL
    cdef GroupJob job = GroupJob(g, h, first_group, &sums[0, 0, 0], 2 * sums.shape[1])
    with nogil:
        run_blocks(add_by_group, &job, n_rows, BLOCK, n_threads)
    return (result[0] if n_threads == 1 else result.sum(axis=0))[:n_groups]
