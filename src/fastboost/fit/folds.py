"""Validation plans: which rows each booster trains on, and which rows it is validated on.

Folds are cut by time if it is given, else by whole groups or duplicates, and else at random; or they come from `cv`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.rules import is_sequence
from fastboost._core.warn import warn
from fastboost._kernels import sampling
from fastboost.boosting.evaluation import EvaluationSets, HeldOutRows
from fastboost.boosting.training_data import TrainingData
from fastboost.data.groups import Groups
from fastboost.data.target import Target
from fastboost.losses.classification import LogLoss
from fastboost.metrics.metric import Metric
from fastboost.model.record import LATEST_GROUPS, LATEST_ROWS, WHOLE_GROUPS
from fastboost.warnings import ValidationWarning

Split = tuple[Any, Any]  # A user's fold has the indices, or masks, of the training rows and of the held-out rows.


@dataclass(frozen=True, eq=False)
class Fold:
    """One division of the table into training rows and held-out rows."""

    training: Target  # It has all rows, and those that are not trained on have a weight of 0.
    held_out: np.ndarray  # The indices ascend.

    @classmethod
    def of(cls, target: Target, trained: np.ndarray, held: np.ndarray) -> "Fold | None":
        """Make a fold from the row masks `trained` and `held`. Rows with a weight of zero are not held out.

        Return None if either side is of no use: for survival, the held-out rows must include an event, and no column of
        the target may be all zeros in the training rows alone.
        """
        rows, held = target.rows.scaled(trained), held & target.rows.has_weight
        informative = held & (target.y[1] > 0) if target.kind == "durations" else held
        if not (target.rows.count_where(informative) and rows.total_weight > 0):
            return None
        # A rare label may well be absent from a fold, so a multilabel target needs only one of its labels.
        sizes = target.y.max(axis=0)[None] if target.kind == "labels" else np.abs(target.y)
        is_usable = all(rows.total(size) or not target.rows.total(size) for size in sizes)
        return cls(replace(target, rows=rows), np.flatnonzero(held)) if is_usable else None


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The folds of a fit. With an `eval_set`, or without validation, there is a single fold that holds out no rows."""

    folds: list[Fold]
    method: str = ""  # It tells `describe()` how the validation rows were chosen.
    is_whole: bool = False  # The only fold trains on every row.
    is_forecast: bool = False  # The folds hold out the latest rows.
    is_refitted: bool = False  # After the folds have chosen the number of rounds, the model is refitted on all rows.
    scores_training_rows: bool = False  # There are no validation rows, so the metrics are of the training rows.

    @classmethod
    def whole(cls, target: Target, method: str = "") -> "ValidationPlan":
        """Return the plan that trains on every row."""
        return cls([Fold(target, np.empty(0, np.intp))], method, is_whole=True)

    def evaluation_sets(self, data: TrainingData) -> EvaluationSets:
        """Return the sets of `eval_set`; or else the held-out rows, the training rows if they are scored, or no set."""
        if data.eval_sets:
            targets = {f"eval_{each.number}": each.target for each in data.eval_sets}
            sets = EvaluationSets(targets, data.metrics)
        elif not self.is_whole:
            held_out = HeldOutRows(data.target, [fold.held_out for fold in self.folds])
            sets = EvaluationSets({"validation": held_out.target}, data.metrics, held_out)
        else:
            return EvaluationSets({"train": data.target} if self.scores_training_rows else {}, data.metrics)
        if data.tuning.stops_on_loss:
            return replace(sets, criterion=partial(LogLoss().mean, sets.validation_target))
        if data.loss.task == "regression" and len(data.target.y) > 1 and not data.metrics[0].is_function:
            baseline = data.loss.baseline(data.target)
            return replace(sets, criterion=_relative_metric(data.metrics[0], sets.validation_target, baseline))
        return sets


def _relative_metric(metric: Metric, target: Target, baseline: np.ndarray) -> Callable[[np.ndarray], float]:
    """Return the function that averages each target's `metric` over a constant's, so that none rules by its unit."""
    singles = {k: Target(y[None], rows) for k, y in enumerate(target.y) if (rows := target.rows_of(k)).total_weight}

    def by_target(raw: np.ndarray) -> np.ndarray:
        return np.array([metric.score(single, raw[[k]]) for k, single in singles.items()])

    constant = by_target(target.start_scores(baseline))
    factors = np.divide(1 / len(constant), constant, out=np.zeros(len(constant)), where=constant > 0)
    return lambda raw: math.fsum(factors * by_target(raw))


def plan_folds(data: TrainingData, count: int, share: float, seed: int) -> ValidationPlan:
    """Plan up to `count` folds, each holding out a different fraction `share` of the rows.

    With `time` the folds are forward-chaining. Otherwise they are random, stratified by class, and keep groups, queries
    and duplicate rows whole. If `time` or `groups` allows no fold, random ones are the fallback. The plan has no folds
    if the rows are too few.
    """
    if data.time is not None:
        times = data.time if data.groups is None else data.groups.least(data.time)[data.groups.of_row]
        if folds := _latest_folds(data.target, times, count, share):
            held_out = LATEST_ROWS if data.groups is None else LATEST_GROUPS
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
            held_out = WHOLE_GROUPS if data.groups else "random rows with their copies"
            return ValidationPlan(folds, _in_words(folds, held_out))
        if data.groups:
            message = "groups has too few different values to hold any out, so rows are held out at random"
            warn(ValidationWarning(message))
    folds = _random_folds(data.target, None, count, share, seed)
    return ValidationPlan(folds, _in_words(folds, "whole queries" if data.target.queries else "random rows"))


def requested_plan(data: TrainingData, options: Options) -> ValidationPlan | None:
    """Return the plan that `eval_set` or the option `cv` asks for, or None if there is neither."""
    if data.eval_sets:
        number = data.eval_sets[-1].number
        method = "the last eval_set" if number == len(data.eval_sets) - 1 else f"eval_set[{number}]"
        return ValidationPlan.whole(data.target, method)
    if not isinstance(cv := options.cv, int | list):
        return None
    if isinstance(cv, int):  # With time, the earliest of cv + 1 shares is only trained on.
        plan = plan_folds(data, cv, 1 / (cv + (data.time is not None)), options.random_state)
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
    is_counted, counted, folds = rows.has_weight, rows.unweighted(), []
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
    """Describe `folds` for `describe()`, as in "1 fold that holds out random rows (10%)"; "" if there are none."""
    if not folds:
        return ""
    rows = folds[0].training.rows
    n_held = int(rows.comm.sum(np.array([sum(len(fold.held_out) for fold in folds)]))[0])
    in_folds = "1 fold that holds" if len(folds) == 1 else f"{len(folds)} folds that each hold"
    return f"{in_folds} out {held_out} ({n_held / len(folds) / rows.n_global_rows:.0%})"


def holdout_places(target: Target, groups: Groups | None, seed: int) -> np.ndarray:
    """Return each row's random position in [0, 1), such that the rows in any interval are a sample stratified by class.

    The rows of a group or a query share one position. A row that must never be held out gets NaN: one with a weight of
    zero, or one without which a class would be missing from training.
    """
    key = key_for(seed, Purpose.HOLDOUT)
    if groups is not None:
        return _group_places(target, groups, key)
    units = target.rows if target.queries is None else target.query_rows
    strata = target.y[0].astype(np.int32) if target.n_classes else np.zeros(units.count, np.int32)
    n_strata = max(target.n_classes, 1)
    strata = np.where(units.has_weight, strata, n_strata)

    # Number the units within each stratum, over all workers.
    spans = units.layout.slices
    counts = [np.bincount(strata[span], minlength=n_strata + 1) for span in spans]
    earlier, totals = units.layout.sums_before(counts)
    numbers, sizes = np.empty(units.count, np.int64), totals[strata]
    for span, own, before in zip(spans, counts, earlier, strict=True):
        numbers[span][np.argsort(strata[span], kind="stable")] = np.arange(span.stop - span.start)
        numbers[span] += (before - (np.cumsum(own) - own))[strata[span]]

    places = (sampling.shuffle(key, numbers, sizes) + 0.5) / sizes
    places[(sizes < 2) | (strata == n_strata)] = np.nan  # The only row of a class is needed for training.
    return places if target.queries is None else places[target.queries.of_row]


def _group_places(target: Target, groups: Groups, key: int) -> np.ndarray:
    """Return `holdout_places` for whole `groups`, stratified by each one's rarest class, alike on every worker."""
    rows, ranks = target.rows, np.zeros(target.rows.count)
    is_counted, is_needed = rows.has_weight, np.zeros(groups.count, bool)
    if target.n_classes:
        labels = target.y[0].astype(np.int64)
        sizes = rows.comm.sum(np.bincount(labels[is_counted], minlength=target.n_classes))
        ranks = np.argsort(np.argsort(sizes, kind="stable"))[labels].astype(np.float64)
        classes = Groups(labels[is_counted], target.n_classes, rows.comm)
        first, last = (find(groups.of_row[is_counted] * 1.0) for find in (classes.least, classes.greatest))
        is_needed[first[first == last].astype(np.intp)] = True  # A class's only group is needed for training.
    strata = groups.least(np.where(is_counted, ranks, np.inf))
    free = np.flatnonzero(np.isfinite(strata) & ~is_needed)
    free = free[np.lexsort((sampling.uniforms(key, free), strata[free]))]
    _, firsts, stratum, sizes = np.unique(strata[free], return_index=True, return_inverse=True, return_counts=True)
    places = np.full(groups.count, np.nan)
    places[free] = (np.arange(len(free)) - firsts[stratum] + 0.5) / sizes[stratum]
    places -= np.nanmin(places, initial=1) * 0.999  # Even a small share then holds out one of a few groups.
    return np.where(is_counted, places[groups.of_row], np.nan)
