"""Boosted trees as a `Learner`: making their boosters, handing over their trees, and planning their refit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from fastboost._core.options import BoosterParams, Setting
from fastboost.boosting.booster import Booster, SampleReusingBooster
from fastboost.boosting.context import FitContext
from fastboost.boosting.eval_scores import EvalSetScores
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.learner import Learner, RefitPlan
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.bins import Binned, Ranked
from fastboost.losses.objective import Objective
from fastboost.model.forest import Forest, Tree
from fastboost.model.model_data import ModelData
from fastboost.tree.cpu import CpuTreeBuilder
from fastboost.tree.growers import HistogramMemory

REFIT_ROUND_COST = 1.3  # in multiples of a raced round's time, since a refit has more rows
REPLAYED_ROUND_COST = 0.3  # of a round whose splits are given, in multiples of a grown round's time


class TreeRefit(NamedTuple):
    """How a raced sequence of trees is trained again on all rows."""

    params: BoosterParams
    n_kept_folds: int = 0  # up to so many folds keep their raced splits, get new leaf values, and are bagged


def same_rounds(params: BoosterParams, best_round: int) -> TreeRefit:
    """Return the simplest refit: the same parameters, for exactly the rounds that validation chose."""
    return TreeRefit(replace(params, n_estimators=best_round, early_stopping_rounds=None))


@dataclass(frozen=True, eq=False)
class TreeConfig:
    """Everything that sets one `TreeLearner` apart from another on the same folds."""

    params: BoosterParams
    hidden: tuple[int, ...] = ()  # the features that its trees may not split on
    reseeds_folds: bool = False  # each fold draws its own samples of rows and columns
    memory_share: float = 1  # of the fit's memory for histograms
    refit_rule: Callable[[BoosterParams, int], TreeRefit] = same_rounds  # takes `params` and the best round
    derive_features: bool | str = False  # that option of a plain fit which sees the same kinds of features
    hides_noise: bool = False  # `hidden` has the columns that screening took for noise
    loss: Objective | None = None  # in place of the fit's own
    replayed: Sequence[Tree] = ()  # the first rounds take these trees' splits

    def for_refit(self, params: BoosterParams) -> "TreeConfig":
        """Return the configuration of a refit with `params`, which sees the same features."""
        return TreeConfig(params, self.hidden, derive_features=self.derive_features, hides_noise=self.hides_noise)

    def as_repeat(self, repeat: int, memory_share: float) -> "TreeConfig":
        """Return the configuration of the refit numbered `repeat` in its bag. Any but 0 has a seed of its own."""
        return replace(self, params=self.params.reseeded(repeat) if repeat else self.params, memory_share=memory_share)

    def params_on_fold(self, number: int) -> BoosterParams:
        """Return the parameters for fold `number`: `params`, with that fold's own seed if `reseeds_folds`."""
        return self.params.reseeded(number) if self.reseeds_folds else self.params


@dataclass(frozen=True, eq=False)
class BinnedFolds:
    """A validation plan with the binned features of each of its folds, which all tree learners of a race share."""

    features: TrainingFeatures
    plan: ValidationPlan
    binned: Sequence[Binned | Ranked]

    @classmethod
    def of(cls, features: TrainingFeatures, plan: ValidationPlan, config: TreeConfig) -> "BinnedFolds":
        """Derive and bin the features for every fold of `plan`, with the seed and `max_bins` of `config`."""
        binned = [features.bin(fold.training, config.params_on_fold(number)) for number, fold in enumerate(plan.folds)]
        return cls(features, plan, binned)


@dataclass(frozen=True, eq=False)
class TreePart:
    """The `Part` of a `TreeLearner`: the first `n_rounds` rounds of one fold's booster."""

    learner: ClassVar[str] = "trees"
    params: BoosterParams
    baseline: np.ndarray
    grown: Sequence[Tree]  # the booster's own list, which may go on growing; not copied, since callbacks ask each round
    n_rounds: int
    trees_per_round: int
    seen: dict[str, Setting]  # the `derive_features` and `hides_noise` of its config

    @property
    def trees(self) -> Sequence[Tree]:
        """The trees of the rounds that it keeps."""
        return self.grown[: self.n_rounds * self.trees_per_round]

    def entry(self) -> dict[str, Setting]:
        """Return its learner, its shape in words, and the features that it could see."""
        params = self.params
        size = f"up to {params.max_leaves} leaves" if params.max_leaves else f"depth {params.max_depth or 'unlimited'}"
        method = f"{params.grow_policy}, {size}" + (", random cuts" if params.random_cuts else "")
        return {"learner": self.learner, "method": method, **self.seen}

    def settings(self, bag_size: int = 1) -> dict[str, Setting]:
        """Return the parameters that shaped its trees. A ramped learning rate is its mean, over `bag_size`."""
        params = self.params
        if params.ramp_rounds:
            total = math.fsum(params.learning_rates(range(self.n_rounds)))
            params = replace(params, learning_rate=total / (self.n_rounds * bag_size))
        return params.settings() | {"random_cuts": params.random_cuts}

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return `model` with these trees, scaled by `weight`, appended to its forest."""
        forest = Forest.of(self.baseline, self.trees)
        forest = forest if weight == 1 else forest.scaled(weight)
        return replace(model, forest=Forest.concatenate([model.forest, forest]))


class TreeLearner(Trainer):
    """A `Trainer` that makes its own boosters, one for each fold, and completes the `Learner` protocol."""

    def __init__(self, config: TreeConfig, folds: BinnedFolds, sets: EvaluationSets, context: FitContext) -> None:
        self.config, self.folds, self.context = config, folds, context
        memory = HistogramMemory(config.memory_share)
        boosters = [_start_booster(config, folds, number, memory) for number in range(len(folds.binned))]
        eval_scores = [EvalSetScores(*each) for each in folds.features.eval_sets]
        super().__init__(config.params, boosters, sets, eval_scores, context.planner.clock, context.log)

    def parts(self) -> list[TreePart]:
        """Return each fold's trees up to the best round."""
        seen = {name: getattr(self.config, name) for name in ("derive_features", "hides_noise")}
        return [
            TreePart(self.params, booster.baseline, booster.trees, self.best_round, booster.trees_per_round, seen)
            for booster in self.boosters
        ]

    def refit_plans(self) -> list[RefitPlan]:
        """Return the refit that the config's rule asks for, and then one with only the raced rounds."""
        wanted = self.config.refit_rule(self.params, self.best_round)
        if any(self.folds.features.new_levels(fold.training) for fold in self.folds.plan.folds[: wanted.n_kept_folds]):
            wanted = wanted._replace(n_kept_folds=0)  # a fold's bins lack categories that the refit must learn
        shorter = same_rounds(self.params, self.best_round)._replace(n_kept_folds=wanted.n_kept_folds)
        seconds_per_round = REFIT_ROUND_COST * self.seconds_per_round()
        return [self._plan_refit(refit, seconds_per_round) for refit in (wanted, shorter)]

    def _plan_refit(self, refit: TreeRefit, seconds_per_round: float) -> RefitPlan:
        config, n_rounds = self.config.for_refit(refit.params), float(refit.params.n_estimators)
        # A fold's splits hold for its own bins only.
        folds = zip(self.parts()[: refit.n_kept_folds], self.folds.binned, strict=False)
        if kept := [(part.trees, binned) for part, binned in folds]:
            n_rounds -= (1 - REPLAYED_ROUND_COST) * self.best_round
        start = partial(_start_refit, config, self.folds.features, kept, self.context)
        return RefitPlan(seconds_per_round * n_rounds, start, max(len(kept), 1))


def _start_refit(
    config: TreeConfig,
    features: TrainingFeatures,
    kept: Sequence[tuple[Sequence[Tree], Binned | Ranked]],
    context: FitContext,
    repeat: int,
    memory_share: float,
) -> Learner:
    """Return an untrained learner on all rows, which starts with the splits and bins of a `kept` fold if there is one.

    `repeat` is the refit's number in its bag: it picks the fold, and any but 0 changes the seed.
    `memory_share` is as in `TreeConfig`.
    """
    config, whole = config.as_repeat(repeat, memory_share), ValidationPlan.whole(features.data.target)
    if kept:
        trees, binned = kept[repeat % len(kept)]
        config, folds = replace(config, replayed=trees), BinnedFolds(features, whole, [binned])
    else:
        folds = BinnedFolds.of(features, whole, config)
    return TreeLearner(config, folds, EvaluationSets.of(features.data, whole), context)


def _start_booster(config: TreeConfig, folds: BinnedFolds, number: int, memory: HistogramMemory) -> Booster:
    """Return the booster for the fold with that number."""
    fold, binned, params = folds.plan.folds[number], folds.binned[number], config.params_on_fold(number)
    features, target, loss = folds.features, fold.training, config.loss or folds.features.data.loss
    usable = binned.bins.usable & ~np.isin(binned.features, config.hidden)
    visible = replace(binned, bins=replace(binned.bins, usable=usable))
    builder = CpuTreeBuilder(visible, target, loss, features.constraints, params, memory)
    watched = np.arange(target.rows.count) if folds.plan.scores_training_rows else fold.held_out
    kind = SampleReusingBooster if params.subsample_freq > 1 and params.subsample < 1 else Booster
    return kind(loss, target, builder, params, watched, config.replayed)
