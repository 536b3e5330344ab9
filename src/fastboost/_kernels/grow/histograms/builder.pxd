from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.grid cimport Grid
from fastboost._kernels.grow.histograms.pool cimport HistogramPool, Slot
from fastboost._kernels.grow.loops cimport HistogramLoops, Pairing, RowSlice
from fastboost._kernels.grow.rows.pages cimport PageView
from fastboost._kernels.grow.rows.row_list cimport RowList
from fastboost._kernels.grow.structs cimport FeatureHistogram, Node, RowWords
from fastboost._kernels.runtime.threads cimport Lock


cdef enum:
    N_LOCKS = 128


ctypedef struct BuildPart:  # some rows of one node on one page; it makes one task for each slice of each tile
    Slot* slot
    RowSlice rows
    bint is_shared  # Other threads may be adding other parts to the same slot.


cdef class HistogramBuilder:
    cdef FeatureSet features
    cdef Grid grid
    cdef RowList rows
    cdef HistogramPool pool
    cdef const HistogramLoops* loops
    cdef object communicator
    cdef bint is_alone  # There is only one worker, so no sums are exchanged.
    cdef list buffers
    cdef int n_threads
    cdef int64_t** tallies  # each thread's tally
    cdef uint8_t** touched  # each thread's mask of the sparse features in its tally
    cdef Lock[N_LOCKS] locks  # each guards the (slot, group of features) pairs that `lock_of` maps to it
    cdef BuildPart* parts
    cdef const PageView* page  # the page being read
    cdef Pairing* pairings  # one for each of its tiles
    cdef bint is_paired  # They are those of the current tree and page.
    cdef Py_ssize_t n_parts
    cdef int n_slices  # Tasks divide each tile's columns into this many slices.

    cdef FeatureHistogram cells(self, const Slot* slot, int feature) noexcept nogil
    cdef int build(self, Node** nodes, int count, RowWords words) except -1 nogil
    cdef void plan(self, Node** nodes, int count, RowWords words, int n_threads) noexcept nogil
    cdef void add_tile(self, const BuildPart* part, int tile, int slice, int thread) noexcept nogil
    cdef void deposit_group(self, Slot* slot, const int32_t* features, int count, const int32_t* place_of,
                            Py_ssize_t spacing, int64_t* tally) noexcept nogil
    cdef void add_entries(self, const BuildPart* part, int thread) noexcept nogil
    cdef void deposit(self, Slot* slot, int feature, int64_t* tally) noexcept nogil
    cdef Lock* lock_of(self, const Slot* slot, int group) noexcept nogil
    cdef int exchange(self, Node** nodes, int count) except -1
