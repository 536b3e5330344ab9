"""Screening for sums, differences, products and ratios of numeric columns that are worth deriving.

A small trial fit finds the most useful columns. A second one fits its residuals from arithmetic on pairs of those, and
the operations with the most gain are kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import feature_gains, trial_fit
from fastboost.data.matrix import EncodedRows, to_dense
from fastboost.data.target import Target
from fastboost.features.base import with_derived
from fastboost.features.formulas import OPERATIONS, Arithmetic
from fastboost.fit.features import target_signal

MAX_WIDTH = 1600  # A table with more columns gets no directions or arithmetic, which would take too long.
MAX_ROWS = 8000  # The trial fits learn from a sample of this size.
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
    schema, left_out = data.schema, {*noise, *data.ignored}
    if schema.n_columns - len(left_out) > MAX_WIDTH:
        return ()
    return tuple(
        index
        for index in range(schema.n_columns)
        if schema[index].kind == "number" and not data.constraints.direction[index] and index not in left_out
    )


def find_arithmetic(data: TrainingData, training: Target, seed: int, noise: Sequence[int] = ()) -> list[Arithmetic]:
    """Return an `Arithmetic` for each promising pair of numeric columns, with at most `N_KEPT` operations in all.

    They are judged on a sample of the rows with a positive weight in `training`. Too few such rows give none.
    """
    rows, numeric = training.rows, numeric_columns(data, noise)
    if len(numeric) < 2:
        return []
    chosen = rows.layout.spread_sample(key_for(seed, Purpose.SCREEN), MAX_ROWS)
    chosen = chosen if rows.weights is None else chosen[rows.weights[chosen] > 0]
    join, signal = rows.layout.take(chosen).join, target_signal(data, training, seed)
    matrix = join(to_dense(data.matrix[chosen], 0))
    y = join(signal.residuals[:, chosen].T).T / signal.total_abs_residual[:, None]
    if len(matrix) < MIN_ROWS:
        return []
    first = trial_fit(matrix, y, None, data.schema.n_categories(), FIRST_FIT, rows.n_threads)
    gains = feature_gains(first)
    by_gain = sorted((index for index in numeric if gains[index] > 0), key=lambda index: -gains[index])
    useful = sorted(by_gain[:N_COLUMNS])
    pairs = [Arithmetic(pair) for pair in combinations(useful, 2) if data.constraints.allow(pair)]
    if not pairs:
        return []
    # The columns compete too, so that nothing is kept for merely repeating one of them.
    operations = range(matrix.shape[1], matrix.shape[1] + len(OPERATIONS) * len(pairs))
    offered = to_dense(with_derived(EncodedRows(matrix), pairs)[:, [*useful, *operations]], 0)
    second = trial_fit(offered, y - first.scores(), None, {}, SECOND_FIT, rows.n_threads)
    gains = feature_gains(second)[len(useful) :]
    is_noisy = {index: _has_noisy_zeros(matrix[:, index]) for index in useful}
    gains *= [not (part == "ratio" and any(map(is_noisy.get, pair.columns))) for pair in pairs for part in pair.parts]
    is_kept = np.isin(np.arange(len(gains)), np.argsort(-gains, kind="stable")[:N_KEPT]) & (gains > 0)
    return [pair.only(kept) for pair, kept in zip(pairs, is_kept.reshape(len(pairs), -1), strict=True) if kept.any()]


def _has_noisy_zeros(column: np.ndarray) -> bool:
    """Return whether a column has values, such as sin(pi), that are 0 but for rounding, which would decide a ratio."""
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return bool(len(sizes) and sizes.min() < NOISE_SHARE * np.median(sizes))
