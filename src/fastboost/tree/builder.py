"""The tree builder: sets the compiled grower up once per fit, and gives its trees their values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboost import _limits
from fastboost._kernels import TREE_LOOPS
from fastboost._kernels.grow.feature_set import FeatureSet
from fastboost._kernels.grow.grower import Grower, GrowthOrder
from fastboost._kernels.grow.histograms.pool import HistogramPool
from fastboost._kernels.grow.search.exact import ExactSearch
from fastboost._kernels.grow.search.histogram import HistogramSearch
from fastboost._kernels.grow.search.symmetric import SymmetricSearch
from fastboost._kernels.round import leaves
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost._params import Options
from fastboost._sums import Rows
from fastboost.data.binned import Binned, Ranked
from fastboost.losses import Loss
from fastboost.model.forest import Tree
from fastboost.model.predictor import walker_of
from fastboost.tree.constraints import Constraints
from fastboost.tree.fixed_point import Packed, Packer, Slopes

POOL_BYTES = 2**28
CHANCE_GAIN = 2.5  # what each listed one of many categories must gain, in units of what a split of pure noise does
Refit = Callable[[np.ndarray, int], np.ndarray | None]  # from each row's leaf and the node count to better values


class TreeBuilder:
    """Grows one tree after another on the same rows. After each, `leaf_of_row` says where they all ended."""

    def __init__(
        self, data: Binned | Ranked, rows: Rows, loss: Loss, constraints: Constraints, options: Options
    ) -> None:
        self.data, self.rows, self.loss, self.constraints, self.options = data, rows, loss, constraints, options
        self.packer = Packer(rows, loss.negligible, always_wide=isinstance(data, Ranked))
        self.leaf_of_row = np.empty(rows.count, np.int32)
        self.n_rows = rows.terms if rows.repeats else rows.count_where(np.asarray(rows.weights) > 0)

        max_depth, max_leaves = options.max_depth or _limits.MAX_DEPTH, options.max_leaves or 2**62
        room = min(max_leaves, 2 ** min(max_depth, 62), _limits.MAX_LEAVES)
        room = room if options.grow_policy == "symmetric" else min(room, rows.everywhere + 1)
        features = FeatureSet(
            data.bins,
            constraints.direction,
            constraints.group_bits(),
            options.colsample_bytree,
            options.colsample_bynode,
        )
        self.has_many_levels = bool(
            np.any(data.bins.is_category & data.bins.usable & (data.bins.n_cells > MAX_SET_SIZE + 1))
        )
        self.search: Any
        if isinstance(data, Ranked):
            self.search = ExactSearch(features, data.entries, rows.n_threads, TREE_LOOPS)
        else:
            pool = HistogramPool(len(data.bins.n_cells), len(data.bins.edges), POOL_BYTES, min(room + 2, 4096))
            search = SymmetricSearch if options.grow_policy == "symmetric" else HistogramSearch
            self.search = search(features, data.pages, pool, rows.comm, rows.n_threads, TREE_LOOPS)
        self.grower = Grower(self.search, *self._schedule(room), max_depth, max_leaves, room)

    def build(self, slopes: Slopes, output: int, key: int, refit: Refit) -> Tree:
        """One tree, with the learning rate applied."""
        counted = self.options.min_samples_leaf > 1 and not (slopes.hessians is None and slopes.rows.repeats)
        packed = self.packer.pack(slopes, counted=counted)
        rules = self._rules(packed, counted)
        tree = Tree(*self.grower.grow(packed.words, slopes.rows.weights, packed.totals, rules, key), output)
        if isinstance(self.data, Ranked):
            own = walker_of(tree._replace(output=0))
            own.walk_dense(self.data.matrix, None, self.leaf_of_row[None], self.rows.n_threads)
        else:
            self.search.label(self.leaf_of_row)
        self._fit_values(tree, packed, refit(self.leaf_of_row, len(tree.nodes)))
        return tree

    def _schedule(self, room: int) -> tuple[GrowthOrder, int]:
        # The order of growth, and how many nodes are split at once. Only the policy bears on the tree that results.
        if self.options.grow_policy == "leafwise" and self.options.max_leaves:
            return GrowthOrder.BEST_FIRST, 1
        is_paged = isinstance(self.data, Binned) and len(self.data.pages) > 1
        if self.options.grow_policy == "symmetric" or self.options.max_leaves or is_paged or self.rows.comm.size > 1:
            return GrowthOrder.LEVEL_BY_LEVEL, room
        return GrowthOrder.DEEPEST_FIRST, 1 if self.rows.n_threads == 1 else 4 * self.rows.n_threads

    def _rules(self, packed: Packed, counted: bool) -> dict[str, Any]:
        options, g_scale, h_scale = self.options, packed.g_scale, packed.h_scale
        # Where every row has a Hessian of 1, their sum is the count.
        least_hessian = max(
            options.min_child_weight, 0 if counted or options.min_samples_leaf == 1 else options.min_samples_leaf
        )
        row_hessian = max(int(packed.totals[1]), 1) / self.n_rows
        return {
            "penalty": {"l1": min(options.reg_alpha * g_scale, 1e100), "l2": min(options.reg_lambda * h_scale, 1e100)},
            "min_gain": options.gamma * g_scale / h_scale * g_scale,
            "min_hessian": max(1, math.ceil(min(least_hessian * h_scale, 2.0**62))),
            "min_rows": options.min_samples_leaf if counted else 0,
            "row_hessian": row_hessian,
            "row_noise": CHANCE_GAIN * self._row_variance(packed) / row_hessian if self.has_many_levels else 0,
            "wide": packed.wide,
            "random_cuts": options.random_cuts,
        }

    def _row_variance(self, packed: Packed) -> float:
        # The mean square of a row's weighted gradient, in fixed-point units.
        rows, scaled = packed.slopes.rows, packed.slopes.gradients * packed.g_scale
        row_weight = 1 if self.rows.repeats else self.rows.total_weight / self.n_rows
        return rows.total(scaled * scaled) / self.n_rows * row_weight

    def _fit_values(self, tree: Tree, packed: Packed, refitted: np.ndarray | None) -> None:
        sums, g_scale, h_scale = packed.leaf_sums(self.leaf_of_row, len(tree.nodes))
        leaves.fit_values(
            tree.nodes,
            sums,
            refitted,
            g_scale,
            h_scale,
            packed.h_scale / packed.g_scale / packed.g_scale,
            {"l1": self.options.reg_alpha, "l2": self.options.reg_lambda},
            self.loss.max_step,
            self.constraints.direction,
            self.options.learning_rate,
        )
