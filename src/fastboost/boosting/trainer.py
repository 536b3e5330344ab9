"""The one round loop. A plain fit is one `Trainer`, a race is several, and each refit is one more."""

import time
from collections.abc import Callable, Sequence

from fastboost._core.params import BoosterParams
from fastboost.boosting.booster import Booster
from fastboost.boosting.evaluation import Evaluation
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import Deadline, EarlyStopping, StoppingRule
from fastboost.model.forest import Tree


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
        self.is_stopped = False  # by a rule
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
        return self.is_stopped or self.n_rounds >= self.params.n_estimators

    def advance(self, n_rounds: int, after_round: Callable[["Trainer"], None]) -> bool:
        """Run up to that many more rounds. Return False if the deadline cut them short.

        The first `min_rounds` ignore the deadline, and so do rounds that are replayed, which take little time.
        """
        goal = self.n_rounds + n_rounds
        while self.n_rounds < goal and not self.is_finished:
            known = None if self.log is None else self.log.recall(self._log_key, self._n_advanced)
            if not known and self.n_rounds >= self.min_rounds and self.deadline.out_of_time():
                return False
            started = time.monotonic()
            self._boost(known)
            self.evaluation.update(self.boosters)
            self.is_stopped = any(rule.should_stop(self.n_rounds) for rule in self.rules)
            after_round(self)
            self.seconds += time.monotonic() - started
        return True

    @property
    def seconds_a_round(self) -> float:
        """The mean time of one fold's round, on the slowest worker."""
        return self.deadline.clock.comm.max(self.seconds) / max(self._n_advanced, 1) / len(self.boosters)

    def _boost(self, known: list[list[Tree]] | None) -> None:
        self._n_advanced += 1
        if known:
            for booster, trees in zip(self.boosters, known, strict=True):
                booster.add_round(trees)
            return
        grown = [booster.grow_round() for booster in self.boosters]
        if self.log is not None:
            self.log.record(self._log_key, grown)
