"""What every split search does: find the best split of a batch of nodes, and divide their rows."""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.gain cimport node_score
from fastboost._kernels.grow.loops cimport ScanLoops, SplitContext
from fastboost._kernels.grow.structs cimport FeatureHistogram, Node, Split
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport run_tasks, threads_for

import numpy as np


cdef void scan_task(void* search, Py_ssize_t task, int thread) noexcept nogil:
    (<SplitSearch>search).scan_range(task, thread)


cdef class SplitSearch:
    """Scans features for splits. A subclass says where a node's cells come from, and keeps its rows."""

    def __init__(self, FeatureSet features, Py_ssize_t n_rows, int max_nodes, int n_threads, scan_loops):
        cdef int index
        self.features, self.n_rows, self.max_nodes, self.n_threads = features, n_rows, max_nodes, n_threads
        self.scan = <const ScanLoops*>PyCapsule_GetPointer(scan_loops, b"ScanLoops")
        self.buffers = []
        self.widest = (max(np.max(features.n_cells), 64) + 31) // 16 * 16
        self.workspaces = <Workspace*>allocate(self.buffers, n_threads, sizeof(Workspace))
        for index in range(n_threads):
            self.workspaces[index].words = <int64_t*>allocate(self.buffers, 4 * self.widest, 8)
            self.workspaces[index].gains = <double*>allocate(self.buffers, self.widest, 8)

        # Threads share a node by ranges of features, of about equal cost.
        cost = np.cumsum(np.asarray(features.n_cells) + 32)
        self.n_ranges = min(features.count, n_threads)
        self.range_starts = <int32_t*>allocate(self.buffers, self.n_ranges + 1, 4)
        for index in range(1, self.n_ranges + 1):
            self.range_starts[index] = np.searchsorted(cost, cost[features.count - 1] * index // self.n_ranges, "right")
        self.range_bests = <Split*>allocate(self.buffers, max_nodes * self.n_ranges, sizeof(Split))
        self.picked = <const uint8_t**>allocate(self.buffers, max_nodes, sizeof(void*))
        self.picked_room = <uint8_t*>allocate(self.buffers, max_nodes if features.differ_by_node else 0, features.count)

    cdef Py_ssize_t start_tree(self, const double* weights) except -1 nogil:
        # Lists the rows of positive weight, all if `weights` is NULL, and returns how many there are.
        raise NotImplementedError

    cdef int evaluate(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Sets each node's split. Siblings are adjacent.
        raise NotImplementedError

    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Sets the row ranges of each node's children.
        raise NotImplementedError

    cdef int label(self, int32_t* leaf_of_row) except -1 nogil:
        # Writes each row's leaf in the tree in hand, for the rows left out of it too. Returns False if it cannot.
        return False

    cdef void forget_rows(self) noexcept nogil:
        # The tree in hand was grown on none of the rows.
        pass

    cdef void retire(self, Node* node) noexcept nogil:
        # Nothing more will be scanned of this node.
        pass

    cdef double threshold(self, const Split* split) noexcept nogil:
        return self.features.edges[self.features.first_cell[split.feature] + split.cut]

    cdef bint cells_of(self, const Node* node, int feature, int thread, FeatureHistogram* cells) noexcept nogil:
        # Called once for each of the tree's features. False if all rows share a bin.
        return False

    cdef int skip_hopeless(self, const Node* node, int feature, int end, double best_gain) noexcept nogil:
        # The first feature from this one on that may gain more, or `end`. For the others this replaces `cells_of`.
        return feature

    cdef void note_cut(self, Split* split, int thread) noexcept nogil:
        # A number's cells, the last that this thread scanned for, gave a new best split.
        pass

    cdef SplitContext context(self, const Node* node, int feature, int thread) noexcept nogil:
        return SplitContext(node, &self.rules, FeatureHistogram(NULL, 0, 0), feature, self.features.direction[feature],
                            self.workspaces[thread].gains, &self.features.numbers[0])

    cdef void choose_splits(self, Node** nodes, int count, double work) noexcept nogil:
        # At most `max_nodes`. Each task writes its own entry of range_bests.
        cdef int index, part
        cdef Split* bests
        self.scanned = nodes
        for index in range(count):
            self.picked[index] = self.features.pick_for_node(nodes[index], nodes[index].key,
                                                             self.picked_room + index * self.features.count)
        run_tasks(scan_task, <void*>self, count * self.n_ranges, threads_for(self.n_threads, work))
        for index in range(count):
            bests = self.range_bests + index * self.n_ranges
            nodes[index].split = bests[0]
            for part in range(1, self.n_ranges):
                if bests[part].gain > nodes[index].split.gain:
                    nodes[index].split = bests[part]

    cdef void scan_range(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef int part = task % self.n_ranges, feature = self.range_starts[part], end = self.range_starts[part + 1]
        cdef const Node* node = self.scanned[task // self.n_ranges]
        cdef const uint8_t* picked = self.picked[task // self.n_ranges]
        cdef SplitContext context = self.context(node, 0, thread)
        cdef Split* best = &self.range_bests[task]
        best.feature = -1
        best.gain = max(self.rules.min_gain, 1e-12 * abs(node_score(node, &self.rules)))  # less is rounding error
        while True:
            feature = self.skip_hopeless(node, feature, end, best.gain)
            if feature == end:
                return
            if self.features.in_tree[feature] and self.cells_of(node, feature, thread, &context.cells) \
                    and picked[feature]:
                context.feature, context.direction = feature, self.features.direction[feature]
                if self.features.is_category[feature]:
                    self.scan.scan_categories(&context, best)
                else:
                    self.scan.scan_numbers(&context, best)
                    if best.feature == feature:
                        self.note_cut(best, thread)
            feature += 1
