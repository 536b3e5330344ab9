"""The refit: once validation has chosen the rounds, learners are trained again on all rows, as far as time allows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from fastboost._core.warn import warn
from fastboost.fit.clock import Clock
from fastboost.fit.learner import Learner, Piece, RefitPlan
from fastboost.fit.supervisor import VALIDATED_SHARE, LazyModel, Supervisor
from fastboost.warnings import TimeBudgetWarning

MIN_REFIT_SHARE = 1 / 1.3  # A refit that ran less than this share of its rounds is worse than the learner's folds.


def refit(
    members: Sequence[Sequence[RefitPlan]],
    supervisor: Supervisor,
    validated_model: LazyModel,
    *,
    is_forecast: bool,
    max_bag: int = 1,
) -> list[list[Piece]]:
    """Train each member on all rows, by the first of its plans that the time budget allows.

    While time lasts, a member is refitted up to `max_bag` times, or as often as its best plan asks. Return each
    member's refitted pieces, of which it has none if time ran out. Meanwhile, callbacks are given `validated_model`.
    """
    clock, bags = supervisor.clock, [list[Piece]() for _ in members]
    sizes = [max(max_bag, plans[0].n_repeats) if plans[0].is_random else 1 for plans in members]
    for repeat in range(max(sizes)):
        due = [index for index, bag in enumerate(bags) if len(bag) == repeat < sizes[index]]
        chosen = zip(due, choose_refits([members[index] for index in due], clock, supervisor.n_threads), strict=True)
        learners = {index: plan.start(repeat, 1 / len(members)) for index, plan in chosen if plan}
        goals = {learner: learner.max_rounds for learner in learners.values()}
        share_done = partial(_share_done, goals, repeat, max(sizes))
        supervisor.advance(goals, clock.deadline(), lambda: validated_model, share_done)
        for index in learners:
            if learners[index].n_rounds >= MIN_REFIT_SHARE * learners[index].max_rounds:
                bags[index].append(learners[index].pieces()[0])
        del learners, goals, share_done  # This frees their scores and histograms before the next repeat makes its own.
    if is_forecast and not all(bags) and not clock.is_stopped:
        warn(TimeBudgetWarning("time_budget ran out before the model was trained on the latest rows: raise it"))
    return bags


def choose_refits(members: Sequence[Sequence[RefitPlan]], clock: Clock, n_threads: int) -> Iterator[RefitPlan | None]:
    """Yield, for each member's plans in turn, the first that still fits the budget on `n_threads` threads, or None.

    The clock is read anew for each member, so the time that it takes to start one refit is counted against the next.
    """
    thread_seconds = clock.remaining() * n_threads
    for plans in members:
        limit = min(thread_seconds, clock.remaining())
        chosen = next((plan for plan in plans if plan.seconds < limit), None)
        thread_seconds -= chosen.seconds if chosen else 0
        yield chosen


def _share_done(goals: Mapping[Learner, int], repeat: int, n_repeats: int) -> float:
    repeats_done = repeat + sum(learner.n_rounds for learner in goals) / sum(goals.values())
    return VALIDATED_SHARE + (1 - VALIDATED_SHARE) * repeats_done / n_repeats
