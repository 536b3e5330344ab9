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

`path.pxd` has these steps, and `vector_credits.pxd` those for trees with vector leaves.

A task owns its block of rows and one workspace. Usually it visits all edges, in the workspace of its thread. If that
would take more than a wave (see `runtime/waves.pxd`), the edges are visited in *stages*. A wave then takes one block
for each thread through one stage, and each block keeps its workspace from stage to stage.
"""
from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastboost._kernels.predict.path cimport (
    LANES, Edge, Level, Point, ascend, ascend_by_pairs, descend, follow, note_change, visit_leaf, visit_twins)
from fastboost._kernels.predict.vector_credits cimport Ledger, credit_pairs, credit_players, mark_last_edges, note_ratio
from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.threads cimport ceil_div, threads_for
from fastboost._kernels.runtime.waves cimport WAVE_WORK, count_in_wave, run_wave

import numpy as np


cdef enum:
    MIN_BLOCK = 5  # A block takes about as long as this many rows one at a time.


ctypedef struct TreeEdges:
    int64_t first_edge  # The tree's edges are [first_edge, end_edge), in depth-first order.
    int64_t end_edge
    int64_t output  # It is -1 for vector leaves.
    int64_t first_point
    int64_t n_points

ctypedef struct Share:  # The part of a player's value that goes to one input column.
    int64_t player
    int64_t column
    double fraction

ctypedef struct Job:
    void* explainer
    MatrixView matrix
    const int64_t* columns  # The column of `matrix` for each of `Paths.features`, or NULL if it has just those.
    bint by_pairs  # Whether to compute interaction values.
    bint by_columns  # Whether to share the players' values among the input columns.
    double* out  # (rows, out_size)
    Py_ssize_t out_size
    Py_ssize_t lanes
    # A block's credits are (outputs, slots, lanes), or (slots, outputs, lanes) if any tree has vector leaves, so that
    # what one tree adds to is contiguous. A slot is a player, or a pair of players.
    Py_ssize_t n_slots
    Py_ssize_t slot_stride
    Py_ssize_t output_stride
    Level* levels  # (threads, n_levels)
    double* workspace  # (threads, workspace_size)
    Py_ssize_t workspace_size
    Py_ssize_t n_workspaces  # Each thread has one.
    Py_ssize_t first_edge  # The current stage is the edges [first_edge, end_edge).
    Py_ssize_t end_edge


cdef Edge example_edge
cdef Share example_share
EDGE = np.asarray(<Edge[:1]>&example_edge).dtype
SHARE = np.asarray(<Share[:1]>&example_share).dtype


cdef class Explainer:
    """Computes SHAP values for a forest that is given as an `explain.paths.Paths`."""

    cdef object paths
    cdef const Edge* edges
    cdef const TreeEdges* trees
    cdef const Point* points
    cdef const Share* shares
    cdef const int32_t* categories
    cdef const double* vectors  # It is NULL if no tree has vector leaves.
    cdef const double[:, ::1] costs
    cdef Py_ssize_t n_edges, n_trees, n_shares, n_features, n_players, n_outputs, n_levels, max_points
    cdef Edge root

    def __init__(self, paths):
        self.paths, self.n_players, self.n_outputs = paths, len(paths.players), len(paths.expected)
        self.edges, self.n_edges = <const Edge*>address_of(paths.edges), len(paths.edges)
        self.trees, self.n_trees = <const TreeEdges*>address_of(paths.trees), len(paths.trees)
        self.shares, self.n_shares = <const Share*>address_of(paths.shares), len(paths.shares)
        self.points = <const Point*>address_of(paths.points)
        self.categories = <const int32_t*>address_of(paths.categories)
        self.vectors = <const double*>address_of(paths.vectors) if len(paths.vectors) else NULL
        self.costs, self.n_features = paths.costs, len(paths.features)
        self.n_levels, self.max_points = paths.edges["depth"].max(initial=0) + 1, paths.trees[:, 4].max(initial=1)
        self.root.z = 1

    def explain(self, matrix, double[:, ::1] out, bint by_pairs, int n_threads):
        """Write the SHAP values of the rows of `matrix` to `out`, (rows, outputs × players).

        `matrix` holds only the columns `paths.features`. If `by_pairs`, `out` is (rows, outputs × players × players):
        entries (i, j) and (j, i) sum to twice the pair's interaction value, and the diagonal holds the SHAP values.
        """
        cdef Job job
        job.matrix, job.columns, job.by_pairs, job.by_columns = view_matrix(matrix), NULL, by_pairs, False
        self.run(&job, out, n_threads)

    def explain_columns(self, matrix, const int64_t[::1] columns, double[:, ::1] out, int n_threads):
        """Write the SHAP values of the rows of `matrix` to all of `out`, (rows, input columns × outputs).

        `columns` is the column of `matrix` for each of `paths.features`, or None if `matrix` holds only those.
        """
        cdef Job job
        job.matrix, job.by_pairs, job.by_columns = view_matrix(matrix), False, True
        job.columns = &columns[0] if columns is not None and columns.shape[0] else NULL
        self.run(&job, out, n_threads)

    cdef run(self, Job* job, double[:, ::1] out, int n_threads):
        # Completes `job`, whose first fields say what is wanted, and runs it in waves.
        cdef Py_ssize_t n_rows = job.matrix.n_rows
        if n_rows == 0:
            return
        job.explainer, job.out, job.out_size = <void*>self, &out[0, 0], out.shape[1]
        job.n_slots = self.n_players * (self.n_players if job.by_pairs else 1)
        cdef double row_cost = self.costs[job.by_pairs, self.n_trees] / MIN_BLOCK
        n_threads = threads_for(n_threads, n_rows * (row_cost + job.out_size))
        job.lanes = LANES if ceil_div(n_rows, n_threads) >= MIN_BLOCK else 1  # Both give the same bits.
        n_threads = min(n_threads, ceil_div(n_rows, job.lanes))
        owner = []
        self.make_room(job, owner, n_threads)

        cdef double edges_cost = row_cost * min(job.lanes, MIN_BLOCK)
        cdef double copying_cost = 2.0 * job.lanes * (self.n_features + job.n_slots * self.n_outputs + job.out_size)
        cdef Py_ssize_t wave_rows = count_in_wave(edges_cost + copying_cost) * job.lanes * n_threads
        stages = self.stages(job.by_pairs, <Py_ssize_t>ceil(edges_cost / <double>WAVE_WORK))
        for first in range(0, n_rows, wave_rows):
            for job.first_edge, job.end_edge in stages:
                run_wave(explain_task, job, first, min(first + wave_rows, n_rows), job.lanes, n_threads)

    cdef make_room(self, Job* job, list owner, int n_threads):
        # Allocates a workspace for each thread. The memory lives as long as `owner`.
        cdef Py_ssize_t lanes = job.lanes, level_size = 1 + 4 * self.max_points
        cdef Py_ssize_t size = lanes * (self.n_levels * level_size + self.n_features + job.n_slots * self.n_outputs)
        job.slot_stride = lanes * (self.n_outputs if self.vectors else 1)
        job.output_stride = lanes * (1 if self.vectors else job.n_slots)
        job.levels = <Level*>allocate(owner, n_threads * self.n_levels, sizeof(Level))
        job.workspace_size = 8 * ceil_div(size, 8)  # It fills whole cache lines.
        job.workspace = <double*>allocate(owner, n_threads * job.workspace_size, 8)
        job.n_workspaces = n_threads

    cdef list stages(self, bint by_pairs, Py_ssize_t count):
        # Divides the edges into at most `count` stages of about equal cost, and returns each one's (first, end).
        if count <= 1:
            return [(0, self.n_edges)]
        costs, starts = self.paths.costs[<int>by_pairs], np.append(self.paths.trees[:, 0], self.n_edges)
        cuts = np.interp(np.linspace(0, costs[self.n_trees], count + 1)[1:count], costs, starts)
        bounds = sorted({0, *cuts.astype(np.int64).tolist(), self.n_edges})
        return list(zip(bounds, bounds[1:]))

    cdef void lay_out(self, Level* path, double* room, Py_ssize_t lanes) noexcept nogil:
        # Points the arrays of each level of `path` into `room`. At depth 0, o, f, the product and the change are all 1.
        cdef Py_ssize_t depth, i, size = lanes * self.max_points
        cdef double* rest
        for i in range(lanes + 4 * size):
            room[i] = 1
        for depth in range(self.n_levels):
            rest = room + lanes
            path[depth] = Level(&self.root, room, rest, rest + size, rest + 2 * size, rest + 3 * size, False)
            room = rest + 4 * size


cdef void explain_task(void* job, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    explain_block(<Explainer>(<const Job*>job).explainer, <const Job*>job, start, count, thread)


cdef void explain_block(Explainer forest, const Job* job, Py_ssize_t start, Py_ssize_t count,
                        int thread) noexcept nogil:
    # Takes `count` rows from `start` through the current stage. The last stage writes those rows of `job.out`.
    cdef bint is_first = job.first_edge == 0, is_last = job.end_edge == forest.n_edges
    cdef Py_ssize_t index, lanes = job.lanes, n_credits = job.n_slots * forest.n_outputs
    cdef Py_ssize_t own = thread if is_first and is_last else start // lanes % job.n_workspaces
    cdef Level* path = job.levels + own * forest.n_levels
    cdef double* values = job.workspace + own * job.workspace_size
    cdef Ledger ledger = Ledger(values + lanes * forest.n_features, forest.n_players, forest.n_outputs)
    cdef TreeEdges tree
    cdef double* credits
    if is_first:
        forest.lay_out(path, ledger.credits + lanes * n_credits, lanes)
        for index in range(forest.n_features):
            read_column(&job.matrix, job.columns[index] if job.columns else index, start, count, values + index * lanes)
        memset(ledger.credits, 0, 8 * lanes * n_credits)
    for index in range(forest.n_trees):
        tree = forest.trees[index]
        tree.first_edge, tree.end_edge = max(tree.first_edge, job.first_edge), min(tree.end_edge, job.end_edge)
        if tree.first_edge >= tree.end_edge:
            continue
        credits = ledger.credits + max(tree.output, 0) * job.output_stride
        # A constant `lanes` compiles each loop to a few vector or scalar operations.
        if tree.output < 0 and lanes == 1:
            explain_vectors(forest, &tree, path, values, &ledger, job.by_pairs, 1)
        elif tree.output < 0:
            explain_vectors(forest, &tree, path, values, &ledger, job.by_pairs, LANES)
        elif job.by_pairs and lanes == 1:
            explain_pairs(forest, &tree, path, values, credits, job.slot_stride, 1)
        elif job.by_pairs:
            explain_pairs(forest, &tree, path, values, credits, job.slot_stride, LANES)
        elif lanes == 1:
            explain_tree(forest, &tree, path, values, credits, job.slot_stride, 1)
        else:
            explain_tree(forest, &tree, path, values, credits, job.slot_stride, LANES)
    if is_last:
        for index in range(count):
            write_row(forest, job, ledger.credits + index, job.out + (start + index) * job.out_size)


cdef void write_row(Explainer forest, const Job* job, const double* credits, double* out) noexcept nogil:
    # Writes one row's result to `out`. `credits` starts at the row's lane.
    cdef Py_ssize_t index, output
    cdef Share share
    if job.by_columns:
        memset(out, 0, 8 * job.out_size)
        for index in range(forest.n_shares):
            share = forest.shares[index]
            for output in range(forest.n_outputs):
                out[share.column * forest.n_outputs + output] += (
                    share.fraction * credits[share.player * job.slot_stride + output * job.output_stride])
    else:
        for output in range(forest.n_outputs):
            for index in range(job.n_slots):
                out[output * job.n_slots + index] = credits[index * job.slot_stride + output * job.output_stride]


cdef inline void explain_tree(Explainer forest, const TreeEdges* tree, Level* path, const double* values,
                              double* credits, Py_ssize_t stride, const int lanes) noexcept nogil:
    # Adds one tree's SHAP values to its output's `credits`, (players, lanes). `values` is (features, lanes).
    cdef const Point* points = forest.points + tree.first_point
    cdef const Edge* edge
    cdef Py_ssize_t index
    cdef int depth
    cdef bint has_twin
    for index in range(tree.first_edge, tree.end_edge):
        edge = forest.edges + index
        if edge.is_leaf and edge.is_left and edge[1].is_leaf:  # It is visited with its twin.
            continue
        has_twin = edge.is_leaf and not edge.is_left and edge[-1].is_left
        follow(edge - has_twin, forest.categories, values + edge.feature * <Py_ssize_t>lanes,
               path[edge.previous].follows, path[edge.depth].follows, lanes)
        if has_twin:
            visit_twins(path, edge - 1, points, tree.n_points, credits, stride, lanes)
        elif edge.is_leaf:
            visit_leaf(path, edge, points, tree.n_points, credits, stride, lanes)
        else:
            descend(path, edge, points, tree.n_points, 1, path[edge.depth].product, lanes)
        for depth in range(edge.depth - 1, edge.next_depth - 1, -1):
            ascend(path, depth, points, tree.n_points, credits, stride, lanes)


cdef inline void explain_pairs(Explainer forest, const TreeEdges* tree, Level* path, const double* values,
                               double* credits, Py_ssize_t stride, const int lanes) noexcept nogil:
    # Adds one tree's interaction values to its output's `credits`, (players, players, lanes).
    cdef const Point* points = forest.points + tree.first_point
    cdef const Edge* edge
    cdef Py_ssize_t index, row_size = forest.n_players * stride
    cdef int depth
    for index in range(tree.first_edge, tree.end_edge):
        edge = forest.edges + index
        follow(edge, forest.categories, values + edge.feature * <Py_ssize_t>lanes, path[edge.previous].follows,
               path[edge.depth].follows, lanes)
        descend(path, edge, points, tree.n_points, 1, path[edge.depth].product, lanes)
        note_change(path, edge, points, tree.n_points, lanes)
        for depth in range(edge.depth - (not edge.is_leaf), edge.next_depth - 1, -1):
            ascend_by_pairs(path, depth, points, tree.n_points, credits + path[depth].edge.player * row_size, stride,
                            lanes)


cdef inline void explain_vectors(Explainer forest, const TreeEdges* tree, Level* path, const double* values,
                                 const Ledger* ledger, bint by_pairs, const int lanes) noexcept nogil:
    # Adds the SHAP values, or the interaction values, of one tree with vector leaves to the credits of all outputs.
    cdef const Point* points = forest.points + tree.first_point
    cdef const Edge* edge
    cdef const double* vector
    cdef Py_ssize_t index, slot_step = forest.n_players + 1 if by_pairs else 1  # SHAP values go on the diagonal
    for index in range(tree.first_edge, tree.end_edge):
        edge = forest.edges + index
        follow(edge, forest.categories, values + edge.feature * <Py_ssize_t>lanes, path[edge.previous].follows,
               path[edge.depth].follows, lanes)
        descend(path, edge, points, tree.n_points, 1, path[edge.depth].product, lanes)
        if by_pairs:
            note_ratio(path + edge.depth, points, tree.n_points, lanes)
        if edge.is_leaf:
            vector = forest.vectors + <Py_ssize_t>edge.value * forest.n_outputs
            mark_last_edges(path, edge.depth)
            credit_players(ledger, path, edge.depth, points, tree.n_points, vector, slot_step, lanes)
            if by_pairs:
                credit_pairs(ledger, path, edge.depth, points, tree.n_points, vector, lanes)
