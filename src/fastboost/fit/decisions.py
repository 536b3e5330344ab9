"""What turns a classifier's scores into classes: its threshold, or the cutpoints between ordered classes.

Both are tuned on the validation rows. Training needs cutpoints too, and the better the scores, the further apart those
must lie. So a small trial fit, the *pilot*, finds them first.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import RowSample, rank_shares
from fastboost._core.warn import warn
from fastboost.boosting.evaluation import Validated
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.data.target import Target
from fastboost.fit.folds import holdout_places
from fastboost.links import LogisticLink, OrdinalLink
from fastboost.losses import Ordinal
from fastboost.losses.ordinal import fit_link
from fastboost.metrics.metric import find_metrics
from fastboost.metrics.scorers import best_threshold
from fastboost.model.model_data import ModelData
from fastboost.model.record import BranchRecord
from fastboost.warnings import ThresholdWarning

PILOT = Options(n_estimators=40, learning_rate=0.15, max_depth=4, max_bins=63, min_samples_leaf=3).resolved()
PILOT_ROWS, PILOT_COLUMNS, PILOT_FOLDS = 6000, 300, 3
MAX_ROWS = 50_000  # The final cutpoints are fitted on so many validation rows at most.
MIN_ROWS_PER_CLASS = 25  # With fewer validation rows, the pilot's cutpoints stay.


def with_pilot_cutpoints(data: TrainingData, options: Options) -> TrainingData:
    """Return `data`, whose loss is ordinal, with the cutpoints that suit the pilot's cross-validated scores.

    The pilot learns from the first usable columns, the first numbers of any vectors among them, and any offset.
    """
    target, columns, seed = data.target, data.usable[:PILOT_COLUMNS], options.random_state
    sample = target.rows.sample(PILOT_ROWS, key_for(seed, Purpose.CUTPOINTS))
    table, levels = data.table_of(sample, columns)
    extra = [each[:, 1:PILOT_COLUMNS].T for index, each in sorted(data.encoded.vectors.items()) if index in columns]
    extra += [] if target.offset is None else [target.offset]
    table, y = np.hstack([table, *(sample.of(each).T for each in extra)]), sample.of(target.y[0])
    if data.time is None:
        places = sample.of(holdout_places(target, data.relatives, seed))
    else:
        places = rank_shares(sample.of(data.time))
    folds, scores = np.nan_to_num(places * PILOT_FOLDS).astype(np.intp), np.zeros(len(y))
    ranks = 2 * rank_shares(y)[None] - 1
    for fold in np.unique(folds) if len(y) > PILOT_FOLDS and folds.min() < folds.max() else ():
        trial = trial_fit(table, ranks, 1.0 * (folds != fold), levels, PILOT, target.rows.n_threads)
        scores[folds == fold] = trial.scores()[0, folds == fold]
    loss = Ordinal.of(link := OrdinalLink(_fitted_link(target, sample, scores).cuts))
    metrics = find_metrics(options.eval_metric, "classification", loss, link, data.classes)
    return replace(data, loss=loss, metrics=metrics)


def with_final_link(model: ModelData, data: TrainingData, results: Sequence[Validated], options: Options) -> ModelData:
    """Return `model` with its link tuned, if it has anything to tune, and with its validation scores under that link.

    `results` are those of the usual rows, on which it is tuned, and then those of the record's branches.
    """
    validated, loss, record, link = results[0], data.loss, model.record, model.link
    is_watched_only = bool(data.eval_sets) and validated.last_scores is None  # Such a set must not change the model.
    target, min_rows = validated.target, MIN_ROWS_PER_CLASS * validated.target.n_classes
    if data.tuning.scorer is not None:
        link = _tune_threshold(data, validated)
    elif isinstance(loss, Ordinal) and not is_watched_only and target.rows.n_global_rows >= min_rows:
        sample = target.rows.sample(MAX_ROWS, key_for(options.random_state, Purpose.CUTPOINTS))
        link = _fitted_link(target, sample, sample.of(validated.scores[0]))
        loss = Ordinal.of(link)
    elif not record.effort:
        return model
    metric = data.metrics[0]
    if link is not model.link:
        metric = find_metrics(options.eval_metric, "classification", loss, link, data.classes)[0]
    scores = [metric.score(each.target, link.floored(each.scores)) for each in results]
    worst, numbers = np.argmax(list(map(metric.as_loss, scores))), itertools.count(1)

    def rescored(branch: BranchRecord) -> BranchRecord:
        if not branch.validation:
            return branch
        number = next(numbers)
        validation = replace(branch.validation, score=scores[number])
        return replace(branch, validation=validation, is_worst=bool(number == worst))

    validation = record.validation and replace(record.validation, score=scores[0])
    record = replace(record, validation=validation, branches=list(map(rescored, record.branches)))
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


def _fitted_link(target: Target, sample: RowSample, scores: np.ndarray) -> OrdinalLink:
    """Return the link that suits the `scores` of a `sample` of the target's rows."""
    y, weights = sample.of(target.y[0]).astype(np.intp), sample.of(target.rows.dense_weights)
    return fit_link(y, scores, weights, target.n_classes)
