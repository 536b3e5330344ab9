"""Recipes: the choices that a plain fit takes from its options, and that an automatic fit makes from the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from fastboost._core.options import Options, value_or
from fastboost.auto import presets
from fastboost.auto.blend import Member, Weighing
from fastboost.auto.candidates import Candidate, bin_folds, start_trainers
from fastboost.auto.context import FitContext
from fastboost.auto.features import choose_derivers, find_combinations, hidden_features, oblique_derivers
from fastboost.auto.folds import automatic_plan, count_telling_rows
from fastboost.auto.plain import PlainRecipe
from fastboost.auto.presets import Preset, TableFacts
from fastboost.auto.race import Lineup, race
from fastboost.auto.refit import Refit
from fastboost.auto.screening import find_arithmetic
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.hessian_scale import penalty_unit, typical_hessian
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import Clock, Deadline
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.places import holdout_places
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.features.base import Deriver
from fastboost.features.statistics import Lookup
from fastboost.losses import SquaredError


class Recipe(Protocol):
    """What `fit_model` asks at each of its steps."""

    plan: ValidationPlan  # before a time budget has had its say

    def derivers(self) -> list[Deriver]:
        """Return the derivers of the features to add."""

    def lineup(self, features: TrainingFeatures, context: FitContext) -> Lineup:
        """Return the ways to train that are to be raced, and the folds that they race on."""

    def refit(self, member: Member) -> Refit:
        """Return how a member is trained again on all rows."""


def choose_recipe(data: TrainingData, options: Options, clock: Clock) -> Recipe:
    """Return the plain recipe if `n_estimators` is set, or if the rows are too few to hold any out."""
    if options.is_set("n_estimators"):
        return PlainRecipe(data, options, clock)
    plan = automatic_plan(data, options)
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
        is_small = count_telling_rows(data) < presets.SMALL_TABLE_ROWS
        self.presets = presets.presets_for(options, data.target.n_classes, is_small)
        self.weighing = Weighing(presets.effort_of(options).picks, is_small and len(self.presets) > 1)
        self.sample, self.sample_plan = data, plan
        if data.target.rows.n_global_rows > presets.MAX_RACE_ROWS and not isinstance(options.cv, list):
            self.sample, self.weighing = _take_sample(data, options), Weighing(presets.LARGE_PICKS)
            self.sample_plan = automatic_plan(self.sample, options)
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

    def lineup(self, features: TrainingFeatures, context: FitContext) -> Lineup:
        """Return a candidate for each preset, or on a very large table for each that wins on the sample."""
        racers, plan, affordable = self.presets, self.plan, math.inf
        if any(isinstance(each, Lookup) for each in features.derived):
            racers = (racers[0], presets.NATIVE, *racers[1:], presets.SUBTLE)
        if context.clock.budget is not None:
            n_rounds = self._affordable_rounds(features, racers[0], context)
            plan = self._plan_within(n_rounds)
            affordable = n_rounds / len(plan.folds)
            racers = racers[: max(int(affordable / presets.PRESET_ROUNDS), 1)]
            racers = (presets.HURRIED,) if affordable < presets.HURRIED_ROUNDS else racers
        if self.sample is not self.data and len(racers) > 1 and self.sample_plan.folds:
            racers = self._winners_on_sample(racers, context)
        return Lineup(features, plan, self._candidates(features, racers, affordable), self.weighing)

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
                value_or(self.options.effort, "balanced"),
                preset,
                hidden_features(features, preset),
                reseeds_folds=True,
            )
            for place, preset in enumerate(racers)
        ]

    def _winners_on_sample(self, racers: Sequence[Preset], context: FitContext) -> tuple[Preset, ...]:
        features = TrainingFeatures(self.sample, self._derivers(self.sample))
        plan = replace(self.sample_plan, is_refitted=True)
        heat = Lineup(features, plan, self._candidates(features, racers), self.weighing)
        members = race(heat, heat.bins(), context, budget=0.5).members
        return tuple(member.candidate.preset for member in members if member.candidate.preset)

    def _affordable_rounds(self, features: TrainingFeatures, preset: Preset, context: FitContext) -> float:
        # How many the time budget allows, from a few that are timed on one fold.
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
        return log.affordable_rounds

    def _plan_within(self, affordable_rounds: float) -> ValidationPlan:
        # Fewer folds if few fit the budget, or more if many do.
        n_folds, n_runs = len(self.plan.folds), affordable_rounds / presets.PRESET_ROUNDS
        n_spare = int(min(n_runs / len(self.presets) / 3, presets.MAX_SPARE_FOLDS))
        if 1 < n_folds > n_runs and not self.options.is_set("cv"):
            return automatic_plan(self.data, self.options, max_folds=1)
        if n_spare > n_folds and presets.effort_of(self.options).fills_budget and not self.plan.is_forecast:
            return automatic_plan(self.data, self.options, min_folds=n_spare)
        return self.plan


def _recurrence_factor(data: TrainingData) -> float:
    # Where a few rows recur, some new rows will be ones that training had, which validation never shows. More rounds
    # serve those, and under squared error cost the others little. Many copies are more likely a join's doing.
    share = 1 - data.n_independent_rows / data.target.rows.n_global_rows
    is_recurring = share < presets.MAX_RECURRING_SHARE and isinstance(data.loss, SquaredError)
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
        hessian, unit = typical_hessian(data.loss, target, hessians), penalty_unit(data.loss, target, hessians)
    return TableFacts(
        data.n_independent_rows,
        data.schema.n_columns,
        target.n_classes,
        link.has_related_outputs or (link.is_multilabel and len(target.y) > presets.MAX_SEPARATE_LABELS),
        affordable,
        unit * row_weight,
        hessian * row_weight,
    )
