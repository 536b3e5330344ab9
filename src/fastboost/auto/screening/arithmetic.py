"""Screening for sums, differences, products and ratios of numeric columns that are worth deriving.

A small trial fit finds the most useful columns. A second one fits its residuals from arithmetic on pairs of those, and
the operations with the most gain are kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastboost._core.options import Options
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import feature_gains, trial_fit
from fastboost.data.matrix import EncodedRows, to_dense
from fastboost.data.target import Target
from fastboost.features.base import with_derived
from fastboost.features.formulas import Arithmetic
from fastboost.fit.features import sample_signal

MAX_WIDTH = 1600  # A table with more columns gets no directions or arithmetic, which would take too long.
MAX_ROWS = 6400  # The trial fits learn from a sample of this size.
MIN_ROWS = 100
N_COLUMNS = 8  # The pairs among so many of the most useful columns are tried.
NOISE_SHARE = 2.0**-20  # A value under this share of its column's typical size is taken for a rounded 0.
N_KEPT = 16  # So many operations become features.
FIRST_FIT = Options(
    n_estimators=12, learning_rate=0.3, max_depth=4, min_samples_leaf=10, max_bins=127, vector_leaves=True
).resolved()
SECOND_FIT = replace(FIRST_FIT, n_estimators=30, max_depth=3, learning_rate=0.2, colsample_bytree=0.4, max_bins=31)


def numeric_columns(data: TrainingData, noise: Sequence[int]) -> tuple[int, ...]:
    """Return the numeric columns, but for `noise` and those with a monotone constraint; none beyond `MAX_WIDTH`."""
    if len(columns := sorted(set(data.usable).difference(noise))) > MAX_WIDTH:
        return ()
    schema, direction = data.schema, data.constraints.direction
    return tuple(each for each in columns if schema[each].kind == "number" and not direction[each])


def find_arithmetic(data: TrainingData, training: Target, seed: int, noise: Sequence[int]) -> list[Arithmetic]:
    """Return an `Arithmetic` for each pair of numeric columns that is promising on a sample of `training`."""
    rows, numeric = training.rows, numeric_columns(data, noise)
    if len(numeric) < 2:
        return []
    table, levels, y = sample_signal(data, training, MAX_ROWS, seed)
    if len(table) < MIN_ROWS:
        return []

    first = trial_fit(table, y, None, levels, FIRST_FIT, rows.n_threads)
    gain_of = dict(zip(data.usable, feature_gains(first), strict=True))
    by_gain = sorted((index for index in numeric if gain_of[index] > 0), key=lambda index: -gain_of[index])
    useful = sorted(by_gain[:N_COLUMNS])
    pairs = [Arithmetic(pair) for pair in combinations(useful, 2) if data.constraints.allow(pair)]
    if not pairs:
        return []
    # The columns compete too, so that nothing is kept for merely repeating one of them.
    columns = table.take(np.searchsorted(data.usable, useful), axis=1)
    by_place = [Arithmetic(tuple(map(useful.index, pair.columns))) for pair in pairs]
    offered = to_dense(with_derived(EncodedRows(columns), by_place), 0)
    gains = feature_gains(trial_fit(offered, y - first.scores(), None, {}, SECOND_FIT, rows.n_threads))[len(useful) :]
    is_noisy = dict(zip(useful, map(_has_noisy_zeros, columns.T), strict=True))
    gains *= [not (part == "ratio" and any(map(is_noisy.get, pair.columns))) for pair in pairs for part in pair.parts]
    is_kept = np.isin(np.arange(len(gains)), np.argsort(-gains, kind="stable")[:N_KEPT]) & (gains > 0)
    return [pair.only(kept) for pair, kept in zip(pairs, is_kept.reshape(len(pairs), -1), strict=True) if kept.any()]


def _has_noisy_zeros(column: np.ndarray) -> bool:
    """Return whether a column has values, such as sin(pi), that are 0 but for rounding, which would decide a ratio."""
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return bool(len(sizes) and sizes.min() < NOISE_SHARE * np.median(sizes))
