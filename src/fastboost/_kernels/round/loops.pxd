"""Tables of function pointers, through which the round (compiled once) calls the loops compiled for each CPU level.

The functions are documented where they are defined: `round/fixed_point.pyx`, `round/gradients.pyx` and
`round/sampling.pyx`.
"""
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastboost._kernels.runtime.threads cimport BlockTask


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


ctypedef struct PackTotals:  # sums over the rows that were quantized, LINE words in all
    int64_t g
    int64_t h
    int64_t n  # rows of non-zero weight, each counted as its copies
    # The rest are summed only for narrow words.
    int64_t size_g  # the gradients' magnitudes
    int64_t size_h
    int64_t lost_g  # rows whose gradient is non-zero but under one unit
    int64_t lost_h
    uint64_t squares  # the squared gradients


ctypedef struct PackJob:  # `words` is (rows, 1 + wide + counted), and each thread adds to its own `totals`
    RowGradients rows
    double floor  # In counting the lost rows, a magnitude under this counts as this.
    bint wide
    bint counted
    int64_t* words
    PackTotals* totals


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
    const int64_t* bounds  # Partition p has the rows [bounds[p], bounds[p + 1]).
    const int64_t* firsts  # each partition's first row, as an index among the rows of all workers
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


ctypedef struct ProjectJob:  # `g` and `h` are (rows,), for the derivatives along `direction`
    const GradientJob* source
    const double* direction  # (2, outputs): one for the gradients, and one for the Hessian, taken to be diagonal
    double* g
    double* h


ctypedef struct UpdateJob:  # raw[row] += values[leaf_of_row[row]]
    const double* values
    const int32_t* leaf_of_row
    double* raw


# `scratch` has LINE words for each thread; for `sum_groups`, N_TALLIES * (2 * n_groups + LINE).
ctypedef struct SumLoops:
    double (*peak)(Operand, Py_ssize_t n_rows, int64_t* scratch, int n_threads) noexcept nogil
    int64_t (*total)(Operand, bint absolute, Py_ssize_t n_rows, int64_t* scratch, int n_threads) noexcept nogil
    BlockTask pack  # of a `PackJob`
    void (*sum_groups)(const RowGradients*, const int32_t* groups, Py_ssize_t n_groups, int64_t* scratch,
                       int n_threads) noexcept nogil


ctypedef struct GradientLoops:
    BlockTask fill  # of a `GradientJob`
    BlockTask project  # of a `ProjectJob`
    BlockTask add_values  # of an `UpdateJob`


ctypedef struct SamplingLoops:
    BlockTask reweigh  # of a `SampleJob`
