"""Screening for columns of noise. Each offers trees hundreds of thresholds to overfit on, and blurs the directions.

A numeric column is *suspect* if the target does not vary with it alone. If there are many suspects, those that matter
together with others are cleared, by their gains in a trial fit or by their products. One racer still sees them all.
"""

import math

import numpy as np

from fastboost._core.options import Options
from fastboost._kernels import layers
from fastboost.auto.screening.arithmetic import numeric_columns
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import feature_gains, trial_fit
from fastboost.data.matrix import is_sparse
from fastboost.data.target import Target
from fastboost.fit.features import sample_signal

MIN_ROWS, MAX_SAMPLE_ROWS = 400, 16_000
MAX_TABLE_ROWS = 200_000  # With more, noise costs little, and a sample would miss weak effects that the whole shows.
MAX_COLUMNS = 1000
MAX_SAMPLE_VALUES = 2_400_000
MIN_SUSPECTS, MIN_SUSPECT_SHARE = 8, 0.25  # Fewer suspects, or a smaller share of the columns, do little harm.
N_BINS = 8
MAX_Z_SCORE = 3.5  # A column whose statistics reach this is no suspect.
MIN_CLEARED_GAIN = 2.2  # A suspect is cleared if its gain in the trial is this many times the suspects' median.
MIN_PRODUCT_Z_SCORE = 4.2
MAX_PRODUCT_OUTPUTS = 3
TRIAL = Options(
    n_estimators=50, learning_rate=0.2, grow_policy="leafwise", min_samples_leaf=10, max_bins=63, vector_leaves=True
).resolved()


def find_noise(data: TrainingData, training: Target, seed: int) -> tuple[int, ...]:
    """Return the columns that seem to be noise, judged on a sample of the rows with a positive weight in `training`."""
    rows, usable, width = training.rows, data.usable, len(data.usable)
    if not MIN_SUSPECTS < width <= MAX_COLUMNS or rows.n_global_rows > MAX_TABLE_ROWS or is_sparse(data.matrix):
        return ()
    table, levels, y = sample_signal(data, training, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // width), seed)
    if len(table) < MIN_ROWS or not len(y := _standardised(y)):
        return ()

    numeric = set(numeric_columns(data, ()))
    suspects = _find_suspects(table, [place for place, index in enumerate(usable) if index in numeric], y)
    if not max(MIN_SUSPECTS, MIN_SUSPECT_SHARE * width) <= len(suspects) < width:
        return ()
    gains = feature_gains(trial_fit(table, y, None, levels, TRIAL, rows.n_threads))[suspects]
    is_cleared = (gains > MIN_CLEARED_GAIN * np.median(gains)) | _are_in_products(table, suspects, y)
    return tuple(np.take(usable, suspects)[~is_cleared].tolist())


def _are_in_products(matrix: np.ndarray, suspects: list[int], y: np.ndarray) -> np.ndarray:
    """Return which `suspects`, times any column, correlate with `y`. Greedy trees are slow to find such pairs.

    A column counts as -1, 0 or 1 by its third, so that no outlier decides. The trial's residuals would not do for `y`,
    since it overfits a small table, and leaves too little of a product there.
    """
    probe = np.sort(matrix[:: 1 + len(matrix) // 512], axis=0)
    thirds = np.ascontiguousarray((matrix > probe[2 * len(probe) // 3]) * 1.0 - (matrix < probe[len(probe) // 3]))
    own, is_found = np.ascontiguousarray(thirds[:, suspects].T), np.zeros(len(suspects), bool)
    for output in y[:MAX_PRODUCT_OUTPUTS]:
        terms = np.vstack([np.zeros(matrix.shape[1]), thirds * output[:, None]])  # The first row is a bias of 0.
        squares = np.cumsum(terms * terms, axis=0)[-1] * np.abs(own).mean(axis=1)[:, None]
        is_found |= np.any(layers.weighted_sums(own, terms) ** 2 > MIN_PRODUCT_Z_SCORE**2 * squares, axis=1)
    return is_found


def _standardised(y: np.ndarray) -> np.ndarray:
    """Return those outputs of `y`, (outputs, rows), that vary, with a mean of 0 and a variance of 1."""
    y = y - np.cumsum(y, axis=1)[:, -1:] / y.shape[1]
    spreads = np.sqrt(np.cumsum(y * y, axis=1)[:, -1] / y.shape[1])
    return np.ascontiguousarray(y[spreads > 0] / spreads[spreads > 0, None])


def _find_suspects(matrix: np.ndarray, columns: list[int], y: np.ndarray) -> list[int]:
    """Return those `columns` of many values along which the standardised `y` neither rises nor varies by bin.

    Return none if together they rise more than chance allows: many weak effects add up, though none shows alone.
    """
    suspects, slopes = [], []
    for index in columns:
        if (statistics := _chi_squares(matrix[:, index], y)) is not None:
            by_bin, slope = statistics
            if _z_score(by_bin, (N_BINS - 1) * len(y)) < MAX_Z_SCORE and _z_score(slope, len(y)) < 2 * MAX_Z_SCORE:
                suspects.append(index)
                slopes.append(slope)
    return suspects if suspects and _z_score(math.fsum(slopes), len(slopes) * len(y)) < MAX_Z_SCORE else []


def _chi_squares(column: np.ndarray, y: np.ndarray) -> tuple[float, float] | None:
    """Return the statistics for any difference of `y` among equal bins of `column`, and for a slope across them.

    Return None if the column has too few values to fill the bins. Missing values count as the highest values.
    """
    probe = np.sort(column[:: 1 + len(column) // 512])
    edges = probe[np.arange(1, N_BINS) * len(probe) // N_BINS]
    if not np.all(edges[1:] > edges[:-1]):
        return None
    bins = (~(column <= edges[:, None])).sum(axis=0, dtype=np.uint8).astype(np.intp)
    counts, sums = np.bincount(bins, minlength=N_BINS), np.array([np.bincount(bins, each, N_BINS) for each in y])
    places = np.arange(N_BINS) - counts @ np.arange(N_BINS) / len(column)
    slope = math.fsum(math.fsum(each * places) ** 2 for each in sums) / math.fsum(counts * places * places)
    return math.fsum((sums * sums / counts.clip(1)).ravel()), slope


def _z_score(chi_square: float, n_degrees: int) -> float:
    return (chi_square - n_degrees) / math.sqrt(2 * n_degrees)
