"""The step of a fit that tunes a binary classifier's decision threshold on the validation rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboost._core.warn import warn
from fastboost.boosting.assembly import Validated
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.links import LogisticLink
from fastboost.metrics import find_metrics
from fastboost.metrics.threshold import best_threshold
from fastboost.model.model_data import ModelData
from fastboost.warnings import ThresholdWarning


def check_tunable(data: TrainingData, plan: ValidationPlan) -> None:
    """Raise ValueError if the user asked to tune the threshold, and the fit has no validation rows."""
    if data.tuning.is_asked and plan.is_whole and not data.eval_sets:
        raise ValueError(
            "threshold can be tuned only on held-out rows, and this fit has none: set cv or early_stopping_rounds, "
            "pass an eval_set, or give the threshold as a probability"
        )


def with_tuned_threshold(model: ModelData, data: TrainingData, validated: Validated, eval_metric: Any) -> ModelData:
    """Return `model` with the best threshold for `data.tuning`, and with its validation score at that threshold."""
    assert data.classes is not None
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
    record = model.record
    if record.validation:
        metric = find_metrics(eval_metric, "classification", data.loss, link, data.classes)[0]
        record = replace(record, validation=replace(record.validation, score=metric.score(target, validated.scores)))
    return replace(model, link=link, record=record)
