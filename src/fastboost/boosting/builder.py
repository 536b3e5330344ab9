"""`TreeBuilder`, which sets up the compiled boosting round and runs it.

A `Booster` owns the raw scores and the list of trees. Its builder owns the training data, and runs whole rounds:
gradients, row sampling, tree growth and the update of the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastboost._core import limits
from fastboost._core.options import BoosterParams
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._kernels.grow.feature_set import FeatureSet
from fastboost._kernels.grow.grid import Grid
from fastboost._kernels.grow.grower import Grower, GrowthOrder
from fastboost._kernels.grow.histograms.pool import HistogramPool
from fastboost._kernels.grow.search.base import SplitSearch
from fastboost._kernels.grow.search.exact import ExactSearch
from fastboost._kernels.grow.search.histogram import HistogramSearch
from fastboost._kernels.grow.search.symmetric import SymmetricSearch
from fastboost._kernels.round.boosting import RoundLoop
from fastboost._kernels.round.quantizer import Quantizer
from fastboost._kernels.round.tree_list import TreeList
from fastboost._kernels.runtime.constants import GRID_CELLS
from fastboost.boosting.constraints import Constraints
from fastboost.boosting.sampling import GradientPair, SamplingRule, sampling_rule
from fastboost.data.bins import Binned, Ranked, lay_out_cells
from fastboost.data.matrix import StreamedMatrix, in_memory
from fastboost.data.target import Target
from fastboost.losses.base import Loss
from fastboost.model.forest import ALL_OUTPUTS, Forest, Tree
from fastboost.model.predictor import Predictor, run_walker, walker_of

POOL_BYTES = 2**28  # The histograms of a whole fit may take this much memory.
MARGIN_CELLS = 64  # A histogram has spare cells, because derived features have a few more bins on some folds.


class Rounds(NamedTuple):
    """The `trees` of consecutive boosting rounds, and `snapshots`: chosen rows' raw scores after each round."""

    trees: list[Tree]  # Each round has one tree for each output, or a single tree with vector leaves.
    snapshots: np.ndarray  # (rounds, outputs, watched rows)


class HistogramMemory:
    """A histogram pool shared by builders that never run at the same time, such as those of one learner's folds.

    The pool may use the fraction `share` of `POOL_BYTES`, the memory budget for node histograms.
    """

    def __init__(self, share: float = 1.0) -> None:
        self.budget = int(share * POOL_BYTES)
        self.pool: HistogramPool | None = None
        self.n_cells = 0

    def pool_for(self, n_features: int, n_cells: int, max_slots: int) -> HistogramPool:
        """Return a pool of up to `max_slots` histograms. The last pool is reused if it has enough cells."""
        if self.pool is None or n_cells > self.n_cells:
            self.n_cells = n_cells + MARGIN_CELLS
            self.pool = HistogramPool(n_features, self.n_cells, self.budget, max_slots)
        return self.pool


class TreeBuilder:
    """Runs boosting rounds for one loss on one set of rows, which are binned or, for the exact search, presorted.

    `copies` is the number of rows that each row counts as: its integer sample weight before any subsampling. Only
    `on_sample` passes it; by default it comes from the target's weights.
    """

    def __init__(
        self,
        data: Binned | Ranked,
        target: Target,
        loss: Loss,
        constraints: Constraints,
        params: BoosterParams,
        memory: HistogramMemory,
        copies: np.ndarray | None = None,
    ) -> None:
        self.data, self.target, self.loss, self.params = data, target, loss, params
        self.constraints, self.memory, rows = constraints, memory, target.rows
        self.copies = rows.weights if copies is None and rows.repeats else copies
        self.n_features = data.matrix.shape[1]  # Trees number their features by the matrix's columns.
        self._skips_columns = len(data.features) < self.n_features  # The grower then numbers its features differently.
        self.uses_hessians = params.update == "newton" and not loss.has_unit_hessians(target)
        n_outputs, is_exact = loss.n_outputs(target), isinstance(data, Ranked)
        self.has_vectors = params.vector_leaves and n_outputs > 1
        grower, max_nodes = _make_grower(data, rows, constraints, params, memory)
        quantizer = Quantizer(rows.count, max_nodes, loss.negligible_gradient, is_exact, rows.comm, rows.n_threads)
        formulas = loss.formulas(target)
        scales = loss.gradient_scales(target) if self.has_vectors else np.ones(n_outputs)
        self.loop = RoundLoop(grower, quantizer, self._rules(), rows, self.copies, formulas, scales, self.uses_hessians)

    def start(self, scores: np.ndarray) -> None:
        """Prepare to boost from the raw `scores` of the baseline, whichever round comes first."""
        self.loop.measure_units(scores, _Hooks(self, scores, is_sampled=False))

    def boost(self, scores: np.ndarray, rounds: range, watched: np.ndarray, given: Sequence[Tree] = ()) -> Rounds:
        """Run the boosting rounds numbered `rounds`, add their trees to the raw `scores` in place, and return them.

        `scores` is (outputs, rows), and a round's number keys its random draws. The result also has the scores after
        each round of the rows at the indices `watched`, which are usually the held-out ones. If trees are `given` for
        all of `rounds`, they keep their splits, and only their leaf values are fitted.
        """
        hooks = _Hooks(self, scores, is_sampled=self.params.subsample < 1 and not given)
        structure = TreeList(map(self._in_own_features, given)) if given else None
        rates = self.params.learning_rates(rounds)
        grown, snapshots = self.loop.run(scores, rounds.start, rates, watched, hooks, structure)
        nodes, categories, vectors, ends = grown.arrays()
        if self._skips_columns:
            nodes["feature"] = np.where(nodes["left"], self.data.features[nodes["feature"]], -1)
        bounds, trees = pairwise([(0, 0), *ends.tolist()]), []
        for number, ((first, first_category), (end, end_category)) in enumerate(bounds):
            tree = Tree(nodes[first:end], categories[first_category:end_category], number % len(scores))
            if self.has_vectors:  # A tree of n nodes has (n + 1) / 2 leaves.
                leaves = vectors.reshape(-1, len(scores))[(first + number) // 2 : (end + number + 1) // 2]
                tree = tree._replace(output=ALL_OUTPUTS, vectors=leaves)
            trees.append(tree)
        return Rounds(trees, snapshots)

    def add_scores(self, trees: Sequence[Tree], scores: np.ndarray) -> None:
        """Predict the builder's rows with existing `trees`, and add the result to `scores`, (outputs, rows)."""
        predictor = Predictor(Forest.of(np.zeros(len(scores)), trees))
        predictor.add_to_chunks(self.data.matrix, scores, self.target.rows.n_threads)

    def add_own_scores(self, trees: Sequence[Tree], scores: np.ndarray) -> None:
        """Do as `add_scores`, but faster, for whole rounds that this builder or one from `on_sample` has grown."""
        if self.has_vectors or isinstance(self.data, Ranked):
            self.add_scores(trees, scores)
        else:
            self.loop.add_trees(scores, TreeList(map(self._in_own_features, trees)), len(trees) // len(scores))

    def sparse_features(self) -> np.ndarray:
        """Return the mask of the features that are mostly one value."""
        return np.bincount(self.data.features, self.data.bins.common_bin >= 0, self.n_features) > 0

    def allow_features(self, is_allowed: np.ndarray | None) -> None:
        """Limit the next trees to the features in the mask `is_allowed`, or lift the limit if that is None."""
        is_seen = True if is_allowed is None else is_allowed[self.data.features]
        self.loop.allow_features(self.data.bins.usable & is_seen)

    def on_sample(self, sample: WeightedRows, watched: np.ndarray) -> tuple["TreeBuilder", np.ndarray | None]:
        """Return a builder for the subsample `sample`, and the indices of the rows that it holds.

        `sample` has weight 0 for rows left out, and `watched` indexes rows whose scores are still needed. With binned
        data in memory and a compiled loss, the new builder holds a copy of just the sampled and `watched` rows.
        Otherwise it holds all rows, with the sample's weights, and the indices are None.
        """
        data, target, copies, kept = self.data, replace(self.target, rows=sample), self.copies, None
        can_leave_rows = sample is not self.target.rows and self.loss.formulas(target)
        if can_leave_rows and isinstance(data, Binned) and not isinstance(data.matrix, StreamedMatrix):
            is_kept = sample.has_weight
            is_kept[watched] = True
            kept = np.flatnonzero(is_kept)
            data, target = replace(data, pages=[data.pages[0].take(kept)]), target.take(kept)
            # Keep the fixed-point scales of the full table, so that compacting the rows does not change the trees.
            target = replace(target, rows=replace(target.rows, repeats=sample.repeats, terms=sample.terms))
            copies = None if copies is None else copies[kept]
        params = replace(self.params, subsample=1)
        builder = TreeBuilder(data, target, self.loss, self.constraints, params, self.memory, copies)
        builder.loop.units = self.loop.units
        return builder, kept

    def _in_own_features(self, tree: Tree) -> Tree:
        """Return `tree` with its splits' features renumbered from the matrix's columns to the grower's features."""
        if not self._skips_columns:
            return tree
        nodes = tree.nodes.copy()
        nodes["feature"] = np.where(nodes["left"], self.data.features.searchsorted(nodes["feature"]), -1)
        return tree._replace(nodes=nodes)

    def _rules(self) -> dict[str, Any]:
        """Return the tree hyperparameters as the fields of the struct `RoundRules` in `_kernels/round/boosting.pyx`."""
        params, max_step = self.params, min(self.loss.max_step, self.params.max_step or np.inf)
        penalty = {"l1": params.reg_alpha, "l2": params.reg_lambda}
        return {
            "leaves": {"penalty": penalty, "max_step": max_step, "learning_rate": 0},
            "min_gain": params.gamma,
            "searched_step": np.inf if self.has_vectors or self.loss.has_line_search else params.max_step or np.inf,
            "min_child_weight": params.min_child_weight,
            "min_samples_leaf": params.min_samples_leaf,
            "as_lightgbm": params.as_lightgbm,
            "categories": params.categories._asdict(),
            "n_monotone_outputs": self.loss.n_monotone_outputs,
            "subsample": params.subsample,
            "samples_by_gradient": params.sampling != "uniform",
            "has_line_search": self.loss.has_line_search,
            "random_cuts": params.random_cuts,
            "vector_leaves": self.has_vectors,
            "shared_direction": 0.5 if self.loss.link(self.target).has_ordered_outputs else 0,
            "key": key_for(params.random_state, Purpose.TREES),
        }


@dataclass(frozen=True)
class _Hooks:
    """The steps of a round that need Python. The compiled `RoundLoop` calls them during one call of `boost`."""

    builder: TreeBuilder
    scores: np.ndarray  # (outputs, rows). The loop updates them in place.
    is_sampled: bool  # Each tree is grown on a row subsample, whose weights are in `loop.sample_weights`.

    def fill_gradients(self) -> None:
        """Fill the loop's gradients and Hessians, for a loss that has no compiled formula."""
        builder = self.builder
        builder.loss.fill(builder.target, self.scores, builder.loop.gradients, builder.loop.hessians)

    def sampling_rule(self, output: int, key: int) -> SamplingRule:
        """Return the GOSS or MVS rule for the next tree of `output`. `key` seeds the rule's random draws."""
        loop, params = self.builder.loop, self.builder.params
        gradients, hessians = loop.projected if self.builder.has_vectors else (loop.gradients[output], None)
        if not self.builder.has_vectors or loop.hessians is None:
            hessians = None if loop.hessians is None else loop.hessians[output]
        pair = GradientPair(gradients, hessians, self.builder.target.rows)
        return sampling_rule(params.sampling, pair, params.subsample, key)

    def leaf_steps(self, output: int, n_nodes: int) -> np.ndarray:
        """Return the line-searched step of each leaf of the newest tree of `output`, indexed by node, (n_nodes,).

        The loss searches on the rows that the tree was grown on. The learning rate is not yet applied.
        """
        builder, target = self.builder, self.builder.target
        if self.is_sampled:
            rows = target.rows.subsampled(builder.loop.sample_weights, rescaled=builder.params.sampling != "uniform")
            target = replace(target, rows=rows)
        return builder.loss.leaf_steps(target, self.scores[output], output, builder.loop.leaf_of_row, n_nodes)

    def label(self, arrays: tuple[np.ndarray, np.ndarray]) -> None:
        """Write each row's leaf to `loop.leaf_of_row`, for the tree whose (nodes, categories) are `arrays`."""
        builder, walker = self.builder, walker_of(Tree(*arrays, 0))
        leaves = builder.loop.leaf_of_row[None]
        run_walker(walker, in_memory(builder.data.matrix), None, leaves, builder.target.rows.n_threads)


def _make_grower(
    data: Binned | Ranked, rows: WeightedRows, constraints: Constraints, params: BoosterParams, memory: HistogramMemory
) -> tuple[Grower, int]:
    """Return the compiled grower for `data`, and an upper bound on the number of nodes in one of its trees."""
    max_depth, max_leaves = params.max_depth or limits.MAX_DEPTH, params.max_leaves or 2**62
    leaf_capacity = min(max_leaves, 2 ** min(max_depth, 62), limits.MAX_LEAVES)
    leaf_capacity = leaf_capacity if params.grow_policy == "symmetric" else min(leaf_capacity, rows.n_global_rows + 1)
    direction, groups = constraints.direction[data.features], constraints.group_bits(data.features)
    shares = params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode
    features = FeatureSet(data.bins, data.features, direction, groups, *shares)
    search: SplitSearch
    if isinstance(data, Ranked):
        search = ExactSearch(features, data.entries, rows.n_threads)
    else:
        kind = SymmetricSearch if params.grow_policy == "symmetric" else HistogramSearch
        is_coarse = data.bins.suit_grid & (params.tree_method == "grid")
        n_cells = np.where(is_coarse, GRID_CELLS, data.bins.n_cells).astype(np.int32)
        first_cell, size = lay_out_cells(n_cells)
        pool = memory.pool_for(len(n_cells), size, min(leaf_capacity + 2, 4096))
        grid = Grid(features, is_coarse, n_cells, first_cell)
        search = kind(grid, data.pages, pool, rows.comm, rows.n_threads)

    # The tree depends on the grow policy only. The order of its splits, and the most in one batch, are for speed.
    order, batch_size = GrowthOrder.DEEPEST_FIRST, leaf_capacity
    is_paged = isinstance(data, Binned) and len(data.pages) > 1
    if params.grow_policy == "leafwise" and params.max_leaves:
        # Splitting ahead depends on the threads that are free, in which the workers of a cluster may differ.
        order, batch_size = GrowthOrder.BEST_FIRST, leaf_capacity if rows.n_threads > 1 and rows.comm.size == 1 else 1
    elif params.grow_policy == "symmetric" or params.max_leaves or is_paged or rows.comm.size > 1:
        order = GrowthOrder.LEVEL_BY_LEVEL
    grower = Grower(search, order, batch_size, max_depth, max_leaves, leaf_capacity, params.as_lightgbm)
    return grower, 2 * leaf_capacity
