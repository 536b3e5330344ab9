"""The `TreeBuilder` of the CPU: sets the compiled grower up once per fit, and gives its trees their values."""

import math
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.params import BoosterParams
from fastboost._core.sums import WeightedRows
from fastboost._kernels import TREE_LOOPS, gradients
from fastboost._kernels.grow.feature_set import FeatureSet
from fastboost._kernels.grow.grower import Grower, GrowthOrder
from fastboost._kernels.grow.histograms.pool import HistogramPool
from fastboost._kernels.grow.search.exact import ExactSearch
from fastboost._kernels.grow.search.histogram import HistogramSearch
from fastboost._kernels.grow.search.symmetric import SymmetricSearch
from fastboost._kernels.round import leaves
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.data.bins.cells import Bins
from fastboost.data.matrix import in_memory
from fastboost.losses.objective import Objective
from fastboost.model.forest import Tree
from fastboost.model.predictor import run_walker, walker_of
from fastboost.tree.builder import GradientPair, LeafSteps
from fastboost.tree.constraints import Constraints
from fastboost.tree.quantize import QuantizedGradients, Quantizer

POOL_BYTES = 2**28  # for the histograms of a whole fit
MARGIN_CELLS = 64  # derived features have a few more bins on some folds than on others
CHANCE_GAIN = 2.5  # what each listed one of many categories must gain, in units of what a split of pure noise does


class HistogramMemory:
    """The histograms of builders that never run at the same time, such as those of one trainer's folds."""

    def __init__(self, share: float = 1.0) -> None:
        self.budget = int(share * POOL_BYTES)
        self.pool: HistogramPool | None = None
        self.n_cells = 0

    def pool_for(self, bins: Bins, max_slots: int) -> HistogramPool:
        """Return the pool, which is made anew only if the bins have more cells than it was made for."""
        if self.pool is None or len(bins.edges) > self.n_cells:
            self.n_cells = len(bins.edges) + MARGIN_CELLS
            self.pool = HistogramPool(len(bins.n_cells), self.n_cells, self.budget, max_slots)
        return self.pool


class CpuTreeBuilder:
    """Grows one tree after another on the same rows. After each, `leaf_of_row` says where they all ended."""

    def __init__(
        self,
        data: Binned | Ranked,
        rows: WeightedRows,
        loss: Objective,
        constraints: Constraints,
        params: BoosterParams,
        memory: HistogramMemory,
    ) -> None:
        constraints = constraints.of_features(data.features)
        self.data, self.rows, self.loss, self.constraints, self.params = data, rows, loss, constraints, params
        self.quantizer = Quantizer(rows, loss.negligible, always_wide=isinstance(data, Ranked))
        self.leaf_of_row = np.empty(rows.count, np.int32)
        self.n_rows = rows.terms if rows.repeats else rows.count_where(np.asarray(rows.weights) > 0)

        max_depth, max_leaves = params.max_depth or limits.MAX_DEPTH, params.max_leaves or 2**62
        room = min(max_leaves, 2 ** min(max_depth, 62), limits.MAX_LEAVES)
        room = room if params.grow_policy == "symmetric" else min(room, rows.n_global_rows + 1)
        features = FeatureSet(
            data.bins,
            data.features,
            constraints.direction,
            constraints.group_bits(),
            params.colsample_bytree,
            params.colsample_bynode,
        )
        self.has_many_levels = bool(
            np.any(data.bins.is_category & data.bins.usable & (data.bins.n_cells > MAX_SET_SIZE + 1))
        )
        self.search: Any
        if isinstance(data, Ranked):
            self.search = ExactSearch(features, data.entries, rows.n_threads, TREE_LOOPS)
        else:
            pool = memory.pool_for(data.bins, min(room + 2, 4096))
            search = SymmetricSearch if params.grow_policy == "symmetric" else HistogramSearch
            self.search = search(features, data.pages, pool, rows.comm, rows.n_threads, TREE_LOOPS)
        self.grower = Grower(self.search, *self._schedule(room), max_depth, max_leaves, room)

    def build(self, pair: GradientPair, output: int, key: int, leaf_steps: LeafSteps, scores: np.ndarray) -> Tree:
        """Grow a tree for one output, and add its values to that output's scores."""
        counted = self.params.min_samples_leaf > 1 and not (pair.hessians is None and pair.rows.repeats)
        quantized = self.quantizer.quantize(pair, counted=counted)
        rules = self._rules(quantized, counted)
        tree = Tree(*self.grower.grow(quantized.words, pair.rows.weights, quantized.totals, rules, key), output)
        if isinstance(self.data, Ranked):
            own = walker_of(tree._replace(output=0))
            own.walk_dense(self.data.matrix, None, self.leaf_of_row[None], self.rows.n_threads)
        else:
            self.search.label(self.leaf_of_row)
        self._fit_values(tree, quantized, leaf_steps(self.leaf_of_row, len(tree.nodes)))
        if len(self.data.features) < self.data.matrix.shape[1]:
            tree.nodes["feature"] = np.where(tree.nodes["left"], self.data.features[tree.nodes["feature"]], -1)
        gradients.add_leaf_values(tree.nodes, self.leaf_of_row, scores, self.rows.n_threads)
        return tree

    def add_scores(self, tree: Tree, scores: np.ndarray) -> None:
        """Add the values of a tree that was grown earlier to the training rows' scores."""
        run_walker(walker_of(tree), in_memory(self.data.matrix), scores, None, self.rows.n_threads)

    def _schedule(self, room: int) -> tuple[GrowthOrder, int]:
        # The order of growth, and how many nodes are split at once. Only the policy bears on the tree that results.
        if self.params.grow_policy == "leafwise" and self.params.max_leaves:
            return GrowthOrder.BEST_FIRST, 1
        is_paged = isinstance(self.data, Binned) and len(self.data.pages) > 1
        if self.params.grow_policy == "symmetric" or self.params.max_leaves or is_paged or self.rows.comm.size > 1:
            return GrowthOrder.LEVEL_BY_LEVEL, room
        return GrowthOrder.DEEPEST_FIRST, 1 if self.rows.n_threads == 1 else 4 * self.rows.n_threads

    def _rules(self, quantized: QuantizedGradients, counted: bool) -> dict[str, Any]:
        params, g_scale, h_scale = self.params, quantized.g_scale, quantized.h_scale
        # Where every row has a Hessian of 1, their sum is the count.
        least_hessian = max(
            params.min_child_weight, 0 if counted or params.min_samples_leaf == 1 else params.min_samples_leaf
        )
        row_hessian = max(int(quantized.totals[1]), 1) / self.n_rows
        return {
            "penalty": {"l1": min(params.reg_alpha * g_scale, 1e100), "l2": min(params.reg_lambda * h_scale, 1e100)},
            "min_gain": params.gamma * g_scale / h_scale * g_scale,
            "min_hessian": max(1, math.ceil(min(least_hessian * h_scale, 2.0**62))),
            "min_rows": params.min_samples_leaf if counted else 0,
            "row_hessian": row_hessian,
            "row_noise": CHANCE_GAIN * self._row_variance(quantized) / row_hessian if self.has_many_levels else 0,
            "wide": quantized.wide,
            "random_cuts": params.random_cuts,
        }

    def _row_variance(self, quantized: QuantizedGradients) -> float:
        # The mean square of a row's weighted gradient, in fixed-point units.
        rows, scaled = quantized.pair.rows, quantized.pair.gradients * quantized.g_scale
        row_weight = 1 if self.rows.repeats else self.rows.total_weight / self.n_rows
        return rows.total(scaled * scaled) / self.n_rows * row_weight

    def _fit_values(self, tree: Tree, quantized: QuantizedGradients, steps: np.ndarray | None) -> None:
        sums, g_scale, h_scale = quantized.leaf_sums(self.leaf_of_row, len(tree.nodes))
        leaves.fit_values(
            tree.nodes,
            sums,
            steps,
            g_scale,
            h_scale,
            quantized.h_scale / quantized.g_scale / quantized.g_scale,
            {"l1": self.params.reg_alpha, "l2": self.params.reg_lambda},
            self.loss.max_step,
            self.constraints.direction,
            self.params.learning_rate,
        )
