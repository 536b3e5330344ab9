"""What ridge regression and the network have in common as a `Learner`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastboost._core.options import LearnerKind
from fastboost.auto.smooth.table import SmoothTable
from fastboost.boosting.evaluation import Evaluation
from fastboost.data.target import Target
from fastboost.fit.clock import Clock
from fastboost.fit.learner import Learner
from fastboost.model.model_data import ModelData
from fastboost.model.record import MemberRecord
from fastboost.model.terms import Network


@dataclass(frozen=True, eq=False)
class SmoothPiece:
    """The `Piece` of a smooth learner: the sum of some networks."""

    learner: ClassVar[LearnerKind] = "smooth"
    n_rounds: ClassVar[int] = 0
    method: str
    networks: Sequence[Network]

    def entry(self) -> MemberRecord:
        """Return its learner, and its method in words."""
        return MemberRecord(self.learner, self.method)

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return `model` with these networks, scaled by `weight`, among its terms."""
        return replace(model, terms=(*model.terms, *(each.scaled(weight) for each in self.networks)))


class SmoothLearner(Learner):
    """A `Learner` whose few rounds are each a whole fit, which starts from the one before."""

    def __init__(self, table: SmoothTable, method: str, max_rounds: int, clock: Clock) -> None:
        evaluation = Evaluation(table.sets, stops_early=bool(table.sets.targets))
        super().__init__(evaluation, max_rounds, len(table.trained), clock)
        self.table, self.method = table, method
        self._best: Sequence[Sequence[Network]] = []

    @abstractmethod
    def _fit_round(self, goes_on: Callable[[], bool]) -> Sequence[Sequence[Network]] | None:
        """Fit the next round, and return each fold's networks. Call `goes_on` often, and return None if it is false."""

    def _train(self, limit: int, goes_on: Callable[[], bool]) -> None:
        if (by_fold := self._fit_round(goes_on)) is None:
            return
        self.n_rounds += 1
        self.evaluation.record(self.table.evaluate(by_fold), self.n_rounds)
        if self.evaluation.best_round in (0, self.n_rounds):
            self._best = by_fold

    def pieces(self) -> list[SmoothPiece]:
        """Return each fold's networks of the best round."""
        return [SmoothPiece(self.method, list(map(self.table.on_all_columns, networks))) for networks in self._best]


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
