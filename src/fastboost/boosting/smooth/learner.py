"""What ridge regression and the network have in common as a `Learner`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastboost._core.options import Setting
from fastboost.boosting.clock import Clock, Deadline
from fastboost.boosting.evaluation import Evaluation
from fastboost.boosting.learner import RefitPlan
from fastboost.boosting.smooth.table import SmoothTable
from fastboost.data.target import Target
from fastboost.model.model_data import ModelData
from fastboost.model.terms import Network


@dataclass(frozen=True, eq=False)
class SmoothPart:
    """The `Part` of a smooth learner: the sum of some networks."""

    learner: ClassVar[str] = "smooth"
    n_rounds: ClassVar[int] = 0
    method: str
    networks: Sequence[Network]

    def entry(self) -> dict[str, Setting]:
        """Return its learner, and its method in words."""
        return {"learner": self.learner, "method": self.method}

    def settings(self, bag_size: int = 1) -> dict[str, Setting]:
        """Return nothing, since no option shapes it."""
        return {}

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return `model` with these networks, scaled by `weight`, among its terms."""
        return replace(model, terms=(*model.terms, *(each.scaled(weight) for each in self.networks)))


class SmoothLearner(ABC):
    """A `Learner` whose few rounds are each a whole fit, which starts from the one before."""

    def __init__(self, table: SmoothTable, method: str, max_rounds: int, clock: Clock) -> None:
        self.table, self.method, self.max_rounds, self.clock = table, method, max_rounds, clock
        self.evaluation = Evaluation(table.sets, stops_early=bool(table.sets.targets))
        self.n_rounds, self._seconds = 0, 0.0
        self._best: Sequence[Sequence[Network]] = []

    @abstractmethod
    def _fit_round(self, goes_on: Callable[[], bool]) -> Sequence[Sequence[Network]] | None:
        """Fit the next round, and return each fold's networks. Call `goes_on` often, and return None if it is false."""

    @abstractmethod
    def refit_plans(self) -> list[RefitPlan]:
        """Return ways to fit it again on the whole sample."""

    @property
    def is_finished(self) -> bool:
        """Whether it has run all its rounds."""
        return self.n_rounds >= self.max_rounds

    def should_stop(self, deadline: Deadline) -> bool:
        """Return whether it is finished, or `deadline` has passed."""
        return self.is_finished or deadline.has_passed()

    def advance(self, n_rounds: int, deadline: Deadline, on_progress: Callable[[], None]) -> None:
        """Fit and evaluate up to `n_rounds` more rounds. A round that `deadline` cuts short is not counted."""

        def goes_on() -> bool:
            on_progress()
            return not deadline.has_passed()

        for _ in range(n_rounds):
            started = self.clock.now()
            if self.should_stop(deadline) or (by_fold := self._fit_round(goes_on)) is None:
                return
            self.n_rounds += 1
            self.evaluation.record(self.table.evaluate(by_fold), self.n_rounds)
            if self.evaluation.best_round in (0, self.n_rounds):
                self._best = by_fold
            self._seconds += self.clock.now() - started

    def expected_seconds(self, n_rounds: int) -> float:
        """Estimate the time for `n_rounds` more rounds. Before the first, guess that it is long."""
        return n_rounds * (self._seconds / self.n_rounds if self.n_rounds else 1.0)

    def seconds_per_round(self) -> float:
        """Return the mean time of one round on one fold, on the slowest worker."""
        return self.clock.comm.max(self._seconds) / max(self.n_rounds, 1) / len(self.table.trained)

    def parts(self) -> list[SmoothPart]:
        """Return each fold's networks of the best round."""
        return [SmoothPart(self.method, list(map(self.table.on_all_columns, networks))) for networks in self._best]


def relative_weights(target: Target) -> np.ndarray:
    """Return the rows' weights, scaled to a mean of 1."""
    rows = target.rows
    return np.ones(rows.count) if rows.weights is None else rows.weights / rows.total_weight * rows.count


def gradient_sizes(target: Target, gradients: np.ndarray) -> np.ndarray:
    """Return the root mean square of each output's `gradients`, (outputs, rows), or 1 where they are all 0."""
    peaks = np.abs(gradients).max(axis=1)
    peaks[peaks == 0] = 1
    sizes = peaks * np.sqrt(target.rows.means((gradients / peaks[:, None]) ** 2))
    return np.where(sizes > 0, sizes, 1)
