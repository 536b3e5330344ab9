"""Links of regression models, and of survival models, which predict a risk and can also give survival curves."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost.links.base import Link, OnnxGraph, c_for_each_output, elementwise, portable_log


@dataclass(frozen=True)
class AmountLink(Link):
    """Base of the links whose raw scores are on the target's own scale. The outputs `nonnegative` stop at 0."""

    nonnegative: tuple[int, ...] = field(default=(), compare=False)

    def floored(self, raw: np.ndarray) -> np.ndarray:
        return np.maximum(raw, self._floors(len(raw))[:, None]) if self.nonnegative else raw

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return self.floored(raw)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Max", raw, self._floors(n_outputs)) if self.nonnegative else raw

    def _floors(self, n_outputs: int) -> np.ndarray:
        return np.array([0 if output in self.nonnegative else -np.inf for output in range(n_outputs)], np.float64)


class IdentityLink(AmountLink):
    """Predicts the raw scores themselves."""

    name = "identity"
    c_statements = ""
    c_meaning = "the same"


class SortedLink(AmountLink):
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
        return np.sort(self.floored(raw), axis=0)

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("TopK", super().onnx_transform(graph, raw, n_outputs), [n_outputs], n_outputs=2, largest=0)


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


class GaussianLink(AmountLink):
    """Reads two scores as the mean and the log standard deviation of a normal distribution, and predicts the mean."""

    name = "gaussian"
    n_outputs = 2
    has_spread = True
    c_statements = "    out[1] = exp(out[1]);\n"
    c_meaning = "the mean and the spread"

    def transform(self, raw: np.ndarray) -> np.ndarray:
        return np.array([self.predict(raw), np.exp(raw[1])])

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values[:1], portable_log(values[1:])])

    def onnx_transform(self, graph: OnnxGraph, raw: str, n_outputs: int) -> str:
        return graph.add("Where", np.array([True, False]), super().onnx_transform(graph, raw, 2), graph.add("Exp", raw))

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return self.floored(raw)[0]

    def declare_onnx_outputs(self, graph: OnnxGraph, raw: str, n_outputs: int, classes: np.ndarray | None) -> None:
        linked = self.onnx_transform(graph, raw, n_outputs)
        graph.output("prediction", graph.add("Gather", linked, [0], axis=1), 1)
        graph.output("spread", graph.add("Gather", linked, [1], axis=1), 1)

    def expand_offset(self, offset: np.ndarray | None) -> np.ndarray | None:
        """Apply a single offset to the mean alone, and leave the spread as it is."""
        if offset is not None and len(offset) == 1:
            return np.vstack([offset, np.zeros_like(offset)])
        return offset


class SurvivalLink(IdentityLink):
    """Base of the links whose one score is a risk: the higher it is, the sooner the event.

    A fitted model stores a *hazard curve* of shape (2, steps): rising positions, and the log cumulative hazard from
    each position on. Each subclass defines what a position is.
    """

    n_outputs = 1
    c_meaning = "the same: a risk, higher for a sooner event"

    def survival(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the probability of no event up to each of `times`, (rows, times), for the raw scores `risks`."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(-np.exp(self.log_hazards(curve, risks[:, None], times)))

    @abstractmethod
    def log_hazards(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return each row's log cumulative hazard at `times`, as (rows, times). `risks` is (rows, 1)."""


class CoxLink(SurvivalLink):
    """Cox's proportional hazards: a row's raw score adds to the log baseline hazard, a function of duration."""

    name = "cox"

    def log_hazards(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        return _evaluate_curve(curve, times) + risks


class AftLink(SurvivalLink):
    """Accelerated failure time: the log cumulative hazard is a function of log duration plus the raw score."""

    name = "aft"

    def log_hazards(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        return _evaluate_curve(curve, np.log(times) + risks)


def _evaluate_curve(curve: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the log cumulative hazard at each of `positions`, or -inf before the first step of `curve`."""
    return np.append(-np.inf, curve[1])[curve[0].searchsorted(positions, "right")]
