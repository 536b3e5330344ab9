"""Metrics on evaluation sets, kept up to date round by round, and early stopping on them."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from fastboost.boosting.booster import Booster
from fastboost.data.tables import Matrix, is_sparse
from fastboost.data.targets import Target
from fastboost.metrics import Metric
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, run_walker, walker_of

History = dict[str, dict[str, list[float]]]  # by set, then metric, a value for each round


class Watched(Protocol):
    """Rows to evaluate on."""

    target: Target

    def scores(self, booster: Booster) -> np.ndarray:
        """(outputs, rows), under all of the booster's trees."""


class OwnRows:
    """Some or all of the booster's own rows, which it scores anyway. Held-out ones are those that weigh nothing."""

    def __init__(self, target: Target, chosen: np.ndarray | None = None) -> None:
        self.target, self.chosen = target if chosen is None else target.take(chosen), chosen

    def scores(self, booster: Booster) -> np.ndarray:
        """(outputs, rows)."""
        return booster.scores if self.chosen is None else booster.scores.take(self.chosen, axis=1)


class OtherRows:
    """Rows from elsewhere, which each new tree is run over."""

    def __init__(self, matrix: Matrix, target: Target) -> None:
        self.matrix, self.target = matrix.tocsr() if is_sparse(matrix) else matrix, target
        self.n_trees, self.sums = 0, np.empty(0)

    def scores(self, booster: Booster) -> np.ndarray:
        """(outputs, rows)."""
        fresh, n_threads = booster.trees[self.n_trees :], self.target.rows.n_threads
        if self.n_trees == 0:
            self.sums = self.target.start_scores(booster.baseline)
        if len(fresh) == 1:
            run_walker(walker_of(fresh[0]), self.matrix, self.sums, None, n_threads)
        else:
            run_walker(Predictor(Forest.of(booster.baseline, fresh)).walker, self.matrix, self.sums, None, n_threads)
        self.n_trees += len(fresh)
        return self.sums


class Evaluation:
    """Records every metric on every set. The first metric on the last set decides which round is best."""

    def __init__(self, sets: dict[str, Watched], metrics: Sequence[Metric], patience: int | None) -> None:
        self.sets, self.metrics, self.patience = sets, metrics, patience
        self.history: History = {name: {metric.name: [] for metric in metrics} for name in sets}
        self.best_round, self.best_value = 0, math.nan

    def update(self, booster: Booster) -> np.ndarray:
        """Record the round that has just finished, and return the last set's scores."""
        scores = booster.scores
        for name, watched in self.sets.items():
            scores = watched.scores(booster)
            for metric in self.metrics:
                self.history[name][metric.name].append(metric.score(watched.target, scores))
        if self.sets:
            metric = self.metrics[0]
            value = self.history[name][metric.name][-1]
            if math.isnan(value) and self.patience:
                raise ValueError(f"eval_metric {metric.name!r} gave NaN, so there is no best round to stop at")
            if not metric.badness(value) >= metric.badness(self.best_value):
                self.best_round, self.best_value = booster.n_rounds, value
        return scores

    def resume(self, booster: Booster, history: Any) -> None:
        """Start from the booster's rounds, after their history if that has the same sets and metrics."""
        self.update(booster)
        for name, record in self.history.items():
            for metric in record:
                earlier = history.get(name) if isinstance(history, dict) else None
                values = earlier.get(metric) if isinstance(earlier, dict) else None
                is_whole = isinstance(values, list) and len(values) >= booster.n_rounds
                record[metric][:0] = (values if is_whole else [math.nan] * booster.n_rounds)[: booster.n_rounds - 1]  # type: ignore[index]

    def is_spent(self, n_rounds: int) -> bool:
        """Whether early stopping says that it is time."""
        return self.patience is not None and n_rounds - self.best_round >= self.patience

    def latest(self) -> dict[str, dict[str, float]]:
        """The last round's values."""
        return {
            name: {metric: values[-1] for metric, values in record.items()} for name, record in self.history.items()
        }
