from libc.stdint cimport uint8_t, uint32_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.loops cimport BinColumn, PartitionLoops, RowSlice
from fastboost._kernels.grow.rows.pages cimport PageSource, PageView
from fastboost._kernels.grow.structs cimport Node, Split
from fastboost._kernels.runtime.threads cimport Task, ceil_div


cdef enum:
    MAX_NODES = 256  # the most nodes in one call of `partition`
    RUN = 16384  # the most rows that one thread takes at a time


ctypedef struct RowRun:  # one task of `partition`: a range of the row list, within one node and one page
    Node* node
    Py_ssize_t place  # the node's place among those of the call
    Py_ssize_t begin
    Py_ssize_t count
    Py_ssize_t n_left
    Py_ssize_t left_to  # where the run's left rows go in the row list
    Py_ssize_t right_to  # where its right rows go


cdef inline Py_ssize_t even_share(Py_ssize_t count, Py_ssize_t most, int n_threads) noexcept nogil:
    # Returns a task size of up to `most` rows, at which `count` rows give all threads the same number of tasks.
    return max(1, ceil_div(count, n_threads * max(1, ceil_div(count, most * n_threads))))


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

    cdef Py_ssize_t reset(self, const double* weights) noexcept nogil
    cdef void list_run(self, RowRun* run) noexcept nogil
    cdef RowSlice on_page(self, Py_ssize_t begin, Py_ssize_t end, const PageView* page) noexcept nogil
    cdef Py_ssize_t separate(self, const Split* split, Py_ssize_t begin, Py_ssize_t count, int thread) noexcept nogil
    cdef const uint8_t* fill_sides(self, const Split* split, const BinColumn* column, int thread) noexcept nogil
    cdef int threads_to_split(self, Node** nodes, Py_ssize_t count) noexcept nogil
    cdef Py_ssize_t visit(self, Node** nodes, Py_ssize_t count, Task task, void* owner, int n_threads) except -1 nogil
    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil
    cdef void place_runs(self, Node** nodes, Py_ssize_t count, Py_ssize_t n_runs) noexcept nogil
