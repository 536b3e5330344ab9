"""The refit: the members of a raced blend are trained again on all rows, as far as the time allows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fastboost._core.params import BoosterParams
from fastboost._core.warn import warn
from fastboost.auto import presets
from fastboost.auto.blend import Blend, Member
from fastboost.auto.calibration import anchored
from fastboost.auto.candidates import bin_folds, start_trainers
from fastboost.auto.context import FitContext
from fastboost.auto.race import RACE_PROGRESS, Lineup
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.model.model import Model

REPLAY_COST = 0.4  # of a grown round's
REFIT_MARGIN = 1.3  # times a raced round's seconds: a refit has more rows


class Refit(NamedTuple):
    """How a member is trained again on all rows."""

    params: BoosterParams
    replays: bool = False  # its raced rounds keep their splits, and only their leaves are fitted anew
    max_bag: int = 1  # it is repeated with other random draws, up to so many times, while the time budget lasts


def refit(
    blend: Blend, refits: Sequence[Refit], lineup: Lineup, raced_bins: Binned | Ranked, context: FitContext
) -> Blend:
    """Train each member again, as its item of `refits` says. One that gets no time is the mean of its folds."""
    is_forecast, clock = lineup.plan.is_forecast, context.clock
    bags: list[list[Member]] = [[] for _ in refits]
    for number in range(max(each.max_bag for each in refits)):
        due = {
            place: each._replace(params=each.params.reseeded(number)) if number else each
            for place, each in enumerate(refits)
            if len(bags[place]) == number < each.max_bag
        }
        for place, member in _refit_once(blend, due, lineup.features, raced_bins, context).items():
            bags[place].append(member)
    if is_forecast and not all(bags) and not clock.is_stopped:
        warn("time_budget ran out before the model was trained on the latest rows: raise it")
    # A forecast's other folds end too early, a plain fit is one sequence, and a callback has seen the first fold.
    n_folds = 1 if is_forecast or not blend.effort or clock.is_stopped else None
    members = [
        replace(raced, candidate=bag[0].candidate, bag=[each.bag[0] for each in bag])
        if bag
        else replace(raced, bag=raced.folds[:n_folds])
        for raced, bag in zip(blend.members, bags, strict=True)
    ]
    return anchored(replace(blend, members=members), lineup.features.data, raced_bins.matrix)


def _refit_once(
    blend: Blend, due: dict[int, Refit], features: TrainingFeatures, raced_bins: Binned | Ranked, context: FitContext
) -> dict[int, Member]:
    # By their places in the blend, the members that were refitted in time.
    whole, members = ValidationPlan.whole(features.data.target), blend.members
    seconds, trainers = context.clock.remaining() * context.workers.n_threads, {}
    for place, planned in due.items():
        member = members[place]
        pace = blend.seconds_a_round.get(member.candidate, 0)
        if not (chosen := _affordable(member, planned, pace, min(seconds, context.clock.remaining()))):
            continue
        seconds -= _cost(member, chosen, pace)
        candidate = replace(member.candidate, params=chosen.params, reseeds_folds=False)
        binned = [raced_bins] if chosen.replays else bin_folds(features, whole, candidate)
        (trainer,) = start_trainers(features, whole, binned, [candidate], context, 1 / len(members))
        trainer.boosters[0].replayed = member.bag[0].kept_trees if chosen.replays else ()
        trainers[trainer] = place, candidate

    def snapshot() -> Callable[[], Model]:
        return lambda: Model(blend.model(features))

    def done() -> float:
        share = sum(each.n_rounds for each in trainers) / sum(each.params.n_estimators for each in trainers)
        return RACE_PROGRESS + (1 - RACE_PROGRESS) * share

    context.advance({each: each.params.n_estimators for each in trainers}, snapshot, done)
    return {
        place: Member.of(candidate, trainer, trainer.n_rounds)
        for trainer, (place, candidate) in trainers.items()
        if trainer.n_rounds * presets.REFIT_ROUNDS >= trainer.params.n_estimators
    }


def _cost(member: Member, planned: Refit, seconds_a_round: float) -> float:
    n_rounds = planned.params.n_estimators - (1 - REPLAY_COST) * member.n_rounds * planned.replays
    return REFIT_MARGIN * seconds_a_round * n_rounds


def _affordable(member: Member, planned: Refit, seconds_a_round: float, seconds: float) -> Refit | None:
    # The planned refit; or for want of time the raced steps, without the extra rounds; or none.
    shorter = replace(member.candidate.params, n_estimators=member.n_rounds, early_stopping_rounds=None)
    choices = planned, planned._replace(params=replace(shorter, random_state=planned.params.random_state))
    return next((each for each in choices if _cost(member, each, seconds_a_round) < seconds), None)
