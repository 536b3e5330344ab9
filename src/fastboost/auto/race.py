"""The race: candidates take turns on the folds, and those that fall behind drop out. A plain fit races alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastboost._core.params import BoosterParams
from fastboost._core.threads import Workers
from fastboost.auto import presets
from fastboost.auto.criterion import steadier_criterion
from fastboost.auto.presets import Preset
from fastboost.boosting.booster import Booster, SampleReusingBooster
from fastboost.boosting.evaluation import EvalSetRows, Evaluation, EvaluationRows, HeldOutRows, TrainingRows
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.resume import resume
from fastboost.boosting.stopping import Clock, Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.data.matrix import StreamedMatrix
from fastboost.data.target import Target
from fastboost.model.model_data import ModelData
from fastboost.tree.cpu import CpuTreeBuilder
from fastboost.tree.growers import HistogramMemory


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


class Refit(NamedTuple):
    """How a member is trained again on all rows."""

    params: BoosterParams
    replays: bool = False  # its raced rounds keep their splits, and only their leaves are fitted anew
    max_bag: int = 1  # it is repeated with other random draws, up to so many times, while the time budget lasts


@dataclass(frozen=True)
class FitContext:
    """What all the trainers of one fit share."""

    clock: Clock
    monitor: Monitor
    workers: Workers
    log: ReplayLog | None  # on a cluster
    earlier: ModelData | None = None  # to go on from


def bin_folds(features: TrainingFeatures, plan: ValidationPlan, candidate: Candidate) -> list[Binned | Ranked]:
    """Return each fold's features as bins."""
    return [features.bin(fold.training, candidate.on_fold(number)) for number, fold in enumerate(plan.folds)]


def start_trainers(
    features: TrainingFeatures,
    plan: ValidationPlan,
    binned: Sequence[Binned | Ranked],
    candidates: Sequence[Candidate],
    context: FitContext,
    memory_share: float = 1,
) -> list[Trainer]:
    """Return a trainer for each candidate, with a booster on each fold. They divide that share of histogram memory."""
    if context.earlier and plan.is_refitted:
        raise ValueError(
            "warm_start and init_model go on from trees that have seen the rows which cv or time would hold out: "
            "pass an eval_set to stop on, or fit afresh"
        )
    trainers = []
    for candidate in candidates:
        memory, evaluation = (
            HistogramMemory(memory_share / len(candidates)),
            Evaluation(_evaluation_rows(features, plan), features.data.metrics),
        )
        watched = [
            np.arange(fold.training.rows.count) if "train" in evaluation.sets else fold.held_out for fold in plan.folds
        ]
        boosters = [
            _booster(
                features,
                binned[number],
                fold.training,
                watched[number],
                candidate.hidden,
                candidate.on_fold(number),
                memory,
            )
            for number, fold in enumerate(plan.folds)
        ]
        if candidate.preset and evaluation.sets:
            evaluation.criterion = steadier_criterion(features.data, evaluation.validation_rows.target)
            evaluation.min_gain = presets.MIN_GAIN
        trainers.append(Trainer(candidate.params, boosters, evaluation, Deadline(context.clock), context.log))
        if context.earlier:
            resume(trainers[-1], features.data, context.earlier)
    return trainers


def race(trainers: Sequence[Trainer], deadline: Deadline, advance: Callable[[dict[Trainer, int]], None]) -> None:
    """Advance the trainers stint by stint, until each has finished or dropped out, or the time is up.

    Who drops out is decided between stints, at fixed numbers of rounds, so the threads' timing changes nothing.
    """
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


def count_workers(data: TrainingData, log: ReplayLog | None) -> int:
    """Return how many trainers may run at once: one on a cluster, on pages from disk, or with Python in each round."""
    is_serial = log is not None or isinstance(data.matrix, StreamedMatrix) or not data.loss.formulas(data.target)
    return 1 if is_serial or any(metric.is_function for metric in data.metrics) else data.target.rows.n_threads


def _booster(
    features: TrainingFeatures,
    binned: Binned | Ranked,
    target: Target,
    watched: np.ndarray,
    hidden: Sequence[int],
    params: BoosterParams,
    memory: HistogramMemory,
) -> Booster:
    usable, loss = binned.bins.usable & ~np.isin(binned.features, hidden), features.data.loss
    visible = replace(binned, bins=replace(binned.bins, usable=usable))
    kind = SampleReusingBooster if params.subsample_freq > 1 and params.subsample < 1 else Booster
    return kind(
        loss, target, CpuTreeBuilder(visible, target, loss, features.constraints, params, memory), params, watched
    )


def _evaluation_rows(features: TrainingFeatures, plan: ValidationPlan) -> dict[str, EvaluationRows]:
    data = features.data
    if features.eval_sets:
        return {f"eval_{index}": EvalSetRows(*each) for index, each in enumerate(features.eval_sets)}
    if not plan.is_whole:
        return {"validation": HeldOutRows(data.target, plan.folds)}
    return {"train": TrainingRows(data.target)} if plan.scores_training_rows else {}
