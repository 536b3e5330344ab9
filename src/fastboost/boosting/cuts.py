"""Learning the cuts between ordered classes. The better the scores, the further apart the cuts must lie."""

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.boosting.validation.places import holdout_places
from fastboost.data.matrix import take_columns
from fastboost.data.target import Target
from fastboost.links import OrdinalLink
from fastboost.losses.ordinal import fit_link

PILOT = Options(n_estimators=40, learning_rate=0.15, max_depth=4, max_bins=63, min_samples_leaf=3).resolved()
PILOT_ROWS, PILOT_COLUMNS, PILOT_FOLDS = 6000, 300, 3
MAX_ROWS = 50_000  # of the validation rows, that the final cuts are fitted on
MIN_ROWS_PER_CLASS = 25  # with fewer validation rows, the pilot's cuts stay


def pilot_link(data: TrainingData, seed: int) -> OrdinalLink:
    """Return the cuts to train with: those that suit the cross-validated scores of a small trial fit."""
    target = data.target
    chosen, y, weights = _sample(target, PILOT_ROWS, seed)
    join, (table, levels) = target.rows.layout.take(chosen).join, _pilot_table(data, chosen)
    table = join(table)
    if data.time is None:
        places = join(holdout_places(target, data.relatives, seed)[chosen])
    else:
        places = _ranks(join(data.time[chosen]))
    folds = np.nan_to_num(places * PILOT_FOLDS).astype(np.intp)
    ranks, scores = 2 * _ranks(y)[None] - 1, np.zeros(len(y))
    for fold in np.unique(folds) if len(y) > PILOT_FOLDS and folds.min() < folds.max() else ():
        trial = trial_fit(table, ranks, 1.0 * (folds != fold), levels, PILOT, target.rows.n_threads)
        scores[folds == fold] = trial.scores()[0, folds == fold]
    return OrdinalLink(fit_link(y, scores, weights, target.n_classes, fits_scale=True).cuts)


def _pilot_table(data: TrainingData, chosen: np.ndarray) -> tuple[np.ndarray, dict[int, int]]:
    """Return what the trial learns from in the rows `chosen`, and the number of categories of each such column.

    That is the first columns that are not ignored, the first numbers of any vectors among them, and any offset.
    """
    columns = np.setdiff1d(np.arange(data.schema.n_columns), data.ignored)[:PILOT_COLUMNS].tolist()
    blocks = [take_columns(data.matrix, np.array(columns), chosen)]
    blocks += [
        each[chosen, 1:PILOT_COLUMNS] for index, each in sorted(data.encoded.vectors.items()) if index in columns
    ]
    blocks += [] if data.target.offset is None else [data.target.offset[:, chosen].T]
    counts = data.schema.n_categories()
    return np.hstack(blocks), {place: counts[index] for place, index in enumerate(columns) if index in counts}


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank as a share between 0 and 1. Equal values get their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values))


def validated_link(target: Target, raw: np.ndarray, seed: int) -> OrdinalLink | None:
    """Return the link that suits the model's own scores `raw` of the validation `target`; None if that is too small."""
    if target.rows.n_global_rows < MIN_ROWS_PER_CLASS * target.n_classes:
        return None
    chosen, y, weights = _sample(target, MAX_ROWS, seed)
    scores = target.rows.layout.take(chosen).join(raw[0, chosen])
    return fit_link(y, scores, weights, target.n_classes, fits_scale=True)


def _sample(target: Target, size: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return this worker's indices of a sample of the rows with weight, and the whole sample's classes and weights."""
    rows = target.rows
    weights = np.ones(rows.count) if rows.weights is None else rows.weights
    counted = np.flatnonzero(weights)
    chosen = counted[rows.layout.take(counted).spread_sample(key_for(seed, Purpose.CUTS), size)]
    join = rows.layout.take(chosen).join
    return chosen, join(target.y[0, chosen]).astype(np.intp), join(weights[chosen])
