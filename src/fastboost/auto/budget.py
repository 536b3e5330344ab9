"""How the automatic mode divides a time budget: its phases' deadlines, and the folds and racers that it can afford."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from fastboost.fit.clock import VALIDATION_SHARE, Clock, Deadline
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.learner import Learner

HEAT_SHARE = 0.5 * VALIDATION_SHARE  # The race on a sample of a very large table ends after this share of the budget.
TREND_SHARE = 0.3  # A forecast's trends get this share of the race's time.
SMOOTH_SHARE = 0.12  # Smooth members get this share of the budget, after the race.
PROBE_ROUNDS = 4  # So many rounds are timed before the race.
PROBE_SHARE = 0.1  # They may take this share of the remaining time.
FOLDS_SHARE = 0.5  # Deriving and binning the folds after the first may take this share of the race's remaining time.
OBLIQUE_SECONDS, OBLIQUE_VALUES = 1.0, 250_000  # Oblique features need so long, and as long again for so many values.

ROUNDS_PER_RUN = 900  # One learner takes roughly so many rounds to race on one fold and be refitted.
HURRIED_ROUNDS = 400  # With fewer for each fold, the one learner gets the settings that learn fastest.
MIN_TOTAL_STEP = 6.0  # A model whose rounds times its learning rate are less than this is underfitted.
MAX_HURRIED_RATE = 0.3
MAX_SPARE_FOLDS, MAX_BAG = 5, 4  # Spare time may buy so many folds, and so many refits of each member.
SPARE_FOLD_MARGIN = 3  # A fold is added only if the budget would pay for it this many times over.


@dataclass(frozen=True)
class RoundBudget:
    """The time budget, expressed as the number of single-fold rounds that it allows. Infinite if there is none."""

    n_rounds: float = math.inf
    max_folds: float = math.inf  # There is time to derive and bin the features of so many folds.

    @classmethod
    def measure(cls, clock: Clock, start_probe: Callable[[], Learner]) -> "RoundBudget":
        """Return what the remaining time allows, which is at least one round, by timing a probe if there is a limit."""

        def run_probe() -> RoundBudget:
            before = clock.remaining()
            probe = start_probe()
            seconds_per_fold = max(before - clock.remaining(), 1e-6)
            max_folds = 1 + FOLDS_SHARE * max(clock.deadline(VALIDATION_SHARE).remaining(), 0) / seconds_per_fold
            end = clock.deadline().seconds - (1 - PROBE_SHARE) * clock.remaining()
            probe.advance(PROBE_ROUNDS, Deadline(clock, end), lambda: None)
            n_rounds = clock.remaining() / max(probe.seconds_per_round(), 1e-6) if probe.n_rounds else 1
            return cls(max(n_rounds, 1), max_folds)

        return cls() if clock.budget is None else clock.decide_once("rounds", run_probe)

    def is_short_for(self, n_folds: int) -> bool:
        """Return whether even one learner could not finish on `n_folds` folds."""
        return self.n_rounds < n_folds * ROUNDS_PER_RUN or n_folds > self.max_folds

    def spare_folds(self, n_learners: int) -> int:
        """Return how many folds in all `n_learners` could easily race on: up to `MAX_SPARE_FOLDS`; 0 if no budget."""
        if self.n_rounds == math.inf:
            return 0
        affordable = self.n_rounds / ROUNDS_PER_RUN / n_learners / SPARE_FOLD_MARGIN
        return int(min(affordable, self.max_folds, MAX_SPARE_FOLDS))

    def count_learners(self, n_wanted: int, n_folds: int) -> int:
        """Return how many of `n_wanted` learners can race on `n_folds` folds: at least one."""
        return max(int(min(self.n_rounds / n_folds / ROUNDS_PER_RUN, n_wanted)), 1)

    def is_hurried(self, n_folds: int) -> bool:
        """Return whether each fold gets under `HURRIED_ROUNDS`, so that speed matters more than regularisation."""
        return self.n_rounds / n_folds < HURRIED_ROUNDS

    def min_learning_rate(self, n_folds: int) -> float:
        """Return the rate at which one fold's affordable rounds add up to `MIN_TOTAL_STEP`; 0 without a budget."""
        return min(MIN_TOTAL_STEP / (self.n_rounds / n_folds), MAX_HURRIED_RATE)


def can_afford_oblique(clock: Clock, n_values: int) -> bool:
    """Return whether there is time for oblique features, or to screen out noise, in a table of `n_values` cells."""
    return clock.remaining() >= OBLIQUE_SECONDS * (1 + n_values / OBLIQUE_VALUES)


def before_challengers(deadline: Deadline, *, trend: bool, smooth: bool) -> Deadline:
    """Return the race's `deadline`, brought forward as far as trends and smooth members need time after it."""
    if (budget := deadline.clock.budget) is None:
        return deadline
    latest = budget * (1 - SMOOTH_SHARE * smooth)
    return Deadline(deadline.clock, min(deadline.seconds, latest) - TREND_SHARE * trend * deadline.seconds)


def smooth_deadline(clock: Clock, plan: ValidationPlan) -> Deadline:
    """Return when the smooth members that start now must end: with the race, or else after their own share."""
    if (budget := clock.budget) is None:
        return clock.deadline()
    own = clock.comm.max(clock.elapsed) + SMOOTH_SHARE * budget
    return Deadline(clock, min(max(clock.validation_deadline(plan).seconds, own), budget))
