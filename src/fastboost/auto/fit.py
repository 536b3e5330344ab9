"""One automatic fit: derive features, race several learners, blend the best, and refit them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.options import Options
from fastboost.auto import calibration, presets
from fastboost.auto.blend import Blend, Standing, blend_of, choose_weights, rounded
from fastboost.auto.budget import HEAT_SHARE, MAX_BAG, RoundBudget, before_challengers, can_afford_oblique
from fastboost.auto.challengers import Challengers, Kinds
from fastboost.auto.features import FeatureChoice, choose_features, text_columns
from fastboost.auto.folds import automatic_plan, effective_rows, sample_to_race_on
from fastboost.auto.lineup import Lineup
from fastboost.auto.presets import Preset
from fastboost.auto.race import Race
from fastboost.auto.screening.codes import find_codes
from fastboost.auto.screening.drift import STEADY_DRIFT
from fastboost.auto.screening.noise import find_noise
from fastboost.auto.trend.series import Series, find_series
from fastboost.auto.update import shrink_update
from fastboost.boosting.evaluation import Validated
from fastboost.boosting.training_data import TrainingData
from fastboost.features.base import Deriver
from fastboost.features.statistics import Bounds, Lookup
from fastboost.features.text.scores import TextEffort
from fastboost.fit.clock import Clock
from fastboost.fit.features import TrainingFeatures, choose_text_effort, coordinate_derivers
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.learner import RefitPlan
from fastboost.fit.refit import refit
from fastboost.fit.steps import Trained, assemble, find_horizon, prepare_features, score_training_rows, standalone
from fastboost.fit.supervisor import Supervisor, count_learner_threads
from fastboost.model.model_data import ModelData

SMALL_TABLE_ROWS = 3000  # With fewer effective rows, small trees do better.
HEAT_LEARNING_RATE = 0.25  # A heat only ranks the presets, for which large steps suffice.
LARGE_TABLE_PICKS = 2  # The blend of a very large table has few members, because each costs a run on all rows.


class AutomaticFit:
    """A fit that has no `n_estimators`, and can hold out rows by `plan`.

    On a very large table the features are screened on a sample, the presets race a *heat* on that sample, and only
    the heat's winners race on all rows.
    """

    def __init__(self, data: TrainingData, options: Options, plan: ValidationPlan, clock: Clock) -> None:
        self.data, self.options, self.plan, self.clock = data, options, plan, clock
        self.effort, self.kinds = presets.effort_of(options), Kinds.of(data, options)
        n_classes = min(data.target.n_classes, data.loss.n_outputs(data.target))
        self.presets = presets.presets_for(self.effort, n_classes, is_small=effective_rows(data) < SMALL_TABLE_ROWS)
        self.sample = sample_to_race_on(data, options)
        self.sample_plan = automatic_plan(self.sample, options, clock) if self.sample else plan
        self.n_picks = min(self.effort.n_picks, LARGE_TABLE_PICKS) if self.sample else self.effort.n_picks
        self.n_values = data.target.rows.n_global_rows * len(data.usable)
        # Features are screened on the sample or else the data, and on the training rows of its first fold.
        screened, folds = self.sample or data, self.sample_plan.folds
        self._screened = screened, folds[0].training if folds else screened.target
        # All workers must find the link together, and only one of them builds a model for a callback.
        self._link = calibration.with_floors(data)

    def train(self) -> Trained:
        """Race the presets, blend the best and calibrate. If the plan `is_refitted`, refit the members on all rows."""
        data, clock = self.data, self.clock
        features = prepare_features(data, self.plan, partial(self._derivers, data))
        with Supervisor(self.options, clock, count_learner_threads(data, clock)) as supervisor:
            lineup = self._choose_lineup(features)
            calibration.check_calibrating_rows(data, lineup.sets)
            if self.sample and self.sample_plan.folds and len(lineup.presets) > 1:
                lineup = replace(lineup, presets=self._run_heat(self.sample, lineup.presets, supervisor))
            blend, refit_plans, last_scores = self._run_race(lineup, supervisor)
            plan, sets, trust = lineup.plan, lineup.sets, 1.0
            blend = blend if data.is_update else calibration.shrink_if_unproven(blend, data, sets)
            blend = calibration.calibrate(blend, data.loss, sets)
            if data.is_update:
                blend, trust = shrink_update(blend, data, sets)
            if plan.is_refitted and not blend.is_empty:
                blend = self._refit(blend, refit_plans, lineup, supervisor)

        def score(blend: Blend) -> np.ndarray:
            return score_training_rows(self._assemble(blend, features), lineup.folds)

        blend = calibration.calibrate_refitted(blend, lineup, score, trust)
        model = replace(rounded(self._assemble(blend, features)), horizon=find_horizon(data, plan, self.kinds.time))
        if data.earlier and data.earlier.hazard_curve.size and trust < 0.5:
            model = replace(model, hazard_curve=data.earlier.hazard_curve)
        elif (curve := calibration.held_out_hazard_curve(blend, lineup, score)) is not None:
            model = replace(model, hazard_curve=curve)
        validated = Validated(sets.validation_target, blend.scores, last_scores)
        return Trained(model, data, validated, sets.held_out, partial(score, blend))

    @cached_property
    def codes(self) -> Bounds:
        """The numeric columns that act as codes."""
        return {} if self.options.derive_features is False else find_codes(*self._screened, self.options.random_state)

    @cached_property
    def series(self) -> Series | None:
        """The series that are to get a trend, if any are."""
        time = self.kinds.time
        return find_series(self.data, time, self.codes) if self.kinds.trend and time is not None else None

    @cached_property
    def _feature_choice(self) -> FeatureChoice:
        """The features that screening chose."""
        seed, n_pairs = self.options.random_state, self.effort.max_combinations

        def wants_oblique() -> bool:
            return any(preset.view.oblique for preset in self.presets) and can_afford_oblique(self.clock, self.n_values)

        return choose_features(*self._screened, self.codes, seed, self.clock, n_pairs, wants_oblique, self._noise)

    @cached_property
    def _noise(self) -> tuple[int, ...]:
        """The columns that seem to be noise on the first fold. Codes never are; the time is, if nothing drifts."""
        data = self.data

        def screen() -> tuple[int, ...]:
            if len(self.presets) == 1 or not can_afford_oblique(self.clock, self.n_values):
                return ()
            found = find_noise(data, self.plan.folds[0].training, self.options.random_state)
            return tuple(index for index in found if index != self.kinds.time and index not in self.codes)

        found, time = self.clock.decide_once("noise", screen), self.kinds.time
        return (*found, time) if time is not None and data.drift < STEADY_DRIFT and len(data.usable) > 1 else found

    @cached_property
    def _text_effort(self) -> TextEffort:
        """The effort that the time allows text on one fold, or on those of `cv`. More folds need time to spare."""
        n_folds = 0 if self.plan.is_whole else len(self.plan.folds) if self.options.is_set("cv") else 1
        n_fits = 1 + n_folds + bool(self.sample)
        return choose_text_effort(self.data, text_columns(self.data), n_fits, self.clock.extended_deadline(self.plan))

    def _derivers(self, data: TrainingData) -> list[Deriver]:
        """Return the derivers of the features that screening chose, for the whole table or for its sample."""
        if self.options.derive_features is False:
            return coordinate_derivers(data)
        return self._feature_choice.derivers(data, self._text_effort)

    def _choose_lineup(self, features: TrainingFeatures) -> Lineup:
        """Return the presets that suit the features, on as many folds and with as many presets as time allows."""
        wanted = self.presets
        if any(isinstance(each, Lookup) for each in features.derived):
            wanted = (wanted[0], presets.NATIVE, *wanted[1:], presets.SUBTLE)
        if self._noise:
            wanted = (*wanted, presets.UNSCREENED)
        probe = Lineup(features, replace(self.plan, folds=self.plan.folds[:1]), self.options, wanted[:1])
        budget = RoundBudget.measure(self.clock, lambda: probe.start_learners(replace(self.clock, log=None))[0])
        plan = self._plan_within(budget)
        n_folds = len(plan.folds)
        if budget.is_hurried(n_folds):
            wanted = (presets.HURRIED,)
        racing = wanted[: budget.count_learners(len(wanted), n_folds)]
        return Lineup(features, plan, self.options, racing, budget.min_learning_rate(n_folds), self._noise)

    def _plan_within(self, budget: RoundBudget) -> ValidationPlan:
        """Return the plan with fewer or more folds, if `budget` calls for that. A user's own folds never change."""
        n_folds, n_spare = len(self.plan.folds), budget.spare_folds(len(self.presets))
        if n_folds > 1 and budget.is_short_for(n_folds) and not self.options.is_set("cv"):
            plan = automatic_plan(self.data, self.options, self.clock, max_folds=1)
        elif n_spare > n_folds and self.effort.spends_spare_time and not self.plan.is_forecast:
            plan = automatic_plan(self.data, self.options, self.clock, min_folds=n_spare)
        else:
            return self.plan
        # The probe's fold takes the place of an equal first fold, so that its features are not derived anew.
        probed = self.plan.folds[0]
        is_equal = bool(plan.folds) and np.array_equal(plan.folds[0].held_out, probed.held_out)
        is_equal = all(self.data.target.rows.comm.gather(is_equal))
        return replace(plan, folds=[probed, *plan.folds[1:]]) if is_equal else plan

    def _run_heat(self, sample: TrainingData, entrants: Sequence[Preset], supervisor: Supervisor) -> list[Preset]:
        """Race the `entrants` on `sample`, and return those that make it into the blend, the heaviest first."""
        features = TrainingFeatures(sample, self._derivers(sample))
        lineup = Lineup(features, self.sample_plan, self.options, entrants, HEAT_LEARNING_RATE, is_heat=True)
        race = self._start_race(lineup, supervisor)
        race.run(self.clock.deadline(HEAT_SHARE))
        return [entrants[member.raced.number] for member in self._blend(race.standings(), lineup).members]

    def _run_race(self, lineup: Lineup, supervisor: Supervisor) -> tuple[Blend, list[Sequence[RefitPlan]], np.ndarray]:
        """Return the blend of the best learners, each member's plans for its refit, and the leader's last scores.

        The learners themselves are freed.
        """
        race = self._start_race(lineup, supervisor)
        clock, kinds = self.clock, self.kinds
        sooner = partial(before_challengers, trend=kinds.trend, smooth=kinds.smooth)
        race.run(sooner(clock.validation_deadline(lineup.plan)))
        if clock.budget is not None:
            race.extend_leader(sooner(clock.extended_deadline(lineup.plan)))
        blend = self._blend(race.standings(), lineup)
        challengers = Challengers(blend, race, lineup, partial(self._assemble, features=lineup.features))
        if self.series:
            challengers.add_forecasters(self.series)
        if kinds.smooth:
            challengers.add_smooth(self._noise)
        blend = challengers.blend
        refit_plans = [challengers.learners[member.raced.number].refit_plans() for member in blend.members]
        return blend, refit_plans, race.leader().evaluation.latest_scores

    def _start_race(self, lineup: Lineup, supervisor: Supervisor) -> Race:
        def as_model(standings: Sequence[Standing]) -> ModelData:
            return self._standalone(self._blend(standings, lineup), lineup.features)

        learners = lineup.start_learners(self.clock)
        by_preset = dict(zip(lineup.presets, learners, strict=True))
        reserves = {by_preset[each.reserve_for]: by_preset[each] for each in by_preset if each.reserve_for in by_preset}
        return Race(learners, reserves, as_model, supervisor)

    def _blend(self, standings: Sequence[Standing], lineup: Lineup) -> Blend:
        weights = choose_weights([each.scores for each in standings], lineup.sets.loss, self.n_picks)
        return blend_of(standings, weights, lineup.sets, lineup.plan.method)

    def _refit(
        self, blend: Blend, plans: Sequence[Sequence[RefitPlan]], lineup: Lineup, supervisor: Supervisor
    ) -> Blend:
        """Return the blend with its members refitted on all rows. `plans` has each member's refit plans.

        A member whose refit does not finish in time becomes the mean of its folds' pieces; or its first fold's, in
        a forecast or after a callback has stopped the fit.
        """
        is_forecast, model = lineup.plan.is_forecast, partial(self._standalone, blend, lineup.features)
        max_bag = MAX_BAG if self.effort.spends_spare_time and self.clock.budget is not None else 1
        bags = refit(plans, supervisor, model, is_forecast=is_forecast, max_bag=max_bag)
        # A forecast's other folds end too early, and a callback that stopped the fit has seen the first fold's model.
        n_folds = 1 if is_forecast or self.clock.is_stopped else None
        pairs = zip(blend.members, bags, strict=True)
        return replace(blend, members=[replace(each, bag=bag or each.raced.pieces[:n_folds]) for each, bag in pairs])

    def _standalone(self, blend: Blend, features: TrainingFeatures) -> ModelData:
        """Return the blend as a callback gets it."""
        return standalone(rounded(self._assemble(blend, features)), self.data)

    def _assemble(self, blend: Blend, features: TrainingFeatures) -> ModelData:
        """Return the blend as one unpruned model, with the calibration's shift added to its baseline."""
        record = replace(
            features.record,
            effort=presets.effort_name(self.options),
            rounds=sum(member.n_rounds for member in blend.members if member.weight),
            sequences=[member.settings() for member in blend.trees],
            members=[replace(member.bag[0].entry(), weight=member.weight) for member in blend.members],
            noise=[self.data.schema.name(index) for index in self._noise],
            history=blend.trees[0].raced.history,
            validation=blend.validation,
        )
        model = replace(assemble(features, blend.weighted_pieces(), record), link=self._link)
        if blend.shift is None:
            return model
        return replace(model, forest=replace(model.forest, baseline=model.forest.baseline + blend.shift))
