"""Export to ONNX."""

from typing import Any

import numpy as np

from fastboost.interop.onnx_features import add_features
from fastboost.interop.onnx_graph import Graph
from fastboost.model.forest import Forest
from fastboost.model.model import model_data

AT_MOST, BELOW, AMONG = 0, 1, 6  # TreeEnsemble's modes


def to_onnx(model: Any) -> Any:
    """Export a model to ONNX.

    A model of an array takes one float64 matrix, "X". A model of a frame takes each column by name, as (rows, 1):
    strings for text categories, and else float64, with times as seconds. The outputs are "prediction", then
    "probabilities" for a classifier, and last "raw".

    Parameters
    ----------
    model : Model or fitted estimator
        The model.

    Returns
    -------
    onnx.ModelProto
        The graph, for opset 21 and `ai.onnx.ml` 5.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> [each.name for each in fb.to_onnx(model).graph.input]
    ['size', 'city']
    """
    data = model_data(model)
    graph, n_outputs = Graph(data.feature_names), len(data.forest.baseline)
    raw = _add_forest(graph, data.forest.with_scalar_leaves(), add_features(graph, data))
    linked = _add_link(graph, data.link, raw, n_outputs)

    def by_row(name: str, scores: str) -> None:
        if n_outputs == 1:
            graph.output(name, graph.add("Squeeze", scores, [1]), np.float64)
        else:
            graph.output(name, scores, np.float64, n_outputs)

    if data.classes is None:
        by_row("prediction", linked)
    else:
        scores = graph.add("Concat", graph.add("Neg", raw), raw, axis=1) if n_outputs == 1 else raw
        classes = np.array(data.classes.tolist(), object if isinstance(data.classes[0], str) else None)
        graph.output(
            "prediction", graph.add("Gather", classes, graph.add("ArgMax", scores, axis=1, keepdims=0)), classes.dtype
        )
        graph.output("probabilities", linked, np.float64, len(classes))
    by_row("raw", raw)
    return graph.model()


def _add_link(graph: Graph, link: str, raw: str, n_outputs: int) -> str:
    add = graph.add

    def sigmoid(scores: str) -> str:
        return add("Div", 1.0, add("Add", 1.0, add("Exp", add("Neg", scores))))

    return {
        "identity": lambda: raw,
        "sorted": lambda: add("TopK", raw, [n_outputs], n_outputs=2, largest=0),
        "exp": lambda: add("Exp", raw),
        "sigmoid": lambda: sigmoid(raw),
        "logistic": lambda: sigmoid(add("Concat", add("Neg", raw), raw, axis=1)),
        "softmax": lambda: add("Softmax", raw, axis=1),
        "softplus": lambda: add("Log", add("Add", 1.0, add("Exp", raw))),
        "square": lambda: add("Mul", raw, add("Abs", raw)),
        "step": lambda: graph.cast(add("Greater", raw, 0.0), np.float64),
    }[link]()


def _add_forest(graph: Graph, forest: Forest, features: str) -> str:
    # (rows, outputs). TreeEnsemble numbers splits and leaves apart, and has no tree without a split.
    nodes, is_bare = forest.nodes, forest.sizes == 1
    constants = np.bincount(forest.outputs[is_bare], nodes["value"][forest.starts[:-1][is_bare]], len(forest.baseline))
    is_split = nodes["feature"] >= 0
    if not is_split.any():
        shape = graph.add("Concat", graph.add("Shape", features, end=1), [len(constants)], axis=0)
        return graph.add("Expand", forest.baseline + constants, shape)
    numbers = np.where(is_split, np.cumsum(is_split), np.cumsum(~is_split)) - 1
    splits, left = nodes[is_split], forest.left_children[is_split]
    sizes = splits["set_size"]
    sets = np.insert(forest.categories.astype(np.float64), np.cumsum(sizes[sizes > 0]), np.nan)
    trees = graph.add(
        "TreeEnsemble",
        features,
        n_targets=len(forest.baseline),
        tree_roots=numbers[forest.starts[:-1][~is_bare]].tolist(),
        nodes_featureids=splits["feature"].tolist(),
        nodes_modes=np.select([sizes < 0, sizes == 0], [AT_MOST, BELOW], AMONG).astype(np.uint8),
        nodes_splits=splits["threshold"].copy(),  # an empty set's is 0, which no code is below
        nodes_missing_value_tracks_true=splits["missing_left"].tolist(),
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=(1 - is_split[left]).tolist(),
        nodes_falsenodeids=numbers[left + 1].tolist(),
        nodes_falseleafs=(1 - is_split[left + 1]).tolist(),
        leaf_targetids=forest.outputs[forest.tree_of_node[~is_split]].tolist(),
        leaf_weights=nodes["value"][~is_split],
        membership_values=sets if len(sets) else None,
    )
    return graph.add("Add", trees, forest.baseline + constants)
