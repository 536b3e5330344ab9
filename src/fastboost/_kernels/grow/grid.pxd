from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.loops cimport Pairing
from fastboost._kernels.grow.rows.pages cimport PageView


cdef class Grid:
    cdef FeatureSet features
    cdef const uint8_t[::1] is_coarse
    cdef const int32_t[::1] n_cells
    cdef const int64_t[::1] first_cell
    cdef uint16_t[::1] slope, offset  # by feature: the line that `cell_of` takes
    cdef bint has_coarse

    cdef void shift(self, uint64_t key) noexcept nogil
    cdef int last_bin(self, int feature, int cell) noexcept nogil
    cdef void pair_up(self, const PageView* page, int tile, Pairing* pairing) noexcept nogil
    cdef void coarsen(self, int feature, int64_t* tally, int n_words) noexcept nogil
