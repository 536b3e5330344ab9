"""What both libraries' settings and tables amount to in a plain fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastboost._core.limits import MAX_CATEGORIES
from fastboost._core.options import CategoryRules, DartRule
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.matrix import Matrix, column_of, is_sparse, to_dense
from fastboost.data.schema.schema import Schema
from fastboost.model.forest import Forest
from fastboost.switching.metrics import Metric

CHANCE_GAINS = 1.25  # At our own price for a listed category, a heavily regularised script would stop splitting early.
Settings = dict[str, Any]


class Translation(NamedTuple):
    """The `options` of a plain fit that a rival's settings amount to. Its trees may not split on `hidden` columns."""

    options: dict[str, Any]
    dart: DartRule
    hidden: list[int]


class Reading(NamedTuple):
    """The `matrix` to train on, and what gives the trees grown on it the rival's rules for missing values."""

    matrix: Matrix
    finish: Callable[[Forest], Forest]


class Rules(Protocol):
    """A module that says what one library's settings mean."""

    def translate(self, settings: Settings, schema: Schema) -> Translation:
        """Return the options of a plain fit that `settings` amount to."""

    def read(self, settings: Settings, matrix: Matrix, schema: Schema) -> Reading:
        """Return how to train on `matrix`."""

    def metrics_of(self, settings: Settings) -> list[Metric]:
        """Return the built-in metrics that `settings` ask for."""


def category_rules(settings: Settings) -> CategoryRules:
    """Return the rules that either library's `settings` amount to. Both count a bin for missing values in a column."""
    one_hot, listed, smooth = settings["max_cat_to_onehot"], settings["max_cat_threshold"], settings.get("cat_smooth")
    for name, least in (("max_cat_to_onehot", 1), ("max_cat_threshold", 1), ("cat_smooth", 0)):
        if not least <= settings.get(name, least) < np.inf:
            raise ValueError(f"{name} must be {least} or more; got {settings[name]}")
    rules = CategoryRules(min(one_hot, MAX_CATEGORIES) - 1, min(listed, MAX_SET_SIZE), chance_gains=CHANCE_GAINS)
    return rules if smooth is None else rules._replace(min_rows=smooth, prior_rows=smooth)


def count_codes(matrix: Matrix, schema: Schema) -> dict[int, int]:
    """Return the number of codes of each unordered categorical column, as far as `matrix` uses them."""
    largest = {index: np.fmax.reduce(column_of(matrix, index), initial=0) for index in schema.n_categories()}
    if names := [schema.name(index) for index, code in largest.items() if code >= MAX_CATEGORIES]:
        raise ValueError(f"column {names[0]!r} has codes of {MAX_CATEGORIES:,} or more: number them from 0")
    return {index: int(code) + 1 for index, code in largest.items()}


def with_negative_codes_missing(matrix: Matrix, schema: Schema) -> Matrix:
    """Return `matrix` with NaN for any negative code of a category. A matrix with such columns is dense."""
    for index in schema.n_categories():
        if np.any(is_negative := column_of(matrix, index) < 0):
            matrix = np.array(to_dense(matrix, 0))
            matrix[is_negative, index] = np.nan
    return matrix


def with_missing_as_zero(forest: Forest, is_chosen: np.ndarray) -> Forest:
    """Return `forest` in which a missing value goes where 0 does, at the numeric splits on the features in a mask."""
    nodes = forest.nodes.copy()
    is_changed = np.append(is_chosen, False)[nodes["feature"]] & (nodes["set_size"] < 0)
    nodes["missing_left"] = np.where(is_changed, nodes["threshold"] >= 0, nodes["missing_left"])
    return replace(forest, nodes=nodes)


def without_stored_nan(matrix: Matrix) -> Matrix:
    """Return a sparse matrix in which NaN is not stored, or a dense one with 0 in its place."""
    if not is_sparse(matrix):
        return np.where(np.isnan(matrix), 0, matrix)
    matrix = matrix.tocsr(copy=True)
    matrix.data[np.isnan(matrix.data)] = 0
    return matrix
