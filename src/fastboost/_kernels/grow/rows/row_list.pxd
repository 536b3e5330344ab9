from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.loops cimport PartitionLoops, RowSlice
from fastboost._kernels.grow.rows.pages cimport PageSource, PageView
from fastboost._kernels.grow.structs cimport Node, Split


cdef enum:
    MAX_NODES = 256  # the most nodes in one call of `partition`


ctypedef struct RowRun:  # one task of `partition`: a range of the row list, within one node and one page
    Node* node
    Py_ssize_t begin
    Py_ssize_t count
    Py_ssize_t n_left
    Py_ssize_t left_to  # where the run's left rows go in the row list
    Py_ssize_t right_to  # where its right rows go


cdef class RowList:
    cdef FeatureSet features
    cdef PageSource pages
    cdef const PartitionLoops* loops
    cdef list buffers
    cdef int n_threads
    cdef Py_ssize_t n_rows, n_sampled
    cdef uint32_t* rows  # (n_rows,): the row list
    cdef uint32_t* spare  # (n_rows,): the output of `separate`, at the same positions
    cdef uint8_t* goes_left  # (threads, MAX_CELLS): each thread's lookup table from stored value to side
    cdef RowRun* runs
    cdef Py_ssize_t first_run  # the current page's first entry of `runs`

    # The arguments of the current call, for its tasks.
    cdef const double* weights
    cdef const PageView* page
    cdef const Node* root
    cdef Py_ssize_t n_nodes
    cdef RowSlice left_out
    cdef int32_t* leaf_of_row

    cdef Py_ssize_t reset(self, const double* weights) noexcept nogil
    cdef void list_run(self, RowRun* run) noexcept nogil
    cdef RowSlice on_page(self, Py_ssize_t begin, Py_ssize_t end, const PageView* page) noexcept nogil
    cdef Py_ssize_t separate(self, const Split* split, Py_ssize_t begin, Py_ssize_t count, int thread) noexcept nogil
    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil
    cdef void place_runs(self, Node** nodes, Py_ssize_t count, Py_ssize_t n_runs) noexcept nogil
    cdef int label(self, const Node* root, Py_ssize_t n_nodes, int32_t* leaf_of_row) except -1 nogil
    cdef void label_span(self, Py_ssize_t first_row, Py_ssize_t last_row) noexcept nogil
    cdef void label_range(self, const Node* leaf, Py_ssize_t begin, Py_ssize_t end) noexcept nogil
    cdef void route(self, const Node* node, Py_ssize_t begin, Py_ssize_t end, int thread) noexcept nogil
