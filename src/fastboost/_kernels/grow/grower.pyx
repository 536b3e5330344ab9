"""The grower: one call grows one tree, for any growth policy and split search.

    while leaves can be split:  take a batch, in the policy's order -> partition its rows -> find the children's splits

`Grower.grow` is that loop, and `split_batch` is its body. The grower only decides which nodes are split, and in what
order. A `SplitSearch` (`search/base.pyx`, usually `search/histogram.pyx`) holds the rows and finds the splits.

Nodes lie in one array, with the root first and siblings adjacent. Their sums and gains are in fixed-point units: see
`structs.pxd`. The grower runs on the calling thread, and the search shares each batch among the others.
"""
from libc.math cimport INFINITY
from libc.string cimport memset

from fastboost._kernels.grow.gain cimport node_value
from fastboost._kernels.grow.node_heap cimport pop, push
from fastboost._kernels.grow.structs cimport minus
from fastboost._kernels.runtime.maths cimport edges_below, mix
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport check_interrupts, threads_available


cdef enum:
    SIGNAL_WORK = 50_000_000  # Ctrl-C is checked for after visiting this many bins and histogram cells.
    NODES_PER_THREAD = 4  # A batch has up to this many nodes for each thread.

cdef double LIKELY_SHARE = 0.8  # A node with this share of the best node's gain is split ahead of its turn.


cdef class Grower:
    """Grows one tree after another with the split search `search`, splitting up to `batch_size` nodes at a time.

    Growth ends normally at `max_depth` or `max_leaves`. `leaf_limit` is the number of leaves that memory is reserved
    for: a tree that would exceed it raises ValueError. `as_lightgbm` says whether the `SplitRules` may have that.
    """

    def __init__(self, SplitSearch search, GrowthOrder order, Py_ssize_t batch_size, Py_ssize_t max_depth,
                 Py_ssize_t max_leaves, Py_ssize_t leaf_limit, bint as_lightgbm):
        self.search, self.order, self.batch_size = search, order, batch_size
        self.max_depth, self.max_leaves, self.leaf_limit = max_depth, max_leaves, leaf_limit
        self.buffers = []
        # Fewer than `leaf_limit` splits are accepted, and fewer than as many again are grown ahead and dropped.
        cdef Py_ssize_t max_nodes = (4 if order == BEST_FIRST and batch_size > 1 else 2) * leaf_limit
        cdef int depth_sign = {DEEPEST_FIRST: 1, LEVEL_BY_LEVEL: -1, BEST_FIRST: 0}[order]
        self.nodes = search.root = <Node*>allocate(self.buffers, max_nodes, sizeof(Node))
        self.masks = <uint8_t*>allocate(self.buffers, max_nodes * as_lightgbm, search.features.count)
        self.waiting = NodeHeap(<Node**>allocate(self.buffers, max_nodes, sizeof(void*)), 0, depth_sign)
        self.contenders = NodeHeap(<Node**>allocate(self.buffers, leaf_limit, sizeof(void*)), 0, depth_sign)
        self.last_gain = INFINITY
        self.batch = <Node**>allocate(self.buffers, leaf_limit, sizeof(void*))
        self.opened = <Node**>allocate(self.buffers, 2 * leaf_limit, sizeof(void*))

    cdef int grow(self, RowWords words, const double* weights, GradientSums total, SplitRules rules,
                  uint64_t key) except -1 nogil:
        # Grows a tree into `self.nodes`. `total` is the sum of the `words` over all workers. Rows of weight 0 take no
        # part; NULL `weights` include all rows. `key` seeds the random draws.
        cdef Node* root = self.nodes
        self.search.rules, self.search.words = rules, words
        self.search.features.pick_for_tree(key)
        self.search.n_nodes, self.n_leaves, self.waiting.count = 1, 1, 0
        self.set_up(root, NULL, total, key)
        root.begin, root.end = 0, self.search.start_tree(weights)
        if root.is_open:
            self.search.evaluate(&root, 1)
            self.push_or_retire(root)
        if self.order == BEST_FIRST:
            return self.grow_best_first()
        while self.waiting.count and self.n_leaves < self.max_leaves:
            self.split_batch(self.take_batch())
        return 0

    cdef void adopt(self, const TreeNode* nodes, Py_ssize_t n_nodes, const int32_t* categories) noexcept nogil:
        # Loads the splits of a finished tree instead of growing one, so that the search can assign the rows to its
        # leaves. The tree must have been grown on the same bins.
        cdef Py_ssize_t index, place
        cdef Node* node
        self.search.n_nodes = n_nodes
        for index in range(n_nodes):
            node = self.nodes + index
            node.number, node.begin, node.end = index, 0, 0
            node.children = self.nodes + nodes[index].left if nodes[index].left else NULL
            node.split.feature, node.split.missing_left = nodes[index].feature, nodes[index].missing_left
            node.split.cut = nodes[index].set_size
            if node.children and nodes[index].set_size < 0:
                node.split.cut = self.bin_of(node.split.feature, nodes[index].threshold)
            for place in range(nodes[index].set_size):
                node.split.left_bins[place] = self.bin_of(node.split.feature, categories[0])
                categories += 1
        self.search.forget_rows()

    cdef int32_t bin_of(self, int feature, double edge) noexcept nogil:
        # Returns the bin of `feature` whose upper edge, or category code, is `edge`.
        cdef const double* edges = &self.search.features.edges[self.search.features.first_cell[feature]]
        return 1 + edges_below(edges + 1, self.search.features.n_cells[feature] - 1, edge)

    cdef void set_up(self, Node* node, Node* parent, GradientSums total, uint64_t key) noexcept nogil:
        # Initialises `node` as a leaf under `parent` (NULL for the root), and decides whether it may be split.
        cdef const SplitRules* rules = &self.search.rules
        cdef Py_ssize_t n_features = self.search.features.count
        node.parent, node.children, node.total, node.key, node.slot = parent, NULL, total, key, -1
        node.has_cut = self.masks + (node - self.nodes) * n_features if rules.as_lightgbm else NULL
        if node.has_cut:
            memset(node.has_cut, 0, n_features)
        node.depth = parent.depth + 1 if parent else 0
        node.lower = parent.lower if parent else -rules.max_value
        node.upper = parent.upper if parent else rules.max_value
        node.split.feature, node.number, node.is_accepted = -1, node - self.nodes, False
        node.is_open = (node.depth < self.max_depth and self.n_leaves < self.max_leaves
                        and total.h // 2 >= rules.min_hessian and total.n // 2 >= rules.min_rows)

    cdef Py_ssize_t batch_limit(self) noexcept nogil:
        # Returns the most nodes to split at once. Single nodes keep their rows in cache, but leave other threads idle.
        if self.order == LEVEL_BY_LEVEL:
            return self.batch_size
        cdef int n_threads = threads_available(self.search.n_threads)
        return min(self.batch_size, NODES_PER_THREAD * n_threads if n_threads > 1 else 1)

    cdef int accept(self, Node* node) except -1 nogil:
        # Makes the split of `node` part of the tree.
        node.is_accepted = True
        self.n_leaves += 1
        if self.n_leaves > self.leaf_limit:
            raise ValueError(f"a tree would have more than {self.leaf_limit:,} leaves: set max_depth or max_leaves")
        return 0

    cdef Py_ssize_t take_batch(self) except -1 nogil:
        # Accepts the next waiting nodes, moves them to `self.batch`, and returns how many there are.
        cdef Py_ssize_t count = 0, most = min(self.batch_limit(), self.max_leaves - self.n_leaves)
        while self.waiting.count and count < most:
            if count and self.order == LEVEL_BY_LEVEL and self.waiting.nodes[0].depth != self.batch[0].depth:
                break
            self.batch[count] = pop(&self.waiting)
            self.accept(self.batch[count])
            count += 1
        return count

    cdef int grow_best_first(self) except -1 nogil:
        # Accepts one split at a time, always the best. So that threads have enough work, nodes that are likely to be
        # accepted later are split ahead of their turn, in the same batch. That never changes the tree.
        cdef Node* node = self.nodes
        cdef int side
        self.contenders.count = self.n_ahead = 0
        if self.waiting.count:
            push(&self.contenders, node)
        while self.contenders.count and self.n_leaves < self.max_leaves:
            node = pop(&self.contenders)
            self.accept(node)
            if node.children:
                self.n_ahead -= 1
            else:
                self.batch[0] = node
                self.split_batch(self.add_likely_nodes())
            for side in range(2):
                node.children[side].number = 2 * self.n_leaves + side
                if node.children[side].split.feature >= 0:
                    push(&self.contenders, node.children + side)
        self.last_gain = node.priority if self.n_leaves == self.max_leaves else 0
        return 0

    cdef Py_ssize_t add_likely_nodes(self) noexcept nogil:
        # Fills up `self.batch`, which holds the best node, and returns its size. A node is likely to be accepted if it
        # gains nearly as much as the best, or more than the previous tree's last split.
        cdef double least_gain = min(self.last_gain, LIKELY_SHARE * self.batch[0].priority)
        cdef Py_ssize_t count = 1, most = self.batch_limit(), n_left = self.leaf_limit - self.n_leaves
        while count < most and self.n_ahead < n_left and self.waiting.count:
            if self.waiting.nodes[0].priority < least_gain:
                break
            self.batch[count] = pop(&self.waiting)
            if not self.batch[count].is_accepted:  # An accepted node has already been split, as the best one.
                count, self.n_ahead = count + 1, self.n_ahead + 1
        return count

    cdef int split_batch(self, Py_ssize_t count) except -1 nogil:
        # Splits the first `count` nodes of `self.batch`, finds their children's best splits, and queues the children.
        cdef Py_ssize_t index, n_opened = 0
        cdef Node* children = self.nodes + self.search.n_nodes
        self.search.refine(self.batch, count)
        self.search.n_nodes += 2 * count
        for index in range(count):
            self.make_children(self.batch[index], children + 2 * index)
        self.search.partition(self.batch, count)
        for index in range(2 * count):
            self.opened[n_opened] = children + index
            n_opened += children[index].is_open
        if n_opened:
            self.search.evaluate(self.opened, n_opened)
        for index in range(count):
            self.search.retire(self.batch[index])
            self.work += (self.batch[index].end - self.batch[index].begin + 256.0) * self.search.features.count
        for index in range(2 * count):
            self.push_or_retire(children + index)
        if self.work > SIGNAL_WORK:
            self.work = 0
            with gil:
                check_interrupts()
        return 0

    cdef void make_children(self, Node* node, Node* children) noexcept nogil:
        # Initialises the two `children` of `node`. A monotone split bounds both at the midpoint of their values.
        cdef const SplitRules* rules = &self.search.rules
        cdef int direction = self.search.features.direction[node.split.feature]
        cdef double middle
        node.children = children
        self.set_up(children, node, node.split.left, mix(node.key, 0))
        self.set_up(children + 1, node, minus(node.total, node.split.left), mix(node.key, 1))
        if direction:
            middle = (node_value(node, children[0].total, rules) + node_value(node, children[1].total, rules)) / 2
            if node.split.gain == 0:
                middle = node_value(node, node.total, rules)
            children[direction < 0].upper = children[direction > 0].lower = middle

    cdef void push_or_retire(self, Node* node) noexcept nogil:
        # Queues `node` if a split was found for it. Otherwise it stays a leaf, and its histogram is released.
        if node.split.feature < 0:
            self.search.retire(node)
        else:
            node.priority = node.split.gain
            push(&self.waiting, node)

    cdef Py_ssize_t export(self, TreeNode* out, int32_t* categories) noexcept nogil:
        # Writes the tree to `out` in breadth-first order, whatever the order of growth, and the codes that its
        # categorical splits send left to `categories`. Returns the number of codes. Gains are still in fixed-point
        # units, and values and covers are left for `fit_values`.
        cdef Py_ssize_t index, n_numbered = 1, n_listed = 0
        cdef Node** queue = self.opened
        cdef Node* node
        cdef const Split* split
        queue[0] = self.nodes
        for index in range(2 * self.n_leaves - 1):
            node = queue[index]
            node.number = index
            out[index] = TreeNode(0, 0, 0, 0, -1, 0, -1, False)
            if not node.is_accepted:
                continue
            split = &node.split
            out[index] = TreeNode(0, 0, 0, split.gain, split.feature, n_numbered, -1, split.missing_left)
            queue[n_numbered], queue[n_numbered + 1] = node.children, node.children + 1
            n_numbered += 2
            if self.search.features.is_category[split.feature]:
                self.list_categories(split, categories + n_listed)
                out[index].set_size = split.cut
                n_listed += split.cut
            else:
                out[index].threshold = self.search.threshold(split)
        for index in range(1, self.search.n_nodes):  # The rows of a dropped node belong to the leaf above it.
            node = self.nodes + index
            if not node.parent.is_accepted:
                node.number = node.parent.number
        return n_listed

    cdef const Node* exported(self, Py_ssize_t index) noexcept nogil:
        # Returns the node that `export` has just written at `index`.
        return self.opened[index]

    cdef void list_categories(self, const Split* split, int32_t* codes) noexcept nogil:
        # Writes the codes of the categories that go left, ascending. Bins are in the same order as codes.
        cdef const double* edges = &self.search.features.edges[self.search.features.first_cell[split.feature]]
        cdef int index, other, place
        for index in range(split.cut):
            place = 0
            for other in range(split.cut):
                place += split.left_bins[other] < split.left_bins[index]
            codes[place] = <int32_t>edges[split.left_bins[index]]
