"""The automatic mode's learners that grow trees, for the race and for a forecast, and how they are refitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from fastboost._core.caching import cached_property
from fastboost._core.options import BoosterParams, Options
from fastboost.auto import presets
from fastboost.auto.criterion import loss_floor, robust_criterion, tie_break
from fastboost.auto.params import TableFacts, params_for
from fastboost.auto.presets import Preset, effort_of
from fastboost.auto.screening.drift import MIN_DRIFT, STEADY_DRIFT
from fastboost.auto.trend.learner import TrendLearner
from fastboost.auto.trend.policy import choose_trends
from fastboost.auto.trend.series import Series
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.training_data import TrainingData
from fastboost.features.base import Derived
from fastboost.features.formulas import DAYS_OF_THE_YEAR, Calendar
from fastboost.fit.clock import Clock
from fastboost.fit.features import TrainingFeatures
from fastboost.fit.folds import ValidationPlan
from fastboost.fit.learner import Learner
from fastboost.fit.trees import BinnedFolds, TreeConfig, TreeLearner, TreeRefit

EXTRA_ROUNDS = 1.3  # A refit has this many times the best round, since more rows allow more trees.
EXTRA_PER_HELD_SHARE = 1.5  # Kept splits get fewer extra rounds where few rows were held out.
MAX_SLOWDOWN = 3  # A short sequence is cheap to grow again, in up to this many times as many smaller steps.
MIN_REPLAYED_ROWS = 5000  # With fewer rows times classes, one fold's splits are worse than new ones.
MIN_TRAINED_SHARE = 0.6  # A fold's splits are kept only if it trained on this share of the rows.
MAX_TRIPLED_ROUNDS = 300  # Up to here three folds are bagged, and beyond it two, since each slows prediction.
# Where the target drifts, the few held-out periods may favour trees that have not yet reached the latest level.
# A refit's rounds times its rate then reach this.
DRIFTING_STEP = 5.0


@dataclass(frozen=True, eq=False)
class Lineup:
    """The presets that race, with the features, folds and options that they race on.

    `configs`, `folds` and `sets` are computed on first use, by all workers together. That is in `start_learners`.
    """

    features: TrainingFeatures
    plan: ValidationPlan
    options: Options
    presets: Sequence[Preset]
    min_learning_rate: float = 0  # A short time budget raises it.
    noise: tuple[int, ...] = ()  # Most presets do not see these columns.
    is_heat: bool = False  # The rows are a sample of a tall table, and are sampled again as that table will be.

    @property
    def data(self) -> TrainingData:
        """The rows that the presets race on."""
        return self.features.data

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
        data, sets = self.data, self.plan.evaluation_sets(self.data)
        target = sets.validation_target
        criterion = sets.criterion or robust_criterion(data, target)
        return replace(sets, criterion=criterion, tie_break=tie_break(data, target), floor=loss_floor(data))

    def start_learners(self, clock: Clock) -> list[Learner]:
        """Return the learners that race: a `TreeLearner` for each preset, in order."""
        return [TreeLearner(config, self.folds, self.sets, clock) for config in self.configs]

    def start_forecasters(self, series: Series, sets: EvaluationSets, clock: Clock) -> list[TrendLearner]:
        """Return the learners whose trees start from a trend in each of `series`."""

        def is_day(group: Derived, part: str) -> bool:
            is_of_time = isinstance(group, Calendar) and group.columns == (series.time,)
            return is_of_time and part in ("weekday", "day", *DAYS_OF_THE_YEAR)

        idle = tuple(self.features.layout.select(is_day)) if series.is_monthly else ()
        trends, learners = choose_trends(self.data, series, effort_of(self.options)), []
        for number, trend in enumerate(trends, len(self.presets)):
            config = replace(self._config_for(presets.DETRENDED, number, idle), memory_share=1 / len(trends))
            learners.append(TrendLearner(trend, config, self.folds, sets, clock))
        return learners

    @cached_property
    def _facts(self) -> TableFacts:
        facts = TableFacts.of(self.data, self.options)
        return replace(facts, is_tall=True) if self.is_heat else facts

    def _config_for(self, preset: Preset, number: int, also_hidden: tuple[int, ...] = ()) -> TreeConfig:
        """Return the configuration of `preset`, with the random seed of the learner that has this `number`."""
        noise = () if preset.view.noise else self.noise
        hidden = tuple(sorted({*preset.view.hidden(self.features), *also_hidden, *noise}))
        n_features = self.features.layout.n_features - len(hidden)
        params = params_for(preset, self.options, self._facts, n_features, self.min_learning_rate)
        as_option: bool | str = "all" if preset.view.oblique else not preset.view.native
        return TreeConfig(
            params.reseeded(number),
            hidden,
            reseeds_folds=True,
            derive_features=self.options.derive_features is not False and as_option,
            hides_noise=bool(noise),
            memory_share=1 / len(self.presets),
            refit_rule=partial(_choose_refit, data=self.data, options=self.options, plan=self.plan),
        )


def _choose_refit(
    raced: BoosterParams, best_round: int, *, data: TrainingData, options: Options, plan: ValidationPlan
) -> TreeRefit:
    """Return the refit of trees that were raced with the parameters `raced`, and did best after `best_round` rounds.

    Keeping the raced splits costs a fraction of growing them again. A short sequence that is grown again gets more
    rounds at a lower learning rate, unless the user set that.
    """
    effort, unstopped, n_rounds = effort_of(options), replace(raced, early_stopping_rounds=None), best_round
    trained_share = plan.folds[0].training.rows.total_weight / data.target.rows.total_weight
    # Rows that may be unlike those that a fold trained on need their own splits.
    is_drifting = plan.is_forecast and not data.drift < STEADY_DRIFT
    is_alike = not (is_drifting or isinstance(options.cv, list)) and trained_share >= MIN_TRAINED_SHARE
    if len(plan.folds) > 1 and not options.is_set("learning_rate"):  # A bag amounts to a lower rate.
        n_kept = 3 if best_round <= MAX_TRIPLED_ROUNDS else 2
    else:
        n_kept = int(data.n_independent_rows * data.target.values_per_row >= MIN_REPLAYED_ROWS)
    if n_kept and is_alike and effort.keeps_splits and raced.tree_method != "exact":
        extra = min(EXTRA_ROUNDS, 1 + EXTRA_PER_HELD_SHARE * (1 - trained_share))
        return TreeRefit(replace(unstopped, n_estimators=math.ceil(n_rounds * extra)), n_kept)
    if data.drift > MIN_DRIFT:
        n_rounds = max(n_rounds, min(math.ceil(DRIFTING_STEP / raced.learning_rate), raced.n_estimators))
    slowdown = 1 if options.is_set("learning_rate") else min(max(effort.min_refit_rounds / n_rounds, 1), MAX_SLOWDOWN)
    n_rounds = math.ceil(n_rounds * EXTRA_ROUNDS * slowdown)
    return TreeRefit(replace(unstopped, learning_rate=raced.learning_rate / slowdown, n_estimators=n_rounds))
