"""Fitting a level and a slope to each series, by weighted least squares in which recent rows count most.

A slope is kept only as far as it has held throughout the history, so that a step or a random walk is no growth.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastboost._core.rows import TINY, WeightedRows
from fastboost._kernels import gradients as kernels
from fastboost.auto.criterion import within_fences
from fastboost.auto.trend.series import Series
from fastboost.data.target import Target
from fastboost.features.formulas import MIN_SEASONAL_SECONDS
from fastboost.losses.base import Loss
from fastboost.model.terms import Lines

SLOPE_PRIOR = 0.3  # A series' slope is shrunk toward the shared one with this weight, where a typical series has 1.
LEVEL_PRIOR = 0.001  # Its level is shrunk likewise.
N_BLOCKS = 8  # A slope is compared with those between so many consecutive stretches of the history.
WINDOW = 4  # Those reach back to the rows that weigh e^-4, and the first has all earlier rows too.
LEVEL_RECENCY = 25  # A level follows the rows that weigh most at this `recency`, as far as they are not noise.
NEWTON_STEPS = 8  # Lines under a log link are fitted in so many steps.
MAX_NEWTON_STEP = 3.0


@dataclass(frozen=True, kw_only=True)
class TrendStyle:
    """How far back a trend looks, and how far ahead it trusts its slope."""

    name: str
    recency: float  # A row's weight in the slopes is e^(recency * age), and the first row's age is -1.
    damping: float  # `Lines` describes it.


def fit_lines(
    series: Series, target: Target, loss: Loss, style: TrendStyle, slope_bounds: np.ndarray | None = None
) -> Lines:
    """Return the lines of the rows of positive weight in `target`, less their common level.

    They are on the scale of the raw scores. A loss without Hessians is fitted by least squares. `slope_bounds` has
    the least and the greatest slopes for one unit of time, as (outputs, 2, series + 1).
    """
    start, end = target.rows.comm.range(series.times[target.rows.has_weight])
    scale = 1 / (end - start) if end - start > 1e-300 else 1.0
    ages = ((series.times - end) * scale).clip(-1, 0)
    if end - start < MIN_SEASONAL_SECONDS:
        series = replace(series, months=None)
    limits = np.tile([-np.inf, np.inf], (loss.n_outputs(target), 1)) if slope_bounds is None else slope_bounds / scale
    fits = [partial(_fit_output, series, ages, style, each) for each in limits]
    fence = partial(within_fences, rows=target.rows, groups=series.of_row, n_groups=len(series.keys))
    rows, starts = target.rows.scaled(kernels.exps(style.recency * ages)), target.start_scores(loss.baseline(target))
    if loss.constant_hessian:
        fitted = np.array([fit(rows, fence(each)) for fit, each in zip(fits, target.y - starts, strict=True)])
    else:  # This is iteratively reweighted least squares.
        fenced = replace(target, y=np.array(list(map(fence, target.y))), rows=rows)
        values, (gradients, hessians) = np.zeros_like(starts), np.empty((2, *starts.shape))
        fitted = np.zeros((len(starts), 2, len(series.keys) + 1))
        for _ in range(NEWTON_STEPS):
            loss.fill(fenced, starts + values, gradients, hessians)
            hessians = np.maximum(hessians, np.abs(gradients) / MAX_NEWTON_STEP).clip(1e-100)
            for output, (own, curvatures) in enumerate(zip(values, hessians, strict=True)):
                goals = own - gradients[output] / curvatures
                levels, slopes = fitted[output] = fits[output](rows.scaled(curvatures), goals)
                own[:] = levels[series.of_row] + slopes[series.of_row] * ages
    fitted[:, :, series.are_pooled] = fitted[:, :, -1:]
    levels, slopes = (np.ascontiguousarray(fitted[:, part]) for part in range(2))
    timing = float(end), float(scale), float(style.damping), target.rows.mean(ages)
    keying = series.time, series.columns, series.radices, series.keys
    return Lines(*keying, levels, slopes, np.zeros_like(levels), *timing)


def _fit_output(
    series: Series, ages: np.ndarray, style: TrendStyle, limits: np.ndarray, rows: WeightedRows, values: np.ndarray
) -> np.ndarray:
    """Return (2, series + 1): each series' level and slope for `values`, and last those of the shared line.

    A slope compares only rows of the same month, if there are months. Otherwise, with recent rows counting most, a
    history that ends in the high season would seem to rise. `limits` has the lower and upper slopes.
    """
    groups, count = series.of_row, len(series.keys)
    mean_ages, means, weights = _group_means(rows, ages, values, groups, count)
    cells, cell_ages, cell_means = groups, mean_ages, means
    if series.months is not None:
        cells = 12 * groups + series.months
        cell_ages, cell_means, _ = _group_means(rows, ages, values, cells, 12 * count)
    runs, rises = ages - cell_ages[cells], values - cell_means[cells]
    variances, covariances = (rows.group_totals(runs * each, groups, count)[0] for each in (runs, rises))
    variance = max(math.fsum(variances), 1e-12 * rows.total_weight)
    shared, prior = math.fsum(covariances) / variance, SLOPE_PRIOR * variance / np.count_nonzero(weights)
    slopes = (covariances + prior * shared) / (variances + prior)

    residuals = rises - slopes[groups] * runs
    places = 1 + ages * max(style.recency / WINDOW, 1)
    blocks = N_BLOCKS * groups + (N_BLOCKS * places).clip(0, N_BLOCKS - 1).astype(np.int32)
    by_block = np.array(_group_means(rows, ages, residuals, blocks, N_BLOCKS * count)).reshape(3, count, N_BLOCKS)
    common = (by_block[2] * by_block[:2]).sum(axis=1) / by_block[2].sum(axis=0).clip(TINY)
    own = _steadiness(slopes - shared, by_block[0], by_block[1] - common[1], by_block[2] > 0)
    own = (own + np.average(own, weights=weights)) / 2  # One series' history says little about itself.
    (kept,) = _steadiness(np.array([shared]), common[:1], common[1:], by_block[2].any(axis=0)[None])
    slopes = (kept * shared + np.append(own * (slopes - shared), 0)).clip(*limits)
    slopes, shared = slopes[:-1], slopes[-1]

    late = rows.scaled(kernels.exps((LEVEL_RECENCY - style.recency) * ages))
    _, shifts, late_weights = _group_means(late, ages, rises - slopes[groups] * runs, groups, count)
    noise = _group_means(rows, ages, (residuals - by_block[1].ravel()[blocks]) ** 2, groups, count)[1]
    noise *= late.group_totals(late.dense_weights, groups, count)[0] / (late_weights * late_weights).clip(TINY)
    means = means + shifts * max(1 - math.fsum(noise) / max(math.fsum(shifts * shifts), TINY), 0)

    shared_level = np.average(means, weights=weights) - shared * rows.mean(ages)
    prior = LEVEL_PRIOR * np.median(weights[weights > 0])
    levels = (weights * (means - slopes * mean_ages) + prior * shared_level) / (weights + prior)
    return np.array([np.append(levels, shared_level), np.append(slopes, shared)])


def _steadiness(slopes: np.ndarray, ages: np.ndarray, residuals: np.ndarray, has_rows: np.ndarray) -> np.ndarray:
    """Return the share of each of `slopes` to keep. The others are (slopes, blocks), the means in each block of time.

    A slope's variance is that of a random walk's drift, which is told from the steps between the blocks. Products of
    neighbouring steps count too, as in Newey and West's estimate: noise undoes its last step, and a cycle repeats it.
    """
    before = np.maximum.accumulate(np.where(has_rows, np.arange(N_BLOCKS), -1), axis=1)[:, :-1]
    is_step = has_rows[:, 1:] & (before >= 0)
    runs, rises = (is_step * (each[:, 1:] - np.take_along_axis(each, before, 1)) for each in (ages, residuals))
    n_steps, signal = is_step.sum(axis=1), (slopes * runs.sum(axis=1)) ** 2
    squares = (rises * rises).sum(axis=1) + (rises[:, 1:] * rises[:, :-1]).sum(axis=1)
    variances = squares * n_steps / (n_steps - 1).clip(1)
    return (n_steps > 1) * signal / (signal + variances).clip(TINY)


def _group_means(
    rows: WeightedRows, ages: np.ndarray, values: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean age, the mean value and the total weight of each of `count` groups. An empty one has zeros."""
    (age_sums, weights), (sums, _) = (rows.group_totals(each, groups, count) for each in (ages, values))
    divisors = np.where(weights, weights, 1)
    return age_sums / divisors, sums / divisors, weights
