"""Small, quick trial fits on rows in memory, which test an idea, such as a derived feature, before the real fit."""

from collections.abc import Mapping

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost._core.rows import WeightedRows
from fastboost.boosting.booster import Booster
from fastboost.boosting.builder import HistogramMemory, TreeBuilder
from fastboost.boosting.constraints import Constraints
from fastboost.data.bins import bin_matrix
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.losses.regression import SquaredError
from fastboost.model.forest import Forest


def trial_fit(
    matrix: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    n_categories: Mapping[int, int],
    params: BoosterParams,
    n_threads: int,
) -> Booster:
    """Fit `params.n_estimators` rounds of squared error, on this worker alone, and return the booster.

    `matrix` is (rows, features), `y` is (outputs, rows), and `n_categories` maps each categorical feature to its number
    of categories. Rows with a weight of 0 are not trained on, but the booster's `scores` predict them too.
    """
    target, loss = Target(np.ascontiguousarray(y), WeightedRows.of(len(matrix), weights, n_threads)), SquaredError()
    binned = bin_matrix(matrix, n_categories, target.rows, params.max_bins)
    unconstrained = Constraints.read(Schema(matrix.shape[1]), None, None)
    booster = Booster(TreeBuilder(binned, target, loss, unconstrained, params, HistogramMemory()), np.empty(0, np.intp))
    booster.grow_rounds(params.n_estimators)
    return booster


def feature_gains(booster: Booster) -> np.ndarray:
    """Return each feature's total gain in the booster's trees."""
    nodes = Forest.of(booster.baseline, booster.trees).nodes
    return np.bincount(nodes["feature"] + 1, nodes["gain"], booster.builder.n_features + 1)[1:]
