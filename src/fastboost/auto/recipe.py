"""The automatic mode from top to bottom: derive features, race several learners, blend the best, and refit them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.options import Options
from fastboost.auto import presets
from fastboost.auto.calibration import calibrate, calibrate_refitted, hazard_curve
from fastboost.auto.challengers import Challengers
from fastboost.auto.features import FeatureChoice, choose_features, coordinate_derivers
from fastboost.auto.folds import automatic_plan, effective_rows, sample_to_race_on
from fastboost.auto.kinds import Kinds
from fastboost.auto.lineup import Lineup
from fastboost.auto.noise import find_noise
from fastboost.auto.presets import Preset
from fastboost.auto.text import choose_text_effort, count_fits, text_columns
from fastboost.auto.trend import find_horizon
from fastboost.auto.update import keeps_calibration, shrink_update
from fastboost.boosting.assembly import FitResult, Validated, assemble, finished, training_scores
from fastboost.boosting.blend import Blend, Standing, choose_blend
from fastboost.boosting.context import FitContext
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.learner import Learner, RefitPlan
from fastboost.boosting.monitor import LazyModel
from fastboost.boosting.planner import RoundBudget, TimePlanner
from fastboost.boosting.race import Race
from fastboost.boosting.refit import refit
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.features.base import Deriver
from fastboost.features.statistics import Lookup
from fastboost.features.text.effort import TextEffort
from fastboost.losses.survival import SurvivalLoss
from fastboost.model.model_data import ModelData
from fastboost.model.record import MemberRecord

SMALL_TABLE_ROWS = 3000  # effective rows; with fewer, small trees do better
HEAT_LEARNING_RATE = 0.25  # a heat only ranks the presets, for which large steps suffice
LARGE_TABLE_PICKS = 2  # of the blend, on a table that races on a sample: each member costs a run on all rows


class AutomaticRecipe:
    """The `Recipe` of a fit that has no `n_estimators`.

    On a very large table the features are screened on a sample, the presets race a *heat* on that sample, and only
    the heat's winners race on all rows.
    """

    fixed_params = None

    def __init__(self, data: TrainingData, options: Options, plan: ValidationPlan, planner: TimePlanner) -> None:
        self.data, self.options, self.plan, self.planner = data, options, plan, planner
        self.effort, is_small = presets.effort_of(options), effective_rows(data) < SMALL_TABLE_ROWS
        self.presets = presets.presets_for(
            self.effort, min(data.target.n_classes, data.loss.n_outputs(data.target)), is_small=is_small
        )
        self.sample = sample_to_race_on(data, options)
        self.sample_plan = automatic_plan(self.sample, options, planner) if self.sample else plan
        self.kinds = Kinds.of(data, options)
        self.n_picks = LARGE_TABLE_PICKS if self.sample else self.effort.n_picks

    def choose_derivers(self) -> list[Deriver]:
        """Screen for features to derive, and return their derivers; none if `derive_features` is off."""
        return self._derivers(self.data)

    def train(self, features: TrainingFeatures, context: FitContext) -> tuple[FitResult, Validated]:
        """Race the presets, blend the best and calibrate. If the plan `is_refitted`, refit the members on all rows."""
        lineup = self._choose_lineup(features, context)
        if self.sample and self.sample_plan.folds and len(lineup.presets) > 1:
            lineup = replace(lineup, presets=self._run_heat(self.sample, lineup.presets, context))

        blend, refit_plans, last_scores = self._run_race(lineup, context)
        if self.data.updated:
            blend = shrink_update(blend, lineup.sets)
        calibrates = not keeps_calibration(self.data, lineup.sets)
        if calibrates:
            blend = calibrate(blend, self.data.loss, lineup.sets)
        if lineup.plan.is_refitted and not blend.is_empty:
            blend = self._refit(blend, refit_plans, lineup, context)

        def score_training_rows(blend: Blend) -> np.ndarray:
            return training_scores(self._assemble(blend, features), self.data.target, lineup.folds.binned[0].matrix)

        if calibrates:
            blend = calibrate_refitted(blend, self.data, lineup.plan, lineup.sets, score_training_rows)
        model, held_out = self._assemble(blend, features), lineup.sets.held_out
        if isinstance(self.data.loss, SurvivalLoss) and calibrates:
            curve = hazard_curve(blend, self.data, lineup.plan, held_out, score_training_rows(blend))
            model = replace(model, hazard_curve=curve)
        if self.kinds.time is not None:
            model = replace(model, horizon=find_horizon(self.data, lineup.plan, self.kinds.time))
        result = FitResult(finished(model, self.data), held_out.gather(blend.scores) if held_out else None)
        return result, Validated(lineup.sets.validation_target, blend.scores, last_scores)

    @cached_property
    def _feature_choice(self) -> FeatureChoice:
        """The features that screening chose, on the first fold's training rows (of the sample, if there is one)."""
        data, folds, planner = self.sample or self.data, self.sample_plan.folds, self.planner
        n_values = self.data.target.rows.n_global_rows * self.data.schema.n_columns
        training, seed = folds[0].training if folds else data.target, self.options.random_state

        def wants_oblique() -> bool:
            return any(preset.view.oblique for preset in self.presets) and planner.can_afford_oblique(n_values)

        return choose_features(data, training, seed, planner, self.effort.max_combinations, wants_oblique, self._noise)

    @cached_property
    def _noise(self) -> tuple[int, ...]:
        """The columns that seem to be noise on the first fold's training rows. A forecast's time is never one."""
        data, planner = self.data, self.planner

        def screen() -> tuple[int, ...]:
            n_values = data.target.rows.n_global_rows * data.schema.n_columns
            if len(self.presets) == 1 or not planner.can_afford_oblique(n_values):
                return ()
            found = find_noise(data, self.plan.folds[0].training, self.options.random_state)
            return tuple(index for index in found if index != self.kinds.time and index not in data.ignored)

        return planner.decide_once("noise", screen)

    @cached_property
    def _text_effort(self) -> TextEffort:
        """The effort that the time allows for text on one fold, or on those of `cv`. More folds need time to spare."""
        data, folds = self.data, self.plan.folds
        n_fits: float = count_fits(data, folds if self.options.is_set("cv") else folds[:1])
        if self.sample:
            share = self.sample.target.rows.n_global_rows / data.target.rows.n_global_rows
            n_fits += share * count_fits(self.sample, self.sample_plan.folds)
        return choose_text_effort(data, text_columns(data), n_fits, self.plan, self.planner)

    def _derivers(self, data: TrainingData) -> list[Deriver]:
        if self.options.derive_features is False:
            return coordinate_derivers(data)
        return self._feature_choice.derivers(data, self._text_effort)

    def _choose_lineup(self, features: TrainingFeatures, context: FitContext) -> Lineup:
        """Return the presets that suit the features, on as many folds and with as many presets as time allows.

        Under a time budget, this first times a few rounds. If very few are affordable, only `presets.HURRIED` trains.
        """
        wanted = self.presets
        if any(isinstance(each, Lookup) for each in features.derived):
            wanted = (wanted[0], presets.NATIVE, *wanted[1:], presets.SUBTLE)
        if self._noise:
            wanted = (*wanted, presets.UNSCREENED)
        probe = Lineup(features, replace(self.plan, folds=self.plan.folds[:1]), self.options, wanted[:1])
        budget = self.planner.round_budget(lambda: probe.start_learners(replace(context, log=None))[0])
        plan = self._plan_within(budget)
        n_folds = len(plan.folds)
        if budget.is_hurried(n_folds):
            wanted = (presets.HURRIED,)
        racing = wanted[: budget.count_learners(len(wanted), n_folds)]
        return Lineup(features, plan, self.options, racing, budget.min_learning_rate(n_folds), self._noise)

    def _plan_within(self, budget: RoundBudget) -> ValidationPlan:
        """Return `self.plan`, or a plan with as many folds as the time `budget` calls for.

        That is one fold if even one learner could not finish on all. It is more folds if time is left over and the
        effort has `spends_spare_time`, except for a forecast. The plan for a user's `cv` or `eval_set` never changes.
        """
        n_folds, n_spare = len(self.plan.folds), budget.spare_folds(len(self.presets))
        if n_folds > 1 and budget.is_short_for(n_folds) and not self.options.is_set("cv"):
            return self._with_probed_fold(automatic_plan(self.data, self.options, self.planner, max_folds=1))
        if n_spare > n_folds and self.effort.spends_spare_time and not self.plan.is_forecast:
            return self._with_probed_fold(automatic_plan(self.data, self.options, self.planner, min_folds=n_spare))
        return self.plan

    def _with_probed_fold(self, plan: ValidationPlan) -> ValidationPlan:
        """Return `plan` with the probe's fold in place of an equal first fold, so its features are not derived anew."""
        probed = self.plan.folds[0]
        is_equal = bool(plan.folds) and np.array_equal(plan.folds[0].held_out, probed.held_out)
        is_equal = all(self.data.target.rows.comm.gather(is_equal))
        return replace(plan, folds=[probed, *plan.folds[1:]]) if is_equal else plan

    def _run_heat(self, sample: TrainingData, entrants: Sequence[Preset], context: FitContext) -> list[Preset]:
        """Race the `entrants` on `sample`, and return those that make it into the blend, the heaviest first."""
        features = TrainingFeatures(sample, self._derivers(sample))
        lineup = Lineup(features, self.sample_plan, self.options, entrants, HEAT_LEARNING_RATE, is_heat=True)
        race = self._start_race(lineup, context)
        race.run(self.planner.heat_deadline())
        blend = self._blend(_standings(race.learners, race.started()), lineup)
        return [entrants[member.raced.number] for member in blend.members]

    def _run_race(self, lineup: Lineup, context: FitContext) -> tuple[Blend, list[Sequence[RefitPlan]], np.ndarray]:
        """Return the blend of the best learners, each member's plans for its refit, and the leader's last scores.

        The learners themselves are freed.
        """
        race = self._start_race(lineup, context)
        planner, kinds = self.planner, self.kinds
        sooner = partial(planner.before_challengers, trend=kinds.trend, smooth=kinds.smooth)
        race.run(sooner(planner.race_deadline(lineup.plan)))
        if planner.has_budget:
            race.extend_leader(sooner(planner.leader_deadline(lineup.plan)))
        blend = self._blend(_standings(race.learners, race.started()), lineup)

        challengers = Challengers(
            blend, race.learners, lineup, context, partial(self._assemble, features=lineup.features)
        )
        if kinds.trend and kinds.time is not None:
            challengers.add_forecasters(kinds.time)
        if kinds.smooth:
            challengers.add_smooth(self._noise if kinds.time is None else (*self._noise, kinds.time))
        blend = challengers.blend
        refit_plans = [challengers.learners[member.raced.number].refit_plans() for member in blend.members]
        return blend, refit_plans, race.leader().evaluation.latest_scores

    def _start_race(self, lineup: Lineup, context: FitContext) -> Race:
        learners = lineup.start_learners(context)

        def snapshot(among: Sequence[Learner]) -> LazyModel:
            standings = _standings(learners, among)
            return lambda: finished(self._assemble(self._blend(standings, lineup), lineup.features), self.data)

        return Race(learners, lineup.reserves(learners), snapshot, context)

    def _blend(self, standings: Sequence[Standing], lineup: Lineup) -> Blend:
        return choose_blend(standings, lineup.sets, self.n_picks, lineup.plan.method)

    def _refit(self, blend: Blend, plans: Sequence[Sequence[RefitPlan]], lineup: Lineup, context: FitContext) -> Blend:
        """Return the blend with its members refitted on all rows. `plans` has each member's refit plans.

        A member whose refit does not finish in time becomes the mean of its folds' parts; or its first fold's part, in
        a forecast or after a callback has stopped the fit.
        """
        is_forecast = lineup.plan.is_forecast
        bags = refit(
            plans,
            context,
            lambda: finished(self._assemble(blend, lineup.features), self.data),
            is_forecast=is_forecast,
            max_bag=self.planner.max_bag if self.effort.spends_spare_time else 1,
        )
        # A forecast's other folds end too early, and a callback that stopped the fit has seen the first fold's model.
        n_folds = 1 if is_forecast or self.planner.clock.is_stopped else None
        members = [
            replace(member, bag=bag or member.raced.parts[:n_folds])
            for member, bag in zip(blend.members, bags, strict=True)
        ]
        return replace(blend, members=members)

    def _assemble(self, blend: Blend, features: TrainingFeatures) -> ModelData:
        """Return the blend as one unpruned model, with the calibration's shift added to its baseline."""
        record = replace(
            features.record,
            effort=presets.effort_name(self.options),
            rounds=sum(member.n_rounds for member in blend.members if member.weight),
            sequences=[member.settings() for member in blend.trees],
            members=[MemberRecord(**member.entry()) for member in blend.members],  # type: ignore[arg-type]
            noise=[self.data.schema.name(index) for index in self._noise],
            history=blend.trees[0].raced.history,
            validation=blend.validation,
        )
        model = assemble(features, blend.weighted_parts(), record)
        if blend.shift is None:
            return model
        return replace(model, forest=replace(model.forest, baseline=model.forest.baseline + blend.shift))


def _standings(learners: Sequence[Learner], among: Sequence[Learner]) -> list[Standing]:
    """Return the standings of the learners in `among`, each numbered by its position in `learners`."""
    return [Standing.of(number, learner) for number, learner in enumerate(learners) if learner in among]
