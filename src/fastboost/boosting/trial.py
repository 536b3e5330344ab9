"""Small, quick fits on rows in memory, by which a fit tries an idea before it spends time on it."""

from collections.abc import Mapping

import numpy as np

from fastboost._core.params import BoosterParams
from fastboost._core.sums import WeightedRows
from fastboost.boosting.booster import Booster
from fastboost.data.bins.binned import bin_matrix
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.losses.regression import SquaredError
from fastboost.tree.constraints import Constraints
from fastboost.tree.cpu import CpuTreeBuilder
from fastboost.tree.growers import HistogramMemory


def trial_fit(
    matrix: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    n_categories: Mapping[int, int],
    params: BoosterParams,
) -> Booster:
    """Return a booster of squared error, on this worker alone and one thread."""
    target, loss = Target(np.ascontiguousarray(y), WeightedRows.of(len(matrix), weights)), SquaredError()
    binned, free = (
        bin_matrix(matrix, n_categories, target.rows, params.max_bins),
        Constraints.read(Schema(matrix.shape[1]), None, None),
    )
    builder = CpuTreeBuilder(binned, target, loss, free, params, HistogramMemory())
    booster = Booster(loss, target, builder, params, np.empty(0, np.intp))
    booster.grow_rounds(params.n_estimators)
    return booster
