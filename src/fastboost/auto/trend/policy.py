"""The automatic mode's policy for a forecast whose time is a column: who joins the trees, at what weight."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastboost._core.rows import TINY
from fastboost.auto.blend import Blend, Standing
from fastboost.auto.presets import DETRENDED, Effort, Preset
from fastboost.auto.trend.learner import TrendConfig
from fastboost.auto.trend.lines import TrendStyle
from fastboost.auto.trend.series import Series
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.fit.folds import ValidationPlan
from fastboost.links import EXP
from fastboost.losses import AbsoluteError, Gamma, Huber, Poisson, Quantile, SquaredError, Tweedie
from fastboost.losses.base import Loss

SCALE_FREE_LOSSES = (SquaredError, AbsoluteError, Quantile)  # These mean the same for log(y).
LOSSES = (*SCALE_FREE_LOSSES, Huber, Poisson, Gamma, Tweedie)

LOCAL = TrendStyle(name="local", recency=20, damping=4, sees_time=True)
STEADY = TrendStyle(name="steady", recency=8, damping=0, sees_time=False)
MIDDLING = TrendStyle(name="lightly damped", recency=10, damping=0.5, sees_time=True)  # A lone trend has this style.

BREAK_ERROR = 2.5  # An error on the latest fold of this many times that on the others marks a break.
SHARPNESS = 10  # A member with a tenth more error than the best gets 1.1^-10 of its weight.
TREES_PRIOR = 0.35  # The raced trees' weight counts this many times for each trend, since the trends are much alike.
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
    if not effort.has_all_forecasters:
        return [TrendConfig(series, MIDDLING, shifts[-1])]
    return [TrendConfig(series, style, shift) for style in (LOCAL, STEADY) for shift in shifts]


def preset_for(trend: TrendConfig, data: TrainingData) -> Preset:
    """Return the preset of a trend's trees.

    Where they discount old rows, the last row weighs as many as `recency`. A robust loss's leaves must outweigh it.
    """
    if trend.style.sees_time or not data.loss.has_line_search:
        return DETRENDED
    return replace(DETRENDED, min_rows=min(2.5 * trend.style.recency, data.n_independent_rows / 10))


def has_late_break(
    standings: Sequence[Standing], data: TrainingData, plan: ValidationPlan, sets: EvaluationSets
) -> bool:
    """Return whether every member did far worse on the latest fold than on the others, as after a step in level.

    Validation cannot then tell who will have learned the new level, but only trees that see the time can.
    """
    if not plan.is_forecast or len(plan.folds) < 2 or not sets.held_out:
        return False
    is_latest = np.isin(sets.held_out.positions, plan.folds[0].held_out)
    parts = [np.flatnonzero(mask) for mask in (is_latest, ~is_latest)]
    latest, earlier = (
        min(data.loss.mean(sets.held_out.target.take(rows), each.scores.take(rows, axis=1)) for each in standings)
        for rows in parts
    )
    return latest > earlier * (BREAK_ERROR if data.loss.has_line_search else BREAK_ERROR * BREAK_ERROR)


def _log_shift(data: TrainingData) -> float | None:
    """Return what to add to the target before its logarithm, or None if the log scale does not apply.

    That is 0 for a positive target, and the least positive value, such as a count of 1, for one that has zeros.
    """
    target, rows = data.target, data.target.rows
    if not isinstance(data.loss, SCALE_FREE_LOSSES) or target.offset is not None:
        return None
    y = target.y[:, rows.has_weight]
    lowest, least_positive = (rows.comm.min(each.min(initial=np.inf)) for each in (y, y[y > 0]))
    if lowest < 0 or least_positive == np.inf:
        return None
    return 0.0 if lowest else float(least_positive)


def weigh_forecasters(trees: Blend, others: Sequence[Standing], loss: Loss, target: Target) -> np.ndarray:
    """Return the weights of the blend of `trees` and of each of `others`, from their losses on the held-out `target`.

    A weight falls as a power of the member's own error. A few periods are too few to fit weights by, as is done for
    shuffled rows: the best on them is often not the best on the next.
    """
    losses = np.array([loss.mean(target, each) for each in (trees.scores, *(each.scores for each in others))])
    errors = np.nan_to_num(losses, nan=np.inf).clip(TINY, 1e300)
    errors = errors if loss.has_line_search else np.sqrt(errors)
    weights = EXP.transform(SHARPNESS * EXP.inverse((errors.min() / errors).clip(TINY)))
    weights[0] *= max(TREES_PRIOR * (len(others) - 1), 1)
    for place, standing in enumerate(others, 1):  # Trees that cannot see the time miss any late change of level.
        if standing.pieces[0].learner == "trees" and errors[place] >= errors[0]:
            weights[place] = 0
    weights[weights < MIN_RELATIVE_WEIGHT * weights.max()] = 0
    return weights / math.fsum(weights)
