"""Making validation folds: by time if it is given, else by whole groups or duplicates, else at random; or from `cv`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboost._core.rules import is_sequence
from fastboost._core.warn import warn
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.places import holdout_places
from fastboost.boosting.validation.plan import Fold, ValidationPlan
from fastboost.data.groups import Groups
from fastboost.data.target import Target
from fastboost.warnings import ValidationWarning

Split = tuple[Any, Any]  # the indices, or masks, of the training rows and of the held-out rows


def plan_folds(data: TrainingData, count: int, share: float, seed: int) -> ValidationPlan:
    """Plan up to `count` folds, each holding out a different fraction `share` of the rows.

    With `time` the folds are forward-chaining. Otherwise they are random, stratified by class, and keep groups, queries
    and duplicate rows whole. If `time` or `groups` allows no fold, random ones are the fallback. The plan has no folds
    if the rows are too few.
    """
    if data.time is not None:
        times = data.time if data.groups is None else data.groups.least(data.time)[data.groups.of_row]
        if folds := _latest_folds(data.target, times, count, share):
            held_out = "the latest rows" if data.groups is None else "the groups that start last"
            return ValidationPlan(folds, _in_words(folds, held_out), is_forecast=True)
        if data.groups is None:
            warn(
                ValidationWarning(
                    "time has too few different values to hold out the latest rows, or one side of them has nothing "
                    "but zeros or no event, so rows are held out at random"
                )
            )
    if groups := data.relatives:
        if folds := _random_folds(data.target, groups, count, share, seed):
            return ValidationPlan(
                folds, _in_words(folds, "whole groups" if data.groups else "random rows with their copies")
            )
        if data.groups:
            warn(
                ValidationWarning("groups has too few different values to hold any out, so rows are held out at random")
            )
    folds = _random_folds(data.target, None, count, share, seed)
    method = _in_words(folds, "whole queries" if data.target.queries else "random rows")
    return ValidationPlan(folds, method, is_random=data.groups is None and data.time is None)


def plan_cv(data: TrainingData, cv: int | Sequence[Split], seed: int) -> ValidationPlan:
    """Plan the folds for the option `cv`, and mark the plan for a refit on all rows.

    A number k gives up to k folds by `plan_folds`, each holding out 1/k of the rows; with `time` they are
    forward-chaining, and hold out 1/(k + 1). A list has (training, held-out) pairs of row indices or masks. Raise
    ValueError if no fold is usable, or if any listed one is not.
    """
    if isinstance(cv, int):
        plan = plan_folds(data, cv, 1 / (cv + (data.time is not None)), seed)
    else:
        folds = [_given_fold(data.target, split, number) for number, split in enumerate(cv)]
        plan = ValidationPlan(folds, _in_words(folds, "the rows that cv chose"))
    if not plan.folds:
        raise ValueError("cv gives no fold with rows to train on and rows to hold out: change it, or pass more rows")
    return replace(plan, is_refitted=True)


def _random_folds(target: Target, groups: Groups | None, count: int, share: float, seed: int) -> list[Fold]:
    """Return up to `count` stratified random folds that each hold out `share` of the rows, keeping `groups` whole."""
    numbers = np.floor(holdout_places(target, groups, seed) / share)
    return [fold for number in range(count) if (fold := Fold.of(target, numbers != number, numbers == number))]


def _latest_folds(target: Target, times: np.ndarray, count: int, share: float) -> list[Fold]:
    """Return up to `count` forward-chaining folds that each hold out `share` of the rows, the latest fold first.

    Each fold trains on all rows that are earlier than its held-out rows. Rows with equal `times` stay together.
    """
    rows = target.rows
    is_counted = np.ones(rows.count, bool) if rows.weights is None else rows.weights > 0
    counted, folds = rows.weighted(is_counted * 1.0), []
    end = rows.comm.max(times[is_counted].max(initial=-np.inf))
    for number in range(count):
        before_end = rows.comm.max(times[is_counted & (times < end)].max(initial=-np.inf))
        start = min(counted.quantile(times, max(1 - (number + 1) * share, 1e-9)), before_end)
        folds.append(Fold.of(target, times <= start, (start < times) & (times <= end)))
        end = start
    return [fold for fold in folds if fold]


def _given_fold(target: Target, split: Split, number: int) -> Fold:
    """Validate `split`, the item at index `number` of the user's `cv`, and return it as a fold."""
    n_rows = target.rows.count
    if not is_sequence(split) or len(split) != 2:
        raise ValueError(
            f"cv must give pairs of (training positions, held-out positions), and its item {number} is not one"
        )
    trained, held = np.zeros((2, n_rows), bool)
    for mask, given in zip((trained, held), map(np.asarray, split), strict=True):
        is_mask = given.dtype == bool and given.shape == (n_rows,)
        if not (is_mask or (given.ndim == 1 and given.dtype.kind in "iu" and np.all((given >= 0) & (given < n_rows)))):
            raise ValueError(f"fold {number} of cv must have row positions from 0 to {n_rows - 1:,} on both sides")
        mask[given] = True
    if np.any(trained & held):
        raise ValueError(f"fold {number} of cv trains on rows that it holds out: give each row to one side")
    if (queries := target.queries) and np.intersect1d(queries.of_row[trained], queries.of_row[~trained]).size:
        raise ValueError(
            f"fold {number} of cv cuts a query in two: use a number of folds, or GroupKFold with groups=qid"
        )
    if fold := Fold.of(target, trained, held):
        return fold
    raise ValueError(f"fold {number} of cv has no rows to hold out, or none with a target to train on: change cv")


def _in_words(folds: Sequence[Fold], held_out: str) -> str:
    """Describe `folds` for `describe()`, as in "1 fold that holds out random rows (10%)"; "" if there are none.

    `held_out` names the rows, here "random rows".
    """
    if not folds:
        return ""
    rows = folds[0].training.rows
    n_held = int(rows.comm.sum(np.array([sum(len(fold.held_out) for fold in folds)]))[0])
    in_folds = "1 fold that holds" if len(folds) == 1 else f"{len(folds)} folds that each hold"
    return f"{in_folds} out {held_out} ({n_held / len(folds) / rows.n_global_rows:.0%})"
