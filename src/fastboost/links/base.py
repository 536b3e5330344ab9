"""The base class of all links, and the helpers that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from fastboost._kernels import gradients as kernels


class OnnxGraph(Protocol):
    """The methods of the ONNX exporter's `Graph` that a link uses. Tensors are passed by name."""

    def add(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Add an ONNX `operator` node, and return its first output's name. Operands are tensor names or constants."""

    def cast(self, value: str, dtype: Any) -> str:
        """Add a node that converts a tensor to `dtype`, and return the name of its output."""

    def output(self, name: str, value: str, width: int, dtype: Any = np.float64) -> None:
        """Declare the tensor `value`, (rows, width), as the graph output `name`, which is (rows,) for a width of 1."""


@dataclass(frozen=True)
class Link(ABC):
    """A function from raw scores to predictions, with its inverse and its forms in C and ONNX.

    Raw scores have shape (outputs, rows). What users see has the rows first. Two instances of one class are equal,
    whatever their threshold or cutpoints.
    """

    name: ClassVar[str]  # Model files store the name, so it may never change.
    n_outputs: ClassVar[int | None] = None  # The number of raw scores per row, or None if any will do.
    is_multilabel: ClassVar[bool] = False  # Each output is a separate yes-or-no label.
    has_spread: ClassVar[bool] = False  # The second output is a standard deviation, for `return_std`.
    has_related_outputs: ClassVar[bool] = False  # The outputs describe one target, so the same splits suit all.
    has_ordered_outputs: ClassVar[bool] = False  # The outputs are quantiles of one target, which move together.

    c_statements: ClassVar[str]  # This C99 applies `transform` in place to a row's `floored` scores, `out[N_OUTPUTS]`.
    c_meaning: ClassVar[str]  # This ends the comment "predict_raw writes raw scores, and predict writes ...".

    @property
    def threshold(self) -> float | None:
        """The probability above which a binary classifier decides for its second class; None for other models."""
        return None

    @abstractmethod
    def transform(self, raw: np.ndarray) -> np.ndarray:
        """Apply the link function to raw scores. Both arrays have shape (outputs, rows)."""

    @abstractmethod
    def inverse(self, values: np.ndarray) -> np.ndarray:
        """Return raw scores that `transform` maps to `values`, which has the outputs on its first axis."""

    @abstractmethod
    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        """Add nodes that apply the link to the tensor `raw`, of shape (rows, outputs), and return the result's name."""

    def floored(self, raw: np.ndarray) -> np.ndarray:
        """Return the raw scores that predictions are made from, in which those of a count may not be negative."""
        return raw

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """Return predictions on the target's scale: shape (rows,) for one value per row, and else (rows, outputs)."""
        return by_row(self.transform(raw))

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        """Return the result of `predict_proba`: a column for each class or label."""
        raise ValueError("predict_proba needs a classifier, and this model is not one: use predict")

    def class_scores(self, raw: np.ndarray) -> np.ndarray:
        """Return the result of `decision_function`: a score for each class, or of two classes for the second."""
        return by_row(raw)

    def decide(self, raw: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        """Return the result of `Model.predict`: class labels for a classifier, and else the predicted values."""
        return self.predict(raw)

    def declare_onnx_outputs(self, graph: OnnxGraph, raw: str, n_outputs: int, classes: np.ndarray | None) -> None:
        """Declare the output "prediction", and any others that this link gives, from the tensor of `raw` scores."""
        graph.output("prediction", self.onnx_transform(graph, raw, n_outputs), n_outputs)

    def allows_classes(self, n_classes: int, n_outputs: int) -> bool:
        """Return whether a model with this link and `n_outputs` may have `n_classes` class labels; 0 means none."""
        return n_classes == 0

    def expand_offset(self, offset: np.ndarray | None) -> np.ndarray | None:
        """Return the user's offset as it is added to raw scores. By default, a single offset moves every output."""
        return offset


def by_row(scores: np.ndarray) -> np.ndarray:
    """Transpose (outputs, rows) to the shape that users see: (rows,) for one output, and else (rows, outputs)."""
    return scores[0] if len(scores) == 1 else np.ascontiguousarray(scores.T)


def elementwise(kernel: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Apply a kernel for one-dimensional arrays to an array of any shape."""
    return kernel(values.ravel()).reshape(values.shape)


def portable_log(values: np.ndarray) -> np.ndarray:
    """Return the natural logarithm, with the same bits on every CPU. Zero gives -inf, and a negative value NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((values > 0) & (values < np.inf), elementwise(kernels.logs, values), np.log(values))


def c_for_each_output(expression: str) -> str:
    """Return a C loop that assigns `expression` to every `out[k]`."""
    return f"    for (int k = 0; k < N_OUTPUTS; k++) out[k] = {expression};\n"
