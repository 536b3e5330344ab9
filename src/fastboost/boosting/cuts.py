"""Learning the cuts between ordered classes. The better the scores, the further apart the cuts must lie."""

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for, uniforms
from fastboost.boosting.trial import trial_fit
from fastboost.data.matrix import AnyMatrix, take_columns
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.links import OrdinalLink
from fastboost.losses.ordinal import fit_link

PILOT = Options(n_estimators=40, learning_rate=0.15, max_depth=4, max_bins=63, min_samples_leaf=3).resolved()
PILOT_ROWS, PILOT_COLUMNS, PILOT_FOLDS = 6000, 300, 3
MAX_ROWS = 50_000  # of the validation rows, that the final cuts are fitted on
MIN_ROWS_PER_CLASS = 25  # with fewer validation rows, the pilot's cuts stay


def pilot_link(matrix: AnyMatrix, schema: Schema, target: Target) -> OrdinalLink:
    """Return the cuts to train with: those that suit the cross-validated scores of a small trial fit."""
    chosen, y, weights = _sample(target, PILOT_ROWS)
    table = target.rows.layout.take(chosen).join(
        take_columns(matrix, np.arange(min(schema.n_columns, PILOT_COLUMNS)), chosen)
    )
    levels = {index: count for index, count in schema.n_categories().items() if index < PILOT_COLUMNS}
    ranks, folds = np.sort(y).searchsorted(y) + np.sort(y).searchsorted(y, "right"), _folds(len(y))
    ranks, scores = ranks[None] / len(y) - 1, np.zeros(len(y))
    for fold in range(PILOT_FOLDS if len(y) > PILOT_FOLDS else 0):
        trial = trial_fit(table, ranks, 1.0 * (folds != fold), levels, PILOT, target.rows.n_threads)
        scores[folds == fold] = trial.scores()[0, folds == fold]
    return OrdinalLink(fit_link(y, scores, weights, target.n_classes, fits_scale=True).cuts)


def validated_link(target: Target, raw: np.ndarray) -> OrdinalLink | None:
    """Return the link that suits the model's own scores `raw` of the validation `target`; None if that is too small."""
    if target.rows.n_global_rows < MIN_ROWS_PER_CLASS * target.n_classes:
        return None
    chosen, y, weights = _sample(target, MAX_ROWS)
    scores = target.rows.layout.take(chosen).join(raw[0, chosen])
    return fit_link(y, scores, weights, target.n_classes, fits_scale=True)


def _sample(target: Target, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return this worker's indices of a sample of the rows with weight, and the whole sample's classes and weights."""
    rows = target.rows
    weights = np.ones(rows.count) if rows.weights is None else rows.weights
    counted = np.flatnonzero(weights)
    chosen = counted[rows.layout.take(counted).spread_sample(key_for(9, Purpose.DIAGNOSIS), size)]
    join = rows.layout.take(chosen).join
    return chosen, join(target.y[0, chosen]).astype(np.intp), join(weights[chosen])


def _folds(n_rows: int) -> np.ndarray:
    return uniforms(key_for(10, Purpose.DIAGNOSIS), (n_rows,)).argsort() % PILOT_FOLDS
