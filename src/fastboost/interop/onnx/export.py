"""Export to ONNX."""

from typing import Any

import numpy as np

from fastboost._core.rules import Rule
from fastboost.interop.onnx.features import add_features
from fastboost.interop.onnx.graph import Graph
from fastboost.interop.onnx.trees import add_forest
from fastboost.model.model import model_data


def to_onnx(model: Any, *, ml_opset: int = 5) -> Any:
    """Export a model to ONNX.

    A model of an array takes one float64 matrix, "X". A model of a frame takes each column by name, as (rows, 1):
    strings for text categories, and else float64, with times as seconds. The outputs are "prediction", then
    "probabilities" for a classifier or "spread" for a Gaussian model, and last "raw".

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    ml_opset : 5 or 3, default=5
        The version of `ai.onnx.ml`. 5 is exact, and needs onnxruntime 1.24. 3 runs on 1.15, and rounds the sum of the
        trees to float32, which is seven digits.

    Returns
    -------
    onnx.ModelProto
        The graph.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> [each.name for each in fb.to_onnx(model).graph.input]
    ['size', 'city']
    """
    Rule("5 or 3", lambda value: type(value) is int and value in (5, 3)).check("ml_opset", ml_opset)
    data = model_data(model)
    graph, n_outputs = Graph(data.feature_names, ml_opset), len(data.forest.baseline)
    raw = add_forest(graph, data.forest, add_features(graph, data))
    linked = _add_link(graph, data.link, raw, n_outputs)

    def by_row(name: str, scores: str) -> None:
        if n_outputs == 1:
            graph.output(name, graph.add("Squeeze", scores, [1]), np.float64)
        else:
            graph.output(name, scores, np.float64, n_outputs)

    if data.link == "gaussian":
        graph.output("prediction", graph.add("Gather", raw, 0, axis=1), np.float64)
        graph.output("spread", graph.add("Gather", linked, 1, axis=1), np.float64)
    elif data.classes is None:
        by_row("prediction", linked)
    elif data.link == "labels":
        graph.output("prediction", graph.cast(graph.add("Greater", raw, 0.0), np.int64), np.int64, n_outputs)
        by_row("probabilities", linked)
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

    def softplus() -> str:
        return add("Add", add("Max", raw, 0.0), add("Log", add("Add", 1.0, add("Exp", add("Neg", add("Abs", raw))))))

    return {
        "identity": lambda: raw,
        "cox": lambda: raw,
        "aft": lambda: raw,
        "gaussian": lambda: add("Exp", raw),
        "labels": lambda: sigmoid(raw),
        "sorted": lambda: add("TopK", raw, [n_outputs], n_outputs=2, largest=0),
        "exp": lambda: add("Exp", raw),
        "sigmoid": lambda: sigmoid(raw),
        "logistic": lambda: sigmoid(add("Concat", add("Neg", raw), raw, axis=1)),
        "softmax": lambda: add("Softmax", raw, axis=1),
        "softplus": softplus,
        "stacked": lambda: add("CumSum", add("Where", np.arange(n_outputs) == 0, raw, add("Add", softplus(), 1e-6)), 1),
        "square": lambda: add("Mul", raw, add("Abs", raw)),
        "step": lambda: graph.cast(add("Greater", raw, 0.0), np.float64),
    }[link]()
