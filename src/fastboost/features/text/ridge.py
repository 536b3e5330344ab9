"""Ridge regression on TF-IDF vectors by conjugate gradients, for all folds at once.

Sums over rows are in fixed point, and sums over tokens run in a fixed order. So any number of workers gets the same
bits.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastboost._core.rows import TINY, WeightedRows
from fastboost._kernels.ingest import incidence
from fastboost._kernels.runtime.threads import check_interrupts
from fastboost.features.text.tfidf import TfidfMatrix

PENALTY = 0.5  # The ridge penalty, for rows of mean weight 1 and TF-IDF vectors of unit norm.
PATIENCE = 3  # The solver stops after this many steps in which the out-of-fold error does not improve.

# Each is a (train, predict) pair of row masks, from `TargetSignal.cross_folds`.
Folds = Sequence[tuple[np.ndarray, np.ndarray]]


def fit_ridge(
    texts: TfidfMatrix,
    codes: np.ndarray,
    residuals: np.ndarray,
    hessians: np.ndarray,
    folds: Folds,
    rows: WeightedRows,
    max_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Regress each row's residual / Hessian on its TF-IDF vector, with the Hessians as weights.

    `texts` holds the distinct texts, and `codes` each row's index among them. Return the rows' out-of-fold predictions
    (NaN where no fold predicts a row), and the coefficients, (tokens, folds). Both come from the step, of up to
    `max_steps`, with the lowest out-of-fold error: this early stopping adds as much shrinkage as the noise calls for.
    """
    is_trained = np.column_stack([trained for trained, _ in folds])
    fold_of_row = np.select([predicted for _, predicted in folds], range(len(folds)), -1)
    scales = texts.text_scales[codes]

    def by_token(values: np.ndarray) -> np.ndarray:
        """Return Xᵀ @ `values` as (tokens, folds), each fold summed over its training rows on all workers."""
        values = values * is_trained * scales
        unit = 2.0**52 / rows.n_global_rows / max(rows.comm.max(np.abs(values).max(initial=0)), TINY)
        by_text = np.column_stack(
            [np.bincount(codes, each, len(texts.text_scales)) for each in np.rint(values * unit).T]
        )
        sums = texts.sum_by_token(by_text.astype(np.float64, copy=False))
        return rows.comm.sum(sums) * (texts.idf / unit)

    remainder = by_token(residuals[:, None])
    direction, squared_norm, coefficients = remainder, _dot(remainder, remainder), np.zeros_like(remainder)
    predictions = np.zeros(len(codes))
    best, least_error, n_idle = (predictions, coefficients), math.inf, 0
    for _ in range(max_steps):
        check_interrupts()
        moves = texts.times(direction)[codes]
        hessian_product = by_token(hessians[:, None] * moves) + PENALTY * direction
        steps = squared_norm / np.maximum(_dot(direction, hessian_product), TINY)
        coefficients, remainder = coefficients + steps * direction, remainder - steps * hessian_product
        predictions = predictions + np.append(steps, 0)[fold_of_row] * moves[np.arange(len(codes)), fold_of_row]
        previous_squared_norm, squared_norm = squared_norm, _dot(remainder, remainder)
        direction = remainder + squared_norm / np.maximum(previous_squared_norm, TINY) * direction
        error = rows.total(predictions * (hessians * predictions - 2 * residuals))
        n_idle = 0 if error < least_error - 1e-3 * abs(error) else n_idle + 1
        if error < least_error:
            best, least_error = (predictions, coefficients), error
        if n_idle == PATIENCE:
            break
    return np.where(fold_of_row < 0, np.nan, best[0]), best[1]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of columns of two (tokens, folds) arrays, summed in a fixed order."""
    everything = np.arange(len(first), dtype=np.int32)
    return incidence.sum_by_row(everything, np.array([0]), np.array([len(first)]), first * second)[0]
