"""Fitting a level and a slope to each series, by weighted least squares in which recent rows count most."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost._kernels import gradients as kernels
from fastboost.auto.fences import within_fences
from fastboost.auto.trend.series import Series
from fastboost.data.target import Target
from fastboost.losses.base import Loss
from fastboost.model.terms import Lines

SLOPE_PRIOR = 0.3  # A series' slope is shrunk toward the shared one with this weight, where a typical series has 1.
LEVEL_PRIOR = 0.001  # Its level is shrunk likewise.
MIN_SEASONAL_SECONDS = 1.5 * 365 * 86_400  # With a history this long, a slope compares each month with itself.
NEWTON_STEPS = 8  # Lines under a log link are fitted in so many steps.
MAX_NEWTON_STEP = 3.0


@dataclass(frozen=True, kw_only=True)
class TrendStyle:
    """How far back a trend looks, and how far ahead it trusts its slope."""

    name: str
    recency: float  # A row's weight in the lines is e^(recency * age), and the first row's age is -1.
    damping: float  # `Lines` describes it.
    # The trees split on the time, to absorb the lines' misfit of old rows. Or else they discount those.
    sees_time: bool


def fit_lines(
    series: Series, target: Target, loss: Loss, style: TrendStyle, max_slopes: np.ndarray | None = None
) -> Lines:
    """Return the lines of the rows of positive weight in `target`, less their common level.

    They are on the scale of the raw scores. A loss without Hessians is fitted by least squares. `max_slopes`, shaped
    like `Lines.slopes`, bounds their size for one unit of time.
    """
    start, end = target.rows.comm.range(series.times[target.rows.has_weight])
    scale = 1 / (end - start) if end - start > 1e-300 else 1.0
    ages = ((series.times - end) * scale).clip(-1, 0)
    if end - start < MIN_SEASONAL_SECONDS:
        series = replace(series, months=None)
    limits = np.full((loss.n_outputs(target), 1), np.inf) if max_slopes is None else max_slopes / scale
    recent = by_recency(target, ages, style.recency)
    fence = partial(within_fences, rows=target.rows, groups=series.of_row, n_groups=len(series.keys))
    if loss.constant_hessian:
        errors = zip(map(fence, target.y - target.start_scores(loss.baseline(target))), limits, strict=True)
        fitted = np.array([_fit_output(series, recent.rows, ages, *each) for each in errors])
    else:
        fitted = _fit_by_newton(series, replace(recent, y=np.array(list(map(fence, target.y)))), ages, loss, limits)
    fitted[:, :, series.are_pooled] = fitted[:, :, -1:]
    levels, slopes = (np.ascontiguousarray(fitted[:, part]) for part in range(2))
    timing = float(end), float(scale), float(style.damping), target.rows.mean(ages)
    return Lines(
        series.time, series.columns, series.radices, series.keys, levels, slopes, np.zeros_like(levels), *timing
    )


def by_recency(target: Target, ages: np.ndarray, recency: float) -> Target:
    """Return `target` with each weight times e^(recency * age), scaled to the same total. Ages are -1 to 0."""
    factors = kernels.exps(recency * ages.clip(-1, 0))
    factors /= target.rows.mean(factors)
    return replace(target, rows=target.rows.scaled(factors))


def _fit_by_newton(series: Series, target: Target, ages: np.ndarray, loss: Loss, limits: np.ndarray) -> np.ndarray:
    """Return (outputs, 2, series + 1), the levels and slopes, by iteratively reweighted least squares."""
    start = target.start_scores(loss.baseline(target))
    values, (gradients, hessians) = np.zeros_like(start), np.empty((2, *start.shape))
    fitted = np.zeros((len(start), 2, len(series.keys) + 1))
    for _ in range(NEWTON_STEPS):
        loss.fill(target, start + values, gradients, hessians)
        hessians = np.maximum(hessians, np.abs(gradients) / MAX_NEWTON_STEP).clip(1e-100)
        for output, (own, curvatures) in enumerate(zip(values, hessians, strict=True)):
            rows = target.rows.scaled(curvatures)
            goals = own - gradients[output] / curvatures
            levels, slopes = fitted[output] = _fit_output(series, rows, ages, goals, limits[output])
            own[:] = levels[series.of_row] + slopes[series.of_row] * ages
    return fitted


def _fit_output(
    series: Series, rows: WeightedRows, ages: np.ndarray, values: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Return (2, series + 1): each series' level and slope for `values`, and last those of the shared line.

    A slope compares only rows of the same month, if there are months. Otherwise, with recent rows counting most, a
    history that ends in the high season would seem to rise. `limits` bounds the slopes' sizes.
    """
    groups, count = series.of_row, len(series.keys)
    mean_ages, means, weights = _group_means(rows, ages, values, groups, count)
    cells, cell_ages, cell_means = groups, mean_ages, means
    if series.months is not None:
        cells = 12 * groups + series.months
        cell_ages, cell_means, _ = _group_means(rows, ages, values, cells, 12 * count)
    centred = ages - cell_ages[cells]
    products = centred * centred, centred * (values - cell_means[cells])
    variances, covariances = (rows.group_totals(each, groups, count)[0] for each in products)

    variance, covariance = (rows.total(each) for each in products)
    n_seen = np.count_nonzero(weights)
    shared_slope = covariance / variance if variance > 1e-12 * rows.total_weight else 0.0
    prior = SLOPE_PRIOR * max(variance, 1e-12 * rows.total_weight) / n_seen
    slopes = np.append((covariances + prior * shared_slope) / (variances + prior), shared_slope).clip(-limits, limits)
    slopes, shared_slope = slopes[:-1], slopes[-1]

    shared_level = rows.mean(values) - shared_slope * rows.mean(ages)
    prior = LEVEL_PRIOR * np.median(weights[weights > 0])
    levels = (weights * (means - slopes * mean_ages) + prior * shared_level) / (weights + prior)
    return np.array([np.append(levels, shared_level), np.append(slopes, shared_slope)])


def _group_means(
    rows: WeightedRows, ages: np.ndarray, values: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean age, the mean value and the total weight of each of `count` groups. An empty one has zeros."""
    (age_sums, weights), (sums, _) = (rows.group_totals(each, groups, count) for each in (ages, values))
    divisors = np.where(weights, weights, 1)
    return age_sums / divisors, sums / divisors, weights
