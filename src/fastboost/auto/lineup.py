"""Who races. `start_learners` is the one place that lists the kinds of `Learner` in the automatic mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from fastboost._core.caching import cached_property
from fastboost._core.options import Options
from fastboost.auto.criterion import robust_criterion
from fastboost.auto.features import hidden_features
from fastboost.auto.params import TableFacts, params_for
from fastboost.auto.presets import Preset
from fastboost.auto.refit_rule import choose_refit
from fastboost.boosting.context import FitContext
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.learner import Learner
from fastboost.boosting.tree_learner import BinnedFolds, TreeConfig, TreeLearner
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
    is_heat: bool = False  # the rows are a sample of a tall table, and are sampled again as that table will be

    @cached_property
    def configs(self) -> list[TreeConfig]:
        """Each preset's configuration for this table. Each has a random seed of its own."""
        data, options = self.features.data, self.options
        facts = TableFacts.of(data, options)
        facts = replace(facts, is_tall=True) if self.is_heat else facts
        refit_rule = partial(choose_refit, data=data, options=options, plan=self.plan)
        n_features, configs = data.schema.n_columns + sum(len(each.parts) for each in self.features.derived), []
        for number, preset in enumerate(self.presets):
            hidden = hidden_features(self.features, preset.view)
            params = params_for(preset, options, facts, n_features - len(hidden), self.min_learning_rate)
            share = 1 / len(self.presets)
            configs.append(
                TreeConfig(
                    params.reseeded(number), hidden, reseeds_folds=True, memory_share=share, refit_rule=refit_rule
                )
            )
        return configs

    @cached_property
    def folds(self) -> BinnedFolds:
        """Each fold's features as bins."""
        return BinnedFolds.of(self.features, self.plan, self.configs[0])

    @cached_property
    def sets(self) -> EvaluationSets:
        """The rows that the racers are scored on, and the criterion by which they are compared."""
        sets = EvaluationSets.of(self.features.data, self.plan)
        return replace(sets, criterion=robust_criterion(self.features.data, sets.validation_target))

    def start_learners(self, context: FitContext) -> list[Learner]:
        """Return the learners that race: a `TreeLearner` for each preset, in order. Other kinds go after those."""
        return [TreeLearner(config, self.folds, self.sets, context) for config in self.configs]

    def reserves(self, learners: Sequence[Learner]) -> dict[Learner, Learner]:
        """Map each learner that has a reserve to that reserve: a learner that races only if the first one wins.

        `learners` is the result of `start_learners`.
        """
        by_preset = dict(zip(self.presets, learners, strict=False))
        return {by_preset[each.reserve_for]: by_preset[each] for each in by_preset if each.reserve_for in by_preset}
