"""`TreeBuilder`, the interface between the boosting loop and the device that grows the trees.

A `Booster` owns the raw scores and the list of trees. Its builder owns the training data, and runs whole rounds:
gradients, row sampling, tree growth and the update of the scores.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost.model.forest import Tree


class Rounds(NamedTuple):
    """The `trees` of consecutive boosting rounds, and `snapshots`: chosen rows' raw scores after each round."""

    trees: list[Tree]  # round by round: one tree for each output, or a single tree with vector leaves
    snapshots: np.ndarray  # (rounds, outputs, watched rows): the watched rows' raw scores after each round


class TreeBuilder(Protocol):
    """Grows trees for one loss on one set of training rows. `CpuTreeBuilder` is the only implementation."""

    def boost(self, scores: np.ndarray, rounds: range, watched: np.ndarray, given: Sequence[Tree] = ()) -> Rounds:
        """Run the boosting rounds numbered `rounds`, add their trees to `scores` in place, and return the trees.

        `scores` is the current raw scores of the builder's rows, (outputs, rows). A round's number keys its random
        draws. `watched` has the indices of the rows, usually the held-out ones, whose scores are also returned after
        every round.

        If `given` is not empty, no splits are searched: its trees keep their splits, and only their leaf values are
        fitted. It must have the trees of all of `rounds`, grown on the same features.
        """

    def add_scores(self, trees: Sequence[Tree], scores: np.ndarray) -> None:
        """Predict the builder's rows with existing `trees`, and add the result to `scores`, (outputs, rows)."""

    def add_own_scores(self, trees: Sequence[Tree], scores: np.ndarray) -> None:
        """Do as `add_scores`, but faster, for whole rounds that this builder or one from `on_sample` has grown."""

    @property
    def n_features(self) -> int:
        """Number of columns of the training matrix, by which trees number their features."""

    def allow_features(self, is_allowed: np.ndarray | None) -> None:
        """Limit the next trees to sparse features and those in the mask `is_allowed`, or to all if that is None."""

    def on_sample(self, sample: WeightedRows, watched: np.ndarray) -> tuple["TreeBuilder", np.ndarray | None]:
        """Return a builder that trains on one fixed row subsample, and the indices of the rows that it holds.

        `sample` has a weight for each of this builder's rows, which is 0 for rows left out. The new builder may copy
        out just the sampled rows and those at the indices `watched`; its `scores` and `watched` then refer to that
        subset. The indices are None if it holds all rows.
        """
