"""Links that only models imported from other libraries have."""

import numpy as np

from fastboost.links.base import Link, OnnxGraph, c_for_each_output

_C_SOFTPLUS = "fmax(out[k], 0) + log1p(exp(-fabs(out[k])))"
_MIN_EXPECTILE_GAP = 1e-6  # XGBoost keeps its expectiles this far apart.


class SoftplusLink(Link):
    """Predicts log(1 + exp(score)), as LightGBM's objective `cross_entropy_lambda` does."""

    name = "softplus"
    c_statements = c_for_each_output(_C_SOFTPLUS)
    c_meaning = "their softplus"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, raw)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values + np.log(-np.expm1(-values))

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        add = graph.add
        return add("Add", add("Max", raw, 0.0), add("Log", add("Add", 1.0, add("Exp", add("Neg", add("Abs", raw))))))


class StackedLink(SoftplusLink):
    """XGBoost's expectiles: the first score is the lowest, and the softplus of each later one is the next gap."""

    name = "stacked"
    c_statements = c_for_each_output(f"k ? out[k - 1] + {_C_SOFTPLUS} + 1e-6 : out[k]")
    c_meaning = "the expectiles"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        gaps = super().transform(raw[1:]) + _MIN_EXPECTILE_GAP
        return np.cumsum(np.vstack([raw[:1], gaps]), axis=0)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        gaps = np.maximum(np.diff(values, axis=0) - _MIN_EXPECTILE_GAP, _MIN_EXPECTILE_GAP)
        return np.concatenate([values[:1], super().inverse(gaps)])

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        gaps = graph.add("Add", super().onnx_transform(graph, raw, n_outputs), _MIN_EXPECTILE_GAP)
        return graph.add("CumSum", graph.add("Where", np.arange(n_outputs) == 0, raw, gaps), 1)


class SignedSquareLink(Link):
    """Squares each score and keeps its sign, which undoes LightGBM's option `reg_sqrt`."""

    name = "square"
    c_statements = c_for_each_output("out[k] * fabs(out[k])")
    c_meaning = "their signed squares"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return raw * np.abs(raw)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.sign(values) * np.sqrt(np.abs(values))

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Mul", raw, graph.add("Abs", raw))


class StepLink(Link):
    """Predicts 1 for a positive score and else 0, as XGBoost's objective `binary:hinge` does."""

    name = "step"
    c_statements = c_for_each_output("out[k] > 0")
    c_meaning = "1 for a positive score, and else 0"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return (raw > 0).astype(np.float64)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.cast(graph.add("Greater", raw, 0.0), np.float64)
