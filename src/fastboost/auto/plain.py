"""The recipe of a plain fit: one sequence of trees, with the options as they were given."""

from dataclasses import replace
from functools import partial

from fastboost._core.options import DECLARED, Options, value_or
from fastboost._core.params import BoosterParams
from fastboost._core.warn import warn
from fastboost.auto.blend import Member
from fastboost.auto.race import Candidate, FitContext
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.folds import plan_cv, plan_folds
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.target import Target
from fastboost.features.base import Deriver
from fastboost.losses.objective import Objective


class PlainRecipe:
    """Trains up to `n_estimators` rounds. Rows are held out only for early stopping without an `eval_set`."""

    effort: str | None = None
    n_picks = 1

    def __init__(self, data: TrainingData, options: Options) -> None:
        self.params = options.resolved()
        self.plan = _plain_plan(data, options)
        _warn_if_swamped(data.loss, self.plan.folds[0].training, self.params)

    def derivers(self) -> list[Deriver]:
        """Return none."""
        return []

    def candidates(self, features: TrainingFeatures, context: FitContext) -> list[Candidate]:
        """Return the one candidate."""
        return [Candidate(self.params)]

    def refit_params(self, member: Member) -> BoosterParams:
        """Return the same parameters, for the rounds that validation chose."""
        return replace(self.params, n_estimators=member.n_rounds, early_stopping_rounds=None)


def _plain_plan(data: TrainingData, options: Options) -> ValidationPlan:
    if data.eval_sets or not options.resolved().early_stopping_rounds:
        return ValidationPlan.whole(
            data.target, "the last eval_set", scores_training_rows=options.eval_metric is not None
        )
    if isinstance(options.cv, int | list):
        return plan_cv(data, options.cv, options.random_state)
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
    if params.update == "newton" and not (loss.constant_hessian or loss.negligible):
        unit = loss.hessian_unit(target, loss.gradients_at_baseline(target)[1])
    name = max("reg_lambda", "min_child_weight", key=partial(getattr, params))
    if weight * unit < 0.05 and rows.total_weight * unit <= 200 * getattr(params, name):
        cause, cure = ("sample_weight", "the weights to average 1") if weight < unit else ("Hessian", "y up")
        warn(
            f"a row's {cause} averages {min(weight, unit):.3g}, so {name}={getattr(params, name)} swamps it: "
            f"lower that, or scale {cure}"
        )
