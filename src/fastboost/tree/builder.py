"""The seam between boosting and a device: raw scores in, trees out."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastboost._core.sums import WeightedRows
from fastboost.model.forest import Tree


class Rounds(NamedTuple):
    """Some consecutive rounds of one sequence."""

    trees: list[Tree]
    snapshots: np.ndarray  # (rounds, outputs, watched rows): their raw scores after each round


class TreeBuilder(Protocol):
    """Grows trees for one loss on one set of training rows. `CpuTreeBuilder` is the one that exists."""

    def boost(self, scores: np.ndarray, rounds: range, watched: np.ndarray, given: Sequence[Tree] = ()) -> Rounds:
        """Grow the rounds of those numbers, and add them to the rows' `scores`, (outputs, rows).

        `watched` are the positions of the rows to take snapshots of. If trees are `given`, for all of these rounds and
        from the same features, they keep their splits and only their leaves are fitted.
        """

    def add_scores(self, trees: Sequence[Tree], scores: np.ndarray) -> None:
        """Add the values of trees that were grown earlier to the rows' `scores`."""

    def on_sample(self, sample: WeightedRows, watched: np.ndarray) -> tuple["TreeBuilder", np.ndarray | None]:
        """Return a builder that sees just that sample, and the positions of the rows that it keeps; None for all.

        It keeps the watched rows too.
        """
