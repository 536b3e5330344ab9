"""The recipe of a plain fit: one sequence of trees, with the options as they were given."""

from dataclasses import dataclass, replace
from functools import partial

from fastboost._core.options import DECLARED, BoosterParams, Options, value_or
from fastboost.auto.features import FeatureView, choose_features, coordinate_derivers, hidden_features
from fastboost.auto.kinds import Kinds
from fastboost.auto.presets import EFFORTS
from fastboost.auto.text import choose_text_effort, count_fits, text_columns, text_deriver
from fastboost.auto.trend import MIDDLING, find_horizon
from fastboost.boosting.assembly import FitResult, Validated, assemble, training_scores
from fastboost.boosting.context import FitContext
from fastboost.boosting.evaluation import Evaluation, EvaluationSets
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.learner import Part
from fastboost.boosting.monitor import PhaseStatus, share_raced
from fastboost.boosting.planner import TimePlanner
from fastboost.boosting.refit import refit
from fastboost.boosting.resume import check_continuable
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.tree_learner import BinnedFolds, TreeConfig, TreeLearner
from fastboost.boosting.trend.learner import TrendConfig, TrendLearner, TrendPart
from fastboost.boosting.trend.series import find_series
from fastboost.boosting.validation.folds import plan_cv, plan_folds
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.schema.selection import find_columns
from fastboost.features.base import Deriver
from fastboost.features.text.effort import TextEffort
from fastboost.losses.survival import SurvivalLoss
from fastboost.model.model_data import ModelData
from fastboost.model.record import History, MemberRecord, ValidationResult


def plain_plan(data: TrainingData, options: Options) -> ValidationPlan:
    """Return a plain fit's folds. Rows are held out for `cv`, or for early stopping without an `eval_set`.

    A refit on all rows follows with `cv`, or if rows are held out and there is `time`. Raise ValueError if rows must be
    held out and are too few.
    """
    if isinstance(options.cv, int | list):
        return plan_cv(data, options.cv, options.random_state)
    if data.eval_sets:
        return ValidationPlan.whole(data.target, "the last eval_set")
    if not options.resolved().early_stopping_rounds:
        return ValidationPlan.whole(data.target, scores_training_rows=options.eval_metric is not None)
    share = value_or(options.validation_fraction, DECLARED["validation_fraction"]["plain"])
    plan = plan_folds(data, 1, share, options.random_state)
    if not plan.folds:
        raise ValueError(
            f"validation_fraction={share} of these {data.target.rows.n_global_rows:,} rows leaves "
            "none to evaluate on or none to train on: change it, or pass an eval_set"
        )
    return replace(plan, is_refitted=data.time is not None)


@dataclass(frozen=True, eq=False)
class PlainRecipe:
    """Trains one `TreeLearner` for up to `n_estimators` rounds, perhaps starting from an `earlier` model."""

    data: TrainingData
    options: Options
    plan: ValidationPlan
    planner: TimePlanner
    earlier: ModelData | None

    def choose_derivers(self) -> list[Deriver]:
        """Return the derivers of the columns in `text_features`, unless `derive_features` is on.

        In that case return the automatic mode's derivers: for "all", with arithmetic and directions of numeric columns.
        """
        data, options = self.data, self.options
        if options.derive_features in (True, "all"):
            training, max_count = self.plan.folds[0].training, EFFORTS["balanced"].max_combinations
            choice = choose_features(
                data, training, options.random_state, self.planner, max_count, lambda: options.derive_features == "all"
            )
            return choice.derivers(data, self._text_effort(text_columns(data)))
        named = find_columns(options.text_features, data.schema.n_columns, data.schema.names, "text_features")
        columns = sorted(set(named))
        effort = self._text_effort(columns)
        return coordinate_derivers(data) + [text_deriver(data, index, effort) for index in columns]

    @property
    def fixed_params(self) -> BoosterParams:
        """The options, with their fixed defaults."""
        return self.options.resolved()

    def train(self, features: TrainingFeatures, context: FitContext) -> tuple[FitResult, Validated | None]:
        """Grow the trees on the folds and, if the plan says so, again on all rows."""
        data, plan = self.data, self.plan
        hidden, derive_features = (
            hidden_features(features, FeatureView(oblique=True, coordinates=True)),
            self.options.plain().derive_features,
        )
        config = TreeConfig(self.fixed_params, hidden, derive_features=derive_features)
        folds, sets = BinnedFolds.of(features, plan, config), EvaluationSets.of(data, plan)

        trainer = self._start(config, folds, sets, context)
        self._run(trainer, context)
        validated = _validated(trainer.evaluation) if sets.held_out or data.eval_sets else None
        held_out = sets.held_out.gather(trainer.evaluation.best_scores) if sets.held_out else None
        trained, refit_plans = self._trained(trainer), trainer.refit_plans() if plan.is_refitted else []
        del trainer  # frees its scores and histograms, which would otherwise raise the peak of what follows

        if plan.is_refitted:
            (bag,) = refit([refit_plans], context, trained.pruned_model, is_forecast=plan.is_forecast)
            trained = replace(trained, part=bag[0]) if bag else trained
        model = trained.model()
        if isinstance(data.loss, SurvivalLoss):
            scores = training_scores(model, data.target, folds.binned[0].matrix)
            model = replace(model, hazard_curve=data.loss.hazard_curve(data.target, scores))
        if isinstance(trained.part, TrendPart):
            model = replace(model, horizon=find_horizon(data, plan, trained.part.lines.time))
        return FitResult(model.pruned(), held_out), validated

    def _start(self, config: TreeConfig, folds: BinnedFolds, sets: EvaluationSets, context: FitContext) -> TreeLearner:
        """Return the trees' learner. If `learners` asks for a trend, they start from one."""
        if not self.options.asks_for("trend"):
            return TreeLearner(config, folds, sets, context)
        time = Kinds.of(self.data, self.options).time
        assert time is not None
        if self.earlier:
            raise ValueError('init_model cannot go on with a trend, which is fitted anew: take "trend" off learners')
        return TrendLearner(
            TrendConfig(find_series(self.data, time), MIDDLING, widens=False), config, folds, sets, context
        )

    def _text_effort(self, columns: list[int]) -> TextEffort:
        return choose_text_effort(self.data, columns, count_fits(self.data, self.plan.folds), self.plan, self.planner)

    def _run(self, trainer: TreeLearner, context: FitContext) -> None:
        """Run the trainer to its last round, or until early stopping, the time budget or a callback ends it.

        It starts from the trees of `earlier`, if there is one, and ends with at least one round.
        """
        if self.earlier:
            check_continuable(self.earlier, self.data, self.plan, trainer.params)
            trainer.resume(self.earlier.forest, self.earlier.record.history)
        status = PhaseStatus(
            snapshot=lambda: self._trained(trainer).pruned_model,
            share_done=lambda: share_raced(trainer.n_rounds, 1),
            training_score=partial(_training_score, trainer),
            rounds_before=trainer.n_rounds,
        )
        context.advance({trainer: trainer.max_rounds}, self.planner.leader_deadline(self.plan), status)
        if not trainer.n_rounds:
            context.train_first_round(trainer, status)

    def _trained(self, trainer: TreeLearner) -> "_Trained":
        """Return what the trainer has learned on its first fold, up to its best round so far."""
        evaluation, validation = trainer.evaluation, None
        if evaluation.is_validating:
            metric = self.data.metrics[0].name
            validation = ValidationResult(metric, evaluation.best_value, self.plan.method, trainer.best_round)
        return _Trained(trainer.folds.features, trainer.params, trainer.parts()[0], evaluation.history, validation)


@dataclass(frozen=True, eq=False)
class _Trained:
    """All that a plain fit's model is made from, without the trainer. It is cheap to make after every round."""

    features: TrainingFeatures
    params: BoosterParams
    part: Part
    history: History
    validation: ValidationResult | None

    def model(self) -> ModelData:
        parts: list[Part] = [self.part.trees, self.part] if isinstance(self.part, TrendPart) else [self.part]
        record = replace(
            self.features.record,
            rounds=self.part.n_rounds,
            seed=self.params.random_state,
            sequences=[self.params.settings()],
            members=[MemberRecord(**part.entry()) for part in parts],  # type: ignore[arg-type]
            history=self.history,
            validation=self.validation,
        )
        return assemble(self.features, [(self.part, 1.0)], record)

    def pruned_model(self) -> ModelData:
        return self.model().pruned()


def _validated(evaluation: Evaluation) -> Validated:
    target, last = evaluation.sets.validation_target, evaluation.latest_scores
    return Validated(target, evaluation.best_scores, last) if evaluation.stops_early else Validated(target, last, None)


def _training_score(trainer: TreeLearner) -> str:
    """Return the first metric on the training rows, as text for the progress bar; "" if it cannot be computed."""
    booster, metric = trainer.boosters[0], trainer.evaluation.sets.metrics[0]
    if trainer.clock.comm.size > 1:  # only one worker draws the bar, and it cannot sum over all rows alone
        return ""
    try:
        return f"train {metric.name}={metric.score(booster.target, booster.scores()):.5g}"
    except NotImplementedError:  # a user's loss that defines only its gradients
        return ""
