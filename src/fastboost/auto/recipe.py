"""Recipes: the choices that a plain fit takes from its options, and that an automatic fit makes from the data."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fastboost._core.options import Options, value_or
from fastboost._core.params import BoosterParams
from fastboost.auto import presets
from fastboost.auto.blend import Member
from fastboost.auto.features import choose_derivers, find_combinations, hidden_features
from fastboost.auto.plain import PlainRecipe
from fastboost.auto.presets import Preset, TableFacts
from fastboost.auto.race import Candidate, FitContext, start_trainers
from fastboost.auto.stages import Stages
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation import ValidationPlan, holdout_places, random_folds
from fastboost.features.base import Deriver


class Recipe(Protocol):
    """What `fit_model` asks at each of its steps."""

    effort: str | None  # None in a plain fit
    plan: ValidationPlan
    n_picks: int  # the blend's weights are multiples of 1 / n_picks

    def derivers(self) -> list[Deriver]:
        """Return the derivers of the features to add."""

    def candidates(self, features: TrainingFeatures, context: FitContext) -> list[Candidate]:
        """Return the ways to train that are to be raced."""

    def refit_params(self, member: Member) -> BoosterParams:
        """Return the parameters with which a member is trained again on all rows."""


def choose_recipe(data: TrainingData, options: Options) -> Recipe:
    """Return the plain recipe if `n_estimators` is set, or if the rows are too few to hold any out."""
    if options.is_set("n_estimators"):
        return PlainRecipe(data, options)
    plan = _automatic_plan(data, options)
    if plan.folds:
        return AutomaticRecipe(data, options, plan)
    if options.is_set("validation_fraction") or options.is_set("early_stopping_rounds"):
        raise ValueError(
            f"validation_fraction and early_stopping_rounds need rows to hold out and rows to train on, and these "
            f"{data.target.rows.n_global_rows:,} do not give both: change or remove them, or pass an eval_set"
        )
    return PlainRecipe(data, options.filled(n_estimators=presets.FALLBACK_ROUNDS, min_child_weight=0))


class AutomaticRecipe:
    """Derives features, races the effort's presets on several folds, and refits the winners on all rows.

    On a very large table the presets race on a sample, and the winners run once on all but the held-out rows.
    """

    def __init__(self, data: TrainingData, options: Options, plan: ValidationPlan) -> None:
        self.data, self.options, self.plan = data, options, plan
        self.effort: str | None = value_or(options.effort, "balanced")
        self.n_picks = presets.effort_of(options).picks
        self.sample, self.sample_plan = data, plan
        if data.target.rows.n_global_rows > presets.MAX_RACE_ROWS:
            self.sample, self.n_picks = _take_sample(data, options), presets.LARGE_PICKS
            self.sample_plan = _automatic_plan(self.sample, options)
        training = self.sample_plan.folds[0].training if self.sample_plan.folds else self.sample.target
        max_count = presets.effort_of(options).max_combinations
        self.combined = find_combinations(self.sample, training, max_count, options.random_state)

    def derivers(self) -> list[Deriver]:
        """Return the derivers of calendar parts and category statistics."""
        return choose_derivers(self.data, self.combined)

    def candidates(self, features: TrainingFeatures, context: FitContext) -> list[Candidate]:
        """Return a candidate for each preset, or on a very large table for each that wins on the sample."""
        racers = presets.presets_for(self.options, self.data.target.n_classes)
        if self.sample is not self.data and len(racers) > 1 and self.sample_plan.folds:
            sampled = TrainingFeatures(self.sample, choose_derivers(self.sample, self.combined))
            candidates = self._candidates(sampled, racers)
            trainers = start_trainers(sampled, self.sample_plan, candidates, context, presets.RACE_BUDGET / 2)
            winners = Stages(sampled, self.effort, context).race(candidates, trainers, self.n_picks).members
            racers = tuple(member.candidate.preset for member in winners if member.candidate.preset)
        return self._candidates(features, racers)

    def refit_params(self, member: Member) -> BoosterParams:
        """Return the member's parameters for all rows: more rounds, perhaps in smaller steps, and no early stopping."""
        return presets.refit_params(member.candidate.params, member.n_rounds, self.options)

    def _candidates(self, features: TrainingFeatures, racers: Sequence[Preset]) -> list[Candidate]:
        facts = _facts_of(features.data, self.options)
        return [
            Candidate(presets.params_for(preset, self.options, facts, place), preset, hidden_features(features, preset))
            for place, preset in enumerate(racers)
        ]


def _automatic_plan(data: TrainingData, options: Options) -> ValidationPlan:
    target, n_rows = data.target, data.target.rows.n_global_rows
    if data.eval_sets:
        return ValidationPlan.whole(target)
    share = value_or(options.validation_fraction, min(presets.HELD_SHARE, presets.LARGE_HELD_ROWS / n_rows))
    wanted = presets.effort_of(options).validation_size / (share * n_rows * data.loss.n_outputs(target))
    count = int(np.clip(np.ceil(wanted), 1, min(1 / share + 1e-9, 10)))
    return ValidationPlan(random_folds(target, count, share, options.random_state), n_rows <= presets.MAX_RACE_ROWS)


def _take_sample(data: TrainingData, options: Options) -> TrainingData:
    # From the far end of the order, so that it has none of the rows that the whole will hold out.
    places = holdout_places(data.target, options.random_state)
    return data.take(np.flatnonzero(~(places < 1 - presets.SAMPLE_ROWS / data.target.rows.n_global_rows)))


def _facts_of(data: TrainingData, options: Options) -> TableFacts:
    target, rows = data.target, data.target.rows
    row_weight = rows.total_weight / (
        rows.n_global_rows if rows.weights is None else rows.count_where(rows.weights > 0)
    )
    hessian = unit = 1.0
    if options.update != "gradient" and not data.loss.constant_hessian:
        hessians = data.loss.gradients_at_baseline(target)[1]
        hessian, unit = rows.mean(hessians[0]), data.loss.hessian_unit(target, hessians)
        hessian *= 0.02 if data.loss.negligible else 1  # those of classes and ranks fade as the fit improves
    return TableFacts(rows.n_global_rows, target.n_classes, unit * row_weight, hessian * row_weight)
