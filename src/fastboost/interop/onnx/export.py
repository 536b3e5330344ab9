"""Export to ONNX."""

from typing import Any

from fastboost._core.rules import Rule
from fastboost.interop.onnx.features import add_features
from fastboost.interop.onnx.graph import Graph
from fastboost.interop.onnx.scores import add_scores
from fastboost.interop.shared import check_exportable
from fastboost.model.model import model_data


def to_onnx(model: Any, *, ml_opset: int = 5) -> Any:
    """Export a model to ONNX.

    A model of an array takes one float64 matrix, "X". A model of a frame takes each column by name, as (rows, 1):
    strings for text categories, and else float64, with times as seconds, or as the numbers that training had. The
    outputs are "prediction", then "probabilities" for a classifier or "spread" for a Gaussian model, and last "raw".

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    ml_opset : 5 or 3, default=5
        The version of `ai.onnx.ml`. 5 keeps float64, and needs onnxruntime 1.24. 3 runs on 1.15, and rounds the sum
        of the trees to float32, which is seven digits.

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
    check_exportable(data, "to_onnx")
    graph, n_outputs = Graph(data.feature_names, ml_opset), len(data.forest.baseline)
    raw = add_scores(graph, data.root, add_features(graph, data))
    data.link.declare_onnx_outputs(graph, raw, n_outputs, data.classes)
    graph.output("raw", raw, n_outputs)
    return graph.model()
