"""A forest as one ONNX node: TreeEnsemble in opset 5 of `ai.onnx.ml`, or TreeEnsembleRegressor in opset 3."""

import numpy as np

from fastboost.interop.onnx.graph import Graph, check_size
from fastboost.model.forest import ALL_OUTPUTS, Forest

AT_MOST, BELOW, AMONG = 0, 1, 6  # TreeEnsemble's modes BRANCH_LEQ, BRANCH_LT and BRANCH_MEMBER


def add_forest(graph: Graph, forest: Forest, features: str) -> str:
    """Add nodes that run `forest` on the tensor `features`. Return the raw scores' name: (rows, outputs) of float64."""
    if (forest.sizes > 1).any():
        return (_add_ensemble if graph.ml_opset == 5 else _add_regressor)(graph, forest, features)
    shape = graph.add("Concat", graph.add("Shape", features, end=1), [len(forest.baseline)], axis=0)
    return graph.add("Expand", _constant_scores(forest.with_scalar_leaves()), shape)


def _constant_scores(forest: Forest) -> np.ndarray:
    """Return the constant part of the raw scores, (outputs,): the baseline plus the trees that are a single leaf."""
    is_bare = forest.sizes == 1
    values = forest.nodes["value"][forest.starts[:-1][is_bare]]
    return forest.baseline + np.bincount(forest.outputs[is_bare], values, len(forest.baseline))


def _add_ensemble(graph: Graph, forest: Forest, features: str) -> str:
    """Add the forest as a TreeEnsemble node, and return the name of the raw scores.

    That operator numbers splits and leaves separately, has only scalar leaves, and allows no tree without a split.
    """
    check_size(16 * (len(forest.nodes) + 2 * forest.vectors.size))
    forest = forest.with_scalar_leaves()
    nodes, is_split = forest.nodes, forest.nodes["feature"] >= 0
    numbers = np.where(is_split, np.cumsum(is_split), np.cumsum(~is_split)) - 1
    splits, left = nodes[is_split], forest.left_children[is_split]
    sizes = splits["set_size"]
    sets = np.insert(forest.categories.astype(np.float64), np.cumsum(sizes[sizes > 0]), np.nan)
    trees = graph.add(
        "TreeEnsemble",
        features,
        n_targets=len(forest.baseline),
        tree_roots=numbers[forest.starts[:-1][forest.sizes > 1]].tolist(),
        nodes_featureids=splits["feature"].tolist(),
        nodes_modes=np.select([sizes < 0, sizes == 0], [AT_MOST, BELOW], AMONG).astype(np.uint8),
        nodes_splits=splits["threshold"].copy(),  # an empty category set becomes "code < 0", which is never true
        nodes_missing_value_tracks_true=splits["missing_left"].tolist(),
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=(1 - is_split[left]).tolist(),
        nodes_falsenodeids=numbers[left + 1].tolist(),
        nodes_falseleafs=(1 - is_split[left + 1]).tolist(),
        leaf_targetids=forest.outputs[forest.tree_of_node[~is_split]].tolist(),
        leaf_weights=nodes["value"][~is_split],
        membership_values=sets if len(sets) else None,
    )
    return graph.add("Add", trees, _constant_scores(forest))


def _add_regressor(graph: Graph, forest: Forest, features: str) -> str:
    """Add the forest as a TreeEnsembleRegressor node, and return the name of the raw scores.

    That operator cannot test membership of a set, so a categorical split becomes a chain of equality tests that all
    lead to the same left child. Its result is float32, so the baseline is added afterwards, in float64.
    """
    n_links = forest.nodes["set_size"].clip(1)
    check_size(30 * int(n_links.sum()) + 14 * forest.vectors.size)
    firsts, owner = np.append(0, np.cumsum(n_links)), np.arange(len(n_links)).repeat(n_links)
    nodes, tree, places = forest.nodes[owner], forest.tree_of_node[owner], np.arange(len(owner))
    root, is_split, left = firsts[forest.starts[tree]], nodes["feature"] >= 0, forest.left_children[owner]
    thresholds = nodes["threshold"].copy()
    thresholds[nodes["set_size"] > 0] = forest.categories
    right = np.where(places + 1 < firsts[owner + 1], places + 1, firsts[left + 1])

    has_vector = (forest.outputs[tree] == ALL_OUTPUTS) & ~is_split
    scalars, n_outputs = np.flatnonzero(~has_vector & ~is_split), len(forest.baseline)
    leaves = np.append(scalars, np.flatnonzero(has_vector).repeat(n_outputs))
    modes = np.select([~is_split, nodes["set_size"] < 0, nodes["set_size"] == 0], [0, 1, 2], 3)
    trees = graph.add(
        "TreeEnsembleRegressor",
        features,
        n_targets=n_outputs,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=(places - root).tolist(),
        nodes_featureids=nodes["feature"].clip(0).tolist(),
        nodes_modes=np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_LT", b"BRANCH_EQ"], object)[modes].tolist(),
        nodes_values_as_tensor=thresholds,
        nodes_missing_value_tracks_true=nodes["missing_left"].tolist(),
        nodes_truenodeids=np.where(is_split, firsts[left] - root, 0).tolist(),
        nodes_falsenodeids=np.where(is_split, right - root, 0).tolist(),
        target_treeids=tree[leaves].tolist(),
        target_nodeids=(places - root)[leaves].tolist(),
        target_ids=np.append(forest.outputs[tree[scalars]], np.arange(forest.vectors.size) % n_outputs).tolist(),
        target_weights_as_tensor=np.append(nodes["value"][scalars], forest.vectors),
    )
    return graph.add("Add", graph.cast(trees, np.float64), forest.baseline)
