"""A model's scores on a table, each with a confidence interval and the score of a constant to compare with."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastboost._core.random import Purpose, key_for, uniforms
from fastboost.data.target import Target
from fastboost.links import LINKS
from fastboost.metrics.metric import Metric, built_in_metrics
from fastboost.review.rows import Rows

N_BLOCKS = 20
T_QUANTILE = 2.093  # This is Student's t for a 95% interval, with N_BLOCKS - 1 degrees of freedom.
MAX_CHANGE = 10  # A greater relative change is not given as a percentage.
MAX_VALUES = 100_000  # The intervals' widths are estimated on a sample of at most this many rows times outputs.


@dataclass(frozen=True)
class Score:
    """The `value` of a metric, the half width of its 95% interval, and its value for the best constant."""

    metric: Metric
    value: float
    margin: float  # It is NaN if the rows are too few.
    constant: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, clipped to the values that the metric can take."""
        low, high = self.value - self.margin, self.value + self.margin
        return low if self.value < 0 else max(low, 0), min(high, 1) if self.metric.higher_is_better else high

    @property
    def change(self) -> float:
        """The relative difference from the constant's score, or 0 unless the metric is an error that starts at 0.

        It is 0 too beyond `MAX_CHANGE`, as on rows of one class, where a constant has next to no error.
        """
        is_error = not self.metric.higher_is_better and self.metric.name not in ("gaussian", "aft")
        is_comparable = is_error and 0 <= self.value < (1 + MAX_CHANGE) * self.constant
        return self.value / self.constant - 1 if is_comparable else 0


@dataclass(frozen=True)
class Scores:
    """Every built-in metric that the rows allow, by name. `lead` is the one that the summary and the segments use."""

    by_name: dict[str, Score]
    lead: Score
    is_skilful: bool  # The lead beats the constant's score by more than chance would explain.

    @classmethod
    def of(cls, rows: Rows, raw: np.ndarray) -> "Scores":
        """Evaluate the raw scores `raw`, (outputs, rows), against the target of `rows`."""
        target = rows.target
        assert target is not None
        constant, sample = _constant_scores(rows, target), rows.sample(max(MAX_VALUES // len(raw), 2000))
        jackknife = _Jackknife(target, sample)
        # A constant decides for the commonest class, whatever the model's threshold.
        loss = rows.loss.for_constant(target)
        link = LINKS[rows.link.name] if loss is rows.loss else loss.link(target)
        plain = {metric.name: metric for metric in built_in_metrics(rows.task, loss, link)}
        scores = {}
        for metric in built_in_metrics(rows.task, rows.loss, rows.link):
            if metric.name == "gamma" and target.y.min() <= 0:
                continue
            if math.isfinite(value := _score_or_nan(metric, target, raw)):
                margin = jackknife.margin(partial(score_at, metric, raw))
                scores[metric.name] = Score(metric, value, margin, _score_or_nan(plain[metric.name], target, constant))
        if not scores:
            raise ValueError("no metric can be computed from these rows: pass more of them, or leave out y")
        wanted = "concordance" if rows.task == "survival" else rows.loss.metric
        lead = scores.get(wanted) or scores.get("loss") or next(iter(scores.values()))
        gain = lead.metric.as_loss(lead.constant) - lead.metric.as_loss(lead.value)
        margin = jackknife.margin(
            lambda *part: score_at(lead.metric, raw, *part) - score_at(plain[lead.metric.name], constant, *part)
        )
        return cls(scores, lead, is_skilful=gain > 0 and not gain <= margin)


def _score_or_nan(metric: Metric, target: Target, raw: np.ndarray) -> float:
    """Return the value of `metric`, or NaN if these rows do not allow it, as one class alone allows no AUC."""
    with suppress(ValueError, ZeroDivisionError), np.errstate(all="ignore"):
        return metric.score(target, raw)
    return math.nan


def score_at(metric: Metric, raw: np.ndarray, target: Target, indices: np.ndarray) -> float:
    """Return `metric` for the rows `indices` of `raw`, whose own target is `target`, or NaN if they do not allow it."""
    return _score_or_nan(metric, target, raw.take(indices, axis=1))


def _constant_scores(rows: Rows, target: Target) -> np.ndarray:
    """Return the raw scores of the constant that fits these very rows best; for ranking, of a random order."""
    if target.queries:
        return uniforms(key_for(4, Purpose.DIAGNOSIS), (1, rows.count))
    return target.start_scores(rows.loss.for_constant(target).baseline(target))


class _Jackknife:
    """Confidence intervals from leaving out each of `N_BLOCKS` blocks of the rows `sample` in turn."""

    def __init__(self, target: Target, sample: np.ndarray) -> None:
        units = np.unique(target.queries.of_row[sample] if target.queries else sample, return_inverse=True)[1]
        n_units = int(units.max()) + 1
        blocks = uniforms(key_for(8, Purpose.DIAGNOSIS), (n_units,)).argsort()[units] % N_BLOCKS
        parts = [sample[blocks != block] for block in range(N_BLOCKS if n_units >= N_BLOCKS else 0)]
        self.parts = [(target.take(indices), indices) for indices in parts]
        self.share = len(sample) / np.count_nonzero(target.rows.has_weight)

    def margin(self, statistic: Callable[[Target, np.ndarray], float]) -> float:
        """Return the half width of the 95% interval of `statistic(target, indices)`, or NaN if the rows are too few."""
        values = [statistic(*part) for part in self.parts]
        return T_QUANTILE * math.sqrt((N_BLOCKS - 1) * np.var(values) * self.share) if values else math.nan
