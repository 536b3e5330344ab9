from libc.stdint cimport int64_t, uint8_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.rows.row_list cimport RowList
from fastboost._kernels.grow.structs cimport FeatureHistogram, Node


ctypedef struct DirectScratch:  # Each thread has its own.
    int64_t tally[256]  # by bin; all zero between uses
    uint8_t bin_of_cell[256]


cdef class DirectHistograms:
    cdef FeatureSet features
    cdef RowList rows
    cdef list buffers
    cdef DirectScratch* scratch  # (threads,)
    cdef bint is_possible

    cdef bint suits(self, const Node* parent) noexcept nogil
    cdef void fill(self, const Node* node, int feature, const int64_t* words, int thread,
                   FeatureHistogram* cells) noexcept nogil
