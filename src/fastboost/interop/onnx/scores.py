"""A model's raw scores as ONNX nodes in float64. Tensors are passed by name, and have the rows first.

A forest is one node: TreeEnsemble in opset 5 of `ai.onnx.ml`, or TreeEnsembleRegressor in opset 3.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastboost.interop.onnx.features import add_own_code, add_place
from fastboost.interop.onnx.graph import Graph, check_size
from fastboost.model.branches import Branch, Gate
from fastboost.model.forest import ALL_OUTPUTS, Forest
from fastboost.model.terms import IS_MISSING, IS_NUMBER, MAX_EXPONENT, Activation, Inputs, Lines, LogTrend, Network

AT_MOST, BELOW, AMONG = 0, 1, 6  # These are TreeEnsemble's modes BRANCH_LEQ, BRANCH_LT and BRANCH_MEMBER.


def add_scores(graph: Graph, branch: Branch, features: str) -> str:
    """Add the nodes of the forest and the terms on the tensor `features`, and return the raw scores' name."""
    raw = _add_forest(graph, branch.forest, features)
    for term in branch.terms:
        raw = graph.add("Add", raw, _FORMS[type(term)](term, graph, features))
    return raw


def _gate(gate: Gate, graph: Graph, features: str) -> str:
    is_other = graph.add("Greater", graph.add("Gather", features, [gate.feature], axis=1), gate.threshold)
    other, usual = add_scores(graph, gate.other, features), add_scores(graph, gate.usual, features)
    return graph.add("Where", is_other, other, usual)


def _log_trend(trend: LogTrend, graph: Graph, features: str) -> str:
    sums = graph.add("Add", _lines(trend.lines, graph, features), _add_forest(graph, trend.forest, features))
    return graph.add("Mul", graph.add("Exp", graph.add("Min", sums, MAX_EXPONENT)), float(trend.weight))


def _network(network: Network, graph: Graph, features: str) -> str:
    values = _add_inputs(graph, network.inputs, features)
    for weights, activation in zip(network.weights, network.activations, strict=True):
        values = graph.add("Add", graph.add("MatMul", values, weights[1:]), weights[0])
        if activation == Activation.GATED:
            gate = graph.add("Add", _softened(graph, values, np.ones(1)), 1.0)
            values = graph.add("Mul", values, graph.add("Div", gate, np.full(weights.shape[1], 2.0)))
        elif activation == Activation.COSINE:
            values = _cosine_of_turns(graph, values)
    return values


def _add_inputs(graph: Graph, inputs: Inputs, features: str) -> str:
    test, centre, factor, low, high, softness = inputs.rules.T
    columns, where = graph.add("Gather", features, inputs.columns, axis=1), partial(graph.add, "Where")
    is_known = graph.add("Equal", columns, columns)
    is_missing = graph.add("And", graph.add("Not", is_known), test == IS_MISSING)
    has_code = graph.add("And", graph.add("Equal", columns, test), test >= 0)
    flags = graph.cast(graph.add("Or", is_missing, has_code), np.float64)
    values = where(test == IS_NUMBER, where(is_known, columns, centre), flags)
    values = graph.add("Mul", graph.add("Sub", values, centre), factor)
    return _softened(graph, graph.add("Min", graph.add("Max", values, low), high), softness)


def _softened(graph: Graph, values: str, softness: np.ndarray) -> str:
    """Return values / √(1 + softness * values²)."""
    squares = graph.add("Mul", graph.add("Mul", values, values), softness)
    return graph.add("Div", values, graph.add("Sqrt", graph.add("Add", squares, 1.0)))


def _cosine_of_turns(graph: Graph, turns: str) -> str:
    """Return `cosine_of_turns` of `layers.h`. Older runtimes have no cosine in float64."""
    nearest = graph.add("Floor", graph.add("Add", turns, 0.5))
    angle = graph.add("Mul", graph.add("Sub", 0.25, graph.add("Abs", graph.add("Sub", turns, nearest))), 2 * math.pi)
    square, total = graph.add("Mul", angle, angle), graph.add("Constant", value=np.asarray(1 / math.factorial(13)))
    for power in range(11, 0, -2):
        total = graph.add("Add", graph.add("Mul", square, total), (-1) ** (power // 2) / math.factorial(power))
    return graph.add("Mul", angle, total)


def _lines(lines: Lines, graph: Graph, features: str) -> str:
    *codes, times = (graph.add("Gather", features, [index], axis=1) for index in lines.features)
    times = graph.add("Where", graph.add("Equal", times, times), times, lines.end)
    ages = graph.add("Mul", graph.add("Sub", times, lines.end), float(lines.scale))
    ages = graph.add("Clip", ages, -float(lines.max_age), float(lines.max_age))
    ahead = graph.add("Max", ages, 0.0)
    ages = graph.add("Div", ages, graph.add("Add", graph.add("Mul", ahead, float(lines.damping)), 1.0))
    digits = [add_own_code(graph, code, radix) for code, radix in zip(codes, lines.radices, strict=True)]
    place = add_place(graph, digits, lines.radices, lines.keys) if digits else [0]
    tables = lines.levels, lines.slopes, lines.widening
    level, slope, widening = (graph.add("Gather", table.T, place) for table in tables)
    values = graph.add("Add", level, graph.add("Mul", slope, ages))
    return graph.add("Add", values, graph.add("Mul", widening, graph.add("Div", ahead, graph.add("Add", ahead, 1.0))))


# Each kind of term has a function that returns the name of its values, (rows, outputs).
_FORMS: dict[type, Callable[..., str]] = {Gate: _gate, LogTrend: _log_trend, Network: _network, Lines: _lines}


def _add_forest(graph: Graph, forest: Forest, features: str) -> str:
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
        nodes_splits=splits["threshold"].copy(),  # An empty category set becomes "code < 0", which is never true.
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
