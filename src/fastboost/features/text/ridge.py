"""Ridge regression on TF-IDF vectors, for all folds at once, by conjugate gradients.

Sums over rows are of whole numbers, and sums over terms run in order, so any number of workers gets the same bits.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastboost._core.sums import TINY, WeightedRows
from fastboost._kernels.ingest import incidence
from fastboost.features.text.terms import TermMatrix

PENALTY = 0.5  # for rows that weigh 1, and vectors of length 1
MAX_STEPS = 30
PATIENCE = 3  # steps in which the folds' predictions do not improve

Folds = Sequence[tuple[np.ndarray, np.ndarray]]  # as `TargetSignal.cross_folds` gives them


def fit_ridge(
    texts: TermMatrix, codes: np.ndarray, residuals: np.ndarray, hessians: np.ndarray, folds: Folds, rows: WeightedRows
) -> tuple[np.ndarray, np.ndarray]:
    """Fit each row's residual over its Hessian, weighted by its Hessian. `codes` says which text a row has.

    Return each row's prediction by its fold, and the coefficients of the last fold, which learns from all rows. The
    steps end where the folds predict best, which shrinks the coefficients as much as the noise calls for.
    """
    is_trained = np.column_stack([trained for trained, _ in folds])
    lane = np.select([predicted for _, predicted in folds], range(len(folds)), -1)
    scales = texts.text_scales[codes]

    def by_term(values: np.ndarray) -> np.ndarray:
        values = values * is_trained * scales
        unit = 2.0**52 / rows.n_global_rows / max(rows.comm.max(np.abs(values).max(initial=0)), TINY)
        by_text = np.column_stack(
            [np.bincount(codes, each, len(texts.text_scales)) for each in np.rint(values * unit).T]
        )
        sums = incidence.sum_by_column(texts.places, texts.starts, by_text.astype(np.float64), len(texts.term_weights))
        return rows.comm.sum(sums) * (texts.term_weights / unit)

    remainder = by_term(residuals[:, None])
    direction, size, coefficients = remainder, _dot(remainder, remainder), np.zeros_like(remainder)
    predictions, best, least_error, n_idle = (
        np.zeros(len(codes)),
        (np.zeros(len(codes)), coefficients[:, -1]),
        math.inf,
        0,
    )
    for _ in range(MAX_STEPS):
        moves = texts.times(direction)[codes]
        curved = by_term(hessians[:, None] * moves) + PENALTY * direction
        steps = size / np.maximum(_dot(direction, curved), TINY)
        coefficients, remainder = coefficients + steps * direction, remainder - steps * curved
        predictions = predictions + np.append(steps, 0)[lane] * moves[np.arange(len(codes)), lane]
        earlier, size = size, _dot(remainder, remainder)
        direction = remainder + size / np.maximum(earlier, TINY) * direction
        error = rows.total(predictions * (hessians * predictions - 2 * residuals))
        n_idle = 0 if error < least_error - 1e-3 * abs(error) else n_idle + 1
        if error < least_error:
            best, least_error = (predictions, coefficients[:, -1]), error
        if n_idle == PATIENCE:
            break
    return np.where(lane < 0, np.nan, best[0]), best[1]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # By lane, adding the terms in order.
    n_terms = len(first)
    return incidence.sum_by_row(np.arange(n_terms, dtype=np.int32), np.array([0, n_terms]), first * second)[0]
