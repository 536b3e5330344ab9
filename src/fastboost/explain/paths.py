"""Builds the tables of tree edges for TreeSHAP. `_kernels/predict/shapley.pyx` explains the method and its terms."""

from dataclasses import dataclass

import numpy as np

from fastboost._kernels import shapley
from fastboost.features.base import Source
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData


@dataclass(frozen=True, eq=False)
class Paths:
    """A model as the tables that the TreeSHAP kernel reads: its trees' edges, and Gauss-Legendre quadrature points.

    Each of `players` is a set of features that get one Shapley value: those attributed to the same input columns in the
    same shares. `expected` is SHAP's base value.
    """

    features: np.ndarray  # the features that the forest splits on; an edge's `feature` indexes this array
    players: list[Source]  # each player's input columns, and their shares of its value
    edges: np.ndarray  # the kernel's `Edge` for each node but the roots, tree by tree and depth first
    trees: np.ndarray  # its `TreeEdges` for each tree
    points: np.ndarray  # its `Point` for each Gauss-Legendre point
    categories: np.ndarray  # `Forest.categories`
    expected: np.ndarray  # (outputs,): the cover-weighted mean raw score, which is SHAP's base value


def trace_paths(data: ModelData) -> Paths:
    """Build the `Paths` of a model: all that TreeSHAP needs, apart from the rows to explain."""
    forest = data.forest.with_scalar_leaves()
    nodes = forest.nodes
    splits = np.flatnonzero(nodes["feature"] >= 0)
    features, places = np.unique(nodes["feature"][splits], return_inverse=True)
    sources = [data.sources[feature] for feature in features.tolist()]
    players = {columns: player for player, columns in enumerate(dict.fromkeys(sources))}

    # Each node gets the edge that leads to it from its parent. The roots' dummy edges are dropped at the end.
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
            "player": np.array([players[columns] for columns in sources], int)[places],
            "first_category": forest.category_starts[splits],
            "set_size": nodes["set_size"][splits],
            "is_left": is_left,
            "takes_missing": nodes["missing_left"][splits] == is_left,
        }.items():
            edges[name][child] = values

    reach, n_players = _link_players(forest, edges, parents)
    outputs = forest.outputs[forest.tree_of_node]
    expected = forest.baseline + np.bincount(outputs, reach * edges["value"], len(forest.baseline))
    edges = edges[_depth_first(forest)]
    edges = edges[edges["depth"] > 0]
    edges["next_depth"] = np.roll(edges["depth"], -1)
    trees, points = _list_trees(forest, n_players)
    return Paths(features, list(players), edges, trees, points, forest.categories, expected)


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
        while len(
            searching := searching[(player[earlier[searching]] != own[searching]) & (player[earlier[searching]] >= 0)]
        ):
            earlier[searching] = parents[earlier[searching]]
        for child in (forest.left_children[splits], forest.left_children[splits] + 1):
            edges["previous"][child] = forest.depths[earlier]
            edges["z"][child] = edges["z"][earlier] * edges["fraction"][child]
            reach[child] = reach[splits] * edges["fraction"][child]
            n_players[child] = n_players[splits] + (player[earlier] < 0)
    return reach, n_players


def _depth_first(forest: Forest) -> np.ndarray:
    """Return the indices of the forest's nodes, tree by tree in depth-first preorder."""
    return np.lexsort((forest.depths, forest.leaf_ranges()[0], forest.tree_of_node))


def _list_trees(forest: Forest, n_players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the TreeSHAP kernel's table of trees and its table of Gauss-Legendre quadrature points.

    A tree's row is (first edge, end of edges, output, first point, number of points). `n_players` is the number of
    distinct Shapley players on the path to each node, which decides how many points a tree needs.
    """
    n_points = np.ones(len(forest), np.int64)
    np.maximum.at(n_points, forest.tree_of_node, (n_players + 1) // 2)
    counts, places = np.unique(n_points, return_inverse=True)
    roots, weights = np.hstack(
        [np.empty((2, 0)), *(np.polynomial.legendre.leggauss(count) for count in counts.tolist())]
    )
    starts = forest.starts - np.arange(len(forest) + 1)
    trees = np.column_stack([starts[:-1], starts[1:], forest.outputs, (np.cumsum(counts) - counts)[places], n_points])
    return trees, np.column_stack([(1 + roots) / 2, weights / 2, -2 / (1 - roots)])
