"""Rules that end a learner's training before its last round."""

from dataclasses import dataclass
from typing import Protocol

from fastboost.boosting.evaluation import Evaluation


class StoppingRule(Protocol):
    """A reason to stop training. On a cluster it must give every worker the same answer."""

    def rounds_left(self, n_rounds: int) -> int:
        """Return how many more rounds may run, after `n_rounds`, before the rule is asked again. 0 stops training."""


@dataclass(frozen=True)
class EarlyStopping:
    """Stops once the validation score has not improved for `patience` rounds."""

    evaluation: Evaluation
    patience: int

    def rounds_left(self, n_rounds: int) -> int:
        """Return the rounds left until `patience` rounds have passed since the best one."""
        return max(self.evaluation.best_round + self.patience - n_rounds, 0)
