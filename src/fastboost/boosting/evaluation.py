"""The rows that a fit is evaluated on, their running scores, and one learner's history of metrics on them."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastboost.boosting.booster import Booster
from fastboost.data.matrix import Matrix, by_rows
from fastboost.data.target import Target
from fastboost.metrics.metric import Metric
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, run_walker, walker_of
from fastboost.model.record import History

N_BLOCKS = 20  # Rows are dealt into so many blocks, whose gains give a standard error for any loss.
MAX_LOSS_OVER_GAIN = 10  # A tolerance is a share of the loss, but of at most so many times the gain so far.


def z_score_of_gain(target: Target, gain: Callable[[np.ndarray], float], units: np.ndarray | None = None) -> float:
    """Return by how many standard errors a gain exceeds 0. `gain` gives it for the rows of `target` at some indices.

    `units` numbers the rows that are independent of each other, by default each row or query. The result is infinite
    if they are too few to tell.
    """
    if units is None:
        queries = target.queries
        units = target.query_rows.layout.numbers[queries.of_row] if queries else target.rows.layout.numbers
    gains = []
    for block in range(N_BLOCKS):
        if target.rows.count_where(is_own := (units % N_BLOCKS == block) & target.rows.has_weight):
            with contextlib.suppress(ValueError, ZeroDivisionError):  # A block may have no event, or no pair.
                gains.append(gain(np.flatnonzero(is_own)))
    if len(gains) < 5:
        return math.inf
    mean = math.fsum(gains) / len(gains)
    error = math.sqrt(math.fsum((each - mean) * (each - mean) for each in gains) / (len(gains) - 1) / len(gains))
    return mean / error if error else math.copysign(math.inf, mean)


class HeldOutRows:
    """The held-out rows of all folds, pooled in the table's order. `positions` has their indices on this worker."""

    def __init__(self, target: Target, by_fold: Sequence[np.ndarray]) -> None:
        held = np.concatenate(by_fold)
        self._order = np.argsort(held, kind="stable")
        self.positions = held[self._order]
        self._numbers = target.rows.layout.numbers[self.positions]
        self.target = target.take(self.positions)

    def pool(self, by_fold: Sequence[np.ndarray]) -> np.ndarray:
        """Join each fold's scores of its own held-out rows, shape (rounds, outputs, rows), in the pooled order."""
        return by_fold[0] if len(by_fold) == 1 else np.concatenate(by_fold, axis=2).take(self._order, axis=2)

    def gather(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all workers' held-out rows, as their numbers in the whole table and their `scores`, (outputs, rows).

        A row that several folds hold out appears once for each.
        """
        join = self.target.rows.layout.join
        return join(self._numbers), np.ascontiguousarray(join(scores.T).T)


@dataclass(frozen=True, eq=False)
class EvaluationSets:
    """The sets of rows that all learners of a fit are scored on, and the rule by which their scores are compared.

    The last set is the *validation set*, and the first metric on it is the *validation score*.
    """

    targets: Mapping[str, Target]  # The keys are those of `history_`: "eval_0" and so on, "validation", or "train".
    metrics: Sequence[Metric]
    held_out: HeldOutRows | None = None  # This is given if the only set is the folds' held-out rows.
    criterion: Callable[[np.ndarray], float] | None = None  # If given, it takes the place of the first metric.
    tie_break: Callable[[np.ndarray], float] | None = None  # If given, it is added to the first metric's loss.
    floor: float = -math.inf  # A loss below this counts as no improvement.

    @property
    def validation_target(self) -> Target:
        """The target of the validation set."""
        return list(self.targets.values())[-1]

    def score(self, raw: np.ndarray) -> float:
        """Return the first metric's value for raw scores of the validation set."""
        return self.metrics[0].score(self.validation_target, raw)

    def loss(self, raw: np.ndarray, score: float | None = None) -> float:
        """Return the `criterion` for raw scores of the validation set, or else their `score` turned into a loss."""
        if self.criterion:
            return max(self.criterion(raw), self.floor)
        loss = self.metrics[0].as_loss(self.score(raw) if score is None else score)
        return max(loss + self.tie_break(raw) if self.tie_break else loss, self.floor)


class Evaluation:
    """One learner's history of every metric on every set, and its best round on the validation set.

    Unless `stops_early` is true, the latest round counts as the best. A *value* is that of the first metric, a *loss*
    is what `EvaluationSets.loss` gives, and *scores* are the validation rows' raw scores, (outputs, rows).
    `clear_round` is the latest round whose loss was under that of the clear round before, by the share `tolerance`.
    """

    def __init__(self, sets: EvaluationSets, *, stops_early: bool, tolerance: float = 0) -> None:
        self.sets, self.stops_early, self.tolerance = sets, stops_early, tolerance
        self.history: History = {name: {metric.name: [] for metric in sets.metrics} for name in sets.targets}
        self.losses: list[float] = []
        self.best_round = self.clear_round = 0
        self.best_value = self.best_loss = self._clear_limit = math.nan
        self.best_scores = self.latest_scores = np.empty(0)

    @property
    def is_validating(self) -> bool:
        """Whether the model gets a validation score: early stopping is on, or rows are held out."""
        return self.stops_early or self.sets.held_out is not None

    def record(self, scores: Mapping[str, np.ndarray], n_rounds: int) -> None:
        """Append the newest rounds' metrics to `history`, and update the best round. The newest is round `n_rounds`.

        `scores` has each set's raw scores after each of those rounds, (rounds, outputs, rows).
        """
        if not self.sets.targets:
            return
        sets, metric = self.sets, self.sets.metrics[0]
        for name, target in sets.targets.items():
            for each in sets.metrics:
                self.history[name][each.name] += each.scores(target, scores[name])
        stack = scores[name]  # The last set is the validation set.
        first = n_rounds - len(stack) + 1
        for number, value in enumerate(self.history[name][metric.name][-len(stack) :]):
            if math.isnan(value) and self.stops_early:
                raise ValueError(f"eval_metric {metric.name!r} gave NaN, so there is no best round to stop at")
            self.losses.append(loss := sets.loss(stack[number], value))
            if not self.stops_early or loss < self.best_loss or math.isnan(self.best_loss):
                self.best_round, self.best_value, self.best_loss = first + number, value, loss
                if not loss >= self._clear_limit:
                    self.clear_round, self._clear_limit = first + number, loss - self._least_gain(loss)
        self.latest_scores = stack[-1].copy()
        if self.best_round >= first and self.is_validating:
            self.best_scores = stack[self.best_round - first].copy()

    def _least_gain(self, loss: float) -> float:
        """Return the share `tolerance` of `loss`, or less where the signal is so weak that it would all be ignored."""
        return self.tolerance and self.tolerance * min(loss, MAX_LOSS_OVER_GAIN * (self.losses[0] - loss))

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
        return {name: {key: values[-1] for key, values in own.items()} for name, own in self.history.items()}


@dataclass(frozen=True, eq=False)
class Validated:
    """This worker's validation rows, and the raw scores, (outputs, rows), of a model that had not seen them.

    If the metric stopped training, `last_scores` are those of the last round, which is past the best.
    """

    target: Target
    scores: np.ndarray
    last_scores: np.ndarray | None


class EvalSetScores:
    """Keeps the running scores of one item of `eval_set`, so that each new tree is run over its rows only once."""

    def __init__(self, features: Matrix, target: Target) -> None:
        self.features, self.target = by_rows(features), target
        self.n_rounds, self.sums = 0, np.empty(0)

    def update(self, booster: Booster, n_rounds: int) -> np.ndarray:
        """Add the booster's new trees. Return the scores after each of its last `n_rounds`: (rounds, outputs, rows)."""
        if self.n_rounds == 0:
            self.sums = self.target.start_scores(booster.baseline)
        stack = np.empty((n_rounds, *self.sums.shape))
        for number in range(n_rounds):
            end = booster.n_rounds - (n_rounds - 1 - number)
            fresh, self.n_rounds = booster.history.added_by(self.n_rounds, end), end
            walker = walker_of(fresh[0]) if len(fresh) == 1 else Predictor(Forest.of(booster.baseline, fresh)).walker
            run_walker(walker, self.features, self.sums, None, self.target.rows.n_threads)
            stack[number] = self.sums
        return stack
