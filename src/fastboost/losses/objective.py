"""What the booster asks of a loss. `Loss` answers it from a user's methods, and `CompiledLoss` from a kernel."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from fastboost import links
from fastboost.data.target import Target


class Objective(ABC):
    """A loss as the booster sees it: a baseline, gradients, a link and a few traits. Arrays are (outputs, rows)."""

    name: ClassVar[str]
    task: ClassVar[str | None] = None
    metric: ClassVar[str] = "loss"  # the default eval_metric
    constant_hessian: ClassVar[bool] = False
    has_fading_hessians: ClassVar[bool] = False  # Hessians tend to 0 as the fit improves, as for classes and ranks
    negligible_gradient: ClassVar[float] = 0.0  # gradients below this may be rounded coarsely in histograms
    has_line_search: ClassVar[bool] = False  # `leaf_steps` replaces the Newton step
    max_step: ClassVar[float] = math.inf  # the largest leaf value, before the learning rate is applied
    n_monotone_outputs: ClassVar[int] = sys.maxsize  # monotone constraints apply to this many of the first outputs

    @abstractmethod
    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted derivatives at the raw scores. The Hessians are None where they are not wanted."""

    @abstractmethod
    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss."""

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the mean loss of each of several raw scores, (scores, outputs, rows)."""
        return np.array([self.mean(target, raw) for raw in stack])

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]] | None:
        """Return the kernels that `fill` amounts to, as (formula, parameter, y, outputs); None if it needs Python."""
        return None

    def bind(self, target: Target) -> "Objective":
        """Refuse a target outside the domain, and return the loss with anything that it takes from the data set."""
        return self

    def n_outputs(self, target: Target) -> int:
        """Return how many scores a row has."""
        return target.n_classes if target.n_classes > 2 else len(target.y)

    def link(self, target: Target) -> links.Link:
        """Return the link that turns this loss's raw scores into predictions."""
        return {0: links.IDENTITY, 2: links.LOGISTIC}.get(target.n_classes, links.SOFTMAX)

    def baseline(self, target: Target) -> np.ndarray:
        """Return the best constant scores, given the offset."""
        baseline = self.first_guess(target)
        buffers = np.empty((2, len(baseline), target.rows.count))
        for output in range(len(baseline)):

            def slope(score: float, output: int = output) -> float:
                trial = np.where(np.arange(len(baseline)) == output, score, baseline)
                self.fill(target, target.start_scores(trial), buffers[0], buffers[1])
                return target.rows.total(buffers[0, output])

            with np.errstate(all="ignore"):
                baseline[output] = _root_near(slope, baseline[output])
        return baseline

    def gradients_at_baseline(self, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients and Hessians before the first tree."""
        raw = target.start_scores(self.baseline(target))
        gradients, hessians = np.empty_like(raw), np.empty_like(raw)
        self.fill(target, raw, gradients, hessians)
        return gradients, hessians

    def first_guess(self, target: Target) -> np.ndarray:
        """Return where the search for the baseline starts."""
        return np.zeros(self.n_outputs(target))

    def leaf_steps(self, target: Target, raw: np.ndarray, output: int, leaves: np.ndarray, n_nodes: int) -> np.ndarray:
        """Return each leaf's best step, for a loss that `has_line_search`. `raw` and `leaves` are (rows,)."""
        raise NotImplementedError


def _root_near(slope: Callable[[float], float], start: float) -> float:
    # Walks downhill in growing steps until the slope turns. If it never does, the start is as good as any.
    from scipy.optimize import brentq

    first, near, step = slope(start), start, 0.5
    while first and math.isfinite(first) and step < 1e120:
        far = start - math.copysign(step, first)
        last = slope(far)
        if not math.isfinite(last) or last == 0:
            break
        if (last > 0) != (first > 0):
            return float(brentq(slope, near, far, xtol=1e-300, rtol=1e-13, maxiter=200, disp=False))
        near, step = far, step * (2 if step < 1000 else 64)
    return start
