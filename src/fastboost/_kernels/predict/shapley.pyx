"""Path-dependent TreeSHAP, for a block of rows at a time.

A *player* is a feature, or several that count as one. On the path to a leaf of value v, let z be the product of the
cover fractions at a player's splits, and o be 1 if the row follows all of them and else 0. With f(t) = z (1 - t) + o t,
that player's Shapley value for the leaf is the integral over [0, 1] of

    v * (the product of every player's f) * (o - z) / f.

That is a polynomial, so ceil(d / 2) Gauss-Legendre points give it exactly for d players. Going down a tree builds the
product; coming up sums it over the leaves below each edge. An edge then credits its player with that sum times its own
(o - z) / f, less that of the player's previous edge, whose credit covered these leaves too.

The interaction of two players is half of the same integral with both of their (o - z) / f. So an edge credits the pair
of its own player and that of each edge above it, with the sum below it times what both edges change.

A thread owns its blocks of rows and its workspace.
"""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


cdef enum:
    LANES = 32  # rows in a block
    MIN_BLOCK = 5  # fewer rows than this are faster one at a time


ctypedef struct Edge:  # from a split to one of its children
    double threshold
    double fraction  # the child's share of the split's cover
    double z  # the product of `fraction` over this player's edges on the path, including this one
    double value  # the child's value if it is a leaf, else 0
    int32_t feature
    int32_t player
    int32_t depth  # of the child
    int32_t previous  # the depth of the same player's previous edge on the path, or 0
    int32_t first_category
    int32_t set_size
    int32_t is_left
    int32_t takes_missing
    int32_t next_depth  # the depth of the next edge in depth-first order, or 1 at the end of a tree
    int32_t is_leaf  # whether the child is a leaf

ctypedef struct TreeEdges:
    int64_t first_edge  # the tree's edges are [first_edge, end_edge), in depth-first order
    int64_t end_edge
    int64_t output
    int64_t first_point
    int64_t n_points

ctypedef struct Point:  # a Gauss-Legendre quadrature point on [0, 1]
    double t
    double weight
    double off  # (o - z) / f where o is 0, which is -1 / (1 - t)

ctypedef struct Level:  # the state at one depth of the current path; a lane is one row of the block
    const Edge* edge
    double* follows  # (lanes,): o
    double* inverse  # (points,): 1 / f where o is 1
    double* product  # (points, lanes): the product of every player's f, down to this edge
    double* below  # (points, lanes): the sum of value * product over the leaves below that have been visited
    double* change  # (points, lanes), for interactions: (o - z) / f, less that of the player's previous edge


ctypedef struct Job:
    void* explainer
    MatrixView matrix
    Py_ssize_t lanes
    bint by_pairs  # compute interaction values
    Py_ssize_t n_credits  # the number of results for one row, over all outputs
    Level* levels  # (threads, n_levels)
    double* workspace  # (threads, workspace_size)
    Py_ssize_t workspace_size
    double* out


cdef Edge example
EDGE = np.asarray(<Edge[:1]>&example).dtype


cdef inline void follow(const Edge* edge, const int32_t* categories, const double* x, const double* before, double* out,
                        const int lanes) noexcept nogil:
    # Computes o for `edge`: out[i] is before[i] if the feature value x[i] takes the edge, and else 0.
    cdef double[LANES] taken
    cdef double code, threshold = edge.threshold, if_missing = edge.takes_missing
    cdef double if_left = edge.is_left, if_right = 1 - if_left
    cdef int i, k
    for i in range(lanes):
        taken[i] = if_left if x[i] <= threshold else if_right  # a categorical split's threshold is NaN
        taken[i] = taken[i] if x[i] == x[i] else if_missing
    for k in range(edge.set_size):
        code = categories[edge.first_category + k]
        for i in range(lanes):
            taken[i] = if_left if x[i] == code else taken[i]
    for i in range(lanes):
        taken[i] *= before[i]
    memcpy(out, taken, 8 * lanes)


cdef inline void descend(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                         const int lanes) noexcept nogil:
    # Extends the path by `edge`: updates the product for the player's new f, and zeroes `below`. For each row exactly
    # one of three indicators is 1: it has followed all this player's edges (stayed), it leaves them at this edge
    # (strays), or it left at an earlier one (gone).
    cdef Level* level = path + edge.depth
    cdef const Level* earlier = path + edge.previous
    cdef const double* above = path[edge.depth - 1].product
    cdef double[LANES] stayed, strays, gone, product
    cdef double absent, present, if_stayed, if_strays, fraction = edge.fraction
    cdef Py_ssize_t q, i
    level.edge = edge
    for i in range(lanes):
        stayed[i], strays[i] = level.follows[i], earlier.follows[i] - level.follows[i]
        gone[i] = fraction * (1 - earlier.follows[i])
    for q in range(n_points):
        absent = edge.z * (1 - points[q].t)
        present = absent + points[q].t
        level.inverse[q] = 1 / present
        if_stayed, if_strays = present * earlier.inverse[q], absent * earlier.inverse[q]
        for i in range(lanes):
            product[i] = above[q * lanes + i] * (stayed[i] * if_stayed + strays[i] * if_strays + gone[i])
        memcpy(level.product + q * lanes, product, 8 * lanes)
        memset(level.below + q * lanes, 0, 8 * lanes)


cdef inline void ascend(Level* path, int depth, const Point* points, Py_ssize_t n_points, double* credits,
                        const int lanes) noexcept nogil:
    # Leaves the edge at `depth`, once all leaves below it have been visited: adds its contribution to its player's
    # `credits`, (players, lanes), and adds its `below` to its parent's.
    cdef const Level* level = path + depth
    cdef const Level* earlier = path + level.edge.previous
    cdef const double* below = level.below
    cdef double* above = path[depth - 1].below
    cdef double[LANES] stayed, strays, total
    cdef double counted, if_stayed, if_strays
    cdef Py_ssize_t q, i
    for i in range(lanes):
        stayed[i] = strays[i] = 0
    for q in range(n_points):
        counted = (1 - earlier.edge.z) * earlier.inverse[q]
        if_stayed = points[q].weight * ((1 - level.edge.z) * level.inverse[q] - counted)
        if_strays = points[q].weight * (points[q].off - counted)
        for i in range(lanes):
            stayed[i] += if_stayed * below[q * lanes + i]
            strays[i] += if_strays * below[q * lanes + i]
            total[i] = above[q * lanes + i] + below[q * lanes + i]
        memcpy(above + q * lanes, total, 8 * lanes)
    credits += level.edge.player * <Py_ssize_t>lanes
    for i in range(lanes):
        total[i] = credits[i] + (stayed[i] * level.follows[i] + strays[i] * (earlier.follows[i] - level.follows[i]))
    memcpy(credits, total, 8 * lanes)


cdef inline void visit_leaf(const Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                            double* credits, const int lanes) noexcept nogil:
    # `descend` and `ascend` fused, for an edge to a leaf. Half of all edges are such, and their state need not be
    # stored.
    cdef const Level* earlier = path + edge.previous
    cdef const double* follows = path[edge.depth].follows
    cdef const double* product = path[edge.depth - 1].product
    cdef double* above = path[edge.depth - 1].below
    cdef double[LANES] gone, total, credit
    cdef double absent, present, counted, if_stayed, if_strays, credit_stayed, credit_strays, below
    cdef Py_ssize_t q, i
    credits += edge.player * <Py_ssize_t>lanes
    for i in range(lanes):
        gone[i], credit[i] = edge.value * edge.fraction * (1 - earlier.follows[i]), credits[i]
    for q in range(n_points):
        absent = edge.z * (1 - points[q].t)
        present, counted = absent + points[q].t, (1 - earlier.edge.z) * earlier.inverse[q]
        if_stayed, if_strays = edge.value * present * earlier.inverse[q], edge.value * absent * earlier.inverse[q]
        credit_stayed = points[q].weight * ((1 - edge.z) / present - counted)
        credit_strays = points[q].weight * (points[q].off - counted)
        if edge.previous == 0:  # the usual case: the player's first edge, so no row left at an earlier one
            for i in range(lanes):
                below = product[q * lanes + i] * (if_stayed if follows[i] else if_strays)
                credit[i] += below * (credit_stayed if follows[i] else credit_strays)
                total[i] = above[q * lanes + i] + below
        else:
            for i in range(lanes):
                below = product[q * lanes + i] * (
                    (if_stayed if follows[i] else if_strays) * earlier.follows[i] + gone[i])
                credit[i] += below * (credit_stayed if follows[i] else credit_strays) * earlier.follows[i]
                total[i] = above[q * lanes + i] + below
        memcpy(above + q * lanes, total, 8 * lanes)
    memcpy(credits, credit, 8 * lanes)


cdef inline void note_change(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                             const int lanes) noexcept nogil:
    # Computes `Level.change` for `edge`, after `descend`.
    cdef Level* level = path + edge.depth
    cdef const Level* earlier = path + edge.previous
    cdef double[LANES] change
    cdef double counted, if_stayed, if_strays
    cdef Py_ssize_t q, i
    for q in range(n_points):
        counted = (1 - earlier.edge.z) * earlier.inverse[q]
        if_stayed, if_strays = (1 - edge.z) * level.inverse[q] - counted, points[q].off - counted
        for i in range(lanes):
            change[i] = if_stayed * level.follows[i] + if_strays * (earlier.follows[i] - level.follows[i])
        memcpy(level.change + q * lanes, change, 8 * lanes)


cdef inline void ascend_by_pairs(Level* path, int depth, const Point* points, Py_ssize_t n_points, double* credits,
                                 const int lanes) noexcept nogil:
    # `ascend` for interaction values. `credits` is (players, lanes), and pairs this edge's player with every player.
    # The player's own entry gets its plain Shapley value.
    cdef Level* level = path + depth
    cdef double* pair
    cdef double[LANES] total
    cdef double below, value = level.edge.value
    cdef Py_ssize_t q, i, above
    for q in range(n_points):
        for i in range(lanes):
            below = level.below[q * lanes + i] + value * level.product[q * lanes + i]
            path[depth - 1].below[q * lanes + i] += below
            level.change[q * lanes + i] *= points[q].weight * below
    for above in range(depth):  # the root's change is 1
        if above and path[above].edge.player == level.edge.player:
            continue
        pair = credits + <Py_ssize_t>lanes * (path[above].edge.player if above else level.edge.player)
        memcpy(total, pair, 8 * lanes)
        for q in range(n_points):
            for i in range(lanes):
                total[i] += level.change[q * lanes + i] * path[above].change[q * lanes + i]
        memcpy(pair, total, 8 * lanes)


cdef class Explainer:
    """Computes SHAP values for a forest that is given as an `explain.paths.Paths`."""

    cdef object paths
    cdef const Edge* edges
    cdef const TreeEdges* trees
    cdef const Point* points
    cdef const int32_t* categories
    cdef Py_ssize_t n_edges, n_trees, n_players, n_outputs, n_levels, max_points
    cdef Edge root

    def __init__(self, paths):
        self.paths, self.n_players, self.n_outputs = paths, len(paths.players), len(paths.expected)
        self.edges, self.n_edges = <const Edge*>address_of(paths.edges), len(paths.edges)
        self.trees, self.n_trees = <const TreeEdges*>address_of(paths.trees), len(paths.trees)
        self.points = <const Point*>address_of(paths.points)
        self.categories = <const int32_t*>address_of(paths.categories)
        self.n_levels, self.max_points = paths.edges["depth"].max(initial=0) + 1, paths.trees[:, 4].max(initial=1)
        self.root.z = 1

    def explain(self, matrix, double[:, ::1] out, bint by_pairs, int n_threads):
        """Write the SHAP values of the rows of `matrix` to `out`, (rows, outputs × players).

        `matrix` holds only the columns `paths.features`. If `by_pairs`, `out` is (rows, outputs × players × players):
        entries (i, j) and (j, i) sum to twice the pair's interaction value, and the diagonal holds the SHAP values. A
        player is a feature, or several that count as one, as listed in `paths.players`.
        """
        cdef MatrixView view = view_matrix(matrix)
        cdef Py_ssize_t n_rows = view.n_rows, n_credits = out.shape[1]
        cdef Py_ssize_t lanes = LANES if n_rows >= MIN_BLOCK else 1, level_size = lanes * (1 + 4 * self.max_points)
        cdef Py_ssize_t room = self.n_levels * level_size + lanes * (view.n_columns + n_credits)
        n_threads = threads_for(n_threads, 3.0 * n_rows * self.n_edges) if n_rows > lanes else 1
        owner = []
        cdef Level* levels = <Level*>allocate(owner, n_threads * self.n_levels, sizeof(Level))
        cdef double* workspace = <double*>allocate(owner, n_threads * room, 8)
        cdef Job job = Job(<void*>self, view, lanes, by_pairs, n_credits, levels, workspace, room, &out[0, 0])
        with nogil:
            run_blocks(explain_task, &job, n_rows, lanes, n_threads)

    cdef double* lay_out(self, Level* path, double* room, Py_ssize_t lanes) noexcept nogil:
        # Points the arrays of each level of `path` into the workspace `room`, and returns its unused rest. At depth 0,
        # o, f, the product and the change are all 1.
        cdef Py_ssize_t depth, i, size = lanes * self.max_points
        cdef double* rest
        for i in range(lanes + 4 * size):
            room[i] = 1
        for depth in range(self.n_levels):
            rest = room + lanes
            path[depth] = Level(&self.root, room, rest, rest + size, rest + 2 * size, rest + 3 * size)
            room = rest + 4 * size
        return room


cdef void explain_task(void* job, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    explain_block(<Explainer>(<const Job*>job).explainer, <const Job*>job, start, count, thread)


cdef void explain_block(Explainer forest, const Job* job, Py_ssize_t start, Py_ssize_t count,
                        int thread) noexcept nogil:
    # Explains `count` rows from `start` with all trees, and writes those rows of `job.out`.
    cdef Py_ssize_t index, i, lanes = job.lanes, n_credits = job.n_credits
    cdef Level* path = job.levels + thread * forest.n_levels
    cdef double* values = forest.lay_out(path, job.workspace + thread * job.workspace_size, lanes)
    cdef double* credits = values + lanes * job.matrix.n_columns
    for index in range(job.matrix.n_columns):
        read_column(&job.matrix, index, start, count, values + index * lanes)
    memset(credits, 0, 8 * lanes * n_credits)
    for index in range(forest.n_trees):
        if job.by_pairs and lanes == 1:  # a constant `lanes` compiles each loop to a few vector or scalar operations
            explain_pairs(forest, &forest.trees[index], path, values, credits, 1)
        elif job.by_pairs:
            explain_pairs(forest, &forest.trees[index], path, values, credits, LANES)
        elif lanes == 1:
            explain_tree(forest, &forest.trees[index], path, values, credits, 1)
        else:
            explain_tree(forest, &forest.trees[index], path, values, credits, LANES)
    for i in range(count):
        for index in range(n_credits):
            job.out[(start + i) * n_credits + index] = credits[index * lanes + i]


cdef inline void explain_tree(Explainer forest, const TreeEdges* tree, Level* path, const double* values,
                              double* credits, const int lanes) noexcept nogil:
    # Adds one tree's SHAP values to `credits`, (outputs, players, lanes). `values` is (features, lanes).
    cdef const Point* points = forest.points + tree.first_point
    cdef const Edge* edge
    cdef Py_ssize_t index
    cdef int depth
    credits += tree.output * forest.n_players * lanes
    for index in range(tree.first_edge, tree.end_edge):
        edge = forest.edges + index
        follow(edge, forest.categories, values + edge.feature * <Py_ssize_t>lanes, path[edge.previous].follows,
               path[edge.depth].follows, lanes)
        if edge.is_leaf:
            visit_leaf(path, edge, points, tree.n_points, credits, lanes)
        else:
            descend(path, edge, points, tree.n_points, lanes)
        for depth in range(edge.depth - 1, edge.next_depth - 1, -1):
            ascend(path, depth, points, tree.n_points, credits, lanes)


cdef inline void explain_pairs(Explainer forest, const TreeEdges* tree, Level* path, const double* values,
                               double* credits, const int lanes) noexcept nogil:
    # Adds one tree's interaction values to `credits`, (outputs, players, players, lanes).
    cdef const Point* points = forest.points + tree.first_point
    cdef const Edge* edge
    cdef Py_ssize_t index, row_size = forest.n_players * lanes
    cdef int depth
    credits += tree.output * forest.n_players * row_size
    for index in range(tree.first_edge, tree.end_edge):
        edge = forest.edges + index
        follow(edge, forest.categories, values + edge.feature * <Py_ssize_t>lanes, path[edge.previous].follows,
               path[edge.depth].follows, lanes)
        descend(path, edge, points, tree.n_points, lanes)
        note_change(path, edge, points, tree.n_points, lanes)
        for depth in range(edge.depth - (not edge.is_leaf), edge.next_depth - 1, -1):
            ascend_by_pairs(path, depth, points, tree.n_points, credits + path[depth].edge.player * row_size, lanes)
