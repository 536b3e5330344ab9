"""Sharing a direction's SHAP value among its columns, by what each adds to that direction in this row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastboost.features.directions import Directions
from fastboost.model.model_data import ModelData

# Where a row's contributions c nearly cancel, c / sum(c) would be huge. So a column's share is
# (c sum(c) + STEADYING c²) / (sum(c)² + STEADYING sum(c²)), which tends to its share of the squares.
STEADYING = 0.1


class DirectionPlayers(NamedTuple):
    """The Shapley players that are features of one `Directions`: `players[k]` is its feature `parts[k]`."""

    directions: Directions
    players: list[int]
    parts: list[int]

    def shares(self, block: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each player's shares, (rows, columns), given the values `block` of the directions' columns.

        A row's shares sum to 1. A column that pulls against the direction has a negative one.
        """
        standardised = self.directions.standardise(np.asarray(block.T, np.float64)).T
        sources = self.directions.sources()
        for part in self.parts:
            weights = self.directions.weights[part]
            terms = np.ascontiguousarray(standardised * (weights / (np.abs(weights).max() or 1)))
            shares = terms * (terms.sum(axis=1, keepdims=True) + STEADYING * terms)
            totals = shares.sum(axis=1, keepdims=True)
            yield np.where(totals > 1e-200, shares / np.maximum(totals, 1e-200), sources[part].shares)


def direction_features(data: ModelData) -> dict[int, tuple[Directions, int]]:
    """Map each feature of the model that is a direction to its `Directions`, and its part there."""
    groups = [(each, indices) for each, indices in data.layout.groups if isinstance(each, Directions)]
    return {index: (each, part) for each, indices in groups for part, index in enumerate(indices)}


def group_players(players: Sequence[tuple[int, tuple[Directions, int]]]) -> list[DirectionPlayers]:
    """Group (player, (directions, part)) pairs by their `Directions`."""
    groups: dict[Directions, DirectionPlayers] = {}
    for player, (directions, part) in players:
        group = groups.setdefault(directions, DirectionPlayers(directions, [], []))
        group.players.append(player)
        group.parts.append(part)
    return list(groups.values())
