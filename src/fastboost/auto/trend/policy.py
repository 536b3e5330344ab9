"""The automatic mode's policy for a forecast whose time is a column: who joins the trees, at what weight."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fastboost._core.rows import TINY
from fastboost.auto.blend import Blend, Standing
from fastboost.auto.presets import Effort
from fastboost.auto.trend.learner import TrendConfig
from fastboost.auto.trend.lines import TrendStyle
from fastboost.auto.trend.series import Series
from fastboost.boosting.evaluation import z_score_of_gain
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.links import EXP
from fastboost.losses import AbsoluteError, Gamma, Huber, Poisson, Quantile, SquaredError, Tweedie
from fastboost.losses.base import Loss

SCALE_FREE_LOSSES = (SquaredError, AbsoluteError, Quantile)  # These mean the same for log(y).
LOSSES = (*SCALE_FREE_LOSSES, Huber, Poisson, Gamma, Tweedie)

LOCAL = TrendStyle(name="local", recency=12, damping=1.5)
STEADY = TrendStyle(name="steady", recency=4, damping=0)
MIDDLING = TrendStyle(name="lightly damped", recency=6, damping=0.4)  # A lone trend has this style.

SHARPNESS = 8  # A member with a tenth more error than the best gets 1.1^-8 of its weight.
N_PERIODS, Z_PENALTY = 9, 0.4  # Its log weight also falls by this for each standard error, over so many periods.
TREES_PRIOR = 0.5  # The raced trees' weight counts this many times for each trend, since the trends are much alike.
MIN_RELATIVE_WEIGHT = 0.1  # A member with under this share of the heaviest one's weight is not worth its refit.


def obstacle_to_trend(data: TrainingData, time: int | None) -> str | None:
    """Return why no trend can be fitted, in words that follow "but"; or None. `time` is the column of the times."""
    if time is None:
        return "it needs time= in fit, with the same values in a column of X"
    if not isinstance(data.loss, LOSSES):
        return f'it is for regression, counts and quantiles, and not for loss="{data.loss.name}"'
    if data.schema.has_foreign_rules or data.schema.absent_is_missing:
        return "it cannot be added to this imported model"
    if data.target.known is not None:
        return "it cannot be fitted to a y with missing values"
    if data.constraints.direction[time] or data.constraints.has_groups:
        return "it could not keep interaction_constraints, or a monotone constraint on the time"
    return None


def choose_trends(data: TrainingData, series: Series, effort: Effort) -> list[TrendConfig]:
    """Return each style of trend, on the scale of the raw scores and, where it can be, on the log scale."""
    shifts = [None] if (shift := _log_shift(data)) is None else [None, shift]
    if not effort.has_all_trends:
        return [TrendConfig(series, MIDDLING, shifts[-1])]
    return [TrendConfig(series, style, shift) for style in (LOCAL, STEADY) for shift in shifts]


def _log_shift(data: TrainingData) -> float | None:
    """Return what to add to the target before its logarithm, or None if the log scale does not apply.

    That is 0 for a mean or a positive target. A quantile of one with zeros needs the least positive value.
    """
    target, rows = data.target, data.target.rows
    if not isinstance(data.loss, SCALE_FREE_LOSSES) or target.offset is not None:
        return None
    y = target.y[:, rows.has_weight]
    lowest, least_positive = (rows.comm.min(each.min(initial=np.inf)) for each in (y, y[y > 0]))
    if lowest < 0 or not all(rows.count_where(each > 0) for each in y):
        return None
    return 0.0 if lowest or not data.loss.has_line_search else float(least_positive)


def weigh_forecasters(
    trees: Blend, others: Sequence[Standing], loss: Loss, target: Target, times: np.ndarray
) -> np.ndarray:
    """Return the weights of the blend of `trees` and of each of `others`, from their losses on the held-out `target`.

    A weight falls as a power of the member's own error. A few periods are too few to fit weights by, as is done for
    shuffled rows: the best on them is often not the best on the next. It falls further for a member that is behind
    the best at nearly all `times`, since noise that nothing can predict makes all errors alike.
    """
    scores = [trees.scores, *(each.scores for each in others)]
    losses = np.array([loss.mean(target, each) for each in scores])
    errors = np.nan_to_num(losses, nan=np.inf).clip(TINY, 1e300)
    errors = errors if loss.has_line_search else np.sqrt(errors)
    ends = [target.rows.unweighted().quantile(times, number / N_PERIODS) for number in range(1, N_PERIODS)]
    best, periods = scores[errors.argmin()], np.searchsorted(ends, times)

    def lag(own: np.ndarray, rows: np.ndarray) -> float:
        return loss.mean(part := target.take(rows), own.take(rows, axis=1)) - loss.mean(part, best.take(rows, axis=1))

    z_scores = np.nan_to_num([z_score_of_gain(target, partial(lag, each), periods) for each in scores], posinf=0)
    weights = EXP.transform(SHARPNESS * EXP.inverse((errors.min() / errors).clip(TINY)) - Z_PENALTY * z_scores.clip(0))
    weights[0] *= max(TREES_PRIOR * len(others), 1)
    weights[weights < MIN_RELATIVE_WEIGHT * weights.max()] = 0
    return weights / math.fsum(weights)
