from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastboost._kernels.grow.node_heap cimport NodeHeap
from fastboost._kernels.grow.search.base cimport SplitSearch
from fastboost._kernels.grow.structs cimport GradientSums, Node, RowWords, Split, SplitRules
from fastboost._kernels.runtime.nodes cimport TreeNode


cpdef enum GrowthOrder:
    DEEPEST_FIRST  # It grows LEVEL_BY_LEVEL's tree, with few histograms alive and the rows still in cache.
    LEVEL_BY_LEVEL
    BEST_FIRST  # The leaf with the highest gain is split first.


cdef class Grower:
    cdef SplitSearch search
    cdef GrowthOrder order
    cdef Py_ssize_t batch_size, max_depth, max_leaves, leaf_limit
    cdef list buffers
    cdef Node* nodes
    cdef uint8_t* masks  # (nodes, features): the storage of `Node.has_cut`
    cdef Py_ssize_t n_leaves  # Only accepted splits count.
    cdef NodeHeap waiting  # the nodes that have a split but no children yet
    cdef Node** batch  # the nodes being split
    cdef Node** opened  # scratch: the batch's open children, or the queue of `export`
    cdef double work  # bins and cells visited since the last check for Ctrl-C

    # For BEST_FIRST only.
    cdef NodeHeap contenders  # the leaves of the accepted tree that have a split
    cdef Py_ssize_t n_ahead  # nodes that have children, but are not accepted
    cdef double last_gain  # the gain of the previous tree's last split, or 0 if that tree ran out of splits

    cdef int grow(self, RowWords words, const double* weights, GradientSums total, SplitRules rules,
                  uint64_t key) except -1 nogil
    cdef void adopt(self, const TreeNode* nodes, Py_ssize_t n_nodes, const int32_t* categories) noexcept nogil
    cdef int32_t bin_of(self, int feature, double edge) noexcept nogil
    cdef void set_up(self, Node* node, Node* parent, GradientSums total, uint64_t key) noexcept nogil
    cdef Py_ssize_t batch_limit(self) noexcept nogil
    cdef int accept(self, Node* node) except -1 nogil
    cdef Py_ssize_t take_batch(self) except -1 nogil
    cdef int grow_best_first(self) except -1 nogil
    cdef Py_ssize_t add_likely_nodes(self) noexcept nogil
    cdef int split_batch(self, Py_ssize_t count) except -1 nogil
    cdef void make_children(self, Node* node, Node* children) noexcept nogil
    cdef void push_or_retire(self, Node* node) noexcept nogil
    cdef Py_ssize_t export(self, TreeNode* out, int32_t* categories) noexcept nogil
    cdef const Node* exported(self, Py_ssize_t index) noexcept nogil
    cdef void list_categories(self, const Split* split, int32_t* codes) noexcept nogil
