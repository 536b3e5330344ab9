"""`Analysis`: what a model does on a report's rows, and the findings that a reviewer should know of."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.wording import format_number
from fastboost.data.target import Target
from fastboost.metrics.metric import positive_class
from fastboost.review.columns import Segments
from fastboost.review.importances import permutation_importances
from fastboost.review.rows import Rows
from fastboost.review.scores import Scores

MAX_PERMUTED = 30  # Only the columns with the most gain are permuted.

# What it takes to make a finding.
MIN_ROWS = 200
MIN_SHIFT = 0.25  # This is the customary limit of the population stability index.
MIN_GAIN_SHARE = 0.01  # A column with less of the gain may shift without harm.
MIN_BIAS = 0.02  # The mean prediction must be off by this share of the target's mean size,
MIN_BIAS_IN_SPREADS = 0.1  # or by this share of its standard deviation,
MIN_BIAS_IN_ERRORS = 4  # and in either case by this many standard errors.
MIN_FALL = 0.25  # The score must fall by this share of the validation score, which is itself an estimate.
_LOSSES_OF_MEANS = ("log_loss", "cross_entropy", "squared_error", "poisson", "gamma", "tweedie")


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

    def of_known(self, output: int) -> "Analysis":
        """Return the analysis of only those rows whose target for `output` is known."""
        if self.target.known is None:
            return self
        chosen = np.flatnonzero(self.weights_by_output[output])
        return replace(self, rows=self.rows.take(chosen), raw=self.raw.take(chosen, axis=1), by=None)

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
    for output, all_weights in enumerate(analysis.weights_by_output):
        if len(known := np.flatnonzero(all_weights)) < MIN_ROWS:
            continue
        y, predicted, weights = analysis.target.y[output, known], analysis.predicted[output, known], all_weights[known]
        if binary := analysis.binary:
            y, predicted = 1.0 * (y == binary.number), binary.probabilities[known]
        shares = weights / weights.sum()
        observed, expected = float(shares @ y), float(shares @ predicted)
        # If an event is rare, few may have come by chance, and then the residuals understate the noise.
        one_event = (y * weights)[y > 0].min(initial=weights.max())
        variances = {"log_loss": predicted * (1 - predicted), "poisson": predicted * one_event / weights}.get(
            loss, 0 * y
        )
        variance = max(shares**2 @ (y - predicted) ** 2, shares**2 @ variances)
        variance *= 1 + len(y) / (record.n_rows or np.inf)  # The training rows' total was noisy too.
        least = min(MIN_BIAS * shares @ np.abs(y), MIN_BIAS_IN_SPREADS * np.sqrt(shares @ (y - observed) ** 2))
        if abs(expected - observed) > max(least, MIN_BIAS_IN_ERRORS * np.sqrt(variance)):
            digits = next((n for n in range(3, 9) if format_number(expected, n) != format_number(observed, n)), 9)
            yield (
                f"the predictions{f' of target {output}' * (n_targets > 1)} are too "
                f"{'high' if expected > observed else 'low'} on the whole: their mean is "
                f"{format_number(expected, digits)}, and the observed one is {format_number(observed, digits)}"
            )
