"""Keeping a few extreme rows from ruling a fit: the criterion to stop and blend on, and fences for least squares."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost._kernels import gradients as kernels
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.losses import Gaussian, Poisson
from fastboost.losses.base import CompiledLoss

MAX_ROW_DEVIANCE = 300  # A row's deviance counts for at most this many times a typical row's.
MIN_EFFECTIVE_ROWS = 100  # Validation weights that leave fewer effective rows are capped.
CAPPED_SHARE = 0.02  # The weights of this share of the validation rows, the heaviest, are then capped.
MIN_LOG_LOSS = 1e-4
FENCE_TAIL = 0.1  # A group's bulk leaves out this share of its rows at each end.
FENCE_REACH = 2.0  # A fence lies beyond the bulk by this many times its width.


def loss_floor(data: TrainingData) -> float:
    """Return the validation loss below which training has nothing left to learn; -infinity if there is none.

    Where the classes can be separated, as by a leaked target, the log loss would fall for thousands of rounds.
    """
    is_log_loss = data.metrics[0].name == "log_loss" and not data.metrics[0].is_function
    return MIN_LOG_LOSS if is_log_loss or data.tuning.stops_on_loss else -math.inf


def robust_criterion(data: TrainingData, target: Target) -> Callable[[np.ndarray], float] | None:
    """Return a loss of raw scores of the validation `target`, or None if the first metric serves as it is."""
    metric, capped = data.metrics[0], _with_capped_weights(target)
    if metric.is_function:
        return None
    if metric.name == data.loss.metric and isinstance(data.loss, Poisson):
        return partial(_capped_poisson_loss, capped)
    if metric.name == data.loss.metric and isinstance(data.loss, Gaussian):
        return partial(_spread_and_error, data.loss, capped)
    return None if capped is target else lambda raw: metric.as_loss(metric.score(capped, raw))


def tie_break(data: TrainingData, target: Target) -> Callable[[np.ndarray], float] | None:
    """Return a share of the log loss to add to a classifier's AUC, accuracy or the like; None for any other metric.

    Such a metric may peak by chance after a few rounds, when the probabilities have hardly left the classes' shares.
    The share falls with the number of rows, as the metric's noise does.
    """
    loss = data.loss
    if not (target.n_classes and isinstance(loss, CompiledLoss) and data.metrics[0].higher_is_better):
        return None
    constant = loss.mean(target, target.start_scores(loss.baseline(data.target)))
    scale = max(constant, MIN_LOG_LOSS) * math.sqrt(target.rows.unweighted().total_weight)
    return lambda raw: max(loss.mean(target, raw), MIN_LOG_LOSS) / scale


def _with_capped_weights(target: Target) -> Target:
    """Return `target` with its largest weights capped if a handful of rows carry most of the weight; or else itself."""
    rows = target.rows
    if rows.weights is None or target.queries or target.n_classes:  # A heavy class is meant to dominate.
        return target
    heaviest = rows.comm.max(rows.weights.max(initial=0))
    # This is Kish's effective sample size.
    n_effective = rows.total_weight / heaviest / rows.mean(rows.weights / heaviest)
    if n_effective >= min(MIN_EFFECTIVE_ROWS, rows.n_global_rows / 10):
        return target
    cap = rows.unweighted().quantile(rows.weights, 1 - CAPPED_SHARE)
    return target.weighted(np.minimum(rows.weights, cap))


def _capped_poisson_loss(target: Target, raw: np.ndarray) -> float:
    """Return the mean Poisson loss, summed over outputs, with each row's capped at `MAX_ROW_DEVIANCE` typical rows'.

    Without the cap, one large count on the wrong side of a split costs more than all the small rates gain, and training
    stops while those rates are still far too high.
    """
    means = []
    for output, (y, scores) in enumerate(zip(target.y, raw, strict=True)):
        if not (rows := target.rows_of(output)).total_weight:
            continue
        losses = kernels.losses(Poisson.formula, 0, y, scores[None])[0].clip(0)
        typical = rows.mean(np.sqrt(losses)) ** 2
        means.append(rows.mean(np.minimum(losses, MAX_ROW_DEVIANCE * typical)))
    return math.fsum(means)


def _spread_and_error(loss: Gaussian, target: Target, raw: np.ndarray) -> float:
    """Return the geometric mean of the typical calibrated spread and the RMSE of the predicted means.

    The spread alone is equivalent to the Gaussian loss, which stops improving while the mean still has much to learn.
    """
    spread = kernels.exps(np.array([target.rows.mean(raw[1]) + loss.best_spread_shift(target, raw)]))[0]
    return math.sqrt(spread * math.sqrt(target.rows.mean((target.y[0] - raw[0]) ** 2)))


def within_fences(values: np.ndarray, rows: WeightedRows, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return `values` with wild ones, such as typing errors, clipped to far outside the bulk of their group.

    `groups` is each row's, as int32. A group whose bulk is one value, as with counts of mostly 0, is not clipped.
    """
    values = np.ascontiguousarray(values)
    low, high = (rows.group_quantiles(values, level, groups, n_groups) for level in (FENCE_TAIL, 1 - FENCE_TAIL))
    reach = np.where(high > low, FENCE_REACH * (high - low), np.inf)
    return values.clip((low - reach)[groups], (high + reach)[groups])
