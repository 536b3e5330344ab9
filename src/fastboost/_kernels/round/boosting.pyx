"""The boosting loop: runs many rounds in one call, without the GIL.

    gradients  ->  for each output, or for all at once:  sample  ->  quantize  ->  grow  ->  leaf values  ->  scores

Read `RoundLoop.run`, `grow_tree` and `finish_tree` first. Their steps are in these files:

    gradients.pyx     each row's gradient and Hessian, from its target and its current scores
    sampling.pyx      the tree's sample of rows, as weights that are 0 for the rows left out
    quantizer.pyx     gradients and Hessians as integers, whose sums are exact and cannot overflow
    grow/grower.pyx   the tree's splits
    leaves.pxd        its leaf values

Steps that go row by row are put off until a result is needed (`passes.pxd`). So one pass usually adds the last tree's
values, takes the gradients, draws the sample and quantizes.

The loop calls back to `hooks`, a Python object, for what is not compiled: a custom loss's gradients, the thresholds of
gradient-based sampling, a line search, and the rows' leaves after exact search. Scores, gradients and Hessians are
(outputs, rows) of float64. The loop itself is serial. In each pass over the rows, threads write disjoint blocks.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport ceil, sqrt
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastboost._kernels.grow.grower cimport Grower
from fastboost._kernels.grow.structs cimport CategoryRules, GradientSums, Node, Penalty, SplitRules
from fastboost._kernels.round.leaves cimport LeafRules, fit_values
from fastboost._kernels.round.loops cimport (
    MASKED, REPEATED, SCALED, GradientJob, GradientLoops, Operand, ProjectJob, RowGradients, SampleJob, SamplingLoops,
    SamplingRule, UpdateJob, Weighting,
)
from fastboost._kernels.round.passes cimport RowPass, catch_up, put_off
from fastboost._kernels.round.quantizer cimport Quantizer, Scales
from fastboost._kernels.round.tree_list cimport TreeList
from fastboost._kernels.runtime.maths cimport mix, uniform
from fastboost._kernels.runtime.memory cimport address_of, allocate, start_of
from fastboost._kernels.runtime.nodes cimport TreeNode
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np

from fastboost._kernels import load

cdef object GRADIENT_LOOPS = load("round.gradients").LOOPS
cdef object SAMPLING_LOOPS = load("round.sampling").LOOPS


cdef enum:
    BLOCK = 1024


ctypedef struct RoundRules:  # The hyperparameters, in the loss's own units and not in fixed point.
    LeafRules leaves
    double min_gain
    double searched_step  # The split search takes no step to be larger. A finite bound makes it slower.
    double min_child_weight
    int64_t min_samples_leaf
    bint as_lightgbm
    CategoryRules categories
    int64_t n_monotone_outputs  # Monotone constraints apply to outputs 0 to n_monotone_outputs - 1.
    double subsample
    bint samples_by_gradient  # Rows are sampled by GOSS or MVS, and not uniformly.
    bint has_line_search
    bint random_cuts
    bint vector_leaves
    double shared_direction  # This biases the random projection toward outputs that move together.
    uint64_t key


ctypedef struct SnapshotJob:
    const double* scores  # (n_outputs, n_rows)
    Py_ssize_t n_outputs
    Py_ssize_t n_rows
    const Py_ssize_t* watched
    Py_ssize_t n_watched
    double* out  # (n_outputs, n_watched)


cdef void snapshot_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef SnapshotJob job = (<const SnapshotJob*>shared)[0]
    cdef Py_ssize_t output, place
    for output in range(job.n_outputs):
        for place in range(start, start + count):
            job.out[output * job.n_watched + place] = job.scores[output * job.n_rows + job.watched[place]]


cdef class RoundLoop:
    """Runs boosting rounds on one set of training rows.

    `rows` is a `WeightedRows`. `copies` says how many rows each counts as for min_samples_leaf, or is None for 1.
    `formulas` lists the compiled gradients as (formula, parameter, y, number of outputs), or is None if the Python
    callbacks given to `run` compute them. Without `has_hessians`, all Hessians are 1.
    """

    cdef Grower grower
    cdef Quantizer quantizer
    cdef RoundRules rules
    cdef const GradientLoops* gradient_loops
    cdef const SamplingLoops* sampling_loops
    cdef list buffers
    cdef object hooks
    cdef int n_threads
    cdef Py_ssize_t n_rows, n_outputs, n_jobs, n_global_rows
    cdef GradientJob* jobs
    cdef GradientJob everything  # the gradients and Hessians of all outputs
    cdef RowGradients weighted  # the rows' weights before sampling
    cdef const int64_t[::1] bounds, firsts  # These are the local bounds and first global rows of each partition.
    cdef double* scores
    cdef double* direction  # (2, outputs). Vector leaves project the gradients, and the Hessians, on these.
    cdef const double[::1] gradient_scales  # (outputs,). They bring the outputs to one unit in that projection.
    cdef double* node_scratch  # (4, nodes): two rows for `fit_values`, the leaf values, and vector leaves' covers
    cdef public double[::1] units  # (outputs,): see `measure_units`
    cdef Scales* last_scales  # (outputs,)

    cdef RowPass pending  # The steps that were put off, whose arguments are below.
    cdef UpdateJob update
    cdef ProjectJob projecting
    cdef SampleJob sampling

    cdef readonly object gradients, hessians, projected, sample_weights, leaf_of_row
    cdef double* projection
    cdef double* sample
    cdef int32_t* leaves

    def __init__(self, Grower grower, Quantizer quantizer, RoundRules rules, rows, copies, formulas,
                 const double[::1] gradient_scales, bint has_hessians):
        cdef Py_ssize_t n_outputs = gradient_scales.shape[0]
        self.gradient_scales = gradient_scales
        self.grower, self.quantizer, self.rules, self.n_threads = grower, quantizer, rules, rows.n_threads
        self.gradient_loops = <const GradientLoops*>PyCapsule_GetPointer(GRADIENT_LOOPS, b"GradientLoops")
        self.sampling_loops = <const SamplingLoops*>PyCapsule_GetPointer(SAMPLING_LOOPS, b"SamplingLoops")
        self.n_rows, self.n_outputs, self.n_global_rows = rows.count, n_outputs, rows.n_global_rows
        self.bounds, self.firsts = rows.layout.bounds.astype(np.int64), np.append(rows.layout.firsts, 0)
        self.buffers = [rows, copies, formulas]

        # Pages that are never written take no memory, so the buffers of unused options cost nothing.
        self.gradients = np.empty((n_outputs, self.n_rows))
        self.hessians = np.empty_like(self.gradients) if has_hessians else None
        self.projected, self.sample_weights = np.empty((2, self.n_rows)), np.empty(self.n_rows)
        self.leaf_of_row = np.empty(self.n_rows, np.int32)
        self.projection, self.sample = <double*>address_of(self.projected), <double*>address_of(self.sample_weights)
        self.leaves = <int32_t*>address_of(self.leaf_of_row)
        self.direction = <double*>allocate(self.buffers, 2 * n_outputs, 8)
        self.units, self.last_scales = np.ones(n_outputs), <Scales*>allocate(self.buffers, n_outputs, sizeof(Scales))
        self.pending.n_rows, self.pending.n_threads = self.n_rows, self.n_threads
        self.node_scratch = <double*>allocate(self.buffers, 2 * grower.leaf_limit, 4 * 8)
        self.everything = GradientJob(0, 0, NULL, NULL, <double*>address_of(self.gradients), NULL, n_outputs,
                                      self.n_rows)
        if has_hessians:
            self.everything.h = <double*>address_of(self.hessians)

        cdef Weighting weighting = SCALED
        if rows.repeats:
            weighting = MASKED if rows.weights is None or rows.weights.max(initial=0) <= 1 else REPEATED
        cdef Operand ones = Operand(NULL, NULL, 1, weighting)
        if rows.weights is not None:  # This holds even on a worker without rows, which must take the same steps.
            ones.weights = <const double*>address_of(rows.weights)
        self.weighted = RowGradients(ones, ones, start_of(copies), self.n_rows, rows.terms)
        self.n_jobs = len(formulas or ())
        self.jobs = <GradientJob*>allocate(self.buffers, self.n_jobs, sizeof(GradientJob))
        for index, (formula, parameter, y, count) in enumerate(formulas or ()):
            self.jobs[index] = GradientJob(formula, parameter, start_of(y), NULL, NULL, NULL, count, self.n_rows)

    def measure_units(self, scores, hooks):
        """Set `units` from the gradients at the first `scores`, so that rescaling the target gives the same integers.

        A unit is a little over the sum of their magnitudes, so that their scale lasts until that has fallen a third.
        """
        cdef RowGradients rows = self.weighted
        self.scores, self.hooks = <double*>address_of(scores), hooks
        try:
            self.fill_gradients()
        finally:
            self.finish()
        for output in range(self.n_outputs):
            self.point_at(&rows, output)
            self.units[output] = 1.25 * self.quantizer.abs_sum_bound(rows.g, &rows) or 1

    def run(self, scores, Py_ssize_t first_round, const double[::1] rates, const Py_ssize_t[::1] watched, hooks,
            TreeList given=None):
        """Grow a round at each of the learning `rates`, numbered from `first_round`, and add them to `scores` in place.

        `scores` is (outputs, rows). With `given` trees, keep their splits and refit only their leaves. Return the new
        trees as a `TreeList`, and the scores after each round of the rows whose indices are `watched`: (rounds,
        outputs, watched rows). `hooks` has the callbacks for steps that are not compiled: see `boosting/builder.py`.
        """
        cdef TreeList trees = TreeList()
        cdef Py_ssize_t n_rounds = rates.shape[0]
        snapshots = np.empty((n_rounds, self.n_outputs, watched.shape[0]))
        cdef double[:, :, ::1] seen = snapshots
        cdef Py_ssize_t number, output
        cdef bint replays = given is not None
        self.scores, self.hooks = <double*>address_of(scores), hooks
        try:
            with nogil:
                for number in range(n_rounds):
                    self.rules.leaves.learning_rate = rates[number]
                    self.fill_gradients()
                    for output in range(1 if self.rules.vector_leaves else self.n_outputs):
                        self.grower.search.features.constrain(output < self.rules.n_monotone_outputs)
                        if replays:
                            self.replay_tree(output, given, trees)
                        else:
                            self.grow_tree(output, mix(mix(self.rules.key, first_round + number), output), trees)
                    if watched.shape[0]:
                        self.take_snapshot(&watched[0], watched.shape[0], &seen[number, 0, 0])
        finally:
            self.finish()
        return trees, snapshots

    def add_trees(self, scores, TreeList given, Py_ssize_t n_rounds):
        """Add the leaf values of `n_rounds` rounds of `given` trees to `scores`, (outputs, rows), in place.

        The trees must have been grown on the same bins by histogram search, and have no vector leaves.
        """
        cdef TreeList trees = TreeList()
        cdef Py_ssize_t number
        self.scores = <double*>address_of(scores)
        with nogil:
            for number in range(n_rounds * self.n_outputs):
                trees.copy_next(given)
                self.grower.adopt(trees.newest, trees.newest_size, trees.newest_categories)
                self.grower.search.label(self.leaves)
                self.add_values(trees.newest, trees.newest_size, number % self.n_outputs)
                catch_up(&self.pending)

    def allow_features(self, is_allowed):
        """Limit the next trees to the features in the mask `is_allowed`, which must all be usable."""
        self.grower.search.features.usable = is_allowed.view(np.uint8)

    cdef void finish(self) noexcept:
        with nogil:
            catch_up(&self.pending)
        self.hooks = None

    cdef void take_snapshot(self, const Py_ssize_t* watched, Py_ssize_t count, double* out) noexcept nogil:
        # Copies the scores of the `count` rows `watched` to `out`, (outputs, count).
        cdef SnapshotJob job = SnapshotJob(self.scores, self.n_outputs, self.n_rows, watched, count, out)
        catch_up(&self.pending)
        run_blocks(snapshot_block, &job, count, BLOCK, threads_for(self.n_threads, 2 * count * self.n_outputs))

    cdef int fill_gradients(self) except -1 nogil:
        # Computes the gradients and Hessians of all outputs from the current scores.
        cdef Py_ssize_t index, start
        if self.n_jobs == 0:
            catch_up(&self.pending)
            with gil:
                self.hooks.fill_gradients()
        for index in range(self.n_jobs):
            start = index * self.n_rows
            self.jobs[index].raw, self.jobs[index].g = self.scores + start, self.everything.g + start
            self.jobs[index].h = self.everything.h + start if self.everything.h else NULL
            put_off(&self.pending, self.gradient_loops.fill, &self.jobs[index], 2 * self.jobs[index].n_outputs)
        return 0

    cdef void point_at(self, RowGradients* rows, Py_ssize_t output) noexcept nogil:
        rows.g.values = self.everything.g + output * self.n_rows
        rows.h.values = self.everything.h + output * self.n_rows if self.everything.h else NULL

    cdef int grow_tree(self, Py_ssize_t output, uint64_t key, TreeList trees) except -1 nogil:
        # Grows one tree for `output`, or for all with vector leaves, appends it to `trees`, and updates the scores.
        cdef RowGradients rows = self.weighted
        self.point_at(&rows, output)
        if self.rules.vector_leaves:
            self.project(&rows, key)
        if self.rules.subsample < 1:
            self.draw_sample(&rows, output, key)
        # min_samples_leaf needs a count word, unless every row's Hessian is 1 and so the Hessian sum is the count.
        cdef bint counted = self.rules.min_samples_leaf > 1 and (rows.h.values != NULL or rows.h.weighting == SCALED)
        cdef double unit = self.units[output] * self.gradient_scales[output]
        self.quantizer.quantize(&rows, unit, self.last_scales + output, counted, &self.pending)
        cdef GradientSums total = GradientSums(self.quantizer.totals.g, self.quantizer.totals.h,
                                               self.quantizer.totals.n if counted else 0)
        cdef SplitRules rules = self.split_rules(&rows, counted)
        self.grower.grow(self.quantizer.packed, rows.g.weights, total, rules, key)

        cdef Py_ssize_t index, n_nodes = 2 * self.grower.n_leaves - 1
        trees.open(n_nodes)
        trees.close(self.grower.export(trees.newest, trees.newest_categories))
        for index in range(n_nodes):  # Convert the gains from fixed point to the loss's units.
            trees.newest[index].gain *= rows.h.scale / rows.g.scale / rows.g.scale
        if self.has_precise_leaves(n_nodes):
            return self.finish_tree(&rows, output, trees, self.quantizer.scratch)
        self.quantizer.widen(&rows)
        return self.finish_tree(&rows, output, trees, NULL)

    cdef bint has_precise_leaves(self, Py_ssize_t n_nodes) noexcept nogil:
        # Copies the sums of the new tree's leaves to the quantizer's scratch, and returns whether they are precise.
        cdef const Node* node
        cdef Py_ssize_t index
        for index in range(n_nodes):
            node = self.grower.exported(index)
            if not (node.is_accepted or self.quantizer.is_precise(node.total.h, self.grower.search.rules.penalty.l2)):
                return False
            self.quantizer.scratch[2 * index], self.quantizer.scratch[2 * index + 1] = node.total.g, node.total.h
        return True

    cdef int replay_tree(self, Py_ssize_t output, TreeList given, TreeList trees) except -1 nogil:
        # Appends the next tree of `given` to `trees`, refits its leaves for `output`, and updates the scores.
        cdef RowGradients rows = self.weighted
        trees.copy_next(given)
        self.grower.adopt(trees.newest, trees.newest_size, trees.newest_categories)
        self.point_at(&rows, output)
        catch_up(&self.pending)
        self.quantizer.scale_by_peaks(&rows)
        return self.finish_tree(&rows, output, trees, NULL)

    cdef int finish_tree(self, RowGradients* rows, Py_ssize_t output, TreeList trees, int64_t* sums) except -1 nogil:
        # Finds each row's leaf in the newest tree, fits the tree's values, and adds them to the scores. `sums` is as
        # for `fit_values`, or NULL if the rows are to be summed.
        cdef TreeNode* nodes = trees.newest
        cdef Py_ssize_t index, place, n_nodes = trees.newest_size
        if not self.grower.search.label(self.leaves):
            with gil:
                self.hooks.label(trees.newest_tree())
        if not self.rules.vector_leaves:
            return self.fit_output(rows, output, nodes, n_nodes, sums)
        # A vector leaf is fitted one output at a time. A node's cover is the mean over the outputs.
        cdef double* vectors = trees.open_vectors(self.n_outputs)
        cdef double* covers = self.node_scratch + 3 * n_nodes
        for output in range(self.n_outputs):
            self.point_at(rows, output)
            self.quantizer.scale_by_peaks(rows)
            self.fit_output(rows, output, nodes, n_nodes, NULL)
            catch_up(&self.pending)
            place = output
            for index in range(n_nodes):
                covers[index] = nodes[index].cover + (covers[index] if output else 0)
                if not nodes[index].left:
                    vectors[place] = nodes[index].value
                    place += self.n_outputs
        for index in range(n_nodes):
            nodes[index].value, nodes[index].cover = 0, covers[index] / self.n_outputs
        return 0

    cdef int fit_output(self, const RowGradients* rows, Py_ssize_t output, TreeNode* nodes, Py_ssize_t n_nodes,
                        int64_t* sums) except -1 nogil:
        # Fits the values and covers of `nodes` for one output, and adds each row's leaf value to its score.
        cdef double* values = self.node_scratch + 2 * n_nodes
        cdef const int8_t* directions = self.grower.search.features.direction
        if self.rules.has_line_search:
            with gil:
                self.search_lines(output, n_nodes, values)
        if sums == NULL:
            sums = self.quantizer.sum_by_leaf(rows, self.leaves, n_nodes)
        fit_values(nodes, n_nodes, sums, rows.g.scale, rows.h.scale, values if self.rules.has_line_search else NULL,
                   self.rules.leaves, directions, self.node_scratch)
        if self.rules.as_lightgbm and n_nodes == 1:
            nodes[0].value = 0
        self.add_values(nodes, n_nodes, output)
        return 0

    cdef void add_values(self, const TreeNode* nodes, Py_ssize_t n_nodes, Py_ssize_t output) noexcept nogil:
        # Adds the value of each row's leaf among `nodes` to its score of `output`.
        cdef double* values = self.node_scratch + 2 * n_nodes
        cdef Py_ssize_t index
        for index in range(n_nodes):
            values[index] = nodes[index].value
        self.update = UpdateJob(values, self.leaves, self.scores + output * self.n_rows)
        put_off(&self.pending, self.gradient_loops.add_values, &self.update, 0.7)

    cdef int search_lines(self, Py_ssize_t output, Py_ssize_t n_nodes, double* out) except -1:
        # Writes the loss's line-search step for each leaf to `out`, (n_nodes,).
        cdef const double[::1] steps = self.hooks.leaf_steps(output, n_nodes)
        memcpy(out, &steps[0], 8 * n_nodes)
        return 0

    cdef void project(self, RowGradients* rows, uint64_t key) noexcept nogil:
        # For vector leaves: projects all outputs' gradients and Hessians on a random unit vector, and points `rows` at
        # the result. The tree's splits are searched on this projection, which is drawn anew in each round.
        cdef Py_ssize_t output
        cdef double length = 0
        for output in range(self.n_outputs):
            self.direction[output] = 2 * uniform(mix(key, 4), output) - 1 + self.rules.shared_direction
            length += self.direction[output] * self.direction[output]
        for output in range(self.n_outputs):
            self.direction[self.n_outputs + output] = self.direction[output] / sqrt(length)
            self.direction[output] = self.direction[self.n_outputs + output] * self.gradient_scales[output]
        self.projecting = ProjectJob(&self.everything, self.direction, self.projection, self.projection + self.n_rows)
        put_off(&self.pending, self.gradient_loops.project, &self.projecting, self.n_outputs)
        rows.g.values, rows.h.values = self.projection, self.projection + self.n_rows if self.everything.h else NULL

    cdef int draw_sample(self, RowGradients* rows, Py_ssize_t output, uint64_t key) except -1 nogil:
        # Draws the row sample of one tree, and points `rows` at the sample's weights, which are 0 for rows left out.
        cdef SamplingRule rule = SamplingRule(0, 0, self.rules.subsample, 0)
        key = mix(mix(key, 2), 1ULL << 32)
        if self.rules.samples_by_gradient:
            catch_up(&self.pending)
            with gil:
                rule = self.hooks.sampling_rule(output, key)
            rows.g.weighting = rows.h.weighting = SCALED
            rows.terms = self.n_global_rows
        self.sampling = SampleJob(rows.g.values, rows.h.values, rows.g.weights, rule, mix(key, 1), &self.bounds[0],
                                  &self.firsts[0], self.sample)
        put_off(&self.pending, self.sampling_loops.reweigh, &self.sampling, 2)
        rows.g.weights = rows.h.weights = self.sample
        return 0

    cdef SplitRules split_rules(self, const RowGradients* rows, bint counted) noexcept nogil:
        # Converts the hyperparameters to the fixed-point units of `rows`. Unless rows are `counted`, min_samples_leaf
        # becomes a minimum Hessian sum.
        cdef const RoundRules* own = &self.rules
        cdef double g_scale = rows.g.scale, h_scale = rows.h.scale, n_seen = max(self.quantizer.totals.n, 1)
        cdef double as_hessian = 0 if counted or own.min_samples_leaf == 1 else own.min_samples_leaf
        cdef double least = max(own.min_child_weight, as_hessian)
        cdef Penalty penalty = own.leaves.penalty
        cdef SplitRules rules
        rules.penalty = Penalty(min(penalty.l1 * g_scale, 1e100), min(penalty.l2 * h_scale, 1e100))
        rules.min_gain = own.min_gain * g_scale / h_scale * g_scale
        rules.max_value = own.searched_step * g_scale / h_scale
        rules.min_hessian = <int64_t>max(1, ceil(min(least * h_scale, 2.0 ** 62)))
        rules.min_rows = own.min_samples_leaf if counted else 0
        rules.as_lightgbm, rules.categories = own.as_lightgbm and counted, own.categories
        rules.row_hessian = max(self.quantizer.totals.h, 1) / n_seen
        rules.chance_gain = self.quantizer.chance_gain
        rules.wide, rules.random_cuts = self.quantizer.wide, own.random_cuts
        return rules
