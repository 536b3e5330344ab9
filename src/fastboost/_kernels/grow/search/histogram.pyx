"""Histogram split search. Only the smaller sibling's histogram is built; the larger's is the parent's minus that.

`evaluate` takes a batch of nodes through three steps:

    prepare         builds the smaller siblings' histograms from their rows (`grow/histograms/builder.pyx`)
    choose_splits   scans every feature of every node (`base.pyx`, `scan.pyx`), subtracting on the way in `cells_of`
    settle          frees the histograms that are no longer needed

A node's histogram is (words, cells) of int64, in a slot of the pool: the running sums of all features, end to end. A
task of the scan owns some features of one node, and writes only their cells. `grow/histograms/accumulate.pyx` proves
that no sum or difference overflows.
"""
from libc.stdint cimport int32_t, uint8_t

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.gain cimport contrast, contrast_terms
from fastboost._kernels.grow.histograms.pool cimport Slot
from fastboost._kernels.grow.loops cimport SplitContext
from fastboost._kernels.grow.rows.pages cimport PageSource
from fastboost._kernels.grow.rows.row_list cimport MAX_NODES
from fastboost._kernels.grow.search.windows cimport is_sharp
from fastboost._kernels.grow.structs cimport ContrastTerms, FeatureHistogram, Split, pack, word_count
from fastboost._kernels.runtime.maths cimport mix
from fastboost._kernels.runtime.memory cimport allocate


cdef inline Node* sibling_of(const Node* node) noexcept nogil:
    return node.parent.children + (node == node.parent.children)


cdef class HistogramSearch(SplitSearch):
    """Finds splits from histograms of all workers' `pages`, kept in `pool`."""

    def __init__(self, Grid grid, pages, HistogramPool pool, communicator, int n_threads):
        cdef FeatureSet features = grid.features
        cdef Py_ssize_t n_rows = sum([page.n_rows for page in pages])
        super().__init__(features, n_rows, min(pool.max_slots, MAX_NODES), n_threads)
        self.grid, self.pool = grid, pool
        self.rows = RowList(features, PageSource(pages), n_rows, n_threads)
        self.labeller = LeafLabeller(self.rows)
        self.builder = HistogramBuilder(self.rows, grid, pool, self.max_nodes, communicator)
        self.direct = DirectHistograms(self.rows, communicator.size == 1 and not grid.has_coarse)
        self.windows = Windows(self.rows, grid, communicator)
        self.built = <Node**>allocate(self.buffers, self.max_nodes, sizeof(void*))

    cdef int label(self, int32_t* leaf_of_row) except -1 nogil:
        self.labeller.label(self.root, self.n_nodes, leaf_of_row)
        return True

    cdef void forget_rows(self) noexcept nogil:
        self.rows.reset(NULL)
        self.rows.n_sampled = 0

    cdef Py_ssize_t start_tree(self, const double* weights) except -1 nogil:
        self.pool.clear(word_count(&self.rules))
        self.grid.shift(mix(self.root.key, 5))
        self.builder.is_paired = False
        return self.rows.reset(weights)

    cdef int refine(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Turns each cut from a cell into a bin. If it is sharp, that is the best bin of its window.
        cdef (Node*)[MAX_NODES] sharp
        cdef Py_ssize_t index
        cdef int place, n_sharp = 0
        for index in range(count if self.grid.has_coarse else 0):
            sharp[n_sharp] = nodes[index]
            n_sharp += nodes[index].split.is_sharp
            if self.grid.is_coarse[nodes[index].split.feature] and not nodes[index].split.is_sharp:
                nodes[index].split.cut = self.grid.last_bin(nodes[index].split.feature, nodes[index].split.cut)
            if n_sharp == MAX_NODES or (n_sharp and index == count - 1):
                self.windows.tally(sharp, n_sharp, self.words)
                for place in range(n_sharp):
                    self.refine_node(sharp[place], place)
                n_sharp = 0
        return 0

    cdef void refine_node(self, Node* node, int place) noexcept nogil:
        # Refines the split of the node whose window has this `place`. Missing values stay on their side.
        cdef Split* split = &node.split
        cdef Split best = split[0]
        cdef SplitContext context = self.context(node, split.feature, 0)
        best.cut = self.windows.cell_of_cut(split)
        context.cells = self.windows.cells(place, split, &self.rules, self.workspaces[0].words)
        self.scan.scan_numbers(&context, &best)
        split.gain, split.left, split.cut = best.gain, best.left, self.windows.bin_of(split, best.cut)
        split.missing_left = split.missing_left if split.has_missing else best.missing_left

    cdef bint has_sharp_split(self, const Node* node) noexcept nogil:
        # Whether the split that a scan has just found for `node` is worth refining. A random cut never is.
        cdef Split below = node.split, above = node.split
        if node.split.feature < 0 or not self.grid.is_coarse[node.split.feature] or self.rules.random_cuts:
            return False
        cdef SplitContext context = self.context(node, node.split.feature, 0)
        context.cells = self.builder.cells(&self.pool.slots[node.slot], node.split.feature)
        below.cut, above.cut, above.gain = below.cut - 1, above.cut + 1, 0
        self.scan.apply_cut(&context, NULL, &below)
        if above.cut < context.cells.count:
            self.scan.apply_cut(&context, NULL, &above)
        return is_sharp(below.gain, node.split.gain, above.gain, &self.rules)

    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        while count > 0:
            self.rows.partition(nodes, min(count, <Py_ssize_t>MAX_NODES))
            nodes, count = nodes + <int>MAX_NODES, count - MAX_NODES
        return 0

    cdef void retire(self, Node* node) noexcept nogil:
        self.pool.release(node)

    cdef int evaluate(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        cdef int index, ready
        while count:
            ready = self.prepare(nodes, count)
            self.choose_splits(nodes, ready, ready * (0.5 * self.pool.stride + 15 * self.features.count))
            for index in range(ready):
                nodes[index].split.is_sharp = self.has_sharp_split(nodes[index])
            self.settle(nodes, ready)
            nodes, count = nodes + ready, count - ready
        return 0

    cdef int64_t size_of(self, const Node* node) noexcept nogil:
        # Returns the row count of `node`. With several workers it returns the Hessian sum, because all workers must
        # agree on which sibling is smaller, and their row counts differ.
        return node.end - node.begin if self.builder.is_alone else node.total.h

    cdef int prepare(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Gives histograms to as many of the first `count` nodes as the pool has room for, and returns that number. A
        # larger sibling inherits its parent's histogram, and the subtraction is left for `cells_of`.
        cdef int ready = 0, room = min(self.pool.capacity, self.max_nodes)
        cdef Node* small
        cdef Node* large
        self.pool.batch += 1
        self.n_built = 0
        while ready < count and room >= 2:
            small = nodes[ready]
            if not small.parent:
                self.plan_build(small)
                ready += 1
                continue
            small, large = small.parent.children, small.parent.children + 1
            if self.goes_direct(small.parent):
                self.pool.release(small.parent)
                ready, room = ready + small.is_open + large.is_open, room - 2
                continue
            if self.size_of(large) < self.size_of(small):
                small, large = large, small
            if large.is_open and large.parent.slot >= 0:
                self.pool.inherit(large, self.size_of(large))
                self.plan_build(small)
            else:
                self.pool.release(large.parent)
                if small.is_open:
                    self.plan_build(small)
                if large.is_open:
                    self.plan_build(large)
            ready, room = ready + small.is_open + large.is_open, room - 2
        self.builder.build(self.built, self.n_built, self.words)
        return ready

    cdef bint goes_direct(self, const Node* parent) noexcept nogil:
        # Whether the children of `parent` get no slot, and their histograms from `direct`. A random cut is drawn among
        # all bins, and so needs the empty ones too.
        return self.direct.suits(parent) and self.pool.n_words == 1 and not self.rules.random_cuts

    cdef void note_cut(self, const Node* node, Split* split, int thread) noexcept nogil:
        if node.slot < 0:
            split.cut = self.direct.scratch[thread].bin_of_cell[split.cut]

    cdef void plan_build(self, Node* node) noexcept nogil:
        # Gives `node` an empty histogram, and adds it to the nodes to build.
        self.pool.assign_empty(node, self.size_of(node))
        self.built[self.n_built] = node
        self.n_built += 1

    cdef void settle(self, Node** nodes, int count) noexcept nogil:
        # Ends a batch, once all features of its `count` nodes have been read: marks their subtractions as done, and
        # frees the histograms that were built only to be subtracted.
        cdef int index
        for index in range(count):
            if nodes[index].slot >= 0:
                self.pool.slots[nodes[index].slot].needs_subtraction = False
        for index in range(self.n_built):
            if not self.built[index].is_open:
                self.pool.release(self.built[index])

    cdef int skip_hopeless(self, const Node* node, int feature, int end, double best_gain) noexcept nogil:
        # Skips the two commonest cases in sparse data: features with no entries in the node, and two-bin features
        # (flags) whose only cut cannot beat `best_gain`. Bounding that cut here is cheaper than calling the scan.
        if node.slot < 0:
            return feature
        cdef const Slot* slot = &self.pool.slots[node.slot]
        if feature == end or (slot.filled[feature] and not self.features.is_flag[feature]):
            return feature
        cdef const Slot* sibling = &self.pool.slots[sibling_of(node).slot] if slot.needs_subtraction else NULL
        cdef const int64_t* first_cell = &self.grid.first_cell[0]
        cdef const uint8_t* is_flag = &self.features.is_flag[0]
        cdef const uint8_t* in_tree = &self.features.in_tree[0]
        # The contrast that a flag must exceed to beat the best gain, with a margin for the scan's float32 rounding.
        cdef ContrastTerms terms = contrast_terms(node, &self.rules)
        cdef double goal = (best_gain + terms.cost) / terms.slope * 0.9999
        cdef double g, h, l2 = self.rules.penalty.l2
        cdef int64_t* cells
        cdef int64_t upper_bin
        for feature in range(feature, end):
            if not (slot.filled[feature] & in_tree[feature]):
                continue
            cells = slot.words + first_cell[feature]
            if not is_flag[feature] or self.pool.n_words > 1 or cells[1]:
                return feature
            upper_bin = cells[2]
            if sibling and sibling.filled[feature]:
                if sibling.words[first_cell[feature] + 1]:
                    return feature
                upper_bin -= sibling.words[first_cell[feature] + 2]
            g, h = upper_bin >> 32, upper_bin & 0x7FFFFFFF
            if contrast(g, h + l2, node.total.g - g, node.total.h - h + l2) > goal:
                return feature
            if sibling:
                cells[2], slot.filled[feature] = upper_bin, upper_bin != 0
        return end

    cdef bint cells_of(self, const Node* node, int feature, int thread, FeatureHistogram* cells) noexcept nogil:
        # The sibling's histogram is subtracted here, a feature at a time, so that the scan finds the result in the L1
        # cache. A sparse feature's common bin is then restored, into the thread's workspace.
        if node.slot < 0:
            cells.words, cells.stride = self.workspaces[thread].words, self.widest
            self.direct.fill(node, feature, self.words.start, thread, cells)
            return True
        cdef const Slot* slot = &self.pool.slots[node.slot]
        cdef const Slot* sibling
        cdef FeatureHistogram other
        cdef int64_t[3] total
        if not slot.filled[feature]:
            return False
        # Field by field: copying a struct that was just written stalls the loads that follow.
        cdef int64_t first_cell = self.grid.first_cell[feature]
        cells.words, cells.stride = slot.words + first_cell, self.pool.stride
        cells.count = self.grid.n_cells[feature]
        if slot.needs_subtraction:
            sibling = &self.pool.slots[sibling_of(node).slot]
            if sibling.filled[feature]:
                other.words, other.stride = sibling.words + first_cell, self.pool.stride
                self.builder.loops.subtract(cells, &other, self.pool.n_words)
        if self.features.common_bin[feature] >= 0:
            pack(node.total, &self.rules, total)
            other, cells[0] = cells[0], FeatureHistogram(self.workspaces[thread].words, self.widest, cells.count)
            self.builder.loops.restore_bin(&other, self.features.common_bin[feature], total, self.pool.n_words, cells)
        return True
