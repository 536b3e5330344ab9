"""The link of ordered classes."""

from dataclasses import dataclass, field

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost.links.base import Link, OnnxGraph, by_row
from fastboost.links.probabilities import SigmoidLink, declare_classes

_SIGMOID = SigmoidLink()


@dataclass(frozen=True)
class OrdinalLink(Link):
    """The cumulative link: the one score s gives class k or a lower one the probability sigmoid(cuts[k] - scale * s).

    `transform` gives a probability for each class, and so has one more output than there are `cuts`, which rise.
    """

    name = "ordinal"
    n_outputs = 1
    c_meaning = "each class's probability, so `out` needs room for all the classes"

    cuts: tuple[float, ...] = field(default=(-1.0, 1.0), compare=False)
    scale: float = field(default=1.0, compare=False)

    @property
    def c_statements(self) -> str:  # type: ignore[override]
        return f"""\
    static const double cuts[] = {{{", ".join(cut.hex() for cut in self.cuts)}, INFINITY}};
    const double score = {self.scale.hex()} * out[0];
    for (int k = 0; k <= {len(self.cuts)}; k++) {{
        const double low = k ? cuts[k - 1] : -INFINITY;
        out[k] = -expm1(low - cuts[k]) / (1 + exp(score - cuts[k])) / (1 + exp(low - score));
    }}
"""

    def transform(self, raw: np.ndarray) -> np.ndarray:
        # A product of three positive factors. The difference of two sigmoids would lose the small probabilities.
        over = self.scale * raw[0] - np.array(self.cuts)[:, None]
        probabilities = np.repeat(self._widths[:, None], raw.shape[1], axis=1)
        probabilities[:-1] *= _SIGMOID.transform(-over)
        probabilities[1:] *= _SIGMOID.transform(over)
        return probabilities

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return (self.cuts[0] - _SIGMOID.inverse(values[:1])) / self.scale

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        return by_row(self.transform(raw))

    def decide(self, raw: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        assert classes is not None
        return classes.take(self.transform(raw).argmax(axis=0))

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        score = graph.add("Mul", raw, self.scale)
        below = _SIGMOID.onnx_transform(graph, graph.add("Sub", [*self.cuts, np.inf], score), 1)
        above = _SIGMOID.onnx_transform(graph, graph.add("Sub", score, [-np.inf, *self.cuts]), 1)
        return graph.add("Mul", graph.add("Mul", self._widths, below), above)

    def declare_onnx_outputs(self, graph: OnnxGraph, raw: str, n_outputs: int, classes: np.ndarray | None) -> None:
        assert classes is not None
        probabilities = self.onnx_transform(graph, raw, n_outputs)
        declare_classes(graph, classes, probabilities, probabilities)

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == len(self.cuts) + 1

    @property
    def _widths(self) -> np.ndarray:
        """For each class, 1 - exp(-the distance between its cuts)."""
        return np.concatenate([[1], 1 - kernels.exps(-np.diff(self.cuts)), [1]])
