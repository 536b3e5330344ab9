"""Check whether regularisation is so large, next to the rows' Hessians, that trees learn nothing.

The check is for a plain fit, which is one with an integer `n_estimators`.
"""

from collections.abc import Iterator
from functools import partial

from fastboost.boosting.hessian_scale import penalty_unit
from fastboost.checks.evidence import Setup
from fastboost.warnings import PenaltyWarning

MAX_SMALL_HESSIAN = 0.05  # warn only below this mean weighted Hessian per row; the default penalties assume about 1
MIN_TOTAL_OVER_PENALTY = 200  # and only if the total Hessian is at most this many times the penalty


def check_penalties(setup: Setup) -> Iterator[PenaltyWarning]:
    """Warn if the total Hessian is small next to `reg_lambda` or `min_child_weight`, so that trees learn little.

    The cause is tiny sample weights, or a target in tiny units.
    """
    if (params := setup.fixed_params) is None:
        return
    loss, target = setup.data.loss, setup.plan.folds[0].training
    rows, unit = target.rows, 1.0
    weight = 1.0 if rows.repeats else rows.total_weight / rows.n_global_rows
    if params.update == "newton" and not (loss.constant_hessian or loss.has_fading_hessians):
        unit = penalty_unit(loss, target, loss.gradients_at_baseline(target)[1])
    name = max("reg_lambda", "min_child_weight", key=partial(getattr, params))
    penalty = getattr(params, name)
    if weight * unit < MAX_SMALL_HESSIAN and rows.total_weight * unit <= MIN_TOTAL_OVER_PENALTY * penalty:
        cause, cure = ("sample_weight", "the weights to average 1") if weight < unit else ("Hessian", "y up")
        yield PenaltyWarning(
            f"a row's {cause} averages {min(weight, unit):.3g}, so {name}={penalty} swamps it: "
            f"lower that, or scale {cure}"
        )
