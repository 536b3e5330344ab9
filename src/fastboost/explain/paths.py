"""The tables of tree edges and players for TreeSHAP. `_kernels/predict/shapley.pyx` explains the method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastboost._kernels import shapley
from fastboost.features.base import FeatureLayout, Source
from fastboost.features.directions import Directions, standardise
from fastboost.model.forest import ALL_OUTPUTS, Forest

# Where a row's contributions c nearly cancel, c / sum(c) would be huge. So a column's share is
# (c sum(c) + STEADYING c²) / (sum(c)² + STEADYING sum(c²)), which tends to its share of the squares.
STEADYING = 0.1

# Nodes are traced this many at a time, so that temporary arrays fit the cache and no NumPy call delays Ctrl-C.
PART_NODES = 2**15


class DirectionPlayers(NamedTuple):
    """The Shapley players that are features of one `Directions`: `players[k]` is its feature `parts[k]`."""

    directions: Directions
    players: list[int]
    parts: list[int]

    def shares(self, block: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each player's shares, (rows, columns), given the values `block` of the directions' columns.

        A row's shares sum to 1. A column that pulls against the direction has a negative one.
        """
        standardised = standardise(np.asarray(block.T, np.float64), self.directions.scaling)
        sources = self.directions.sources()
        for part in self.parts:
            weights = self.directions.weights[part]
            contributions = standardised * (weights / (np.abs(weights).max() or 1))
            shares = contributions * (contributions.sum(axis=1, keepdims=True) + STEADYING * contributions)
            totals = shares.sum(axis=1, keepdims=True)
            yield np.where(totals > 1e-200, shares / np.maximum(totals, 1e-200), sources[part].shares)


@dataclass(frozen=True, eq=False)
class Paths:
    """A forest as the tables that the TreeSHAP kernel reads: its trees' edges, and Gauss-Legendre quadrature points.

    Each of `players` is a set of features that get one Shapley value: those attributed to the same input columns in the
    same shares. `expected` is SHAP's base value: the mean raw score, weighted by cover. `categories` and `vectors` are
    the forest's.
    """

    features: np.ndarray  # The features that the forest splits on. An edge's `feature` indexes this array.
    # Each player's input columns, and their shares of its value. A direction's shares vary by row, so it has a spare
    # column instead: the k-th of all the players in `directions` has the k-th after the input columns.
    players: list[Source]
    directions: list[DirectionPlayers]
    shares: np.ndarray  # The kernel's `Share` structs, which say the same as `players`.
    edges: np.ndarray  # An `Edge` for each node but the roots, tree by tree and depth first.
    trees: np.ndarray  # A `TreeEdges` for each tree.
    points: np.ndarray  # A `Point` for each Gauss-Legendre point.
    categories: np.ndarray
    vectors: np.ndarray
    costs: np.ndarray  # The running totals of `_estimate_costs` from 0, as (2, trees + 1).
    expected: np.ndarray  # (outputs,)


def trace_paths(forest: Forest, layout: FeatureLayout) -> Paths:
    """Build the `Paths` of a forest: all that TreeSHAP needs, apart from the rows to explain."""
    is_used = np.zeros(layout.n_features + 1, bool)
    is_used[forest.nodes["feature"]] = True  # Leaves mark the spare last entry.
    features = np.flatnonzero(is_used[:-1])
    players, player_of, directions = _find_players(layout, features)

    edges, means = np.empty(len(forest.nodes) - len(forest), shapley.EDGE), np.zeros(len(forest.baseline))
    n_players, costs = np.zeros(len(forest), np.int64), np.zeros((2, len(forest) + 1))
    first = n_edges = n_listed = 0
    for part in forest.parts(PART_NODES):
        end = first + len(part)
        found, parents = _edges_into_nodes(part, features, player_of)
        reach, players_above = _link_players(part, found, parents)
        n_players[first:end] = np.maximum.reduceat(players_above, part.starts[:-1])
        costs[:, first + 1 : end + 1] = _estimate_costs(part, n_players[first:end])

        has_vector = (part.outputs[part.tree_of_node] == ALL_OUTPUTS) & (part.nodes["feature"] < 0)
        np.add.at(means, part.outputs[part.tree_of_node[~has_vector]], (reach * found["value"])[~has_vector])
        means += (reach[has_vector, None] * part.vectors).sum(axis=0)
        found["value"][has_vector] = np.arange(forest.vector_starts[first], forest.vector_starts[end])
        found["first_category"] += n_listed

        found = found.take(_depth_first(part))
        found["next_depth"] = np.roll(found["depth"], -1)
        edges[n_edges : n_edges + len(found)] = found
        first, n_edges, n_listed = end, n_edges + len(found), n_listed + len(part.categories)

    trees, points = _list_trees(forest, n_players)
    return Paths(
        features=features,
        players=players,
        directions=directions,
        shares=_list_shares(players),
        edges=edges,
        trees=trees,
        points=points,
        categories=forest.categories,
        vectors=np.ascontiguousarray(forest.vectors),
        costs=costs.cumsum(axis=1),
        expected=forest.baseline + means,
    )


def _find_players(
    layout: FeatureLayout, features: np.ndarray
) -> tuple[list[Source], np.ndarray, list[DirectionPlayers]]:
    """Return `Paths.players`, the player of each of `features`, and `Paths.directions`."""
    used = np.intersect1d(features, layout.select(lambda each, _: isinstance(each, Directions))).astype(int).tolist()
    spare = {feature: Source((column,), (1.0,)) for column, feature in enumerate(used, layout.schema.n_columns)}
    sources = [spare.get(feature) or layout.sources[feature] for feature in features.tolist()]
    players = {source: player for player, source in enumerate(dict.fromkeys(sources))}
    directions = [
        DirectionPlayers(each, [players[spare[indices[part]]] for part in parts], parts)
        for each, indices in layout.groups
        if isinstance(each, Directions) and (parts := [part for part, index in enumerate(indices) if index in spare])
    ]
    return list(players), np.array([players[source] for source in sources], int), directions


def _edges_into_nodes(forest: Forest, features: np.ndarray, player_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge that leads to each node, which for a root is a dummy, and each node's parent.

    `features` has all that the forest splits on, in ascending order, and `player_of` the player of each.
    """
    nodes = forest.nodes
    splits = np.flatnonzero(nodes["feature"] >= 0)
    places = np.searchsorted(features, nodes["feature"][splits])
    edges, parents = np.zeros(len(nodes), shapley.EDGE), np.arange(len(nodes))
    edges["player"], edges["z"], edges["depth"] = -1, 1, forest.depths
    edges["value"] = np.where(nodes["feature"] < 0, nodes["value"], 0)
    edges["is_leaf"] = nodes["feature"] < 0
    left = forest.left_children[splits]
    covers = nodes["cover"][left] / 2 + nodes["cover"][left + 1] / 2
    for child, is_left in ((left, True), (left + 1, False)):
        parents[child] = splits
        for name, values in {
            "threshold": np.where(nodes["set_size"][splits] < 0, nodes["threshold"][splits], np.nan),
            "fraction": np.divide(nodes["cover"][child] / 2, covers, out=np.full(len(splits), 0.5), where=covers > 0),
            "feature": places,
            "player": player_of[places],
            "first_category": forest.category_starts[splits],
            "set_size": nodes["set_size"][splits],
            "is_left": is_left,
            "takes_missing": nodes["missing_left"][splits] == is_left,
        }.items():
            edges[name][child] = values
    return edges, parents


def _link_players(forest: Forest, edges: np.ndarray, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the fields `previous` and `z` of `edges`, the edge into each node. `parents` is each node's parent.

    An edge's player is the group of features that its split belongs to. `previous` is the depth of the nearest edge
    above with the same player, or 0, and `z` is the product of that player's cover fractions down to this edge.

    Return each node's fraction of its tree's cover, and the number of distinct players on the path to each node.
    """
    player, reach, n_players = edges["player"].copy(), np.ones(len(edges)), np.zeros(len(edges), np.int64)
    for splits in forest.levels():
        earlier, own = splits.copy(), player[forest.left_children[splits]]
        searching = np.arange(len(splits))
        while len(searching):
            above = player[earlier[searching]]
            searching = searching[(above != own[searching]) & (above >= 0)]
            earlier[searching] = parents[earlier[searching]]
        for child in (forest.left_children[splits], forest.left_children[splits] + 1):
            edges["previous"][child] = forest.depths[earlier]
            edges["z"][child] = edges["z"][earlier] * edges["fraction"][child]
            reach[child] = reach[splits] * edges["fraction"][child]
            n_players[child] = n_players[splits] + (player[earlier] < 0)
    return reach, n_players


def _depth_first(forest: Forest) -> np.ndarray:
    """Return the indices of the forest's nodes but the roots, tree by tree in depth-first preorder."""
    low, high = forest.leaf_ranges()
    places = forest.starts[forest.tree_of_node]
    for splits in forest.levels():
        left = forest.left_children[splits]
        places[left], places[left + 1] = places[splits] + 1, places[splits] + 2 * (high[left] - low[left])
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    return np.delete(order, forest.starts[:-1])


def _estimate_costs(forest: Forest, n_players: np.ndarray) -> np.ndarray:
    """Return the nanoseconds that each tree takes for a block of rows, (2, trees): for SHAP values, then interactions.

    `n_players` is the most players on a path of each tree. The estimates only space out the checks for Ctrl-C.
    """
    n_edges, n_points = forest.sizes - 1, (n_players + 1) // 2
    depth = np.add.reduceat(forest.depths, forest.starts[:-1], dtype=np.int64) / forest.sizes
    n_credits = np.minimum(depth, n_players) ** [[1], [2]] / [[1], [2]]  # A vector leaf adds this many credits.
    of_scalars = n_points * np.array([np.full(len(forest), 10), 20 + 3 * depth])
    of_vectors = 10 * n_points + 1.5 * n_credits * (n_points + len(forest.baseline))
    return n_edges * (20 + np.where(forest.outputs == ALL_OUTPUTS, of_vectors, of_scalars))


def _list_shares(players: list[Source]) -> np.ndarray:
    """Return the kernel's table of (player, column, fraction). Players of one column come first, as in `share_out`."""
    order = sorted(range(len(players)), key=lambda player: len(players[player].columns) > 1)
    shares = [(player, *share) for player in order for share in zip(*players[player], strict=True)]
    return np.array(shares, shapley.SHARE)


def _list_trees(forest: Forest, n_players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the TreeSHAP kernel's table of trees and its table of Gauss-Legendre quadrature points.

    A tree's row is (first edge, end of edges, output, first point, number of points). `n_players` is the most
    distinct Shapley players on a path of each tree, which decides how many points the tree needs.
    """
    n_points = np.maximum((n_players + 1) // 2, 1)
    counts, places = np.unique(n_points, return_inverse=True)
    rules = map(np.polynomial.legendre.leggauss, counts.tolist())
    roots, weights = np.hstack([np.empty((2, 0)), *rules])
    starts = forest.starts - np.arange(len(forest) + 1)
    trees = np.column_stack([starts[:-1], starts[1:], forest.outputs, (np.cumsum(counts) - counts)[places], n_points])
    return trees, np.column_stack([(1 + roots) / 2, weights / 2, -2 / (1 - roots)])
