"""The one round loop. A plain fit is one `Trainer`, a race is several, and each refit is one more."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from fastboost._core.params import BoosterParams
from fastboost.boosting.booster import Booster
from fastboost.boosting.evaluation import Evaluation
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import Deadline, EarlyStopping, StoppingRule
from fastboost.model.forest import Tree

STRIDE_SECONDS = 0.03  # of one compiled call, so that Ctrl-C, the deadline and the progress bar stay prompt
MAX_SNAPSHOT_VALUES = 2**18


class Trainer:
    """Grows a sequence of trees on each fold in step, evaluates them, and knows when to stop."""

    def __init__(
        self,
        params: BoosterParams,
        boosters: Sequence[Booster],
        evaluation: Evaluation,
        deadline: Deadline,
        log: ReplayLog | None,
    ) -> None:
        self.params, self.boosters, self.evaluation = params, boosters, evaluation
        self.deadline, self.log = deadline, log
        self.rules: list[StoppingRule] = []
        if params.early_stopping_rounds:
            evaluation.keeps_best = True
            self.rules.append(EarlyStopping(evaluation, params.early_stopping_rounds))
        self.min_rounds, self.seconds = 0, 0.0
        self._n_advanced = 0  # its rounds, without those of a model that it goes on from
        self._log_key = params, boosters[0].target.rows.n_global_rows, len(boosters)

    @property
    def n_rounds(self) -> int:
        """Number of finished rounds."""
        return self.boosters[0].n_rounds

    @property
    def best_round(self) -> int:
        """Number of rounds worth keeping: all of them, unless early stopping is on."""
        return self.evaluation.best_round if self.params.early_stopping_rounds else self.n_rounds

    @property
    def validation_loss(self) -> float:
        """The best validation score so far, with the sign that makes less better."""
        return self.evaluation.least_loss

    @property
    def is_finished(self) -> bool:
        """Whether a rule has stopped it, or it has run all the rounds that it may."""
        return self._rounds_left() <= 0

    @property
    def should_stop(self) -> bool:
        """Whether it is finished or out of time. Its `min_rounds`, and rounds that it replays, ignore the deadline."""
        return self.is_finished or (
            self.n_rounds >= self.min_rounds and not self._recall() and self.deadline.out_of_time()
        )

    def advance(self, n_rounds: int, may_go_on: Callable[["Trainer"], bool] = lambda _: True) -> None:
        """Run up to that many more rounds, in strides. After each stride, ask whether to go on."""
        goal = self.n_rounds + n_rounds
        while self.n_rounds < goal and not self.should_stop:
            started = time.monotonic()
            self.evaluation.update(
                self.boosters, self._boost(min(goal - self.n_rounds, self._rounds_left(), self._stride()))
            )
            self.seconds += time.monotonic() - started
            if not may_go_on(self):
                break

    @property
    def seconds_a_round(self) -> float:
        """The mean time of one fold's round, on the slowest worker."""
        return self.deadline.clock.comm.max(self.seconds) / max(self._n_advanced, 1) / len(self.boosters)

    def expected_seconds(self, n_rounds: int) -> float:
        """Return what that many more rounds may take here. Before the first it is a guess, by the trees' size."""
        return n_rounds * (
            self.seconds / self._n_advanced if self._n_advanced else 1e-5 * (50 + (self.params.max_leaves or 64))
        )

    def _rounds_left(self) -> int:
        return min(
            [self.params.n_estimators - self.n_rounds, *(rule.rounds_left(self.n_rounds) for rule in self.rules)]
        )

    def _stride(self) -> int:
        # It changes no result. Workers must keep in step, and so cannot go by their own clocks.
        if self.log is not None or self.deadline.clock.comm.size > 1 or not self.seconds:
            return 1
        n_values = len(self.boosters[0].baseline) * sum(
            rows.target.rows.count for rows in self.evaluation.sets.values()
        )
        return max(min(int(STRIDE_SECONDS * self._n_advanced / self.seconds), MAX_SNAPSHOT_VALUES // (n_values + 1)), 1)

    def _recall(self) -> list[list[Tree]] | None:
        return None if self.log is None else self.log.recall(self._log_key, self._n_advanced)

    def _boost(self, count: int) -> list[np.ndarray]:
        # Returns each fold's snapshots.
        known = self._recall()
        self._n_advanced += count
        if known:
            return [booster.add_rounds(trees) for booster, trees in zip(self.boosters, known, strict=True)]
        grown = [booster.grow_rounds(count) for booster in self.boosters]
        if self.log is not None:
            self.log.record(self._log_key, [rounds.trees for rounds in grown])
        return [rounds.snapshots for rounds in grown]
