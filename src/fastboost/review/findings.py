"""The checks of a model on a report's rows. Each finding is a sentence."""

from collections.abc import Iterator

import numpy as np

from fastboost._core.wording import format_number
from fastboost.review.analysis import Analysis

MIN_ROWS = 200  # for a finding about drift, or about a fall in the score
MIN_SHIFT = 0.25  # the customary limit of the population stability index
MIN_GAIN_SHARE = 0.01
MIN_BIAS = 0.15  # of the observed mean
_LOSSES_OF_MEANS = ("log_loss", "cross_entropy", "squared_error", "poisson", "gamma", "tweedie")
MIN_FALL = 0.25  # of the validation score, which is itself an estimate


def find(analysis: Analysis) -> Iterator[str]:
    """Yield what a reviewer should know about the model on these rows, beyond what its fit warned of."""
    if moved := moved_columns(analysis):
        more = f" and {len(moved) - 5} more" if len(moved) > 5 else ""
        yield f"columns that the model relies on have shifted since training: {', '.join(map(repr, moved[:5]))}{more}"
    if not analysis.scores or analysis.is_held_out:
        return
    if not analysis.scores.is_skilful:
        yield f"on these rows the model is not clearly better than {rival_of(analysis)}"
    yield from _level(analysis)
    record = analysis.rows.data.record
    score = record.validation and analysis.scores.by_name.get(record.validation.metric)
    if record.validation and score and analysis.rows.count >= MIN_ROWS and not record.class_weights:
        fall = score.metric.as_loss(score.value) - score.metric.as_loss(record.validation.score)
        if fall > MIN_FALL * abs(record.validation.score) + 2 * score.margin:
            yield (
                f"the {score.metric.name} is {format_number(score.value)} on these rows, and was "
                f"{format_number(record.validation.score)} in validation: the rows have changed, or validation was "
                "too easy"
            )


def _level(analysis: Analysis) -> Iterator[str]:
    """Yield a finding if a model of a probability, or of a mean that is never negative, is clearly off in total."""
    y, predicted, weights = analysis.target.y[0], analysis.predicted[0], analysis.weights
    if binary := analysis.binary:
        y, predicted = 1.0 * (y == binary.number), binary.probabilities
    is_mean = len(analysis.predicted) == 1 and analysis.rows.loss.name in _LOSSES_OF_MEANS
    if not is_mean or y.min() < 0 or analysis.rows.count < MIN_ROWS or analysis.rows.data.record.class_weights:
        return
    observed, expected = (float(np.average(each, weights=weights)) for each in (y, predicted))
    noise = np.sqrt(np.sum((weights * (y - predicted)) ** 2)) / weights.sum()
    if abs(expected - observed) > max(MIN_BIAS * observed, 4 * noise):
        yield (
            f"the predictions are too {'high' if expected > observed else 'low'} on the whole: their mean is "
            f"{format_number(expected, 3)}, and the observed one is {format_number(observed, 3)}"
        )


def rival_of(analysis: Analysis) -> str:
    """Return what the model is compared with, in words."""
    return "a random order" if analysis.rows.task.name == "ranking" else "a constant"


def moved_columns(analysis: Analysis) -> list[str]:
    """Return the columns that matter and have shifted by more than chance would explain. Time is expected to move."""
    drift, data = analysis.drift, analysis.rows.data
    if not drift or not data.profile or analysis.rows.count < MIN_ROWS:
        return []
    chance = 30 * (1 / analysis.rows.count + 1 / data.profile.n_rows)  # about three times the index's mean
    sizes = zip(data.profile.columns.tolist(), data.profile.magnitudes, strict=True)
    timeless = {data.schema.name(index) for index, size in sizes if size or data.schema[index].has_categories}
    return [
        name
        for name, shift, gain in zip(drift["column"], drift["shift"], drift["importance"], strict=True)
        if shift > MIN_SHIFT + chance and gain >= MIN_GAIN_SHARE and name in timeless
    ]
