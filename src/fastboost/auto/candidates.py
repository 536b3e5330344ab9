"""Candidates: the ways to train that a fit tries, and the trainers that run them on its folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.params import BoosterParams
from fastboost.auto import presets
from fastboost.auto.context import FitContext
from fastboost.auto.criterion import robust_criterion
from fastboost.auto.presets import Preset
from fastboost.boosting.booster import Booster, SampleReusingBooster
from fastboost.boosting.evaluation import EvalSetRows, Evaluation, EvaluationRows, HeldOutRows, TrainingRows
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.resume import resume
from fastboost.boosting.stopping import Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.data.target import Target
from fastboost.tree.cpu import CpuTreeBuilder
from fastboost.tree.growers import HistogramMemory


@dataclass(frozen=True)
class Candidate:
    """One way to train, which may become a member of the model."""

    params: BoosterParams
    effort: str | None = None  # it and the preset are None in a plain fit
    preset: Preset | None = None
    hidden: tuple[int, ...] = ()  # features that its trees may not split on
    reseeds_folds: bool = False  # it draws other rows and columns on each fold

    def on_fold(self, number: int) -> BoosterParams:
        """Return its parameters on one fold."""
        return self.params.reseeded(number) if self.reseeds_folds else self.params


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
            evaluation.criterion = robust_criterion(features.data, evaluation.validation_rows.target)
            evaluation.min_gain = presets.MIN_GAIN
        trainers.append(Trainer(candidate.params, boosters, evaluation, Deadline(context.clock), context.log))
        if context.earlier:
            resume(trainers[-1], features.data, plan, context.earlier)
    return trainers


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
