"""Recipes: the choices that a plain fit takes from its options, and that an automatic fit makes from the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from fastboost._core.options import Options, value_or
from fastboost.auto import presets
from fastboost.auto.blend import Member, Weighing
from fastboost.auto.features import choose_derivers, find_combinations, hidden_features, oblique_derivers
from fastboost.auto.plain import PlainRecipe
from fastboost.auto.presets import Preset, TableFacts
from fastboost.auto.race import Candidate, FitContext, Refit, bin_folds, start_trainers
from fastboost.auto.screening import find_arithmetic
from fastboost.auto.stages import Stages
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import Clock, Deadline
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.folds import plan_cv, plan_folds
from fastboost.boosting.validation.places import holdout_places
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.features.base import Deriver
from fastboost.features.statistics import Lookup


class Recipe(Protocol):
    """What `fit_model` asks at each of its steps."""

    effort: str | None  # None in a plain fit
    plan: ValidationPlan
    weighing: Weighing

    def derivers(self) -> list[Deriver]:
        """Return the derivers of the features to add."""

    def candidates(self, features: TrainingFeatures, context: FitContext) -> list[Candidate]:
        """Return the ways to train that are to be raced. Under a time budget this may change the plan's folds."""

    def refit(self, member: Member) -> Refit:
        """Return how a member is trained again on all rows."""


def choose_recipe(data: TrainingData, options: Options, clock: Clock) -> Recipe:
    """Return the plain recipe if `n_estimators` is set, or if the rows are too few to hold any out."""
    if options.is_set("n_estimators"):
        return PlainRecipe(data, options, clock)
    plan = _automatic_plan(data, options)
    if plan.folds:
        return AutomaticRecipe(data, options, plan, clock)
    if options.is_set("validation_fraction") or options.is_set("early_stopping_rounds"):
        raise ValueError(
            f"validation_fraction and early_stopping_rounds need rows to hold out and rows to train on, and these "
            f"{data.target.rows.n_global_rows:,} do not give both: change or remove them, or pass an eval_set"
        )
    return PlainRecipe(data, options.filled(n_estimators=presets.FALLBACK_ROUNDS, min_child_weight=0), clock)


class AutomaticRecipe:
    """Derives features, races the effort's presets on several folds, and refits the winners on all rows.

    On a very large table the presets race on a sample, and the winners run once on all but the held-out rows.
    """

    def __init__(self, data: TrainingData, options: Options, plan: ValidationPlan, clock: Clock) -> None:
        self.data, self.options, self.plan = data, options, plan
        self.effort: str | None = value_or(options.effort, "balanced")
        is_small = _count_telling_rows(data) < presets.SMALL_TABLE_ROWS
        self.presets = presets.presets_for(options, data.target.n_classes, is_small)
        self.weighing = Weighing(presets.effort_of(options).picks, is_small and len(self.presets) > 1)
        self.sample, self.sample_plan = data, plan
        if data.target.rows.n_global_rows > presets.MAX_RACE_ROWS and not isinstance(options.cv, list):
            self.sample, self.weighing = _take_sample(data, options), Weighing(presets.LARGE_PICKS)
            self.sample_plan = _automatic_plan(self.sample, options)
        training = self.sample_plan.folds[0].training if self.sample_plan.folds else self.sample.target
        max_count, deadline = presets.effort_of(options).max_combinations, Deadline(clock, presets.SCREEN_BUDGET)
        max_count = 0 if options.derive_features is False else max_count
        self.combined = find_combinations(self.sample, training, max_count, options.random_state, deadline)
        is_oblique = any(preset.oblique for preset in self.presets)
        self.is_oblique = is_oblique and options.derive_features is not False and not _is_hurried(data, clock)
        self.arithmetic = find_arithmetic(self.sample, training, options.random_state) if self.is_oblique else []

    def derivers(self) -> list[Deriver]:
        """Return the derivers of every kind, unless the options say no."""
        return self._derivers(self.data)

    def candidates(self, features: TrainingFeatures, context: FitContext) -> list[Candidate]:
        """Return a candidate for each preset, or on a very large table for each that wins on the sample."""
        racers, affordable = self.presets, math.inf
        if any(isinstance(each, Lookup) for each in features.derived):
            racers = (racers[0], presets.NATIVE, *racers[1:])
        if context.clock.budget is not None:
            affordable = self._affordable_rounds(features, racers[0], context)
            racers = racers[: max(int(affordable / presets.PRESET_ROUNDS), 1)]
            racers = (presets.HURRIED,) if affordable < presets.HURRIED_ROUNDS else racers
        if self.sample is not self.data and len(racers) > 1 and self.sample_plan.folds:
            sampled = TrainingFeatures(self.sample, self._derivers(self.sample))
            candidates, plan = self._candidates(sampled, racers), replace(self.sample_plan, is_refitted=True)
            trainers = start_trainers(sampled, plan, bin_folds(sampled, plan, candidates[0]), candidates, context)
            winners = Stages(sampled, plan, self.effort, context).race(candidates, trainers, self.weighing, budget=0.5)
            racers = tuple(member.candidate.preset for member in winners.members if member.candidate.preset)
        return self._candidates(features, racers, affordable)

    def refit(self, member: Member) -> Refit:
        """Return the member's refit, which has more rounds, since more rows bear more trees."""
        raced, min_steps = member.candidate.params, presets.MIN_FORECAST_STEPS if self.plan.is_forecast else 0
        n_best = math.ceil(member.n_rounds * _recurrence_factor(self.data))
        # The latest rows may need splits of their own, and a short sequence is cheap to grow again in smaller steps.
        is_long = member.n_rounds >= presets.effort_of(self.options).replayed_rounds
        is_long &= self.data.n_independent_rows >= presets.MIN_REPLAY_ROWS
        if is_long and not self.plan.is_forecast and raced.tree_method == "hist":
            n_rounds = math.ceil(n_best * presets.REFIT_ROUNDS)
            return Refit(replace(raced, n_estimators=n_rounds, early_stopping_rounds=None), replays=True)
        is_bagged = presets.effort_of(self.options).fills_budget and self.options.time_budget is not None
        params = presets.refit_params(raced, n_best, self.options, min_steps)
        return Refit(params, max_bag=presets.MAX_BAG if is_bagged else 1)

    def _derivers(self, data: TrainingData) -> list[Deriver]:
        if self.options.derive_features is False:
            return []
        return choose_derivers(data, self.combined) + (
            oblique_derivers(data, self.arithmetic) if self.is_oblique else []
        )

    def _candidates(
        self, features: TrainingFeatures, racers: Sequence[Preset], affordable: float = math.inf
    ) -> list[Candidate]:
        facts = _facts_of(features.data, self.options, affordable)
        return [
            Candidate(
                presets.params_for(preset, self.options, facts, place),
                preset,
                hidden_features(features, preset),
                reseeds_folds=True,
            )
            for place, preset in enumerate(racers)
        ]

    def _affordable_rounds(self, features: TrainingFeatures, preset: Preset, context: FitContext) -> float:
        # Times a few rounds on one fold. The plan then gets fewer folds if few fit the budget, or more if many do.
        log, clock = ReplayLog() if context.log is None else context.log, context.clock
        if log.affordable_rounds is None:
            one_fold = replace(self.plan, folds=self.plan.folds[:1])
            candidates = self._candidates(features, [preset])
            binned = bin_folds(features, one_fold, candidates[0])
            (probe,) = start_trainers(features, one_fold, binned, candidates, replace(context, log=None))
            probe.deadline = Deadline(clock, 1 - 0.9 * clock.remaining() / (clock.budget or 1))
            probe.advance(presets.PROBE_ROUNDS)
            log.affordable_rounds = (
                max(clock.remaining() / max(probe.seconds_a_round, 1e-6), 1) if probe.n_rounds else 1
            )
        n_folds, n_runs = len(self.plan.folds), log.affordable_rounds / presets.PRESET_ROUNDS
        n_spare = int(min(n_runs / len(self.presets) / 3, presets.MAX_SPARE_FOLDS))
        if 1 < n_folds > n_runs and not self.options.is_set("cv"):
            self.plan = _automatic_plan(self.data, self.options, max_folds=1)
        elif n_spare > n_folds and presets.effort_of(self.options).fills_budget and not self.plan.is_forecast:
            self.plan = _automatic_plan(self.data, self.options, min_folds=n_spare)
        return log.affordable_rounds / len(self.plan.folds)


def _automatic_plan(data: TrainingData, options: Options, min_folds: int = 1, max_folds: int = 10) -> ValidationPlan:
    target, n_rows = data.target, data.target.rows.n_global_rows
    if data.eval_sets:
        return ValidationPlan.whole(target, "the last eval_set")
    if isinstance(options.cv, int | list):
        return plan_cv(data, options.cv, options.random_state)
    is_timed = data.time is not None
    most_held = presets.LARGE_HELD_ROWS if options.time_budget is None else presets.HURRIED_HELD_ROWS
    share = min(presets.LATEST_SHARE if is_timed else presets.HELD_SHARE, most_held / n_rows)
    share = value_or(options.validation_fraction, share)
    n_values = _count_telling_rows(data) * (target.n_classes if target.n_classes > 2 else 1)
    wanted = presets.effort_of(options).validation_size / (share * n_values)
    if is_timed:  # a later fold says more of the future, yet one period alone may be unusual
        wanted = min(presets.TIME_FOLDS if n_rows <= presets.MAX_RACE_ROWS else 1, 0.5 / share)
    count = int(np.clip(np.ceil(wanted), min_folds, min(1 / share + 1e-9, max_folds)))
    plan = plan_folds(data, count, share, options.random_state)
    return replace(plan, is_refitted=n_rows <= presets.MAX_RACE_ROWS or is_timed or data.groups is not None)


def _count_telling_rows(data: TrainingData) -> int:
    # Relatives count once, and the rows of a rare class tell nearly all that a table of two classes does.
    target, n_rows = data.target, data.target.rows.n_global_rows
    count = data.relatives.count if data.relatives else n_rows
    if target.n_classes != 2:
        return count
    n_positive = target.rows.count_where(target.y[0] == 1)
    return min(count, presets.ROWS_A_RARE_ROW * min(n_positive, n_rows - n_positive) + 1)


def _recurrence_factor(data: TrainingData) -> float:
    # Where a few rows recur, some new rows will be ones that training had, which validation never shows. More rounds
    # serve those, and under squared error cost the others little. Many copies are more likely a join's doing.
    share = 1 - data.n_independent_rows / data.target.rows.n_global_rows
    is_recurring = share < presets.MAX_RECURRING_SHARE and data.loss.overfits_slowly
    return 1 + presets.RECURRENCE_ROUNDS * share * is_recurring


def _is_hurried(data: TrainingData, clock: Clock) -> bool:
    # Whether the time budget is too short for the racer that sees directions ever to get its turn.
    n_values = data.target.rows.n_global_rows * data.schema.n_columns
    return clock.remaining() < presets.OBLIQUE_SECONDS * (1 + n_values / 250_000)


def _take_sample(data: TrainingData, options: Options) -> TrainingData:
    # From the far end of the order, so that it has none of the rows that the whole will hold out.
    places = holdout_places(data.target, data.relatives, options.random_state)
    return data.take(np.flatnonzero(~(places < 1 - presets.SAMPLE_ROWS / data.target.rows.n_global_rows)))


def _facts_of(data: TrainingData, options: Options, affordable: float) -> TableFacts:
    target, rows = data.target, data.target.rows
    link, row_weight = data.loss.link(target), 1.0
    if rows.weights is not None:  # a typical row's, which a few heavy ones must not raise
        counted = rows.weighted((rows.weights > 0) * 1.0)
        row_weight = min(
            counted.mean(rows.weights), math.inf if target.n_classes else 2 * counted.quantile(rows.weights, 0.5)
        )
    row_weight *= rows.n_global_rows / data.n_independent_rows
    hessian = unit = 1.0
    if options.update != "gradient" and not data.loss.constant_hessian:
        hessians = data.loss.gradients_at_baseline(target)[1]
        hessian, unit = data.loss.typical_hessian(target, hessians), data.loss.hessian_unit(target, hessians)
    return TableFacts(
        data.n_independent_rows,
        data.schema.n_columns,
        target.n_classes,
        link in ("softmax", "sorted") or (link == "labels" and len(target.y) > presets.MAX_SEPARATE_LABELS),
        affordable,
        unit * row_weight,
        hessian * row_weight,
    )
