"""The one loop over boosting rounds. A plain fit has one `Trainer`, a race has several, and each refit one more."""

from collections.abc import Callable, Sequence

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost.boosting.booster import Booster
from fastboost.boosting.clock import Clock, Deadline
from fastboost.boosting.eval_scores import EvalSetScores
from fastboost.boosting.evaluation import Evaluation, EvaluationSets
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import EarlyStopping, StoppingRule
from fastboost.model.forest import Forest, Tree
from fastboost.model.record import History

STRIDE_SECONDS = 0.03  # of one compiled call, so that Ctrl-C, the deadline and the progress bar stay prompt
MAX_SNAPSHOT_VALUES = 2**18  # that one stride may return for evaluation


class Trainer:
    """Grows one sequence of trees on each fold, in step, evaluates them, and knows when to stop.

    `boosters` has one item for each fold, and `eval_scores` one for each item of the user's `eval_set`. Rounds are
    grown in *strides*: as many as one compiled call finishes in about `STRIDE_SECONDS`.
    """

    def __init__(
        self,
        params: BoosterParams,
        boosters: Sequence[Booster],
        sets: EvaluationSets,
        eval_scores: Sequence[EvalSetScores],
        clock: Clock,
        log: ReplayLog | None,
    ) -> None:
        self.params, self.boosters, self.eval_scores, self.clock, self.log = params, boosters, eval_scores, clock, log
        self.evaluation = Evaluation(sets, stops_early=bool(params.early_stopping_rounds))
        self.rules: list[StoppingRule] = []
        if params.early_stopping_rounds:
            self.rules.append(EarlyStopping(self.evaluation, params.early_stopping_rounds))
        self._seconds = 0.0  # spent in `advance`
        self._n_advanced = 0  # rounds of this fit, without those of a model that it continues
        self._log_key = params, boosters[0].target.rows.n_global_rows, len(boosters)

    @property
    def n_rounds(self) -> int:
        """Number of finished rounds."""
        return self.boosters[0].n_rounds

    @property
    def max_rounds(self) -> int:
        """Number of rounds that it will run unless it is stopped early."""
        return self.params.n_estimators

    @property
    def best_round(self) -> int:
        """Number of rounds worth keeping: all of them, unless early stopping is on."""
        return self.evaluation.best_round if self.params.early_stopping_rounds else self.n_rounds

    @property
    def is_finished(self) -> bool:
        """Whether it has run `max_rounds`, or a stopping rule has ended it."""
        return self._rounds_left() <= 0

    def should_stop(self, deadline: Deadline) -> bool:
        """Return whether training is finished or `deadline` has passed.

        A cluster's restarted fit ignores the deadline until it has replayed this trainer's rounds from the `ReplayLog`.
        """
        return self.is_finished or (not self._recall() and deadline.has_passed())

    def advance(self, n_rounds: int, deadline: Deadline, on_progress: Callable[[], None]) -> None:
        """Grow and evaluate up to `n_rounds` more rounds. Call `on_progress` after each stride."""
        goal = self.n_rounds + n_rounds
        while self.n_rounds < goal and not self.should_stop(deadline):
            started = self.clock.now()
            self._evaluate(self._boost(min(goal - self.n_rounds, self._rounds_left(), self._stride())))
            self._seconds += self.clock.now() - started
            on_progress()

    def resume(self, forest: Forest, history: History) -> None:
        """Start from an earlier model's trees and their history of metrics, before any call of `advance`."""
        self._evaluate([booster.resume(forest) for booster in self.boosters])
        self.evaluation.prepend(history, self.n_rounds)

    def seconds_per_round(self) -> float:
        """Return the mean time of one round on one fold, on the slowest worker."""
        return self.clock.comm.max(self._seconds) / max(self._n_advanced, 1) / len(self.boosters)

    def expected_seconds(self, n_rounds: int) -> float:
        """Estimate this worker's time for `n_rounds` more rounds. Before the first, guess from the size of a tree."""
        if not self._n_advanced:
            return n_rounds * 1e-5 * (50 + (self.params.max_leaves or 64))
        return n_rounds * self._seconds / self._n_advanced

    def _rounds_left(self) -> int:
        return min([self.max_rounds - self.n_rounds, *(rule.rounds_left(self.n_rounds) for rule in self.rules)])

    def _stride(self) -> int:
        """Return how many rounds to grow in the next compiled call. The choice changes no result."""
        # The workers of a cluster must keep in step, and so cannot go by their own clocks.
        if self.log is not None or self.clock.comm.size > 1 or not self._seconds:
            return 1
        n_rows = sum(target.rows.count for target in self.evaluation.sets.targets.values())
        by_memory = MAX_SNAPSHOT_VALUES // (len(self.boosters[0].baseline) * n_rows + 1)
        return max(min(int(STRIDE_SECONDS * self._n_advanced / self._seconds), by_memory), 1)

    def _recall(self) -> list[list[Tree]] | None:
        """Return each fold's trees for the next round, if they were grown before a cluster's fit was restarted."""
        return None if self.log is None else self.log.recall(self._log_key, self._n_advanced)

    def _boost(self, n_rounds: int) -> list[np.ndarray]:
        """Grow `n_rounds` rounds on every fold, and return each fold's snapshots of its watched rows.

        With a replay log `n_rounds` is 1, and the round is taken from the log, or else added to it.
        """
        known = self._recall()
        self._n_advanced += n_rounds
        if known:
            return [booster.add_rounds(trees) for booster, trees in zip(self.boosters, known, strict=True)]
        grown = [booster.grow_rounds(n_rounds) for booster in self.boosters]
        if self.log is not None:
            self.log.record(self._log_key, [rounds.trees for rounds in grown])
        return [rounds.snapshots for rounds in grown]

    def _evaluate(self, snapshots: Sequence[np.ndarray]) -> None:
        """Record the metrics of the newest rounds, given each fold's snapshots of its watched rows."""
        sets = self.evaluation.sets
        if self.eval_scores:
            stacks = [each.update(self.boosters[0], len(snapshots[0])) for each in self.eval_scores]
        elif sets.held_out:
            stacks = [sets.held_out.pool(snapshots)]
        else:  # the one booster watches its own training rows, if any metric is wanted
            stacks = [snapshots[0]] if sets.targets else []
        self.evaluation.record(dict(zip(sets.targets, map(self._as_raw, stacks), strict=True)), self.n_rounds)

    def _as_raw(self, stack: np.ndarray) -> np.ndarray:
        """Return the model's raw scores for the boosters' own. A subclass may grow its trees on another scale."""
        return stack
