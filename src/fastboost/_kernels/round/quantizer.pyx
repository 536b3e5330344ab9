"""Quantizes gradients and Hessians to integers, so that their sums are exact and independent of order.

With *narrow* words a row's gradient and Hessian share one int64, with 32 bits each. If that leaves too many rows under
one unit, each gets a *wide* word of its own. The scales make the sums of |g| and of h over all workers at most 2^30
(narrow) or 2^61 (wide) before rounding. `grow/histograms/accumulate.pyx` proves that no sum then overflows.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport frexp, ldexp
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.round.loops cimport LINE, N_TALLIES, SCALED, Operand, PackTotals, RowGradients, SumLoops
from fastboost._kernels.runtime.memory cimport allocate

import numpy as np


cdef enum:
    NARROW_BITS = 30
    WIDE_BITS = 61
    MAX_NARROW_TERMS = 1 << 28
    LOST_SHARE = 16  # Words are wide if narrow ones leave more than 1 in 16 of the sampled rows under one unit.

cdef double TINY = 1e-250  # Anything smaller counts as zero, so that no scale overflows.


cdef inline int exponent_of(double x) noexcept nogil:
    # Returns the e with 2^(e - 1) <= |x| < 2^e, or 0 for 0.
    cdef int exponent
    frexp(x, &exponent)
    return exponent


cdef inline double scale_for(double peak, int64_t terms) noexcept nogil:
    # Returns a power of two that scales any sum of `terms` values, each at most `peak` in magnitude, to under 2^61.
    return ldexp(1, WIDE_BITS - exponent_of(terms) - exponent_of(max(peak, TINY)))


cdef class Quantizer:
    """Rounds the gradients and Hessians of `n_rows` rows to integers, one tree at a time, and sums them by leaf.

    `max_nodes` bounds a tree's size. A row's gradient and Hessian get 32 bits each if that is precise enough, and 64
    bits each otherwise or if `always_wide`. In judging the precision, values under `negligible` count as if they were
    that large.
    """

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t max_nodes, double negligible, bint always_wide, communicator,
                 int n_threads, loops):
        self.loops = <const SumLoops*>PyCapsule_GetPointer(loops, b"SumLoops")
        self.communicator, self.is_alone, self.n_threads = communicator, communicator.size == 1, n_threads
        self.negligible, self.always_wide, self.buffers = negligible, always_wide, []
        self.words = <int64_t*>allocate(self.buffers, 3 * n_rows, 8)
        self.scratch = <int64_t*>allocate(self.buffers, (2 * max_nodes + LINE) * N_TALLIES * n_threads, 8)

    cdef int quantize(self, RowGradients* rows, bint counted) except -1 nogil:
        # Sets the scales in `rows`, and fills `words`, `totals` and `wide`. It uses narrow words if they are precise
        # enough. If `counted`, each row gets one more word for its count.
        cdef double g_bound = self.abs_sum_bound(rows.g, rows), h_bound = self.abs_sum_bound(rows.h, rows)
        self.pack(rows, g_bound, h_bound, self.always_wide or rows.terms > MAX_NARROW_TERMS, counted)
        if LOST_SHARE * max(self.totals.lost_g, self.totals.lost_h) > self.totals.n:
            self.pack(rows, g_bound, h_bound, True, counted)
        return 0

    cdef int pack(self, RowGradients* rows, double g_bound, double h_bound, bint wide, bint counted) except -1 nogil:
        # Scales and rounds the rows into `words`, given upper bounds on the sums of |g| and h. The gradients' scale is
        # exactly inverse to their bound, so rescaling the target gives the same integers. The Hessians' scale is a
        # power of two, so that Hessians of 1 are exact.
        cdef int bits = WIDE_BITS if wide else NARROW_BITS
        rows.g.scale = ldexp(1, bits) / (g_bound if g_bound else 1)
        rows.h.scale = ldexp(1, bits - exponent_of(h_bound if h_bound else 1))
        self.wide = wide
        self.totals = self.loops.pack(rows, self.negligible, wide, counted, self.words, self.scratch, self.n_threads)
        return self.all_reduce(<int64_t*>&self.totals, sizeof(PackTotals) // 8)

    cdef int widen(self, RowGradients* rows) except -1 nogil:
        # Raises the scales in `rows` from those of narrow words to those of wide ones, which leaf values always use.
        if not self.wide:
            rows.g.scale = ldexp(rows.g.scale, WIDE_BITS - NARROW_BITS)
            rows.h.scale = ldexp(rows.h.scale, WIDE_BITS - NARROW_BITS)
        return 0

    cdef int scale_by_peaks(self, RowGradients* rows) except -1 nogil:
        # Sets wide scales in `rows` from the largest magnitudes, for gradients that `quantize` has not seen.
        rows.g.scale = scale_for(self.peak(rows.g, rows.n_rows), rows.terms)
        rows.h.scale = scale_for(self.peak(rows.h, rows.n_rows), rows.terms)
        return 0

    cdef int64_t* sum_by_leaf(self, const RowGradients* rows, const int32_t* leaf_of_row,
                              Py_ssize_t n_nodes) except NULL nogil:
        # Returns (n_nodes, 2): each leaf's fixed-point gradient and Hessian sums over all workers. The result is in the
        # scratch, so it is valid only until the next call of any method.
        self.loops.sum_groups(rows, leaf_of_row, n_nodes, self.scratch, self.n_threads)
        self.all_reduce(self.scratch, 2 * n_nodes)
        return self.scratch

    cdef double total(self, Operand source, const RowGradients* rows) except? -1 nogil:
        # Returns the weighted sum of `source` over all workers, in the values' own units.
        source.scale = scale_for(self.peak(source, rows.n_rows), rows.terms)
        cdef int64_t total = self.loops.total(source, False, rows.n_rows, self.scratch, self.n_threads)
        self.all_reduce(&total, 1)
        return total / source.scale

    cdef double peak(self, Operand source, Py_ssize_t n_rows) except -1 nogil:
        # Returns the largest magnitude on any worker that a sum of `source` has to round. Raises on divergence.
        if source.values == NULL and source.weighting != SCALED:
            return 1
        cdef double peak = self.loops.peak(source, n_rows, self.scratch, self.n_threads)
        if not self.is_alone:
            with gil:
                peak = self.communicator.max(peak)
        if not peak < 1e265:
            raise FloatingPointError(
                "the loss's gradients are no longer finite: lower learning_rate, or check the loss and the offset")
        return peak

    cdef double abs_sum_bound(self, Operand source, const RowGradients* rows) except -1 nogil:
        # Returns a tight upper bound on the sum of weight * |value| over all workers; 0 if all values are under TINY.
        # Adding `terms` to the rounded total covers the rounding error of half a unit a term.
        if source.values == NULL and source.weighting != SCALED and source.weights == NULL:
            return rows.terms
        cdef double peak = self.peak(source, rows.n_rows)
        if peak <= TINY:
            return 0
        source.scale = ldexp(1, WIDE_BITS - exponent_of(rows.terms)) / peak
        cdef int64_t total = self.loops.total(source, True, rows.n_rows, self.scratch, self.n_threads)
        self.all_reduce(&total, 1)
        return (total + rows.terms) / source.scale

    cdef int all_reduce(self, int64_t* integers, Py_ssize_t count) except -1 nogil:
        # Replaces each of `count` integers with its sum over all workers.
        if not self.is_alone:
            with gil:
                all_reduce_array(self.communicator, <int64_t[:count]>integers)
        return 0


cdef int all_reduce_array(communicator, int64_t[::1] integers) except -1:
    own = np.asarray(integers)
    own[:] = communicator.sum(own.copy())
    return 0
