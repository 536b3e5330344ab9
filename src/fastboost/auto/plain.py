"""The recipe of a plain fit: one sequence of trees, with the options as they were given."""

from dataclasses import replace
from functools import partial

from fastboost._core.options import DECLARED, Options, value_or
from fastboost._core.params import BoosterParams
from fastboost._core.warn import warn
from fastboost.auto import presets
from fastboost.auto.blend import Member, Weighing
from fastboost.auto.candidates import Candidate
from fastboost.auto.context import FitContext
from fastboost.auto.features import choose_derivers, find_combinations, hidden_features
from fastboost.auto.race import Lineup
from fastboost.auto.refit import Refit
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.hessian_scale import penalty_unit
from fastboost.boosting.stopping import Clock, Deadline
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.folds import plan_cv, plan_folds
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.schema.selection import find_columns
from fastboost.data.target import Target
from fastboost.features.base import Deriver
from fastboost.features.text.scores import TextDeriver
from fastboost.losses.objective import Objective


class PlainRecipe:
    """Trains up to `n_estimators` rounds. Rows are held out for `cv`, or for early stopping without an `eval_set`."""

    def __init__(self, data: TrainingData, options: Options, clock: Clock) -> None:
        self.data, self.options, self.clock, self.params = data, options, clock, options.resolved()
        self.plan = _plain_plan(data, options)
        _warn_if_swamped(data.loss, self.plan.folds[0].training, self.params)

    def derivers(self) -> list[Deriver]:
        """Return those of every kind if `derive_features` is on, and else those of `text_features` alone."""
        data, options = self.data, self.options
        if options.derive_features is not True:
            named = find_columns(options.text_features, data.schema.n_columns, data.schema.names, "text_features")
            return [TextDeriver(data.encoded, index, data.target.rows) for index in sorted(set(named))]
        max_count, deadline = presets.EFFORTS["balanced"].max_combinations, Deadline(self.clock, presets.SCREEN_BUDGET)
        return choose_derivers(
            data, find_combinations(data, self.plan.folds[0].training, max_count, options.random_state, deadline)
        )

    def lineup(self, features: TrainingFeatures, context: FitContext) -> Lineup:
        """Return the one candidate, on the planned folds."""
        candidate = Candidate(self.params, hidden=hidden_features(features, presets.ALONE))
        return Lineup(features, self.plan, [candidate], Weighing())

    def refit(self, member: Member) -> Refit:
        """Return the same parameters, for the rounds that validation chose."""
        return Refit(replace(self.params, n_estimators=member.n_rounds, early_stopping_rounds=None))


def _plain_plan(data: TrainingData, options: Options) -> ValidationPlan:
    if isinstance(options.cv, int | list):
        return plan_cv(data, options.cv, options.random_state)
    if data.eval_sets or not options.resolved().early_stopping_rounds:
        return ValidationPlan.whole(
            data.target, "the last eval_set", scores_training_rows=options.eval_metric is not None
        )
    share = value_or(options.validation_fraction, DECLARED["validation_fraction"]["plain"])
    plan = plan_folds(data, 1, share, options.random_state)
    if not plan.folds:
        raise ValueError(
            f"validation_fraction={share} of these {data.target.rows.n_global_rows:,} rows leaves "
            "none to evaluate on or none to train on: change it, or pass an eval_set"
        )
    return replace(plan, is_refitted=data.time is not None)


def _warn_if_swamped(loss: Objective, target: Target, params: BoosterParams) -> None:
    rows, unit = target.rows, 1.0
    weight = 1.0 if rows.repeats else rows.total_weight / rows.n_global_rows
    if params.update == "newton" and not (loss.constant_hessian or loss.has_fading_hessians):
        unit = penalty_unit(loss, target, loss.gradients_at_baseline(target)[1])
    name = max("reg_lambda", "min_child_weight", key=partial(getattr, params))
    if weight * unit < 0.05 and rows.total_weight * unit <= 200 * getattr(params, name):
        cause, cure = ("sample_weight", "the weights to average 1") if weight < unit else ("Hessian", "y up")
        warn(
            f"a row's {cause} averages {min(weight, unit):.3g}, so {name}={getattr(params, name)} swamps it: "
            f"lower that, or scale {cure}"
        )
