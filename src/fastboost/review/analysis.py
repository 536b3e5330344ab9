"""`Analysis`: all that a report is written from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastboost._core.caching import cached_property
from fastboost.data.target import Target
from fastboost.metrics.metric import positive_class
from fastboost.review.importances import permutation_importances
from fastboost.review.rows import Rows
from fastboost.review.scores import Scores
from fastboost.review.segments import Segments

MAX_PERMUTED = 30  # columns: those with the most gain


class Binary(NamedTuple):
    """The class of two that is to be found, with its threshold, and each row's probability of it and decision."""

    number: int
    label: Any
    threshold: float
    probabilities: np.ndarray
    is_flagged: np.ndarray


@dataclass(frozen=True, eq=False)
class Analysis:
    """A model's raw scores of some rows, and what follows from them."""

    rows: Rows
    raw: np.ndarray  # (outputs, rows), as the task judges them
    drift: dict[str, Any] | None  # None without a profile, and for the training rows
    by: Segments | None  # the user's choice
    is_held_out: bool = False  # these are training rows, each scored by a model that had not seen it

    @property
    def target(self) -> Target:
        """The rows' target, which there must be."""
        assert self.rows.target is not None
        return self.rows.target

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight."""
        weights = self.rows.target.rows.weights if self.rows.target else None
        return np.ones(self.rows.count) if weights is None else weights

    @cached_property
    def weights_by_output(self) -> np.ndarray:
        """Each row's weight for each column of the target, (columns, rows): 0 where that is unknown."""
        return self.weights * (np.ones(self.target.y.shape) if self.target.known is None else self.target.known)

    def of_known(self, output: int) -> "Analysis":
        """Return the analysis of only those rows whose target for `output` is known."""
        if self.target.known is None:
            return self
        chosen = np.flatnonzero(self.weights_by_output[output])
        return replace(self, rows=self.rows.take(chosen), raw=self.raw.take(chosen, axis=1), by=None)

    @cached_property
    def predicted(self) -> np.ndarray:
        """The predictions after the link, as (outputs, rows). For two classes, the second's probability."""
        return self.rows.task.link.transform(self.raw)

    @cached_property
    def binary(self) -> "Binary | None":
        """For two classes, the rows as seen from the class that is to be found; else None."""
        classes, link, target = self.rows.data.classes, self.rows.task.link, self.rows.target
        if classes is None or link.threshold is None:
            return None
        positive = positive_class(classes, target.y[0]) if target else 1
        probabilities, is_flagged = (
            link.probabilities(self.raw)[:, positive],
            link.decide(self.raw, np.arange(2)) == positive,
        )
        threshold = link.threshold if positive else 1 - link.threshold
        return Binary(positive, classes[positive], threshold, probabilities, is_flagged)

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
        """By falling importance, some columns' rise in the loss if `is_permuted`, and else their share of the gain."""
        columns = self.rows.data.used_columns()[:MAX_PERMUTED]
        amounts = permutation_importances(self.rows, columns) if self.is_permuted else self.rows.data.gain_shares()
        return {index: float(amounts[index]) for index in sorted(columns, key=lambda index: -amounts[index])}
