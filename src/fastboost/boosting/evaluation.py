"""Metrics on evaluation rows, kept up to date round by round."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastboost.boosting.booster import Booster
from fastboost.boosting.validation.plan import Fold
from fastboost.data.matrix import Matrix, by_rows
from fastboost.data.target import Target
from fastboost.metrics.names import Metric
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, run_walker, walker_of
from fastboost.model.record import History


class EvaluationRows(Protocol):
    """Rows to compute the metrics on."""

    target: Target

    def scores(self, boosters: Sequence[Booster], snapshots: Sequence[np.ndarray]) -> np.ndarray:
        """Return their raw scores after each of the newest rounds, given each fold's booster and its snapshots."""


class TrainingRows:
    """The rows that are trained on, all of which the one booster watches."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def scores(self, boosters: Sequence[Booster], snapshots: Sequence[np.ndarray]) -> np.ndarray:
        """Return the booster's snapshots."""
        return snapshots[0]


class HeldOutRows:
    """The held-out rows of all folds, in the table's order. Each is watched by the booster that does not see it."""

    def __init__(self, target: Target, folds: Sequence[Fold]) -> None:
        held = np.concatenate([fold.held_out for fold in folds])
        self.order = np.argsort(held, kind="stable")
        self.positions = held[self.order]
        self.target, self.numbers = target.take(self.positions), target.rows.layout.numbers[self.positions]

    def scores(self, boosters: Sequence[Booster], snapshots: Sequence[np.ndarray]) -> np.ndarray:
        """Return the folds' snapshots, pooled."""
        return snapshots[0] if len(snapshots) == 1 else np.concatenate(snapshots, axis=2).take(self.order, axis=2)


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The raw scores of the held-out rows of all workers. A row that several folds hold out is there as often."""

    numbers: np.ndarray  # in the whole table
    scores: np.ndarray  # (outputs, held-out rows)

    @classmethod
    def of(cls, rows: HeldOutRows, scores: np.ndarray) -> "HeldOutPredictions":
        """Gather each worker's scores of its own held-out rows."""
        join = rows.target.rows.layout.join
        return cls(join(rows.numbers), np.ascontiguousarray(join(scores.T).T))


class EvalSetRows:
    """The rows of an `eval_set`, which each new tree is run over."""

    def __init__(self, features: Matrix, target: Target) -> None:
        self.features, self.target = by_rows(features), target
        self.n_trees, self.sums = 0, np.empty(0)

    def scores(self, boosters: Sequence[Booster], snapshots: Sequence[np.ndarray]) -> np.ndarray:
        """Add the one booster's newest trees to the scores, round by round."""
        (booster,), count = boosters, len(snapshots[0])
        if self.n_trees == 0:
            self.sums = self.target.start_scores(booster.baseline)
        stack = np.empty((count, *self.sums.shape))
        for number in range(count):
            end = len(booster.trees) - (count - 1 - number) * booster.trees_a_round
            fresh, self.n_trees = booster.trees[self.n_trees : end], end
            walker = walker_of(fresh[0]) if len(fresh) == 1 else Predictor(Forest.of(booster.baseline, fresh)).walker
            run_walker(walker, self.features, self.sums, None, self.target.rows.n_threads)
            stack[number] = self.sums
        return stack


class Evaluation:
    """Records every metric on every set of rows. The first metric on the last set is the *validation score*."""

    def __init__(self, sets: Mapping[str, EvaluationRows], metrics: Sequence[Metric]) -> None:
        self.sets, self.metrics = sets, metrics
        self.history: History = {name: {metric.name: [] for metric in metrics} for name in sets}
        self.best_round, self.best_value, self.latest_value = 0, math.nan, math.nan
        self.criterion: Callable[[np.ndarray], float] | None = None  # if set, it decides in place of that score
        self.least_loss = math.nan
        self.min_gain = 0.0  # the share of that loss which a better round must take off
        self.keeps_best = False  # else the latest round counts as the best
        self.best_scores = self.latest_scores = np.empty(0)  # of the validation rows

    @property
    def validation_rows(self) -> EvaluationRows:
        """The set that decides which round is best."""
        return list(self.sets.values())[-1]

    @property
    def is_validating(self) -> bool:
        """Whether the validation score is the model's own: it chose the round, or its rows were held out for it."""
        return self.keeps_best or (bool(self.sets) and isinstance(self.validation_rows, HeldOutRows))

    def loss_of(self, scores: np.ndarray) -> float:
        """Return what decides between scores of the validation rows. Less is better."""
        metric = self.metrics[0]
        return (
            self.criterion(scores)
            if self.criterion
            else metric.as_loss(metric.score(self.validation_rows.target, scores))
        )

    def update(self, boosters: Sequence[Booster], snapshots: Sequence[np.ndarray]) -> None:
        """Record the rounds that the boosters have just finished, of which each has given the snapshots."""
        if not self.sets:
            return
        for name, rows in self.sets.items():
            stack = rows.scores(boosters, snapshots)
            for metric in self.metrics:
                self.history[name][metric.name] += metric.scores(rows.target, stack)
        metric, first = self.metrics[0], boosters[0].n_rounds - len(stack) + 1
        for number, value in enumerate(self.history[name][metric.name][-len(stack) :]):
            if math.isnan(value) and self.keeps_best:
                raise ValueError(f"eval_metric {metric.name!r} gave NaN, so there is no best round to stop at")
            loss = self.criterion(stack[number]) if self.criterion else metric.as_loss(value)
            if not (self.keeps_best and loss >= self.least_loss - self.min_gain * min(abs(self.least_loss), abs(loss))):
                self.best_round, self.best_value, self.least_loss = first + number, value, loss
        self.latest_value, self.latest_scores = value, stack[-1].copy()
        if self.best_round >= first and self.is_validating:
            self.best_scores = stack[self.best_round - first].copy()

    def resume(self, boosters: Sequence[Booster], snapshots: Sequence[np.ndarray], earlier: History) -> None:
        """Start from the boosters' rounds, after their history if that has the same sets and metrics."""
        self.update(boosters, snapshots)
        booster = boosters[0]
        for name, record in self.history.items():
            for metric, values in record.items():
                known = earlier.get(name, {}).get(metric, [])
                values[:0] = (known if len(known) >= booster.n_rounds else [math.nan] * booster.n_rounds)[
                    : booster.n_rounds - 1
                ]

    def latest(self) -> dict[str, dict[str, float]]:
        """Return the last round's values, by set and then by metric."""
        return {
            name: {metric: values[-1] for metric, values in record.items()} for name, record in self.history.items()
        }
