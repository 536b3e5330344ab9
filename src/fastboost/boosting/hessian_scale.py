"""The size of one row's Hessian, which `reg_lambda` and `min_child_weight` are measured against."""

import numpy as np

from fastboost.data.target import Target
from fastboost.losses import Poisson, Tweedie
from fastboost.losses.objective import Objective

FADED_SHARE = 0.02  # of its first Hessian, that a well-predicted row keeps under a loss that `has_fading_hessians`


def penalty_unit(loss: Objective, target: Target, hessians: np.ndarray) -> float:
    """Return the factor, at most 1, that fits `reg_lambda` to a target in small units, such as a rate per second.

    It is the first output's weighted sum of `hessians`, taken at the baseline, over the weight of the rows whose target
    is not 0. It is 1 if there are no such rows, or if the loss `has_fading_hessians`, as for classes and ranks.
    """
    if loss.has_fading_hessians:  # classes and ranks have no units
        return 1.0
    nonzero_share = target.rows.mean((target.y[0] != 0).astype(np.float64))
    return min(target.rows.mean(hessians[0]) / nonzero_share, 1.0) if nonzero_share else 1.0


def typical_hessian(loss: Objective, target: Target, hessians: np.ndarray) -> float:
    """Estimate one row's Hessian late in a fit, to turn a row count into a cover.

    That is the first output's mean of `hessians`, taken at the baseline. It is scaled by `FADED_SHARE` if the loss
    `has_fading_hessians`, and for Poisson and Tweedie down to a row with a small positive target.
    """
    y, rows = target.y[0], target.rows
    mean = rows.mean(hessians[0])
    if loss.has_fading_hessians:
        return mean * FADED_SHARE
    if isinstance(loss, Poisson | Tweedie):
        # A row's Hessian grows with its predicted mean, and the rows with small means must be able to form leaves too.
        small = rows.weighted((y > 0) * (1.0 if rows.weights is None else rows.weights)).quantile(y, 0.1)
        return mean * min(1, small / rows.mean(y))
    return mean
