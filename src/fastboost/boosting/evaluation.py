"""The rows that a fit is evaluated on, and one learner's record of metrics on them. Nothing here knows of trees."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import Fold, ValidationPlan
from fastboost.data.target import Target
from fastboost.losses.classification import LogLoss
from fastboost.metrics.metric import Metric
from fastboost.model.record import History


class HeldOutRows:
    """The held-out rows of all folds, pooled in the table's order."""

    def __init__(self, target: Target, folds: Sequence[Fold]) -> None:
        held = np.concatenate([fold.held_out for fold in folds])
        self._order = np.argsort(held, kind="stable")
        self.positions = held[self._order]  # among this worker's rows
        self.numbers = target.rows.layout.numbers[self.positions]  # in the whole table
        self.target = target.take(self.positions)

    def pool(self, by_fold: Sequence[np.ndarray]) -> np.ndarray:
        """Join each fold's scores of its own held-out rows, shape (rounds, outputs, rows), in the pooled order."""
        return by_fold[0] if len(by_fold) == 1 else np.concatenate(by_fold, axis=2).take(self._order, axis=2)

    def gather(self, scores: np.ndarray) -> "HeldOutPredictions":
        """Collect every worker's `scores` of its held-out rows, shape (outputs, rows), on all workers."""
        join = self.target.rows.layout.join
        return HeldOutPredictions(join(self.numbers), np.ascontiguousarray(join(scores.T).T))


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Out-of-fold raw scores, from all workers. A row that several folds hold out appears once for each."""

    numbers: np.ndarray  # of the rows, in the whole table
    scores: np.ndarray  # (outputs, held-out rows)


@dataclass(frozen=True, eq=False)
class EvaluationSets:
    """The sets of rows that all learners of a fit are scored on, and the rule by which their scores are compared.

    The last set is the *validation set*, and the first metric on it is the *validation score*.
    """

    targets: Mapping[str, Target]  # by the names in `history_`: "eval_0" and so on, or "validation", or "train"
    metrics: Sequence[Metric]
    held_out: HeldOutRows | None = None  # set if the one set is the folds' held-out rows
    criterion: Callable[[np.ndarray], float] | None = None  # if set, it compares raw scores in place of the metric
    floor: float = -math.inf  # a lower loss is no improvement

    @classmethod
    def of(cls, data: TrainingData, plan: ValidationPlan) -> "EvaluationSets":
        """Return the sets of the user's `eval_set`; or else one set of the rows that `plan` holds out.

        With neither, the one set is the training rows if `plan.scores_training_rows`, and otherwise there is no set.
        """
        if data.eval_sets:
            sets = cls({f"eval_{index}": each.target for index, each in enumerate(data.eval_sets)}, data.metrics)
        elif not plan.is_whole:
            held_out = HeldOutRows(data.target, plan.folds)
            sets = cls({"validation": held_out.target}, data.metrics, held_out)
        else:
            return cls({"train": data.target} if plan.scores_training_rows else {}, data.metrics)
        return (
            replace(sets, criterion=partial(LogLoss().mean, sets.validation_target))
            if data.tuning.stops_on_loss
            else sets
        )

    @property
    def validation_target(self) -> Target:
        """The target of the validation set."""
        return list(self.targets.values())[-1]

    def score(self, raw: np.ndarray) -> float:
        """Return the first metric's value for raw scores of the validation set."""
        return self.metrics[0].score(self.validation_target, raw)

    def loss(self, raw: np.ndarray) -> float:
        """Return `criterion(raw)` if it is set, and else the first metric, turned so that lower is better.

        `raw` is scores of the validation set, (outputs, rows).
        """
        return max(self.criterion(raw) if self.criterion else self.metrics[0].as_loss(self.score(raw)), self.floor)


class Evaluation:
    """One learner's history of every metric on every set, and its best round on the validation set.

    Unless `stops_early` is true, the latest round counts as the best.
    """

    def __init__(self, sets: EvaluationSets, *, stops_early: bool) -> None:
        self.sets, self.stops_early = sets, stops_early
        self.history: History = {name: {metric.name: [] for metric in sets.metrics} for name in sets.targets}
        self.losses: list[float] = []  # `EvaluationSets.loss` after each round
        self.best_round = 0
        self.best_value = math.nan  # the validation score at the best round
        self.best_loss = math.nan  # `EvaluationSets.loss` at the best round
        self.best_scores = self.latest_scores = np.empty(0)  # raw, of the validation set: (outputs, rows)

    @property
    def is_validating(self) -> bool:
        """Whether the model gets a validation score: early stopping is on, or rows are held out."""
        return self.stops_early or self.sets.held_out is not None

    def record(self, scores: Mapping[str, np.ndarray], n_rounds: int) -> None:
        """Append the newest rounds' metrics to `history`, and update the best round. The newest is round `n_rounds`.

        `scores` has each set's raw scores after each of those rounds, with shape (rounds, outputs, rows). With early
        stopping, a validation score of NaN raises ValueError.
        """
        if not self.sets.targets:
            return
        sets, metric = self.sets, self.sets.metrics[0]
        for name, target in sets.targets.items():
            for each in sets.metrics:
                self.history[name][each.name] += each.scores(target, scores[name])
        stack = scores[name]  # of the last set, which validates
        first = n_rounds - len(stack) + 1
        for number, value in enumerate(self.history[name][metric.name][-len(stack) :]):
            if math.isnan(value) and self.stops_early:
                raise ValueError(f"eval_metric {metric.name!r} gave NaN, so there is no best round to stop at")
            loss = max(sets.criterion(stack[number]) if sets.criterion else metric.as_loss(value), sets.floor)
            self.losses.append(loss)
            if not self.stops_early or loss < self.best_loss or math.isnan(self.best_loss):
                self.best_round, self.best_value, self.best_loss = first + number, value, loss
        self.latest_scores = stack[-1].copy()
        if self.best_round >= first and self.is_validating:
            self.best_scores = stack[self.best_round - first].copy()

    def prepend(self, earlier: History, n_rounds: int) -> None:
        """Put rounds 1 to `n_rounds - 1` of an earlier model's history before the one round recorded so far.

        A metric for which `earlier` has fewer than `n_rounds` values gets NaN for all of those rounds.
        """
        for name, record in self.history.items():
            for metric, values in record.items():
                known = earlier.get(name, {}).get(metric, [])
                values[:0] = (known if len(known) >= n_rounds else [math.nan] * n_rounds)[: n_rounds - 1]

    def latest(self) -> dict[str, dict[str, float]]:
        """Return the last round's values, by set and then by metric."""
        return {
            name: {metric: values[-1] for metric, values in record.items()} for name, record in self.history.items()
        }
