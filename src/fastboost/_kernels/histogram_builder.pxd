from libc.stdint cimport int64_t, uint8_t

from fastboost._kernels.features cimport Features
from fastboost._kernels.histogram_pool cimport HistogramPool, Slot
from fastboost._kernels.loops cimport HistogramLoops, Rows
from fastboost._kernels.pages cimport PageView
from fastboost._kernels.rows cimport RowList
from fastboost._kernels.structs cimport Cells, Node
from fastboost._kernels.threads cimport Lock


cdef enum:
    N_LOCKS = 64


ctypedef struct Part:  # rows of one node on one page: a task for each tile
    Slot* slot
    Rows rows


cdef class HistogramBuilder:
    cdef Features features
    cdef RowList rows
    cdef HistogramPool pool
    cdef const HistogramLoops* loops
    cdef object communicator
    cdef bint is_alone
    cdef list buffers
    cdef int n_threads
    cdef int64_t** tallies
    cdef uint8_t** touched
    cdef Lock[N_LOCKS] locks
    cdef Part* parts
    cdef const PageView* page

    cdef Cells cells(self, const Slot* slot, int feature) noexcept nogil
    cdef int build(self, Node** nodes, int count, const int64_t* words) except -1 nogil
    cdef Py_ssize_t plan(self, Node** nodes, int count, const int64_t* words, int n_threads) noexcept nogil
    cdef void add_tile(self, const Part* part, int tile, int thread) noexcept nogil
    cdef void add_entries(self, const Part* part, int thread) noexcept nogil
    cdef void deposit(self, Slot* slot, int feature, int64_t* tally) noexcept nogil
    cdef Lock* lock_of(self, const Slot* slot, int tile) noexcept nogil
    cdef int exchange(self, Node** nodes, int count) except -1
