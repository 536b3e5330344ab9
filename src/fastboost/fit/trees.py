"""Boosted trees as a `Learner`: one booster for each fold, grown in step until the validation score stops improving."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from fastboost._core.options import BoosterParams, LearnerKind
from fastboost.boosting.booster import Booster, start_booster
from fastboost.boosting.builder import HistogramMemory, TreeBuilder
from fastboost.boosting.evaluation import EvalSetScores, Evaluation, EvaluationSets
from fastboost.data.bins import Binned, Ranked
from fastboost.fit.clock import Clock, Deadline
from fastboost.fit.features import TrainingFeatures
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.learner import Learner, RefitPlan
from fastboost.losses.base import Loss
from fastboost.model.forest import Forest, Tree
from fastboost.model.model_data import ModelData
from fastboost.model.record import MemberRecord

STRIDE_SECONDS = 0.03  # One compiled call takes about so long, so that Ctrl-C, deadlines and the bar stay prompt.
MAX_SNAPSHOT_VALUES = 2**18  # One compiled call may return so many scores for evaluation.
REFIT_ROUND_COST = 1.3  # A refit has more rows, so its round takes this many times as long as a fold's.
REPLAYED_ROUND_COST = 0.3  # A round whose splits are given takes this share of a grown round's time.


class TreeRefit(NamedTuple):
    """How a validated sequence of trees is trained again on all rows."""

    params: BoosterParams
    n_kept_folds: int = 0  # Up to so many folds keep their splits, get new leaf values, and are bagged.


def same_rounds(params: BoosterParams, best_round: int) -> TreeRefit:
    """Return the simplest refit: the same parameters, for exactly the rounds that validation chose."""
    return TreeRefit(replace(params, n_estimators=best_round, early_stopping_rounds=None))


@dataclass(frozen=True, eq=False)
class TreeConfig:
    """Everything that sets one `TreeLearner` apart from another on the same folds."""

    params: BoosterParams
    hidden: tuple[int, ...] = ()  # Its trees may not split on these features.
    derive_features: bool | str = False  # A plain fit with this option would see the same kinds of features.
    hides_noise: bool = False  # The columns that seem to be noise are among the `hidden`.
    memory_share: float = 1  # It may use this share of the fit's memory for histograms.
    reseeds_folds: bool = False  # Each fold draws its own samples of rows and columns.
    refit_rule: Callable[[BoosterParams, int], TreeRefit] = same_rounds
    loss: Loss | None = None  # If given, it takes the place of the fit's loss.
    replayed: Sequence[Tree] = ()  # The first rounds take these trees' splits.

    def params_on_fold(self, number: int) -> BoosterParams:
        """Return the parameters for fold `number`: `params`, with that fold's own seed if `reseeds_folds`."""
        return self.params.reseeded(number) if self.reseeds_folds else self.params


@dataclass(frozen=True, eq=False)
class BinnedFolds:
    """A validation plan with the binned features of each of its folds. Several learners may share it."""

    features: TrainingFeatures
    plan: ValidationPlan
    binned: Sequence[Binned | Ranked]

    @classmethod
    def of(cls, features: TrainingFeatures, plan: ValidationPlan, config: TreeConfig) -> "BinnedFolds":
        """Derive and bin the features for every fold of `plan`, with the seed and `max_bins` of `config`."""
        binned = [features.bin(fold.training, config.params_on_fold(number)) for number, fold in enumerate(plan.folds)]
        return cls(features, plan, binned)


@dataclass(frozen=True, eq=False)
class TreePiece:
    """The `Piece` of a `TreeLearner`: the first `n_rounds` rounds of one fold's booster."""

    learner: ClassVar[LearnerKind] = "trees"
    config: TreeConfig
    baseline: np.ndarray
    trees_after: Callable[[int], list[Tree]]  # Callbacks ask for a piece each round, so a list would be slow.
    n_rounds: int
    subsample: float  # The sample of the rows has grown to this share.

    @property
    def forest(self) -> Forest:
        """The baseline, and the trees of the rounds that it keeps."""
        return Forest.of(self.baseline, self.trees_after(self.n_rounds))

    def entry(self) -> MemberRecord:
        """Return its learner, its shape in words, and the features that it could see."""
        config, params = self.config, self.config.params
        size = f"up to {params.max_leaves} leaves" if params.max_leaves else f"depth {params.max_depth or 'unlimited'}"
        method = f"{params.grow_policy}, {size}" + (", random cuts" if params.random_cuts else "")
        return MemberRecord(self.learner, method, config.derive_features, config.hides_noise)

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return `model` with these trees, scaled by `weight`, appended to its forest."""
        forest = self.forest if weight == 1 else self.forest.scaled(weight)
        return replace(model, forest=Forest.concatenate([model.forest, forest]))


class TreeLearner(Learner):
    """Grows one sequence of trees on each fold, evaluates them on `sets`, and knows when to stop.

    Rounds are grown in *strides*: as many as one compiled call finishes in about `STRIDE_SECONDS`.
    """

    def __init__(self, config: TreeConfig, folds: BinnedFolds, sets: EvaluationSets, clock: Clock) -> None:
        self.config, self.params, self.folds = config, config.params, folds
        stops_early = bool(self.params.early_stopping_rounds)
        evaluation = Evaluation(sets, stops_early=stops_early, tolerance=self.params.tolerance)
        super().__init__(evaluation, self.params.n_estimators, len(folds.binned), clock)
        memory = HistogramMemory(config.memory_share)
        self.boosters = [self._start_booster(number, memory) for number in range(self.n_folds)]
        self.eval_scores = [EvalSetScores(*each) for each in folds.features.eval_sets]
        self._guessed_seconds = 1e-5 * (50 + (self.params.max_leaves or 64))
        key = self.params, folds.features.data.target.rows.n_global_rows, self.n_folds
        self._log = None if clock.log is None else clock.log.rounds.setdefault(key, [])

    def _start_booster(self, number: int, memory: HistogramMemory) -> Booster:
        config, features, plan = self.config, self.folds.features, self.folds.plan
        fold, binned, params = plan.folds[number], self.folds.binned[number], config.params_on_fold(number)
        target, loss = fold.training, config.loss or features.data.loss
        usable = binned.bins.usable & ~np.isin(binned.features, config.hidden)
        visible = replace(binned, bins=replace(binned.bins, usable=usable))
        builder = TreeBuilder(visible, target, loss, features.constraints, params, memory)
        watched = np.arange(target.rows.count) if plan.scores_training_rows else fold.held_out
        return start_booster(builder, watched, config.replayed)

    def resume(self, earlier: ModelData) -> None:
        """Start from an earlier model's trees and their history of metrics, before any call of `advance`."""
        self._evaluate([booster.resume(earlier.forest) for booster in self.boosters])
        self.evaluation.prepend(earlier.record.history, self.n_rounds)

    def _train(self, limit: int, goes_on: Callable[[], bool]) -> None:
        """Grow one stride on every fold. A cluster takes the round from its replay log, or else adds it to that."""
        if known := self._recall():
            self._evaluate([booster.add_round(trees) for booster, trees in zip(self.boosters, known, strict=True)])
            return
        count = min(limit, self._rounds_left(), self._stride())
        grown = [booster.grow_rounds(count) for booster in self.boosters]
        if self._log is not None:
            self._log.append([rounds.trees for rounds in grown])
        self._evaluate([rounds.snapshots for rounds in grown])

    def _evaluate(self, snapshots: Sequence[np.ndarray]) -> None:
        """Count the newest rounds and record their metrics, given each fold's snapshots of its watched rows."""
        sets, self.n_rounds = self.evaluation.sets, self.boosters[0].n_rounds
        if self.eval_scores:
            stacks = [each.update(self.boosters[0], len(snapshots[0])) for each in self.eval_scores]
        elif sets.held_out:
            stacks = [sets.held_out.pool(snapshots)]
        else:  # The one booster watches its own training rows, if any metric is wanted.
            stacks = [snapshots[0]] if sets.targets else []
        self.evaluation.record(dict(zip(sets.targets, map(self._as_raw, stacks), strict=True)), self.n_rounds)

    def _as_raw(self, stack: np.ndarray) -> np.ndarray:
        """Return the model's raw scores for the boosters' own. A subclass may grow its trees on another scale."""
        return stack

    def _rounds_left(self) -> int:
        patience = self.params.early_stopping_rounds or self.max_rounds
        return min(self.max_rounds, self.evaluation.clear_round + patience) - self.n_rounds

    def _stride(self) -> int:
        """Return how many rounds to grow in the next compiled call. The choice changes no result."""
        # The workers of a cluster must keep in step, and so cannot go by their own clocks.
        if self._log is not None or self.clock.comm.size > 1 or not self._seconds:
            return 1
        n_rows = sum(target.rows.count for target in self.evaluation.sets.targets.values())
        by_memory = MAX_SNAPSHOT_VALUES // (len(self.boosters[0].baseline) * n_rows + 1)
        return max(min(int(STRIDE_SECONDS * self._n_timed / self._seconds), by_memory), 1)

    def _recall(self) -> list[list[Tree]] | None:
        """Return each fold's trees for the next round, if they were grown before a cluster's fit was restarted."""
        return self._log[self._n_timed] if self._log and self._n_timed < len(self._log) else None

    @property
    def best_round(self) -> int:
        """Number of rounds worth keeping: all of them, unless early stopping is on."""
        return self.evaluation.best_round if self.params.early_stopping_rounds else self.n_rounds

    @property
    def is_finished(self) -> bool:
        """Whether it has run `max_rounds`, or `early_stopping_rounds` have passed without clear progress."""
        return self._rounds_left() <= 0

    def should_stop(self, deadline: Deadline) -> bool:
        """Return whether it is finished or `deadline` has passed. A restarted fit first replays its logged rounds."""
        return self.is_finished or (not self._recall() and deadline.has_passed())

    def training_score(self) -> float | None:
        """Return the first metric on the first fold's training rows."""
        booster, metric = self.boosters[0], self.evaluation.sets.metrics[0]
        try:
            return metric.score(booster.target, booster.scores())
        except NotImplementedError:  # A user's loss may define only its gradients.
            return None

    def pieces(self) -> list[TreePiece]:
        """Return each fold's trees up to the best round."""
        return [
            TreePiece(self.config, each.baseline, each.history.trees_after, self.best_round, each.subsample)
            for each in self.boosters
        ]

    def refit_plans(self) -> list[RefitPlan]:
        """Return the refit that the config's rule asks for, and then one with only the validated rounds."""
        wanted = self.config.refit_rule(self.params, self.best_round)
        if any(self.folds.features.new_levels(fold.training) for fold in self.folds.plan.folds[: wanted.n_kept_folds]):
            wanted = wanted._replace(n_kept_folds=0)  # A fold's bins lack categories that the refit must learn.
        shorter = same_rounds(self.params, self.best_round)._replace(n_kept_folds=wanted.n_kept_folds)
        return [self._plan_refit(refit, TreeLearner) for refit in (wanted, shorter)]

    def _plan_refit(self, refit: TreeRefit, make: "MakeLearner") -> RefitPlan:
        """Return the plan that has `make` start a learner on all rows. Its repeats take the kept folds in turn."""
        config, features, clock = self.config, self.folds.features, self.clock
        # A fold's splits hold for its own bins only.
        folds = zip(self.boosters[: refit.n_kept_folds], self.folds.binned, strict=False)
        kept = [(booster.trees[: self.best_round * booster.trees_per_round], binned) for booster, binned in folds]
        params = refit.params.with_subsample(self.boosters[0].subsample) if kept else refit.params

        def start(repeat: int, memory_share: float) -> Learner:
            seeded, whole = params.reseeded(repeat) if repeat else params, ValidationPlan.whole(features.data.target)
            own = TreeConfig(seeded, config.hidden, config.derive_features, config.hides_noise, memory_share)
            sets = whole.evaluation_sets(features.data)
            if not kept:
                return make(own, BinnedFolds.of(features, whole, own), sets, clock)
            trees, binned = kept[repeat % len(kept)]
            return make(replace(own, replayed=trees), BinnedFolds(features, whole, [binned]), sets, clock)

        n_rounds = refit.params.n_estimators - bool(kept) * (1 - REPLAYED_ROUND_COST) * self.best_round
        return RefitPlan(REFIT_ROUND_COST * self.seconds_per_round() * n_rounds, start, max(len(kept), 1))


MakeLearner = Callable[[TreeConfig, BinnedFolds, EvaluationSets, Clock], TreeLearner]
