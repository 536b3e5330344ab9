"""The race: candidates take turns on the folds, and those that fall behind drop out. A plain fit races alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fastboost._core.params import BoosterParams
from fastboost.auto import presets
from fastboost.auto.criterion import steadier_criterion
from fastboost.auto.presets import Preset
from fastboost.boosting.booster import Booster
from fastboost.boosting.evaluation import EvalSetRows, Evaluation, EvaluationRows, HeldOutRows, TrainingRows
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.resume import resume
from fastboost.boosting.stopping import Clock, Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.data.target import Target
from fastboost.model.model_data import ModelData
from fastboost.tree.cpu import CpuTreeBuilder, HistogramMemory

AfterRound = Callable[[Trainer], None]


@dataclass(frozen=True)
class Candidate:
    """One way to train, which may become a member of the model."""

    params: BoosterParams
    preset: Preset | None = None  # in the automatic mode
    hidden: tuple[int, ...] = ()  # features that its trees may not split on
    reseeds_folds: bool = False  # it draws other rows and columns on each fold

    def on_fold(self, number: int) -> BoosterParams:
        """Return its parameters on one fold."""
        return self.params.reseeded(number) if self.reseeds_folds else self.params


@dataclass(frozen=True)
class FitContext:
    """What all the trainers of one fit share."""

    clock: Clock
    monitor: Monitor
    log: ReplayLog | None  # on a cluster
    earlier: ModelData | None = None  # to go on from


def start_trainers(
    features: TrainingFeatures, plan: ValidationPlan, candidates: Sequence[Candidate], context: FitContext
) -> list[Trainer]:
    """Bin each fold, and return a trainer for each candidate."""
    binned = [features.bin(fold.training, candidates[0].on_fold(number)) for number, fold in enumerate(plan.folds)]
    trainers = []
    for candidate in candidates:
        memory = HistogramMemory(1 / len(candidates))
        boosters = [
            _booster(features, binned[number], fold.training, candidate.hidden, candidate.on_fold(number), memory)
            for number, fold in enumerate(plan.folds)
        ]
        evaluation = Evaluation(_evaluation_rows(features, plan), features.data.metrics)
        if candidate.preset and evaluation.sets:
            evaluation.criterion = steadier_criterion(features.data, evaluation.validation_rows.target)
        trainers.append(Trainer(candidate.params, boosters, evaluation, Deadline(context.clock), context.log))
        if context.earlier:
            resume(trainers[-1], features.data, context.earlier)
    return trainers


def race(trainers: Sequence[Trainer], deadline: Deadline, after_round: AfterRound) -> None:
    """Advance the trainers in turn, until each has finished or dropped out, or the time is up."""
    running = list(trainers)
    trainers[0].min_rounds = 1  # so that there is a model, however late it is
    while running:
        for trainer in list(running):
            before, trainer.deadline = trainer.validation_loss, deadline
            if not trainer.advance(max(presets.MIN_STINT, trainer.n_rounds // 4), after_round):
                running.remove(trainer)
                continue
            # It drops out if, at its present pace, it would stay well behind the leader.
            leader = min(other.validation_loss for other in trainers if other.n_rounds)
            hope = trainer.validation_loss - presets.STINTS_OF_HOPE * (before - trainer.validation_loss)
            if trainer.is_finished or hope > leader + presets.HOPELESS_GAP * abs(leader):
                running.remove(trainer)


def _booster(
    features: TrainingFeatures,
    binned: Binned | Ranked,
    target: Target,
    hidden: Sequence[int],
    params: BoosterParams,
    memory: HistogramMemory,
) -> Booster:
    usable, loss = binned.bins.usable.copy(), features.data.loss
    usable[list(hidden)] = False
    visible = replace(binned, bins=replace(binned.bins, usable=usable))
    return Booster(
        loss, target, CpuTreeBuilder(visible, target.rows, loss, features.constraints, params, memory), params
    )


def _evaluation_rows(features: TrainingFeatures, plan: ValidationPlan) -> dict[str, EvaluationRows]:
    data = features.data
    if features.eval_sets:
        return {f"eval_{index}": EvalSetRows(*each) for index, each in enumerate(features.eval_sets)}
    if not plan.is_whole:
        return {"validation": HeldOutRows(data.target, plan.folds)}
    return {"train": TrainingRows(data.target)} if plan.scores_training_rows else {}
