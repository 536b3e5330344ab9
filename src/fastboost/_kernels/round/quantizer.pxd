from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.round.loops cimport Operand, PackTotals, RowGradients, SumLoops


cdef class Quantizer:
    cdef const SumLoops* loops
    cdef object communicator
    cdef bint is_alone, always_wide  # `is_alone`: there is one worker, so no all-reduce
    cdef double negligible
    cdef int n_threads
    cdef list buffers
    cdef int64_t* scratch

    # The result of the last `quantize`.
    cdef int64_t* words  # (rows, 1 to 3)
    cdef PackTotals totals
    cdef bint wide

    cdef int quantize(self, RowGradients* rows, bint counted) except -1 nogil
    cdef int pack(self, RowGradients* rows, double g_bound, double h_bound, bint wide, bint counted) except -1 nogil
    cdef int widen(self, RowGradients* rows) except -1 nogil
    cdef int scale_by_peaks(self, RowGradients* rows) except -1 nogil
    cdef int64_t* sum_by_leaf(self, const RowGradients* rows, const int32_t* leaf_of_row,
                              Py_ssize_t n_nodes) except NULL nogil
    cdef double total(self, Operand source, const RowGradients* rows) except? -1 nogil
    cdef double peak(self, Operand source, Py_ssize_t n_rows) except -1 nogil
    cdef double abs_sum_bound(self, Operand source, const RowGradients* rows) except -1 nogil
    cdef int all_reduce(self, int64_t* integers, Py_ssize_t count) except -1 nogil
