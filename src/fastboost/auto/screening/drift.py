"""Screening a forecast for how far its target drifts, and for times that are stray or unusual.

Drift and an unusual end show in the errors of a trial fit that knows the other columns and the seasons, but no time.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import TINY, RowSample, rank_shares
from fastboost._kernels import sampling
from fastboost.auto.screening.relatives import MAX_COLUMNS, MAX_ROWS, Trial, agreement, trial_targets
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import EncodedRows
from fastboost.data.target import Target
from fastboost.features.formulas import MIN_SEASONAL_SECONDS, Calendar

N_PERIODS = 12  # Drift is measured between so many periods.
STEADY_DRIFT = 0.02  # With less, a forecast is much like any other fit.
MIN_DRIFT = 0.15  # With more, the held-out rows are as few as their periods, and prove little either way.
MIN_TIMES = 24  # With fewer, no end can be called unusual.
MAX_SHARE = 0.02  # At most this share of the times is left out, or else the last one. A longer change is a new level.
N_WIDTHS = 40
STRAY_SHARE = 0.01  # This share of the rows at either end may be stray.
STRAY_GAP = 0.2  # A stray time lies beyond the others by this share of their span.
MIN_JUMP = 2.0  # The end must jump this many times as far as all but a twentieth of the earlier times did.


def without_stray_times(data: TrainingData) -> TrainingData:
    """Return a forecast's `data` without the few rows whose time is far from all others, as a typo or 2099-12-31 is."""
    rows, times = data.target.rows.unweighted(), data.time
    if times is None or rows.total_weight < 2 * MIN_TIMES:
        return data
    share = max(STRAY_SHARE, 1.5 / rows.total_weight)
    first, last = rows.quantile(times, share), rows.quantile(times, 1 - share)
    is_near = np.abs(times - (first + last) / 2) <= (0.5 + STRAY_GAP) * (last - first)
    return _only(data, is_near) if first < last and rows.count_where(rows.has_weight & ~is_near) else data


def _only(data: TrainingData, is_kept: np.ndarray) -> TrainingData:
    """Return `data.only(is_kept)`, unless a class or all that varies in a target would be lost."""

    def count_values(target: Target) -> int:
        y, comm = target.y[:, target.rows.has_weight], target.rows.comm
        if target.n_classes > 2:
            return int(np.count_nonzero(comm.sum(np.bincount(y[0].astype(np.intp), minlength=target.n_classes))))
        return sum(low < high for low, high in map(comm.range, y))

    kept = data.only(is_kept)
    return kept if count_values(kept.target) == count_values(data.target) else data


def with_drift(data: TrainingData, seed: int) -> TrainingData:
    """Return a forecast's `data` with its `drift`, and without stray times or an unusual end.

    The end may be a holiday, or a day that is not fully booked yet. Trees would isolate it, and carry it forward.
    """
    if (times := data.time) is None or data.target.queries:
        return data
    data = without_stray_times(data)
    rows, key = data.target.rows, key_for(seed, Purpose.RELATIVES)
    sample = rows.sample(MAX_ROWS, key)
    distinct, steps = np.unique(sample.of(times), return_inverse=True)
    if len(distinct) < 2:
        return data
    longest, trial = max(int(MAX_SHARE * len(distinct)), 1), _timeless_trial(data, sample, steps)
    # The last times are never trained on, and each of the others is predicted from other times too.
    is_first, is_early = (steps % 2 == 1) ^ (sampling.uniforms(key, steps // 2) < 0.5), steps < len(distinct) - longest
    sides = [is_early & each if np.any(is_early & each) else is_early for each in (~is_first, is_first)]
    errors = np.where(is_first, *map(trial.errors, sides))
    periods = (rank_shares(steps) * N_PERIODS).astype(np.intp)
    data = replace(data, drift=max(agreement(errors, periods)[0], 0))
    if len(distinct) < MIN_TIMES or data.target.kind == "durations":
        return data
    widths = np.unique(np.linspace(1, longest, N_WIDTHS).astype(int)).tolist()
    oddness = {width: _oddness(errors, steps, width) for width in widths}
    width = max(oddness, key=oddness.__getitem__)
    return _only(data, times <= distinct[-width - 1]) if oddness[width] > MIN_JUMP else data


def _timeless_trial(data: TrainingData, sample: RowSample, times: np.ndarray) -> Trial:
    column, candidates = data.time_column, data.usable[:MAX_COLUMNS]
    in_order = data.table_of(sample, candidates)[0][times.argsort()]
    # A column that rises just when the time does is the time in another unit.
    is_time = np.all((in_order[1:] > in_order[:-1]) == (np.diff(np.sort(times)) > 0)[:, None], axis=0)
    table, levels = data.table_of(sample, [index for index in compress(candidates, ~is_time) if index != column])
    seasons = np.zeros((1, len(table)))
    if column is not None and data.schema[column].kind == "datetime":
        instants = sample.of(data.column(column))
        parts = ("hour", "weekday", "month")[: 2 + int(np.ptp(instants) >= MIN_SEASONAL_SECONDS)]
        seasons = replace(Calendar.of(0, data.schema[column]), parts=parts).compute(EncodedRows(instants[:, None]))
    y = trial_targets(data, sample)
    y = y - y.mean(axis=1, keepdims=True)
    y = y / np.abs(y).mean(axis=1, keepdims=True).clip(TINY)
    return Trial(np.hstack([table, seasons.T]), levels, y, data.target.rows.n_threads)


def _oddness(errors: np.ndarray, steps: np.ndarray, width: int) -> float:
    """Compare the jump of the mean `errors` at the last `width` times with such jumps in the latter half of them."""
    totals = np.array([np.append(0, np.bincount(steps, each).cumsum()) for each in (np.ones(len(steps)), *errors)])
    shared = max(agreement(errors, steps)[0], 0)
    ends = np.arange(max(totals.shape[1] // 2, 4 * width), totals.shape[1])
    own, before = totals[:, ends] - totals[:, ends - width], totals[:, ends - width] - totals[:, ends - 4 * width]
    variances = shared + (1 - shared) / own[0]  # The mean of few rows jumps further by chance.
    jumps = np.sqrt(np.sum((own[1:] / own[0] - before[1:] / before[0]) ** 2, axis=0) / variances)
    return float(jumps[-1] / max(np.sort(jumps[:-width])[int(0.95 * (len(jumps) - width))], 1e-3))
