"""`Analysis`: a model's predictions and scores on a report's rows, and the findings that a reviewer should know of."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.random import Purpose, key_for, uniforms
from fastboost._core.wording import format_number
from fastboost.data.target import Target
from fastboost.links import LINKS
from fastboost.metrics.metric import Metric, built_in_metrics, positive_class
from fastboost.review.columns import Segments
from fastboost.review.importances import permutation_importances
from fastboost.review.rows import Rows

MAX_PERMUTED = 30  # Only the columns with the most gain are permuted.
N_BLOCKS = 20
T_QUANTILE = 2.093  # This is Student's t for a 95% interval, with N_BLOCKS - 1 degrees of freedom.
MAX_CHANGE = 10  # A greater relative change is not given as a percentage.
MAX_VALUES = 100_000  # The intervals' widths are estimated on a sample of at most this many rows times outputs.

# What it takes to make a finding.
MIN_ROWS = 200
MIN_SHIFT = 0.25  # This is the customary limit of the population stability index.
MIN_GAIN_SHARE = 0.01  # A column with less of the gain may shift without harm.
MIN_BIAS = 0.02  # The mean prediction must be off by this share of the target's mean size,
MIN_BIAS_IN_SPREADS = 0.1  # or by this share of its standard deviation,
MIN_BIAS_IN_ERRORS = 4  # and in either case by this many standard errors.
MIN_FALL = 0.25  # The score must fall by this share of the validation score, which is itself an estimate.
_LOSSES_OF_MEANS = ("log_loss", "cross_entropy", "squared_error", "poisson", "gamma", "tweedie")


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
        jackknife = _Jackknife(target, rows.sample(max(MAX_VALUES // len(raw), 2000)))
        # A constant decides for the commonest class, whatever the model's threshold.
        loss = rows.loss.for_constant(target)
        if target.queries:  # A ranker is compared with a random order instead.
            constant = uniforms(key_for(4, Purpose.DIAGNOSIS), (1, rows.count))
        else:
            constant = target.start_scores(loss.baseline(target))
        link = LINKS[rows.link.name] if loss is rows.loss else loss.link(target)
        plain = {metric.name: metric for metric in built_in_metrics(rows.task, loss, link)}
        scores = {}
        for metric in built_in_metrics(rows.task, rows.loss, rows.link):
            if metric.name == "gamma" and target.y.min() <= 0:
                continue
            if math.isfinite(value := score_or_nan(metric, target, raw)):
                margin = jackknife.margin(jackknife.scores(metric, raw))
                scores[metric.name] = Score(metric, value, margin, score_or_nan(plain[metric.name], target, constant))
        if not scores:
            raise ValueError("no metric can be computed from these rows: pass more of them, or leave out y")
        wanted = "concordance" if rows.task == "survival" else rows.loss.metric
        lead = scores.get(wanted) or scores.get("loss") or next(iter(scores.values()))
        gain = lead.metric.as_loss(lead.constant) - lead.metric.as_loss(lead.value)
        differences = jackknife.scores(lead.metric, raw) - jackknife.scores(plain[lead.metric.name], constant)
        return cls(scores, lead, is_skilful=gain > 0 and not gain <= jackknife.margin(differences))


def score_or_nan(metric: Metric, target: Target, raw: np.ndarray) -> float:
    """Return the value of `metric`, or NaN if these rows do not allow it, as one class alone allows no AUC."""
    with suppress(ValueError, ZeroDivisionError), np.errstate(all="ignore"):
        return metric.score(target, raw)
    return math.nan


class _Jackknife:
    """Confidence intervals from leaving out each of `N_BLOCKS` blocks of the rows `sample` in turn."""

    def __init__(self, target: Target, sample: np.ndarray) -> None:
        units = np.unique(target.queries.of_row[sample] if target.queries else sample, return_inverse=True)[1]
        n_units = int(units.max()) + 1
        blocks = uniforms(key_for(8, Purpose.DIAGNOSIS), (n_units,)).argsort()[units] % N_BLOCKS
        parts = [sample[blocks != block] for block in range(N_BLOCKS if n_units >= N_BLOCKS else 0)]
        self.parts = [(target.take(indices), indices) for indices in parts]
        self.share = len(sample) / np.count_nonzero(target.rows.has_weight)

    def scores(self, metric: Metric, raw: np.ndarray) -> np.ndarray:
        """Return `metric` of the raw scores `raw` without each block."""
        return np.array([score_or_nan(metric, target, raw.take(indices, axis=1)) for target, indices in self.parts])

    def margin(self, values: np.ndarray) -> float:
        """Return the half width of the 95% interval of a statistic that has `values`, or NaN if the rows are few."""
        return T_QUANTILE * math.sqrt((N_BLOCKS - 1) * np.var(values) * self.share) if self.parts else math.nan


class Binary(NamedTuple):
    """A binary classifier's positive class and threshold, with each row's probability of that class and decision."""

    number: int
    label: object
    threshold: float
    probabilities: np.ndarray
    is_flagged: np.ndarray


@dataclass(frozen=True, eq=False)
class Analysis:
    """A model's raw scores of some rows, and what follows from them.

    `drift` is the result of `fastboost.drift`, if there is one. `by` divides the rows by the user's chosen column.
    `is_held_out` says that these are training rows, each scored by a model that had not seen it.
    """

    rows: Rows
    raw: np.ndarray  # (outputs, rows)
    drift: dict[str, Any] | None
    by: Segments | None
    is_held_out: bool = False

    @property
    def target(self) -> Target:
        """The rows' target, which there must be."""
        assert self.rows.target is not None
        return self.rows.target

    @cached_property
    def weights_by_output(self) -> np.ndarray:
        """Each row's weight for each column of the target, (columns, rows): 0 where that is unknown."""
        return self.rows.weights * (np.ones(self.target.y.shape) if self.target.known is None else self.target.known)

    def known(self, output: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the targets, predictions and weights of the rows that have weight and a known target for `output`."""
        weights = self.weights_by_output[output]
        return self.target.y[output, weights > 0], self.predicted[output, weights > 0], weights[weights > 0]

    @cached_property
    def predicted(self) -> np.ndarray:
        """The predictions after the link, as (outputs, rows). For two classes, the second's probability."""
        return self.rows.link.transform(self.raw)

    @cached_property
    def decisions(self) -> np.ndarray:
        """Each row's predicted class number. The model must be a classifier of one label."""
        assert self.rows.data.classes is not None
        return self.rows.link.decide(self.raw, np.arange(len(self.rows.data.classes)))

    @cached_property
    def confusion(self) -> np.ndarray:
        """The total weight of the rows by (true class, predicted class)."""
        size = self.target.n_classes
        cells = self.target.y[0].astype(np.intp) * size + self.decisions
        return np.bincount(cells, self.rows.weights, size**2).reshape(size, size)

    @cached_property
    def binary(self) -> Binary | None:
        """The predictions in terms of the positive class, or None unless there are two classes."""
        classes, link, target = self.rows.data.classes, self.rows.link, self.rows.target
        if classes is None or link.threshold is None:
            return None
        positive = positive_class(classes, target.y[0]) if target else 1
        probabilities = link.probabilities(self.raw)[:, positive]
        threshold = link.threshold if positive else 1 - link.threshold
        return Binary(positive, classes[positive], threshold, probabilities, self.decisions == positive)

    @cached_property
    def scores(self) -> Scores | None:
        """The metrics, if the rows have a target."""
        return Scores.of(self.rows, self.raw) if self.rows.target else None

    @property
    def is_permuted(self) -> bool:
        """Whether `importances` are by permutation. On training rows that would reward what a model memorised."""
        return self.rows.target is not None and not self.is_held_out

    @cached_property
    def importances(self) -> dict[int, float]:
        """The top columns' rise in the loss if `is_permuted`, or else their share of the gain, largest first."""
        columns = self.rows.data.used_columns()[:MAX_PERMUTED]
        amounts = permutation_importances(self.rows, columns) if self.is_permuted else self.rows.data.gain_shares()
        return {index: float(amounts[index]) for index in sorted(columns, key=lambda index: -amounts[index])}

    @property
    def rival(self) -> str:
        """What the model is compared with, in words."""
        return "a random order" if self.rows.task == "ranking" else "a constant"

    @cached_property
    def has_one_target(self) -> bool:
        """Whether all rows of positive weight have the same target, as if they were of one class."""
        return not np.ptp(self.target.y[:, self.rows.weights > 0], axis=1).any()

    @property
    def seems_training(self) -> bool:
        """Whether the rows are as many as the training rows, and distributed like them."""
        if not self.drift or self.rows.count != self.rows.data.record.n_rows:
            return False
        return np.nanmax(self.drift["shift"]) < 0.02 and not np.nanmax(self.drift["out_of_range"])

    @cached_property
    def moved_columns(self) -> list[str]:
        """The columns that matter and have shifted by more than chance would explain. Time is expected to move."""
        drift, data = self.drift, self.rows.data
        if not drift or not data.profile or self.rows.count < MIN_ROWS:
            return []
        chance = 30 * (1 / self.rows.count + 1 / data.profile.n_rows)  # This is about three times the index's mean.
        sizes = zip(data.profile.columns.tolist(), data.profile.magnitudes, strict=True)
        timeless = {data.schema.name(index) for index, size in sizes if size or data.schema[index].has_categories}
        return [
            name
            for name, shift, gain in zip(drift["column"], drift["shift"], drift["importance"], strict=True)
            if shift > MIN_SHIFT + chance and gain >= MIN_GAIN_SHARE and name in timeless
        ]


def findings_of(analysis: Analysis) -> Iterator[str]:
    """Yield what a reviewer should know about the model on these rows, beyond what its fit warned of."""
    if moved := analysis.moved_columns:
        more = f" and {len(moved) - 5} more" if len(moved) > 5 else ""
        yield f"columns that the model relies on have shifted since training: {', '.join(map(repr, moved[:5]))}{more}"
    if not analysis.scores or analysis.is_held_out:
        return
    if analysis.has_one_target:
        yield "all these rows have the same target, so they cannot show whether the model beats a constant"
    elif not analysis.scores.is_skilful:
        yield f"on these rows the model is not clearly better than {analysis.rival}"
    yield from _bias(analysis)
    record = analysis.rows.data.record
    for claim in record.validations[:1] if analysis.rows.count >= MIN_ROWS and not record.class_weights else ():
        if score := analysis.scores.by_name.get(claim.metric):
            fall = score.metric.as_loss(score.value) - score.metric.as_loss(claim.score)
            if fall > MIN_FALL * abs(claim.score) + 2 * score.margin:
                yield (
                    f"the {score.metric.name} is {format_number(score.value)} on these rows, and was "
                    f"{format_number(claim.score)} in validation: the rows have changed, or validation was too easy"
                )


def _bias(analysis: Analysis) -> Iterator[str]:
    """Yield a finding for each target whose predicted means or probabilities are clearly off in total."""
    record, loss, n_targets = analysis.rows.data.record, analysis.rows.loss.name, len(analysis.target.y)
    if len(analysis.predicted) != n_targets or loss not in _LOSSES_OF_MEANS or record.class_weights:
        return
    for output in np.flatnonzero(np.count_nonzero(analysis.weights_by_output, axis=1) >= MIN_ROWS).tolist():
        y, predicted, weights = analysis.known(output)
        if binary := analysis.binary:
            y, predicted = 1.0 * (y == binary.number), binary.probabilities[analysis.rows.weights > 0]
        shares = weights / weights.sum()
        observed, expected = float(shares @ y), float(shares @ predicted)
        # If an event is rare, few may have come by chance, and then the residuals understate the noise.
        one_event = (y * weights)[y > 0].min(initial=weights.max())
        variances = {"log_loss": predicted * (1 - predicted), "poisson": predicted * one_event / weights}
        variance = max(shares**2 @ (y - predicted) ** 2, shares**2 @ variances.get(loss, 0 * y))
        variance *= 1 + len(y) / (record.n_rows or np.inf)  # The training rows' total was noisy too.
        least = min(MIN_BIAS * shares @ np.abs(y), MIN_BIAS_IN_SPREADS * np.sqrt(shares @ (y - observed) ** 2))
        if abs(expected - observed) > max(least, MIN_BIAS_IN_ERRORS * np.sqrt(variance)):
            digits = next((n for n in range(3, 9) if format_number(expected, n) != format_number(observed, n)), 9)
            yield (
                f"the predictions{f' of target {output}' * (n_targets > 1)} are too "
                f"{'high' if expected > observed else 'low'} on the whole: their mean is "
                f"{format_number(expected, digits)}, and the observed one is {format_number(observed, digits)}"
            )
