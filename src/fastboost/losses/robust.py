"""Losses without a useful Hessian. Splits are chosen from the gradients, and a line search sets each leaf's value."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from fastboost import links
from fastboost._core.rules import FRACTION, NONE, POSITIVE, several
from fastboost._kernels import fixed_point
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.base import CompiledLoss, Loss

STEPS_FROM_THE_MEAN = 4  # After so many Newton steps, Huber's line search restarts from the median.

MIN_TIED_SHARE = 0.25  # A quantile is tied if this share of the rows has it as its target.
ROWS_BEYOND = 2  # A leaf should then expect so many rows on the far side of its quantile.
MAX_LEAF_SHARE = 0.02  # It never needs more than this share of all rows.


class LineSearched(CompiledLoss):
    """Base of the losses with a line search. By default, a leaf's step is the `parameter` quantile of its residuals."""

    constant_hessian = has_line_search = True

    def baseline(self, target: Target) -> np.ndarray:
        """Return the line search's result for a tree that has all rows in one leaf."""
        scores, root = target.start_scores(np.zeros(self.n_outputs(target))), np.zeros(target.rows.count, np.int32)
        filled = replace(target, known=None)  # An output may have no known target in these rows.
        targets = [target if target.rows_of(output).total_weight else filled for output in range(len(scores))]
        return np.concatenate([self.leaf_steps(targets[k], raw, k, root, 1) for k, raw in enumerate(scores)])

    def leaf_steps(self, target: Target, raw: np.ndarray, output: int, leaves: np.ndarray, n_nodes: int) -> np.ndarray:
        residuals = target.y[output % len(target.y)] - raw
        return target.rows_of(output).group_quantiles(residuals, self.parameter(output), leaves, n_nodes)


class AbsoluteError(LineSearched):
    """Half the absolute error, which makes the model predict the conditional median.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.AbsoluteError())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = "absolute_error"
    metric = "mae"
    metric_factor = 2
    formula = kernels.Formula.PINBALL

    def parameter(self, output: int) -> float:
        """Return 0.5, the quantile level at which the pinball loss is half the absolute error."""
        return 0.5


class AbsolutePercentageError(LineSearched):
    """The absolute error over the size of the target, which must not be 0. It favours low predictions.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.AbsolutePercentageError())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = metric = "mape"
    formula = kernels.Formula.PERCENTAGE
    _units: Sequence[float] = ()  # `bind` finds each output's harmonic mean of |y|, by which the mean Hessian is 1.

    def bind(self, target: Target) -> Loss:
        is_unknown = False if target.known is None else ~target.known
        self._require(target, (np.abs(target.y) > 1e-100) | is_unknown, "above or below 0")
        bound = copy(self)
        bound._units = (1 / target.means(1 / np.where(target.y == 0, 1, np.abs(target.y).clip(1e-100)))).tolist()
        return bound

    def parameter(self, output: int) -> float:
        return self._units[output] if self._units else 1

    def has_unit_hessians(self, target: Target) -> bool:
        """Return False, since the search for splits must weigh each row as the line search does."""
        return False

    def leaf_steps(self, target: Target, raw: np.ndarray, output: int, leaves: np.ndarray, n_nodes: int) -> np.ndarray:
        """Return each leaf's median residual, with each row weighted by 1 over the size of its target."""
        y = target.y[output]
        rows = target.rows_of(output).scaled(1 / np.abs(y).clip(1e-100))
        return rows.group_quantiles(y - raw, 0.5, leaves, n_nodes)


class Quantile(LineSearched):
    """The pinball loss, for one quantile level or several. The predicted quantiles never cross.

    Parameters
    ----------
    quantile : float or list of float, default=0.5
        The quantile levels, between 0 and 1, in increasing order.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.Quantile([0.1, 0.9]))
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1, 2)
    """

    name = metric = "quantile"
    formula = kernels.Formula.PINBALL

    def __init__(self, quantile: float | Sequence[float] = 0.5) -> None:
        (FRACTION | several(FRACTION)).check("quantile", quantile)
        self.quantile = tuple(map(float, quantile if isinstance(quantile, Iterable) else [quantile]))
        if not self.quantile or np.any(np.diff(self.quantile) <= 0):
            raise ValueError(f"quantile must list different levels in rising order; got {quantile!r}")

    def bind(self, target: Target) -> Loss:
        if len(self.quantile) > 1 and len(target.y) > 1:
            raise ValueError("several quantile levels need a y of one column: fit a model for each column")
        return self

    def n_outputs(self, target: Target) -> int:
        return len(self.quantile) * len(target.y)

    def link(self, target: Target) -> links.Link:
        return links.SORTED if len(self.quantile) > 1 else links.IDENTITY

    def parameter(self, output: int) -> float:
        return self.quantile[output % len(self.quantile)]

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the mean pinball loss of each set of raw scores in `stack`, with each row's quantiles sorted first."""
        return super().means(target, np.sort(stack, axis=1) if len(self.quantile) > 1 else stack)

    def min_leaf_rows(self, target: Target) -> int:
        """Return 1, unless a quantile of the target is a value that many rows have.

        Take a low quantile of a target that is mostly 0. A small leaf has no zero by mere chance, and its quantile
        then leaps to the other values, which costs more than all the right leaves gain.
        """
        size = 1
        for output in range(self.n_outputs(target)):
            rows, y, level = target.rows_of(output), target.y[output % len(target.y)], self.parameter(output)
            if rows.mean(1.0 * (y == rows.quantile(y, level))) >= MIN_TIED_SHARE:
                size = max(size, math.ceil(ROWS_BEYOND / min(level, 1 - level)))
        return max(min(size, int(MAX_LEAF_SHARE * target.rows.n_global_rows)), 1)


class Huber(LineSearched):
    """Squared error up to `delta`, and linear beyond.

    Parameters
    ----------
    delta : float, optional
        The absolute error at which the loss turns linear. The default is 1.345 robust standard deviations of `y`.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.Huber(delta=2.0))
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = metric = "huber"
    formula = kernels.Formula.HUBER
    _estimates: Sequence[float] = ()  # Without a `delta`, `bind` estimates one for each column of `y`.

    def __init__(self, delta: float | None = None) -> None:
        (POSITIVE | NONE).check("delta", delta)
        self.delta = delta

    def bind(self, target: Target) -> Loss:
        """Return this loss if `delta` is set, and else one with a delta per column of `y`, from the column's MAD."""
        if self.delta or self._estimates:
            return self
        deltas = []
        for output, column in enumerate(target.y - target.start_scores(np.zeros(len(target.y)))):
            rows = target.rows_of(output) if target.rows_of(output).total_weight else target.rows
            deviations = np.abs(column - rows.quantile(column, 0.5))
            # 1.4826 times the median absolute deviation (MAD) estimates the standard deviation of normal data.
            deltas.append(1.345 * 1.4826 * (rows.quantile(deviations, 0.5) or rows.mean(deviations)) or 1.0)
        bound = Huber()
        bound._estimates = deltas
        return bound

    def parameter(self, output: int) -> float:
        return self.delta or self._estimates[output]

    def arguments(self) -> dict[str, float]:
        return {"delta": float(self.parameter(0))} if len(self._estimates) < 2 else {}

    def leaf_steps(self, target: Target, raw: np.ndarray, output: int, leaves: np.ndarray, n_nodes: int) -> np.ndarray:
        """Return the step that minimises each leaf's Huber loss, as (n_nodes,), by Newton's method.

        The derivative is piecewise linear, so the iteration ends at the exact minimum. It starts from the leaf's mean
        residual. If outliers keep it from converging, it restarts from the median, and bisects whenever a Newton step
        would leave the bracket around the minimum.
        """
        rows, delta, residuals = target.rows_of(output), self.parameter(output), target.y[output] - raw
        totals, weights = rows.group_totals(residuals, leaves, n_nodes)
        steps = low = high = np.divide(totals, weights, out=np.zeros(n_nodes), where=weights > 0)
        repeats, scales = rows.repeats, (rows.scale_for(delta * rows.peak(None)), rows.scale_for(rows.peak(None)))
        for attempt in range(60):
            errors, is_within = fixed_point.clipped_errors(residuals, steps, leaves, delta)
            sums = fixed_point.group_sums(
                errors, is_within, rows.weights, *scales, repeats, leaves, n_nodes, rows.n_threads
            )
            # By leaf: the sum of the clipped errors, which is minus the gradient, and the weight within delta.
            error_sums, hessians = (rows.comm.sum(sums) / scales).T
            is_unsolved = np.abs(error_sums) > 1e-9 * delta * weights
            if not is_unsolved.any():
                break
            if attempt == 1:  # Most leaves have converged by now, so drop their rows.
                kept = np.flatnonzero(is_unsolved.take(leaves))
                rows, residuals, leaves = rows.take(kept), residuals.take(kept), leaves.take(kept)
            if attempt == STEPS_FROM_THE_MEAN:
                steps = np.where(is_unsolved, rows.group_quantiles(residuals, 0.5, leaves, n_nodes), steps)
                low, high = steps - delta, steps + delta
                continue
            with np.errstate(all="ignore"):
                newton = steps + np.where(hessians > 0, error_sums / hessians, np.sign(error_sums) * delta)
            if attempt > STEPS_FROM_THE_MEAN:
                low, high = np.where(error_sums > 0, steps, low), np.where(error_sums < 0, steps, high)
                newton = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
            steps = np.where(is_unsolved, newton, steps)
        return steps
