"""The planner of the time budget: the one place that turns `time_budget` into deadlines and allowances.

A budget is spent in this order: screening for derived features, text scores, a probe that times a few rounds, the race,
the challengers, and the refit. Without a budget no deadline passes and everything is affordable, so no result depends
on the clock.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from fastboost.boosting.clock import Clock, Deadline
from fastboost.boosting.learner import Learner, RefitPlan
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.features.text.cost import BENCHMARK_SECONDS, run_benchmark
from fastboost.features.text.effort import FULL_EFFORT, TextEffort

T = TypeVar("T")

SCREENING_SHARE = 0.15  # of the budget: for screening combinations of categories, and looking for undeclared groups
RACE_SHARE = 0.55  # of the budget, if a refit follows
HEAT_SHARE = 0.5 * RACE_SHARE  # of the budget: for the race on a sample of a very large table
TREND_SHARE = 0.3  # of the race's time: for a forecast's other members
SMOOTH_SHARE = 0.12  # of the budget: for smooth members, after the race
PROBE_ROUNDS = 4
PROBE_SHARE = 0.1  # of the remaining time, at most
FOLDS_SHARE = 0.5  # of the race's remaining time, at most: for deriving and binning the folds after the first

TEXT_SHARE = 0.6  # of the leader's remaining time, at most: for text scores, if their solver needs all its steps
TEXT_LEEWAY = 1.2  # text may always take this multiple of its least time, most of which goes into reading it
BENCHMARK_RUNS = 3  # of which the fastest counts, since one may be interrupted

MAX_HELD_OUT_ROWS = 10_000  # in a fold, under a budget: scoring more rows each round costs more than it tells
OBLIQUE_SECONDS = 1.0  # that oblique features need, and as much again for every `OBLIQUE_VALUES` cells of the table
OBLIQUE_VALUES = 250_000

ROUNDS_PER_RUN = 900  # that one learner takes to race on one fold and be refitted, roughly
HURRIED_ROUNDS = 400  # a fold; with fewer, the one learner gets the settings that learn fastest
MIN_TOTAL_STEP = 6.0  # rounds times the learning rate that a model needs so as not to be underfitted
MAX_HURRIED_RATE = 0.3

MAX_SPARE_FOLDS = 5  # that spare time may buy
SPARE_FOLD_MARGIN = 3  # a fold is added only if the budget would pay for it this many times over
MAX_BAG = 4  # refits of one member that spare time may buy
MIN_REFIT_SHARE = 1 / 1.3  # of its rounds; a refit that is cut shorter is worse than the member's folds


@dataclass(frozen=True)
class RoundBudget:
    """The time budget, expressed as the number of single-fold rounds that it allows. Infinite if there is none."""

    n_rounds: float = math.inf
    max_folds: float = math.inf  # whose features there is time to derive and bin

    def is_short_for(self, n_folds: int) -> bool:
        """Return whether even one learner could not finish on `n_folds` folds."""
        return self.n_rounds < n_folds * ROUNDS_PER_RUN or n_folds > self.max_folds

    def spare_folds(self, n_learners: int) -> int:
        """Return how many folds in all `n_learners` could easily race on: up to `MAX_SPARE_FOLDS`; 0 if no budget."""
        if self.n_rounds == math.inf:
            return 0
        return int(
            min(self.n_rounds / ROUNDS_PER_RUN / n_learners / SPARE_FOLD_MARGIN, self.max_folds, MAX_SPARE_FOLDS)
        )

    def count_learners(self, n_wanted: int, n_folds: int) -> int:
        """Return how many of `n_wanted` learners can race on `n_folds` folds: at least one."""
        return max(int(min(self.n_rounds / n_folds / ROUNDS_PER_RUN, n_wanted)), 1)

    def is_hurried(self, n_folds: int) -> bool:
        """Return whether each fold gets under `HURRIED_ROUNDS`, so that speed matters more than regularisation."""
        return self.n_rounds / n_folds < HURRIED_ROUNDS

    def min_learning_rate(self, n_folds: int) -> float:
        """Return the rate at which one fold's affordable rounds add up to `MIN_TOTAL_STEP`.

        It is at most `MAX_HURRIED_RATE`, and 0 without a budget.
        """
        return min(MIN_TOTAL_STEP / (self.n_rounds / n_folds), MAX_HURRIED_RATE)


@dataclass(frozen=True)
class TimePlanner:
    """Divides one fit's time budget among its phases. Every worker of a cluster gets the same answers."""

    clock: Clock
    log: ReplayLog | None = None  # on a cluster, where a restarted fit must plan as its first attempt did

    def screening_deadline(self) -> Deadline:
        """Return when the search for derived features, and the checks before training, must end."""
        return self._deadline(SCREENING_SHARE)

    def heat_deadline(self) -> Deadline:
        """Return when the race on a sample of a very large table must end."""
        return self._deadline(HEAT_SHARE)

    def race_deadline(self, plan: ValidationPlan) -> Deadline:
        """Return when the race must end: after `RACE_SHARE` of the budget if `plan` is refitted, else at its end."""
        return self._deadline(RACE_SHARE if plan.is_refitted else 1)

    def leader_deadline(self, plan: ValidationPlan) -> Deadline:
        """Return until when the best learner may go on by itself after the race: the end of the budget.

        More rounds are then worth more than a refit. A forecast gets `race_deadline`: its refit adds the latest rows.
        """
        return self.race_deadline(plan) if plan.is_forecast else self.final_deadline()

    def before_challengers(self, deadline: Deadline, *, trend: bool, smooth: bool) -> Deadline:
        """Return the race's `deadline`, brought forward as far as trends and smooth members need time after it."""
        if (budget := self.clock.budget) is None:
            return deadline
        latest = budget * (1 - SMOOTH_SHARE * smooth)
        return Deadline(self.clock, min(deadline.seconds, latest) - TREND_SHARE * trend * deadline.seconds)

    def smooth_deadline(self, plan: ValidationPlan) -> Deadline:
        """Return when the smooth members that start now must end: with the race, or else after their own share."""
        if (budget := self.clock.budget) is None:
            return self.final_deadline()
        own = self.clock.comm.max(self.clock.elapsed) + SMOOTH_SHARE * budget
        return Deadline(self.clock, min(max(self.race_deadline(plan).seconds, own), budget))

    def final_deadline(self) -> Deadline:
        """Return the end of the whole budget."""
        return self._deadline(1)

    @property
    def has_budget(self) -> bool:
        """Whether the user has set `time_budget`."""
        return self.clock.budget is not None

    @property
    def max_held_out_rows(self) -> float:
        """The most rows that one fold should hold out; infinite without a budget."""
        return MAX_HELD_OUT_ROWS if self.has_budget else math.inf

    @property
    def max_bag(self) -> int:
        """The most refits of one member, each with its own seed, if the effort allows several; 1 without a budget."""
        return MAX_BAG if self.has_budget else 1

    def can_afford_oblique(self, n_values: int) -> bool:
        """Return whether there is time for oblique features, or to screen out noise, in a table of `n_values` cells."""
        return self.clock.remaining() >= OBLIQUE_SECONDS * (1 + n_values / OBLIQUE_VALUES)

    def text_effort(
        self, estimate_seconds: Callable[[], Mapping[TextEffort, float]], plan: ValidationPlan
    ) -> TextEffort:
        """Return the greatest effort at which text scores leave time to train on `plan`; the full one without a budget.

        `estimate_seconds` returns the efforts, the greatest first, and what each takes on the reference machine. A
        deadline would not do: scores that it cut short on one fold would be on another scale than those in the model.
        """

        def choose() -> TextEffort:
            seconds, slowdown = estimate_seconds(), self._measure_slowdown()
            allowed = TEXT_SHARE * self._seconds_until(self.leader_deadline(plan)) / slowdown
            allowed = max(allowed, TEXT_LEEWAY * min(seconds.values()))
            return next(effort for effort in seconds if seconds[effort] <= allowed)

        return self.decide_once("text", choose) if self.has_budget else FULL_EFFORT

    def round_budget(self, start_probe: Callable[[], Learner]) -> RoundBudget:
        """Return the rounds that the remaining time allows, by timing a few of the learner that `start_probe` makes.

        They are at least 1. Without a budget they are infinite, and `start_probe` is not called.
        """
        if not self.has_budget:
            return RoundBudget()
        return self.decide_once("rounds", lambda: self._run_probe(start_probe))

    def decide_once(self, name: str, decide: Callable[[], T]) -> T:
        """Return `decide()`, a choice that depends on the clock. A restarted fit gets its first attempt's result.

        It has less time left, but replays the first attempt's trees, which hold only for the same features and plan.
        """
        return decide() if self.log is None else self.log.remember(name, decide)

    def choose_refits(self, members: Sequence[Sequence[RefitPlan]], n_workers: int) -> Iterator[RefitPlan | None]:
        """Yield, for each member's plans in turn, the first that still fits the budget, or None.

        The refits will run on `n_workers` threads at once. The clock is read anew for each member, so the time that
        the caller takes to start one refit is counted against the next.
        """
        thread_seconds = self.clock.remaining() * n_workers
        for plans in members:
            limit = min(thread_seconds, self.clock.remaining())
            chosen = next((plan for plan in plans if plan.seconds < limit), None)
            if chosen is not None:
                thread_seconds -= chosen.seconds
            yield chosen

    def is_worth_keeping(self, refitted: Learner) -> bool:
        """Return whether a refit ran at least `MIN_REFIT_SHARE` of its rounds, and so may replace the raced member."""
        return refitted.n_rounds >= MIN_REFIT_SHARE * refitted.max_rounds

    def _deadline(self, share: float) -> Deadline:
        """Return the moment at which `share` of the whole budget is spent; never, without a budget."""
        return Deadline(self.clock, math.inf if self.clock.budget is None else share * self.clock.budget)

    def _seconds_until(self, deadline: Deadline) -> float:
        """Return the seconds that the slowest worker has until `deadline`: 0 once it has passed."""
        return max(deadline.seconds - self.clock.comm.max(self.clock.elapsed), 0)

    def _measure_slowdown(self) -> float:
        """Return how many times as long as the reference machine the slowest worker takes: at least a half."""
        fastest = math.inf
        for _ in range(BENCHMARK_RUNS):
            before = self.clock.elapsed
            run_benchmark()
            fastest = min(fastest, self.clock.elapsed - before)
        return max(self.clock.comm.max(fastest) / BENCHMARK_SECONDS, 0.5)

    def _run_probe(self, start_probe: Callable[[], Learner]) -> RoundBudget:
        """Return what the budget allows, from the times that the probe takes to start on one fold and to train."""
        before = self.clock.remaining()
        probe = start_probe()
        seconds_per_fold = max(before - self.clock.remaining(), 1e-6)
        n_more_folds = FOLDS_SHARE * self._seconds_until(self._deadline(RACE_SHARE)) / seconds_per_fold
        return RoundBudget(self._count_affordable_rounds(probe), 1 + n_more_folds)

    def _count_affordable_rounds(self, probe: Learner) -> float:
        clock = self.clock
        deadline = Deadline(clock, self.final_deadline().seconds - (1 - PROBE_SHARE) * clock.remaining())
        probe.advance(PROBE_ROUNDS, deadline, lambda: None)
        return max(clock.remaining() / max(probe.seconds_per_round(), 1e-6), 1) if probe.n_rounds else 1
