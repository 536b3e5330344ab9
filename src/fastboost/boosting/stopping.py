"""The rules that end a sequence of trees early. A `Trainer` asks each of its `rules` how far it may go."""

import math
import time
from dataclasses import dataclass
from typing import Protocol

from fastboost._core.comm import Communicator
from fastboost.boosting.evaluation import Evaluation


class StoppingRule(Protocol):
    """A reason to stop. On a cluster, it must give every worker the same answer."""

    def rounds_left(self, n_rounds: int) -> int:
        """Return how many more rounds may run before it must be asked again, after so many. 0 stops the trainer."""


@dataclass(frozen=True)
class EarlyStopping:
    """Stops once the validation score has not improved for `patience` rounds."""

    evaluation: Evaluation
    patience: int

    def rounds_left(self, n_rounds: int) -> int:
        """Return what is left of the patience."""
        return max(self.evaluation.best_round + self.patience - n_rounds, 0)


@dataclass
class Clock:
    """The time that one fit has taken, and may take."""

    started: float  # on `time.monotonic`
    budget: float | None
    comm: Communicator
    is_stopped: bool = False  # by a callback, which leaves no more time

    @property
    def elapsed(self) -> float:
        """Seconds since the fit began."""
        return time.monotonic() - self.started

    def remaining(self) -> float:
        """Return the seconds that are left, which every worker agrees on."""
        if self.is_stopped or self.budget is None:
            return 0.0 if self.is_stopped else math.inf
        return self.budget - self.comm.max(self.elapsed)


@dataclass(frozen=True)
class Deadline:
    """The moment at which a share of the fit's time budget is spent."""

    clock: Clock
    share: float = 1.0

    def out_of_time(self) -> bool:
        """Return whether it has passed on any worker."""
        clock = self.clock
        return clock.is_stopped or (
            clock.budget is not None and clock.comm.max(clock.elapsed) > self.share * clock.budget
        )
