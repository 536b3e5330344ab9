"""The refit: once validation has chosen the rounds, members are trained again on all rows, as far as time allows."""

from collections.abc import Mapping, Sequence

from fastboost._core.warn import warn
from fastboost.boosting.context import FitContext
from fastboost.boosting.learner import Learner, Part, RefitPlan
from fastboost.boosting.monitor import LazyModel, PhaseStatus, share_refitted
from fastboost.warnings import TimeBudgetWarning


def refit(
    members: Sequence[Sequence[RefitPlan]],
    context: FitContext,
    raced_model: LazyModel,
    *,
    is_forecast: bool,
    max_bag: int = 1,
) -> list[list[Part]]:
    """Train each member on all rows, by the first of its plans that the time budget allows.

    While time lasts, a member is refitted up to `max_bag` times, or as often as its best plan asks. Return each
    member's refitted parts, of which it has none if time ran out; if `is_forecast`, that gives a warning, unless a
    callback stopped the fit. Meanwhile, callbacks are given `raced_model`.
    """
    bags: list[list[Part]] = [[] for _ in members]
    sizes = [max(max_bag, plans[0].n_repeats) if plans[0].is_random else 1 for plans in members]
    for repeat in range(max(sizes)):
        due = {index: plans for index, plans in enumerate(members) if len(bags[index]) == repeat < sizes[index]}
        for index, part in _refit_once(due, repeat, max(sizes), 1 / len(members), context, raced_model).items():
            bags[index].append(part)
    if is_forecast and not all(bags) and not context.planner.clock.is_stopped:
        warn(TimeBudgetWarning("time_budget ran out before the model was trained on the latest rows: raise it"))
    return bags


def _refit_once(
    due: Mapping[int, Sequence[RefitPlan]],
    repeat: int,
    n_repeats: int,
    memory_share: float,
    context: FitContext,
    raced_model: LazyModel,
) -> dict[int, Part]:
    """Refit the `due` members side by side, and return the parts of those that got far enough, by the same keys.

    `repeat` and `memory_share` are passed to `RefitPlan.start`. The progress bar allows for `n_repeats` in all.
    """
    planner, learners = context.planner, dict[int, Learner]()
    for index, plan in zip(due, planner.choose_refits(list(due.values()), context.n_workers), strict=True):
        if plan is not None:
            learners[index] = plan.start(repeat, memory_share)
    goals = {learner: learner.max_rounds for learner in learners.values()}

    def share_done() -> float:
        each = sum(goals.values())
        return share_refitted(repeat * each + sum(learner.n_rounds for learner in goals), n_repeats * each)

    context.advance(goals, planner.final_deadline(), PhaseStatus(lambda: raced_model, share_done))
    return {index: learner.parts()[0] for index, learner in learners.items() if planner.is_worth_keeping(learner)}
