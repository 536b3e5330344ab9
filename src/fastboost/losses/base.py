"""What a loss is: `Loss`, which a user may subclass, and `CompiledLoss`, the base of those that a kernel computes."""

import math
import sys
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from fastboost import links
from fastboost._core.options import Task
from fastboost._core.rules import is_sequence
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.links import by_row


class Loss:
    """A twice-differentiable loss function. Subclass it to define a custom loss.

    Write `gradients`, and also `loss` if the loss is to be evaluated, as for early stopping. Both take the target `y`
    and the scores before any link, `raw`: each (rows,), or (rows, outputs) where there are several. A classifier's `y`
    holds class numbers. Weights and offsets are applied, and unknown targets left out, for you. The other methods are
    for training, and may change between releases.

    Examples
    --------
    >>> import fastboost as fb
    >>> class Squared(fb.Loss):
    ...     def gradients(self, y, raw):
    ...         return raw - y, 1.0
    >>> fb.FastBoostRegressor(n_estimators=99, loss=Squared()).fit([[1], [2]], [3, 7]).predict([[2]]).round()
    array([7.])
    """

    # The value of the option `loss` that selects this loss, such as "poisson". A model's record keeps it.
    name: ClassVar[str] = "custom"
    # The task that the loss is for. None marks a user's custom loss, which any task but survival accepts.
    task: ClassVar[Task | None] = None
    # The name of the default `eval_metric`. "loss" stands for this loss's own `mean`.
    metric: ClassVar[str] = "loss"
    # As a metric of its own name, the loss is multiplied by this, so that it equals scikit-learn's.
    metric_factor: ClassVar[int] = 1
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

    def __init_subclass__(cls) -> None:
        if {"gradients", "loss"} & set(vars(cls)) and any(vars(base).get("task") for base in cls.__mro__[1:]):
            raise TypeError(f"a built-in loss is compiled, and would ignore {cls.__name__}'s methods: subclass fb.Loss")

    def gradients(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's gradient and Hessian of the loss with respect to `raw`. No Hessian may be negative."""
        raise NotImplementedError(f"{type(self).__name__} must define gradients(y, raw)")

    def loss(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Return each row's loss."""
        raise NotImplementedError(
            f"{type(self).__name__} must define loss(y, raw) to be evaluated; or else set eval_metric"
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    # The rest is the loss as training sees it. A fit first calls `bind`. Each sequence of trees starts from `baseline`,
    # and every round takes its derivatives from `formulas`, or else from `fill`. Raw scores (`raw`), gradients and
    # Hessians are float64 arrays of (outputs, rows), for this worker's rows. Raw scores include any offset.

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted derivatives at `raw` into `gradients` and, unless it is None, into `hessians`."""
        scores = _read_only(raw)
        derivatives = self.gradients(_read_only(target.y), scores)
        if not is_sequence(derivatives) or len(derivatives) != 2:
            raise ValueError(f"{self!r}.gradients must return two arrays: the gradients and the Hessians")
        for buffer, values in zip((gradients, hessians), derivatives, strict=True):
            if (shape := np.shape(values)) not in (scores.shape, ()):
                raise ValueError(f"{self!r}.gradients must return two arrays of shape {scores.shape}, not {shape}")
            if buffer is not None:
                buffer[...] = np.transpose(values) if target.known is None else np.transpose(values) * target.known
        if hessians is not None and np.any(hessians < 0):
            raise ValueError(f'{self!r}.gradients gave a negative Hessian: clip it at 0, or set update="gradient"')

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss over all workers' rows, and over the outputs if there are several."""
        losses = np.asarray(self.loss(_read_only(target.y), _read_only(raw)), np.float64)
        if losses.shape[:1] != (target.rows.count,):
            raise ValueError(f"{self!r}.loss must return a value for each row, not shape {losses.shape}")
        if target.known is not None:
            if losses.shape != target.known.T.shape:
                raise ValueError(f"y has missing values, so {self!r}.loss must return a value for each row and target")
            return float(target.means(np.ascontiguousarray(losses.T * target.known)).mean())
        return target.rows.mean(np.ascontiguousarray(losses if losses.ndim == 1 else sum(losses.T) / len(raw)))

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return `mean` for each set of raw scores in `stack`, (sets, outputs, rows), such as one set per round."""
        return np.array([self.mean(target, raw) for raw in stack])

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]] | None:
        """Describe `fill` as compiled formulas, so that rounds run without the GIL; None if `fill` needs Python.

        Each item is (a `Formula` of `_kernels/round/gradients.pyx`, its scalar parameter, `y` of shape (rows,), the
        number of outputs that it fills). The list has one item for each output, or a single item for all outputs.
        """
        return None

    def bind(self, target: Target) -> "Loss":
        """Check `target`, raising `ValueError` if it is outside the loss's domain, and return the loss to train with.

        The result is `self`, or a new object with settings taken from the data, such as Huber's default delta.
        """
        return self

    def for_constant(self, target: Target) -> "Loss":
        """Return the loss under which `baseline` is the best model that uses no column: usually this one."""
        return self

    def has_unit_hessians(self, target: Target) -> bool:
        """Return whether every Hessian is 1. Even with `constant_hessian`, that of an unknown target is 0."""
        return self.constant_hessian and target.known is None

    def penalty_unit(self, target: Target, hessians: np.ndarray) -> float:
        """Return the factor, at most 1, that fits `reg_lambda` to a target in small units, such as a rate per second.

        It is the weighted sum of `hessians`, taken at the baseline, over the weight of the rows whose target is not 0:
        the least, of several targets. It is 1 if there are no such rows, and for classes and ranks, which have no unit.
        """
        if self.has_fading_hessians:
            return 1.0
        ys = target.y if target.kind == "values" else target.y[:1]
        pairs = zip(target.means(hessians[: len(ys)]).tolist(), target.means(1.0 * (ys != 0)).tolist(), strict=True)
        return min([1.0, *(hessian / nonzero_share for hessian, nonzero_share in pairs if hessian and nonzero_share)])

    def gradient_scales(self, target: Target) -> np.ndarray:
        """Return a factor for each output's gradients, by which targets in different units weigh alike in one tree."""
        if len(target.y) == 1 or not self.constant_hessian:
            return np.ones(self.n_outputs(target))
        sizes = target.means(np.abs(self.gradients_at_baseline(target)[0]))
        return np.divide(math.fsum(sizes) / len(sizes), sizes, out=np.ones(len(sizes)), where=sizes > 0)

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
        gradients = np.empty((len(baseline), target.rows.count))
        for output in range(len(baseline)):

            def slope(score: float, output: int = output) -> float:
                trial = np.where(np.arange(len(baseline)) == output, score, baseline)
                self.fill(target, target.start_scores(trial), gradients, None)
                return target.rows.total(gradients[output])

            with np.errstate(all="ignore"):
                baseline[output] = _root_near(slope, baseline[output])
        return baseline

    def gradients_at_baseline(self, target: Target, *, with_hessians: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return the unweighted gradients and Hessians at the baseline plus the offset: those of the first round.

        Without `with_hessians` they are all 1, as for first-order steps, and the loss's own may be anything.
        """
        raw = target.start_scores(self.baseline(target))
        gradients, hessians = np.empty_like(raw), np.ones_like(raw)
        self.fill(target, raw, gradients, hessians if with_hessians else None)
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


def _read_only(array: np.ndarray) -> np.ndarray:
    """Transpose (outputs, rows) to the rows-first shape that users see, and protect it from their writes."""
    view = by_row(array).view()
    view.flags.writeable = False
    return view


class CompiledLoss(Loss):
    """A loss whose per-row formulas are in `gradients.pyx`. By default, `formula` applies to each output separately."""

    task: ClassVar[Task | None] = "regression"
    formula: ClassVar[kernels.Formula]  # It selects the kernel's formulas for the loss, the gradient and the Hessian.

    def _require(self, target: Target, holds: np.ndarray, domain: str) -> None:
        """Do as `require`, but let a row without weight have any target, since its derivatives count for nothing."""
        require(target, holds | ~target.rows.has_weight, self.name, domain)

    def parameter(self, output: int) -> float:
        """Return the formula's scalar parameter for `output`, such as a quantile level; 0 if the formula has none."""
        return 0.0

    def baseline(self, target: Target) -> np.ndarray:
        """Return the best constant scores. Without an offset, `first_guess` must be exact."""
        return self.first_guess(target) if target.offset is None else super().baseline(target)

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        """Return one item for each output. Outputs share `y` if the target has one column."""
        formula, y = self.formula + kernels.ALLOWS_NAN * (target.known is not None), target.y_with_nan
        return [(formula, self.parameter(output), y[output % len(y)], 1) for output in range(self.n_outputs(target))]

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted gradients and Hessians at `raw`, by running the kernel on each of `formulas`."""
        for first, (formula, parameter, y, count) in enumerate(self.formulas(target)):
            own = slice(first, first + count)
            own_hessians = None if hessians is None else hessians[own]
            kernels.fill_gradients(formula, parameter, y, raw[own], gradients[own], own_hessians, target.rows.n_threads)

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss, over rows and outputs."""
        return float(self.means(target, np.ascontiguousarray(raw)[None])[0])

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the weighted mean loss of each set of raw scores in `stack`, (sets, outputs, rows)."""
        by_output = self.output_means(target, stack)
        if len(by_output) < 2:
            return by_output[0] if by_output else np.zeros(len(stack))
        return np.array(list(map(math.fsum, zip(*by_output, strict=True)))) / len(by_output)

    def output_means(self, target: Target, stack: np.ndarray) -> list[np.ndarray]:
        """Do as `means` for each output by itself, leaving out those with no known target."""
        by_output = []
        for output in range(self.n_outputs(target)):
            rows, y = target.rows_of(output), target.y[output % len(target.y)]
            if target.known is None or rows.total_weight:
                losses = kernels.losses(self.formula, self.parameter(output), y, stack[:, output], rows.n_threads)
                by_output.append(rows.means(losses))
        return by_output


def require(target: Target, holds: np.ndarray, loss: str, domain: str) -> None:
    """Raise `ValueError` that `y` must be `domain`, such as "above 0", unless the mask `holds` on every worker."""
    if n_bad := target.rows.count_where(~np.logical_and.reduce(holds)):
        rows = f"{n_bad:,} rows are" if n_bad > 1 else "1 row is"
        raise ValueError(f'loss="{loss}" needs y to be {domain}, and {rows} not: drop such rows, or change the loss')
