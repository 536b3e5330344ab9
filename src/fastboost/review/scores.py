"""A model's scores on a table, each with a confidence interval and beside a constant's."""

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
T_QUANTILE = 2.093  # Student's, for 95% with 19 degrees of freedom
MAX_VALUES = 100_000  # rows times outputs in the sample that the intervals' widths are estimated on

Statistic = Callable[[Target, np.ndarray], float]  # of some rows' target, and their indices in the whole table


@dataclass(frozen=True)
class Score:
    """The `value` of a metric, the half width of its 95% interval, and its value for the best constant."""

    metric: Metric
    value: float
    margin: float  # NaN if the rows are too few
    constant: float


@dataclass(frozen=True)
class Scores:
    """Every built-in metric that the rows allow, by name. `lead` is the one that the summary and the segments use."""

    by_name: dict[str, Score]
    lead: Score
    is_skilful: bool  # the lead is better than the constant's by more than chance would explain

    @classmethod
    def of(cls, rows: Rows, raw: np.ndarray) -> "Scores":
        """Score the scores `raw`, (outputs, rows), against the target of `rows`."""
        task, target = rows.task, rows.target
        assert target is not None
        constant, sample = _constant_scores(rows, target), rows.sample(max(MAX_VALUES // len(raw), 2000))
        jackknife = _Jackknife(target, sample)
        # A constant decides for the commonest class, whatever the model's threshold.
        loss = rows.loss.for_constant(target)
        link = LINKS[task.link.name] if loss is rows.loss else loss.link(target)
        plain = {metric.name: metric for metric in built_in_metrics(task.name, loss, link)}
        scores = {}
        for metric in built_in_metrics(task.name, rows.loss, task.link):
            if metric.name == "gamma" and target.y.min() <= 0:
                continue
            if math.isfinite(value := score_or_nan(metric, target, raw)):
                margin = jackknife.margin(partial(_score_at, metric, raw))
                scores[metric.name] = Score(metric, value, margin, score_or_nan(plain[metric.name], target, constant))
        if not scores:
            raise ValueError("no metric can be computed from these rows: pass more of them, or leave out y")
        wanted = "concordance" if task.name == "survival" else rows.loss.metric
        lead = scores.get(wanted) or scores.get("loss") or next(iter(scores.values()))
        gain = lead.metric.as_loss(lead.constant) - lead.metric.as_loss(lead.value)
        margin = jackknife.margin(
            lambda *part: _score_at(lead.metric, raw, *part) - _score_at(plain[lead.metric.name], constant, *part)
        )
        return cls(scores, lead, is_skilful=gain > 0 and not gain <= margin)


def score_or_nan(metric: Metric, target: Target, raw: np.ndarray) -> float:
    """Return the value of `metric`, or NaN if these rows do not allow it, as one class alone allows no AUC."""
    with suppress(ValueError, ZeroDivisionError), np.errstate(all="ignore"):
        return metric.score(target, raw)
    return math.nan


def _score_at(metric: Metric, raw: np.ndarray, target: Target, indices: np.ndarray) -> float:
    return score_or_nan(metric, target, raw.take(indices, axis=1))


def _constant_scores(rows: Rows, target: Target) -> np.ndarray:
    """Return the raw scores of the constant that fits these very rows best; for ranking, of a random order."""
    if target.queries:
        return uniforms(key_for(4, Purpose.DIAGNOSIS), (1, rows.count))
    return target.start_scores(rows.loss.for_constant(target).baseline(target))


class _Jackknife:
    """Confidence intervals from leaving out each of `N_BLOCKS` blocks of the rows `sample` in turn."""

    def __init__(self, target: Target, sample: np.ndarray) -> None:
        units = (
            np.unique(target.queries.of_row[sample], return_inverse=True)[1]
            if target.queries
            else np.arange(len(sample))
        )
        n_units = int(units.max()) + 1
        blocks = uniforms(key_for(8, Purpose.DIAGNOSIS), (n_units,)).argsort()[units] % N_BLOCKS
        parts = [sample[blocks != block] for block in range(N_BLOCKS if n_units >= N_BLOCKS else 0)]
        self.parts = [(target.take(indices), indices) for indices in parts]
        weights = target.rows.weights
        self.share = len(sample) / (target.rows.count if weights is None else np.count_nonzero(weights))

    def margin(self, statistic: Statistic) -> float:
        """Return the half width of the 95% interval of `statistic` on all rows, or NaN if there are too few."""
        values = [statistic(*part) for part in self.parts]
        return T_QUANTILE * math.sqrt((N_BLOCKS - 1) * np.var(values) * self.share) if values else math.nan
