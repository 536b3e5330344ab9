"""The steps of a fit that tune a classifier's link: its threshold, or its ordinal cuts."""

from dataclasses import replace

import numpy as np

from fastboost._core.options import Options
from fastboost._core.warn import warn
from fastboost.boosting.assembly import Validated
from fastboost.boosting.cuts import pilot_link, validated_link
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.links import Link, LogisticLink
from fastboost.losses import Ordinal
from fastboost.metrics.metric import find_metrics
from fastboost.metrics.scorers import best_threshold
from fastboost.model.model_data import ModelData
from fastboost.warnings import ThresholdWarning


def check_tunable(data: TrainingData, plan: ValidationPlan) -> None:
    """Raise ValueError if the user asked to tune the threshold, and the fit has no validation rows."""
    if data.tuning.is_asked and plan.is_whole and not data.eval_sets:
        raise ValueError(
            "threshold can be tuned only on held-out rows, and this fit has none: set cv or early_stopping_rounds, "
            "pass an eval_set, or give the threshold as a probability"
        )


def with_pilot_cuts(data: TrainingData, options: Options) -> TrainingData:
    """Return `data` with the cuts that an ordinal loss trains with, from a trial fit. Other losses have none."""
    if not isinstance(data.loss, Ordinal):
        return data
    loss = Ordinal.of(link := pilot_link(data, options.random_state))
    metrics = find_metrics(options.eval_metric, "classification", loss, link, data.classes)
    return replace(data, loss=loss, metrics=metrics)


def with_tuned_link(model: ModelData, data: TrainingData, validated: Validated, options: Options) -> ModelData:
    """Return `model` with its link tuned, if it has anything to tune, and with its validation score under that link."""
    target, loss, record = validated.target, data.loss, model.record
    is_watched_only = bool(data.eval_sets) and validated.last_scores is None  # such a set must not change the model
    link: Link
    if data.tuning.scorer is not None:
        link = _tune_threshold(data, validated)
    elif is_watched_only:
        return model
    elif isinstance(loss, Ordinal) and (cuts := validated_link(target, validated.scores, options.random_state)):
        link, loss = cuts, Ordinal.of(cuts)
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
    weights = None if target.rows.weights is None else join(target.rows.weights)
    if data.class_weights is not None and weights is not None:  # decisions will meet the classes as they really occur
        weights = weights / np.where(data.class_weights > 0, data.class_weights, 1).take(is_second)
    weights = None if weights is None or np.all(weights == 1) else weights

    link = LogisticLink(best_threshold(data.tuning.scorer, data.classes, is_second, raw, weights))
    if len(flagged := np.unique(raw > link.cutoff)) == 1:
        warn(
            ThresholdWarning(
                f"at the best threshold for {data.tuning.scorer!r}, {link.threshold:.3g}, every held-out row gets the "
                f"class {data.classes.take(flagged).tolist()[0]!r}: use a metric that counts both kinds of error, such "
                'as "f1", or give the threshold as a probability'
            )
        )
    return link
