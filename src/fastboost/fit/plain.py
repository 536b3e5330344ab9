"""A plain fit: one sequence of trees, with the options as they were given."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from fastboost._core.options import DECLARED, Options, value_or
from fastboost.boosting.evaluation import EvaluationSets, Validated
from fastboost.boosting.training_data import TrainingData
from fastboost.features.base import Deriver
from fastboost.features.text.scores import TextDeriver, TextEffort
from fastboost.fit.clock import Deadline
from fastboost.fit.features import TrainingFeatures, choose_text_effort, coordinate_derivers
from fastboost.fit.folds import ValidationPlan, plan_folds, requested_plan
from fastboost.fit.inputs import FitRequest, named_columns, read_training_data
from fastboost.fit.learner import Piece
from fastboost.fit.refit import refit
from fastboost.fit.resume import check_continuable
from fastboost.fit.steps import Trained, assemble, find_horizon, prepare_features, score_training_rows
from fastboost.fit.supervisor import LazyModel, Supervisor
from fastboost.fit.trees import BinnedFolds, TreeConfig, TreeLearner
from fastboost.model.model_data import ModelData
from fastboost.model.record import MemberRecord, ValidationResult

MIN_ROW_HESSIAN, MAX_ROW_HESSIAN = 0.1, 10  # Beyond these, the default penalties are scaled with a row's Hessian.


def train_plain(request: FitRequest) -> Trained:
    """Read the data, and train on it."""
    return PlainFit(request, read_training_data(request)).train()


class PlainFit:
    """Trains one `TreeLearner` for up to `n_estimators` rounds, perhaps going on from an earlier model."""

    time_column: int | None = None

    def __init__(self, request: FitRequest, data: TrainingData) -> None:
        self.data, self.clock = data, request.clock_for(data)
        self.options = request.options.filled(min_samples_leaf=data.loss.min_leaf_rows(data.target))
        self.plan = requested_plan(data, self.options) or _plan_folds(data, self.options)
        self.params = _with_fitting_penalties(self.options, data).resolved()

    def train(self) -> Trained:
        """Grow the trees on the folds and, if the plan says so, again on all rows."""
        data, plan = self.data, self.plan
        features = prepare_features(data, plan, self.choose_derivers)
        config = TreeConfig(self.params, tuple(self.hidden_features(features)), self.options.plain().derive_features)
        with Supervisor(self.options, self.clock, 1) as supervisor:
            folds, sets = BinnedFolds.of(features, plan, config), plan.evaluation_sets(data)
            learner = self.start_learner(config, folds, sets)
            self._run(learner, supervisor)
            piece: Piece = learner.pieces()[0]
            evaluation, assembled = learner.evaluation, self._assembler(learner)
            refit_plans = learner.refit_plans() if plan.is_refitted else []
            del learner  # This frees its scores and histograms, which would raise the peak of what follows.
            if plan.is_refitted:
                (bag,) = refit(
                    [refit_plans], supervisor, lambda: assembled(piece).pruned(), is_forecast=plan.is_forecast
                )
                piece = bag[0] if bag else piece
        model = replace(assembled(piece), horizon=find_horizon(data, plan, self.time_column))
        validated = None
        if sets.held_out or data.eval_sets:
            last = evaluation.latest_scores
            scores = (evaluation.best_scores, last) if evaluation.stops_early else (last, None)
            validated = Validated(sets.validation_target, *scores)
        return Trained(model, data, validated, sets.held_out, partial(score_training_rows, model, folds))

    def choose_derivers(self) -> list[Deriver]:
        """Return the derivers of the columns of vectors, and of those in `text_features`."""
        data, schema, rows = self.data, self.data.schema, self.data.target.rows
        texts = sorted(set(named_columns(self.options, "text_features", schema)).difference(data.ignored))
        effort = self.text_effort(texts)
        scores = [TextDeriver(data.encoded, index, schema, rows, data.is_original, effort) for index in texts]
        return [*coordinate_derivers(data), *scores]

    def text_effort(self, columns: Sequence[int]) -> TextEffort:
        """Return the effort that the time budget allows the scores of these text columns."""
        n_fits = 1 if self.plan.is_whole else 1 + len(self.plan.folds)
        return choose_text_effort(self.data, columns, n_fits, self.clock.extended_deadline(self.plan))

    def hidden_features(self, features: TrainingFeatures) -> Collection[int]:
        """Return the features that the trees may not split on."""
        return self.data.ignored

    def start_learner(self, config: TreeConfig, folds: BinnedFolds, sets: EvaluationSets) -> TreeLearner:
        """Return the learner that grows the trees."""
        return TreeLearner(config, folds, sets, self.clock)

    def members(self, piece: Piece) -> list[MemberRecord]:
        """Return what the model's record says that it is made of."""
        return [piece.entry()]

    def _run(self, learner: TreeLearner, supervisor: Supervisor) -> None:
        """Train to the last round, or until early stopping, the time budget or a callback ends it."""

        def snapshot() -> LazyModel:
            assembled, piece = self._assembler(learner), learner.pieces()[0]
            return lambda: assembled(piece).pruned()

        if earlier := self.data.earlier:
            check_continuable(earlier, self.data, self.plan, self.params)
            learner.resume(earlier)
            supervisor.n_rounds = learner.n_rounds
        supervisor.advance({learner: learner.max_rounds}, self.clock.extended_deadline(self.plan), snapshot)
        if not learner.n_rounds:  # A fit whose budget ran out at once must still have a model.
            supervisor.advance({learner: 1}, Deadline(self.clock), snapshot)

    def _assembler(self, learner: TreeLearner) -> Callable[[Piece], ModelData]:
        """Return a function that makes a piece into a model, whose record has the learner's validation so far."""
        features, evaluation, validation = learner.folds.features, learner.evaluation, None
        if evaluation.is_validating:
            metric = self.data.metrics[0].name
            validation = ValidationResult(metric, evaluation.best_value, self.plan.method, learner.best_round)

        def assembled(piece: Piece) -> ModelData:
            record = replace(
                features.record,
                rounds=piece.n_rounds,
                seed=self.params.random_state,
                sequences=[self.params.settings()],
                members=self.members(piece),
                history=evaluation.history,
                validation=validation,
            )
            return assemble(features, [(piece, 1.0)], record)

        return assembled


def _plan_folds(data: TrainingData, options: Options) -> ValidationPlan:
    """Return the plan without `cv` or an `eval_set`. Early stopping holds out rows, and with `time` a refit follows."""
    if not options.resolved().early_stopping_rounds:
        return replace(ValidationPlan.whole(data.target), scores_training_rows=options.eval_metric is not None)
    share = value_or(options.validation_fraction, DECLARED["validation_fraction"].plain)
    plan = plan_folds(data, 1, share, options.random_state)
    if not plan.folds:
        raise ValueError(
            f"validation_fraction={share} of these {data.target.rows.n_global_rows:,} rows leaves "
            "none to evaluate on or none to train on: change it, or pass an eval_set"
        )
    return replace(plan, is_refitted=data.time is not None)


def _with_fitting_penalties(options: Options, data: TrainingData) -> Options:
    """Return `options` with the penalties that the user left unset scaled, if the rows' Hessians are far from 1.

    The fixed defaults assume about 1 for a row, and would swamp weights that sum to 1, or a rate per second. Whole
    weights count as repeated rows.
    """
    loss, target, rows, defaults = data.loss, data.target, data.target.rows, Options().plain()
    size = 1.0 if rows.repeats else rows.total_weight / rows.count_where(rows.has_weight)
    if size > MAX_ROW_HESSIAN:  # A few huge weights must not swamp the other rows.
        size = min(size, 2 * rows.unweighted().quantile(rows.dense_weights, 0.5))
    if not (data.is_first_order or loss.constant_hessian or loss.has_fading_hessians):
        size *= loss.penalty_unit(target, loss.gradients_at_baseline(target)[1])
    if MIN_ROW_HESSIAN <= size <= MAX_ROW_HESSIAN:
        return options
    return options.filled(**{name: size * getattr(defaults, name) for name in ("reg_lambda", "min_child_weight")})
