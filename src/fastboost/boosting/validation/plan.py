"""Which rows each booster trains on, and which judge it."""

from dataclasses import dataclass

import numpy as np

from fastboost.data.target import Target


@dataclass(frozen=True, eq=False)
class Fold:
    """One division of the table into training rows and held-out rows."""

    training: Target  # the whole table's, in which the rows that are not trained on weigh nothing
    held_out: np.ndarray  # positions, ascending

    @classmethod
    def of(cls, target: Target, trained: np.ndarray, held: np.ndarray) -> "Fold | None":
        """Make a fold from two masks, or None if it has nothing to train on or nothing to judge by."""
        weights = target.rows.weights
        held = held if weights is None else held & (weights > 0)
        training = target.weighted(np.where(trained, 1.0 if weights is None else weights, 0.0))
        telling = held & (target.y[1] > 0) if target.kind == "durations" else held
        is_sound = target.rows.count_where(telling) and _can_stand_for(training, target)
        return cls(training, np.flatnonzero(held)) if is_sound else None


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The folds of a fit. Where an `eval_set` validates, or nothing does, there is one, and it holds nothing out."""

    folds: list[Fold]
    method: str = ""  # in words, for `describe()`
    is_whole: bool = False  # it holds nothing out
    is_random: bool = False  # it presumes that the rows are independent
    is_forecast: bool = False  # it holds out the latest rows
    is_refitted: bool = False  # once the folds have chosen the rounds, the model is trained again on all rows
    scores_training_rows: bool = False  # the metrics are wanted although nothing is held out

    @classmethod
    def whole(cls, target: Target, method: str = "", *, scores_training_rows: bool = False) -> "ValidationPlan":
        """Return the plan that trains on every row."""
        return cls(
            [Fold(target, np.empty(0, np.intp))], method, is_whole=True, scores_training_rows=scores_training_rows
        )


def _can_stand_for(training: Target, whole: Target) -> bool:
    """Whether some rows are left to train on, and in each column of y a value other than 0 if the whole has one."""
    rows = training.rows
    sizes = whole.y.max(axis=0)[None] if whole.kind == "labels" else np.abs(whole.y)  # a rare label may well be absent
    return rows.total_weight > 0 and all(rows.total(size) or not whole.rows.total(size) for size in sizes)
