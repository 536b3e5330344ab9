"""A fit's clock, and the deadlines within its time budget.

A budget is spent in this order: screening for derived features, text scores, training on the folds, and the refit.
Without a budget no deadline passes and everything is affordable, so no result depends on the clock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from fastboost._core.rows import Communicator
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.replay import ReplayLog

T = TypeVar("T")

VALIDATION_SHARE = 0.55  # Training on the folds ends after this share of the budget, if a refit follows.


@dataclass
class Clock:
    """Measures one fit against its `budget` in seconds. On a cluster the slowest worker counts, so all decide alike."""

    now: Callable[[], float]  # This is `time.monotonic`, or a test's stand-in.
    started: float
    budget: float | None
    comm: Communicator
    log: ReplayLog | None = None  # A fit on several workers keeps one, so that it can restart.
    check_cancelled: Callable[[], None] | None = None  # On a cluster, it raises once the client has given the fit up.
    is_stopped: bool = False  # A callback has ended the fit, and every deadline counts as passed.

    @property
    def elapsed(self) -> float:
        """Seconds since the fit began, on this worker."""
        return self.now() - self.started

    def remaining(self) -> float:
        """Return the seconds left of the budget: infinite without one, and negative once it is overrun."""
        return self.deadline().remaining()

    def part(self, number: int, share: float) -> "Clock":
        """Return the clock of a further fit that starts now, and may take that `share` of the remaining time."""
        budget = None if self.budget is None else max(share * self.remaining(), 1e-6)
        log = None if self.log is None else self.log.part(number)
        return Clock(self.now, self.now(), budget, self.comm, log, self.check_cancelled)

    def deadline(self, share: float = 1) -> "Deadline":
        """Return the moment at which `share` of the budget is spent. Without a budget it never comes."""
        return Deadline(self, math.inf if self.budget is None else share * self.budget)

    def validation_deadline(self, plan: ValidationPlan) -> "Deadline":
        """Return when training on the folds must end, so that any refit has its time."""
        return self.deadline(VALIDATION_SHARE if plan.is_refitted else 1)

    def extended_deadline(self, plan: ValidationPlan) -> "Deadline":
        """Return until when one learner that is still improving may train on the folds.

        More rounds are then worth more than a refit, except in a forecast, whose refit adds the latest rows.
        """
        return self.validation_deadline(plan) if plan.is_forecast else self.deadline()

    def decide_once(self, name: str, decide: Callable[[], T]) -> T:
        """Return `decide()`, a choice that depends on the clock. A restarted fit gets its first attempt's result.

        It has less time left, but replays the first attempt's trees, which hold only for the same features and folds.
        """
        if self.log is None:
            return decide()
        if name not in self.log.decisions:
            self.log.decisions[name] = decide()
        return self.log.decisions[name]


@dataclass(frozen=True)
class Deadline:
    """A moment, in seconds from the start of the fit, at which some phase must end. By default there is none."""

    clock: Clock
    seconds: float = math.inf

    def remaining(self) -> float:
        """Return the seconds that the slowest worker has until then; 0 once the fit has been stopped."""
        if self.clock.is_stopped:
            return 0.0
        return self.seconds - self.clock.comm.max(self.clock.elapsed) if self.seconds < math.inf else math.inf

    def has_passed(self) -> bool:
        """Return whether the deadline has passed on any worker, or the fit has been stopped."""
        return self.remaining() <= 0
