"""The learners of the automatic mode that grow trees: those that race, and a forecast's others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from fastboost._core.caching import cached_property
from fastboost._core.options import Options
from fastboost.auto import presets
from fastboost.auto.criterion import loss_floor, robust_criterion
from fastboost.auto.features import calendar_features, hidden_features
from fastboost.auto.params import TableFacts, params_for
from fastboost.auto.presets import Preset
from fastboost.auto.refit_rule import choose_refit
from fastboost.auto.trend import choose_trends, preset_for
from fastboost.boosting.context import FitContext
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.learner import Learner
from fastboost.boosting.tree_learner import BinnedFolds, TreeConfig, TreeLearner
from fastboost.boosting.trend.learner import TrendLearner
from fastboost.boosting.trend.series import find_series
from fastboost.boosting.validation.plan import ValidationPlan


@dataclass(frozen=True, eq=False)
class Lineup:
    """The presets that race, with the features, folds and options that they race on.

    `configs`, `folds` and `sets` are computed on first use, by all workers together. That is in `start_learners`.
    """

    features: TrainingFeatures
    plan: ValidationPlan
    options: Options
    presets: Sequence[Preset]
    min_learning_rate: float = 0  # which a short time budget raises
    noise: tuple[int, ...] = ()  # the columns that most presets do not see
    is_heat: bool = False  # the rows are a sample of a tall table, and are sampled again as that table will be

    @cached_property
    def configs(self) -> list[TreeConfig]:
        """Each preset's configuration for this table. Each has a random seed of its own."""
        return [self._config_for(preset, number) for number, preset in enumerate(self.presets)]

    @cached_property
    def folds(self) -> BinnedFolds:
        """Each fold's features as bins."""
        return BinnedFolds.of(self.features, self.plan, self.configs[0])

    @cached_property
    def sets(self) -> EvaluationSets:
        """The rows that the racers are scored on, and the criterion by which they are compared."""
        sets = EvaluationSets.of(self.features.data, self.plan)
        criterion = sets.criterion or robust_criterion(self.features.data, sets.validation_target)
        return replace(sets, criterion=criterion, floor=loss_floor(self.features.data))

    def start_learners(self, context: FitContext) -> list[Learner]:
        """Return the learners that race: a `TreeLearner` for each preset, in order."""
        return [TreeLearner(config, self.folds, self.sets, context) for config in self.configs]

    def start_forecasters(self, time: int, sets: EvaluationSets, context: FitContext) -> list[Learner]:
        """Return learners that start from a trend in the column `time`, and perhaps trees that cannot see the time."""
        data, first, learners = self.features.data, len(self.presets), list[Learner]()
        series, effort = find_series(data, time), presets.effort_of(self.options)
        idle = calendar_features(self.features, time, ("weekday", "day")) if series.is_monthly else ()
        trends = choose_trends(data, series, effort)
        share = 1 / (1 + len(trends))
        for number, trend in enumerate(trends, first + 1):
            config = self._config_for(preset_for(trend, data), number, idle if trend.style.sees_time else (time, *idle))
            learners.append(TrendLearner(trend, replace(config, memory_share=share), self.folds, sets, context))
        if not effort.has_all_forecasters:
            return learners
        timeless = self._config_for(presets.TIMELESS, first, (time, *idle))
        return [*learners, TreeLearner(replace(timeless, memory_share=share), self.folds, sets, context)]

    def reserves(self, learners: Sequence[Learner]) -> dict[Learner, Learner]:
        """Map each learner that has a reserve to that reserve: a learner that races only if the first one wins.

        `learners` is the result of `start_learners`.
        """
        by_preset = dict(zip(self.presets, learners, strict=False))
        return {by_preset[each.reserve_for]: by_preset[each] for each in by_preset if each.reserve_for in by_preset}

    @cached_property
    def _facts(self) -> TableFacts:
        facts = TableFacts.of(self.features.data, self.options)
        return replace(facts, is_tall=True) if self.is_heat else facts

    def _config_for(self, preset: Preset, number: int, also_hidden: tuple[int, ...] = ()) -> TreeConfig:
        """Return the configuration of `preset`, with the random seed of the learner that has this `number`."""
        data, noise = self.features.data, () if preset.view.noise else self.noise
        hidden = tuple(sorted({*hidden_features(self.features, preset.view), *also_hidden, *noise}))
        n_features = data.schema.n_columns + sum(len(each.parts) for each in self.features.derived) - len(hidden)
        params = params_for(preset, self.options, self._facts, n_features, self.min_learning_rate)
        return TreeConfig(
            params.reseeded(number),
            hidden,
            reseeds_folds=True,
            derive_features=self.options.derive_features is not False and preset.view.as_option,
            hides_noise=bool(noise),
            memory_share=1 / len(self.presets),
            refit_rule=partial(choose_refit, data=data, options=self.options, plan=self.plan),
        )
