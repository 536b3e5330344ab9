"""The seam between boosting and a device: gradients in, one tree out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastboost._core.sums import WeightedRows
from fastboost.model.forest import Tree

LeafSteps = Callable[
    [np.ndarray, int], np.ndarray | None
]  # from each row's leaf and the node count to each leaf's step


@dataclass(frozen=True, eq=False)
class GradientPair:
    """One output's derivatives, and the weighted rows that a tree is to see. Hessians of None are ones."""

    gradients: np.ndarray
    hessians: np.ndarray | None
    rows: WeightedRows


class TreeBuilder(Protocol):
    """Grows one tree after another on the same training rows. `CpuTreeBuilder` is the one that exists."""

    def build(self, pair: GradientPair, output: int, key: int, leaf_steps: LeafSteps, scores: np.ndarray) -> Tree:
        """Grow a tree for one output, and add its values to that output's `scores`, (rows,).

        `key` seeds its random draws. A leaf's value is the learning rate times its step: the one that `leaf_steps`
        gives, or the Newton step if that returns None.
        """

    def add_scores(self, tree: Tree, scores: np.ndarray) -> None:
        """Add the values of a tree that was grown earlier to the training rows' `scores`, (outputs, rows)."""
