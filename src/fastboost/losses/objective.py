"""`Objective`, the interface between a loss function and the training code.

`Loss` implements it from a user's Python methods, and `CompiledLoss` from a formula in a kernel.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from fastboost import links
from fastboost._core.options import Task
from fastboost.data.target import Target


class Objective(ABC):
    """A loss function as training sees it: a baseline, gradients and Hessians, a link, and a few traits.

    A fit first calls `bind` to check the target. Each sequence of trees starts from `baseline`, and every round takes
    its derivatives from `formulas` or else from `fill`. A subclass must write `fill` and `mean`.

    Raw scores (`raw`), gradients and Hessians are float64 arrays of shape (outputs, rows), for this worker's rows. Raw
    scores are taken before the link, and include any offset.
    """

    # The value of the option `loss` that selects this loss, such as "poisson". A model's record keeps it.
    name: ClassVar[str]
    # The task that the loss is for. None marks a user's custom loss, which any task but survival accepts.
    task: ClassVar[Task | None] = None
    # The name of the default `eval_metric`. "loss" stands for this loss's own `mean`.
    metric: ClassVar[str] = "loss"
    # True if every row's Hessian is taken to be 1. Tree growth then neither computes nor stores Hessians.
    constant_hessian: ClassVar[bool] = False
    # True if Hessians tend to 0 as the fit improves, as in classification and ranking, and do not depend on the units
    # of `y`. The default regularisation allows for that.
    has_fading_hessians: ClassVar[bool] = False
    # The size below which a gradient or Hessian needs no precision, because its row is already fitted well. Histograms
    # sum rounded integers, and switch to wider ones if too many rows would round to under one unit. That test takes
    # any smaller value to be `negligible_gradient`.
    negligible_gradient: ClassVar[float] = 0.0
    # True if leaf values come from `leaf_steps` instead of the Newton step, -gradient sum / Hessian sum.
    has_line_search: ClassVar[bool] = False
    # The largest absolute value of a leaf's Newton step, before the learning rate: XGBoost's `max_delta_step`.
    max_step: ClassVar[float] = math.inf
    # Monotone constraints apply only to the first `n_monotone_outputs` outputs. The default means all of them.
    n_monotone_outputs: ClassVar[int] = sys.maxsize

    @abstractmethod
    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the loss's first and second derivatives at `raw` into `gradients` and `hessians`.

        Sample weights are not applied. `hessians` is None if the caller does not need them.
        """

    @abstractmethod
    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss of the raw scores `raw`, over the rows of all workers."""

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return `mean` for each set of raw scores in `stack`, (sets, outputs, rows), such as one set per round."""
        return np.array([self.mean(target, raw) for raw in stack])

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]] | None:
        """Describe `fill` as compiled formulas, so that rounds run without the GIL; None if `fill` needs Python.

        Each item is (a `Formula` of `_kernels/round/gradients.pyx`, its scalar parameter, `y` of shape (rows,), the
        number of outputs that it fills). The list has one item for each output, or a single item for all outputs.
        """
        return None

    def bind(self, target: Target) -> "Objective":
        """Check `target`, raising `ValueError` if it is outside the loss's domain, and return the loss to train with.

        The result is `self`, or a new object with settings taken from the data, such as Huber's default delta.
        """
        return self

    def for_constant(self, target: Target) -> "Objective":
        """Return the loss under which `baseline` is the best model that uses no column: usually this one."""
        return self

    def has_unit_hessians(self, target: Target) -> bool:
        """Return whether every Hessian is 1. Even with `constant_hessian`, that of an unknown target is 0."""
        return self.constant_hessian and target.known is None

    def penalty_unit(self, target: Target, hessians: np.ndarray) -> float:
        """Return the factor, at most 1, that fits `reg_lambda` to a target in small units, such as a rate per second.

        It is the first output's weighted sum of `hessians`, taken at the baseline, over the weight of the rows whose
        target is not 0. It is 1 if there are no such rows, and for classes and ranks, which have no units.
        """
        if self.has_fading_hessians:
            return 1.0
        nonzero_share = target.rows.mean(1.0 * (target.y[0] != 0))
        return min(target.rows.mean(hessians[0]) / nonzero_share, 1.0) if nonzero_share else 1.0

    def min_leaf_rows(self, target: Target) -> int:
        """Return the fewest rows from which a leaf's value can be trusted: the default of `min_samples_leaf`."""
        return 1

    def arguments(self) -> dict[str, float]:
        """Return the numbers that the class takes to make this bound loss again, for the model's record."""
        return {}

    def n_outputs(self, target: Target) -> int:
        """Return the number of raw scores per row: one per class for over two classes, else one per column of `y`."""
        return target.n_classes if target.n_classes > 2 else len(target.y)

    def link(self, target: Target) -> links.Link:
        """Return the link that turns this loss's raw scores into predictions."""
        return {0: links.IDENTITY, 2: links.LOGISTIC}.get(target.n_classes, links.SOFTMAX)

    def baseline(self, target: Target) -> np.ndarray:
        """Return the constant raw scores, (outputs,), that minimise the loss when added to the target's offset.

        This default starts from `first_guess` and, for one output after another, finds where the weighted sum of the
        gradients is zero.
        """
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
        """Return the unweighted gradients and Hessians at the baseline plus the offset: those of the first round."""
        raw = target.start_scores(self.baseline(target))
        gradients, hessians = np.empty_like(raw), np.empty_like(raw)
        self.fill(target, raw, gradients, hessians)
        return gradients, hessians

    def first_guess(self, target: Target) -> np.ndarray:
        """Return the raw scores, (outputs,), from which `baseline` starts its search."""
        return np.zeros(self.n_outputs(target))

    def leaf_steps(self, target: Target, raw: np.ndarray, output: int, leaves: np.ndarray, n_nodes: int) -> np.ndarray:
        """Line search: return, for each leaf of a tree, the value to add to its rows' scores that minimises the loss.

        Called only if `has_line_search`. `raw` is the current scores of the output numbered `output`, and `leaves` is
        each row's leaf as a node index; both are (rows,). The result is (n_nodes,), before the learning rate, and its
        entries for split nodes are ignored.
        """
        raise NotImplementedError


def _root_near(slope: Callable[[float], float], start: float) -> float:
    """Return a zero of `slope`, a loss's derivative, searching downhill from `start`; or `start` if none is found.

    Steps of growing length bracket a change of sign, and Brent's method then finds the root.
    """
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
