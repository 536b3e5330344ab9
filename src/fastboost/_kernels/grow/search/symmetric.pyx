"""Split search for symmetric (oblivious) trees: all nodes of a level take the cut with the highest total gain.

A node in which that cut gains nothing, or breaks a constraint, is still split, with a gain of 0, and its children keep
its value. Categories are sorted once, at the root. Each task owns some features and adds up their gains in node
order, so the sums do not depend on the number of threads.
"""
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from fastboost._kernels.grow.gain cimport node_score
from fastboost._kernels.grow.grid cimport Grid
from fastboost._kernels.grow.loops cimport CategoryOrder, SplitContext
from fastboost._kernels.grow.rows.row_list cimport MAX_NODES
from fastboost._kernels.grow.search.histogram cimport HistogramSearch
from fastboost._kernels.grow.search.windows cimport WINDOW_CELLS, is_sharp
from fastboost._kernels.grow.structs cimport GradientSums, Node, Split, is_empty, sends_left, sums_at
from fastboost._kernels.runtime.constants cimport GRID_CELLS, MAX_SET_SIZE
from fastboost._kernels.runtime.maths cimport mix
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for


cdef enum:
    ORDER_CUTS = MAX_SET_SIZE + 2


cdef void sum_task(void* search, Py_ssize_t feature, Py_ssize_t one, int thread) noexcept nogil:
    (<SymmetricSearch>search).sum_feature(feature, thread)


cdef class SymmetricSearch(HistogramSearch):
    """A `HistogramSearch`, with the same arguments, that gives all nodes of a level the same split."""

    cdef double* gains  # the level's total gains; for each feature, (n_lists, side of missing values, n_cuts)
    cdef Py_ssize_t* first_gain  # where each feature begins in `gains`
    cdef CategoryOrder* orders  # two for each categorical feature
    cdef Py_ssize_t* first_order  # where each feature begins in `orders`
    cdef uint8_t* has_missing  # by feature: whether the root has missing values
    cdef const uint8_t* level_picked  # mask of the features that this level may split on
    cdef double* best_gains  # by feature: the highest of its `gains`
    cdef bint is_first_batch, is_last_batch  # A level may take several batches.

    def __init__(self, Grid grid, *arguments):
        cdef Py_ssize_t feature, count = grid.features.count
        super().__init__(grid, *arguments)
        self.first_gain = <Py_ssize_t*>allocate(self.buffers, count + 1, sizeof(Py_ssize_t))
        self.first_order = <Py_ssize_t*>allocate(self.buffers, count + 1, sizeof(Py_ssize_t))
        for feature in range(count):
            self.first_order[feature + 1] = self.first_order[feature] + 2 * self.features.is_category[feature]
            self.first_gain[feature + 1] = self.first_gain[feature] + 2 * self.n_lists(feature) * self.n_cuts(feature)
        self.gains = <double*>allocate(self.buffers, self.first_gain[count], 8)
        self.orders = <CategoryOrder*>allocate(self.buffers, self.first_order[count], sizeof(CategoryOrder))
        self.has_missing = <uint8_t*>allocate(self.buffers, count, 1)
        self.best_gains = <double*>allocate(self.buffers, count, 8)

    cdef bint goes_direct(self, const Node* parent) noexcept nogil:
        return False  # A level's gains are summed bin by bin, so every node needs every bin.

    cdef inline int n_lists(self, int feature) noexcept nogil:
        # The number of orders in which the bins of `feature` are scanned: two for categories, one for numbers.
        return 1 + self.features.is_category[feature]

    cdef inline int n_cuts(self, int feature) noexcept nogil:
        return ORDER_CUTS if self.features.is_category[feature] else self.grid.n_cells[feature]

    cdef inline CategoryOrder* order_of(self, int feature, int end) noexcept nogil:
        # Returns the categories from the low (`end` 0) or high (1) end of the mean gradient; NULL for numbers.
        return self.orders + self.first_order[feature] + end if self.features.is_category[feature] else NULL

    cdef inline double* gains_of(self, int feature, int end, bint missing_left) noexcept nogil:
        return self.gains + self.first_gain[feature] + (2 * end + missing_left) * self.n_cuts(feature)

    cdef int evaluate(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # `nodes` must be all the open nodes of one level.
        cdef Py_ssize_t done = 0
        cdef int n_threads
        cdef Split split
        cdef const CategoryOrder* order
        self.level_picked = self.features.pick_for_node(nodes[0], mix(self.root.key, 8 + nodes[0].depth),
                                                        self.workspaces[0].picked)
        while done < count:
            self.scanned = nodes + done
            self.n_scanned = self.prepare(self.scanned, count - done)
            self.is_first_batch, self.is_last_batch = done == 0, done + self.n_scanned == count
            n_threads = threads_for(self.n_threads, (self.n_scanned + 2) * self.pool.stride)
            run_blocks(sum_task, <void*>self, self.features.count, 1, n_threads)
            self.settle(self.scanned, self.n_scanned)
            done += self.n_scanned
        order = self.choose_cut(&split)
        if split.feature >= 0:
            self.split_level(nodes, count, &split, order)
        return 0

    cdef int refine(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Moves a level's sharp cut to the bin of its window that has the highest total gain. The windows of over
        # MAX_NODES nodes are summed twice, first to choose the bin and then to apply it.
        cdef Split coarse = nodes[0].split
        cdef double[WINDOW_CELLS] gains
        cdef SplitContext context
        cdef Py_ssize_t index
        if not coarse.is_sharp:
            return HistogramSearch.refine(self, nodes, count)
        memset(gains, 0, sizeof(gains))
        for index in range(count):
            if self.open_window(nodes, count, index, True, &context):
                self.scan.add_gains(&context, NULL, gains, NULL)
        cdef int cell, best = self.windows.cell_of_cut(&coarse)
        for cell in range(1, WINDOW_CELLS):
            best = cell if gains[cell] > gains[best] else best
        for index in range(count):
            if self.open_window(nodes, count, index, count > MAX_NODES, &context) and best:
                nodes[index].split.cut = best
                self.scan.apply_cut(&context, NULL, &nodes[index].split)
            nodes[index].split.cut = self.windows.bin_of(&coarse, best)
        return 0

    cdef int open_window(self, Node** nodes, Py_ssize_t count, Py_ssize_t index, bint tallies,
                         SplitContext* context) except -1 nogil:
        # Points `context` at the window of nodes[index], and returns whether that node is open. If it `tallies`, the
        # first of each MAX_NODES nodes sums the windows of them all.
        cdef Node* node = nodes[index]
        if tallies and index % MAX_NODES == 0:
            self.windows.tally(nodes + index, min(count - index, <Py_ssize_t>MAX_NODES), self.words)
        context[0] = self.context(node, node.split.feature, 0)
        context.cells = self.windows.cells(index % MAX_NODES, &node.split, &self.rules, self.workspaces[0].words)
        return node.is_open

    cdef void sum_feature(self, int feature, int thread) noexcept nogil:
        # Adds the current batch of nodes to the `gains` of `feature`. After the last batch, sets its `best_gains`.
        cdef int index, end
        cdef SplitContext context
        cdef Split best
        self.best_gains[feature] = 0
        if not self.features.in_tree[feature]:
            return
        if self.is_first_batch and self.level_picked[feature]:
            memset(self.gains_of(feature, 0, False), 0, 8 * (self.first_gain[feature + 1] - self.first_gain[feature]))
        for index in range(self.n_scanned):
            context = self.context(self.scanned[index], feature, thread)
            if not self.cells_of(context.node, feature, thread, &context.cells):
                continue
            if not context.node.parent:
                self.has_missing[feature] = not is_empty(sums_at(&context.cells, 0, &self.rules))
                if self.features.is_category[feature]:
                    self.scan.rank_categories(&context, self.order_of(feature, 0))
            if not self.level_picked[feature]:
                continue
            for end in range(self.n_lists(feature)):
                self.scan.add_gains(&context, self.order_of(feature, end), self.gains_of(feature, end, False),
                                    self.gains_of(feature, end, True) if self.has_missing[feature] else NULL)
        if self.is_last_batch and self.level_picked[feature]:
            self.best_cut_of(feature, &best)
            self.best_gains[feature] = best.gain

    cdef const CategoryOrder* best_cut_of(self, int feature, Split* best) noexcept nogil:
        # Writes the cut of `feature` with the highest total gain to `best`, or only a gain of 0 if none has more.
        # Returns the order of categories that it cuts, or NULL for a numeric feature.
        cdef int end, side, cut
        cdef const double* gains
        cdef const CategoryOrder* order = NULL
        best.gain = 0
        for end in range(self.n_lists(feature)):
            for side in range(1 + self.has_missing[feature]):
                gains = self.gains_of(feature, end, side)
                for cut in range(self.n_cuts(feature)):
                    if gains[cut] > best.gain:
                        best.gain, best.cut, best.missing_left = gains[cut], cut, side
                        order = self.order_of(feature, end)
        return order

    cdef const CategoryOrder* choose_cut(self, Split* best) noexcept nogil:
        # Does as `best_cut_of` for the best of all features. The feature of `best` is -1 if none gains enough.
        cdef int feature
        best.feature, best.gain = -1, max(self.rules.min_gain, 1e-12 * abs(node_score(self.root, &self.rules)))
        for feature in range(self.features.count):
            if self.best_gains[feature] > best.gain:
                best.feature, best.gain = feature, self.best_gains[feature]
        cdef const CategoryOrder* order = self.best_cut_of(best.feature, best) if best.feature >= 0 else NULL
        cdef const double* gains
        best.is_sharp = False
        if order:
            memcpy(best.left_bins, order.bins, sizeof(best.left_bins))
        elif best.feature >= 0 and self.grid.is_coarse[best.feature]:
            gains = self.gains_of(best.feature, 0, best.missing_left) + best.cut - 1
            best.is_sharp = is_sharp(gains[0], best.gain, gains[2] if best.cut < GRID_CELLS - 1 else 0, &self.rules)
        return order

    cdef int split_level(self, Node** nodes, Py_ssize_t count, Split* split,
                         const CategoryOrder* order) except -1 nogil:
        # Gives `split` to every node of the level, of which `nodes` are the open ones.
        cdef Py_ssize_t index
        cdef double left = 0, total = 0
        for index in range(count):
            self.apply(nodes[index], split, order)
            left, total = left + nodes[index].split.left.h, total + nodes[index].total.h
        if not self.has_missing[split.feature]:
            split.missing_left = 2 * left >= total

        # Closed nodes are split too, to keep the tree symmetric. The level's nodes are the last that were made.
        cdef Node* node = self.root + self.n_nodes - (1 << nodes[0].depth)
        split.gain, split.left = 0, GradientSums(0, 0, 0)
        for index in range(1 << nodes[0].depth):
            if not node[index].is_open:
                node[index].split, node[index].total = split[0], GradientSums(0, 0, 0)
            node[index].split.missing_left = split.missing_left
        return 0

    cdef int apply(self, Node* node, const Split* split, const CategoryOrder* order) except -1 nogil:
        # Copies `split` to `node`, with that node's own gain and left sums.
        cdef SplitContext context = self.context(node, split.feature, 0)
        cdef bint goes_left, is_category = self.features.is_category[split.feature]
        if node.slot < 0:  # Its histogram was evicted for a later node of the level.
            self.pool.batch += 1
            self.pool.assign_empty(node, self.size_of(node))
            self.builder.build(&node, 1, self.words)
        node.split = split[0]
        if self.cells_of(node, split.feature, 0, &context.cells):
            self.scan.apply_cut(&context, order, &node.split)
        else:  # All its rows are in the common bin of a sparse feature.
            goes_left = sends_left(split, is_category, self.features.common_bin[split.feature])
            node.split.gain = 0
            node.split.left = node.total if goes_left else GradientSums(0, 0, 0)
        return 0
