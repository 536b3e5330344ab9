"""On a wide table, most trees see only a shortlist of the features: those that have lately gained the most."""

from collections.abc import Sequence

import numpy as np

from fastboost.model.forest import Tree

PERIOD = 12  # The first of every so many rounds sees all features, so that one that was left out can come back.
N_OPEN_PERIODS = 2  # In so many periods at the start, every round sees all features.
DECAY = 0.5  # Past gains halve in each period. A longer memory fails where all features matter, and must take turns.
N_TURNS = 4  # A rare feature has few chances to gain, so each sparse one is also listed in one of so many periods.


class FeatureShortlist:
    """Chooses `n_kept` of the training matrix's columns for each round, from the trees before it.

    `is_sparse` marks the columns that are mostly one value. The choice depends on nothing else, so it is the same on
    every worker, and after a restart.
    """

    def __init__(self, is_sparse: np.ndarray, n_kept: int, trees_per_round: int) -> None:
        self.n_kept, self.trees_per_period = n_kept, PERIOD * trees_per_round
        self._sparse, self._gains = np.flatnonzero(is_sparse), np.zeros(len(is_sparse))
        self._n_periods = 0  # `_gains` has counted the trees of so many periods.

    def choose(self, trees: Sequence[Tree], number: int) -> tuple[np.ndarray | None, int]:
        """Return the mask of features for round `number`, or None for all, and the round at which that choice ends.

        `trees` are those of all earlier rounds.
        """
        period, place = divmod(number, PERIOD)
        if period < N_OPEN_PERIODS:
            return None, N_OPEN_PERIODS * PERIOD
        if place == 0:
            return None, number + 1
        while self._n_periods < period:
            self._count(trees[self._n_periods * self.trees_per_period : (self._n_periods + 1) * self.trees_per_period])
        return self._kept(), (period + 1) * PERIOD

    def _kept(self) -> np.ndarray:
        is_kept = np.zeros(len(self._gains), bool)
        is_kept[np.argsort(-self._gains, kind="stable")[: self.n_kept]] = True
        is_kept[self._sparse[self._n_periods % N_TURNS :: N_TURNS]] = True
        return is_kept

    def _count(self, trees: Sequence[Tree]) -> None:
        """Add the gains of one period's trees to the running gains."""
        features, gains = (np.concatenate([tree.nodes[name] for tree in trees]) for name in ("feature", "gain"))
        is_split = features >= 0
        gained = np.bincount(features[is_split], gains[is_split], len(self._gains))
        if self._n_periods >= N_OPEN_PERIODS:  # A feature that was left out had only one round to show its worth.
            gained[~self._kept()] *= PERIOD
        self._gains = DECAY * self._gains + gained
        self._n_periods += 1
