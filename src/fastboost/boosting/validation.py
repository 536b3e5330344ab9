"""Validation plans: which rows each booster trains on, and which judge it."""

from dataclasses import dataclass

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling
from fastboost.data.target import Target


@dataclass(frozen=True, eq=False)
class Fold:
    """One division of the table into training rows and held-out rows."""

    training: Target  # the whole table's, in which the rows that are not trained on weigh nothing
    held_out: np.ndarray  # positions, ascending


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The folds of a fit. With an `eval_set`, or with no early stopping, there is one, and it holds nothing out."""

    folds: list[Fold]
    is_refitted: bool = False  # once the folds have chosen the rounds, the model is trained again on all rows
    scores_training_rows: bool = False  # the metrics are wanted although nothing is held out

    @classmethod
    def whole(cls, target: Target, *, scores_training_rows: bool = False) -> "ValidationPlan":
        """Return the plan that trains on every row."""
        return cls([Fold(target, np.empty(0, np.intp))], scores_training_rows=scores_training_rows)


def random_folds(target: Target, count: int, share: float, seed: int) -> list[Fold]:
    """Return up to `count` folds, which each hold out another `share` of the rows. Too few rows give none."""
    fold_of_row, weights = np.floor(holdout_places(target, seed) / share), target.rows.weights
    folds = []
    for number in range(count):
        held = fold_of_row == number
        training = target.weighted(np.where(held, 0.0, 1.0 if weights is None else weights))
        if target.rows.count_where(held) and _can_stand_for(training, target):
            folds.append(Fold(training, np.flatnonzero(held)))
    return folds


def holdout_places(target: Target, seed: int) -> np.ndarray:
    """A random place in [0, 1) for each row, so that any range of places is a fair sample. NaN is never held out."""
    key = key_for(seed, Purpose.HOLDOUT)
    if target.queries is not None:
        units = target.query_rows
        strata = np.zeros(units.count, np.int32)
    else:
        units = target.rows
        strata = target.y[0].astype(np.int32) if target.n_classes else np.zeros(units.count, np.int32)
    n_strata = max(target.n_classes, 1)
    strata = strata if units.weights is None else np.where(units.weights > 0, strata, n_strata)

    # A unit's number within its stratum, over all workers.
    spans = units.layout.slices
    counts = [np.bincount(strata[span], minlength=n_strata + 1) for span in spans]
    earlier, totals = units.layout.sums_before(counts)
    numbers, sizes = np.empty(units.count, np.int64), totals[strata]
    for span, own, before in zip(spans, counts, earlier, strict=True):
        numbers[span][np.argsort(strata[span], kind="stable")] = np.arange(span.stop - span.start)
        numbers[span] += (before - (np.cumsum(own) - own))[strata[span]]

    places = (sampling.shuffle(key, numbers, sizes) + 0.5) / sizes
    places[(sizes < 2) | (strata == n_strata)] = np.nan  # a lone row of its class is needed for training
    return places if target.queries is None else places[target.queries.of_row]


def _can_stand_for(training: Target, whole: Target) -> bool:
    """Whether some rows are left to train on, and in each column of y a value other than 0 if the whole has one."""
    rows, sizes = training.rows, np.abs(whole.y)
    return rows.total_weight > 0 and all(rows.total(size) or not whole.rows.total(size) for size in sizes)
