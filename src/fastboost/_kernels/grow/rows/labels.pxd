from libc.stdint cimport int32_t, uint8_t

from fastboost._kernels.grow.loops cimport MAX_SWEPT_LEAVES, Move
from fastboost._kernels.grow.rows.row_list cimport RowList
from fastboost._kernels.grow.structs cimport Node, Split


cdef enum:
    MAX_MOVES = 512


cdef class LeafLabeller:
    cdef RowList rows

    # The arguments of the current call, for its tasks.
    cdef const Node* root
    cdef Py_ssize_t n_nodes
    cdef int32_t* leaf_of_row

    # The plan of a sweep over the current page.
    cdef Move[MAX_MOVES + 1] moves
    cdef int32_t[MAX_SWEPT_LEAVES] leaf_of_group
    cdef int n_moves, n_groups

    cdef int label(self, const Node* root, Py_ssize_t n_nodes, int32_t* leaf_of_row) except -1 nogil
    cdef bint plan_sweep(self, const Node* node, uint8_t group, int max_moves) noexcept nogil
    cdef bint plan_split(self, const Split* split, uint8_t source, uint8_t target, bint* moves_left) noexcept nogil
    cdef void label_span(self, Py_ssize_t first_row, Py_ssize_t last_row) noexcept nogil
    cdef void label_range(self, const Node* leaf, Py_ssize_t begin, Py_ssize_t end) noexcept nogil
    cdef void route(self, const Node* node, Py_ssize_t begin, Py_ssize_t end, int thread) noexcept nogil
