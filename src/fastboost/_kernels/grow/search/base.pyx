"""The base class of split searches, which find the best splits of a batch of nodes and partition their rows."""
from cpython.pycapsule cimport PyCapsule_GetPointer

from fastboost._kernels.grow.gain cimport contrast_terms, node_score
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport ceil_div, run_tasks, threads_for

import numpy as np

from fastboost._kernels import load

cdef object LOOPS = load("grow.search.scan").LOOPS


cdef void scan_task(void* search, Py_ssize_t task, int thread) noexcept nogil:
    (<SplitSearch>search).scan_range(task, thread)


cdef class SplitSearch:
    """Scans the features of up to `max_nodes` nodes at a time for their best splits.

    A subclass supplies the nodes' cumulative histograms (`cells_of`), and tracks which rows are in which node.
    """

    def __init__(self, FeatureSet features, Py_ssize_t n_rows, int max_nodes, int n_threads):
        cdef int index
        self.features, self.n_rows, self.max_nodes, self.n_threads = features, n_rows, max_nodes, n_threads
        self.scan = <const ScanLoops*>PyCapsule_GetPointer(LOOPS, b"ScanLoops")
        self.buffers = []
        self.widest = (max(np.max(features.n_cells), 64) + 31) // 16 * 16
        self.workspaces = <Workspace*>allocate(self.buffers, n_threads, sizeof(Workspace))
        for index in range(n_threads):
            self.workspaces[index].words = <int64_t*>allocate(self.buffers, 4 * self.widest, 8)
            self.workspaces[index].gains = <double*>allocate(self.buffers, self.widest, 8)
            self.workspaces[index].picked = <uint8_t*>allocate(self.buffers, features.count, 1)

        # Threads divide a node's features into ranges of about equal cost.
        cost = np.cumsum(np.asarray(features.n_cells) + 32)
        self.n_ranges = min(features.count, n_threads)
        self.range_starts = <int32_t*>allocate(self.buffers, self.n_ranges + 1, 4)
        for index in range(1, self.n_ranges + 1):
            self.range_starts[index] = np.searchsorted(cost, cost[features.count - 1] * index // self.n_ranges, "right")
        self.range_bests = <Split*>allocate(self.buffers, max_nodes * self.n_ranges, sizeof(Split))

    cdef Py_ssize_t start_tree(self, const double* weights) except -1 nogil:
        # Puts the rows of positive weight (all rows if `weights` is NULL) in the root, and returns how many there are.
        raise NotImplementedError

    cdef int evaluate(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Sets `split` of each of `count` nodes to its best split; its feature is -1 if none. Siblings must be adjacent.
        raise NotImplementedError

    cdef int refine(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Makes the splits of `count` nodes final, just before they are applied.
        return 0

    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Divides the rows of each of `count` nodes by its split, and sets its children's row ranges.
        raise NotImplementedError

    cdef int label(self, int32_t* leaf_of_row) except -1 nogil:
        # Writes each row's leaf in the current tree to `leaf_of_row`, including rows that the sample left out. Returns
        # False, and writes nothing, if this search does not support that.
        return False

    cdef void forget_rows(self) noexcept nogil:
        # Marks all rows as left out of the current tree, which was loaded and not grown, so that `label` routes them.
        pass

    cdef void retire(self, Node* node) noexcept nogil:
        # Releases the histogram of `node`, which will not be scanned again.
        pass

    cdef double threshold(self, const Split* split) noexcept nogil:
        # Returns the threshold of a numeric `split`, in the feature's own units.
        return self.features.edges[self.features.first_cell[split.feature] + split.cut]

    cdef bint cells_of(self, const Node* node, int feature, int thread, FeatureHistogram* cells) noexcept nogil:
        # Points `cells` at the cumulative histogram of `feature` in `node`. It may return False instead if all the
        # node's rows share a bin. If the node has a slot, a scan must call it exactly once for each of the tree's
        # features, as it may subtract in place.
        return False

    cdef int skip_hopeless(self, const Node* node, int feature, int end, double best_gain) noexcept nogil:
        # Returns the first feature in [feature, end) that may gain more than `best_gain`, or `end` if none may. For the
        # features that it skips, it does any subtraction that `cells_of` would have done.
        return feature

    cdef void note_cut(self, const Node* node, Split* split, int thread) noexcept nogil:
        # Lets a subclass convert `split.cut` from a cell to a bin. It is called when the numeric feature that `thread`
        # has just scanned gives a new best split.
        pass

    cdef SplitContext context(self, const Node* node, int feature, int thread) noexcept nogil:
        # Returns the inputs for scanning `feature` in `node` on `thread`. The caller fills in the histogram.
        return SplitContext(node, &self.rules, FeatureHistogram(NULL, 0, 0), feature, self.features.direction[feature],
                            self.workspaces[thread].gains, &self.features.numbers[0], contrast_terms(node, &self.rules))

    cdef void choose_splits(self, Node** nodes, int count, double work) noexcept nogil:
        # Sets the best split of each of `count` nodes, at most `max_nodes`. `work` estimates the cost in nanoseconds.
        # Each task scans some ranges of features in one node, and writes only its own entry of `range_bests`.
        cdef int index, part, n_threads = threads_for(self.n_threads, work)
        cdef Split* best
        self.scanned, self.n_scanned = nodes, count
        self.n_parts = min(self.n_ranges, n_threads, max(4, ceil_div(2 * n_threads, count)))
        run_tasks(scan_task, <void*>self, count * self.n_parts, n_threads)
        for index in range(count):
            best = self.range_bests + index
            for part in range(1, self.n_parts):
                if self.range_bests[part * count + index].gain > best.gain:
                    best = self.range_bests + part * count + index
            nodes[index].split = best[0]

    cdef void scan_range(self, Py_ssize_t task, int thread) noexcept nogil:
        # Finds the best split of one node among one task's features, and writes it to range_bests[task].
        cdef int part = task // self.n_scanned, feature = self.range_starts[part * self.n_ranges // self.n_parts]
        cdef int end = self.range_starts[(part + 1) * self.n_ranges // self.n_parts]
        cdef const Node* node = self.scanned[task % self.n_scanned]
        cdef const uint8_t* picked = self.features.pick_for_node(node, node.key, self.workspaces[thread].picked)
        cdef const uint8_t* needed = &self.features.in_tree[0] if node.slot >= 0 else picked
        cdef bint has_cut
        if node.has_cut and node.parent:
            needed = node.parent.has_cut
        cdef SplitContext context = self.context(node, 0, thread)
        cdef Split found  # It stays on the stack until the end, as neighbouring tasks' results share cache lines.
        cdef Split* best = &found
        best.feature = -1
        # A gain under 1e-12 of the node's score is rounding error.
        best.gain = max(self.rules.min_gain, 1e-12 * abs(node_score(node, &self.rules)))
        while True:
            feature = self.skip_hopeless(node, feature, end, best.gain)
            if feature == end:
                self.range_bests[task] = found
                return
            if needed[feature] and self.cells_of(node, feature, thread, &context.cells):
                context.feature, context.direction, has_cut = feature, self.features.direction[feature], True
                if picked[feature] and self.features.is_category[feature]:
                    self.scan.scan_categories(&context, best)
                elif picked[feature]:
                    has_cut = self.scan.scan_numbers(&context, best)
                    if best.feature == feature:
                        self.note_cut(node, best, thread)
                if node.has_cut:
                    node.has_cut[feature] = has_cut
            feature += 1
