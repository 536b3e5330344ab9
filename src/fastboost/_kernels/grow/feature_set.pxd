from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t

from fastboost._kernels.grow.structs cimport Node


cdef class FeatureSet:
    cdef Py_ssize_t count
    # A feature's random draws are keyed by its column in the full matrix, because empty columns may be left out here.
    cdef const int64_t[::1] numbers
    cdef const int64_t[::1] first_cell  # `Bins` describes this and the other arrays that it shares.
    cdef const int32_t[::1] n_cells
    cdef const double[::1] edges
    cdef const uint8_t[::1] is_category
    cdef const uint8_t[::1] is_flag  # a sparse numeric feature with two bins, of which the lower is the common bin
    cdef const uint8_t[::1] usable
    cdef const int32_t[::1] common_bin
    cdef const int8_t[:, ::1] directions  # (2, features): a row of zeros, then the monotone constraints
    cdef const int8_t* direction  # the row of `directions` that applies to the current tree
    cdef const uint64_t[:, ::1] interaction_sets
    cdef double tree_share, level_share, node_share  # colsample_bytree, colsample_bylevel and colsample_bynode
    cdef uint64_t level_key  # With a depth, it keys the current tree's draw for that level.
    cdef uint8_t[::1] in_tree  # mask of the features sampled for the current tree
    cdef bint differ_by_node  # whether a node may be limited to fewer features than `in_tree`

    cdef void constrain(self, bint is_monotone) noexcept nogil
    cdef void keep_share(self, uint8_t* picked, double share, uint64_t key) noexcept nogil
    cdef void pick_for_tree(self, uint64_t key) noexcept nogil
    cdef const uint8_t* pick_for_node(self, const Node* node, uint64_t key, uint8_t* room) noexcept nogil
    cdef void keep_interacting(self, const Node* node, uint8_t* picked) noexcept nogil
