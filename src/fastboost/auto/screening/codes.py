"""Screening for columns of whole numbers that name things, such as shops or postcodes.

A quantity's effect changes little from one value to the next. A *code*'s jumps, and so it needs target statistics. The
*ids* of a panel, in which each shop or patient has one row for each time, tell the rows of one time apart.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost.auto.screening.arithmetic import FIRST_FIT, numeric_columns
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.data.matrix import is_sparse
from fastboost.data.target import Target
from fastboost.features.statistics import MAX_BOUND
from fastboost.fit.features import sample_signal

MAX_PLAIN_LEVELS = 16  # Trees tell so few values apart by themselves. With more, categories get target statistics too.
GLANCE_ROWS = 1000  # So many rows show which columns have whole numbers.
MAX_ROWS, MAX_VALUES = 20_000, 500_000  # These limit the sample.
MIN_ROWS = 4000
MAX_OUTPUTS = 4
MIN_Z_SCORE = 3.5
MIN_EXPLAINED = 0.01  # The jumps must explain this share of the variance that the trial fit has left.
MIN_ROUGHNESS = 0.4  # They must also be this share of all that the column explains.
FINE_BINS = 255
TRIAL_FIT = replace(FIRST_FIT, n_estimators=8, max_bins=15, max_depth=3, learning_rate=0.5)  # It cannot learn a code.

MAX_CONTRASTS, MAX_SEARCHED = 8, 64  # So many contrasts are taken from so many of the first columns.
MAX_CONTRASTED_VALUES = 5
MAX_PAIRED = 5  # The pairs among so many columns are tried as a panel's ids.
MIN_CHANCE_PAIRS = 10


def find_codes(data: TrainingData, training: Target, seed: int) -> dict[int, int]:
    """Return the numeric columns that act as codes on the targets of `training`, each with a bound on their size."""
    numeric, glance = glance_at_numbers(data, training, seed)
    if not numeric:
        return {}
    are_whole = np.all((np.floor(glance) == glance) & (np.abs(glance) < MAX_BOUND) | np.isnan(glance), axis=0)
    n_steps = np.sum(np.diff(np.sort(glance[:, are_whole], axis=0), axis=0) > 0, axis=0)
    candidates = np.array(numeric)[are_whole][n_steps >= MAX_PLAIN_LEVELS].tolist()
    if not candidates:
        return {}
    originals = replace(training, rows=training.rows.scaled(data.is_original)) if data.copies else training
    size = min(max(MAX_VALUES // len(data.usable), MIN_ROWS), MAX_ROWS)
    table, levels, y = sample_signal(data, originals, size, seed)
    y = y[:MAX_OUTPUTS]
    fitted = trial_fit(table, y, None, levels, TRIAL_FIT, training.rows.n_threads).scores()
    columns = {index: table[:, np.searchsorted(data.usable, index)] for index in candidates}
    # A code may shift the target, scale what the other columns do to it, or act only together with a flag.
    views = [(_centred(y * each), _centred((y - fitted) * each)) for each in (1, fitted, *_contrasts(table))]
    return {index: bound_of(data, index) for index, values in columns.items() if _acts_as_code(values, views)}


def glance_at_numbers(data: TrainingData, training: Target, seed: int) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the numeric columns of a dense table, and a small sample of their values, as (rows, columns)."""
    if not (numeric := () if is_sparse(data.matrix) else numeric_columns(data, ())):
        return (), np.empty((0, 0))
    return numeric, data.table_of(training.rows.sample(GLANCE_ROWS, key_for(seed, Purpose.SCREEN)), numeric)[0]


def bound_of(data: TrainingData, index: int) -> int:
    """Return a power of ten that is above the column's sizes, with room for new codes."""
    sizes, rows = np.abs(data.column(index)), data.target.rows
    largest = int(rows.comm.max(sizes[(sizes < MAX_BOUND) & rows.has_weight].max(initial=0)))
    return min(10 ** len(str(2 * largest)), MAX_BOUND)


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=-1, keepdims=True)


def _contrasts(table: np.ndarray) -> list[np.ndarray]:
    """Return a centred flag for each of the first columns of few values."""
    contrasts = []
    for column in np.nan_to_num(table[:, :MAX_SEARCHED].T):
        if 1 < len(values := np.unique(column)) <= MAX_CONTRASTED_VALUES:
            contrasts.append(_centred(1.0 * (column > values[(len(values) - 1) // 2])))
    return contrasts[:MAX_CONTRASTS]


def _acts_as_code(values: np.ndarray, views: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Return whether the effect of a column's `values` jumps in any of the `views` of the target."""
    _, level, n = np.unique(values, return_inverse=True, return_counts=True)
    return int(np.sum(n > 1)) > MAX_PLAIN_LEVELS and any(_jumps(level, n, *view) for view in views)


def _jumps(level: np.ndarray, n: np.ndarray, y: np.ndarray, residuals: np.ndarray) -> bool:
    """Return whether rows of one `level` agree clearly more than rows of neighbouring levels do. Each has `n` rows.

    `y` and `residuals` are (outputs, rows), before and after the trial fit.
    """
    weights = (n[1:] + n[:-1] - 2) / (2 * n[1:] * n[:-1])

    def by_level(terms: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(level, each) for each in terms])

    def agreements(terms: np.ndarray) -> tuple[float, float]:
        """Sum the mean product of two rows' terms, times the rows less one: within each value, and between two."""
        sums = by_level(terms)
        return np.sum((sums**2 - by_level(terms**2)) / n), np.sum(weights * sums[:, 1:] * sums[:, :-1])

    within, between = agreements(residuals)
    if within - between <= max(MIN_EXPLAINED * np.sum(residuals**2), MIN_ROUGHNESS * within):
        return False
    # This is the difference's variance if the residuals' signs are random, however unequal their sizes.
    squares, fourths = by_level(residuals**2), by_level((residuals**2) ** 2)
    variance = 2 * np.sum((squares**2 - fourths) / n**2) + np.sum(weights**2 * squares[:, 1:] * squares[:, :-1])
    if (within - between) ** 2 <= MIN_Z_SCORE**2 * variance:
        return False
    # The trial's few bins also leave jumps in a smooth effect, such as the hour's, which finer bins can follow.
    within, between = agreements(y)
    return len(n) > FINE_BINS or bool(within - between > MIN_ROUGHNESS * within)


def find_panel_ids(times: np.ndarray, series: np.ndarray, columns: Mapping[int, np.ndarray]) -> tuple[int, ...]:
    """Return one or two of the numeric `columns` whose values two rows of one series and time hardly ever share.

    The arrays are of a sample. Ids tend to fill their range, so such columns come before an attribute that differs
    between all series too.
    """
    if not (n_pairs := count_pairs(times, series)):
        return ()
    whole = [index for index, each in columns.items() if np.all((np.floor(each) == each) & (np.abs(each) < MAX_BOUND))]
    spacings = {index: np.ptp(columns[index]) / max(len(np.unique(columns[index])) - 1, 1) for index in whole}
    share, tried = n_pairs / count_pairs(series), sorted(filter(spacings.get, whole), key=spacings.__getitem__)
    for ids in (*combinations(tried, 1), *combinations(tried[:MAX_PAIRED], 2)):
        values = [columns[index] for index in ids]
        by_chance = share * count_pairs(series, *values)
        if by_chance >= MIN_CHANCE_PAIRS and 10 * count_pairs(times, series, *values) <= by_chance:
            return ids
    return ()


def count_pairs(*columns: np.ndarray) -> int:
    """Return the number of pairs of rows that agree in all `columns`, of which there are up to four."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = keys * len(keys) + np.unique(column, return_inverse=True)[1]
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2
