"""Links that give probabilities: of two classes, of many, of ordered ones, of several labels, or of a share."""

from dataclasses import dataclass, field

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._kernels import gradients as kernels
from fastboost.links.base import Link, OnnxGraph, by_row, c_for_each_output, elementwise, portable_log


class ProbabilityLink(Link):
    """Base of the links whose values are probabilities. Given class labels, it decides for the likeliest class."""

    @property
    def cutoff(self) -> float:
        """With one raw score for two classes, the score above which it decides for the second."""
        return 0.0

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        return self.predict(raw)

    def decide(self, raw: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        if classes is None:
            return self.predict(raw)
        return classes.take(raw[0] > self.cutoff if len(raw) == 1 else raw.argmax(axis=0))

    def declare_onnx_outputs(self, graph: OnnxGraph, raw: str, n_outputs: int, classes: np.ndarray | None) -> None:
        if classes is None:
            super().declare_onnx_outputs(graph, raw, n_outputs, classes)
        else:
            scores = _onnx_both_classes(graph, graph.add("Sub", raw, self.cutoff)) if n_outputs == 1 else raw
            _declare_classes(graph, classes, scores, self.onnx_transform(graph, raw, n_outputs))

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == n_outputs


class SigmoidLink(ProbabilityLink):
    """Applies the logistic function to each score: for shares, and for imported one-versus-rest classifiers."""

    name = "sigmoid"
    c_statements = c_for_each_output("1 / (1 + exp(-out[k]))")
    c_meaning = "a probability for each"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return elementwise(lambda scores: kernels.logistic(scores)[:, 1].copy(), raw)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return portable_log(values / (1 - values))

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Div", 1.0, graph.add("Add", 1.0, graph.add("Exp", graph.add("Neg", raw))))

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes in (0, n_outputs)


@dataclass(frozen=True)
class LogisticLink(SigmoidLink):
    """Binary classification: the one score is the log odds of the second class."""

    name = "logistic"
    n_outputs = 1
    c_meaning = "the probability of the second class"

    decision_threshold: float = field(default=0.5, compare=False)

    @property
    def threshold(self) -> float:
        return self.decision_threshold

    @cached_property
    def cutoff(self) -> float:
        return float(self.inverse(np.array([self.threshold]))[0])

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        return kernels.logistic(raw[0])

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        """Add nodes that give the probabilities of both classes, shape (rows, 2), and return the result's name."""
        return super().onnx_transform(graph, _onnx_both_classes(graph, raw), n_outputs)

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == 2


class LabelsLink(SigmoidLink):
    """Multilabel classification: each score is the log odds of one label, and a row may have any number of labels."""

    name = "labels"
    is_multilabel = True
    c_meaning = "each label's probability"

    def decide(self, raw: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        return by_row(raw > 0).astype(np.int64)

    def declare_onnx_outputs(self, graph: OnnxGraph, raw: str, n_outputs: int, classes: np.ndarray | None) -> None:
        graph.output("prediction", graph.cast(graph.add("Greater", raw, 0.0), np.int64), n_outputs, np.int64)
        graph.output("probabilities", self.onnx_transform(graph, raw, n_outputs), n_outputs)

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == n_outputs


class SoftmaxLink(ProbabilityLink):
    """Multiclass classification: one score per class, turned into probabilities that sum to 1."""

    name = "softmax"
    has_related_outputs = True
    c_statements = """\
    double highest = out[0], total = 0;
    for (int k = 1; k < N_OUTPUTS; k++) highest = fmax(highest, out[k]);
    for (int k = 0; k < N_OUTPUTS; k++) total += out[k] = exp(out[k] - highest);
""" + c_for_each_output("out[k] / total")
    c_meaning = "each class's probability"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        probabilities = np.empty_like(raw)
        kernels.softmax(raw, probabilities, 1)
        return probabilities

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return portable_log(values)

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Softmax", raw, axis=1)


_SIGMOID = SigmoidLink()


@dataclass(frozen=True)
class OrdinalLink(Link):
    """The cumulative link: the one score s gives class k or a lower one the probability sigmoid(cuts[k] - scale * s).

    `transform` gives a probability for each class, and so has one more output than there are rising cutpoints.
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

    def class_scores(self, raw: np.ndarray) -> np.ndarray:
        return portable_log(self.probabilities(raw) + 1e-300)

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
        _declare_classes(graph, classes, probabilities, probabilities)

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == len(self.cuts) + 1

    @property
    def _widths(self) -> np.ndarray:
        """For each class, 1 - exp(-the distance between its cutpoints)."""
        return np.concatenate([[1], 1 - kernels.exps(-np.diff(self.cuts)), [1]])


def _declare_classes(graph: OnnxGraph, classes: np.ndarray, scores: str, probabilities: str) -> None:
    """Declare a classifier's outputs: the one of `classes` with the highest of `scores`, and the `probabilities`."""
    labels = np.array(classes.tolist(), object if isinstance(classes[0], str) else None)
    graph.output("prediction", graph.add("Gather", labels, graph.add("ArgMax", scores, axis=1)), 1, labels.dtype)
    graph.output("probabilities", probabilities, len(labels))


def _onnx_both_classes(graph: OnnxGraph, raw: str) -> str:
    """Add nodes that turn the second class's log odds into those of both classes, shape (rows, 2)."""
    return graph.add("Concat", graph.add("Neg", raw), raw, axis=1)
