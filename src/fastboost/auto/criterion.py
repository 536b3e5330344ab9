"""What the automatic mode stops and blends on, where a handful of rows would decide the metric itself."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target

MIN_EFFECTIVE_ROWS = 100
HEAVY_SHARE = 0.02  # of the rows, whose weights are cut down


def steadier_criterion(data: TrainingData, target: Target) -> Callable[[np.ndarray], float] | None:
    """Return a measure of the validation rows' raw scores, of which less is better; None if the metric will do."""
    metric, tempered = data.metrics[0], _tempered(target)
    if metric.is_function:
        return None
    if data.loss.has_steady_mean and metric.name == data.loss.metric:
        return partial(data.loss.steady_mean, tempered)
    return None if tempered is target else lambda raw: metric.as_loss(metric.score(tempered, raw))


def _tempered(target: Target) -> Target:
    rows = target.rows
    if rows.weights is None or target.queries or target.n_classes:  # heavy rows of a class are meant to count so
        return target
    heaviest = rows.comm.max(rows.weights.max(initial=0))
    n_effective = rows.total_weight / heaviest / rows.mean(rows.weights / heaviest)
    if n_effective >= min(MIN_EFFECTIVE_ROWS, rows.n_global_rows / 10):
        return target
    cap = rows.weighted((rows.weights > 0) * 1.0).quantile(rows.weights, 1 - HEAVY_SHARE)
    return target.weighted(np.minimum(rows.weights, cap))
