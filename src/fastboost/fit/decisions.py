"""What turns a classifier's scores into classes: its threshold, or the cutpoints between ordered classes.

Both are tuned on the validation rows. Training needs cutpoints too, and the better the scores, the further apart those
must lie. So a small trial fit, the *pilot*, finds them first.
"""

from dataclasses import replace

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.warn import warn
from fastboost.boosting.evaluation import Validated
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.data.matrix import take_columns
from fastboost.data.target import Target
from fastboost.fit.folds import holdout_places
from fastboost.links import Link, LogisticLink, OrdinalLink
from fastboost.losses import Ordinal
from fastboost.losses.ordinal import fit_link
from fastboost.metrics.metric import find_metrics
from fastboost.metrics.scorers import best_threshold
from fastboost.model.model_data import ModelData
from fastboost.warnings import ThresholdWarning

PILOT = Options(n_estimators=40, learning_rate=0.15, max_depth=4, max_bins=63, min_samples_leaf=3).resolved()
PILOT_ROWS, PILOT_COLUMNS, PILOT_FOLDS = 6000, 300, 3
MAX_ROWS = 50_000  # The final cutpoints are fitted on so many validation rows at most.
MIN_ROWS_PER_CLASS = 25  # With fewer validation rows, the pilot's cutpoints stay.


def with_pilot_cutpoints(data: TrainingData, options: Options) -> TrainingData:
    """Return `data`, whose loss is ordinal, with the cutpoints to train with."""
    loss = Ordinal.of(link := _pilot_link(data, options.random_state))
    metrics = find_metrics(options.eval_metric, "classification", loss, link, data.classes)
    return replace(data, loss=loss, metrics=metrics)


def with_tuned_link(model: ModelData, data: TrainingData, validated: Validated, options: Options) -> ModelData:
    """Return `model` with its link tuned, if it has anything to tune, and with its validation score under that link."""
    target, loss, record = validated.target, data.loss, model.record
    is_watched_only = bool(data.eval_sets) and validated.last_scores is None  # Such a set must not change the model.
    min_rows = MIN_ROWS_PER_CLASS * target.n_classes
    link: Link
    if data.tuning.scorer is not None:
        link = _tune_threshold(data, validated)
    elif isinstance(loss, Ordinal) and not is_watched_only and target.rows.n_global_rows >= min_rows:
        link = _validated_link(target, validated.scores, options.random_state)
        loss = Ordinal.of(link)
    else:
        return model
    if record.validation:
        metric = find_metrics(options.eval_metric, "classification", loss, link, data.classes)[0]
        record = replace(record, validation=replace(record.validation, score=metric.score(target, validated.scores)))
    return replace(model, link=link, record=record)


def _tune_threshold(data: TrainingData, validated: Validated) -> LogisticLink:
    assert data.classes is not None and data.tuning.scorer is not None
    target, join = validated.target, validated.target.rows.layout.join
    is_second, raw = join(target.y[0] == 1), join(validated.scores[0])
    weights = join(target.rows.dense_weights)
    if data.class_weights is not None:  # Decisions will meet the classes as they really occur.
        weights = weights / np.where(data.class_weights > 0, data.class_weights, 1).take(is_second)
    uneven = None if np.all(weights == 1) else weights
    link = LogisticLink(best_threshold(data.tuning.scorer, data.classes, is_second, raw, uneven))
    if len(flagged := np.unique(raw > link.cutoff)) == 1:
        warn(
            ThresholdWarning(
                f"at the best threshold for {data.tuning.scorer!r}, {link.threshold:.3g}, every held-out row gets the "
                f"class {data.classes.take(flagged).tolist()[0]!r}: use a metric that counts both kinds of error, such "
                'as "f1", or give the threshold as a probability'
            )
        )
    return link


def _pilot_link(data: TrainingData, seed: int) -> OrdinalLink:
    """Return the cutpoints that suit the cross-validated scores of a small trial fit."""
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


def _validated_link(target: Target, raw: np.ndarray, seed: int) -> OrdinalLink:
    """Return the link that suits the model's own scores `raw` of the validation `target`."""
    chosen, y, weights = _sample(target, MAX_ROWS, seed)
    scores = target.rows.layout.take(chosen).join(raw[0, chosen])
    return fit_link(y, scores, weights, target.n_classes, fits_scale=True)


def _sample(target: Target, size: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return this worker's indices of a sample of the rows with weight, and the whole sample's classes and weights."""
    rows = target.rows
    weights = rows.dense_weights
    counted = np.flatnonzero(weights)
    chosen = counted[rows.layout.take(counted).spread_sample(key_for(seed, Purpose.CUTS), size)]
    join = rows.layout.take(chosen).join
    return chosen, join(target.y[0, chosen]).astype(np.intp), join(weights[chosen])
