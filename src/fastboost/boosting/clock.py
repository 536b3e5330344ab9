"""A fit's elapsed time, and deadlines within its time budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from fastboost._core.rows import Communicator


@dataclass
class Clock:
    """Measures one fit against its time budget. On a cluster the slowest worker counts, so that all decide alike."""

    now: Callable[[], float]  # returns seconds: `time.monotonic`, or a test's stand-in
    started: float  # the value of `now` when the fit began
    budget: float | None  # in seconds
    comm: Communicator
    is_stopped: bool = False

    @property
    def elapsed(self) -> float:
        """Seconds since the fit began, on this worker."""
        return self.now() - self.started

    def remaining(self) -> float:
        """Return the seconds left of the budget on the slowest worker, which are negative once it is overrun.

        Once the fit is stopped the result is 0. Otherwise, without a budget, it is infinite.
        """
        if self.is_stopped:
            return 0.0
        return math.inf if self.budget is None else self.budget - self.comm.max(self.elapsed)

    def stop(self) -> None:
        """End the fit, as a callback may ask: every deadline now counts as passed."""
        self.is_stopped = True


@dataclass(frozen=True)
class Deadline:
    """A moment, in seconds from the start of the fit, at which some phase must end. By default there is none."""

    clock: Clock
    seconds: float = math.inf

    def has_passed(self) -> bool:
        """Return whether the deadline has passed on any worker, or the fit has been stopped."""
        clock = self.clock
        return clock.is_stopped or (self.seconds < math.inf and clock.comm.max(clock.elapsed) > self.seconds)
