"""Tables of function pointers, through which the round (compiled once) calls the loops compiled for each CPU level.

The functions are documented where they are defined: `round/fixed_point.pyx`, `round/gradients.pyx` and
`round/sampling.pyx`.
"""
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef enum:
    LINE = 8  # 64-bit words in a cache line; threads' results lie this far apart to avoid false sharing
    N_TALLIES = 4  # the most copies of its sums that a thread keeps in `sum_groups`


cdef enum Weighting:  # how a row's weight enters a fixed-point sum
    SCALED  # the value is multiplied by the weight, and then rounded
    REPEATED  # the value is rounded first, so that a whole weight of 3 gives exactly what three rows would
    MASKED  # like REPEATED, where all weights are 0 or 1


ctypedef struct Operand:  # the terms of a weighted sum: two arrays of (rows,), either of which may be NULL for all ones
    const double* values
    const double* weights
    double scale  # fixed-point units for a value of 1
    Weighting weighting


ctypedef struct RowGradients:  # the weighted gradients and Hessians that one tree is fitted to
    Operand g
    Operand h
    const double* copies  # how many rows each row counts as for min_samples_leaf; NULL for 1
    Py_ssize_t n_rows
    int64_t terms  # the most rounded terms in a sum over all workers: the rows, or their total weight if REPEATED


ctypedef struct PackTotals:  # sums over the rows that `pack` has quantized
    int64_t g
    int64_t h
    int64_t n  # rows of non-zero weight, each counted as its copies
    int64_t lost_g  # rows whose gradient is non-zero but under one unit; counted only for narrow words
    int64_t lost_h  # the same for Hessians


ctypedef struct SamplingRule:
    # A row's size is weight * sqrt((g_factor g)^2 + (h_factor h)^2). The row is always kept if its size is above 1, and
    # otherwise with probability flat + slope * size. A g_factor of 0 means uniform sampling at the rate `flat`.
    double g_factor
    double h_factor
    double flat
    double slope


ctypedef struct SampleJob:
    const double* g
    const double* h
    const double* weights
    SamplingRule rule
    uint64_t key
    Py_ssize_t first_row  # the first row's index among the rows of all workers
    double* out


ctypedef struct GradientJob:  # `y` is (n_rows,), and the other arrays (n_outputs, n_rows); unused ones may be NULL
    int formula
    double parameter
    const double* y
    const double* raw
    double* g
    double* h
    Py_ssize_t n_outputs
    Py_ssize_t n_rows


# `scratch` has LINE words for each thread; for `sum_groups`, N_TALLIES * (2 * n_groups + LINE).
ctypedef struct SumLoops:
    double (*peak)(Operand, Py_ssize_t n_rows, int64_t* scratch, int n_threads) noexcept nogil
    int64_t (*total)(Operand, bint absolute, Py_ssize_t n_rows, int64_t* scratch, int n_threads) noexcept nogil
    PackTotals (*pack)(const RowGradients*, double floor, bint wide, bint counted, int64_t* words, int64_t* scratch,
                       int n_threads) noexcept nogil
    void (*sum_groups)(const RowGradients*, const int32_t* groups, Py_ssize_t n_groups, int64_t* scratch,
                       int n_threads) noexcept nogil


ctypedef struct GradientLoops:
    void (*fill)(GradientJob*, int n_threads) noexcept nogil
    void (*project)(const GradientJob*, const double* direction, double* g, double* h, int n_threads) noexcept nogil
    void (*add_values)(const double* values, const int32_t* leaf_of_row, double* raw, Py_ssize_t n_rows,
                       int n_threads) noexcept nogil


ctypedef struct SamplingLoops:
    void (*reweigh)(SampleJob*, Py_ssize_t n_rows, int n_threads) noexcept nogil
