from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.grow.structs cimport RowWords
from fastboost._kernels.round.loops cimport Operand, PackTotals, RowGradients, SumLoops
from fastboost._kernels.round.passes cimport RowPass


ctypedef struct Scales:  # fixed-point units for a gradient, and a Hessian, of 1
    double g
    double h


cdef class Quantizer:
    cdef const SumLoops* loops
    cdef object communicator
    cdef bint is_alone, always_wide  # `is_alone`: there is one worker, so no all-reduce
    cdef double negligible
    cdef int n_threads
    cdef list buffers
    cdef int64_t* scratch
    cdef int64_t* words  # (rows, 3)

    # The result of the last `quantize`.
    cdef RowWords packed
    cdef PackTotals totals
    cdef bint wide
    cdef double chance_gain  # about what one cut gains from pure noise

    cdef int quantize(self, RowGradients* rows, double unit, Scales* last, bint counted,
                      RowPass* pending) except -1 nogil
    cdef int pack(self, RowGradients* rows, Scales scales, bint wide, bint counted, RowPass* pending) except -1 nogil
    cdef bint is_precise(self, int64_t hessian, double l2) noexcept nogil
    cdef void widen(self, RowGradients* rows) noexcept nogil
    cdef int scale_by_peaks(self, RowGradients* rows) except -1 nogil
    cdef int64_t* sum_by_leaf(self, const RowGradients* rows, const int32_t* leaf_of_row,
                              Py_ssize_t n_nodes) except NULL nogil
    cdef double peak(self, Operand source, Py_ssize_t n_rows) except -1 nogil
    cdef double abs_sum_bound(self, Operand source, const RowGradients* rows) except -1 nogil
    cdef int all_reduce(self, int64_t* integers, Py_ssize_t count) except -1 nogil
