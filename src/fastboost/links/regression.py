"""Links of regression models."""

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost.links.base import Link, OnnxGraph, c_for_each_output, elementwise, portable_log


class IdentityLink(Link):
    """Predicts the raw scores themselves."""

    name = "identity"
    c_statements = ""
    c_meaning = "the same"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return raw


class SortedLink(Link):
    """Sorts each row's scores, so that the predictions for several quantile levels never cross."""

    name = "sorted"
    has_related_outputs = has_ordered_outputs = True
    c_statements = """\
    for (int k = 1; k < N_OUTPUTS; k++) {
        const double value = out[k];
        int place = k;
        for (; place && out[place - 1] > value; place--) out[place] = out[place - 1];
        out[place] = value;
    }
"""
    c_meaning = "them in rising order"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return np.sort(raw, axis=0)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("TopK", raw, [n_outputs], n_outputs=2, largest=0)


class ExpLink(Link):
    """Predicts the exponential of each score: the log link of Poisson, gamma and Tweedie regression."""

    name = "exp"
    c_statements = c_for_each_output("exp(out[k])")
    c_meaning = "their exponentials"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return elementwise(kernels.exps, raw)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return portable_log(values)

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Exp", raw)


class GaussianLink(Link):
    """Reads two scores as the mean and the log standard deviation of a normal distribution, and predicts the mean."""

    name = "gaussian"
    n_outputs = 2
    has_spread = True
    c_statements = "    out[1] = exp(out[1]);\n"
    c_meaning = "the mean and the spread"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return np.array([raw[0], np.exp(raw[1])])

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values[:1], portable_log(values[1:])])

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Where", np.array([True, False]), raw, graph.add("Exp", raw))

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw[0]

    def declare_onnx_outputs(self, graph: OnnxGraph, raw: str, n_outputs: int, classes: np.ndarray | None) -> None:
        linked = self.onnx_transform(graph, raw, n_outputs)
        graph.output("prediction", graph.add("Gather", raw, 0, axis=1), np.float64)
        graph.output("spread", graph.add("Gather", linked, 1, axis=1), np.float64)

    def expand_offset(self, offset: np.ndarray | None) -> np.ndarray | None:
        """Apply a single offset to the mean alone, and leave the spread as it is."""
        if offset is not None and len(offset) == 1:
            return np.vstack([offset, np.zeros_like(offset)])
        return offset
