"""How the round, compiled once, calls the passes over the rows that are compiled for each CPU level."""
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef enum:
    LINE = 8  # words in a cache line, which keeps the threads' results apart


cdef enum Weighting:
    SCALED  # a value is multiplied by its weight, and then rounded
    REPEATED  # it is rounded first, so that a weight of 3 gives just what three rows would
    MASKED  # the same, where all weights are 0 or 1


ctypedef struct Operand:  # (rows,) each; NULL is all ones
    const double* values
    const double* weights
    double scale
    Weighting weighting


ctypedef struct RowGradients:  # what one tree is fitted to
    Operand g
    Operand h
    const double* copies  # how many rows each counts as; NULL for one
    Py_ssize_t n_rows
    int64_t terms  # the most roundings that a sum holds, over all workers


ctypedef struct PackTotals:
    int64_t g
    int64_t h
    int64_t n  # rows that weigh something, each as its copies
    int64_t lost_g  # of those, the ones whose value is not zero, yet under one unit
    int64_t lost_h


ctypedef struct SamplingRule:
    # A row's size is weight * sqrt((g_factor g)^2 + (h_factor h)^2). It is kept for sure if that is above 1,
    # and otherwise with probability flat + slope * size.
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
    Py_ssize_t first_row  # its global number
    double* out


ctypedef struct GradientJob:  # arrays are (outputs, n_rows), and a pass uses those that it needs
    int formula
    double parameter
    const double* y
    const double* raw
    double* g
    double* h
    Py_ssize_t n_outputs
    Py_ssize_t n_rows


# `scratch` has LINE words for each thread; for `sum_groups`, 2 * n_groups + LINE.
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
