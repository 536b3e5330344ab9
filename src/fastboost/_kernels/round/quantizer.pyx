"""Quantizes gradients and Hessians to integers, so that their sums are exact and independent of order.

With *narrow* words a row's gradient and Hessian share one int64, with 32 bits each. If that leaves too many rows under
one unit, each gets a *wide* word of its own. The scales bring the sums of |g| and of h over all workers into [2^29,
2^30) before rounding, or 2^31 times as much if wide. `grow/histograms/accumulate.pyx` proves that no sum overflows.

A scale changes only by powers of two, and so is nearly always the last tree's. The rows are packed with that one, and
the totals then show whether it was right. Only if they leave a doubt is it measured, in passes of its own. So a guess
never changes the result.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport frexp, ldexp
from libc.string cimport memset

from fastboost._kernels.round.loops cimport LINE, N_TALLIES, SCALED, PackJob
from fastboost._kernels.round.passes cimport catch_up, put_off
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport sum_over_threads, sum_over_workers

from fastboost._kernels import load

cdef object LOOPS = load("round.fixed_point").LOOPS


cdef enum:
    NARROW_BITS = 30
    WIDE_BITS = 61
    MAX_NARROW_TERMS = 1 << 28
    MIN_ROUNDED_ROWS = 10_000
    MIN_LEAF_UNITS = 1024  # A leaf's rounded sums serve only if its Hessian has so many units,
    UNITS_PER_LOST_ROW = 64  # and so many more for each row whose Hessian is under one unit.
    LOST_SHARE = 16  # Words are wide if narrow ones leave more than 1 in 16 of the sampled rows under one unit.

cdef double TINY = 1e-250  # Anything smaller counts as zero, so that no scale overflows.
cdef double MAX_GUESS = 1e200  # With a larger scale, the values may be nearing TINY.
cdef double WIDENING = 1LL << WIDE_BITS - NARROW_BITS


cdef inline int exponent_of(double x) noexcept nogil:
    # Returns the e with 2^(e - 1) <= |x| < 2^e, or 0 for 0.
    cdef int exponent
    frexp(x, &exponent)
    return exponent


cdef inline double scale_for(double peak, int64_t terms) noexcept nogil:
    # Returns a power of two that scales any sum of `terms` values, each at most `peak` in magnitude, to under 2^61.
    return ldexp(1, WIDE_BITS - exponent_of(terms) - exponent_of(max(peak, TINY)))


cdef inline double narrow_scale(double bound, double unit) noexcept nogil:
    # Returns the power of two, over `unit`, that scales `bound` into [2^29, 2^30). Any will do for a bound of 0.
    unit = ldexp(unit, -exponent_of(unit))
    return ldexp(1, NARROW_BITS - exponent_of(bound / unit)) / unit


cdef inline bint is_surely_right(int64_t size, int64_t terms) noexcept nogil:
    # Whether a scale is the one that measuring would give, if the magnitudes that it rounded sum to `size`. That is
    # within terms / 2 of their true sum, and so is `abs_sum_bound` for up to MAX_NARROW_TERMS. More always fail here.
    return (1 << NARROW_BITS - 1) + terms < size < (1 << NARROW_BITS) - terms


cdef class Quantizer:
    """Rounds the gradients and Hessians of `n_rows` rows to integers, one tree at a time, and sums them by leaf.

    `max_nodes` bounds a tree's size. In judging whether narrow words are precise enough, values under `negligible`
    count as if they were that large.
    """

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t max_nodes, double negligible, bint always_wide, communicator,
                 int n_threads):
        self.loops = <const SumLoops*>PyCapsule_GetPointer(LOOPS, b"SumLoops")
        self.communicator, self.is_alone, self.n_threads = communicator, communicator.size == 1, n_threads
        self.negligible, self.always_wide, self.buffers = negligible, always_wide, []
        self.words = <int64_t*>allocate(self.buffers, 3 * n_rows, 8)
        self.scratch = <int64_t*>allocate(self.buffers, (2 * max_nodes + LINE) * N_TALLIES * n_threads, 8)

    cdef int quantize(self, RowGradients* rows, double unit, Scales* last, bint counted,
                      RowPass* pending) except -1 nogil:
        # Takes the `pending` steps, sets the scales in `rows`, and fills `packed` and the other results. The gradients'
        # scale is a power of two over `unit`. `last` has the previous tree's narrow scales, or zeros, and is updated.
        cdef Scales guess = last[0]
        cdef bint is_guessed = 0 < guess.g < MAX_GUESS and 0 < guess.h < MAX_GUESS
        if is_guessed:
            self.pack(rows, guess, False, counted, pending)
        catch_up(pending)
        if not (is_guessed and is_surely_right(self.totals.size_g, rows.terms)):
            last.g = narrow_scale(self.abs_sum_bound(rows.g, rows), unit)
        if not (is_guessed and is_surely_right(self.totals.size_h, rows.terms)):
            last.h = narrow_scale(self.abs_sum_bound(rows.h, rows), 1)  # Thus Hessians of 1 are exact.
        if not (is_guessed and last.g == guess.g and last.h == guess.h):
            self.pack(rows, last[0], False, counted, pending)
        self.chance_gain = self.totals.squares / <double>max(self.totals.h, 1)
        if (self.always_wide or rows.terms > MAX_NARROW_TERMS
                or LOST_SHARE * max(self.totals.lost_g, self.totals.lost_h) > self.totals.n):
            self.pack(rows, Scales(last.g * WIDENING, last.h * WIDENING), True, counted, pending)
            self.chance_gain *= WIDENING
        return 0

    cdef int pack(self, RowGradients* rows, Scales scales, bint wide, bint counted, RowPass* pending) except -1 nogil:
        # Rounds the rows into `words`, in one pass with the `pending` steps. If they are `counted`, each gets a word
        # for its count, unless the words are narrow and every count is 1.
        cdef bint counts_one = counted and not wide and rows.copies == NULL
        rows.g.scale, rows.h.scale, self.wide = scales.g, scales.h, wide
        self.packed = RowWords(self.words, 1 + wide + counted - counts_one, counts_one)
        cdef PackJob job = PackJob(rows[0], self.negligible, wide, counted and not counts_one, self.words,
                                   <PackTotals*>self.scratch)
        memset(self.scratch, 0, self.n_threads * sizeof(PackTotals))
        put_off(pending, self.loops.pack, &job, 1)
        catch_up(pending)
        sum_over_threads(self.scratch, LINE, self.n_threads)
        self.all_reduce(self.scratch, LINE)
        self.totals = job.totals[0]
        return 0

    cdef bint is_precise(self, int64_t hessian, double l2) noexcept nogil:
        # Whether a leaf's value can be taken from the sums of its words. Rounding must move it by far less than the
        # choice of rows does. With few rows, summing them again costs next to nothing. A sum of 0 may be unknown.
        cdef int64_t least = MIN_LEAF_UNITS + UNITS_PER_LOST_ROW * self.totals.lost_h
        return hessian > 0 and (self.wide or (self.totals.n >= MIN_ROUNDED_ROWS and hessian + l2 >= least))

    cdef void widen(self, RowGradients* rows) noexcept nogil:
        # Raises the scales in `rows` to those of wide words, for `sum_by_leaf`.
        if not self.wide:
            rows.g.scale, rows.h.scale = rows.g.scale * WIDENING, rows.h.scale * WIDENING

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
        if not self.is_alone:
            with gil:
                sum_over_workers(self.communicator, integers, count)
        return 0
