"""Gradients and Hessians as integers.

Scales come from the sums of |g| and h over all workers, so no sum over any rows can overflow. In one *narrow* word g
and h have 32 bits each, and those sums are at most 2^30 plus half a unit a row. Where that leaves too many rows under
one unit, each gets a *wide* word, and the sums are at most 2^61.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport frexp, ldexp
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.round.loops cimport LINE, SCALED, Operand, PackTotals, RowGradients, SumLoops
from fastboost._kernels.runtime.memory cimport allocate

import numpy as np


cdef enum:
    NARROW_BITS = 30
    WIDE_BITS = 61
    MAX_NARROW_TERMS = 1 << 28
    LOST_SHARE = 16  # narrow words may lose one in so many of the rows that the tree sees

cdef double TINY = 1e-250  # anything smaller counts as zero, so that no scale overflows


cdef inline int exponent_of(double x) noexcept nogil:
    cdef int exponent
    frexp(x, &exponent)
    return exponent


cdef inline double scale_for(double peak, int64_t terms) noexcept nogil:
    # The greatest power of two at which any sum of values up to that peak fits a word.
    return ldexp(1, WIDE_BITS - exponent_of(terms) - exponent_of(max(peak, TINY)))


cdef class Quantizer:
    """Rounds each tree's gradients in turn, into the same words. Those under `negligible` may lose their precision."""

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t max_nodes, double negligible, bint always_wide, communicator,
                 int n_threads, loops):
        self.loops = <const SumLoops*>PyCapsule_GetPointer(loops, b"SumLoops")
        self.communicator, self.is_alone, self.n_threads = communicator, communicator.size == 1, n_threads
        self.negligible, self.always_wide, self.buffers = negligible, always_wide, []
        self.words = <int64_t*>allocate(self.buffers, 3 * n_rows, 8)
        self.scratch = <int64_t*>allocate(self.buffers, (2 * max_nodes + LINE) * n_threads, 8)

    cdef int quantize(self, RowGradients* rows, bint counted) except -1 nogil:
        # Sets the rows' scales, and fills the words: narrow ones if they will do, and one for the count if `counted`.
        cdef double g_bound = self.abs_sum_bound(rows.g, rows), h_bound = self.abs_sum_bound(rows.h, rows)
        self.pack(rows, g_bound, h_bound, self.always_wide or rows.terms > MAX_NARROW_TERMS, counted)
        if LOST_SHARE * max(self.totals.lost_g, self.totals.lost_h) > self.totals.n:
            self.pack(rows, g_bound, h_bound, True, counted)
        return 0

    cdef int pack(self, RowGradients* rows, double g_bound, double h_bound, bint wide, bint counted) except -1 nogil:
        # The gradients' scale follows the target's exactly. The Hessians' is a power of two, so that ones stay whole.
        cdef int bits = WIDE_BITS if wide else NARROW_BITS
        rows.g.scale = ldexp(1, bits) / (g_bound if g_bound else 1)
        rows.h.scale = ldexp(1, bits - exponent_of(h_bound if h_bound else 1))
        self.wide = wide
        self.totals = self.loops.pack(rows, self.negligible, wide, counted, self.words, self.scratch, self.n_threads)
        return self.all_reduce(<int64_t*>&self.totals, sizeof(PackTotals) // 8)

    cdef int widen(self, RowGradients* rows) except -1 nogil:
        # Turns the scales of the words into those of wide ones, from which leaf values always come.
        if not self.wide:
            rows.g.scale = ldexp(rows.g.scale, WIDE_BITS - NARROW_BITS)
            rows.h.scale = ldexp(rows.h.scale, WIDE_BITS - NARROW_BITS)
        return 0

    cdef int scale_by_peaks(self, RowGradients* rows) except -1 nogil:
        # Sets wide scales, for gradients that no split was searched on.
        rows.g.scale = scale_for(self.peak(rows.g, rows.n_rows), rows.terms)
        rows.h.scale = scale_for(self.peak(rows.h, rows.n_rows), rows.terms)
        return 0

    cdef int64_t* sum_by_leaf(self, const RowGradients* rows, const int32_t* leaf_of_row,
                              Py_ssize_t n_nodes) except NULL nogil:
        # Returns (n_nodes, 2) of G and H, which hold until the next call of any method.
        self.loops.sum_groups(rows, leaf_of_row, n_nodes, self.scratch, self.n_threads)
        self.all_reduce(self.scratch, 2 * n_nodes)
        return self.scratch

    cdef double total(self, Operand source, const RowGradients* rows) except? -1 nogil:
        source.scale = scale_for(self.peak(source, rows.n_rows), rows.terms)
        cdef int64_t total = self.loops.total(source, False, rows.n_rows, self.scratch, self.n_threads)
        self.all_reduce(&total, 1)
        return total / source.scale

    cdef double peak(self, Operand source, Py_ssize_t n_rows) except -1 nogil:
        # The greatest magnitude that a sum has to round, on any worker.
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
        # A close upper bound on the sum of weight * |value|.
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
        # Replaces each with its sum over the workers.
        if not self.is_alone:
            with gil:
                all_reduce_array(self.communicator, <int64_t[:count]>integers)
        return 0


cdef int all_reduce_array(communicator, int64_t[::1] integers) except -1:
    own = np.asarray(integers)
    own[:] = communicator.sum(own.copy())
    return 0
