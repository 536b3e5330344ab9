"""The race: candidates take turns on the folds, and those that fall behind drop out. A plain fit races alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fastboost.auto import presets
from fastboost.auto.blend import Blend, Standing, Weighing, choose_blend
from fastboost.auto.calibration import calibrated
from fastboost.auto.candidates import Candidate, bin_folds, start_trainers
from fastboost.auto.context import FitContext
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.stopping import Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.checks.metric import warn_if_metric_is_upside_down
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.model.model import Model

RACE_PROGRESS = 0.65  # of the bar
TYPICAL_ROUNDS = 300  # of a racer


@dataclass(frozen=True, eq=False)
class Lineup:
    """Who races, on which features and folds, and how the finishers are weighed."""

    features: TrainingFeatures
    plan: ValidationPlan
    candidates: Sequence[Candidate]
    weighing: Weighing

    def bins(self) -> list[Binned | Ranked]:
        """Return each fold's features as bins, which all the candidates share."""
        return bin_folds(self.features, self.plan, self.candidates[0])


def race(lineup: Lineup, binned: Sequence[Binned | Ranked], context: FitContext, budget: float = 1) -> Blend:
    """Race the candidates on the folds' bins within that share of the time budget, and blend the best."""
    features, plan, candidates, clock = lineup.features, lineup.plan, lineup.candidates, context.clock
    trainers = start_trainers(features, plan, binned, candidates, context)
    context.monitor.n_rounds += trainers[0].n_rounds  # of a model to go on from

    def leader() -> Trainer:
        return min((each for each in trainers if each.n_rounds), key=lambda each: each.validation_loss)

    def standings(among: Sequence[Trainer]) -> list[Standing]:
        entrants = zip(candidates, trainers, strict=True)
        return [Standing.of(each, trainer) for each, trainer in entrants if trainer.n_rounds and trainer in among]

    def snapshot() -> Callable[[], Model]:
        # On a cluster one worker runs the callbacks, and it cannot weigh a blend without the others.
        now = standings(trainers if clock.comm.size == 1 else [leader()])
        return lambda: Model(choose_blend(now, lineup.weighing, plan.method).model(features))

    def done() -> float:
        n_rounds = sum(trainer.n_rounds for trainer in trainers)
        return RACE_PROGRESS * n_rounds / (n_rounds + TYPICAL_ROUNDS * len(trainers))

    advance = partial(context.advance, snapshot=snapshot, done=done)
    deadline = Deadline(clock, budget * (presets.RACE_BUDGET if plan.is_refitted else 1))
    reserves = _find_reserves(candidates, trainers)
    _take_turns([each for each in trainers if each not in reserves.values()], deadline, advance)
    if leader() in reserves:
        _take_turns([leader(), reserves[leader()]], deadline, advance)
    paces: dict[Candidate, float] = {}
    if clock.budget is not None:
        paces = {each: trainer.seconds_a_round for each, trainer in zip(candidates, trainers, strict=True)}
        if not plan.is_forecast:  # more rounds for a leader that still improves are worth more than a refit
            _take_turns([leader()], Deadline(clock, budget), advance)
    warn_if_metric_is_upside_down(leader(), features.data.loss)
    blend = replace(choose_blend(standings(trainers), lineup.weighing, plan.method), seconds_a_round=paces)
    return calibrated(blend, features.data.loss, trainers[0].evaluation) if blend.effort else blend


def _find_reserves(candidates: Sequence[Candidate], trainers: Sequence[Trainer]) -> dict[Trainer, Trainer]:
    # Each by the trainer that it waits for.
    by_preset = {each.preset: trainer for each, trainer in zip(candidates, trainers, strict=True) if each.preset}
    return {by_preset[each.reserve_for]: by_preset[each] for each in by_preset if each.reserve_for in by_preset}


def _take_turns(trainers: Sequence[Trainer], deadline: Deadline, advance: Callable[[dict[Trainer, int]], None]) -> None:
    # Stint by stint, until each has finished or dropped out, or the time is up. Who drops out is decided between
    # stints, at fixed numbers of rounds, so the threads' timing changes nothing.
    running = list(trainers)
    trainers[0].min_rounds = 1  # so that there is a model, however late it is
    for trainer in trainers:
        trainer.deadline = deadline
    while running := [trainer for trainer in running if not trainer.should_stop]:
        before = {trainer: trainer.validation_loss for trainer in running}
        advance({trainer: max(presets.MIN_STINT, trainer.n_rounds // 4) for trainer in running})
        # One drops out if, at its present pace, it would stay well behind the leader.
        leader = min(trainer.validation_loss for trainer in trainers if trainer.n_rounds)
        for trainer, earlier in before.items():
            hope = trainer.validation_loss - presets.STINTS_OF_HOPE * (earlier - trainer.validation_loss)
            if hope > leader + presets.HOPELESS_GAP * abs(leader):
                running.remove(trainer)
