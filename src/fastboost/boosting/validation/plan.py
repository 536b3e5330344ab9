"""`Fold` and `ValidationPlan`: which rows each booster trains on, and which rows it is validated on."""

from dataclasses import dataclass

import numpy as np

from fastboost.data.target import Target


@dataclass(frozen=True, eq=False)
class Fold:
    """One division of the table into training rows and held-out rows."""

    training: Target  # the target of all rows, with a weight of 0 for the rows that are not trained on
    held_out: np.ndarray  # the ascending indices of the held-out rows

    @classmethod
    def of(cls, target: Target, trained: np.ndarray, held: np.ndarray) -> "Fold | None":
        """Make a fold from the row masks `trained` and `held`; None if either side has no usable rows.

        Rows with a weight of zero are not held out. For survival, the held-out rows must include an event. The training
        rows' target must not be all zeros, unless the whole `target` is.
        """
        weights = target.rows.weights
        held = held if weights is None else held & (weights > 0)
        training = target.weighted(np.where(trained, 1.0 if weights is None else weights, 0.0))
        informative = held & (target.y[1] > 0) if target.kind == "durations" else held
        is_usable = target.rows.count_where(informative) and _can_stand_for(training, target)
        return cls(training, np.flatnonzero(held)) if is_usable else None


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The folds of a fit. With an `eval_set`, or without validation, there is a single fold that holds out no rows."""

    folds: list[Fold]
    method: str = ""  # how the validation rows are chosen, in words for `describe()`
    is_whole: bool = False  # the only fold trains on every row
    is_random: bool = False  # rows are held out at random, which assumes that they are independent
    is_forecast: bool = False  # the folds hold out the latest rows
    is_refitted: bool = False  # after the folds have chosen the number of rounds, the model is refitted on all rows
    scores_training_rows: bool = False  # with no validation rows, the metrics are computed on the training rows

    @classmethod
    def whole(cls, target: Target, method: str = "", *, scores_training_rows: bool = False) -> "ValidationPlan":
        """Return the plan that trains on every row."""
        return cls(
            [Fold(target, np.empty(0, np.intp))], method, is_whole=True, scores_training_rows=scores_training_rows
        )


def _can_stand_for(training: Target, whole: Target) -> bool:
    """Return whether `training` has any weight, and a nonzero value in each column of `y` in which `whole` has one.

    For a multilabel target, one positive label in any column is enough.
    """
    rows = training.rows
    # A rare label may well be absent from a fold, so a multilabel target needs only one of its labels.
    sizes = whole.y.max(axis=0)[None] if whole.kind == "labels" else np.abs(whole.y)
    return rows.total_weight > 0 and all(rows.total(size) or not whole.rows.total(size) for size in sizes)
