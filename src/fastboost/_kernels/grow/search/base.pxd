from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.loops cimport ScanLoops, SplitContext
from fastboost._kernels.grow.structs cimport FeatureHistogram, Node, RowWords, Split, SplitRules


ctypedef struct Workspace:  # one thread's scratch
    int64_t* words  # (3, SplitSearch.widest): a cumulative histogram of one feature
    double* gains  # (SplitSearch.widest,)
    uint8_t* picked  # (features,): room for the mask of the features that a node may split on


cdef class SplitSearch:
    cdef FeatureSet features
    cdef const ScanLoops* scan
    cdef list buffers
    cdef int n_threads
    cdef Workspace* workspaces
    cdef Py_ssize_t widest  # the most cells of any feature, plus padding for vector loads
    cdef Py_ssize_t n_rows
    cdef int n_ranges
    cdef int32_t* range_starts  # (n_ranges + 1,): bounds of the ranges of features that tasks scan

    # The tree being grown.
    cdef SplitRules rules
    cdef RowWords words
    cdef Node* root
    cdef Py_ssize_t n_nodes

    # The batch of nodes being scanned.
    cdef int max_nodes
    cdef Node** scanned
    cdef int n_scanned
    cdef int n_parts  # A node has this many tasks, which each scan some consecutive ranges.
    cdef Split* range_bests  # (n_parts, n_scanned): each task's best split

    cdef Py_ssize_t start_tree(self, const double* weights) except -1 nogil
    cdef int evaluate(self, Node** nodes, Py_ssize_t count) except -1 nogil
    cdef int refine(self, Node** nodes, Py_ssize_t count) except -1 nogil
    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil
    cdef int label(self, int32_t* leaf_of_row) except -1 nogil
    cdef void forget_rows(self) noexcept nogil
    cdef void retire(self, Node* node) noexcept nogil
    cdef double threshold(self, const Split* split) noexcept nogil
    cdef bint cells_of(self, const Node* node, int feature, int thread, FeatureHistogram* cells) noexcept nogil
    cdef int skip_hopeless(self, const Node* node, int feature, int end, double best_gain) noexcept nogil
    cdef void note_cut(self, const Node* node, Split* split, int thread) noexcept nogil

    cdef SplitContext context(self, const Node* node, int feature, int thread) noexcept nogil
    cdef void choose_splits(self, Node** nodes, int count, double work) noexcept nogil
    cdef void scan_range(self, Py_ssize_t task, int thread) noexcept nogil
