"""What the booster asks of a loss, and how a user's own is made to answer."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost._links import by_row
from fastboost._params import is_sequence
from fastboost.data.targets import Target


class Loss:
    """A twice-differentiable loss. For your own, subclass this and write `gradients`, and `loss` for early stopping.

    Both take `y` and `raw`, the scores before any link: each (rows,), or (rows, outputs) where there are several.
    A classifier's `y` holds class numbers. Weights and offsets are applied for you. The other methods are how the
    booster calls a loss, and may change between releases.
    """

    name: ClassVar[str] = "custom"
    task: ClassVar[str | None] = None
    metric: ClassVar[str] = "loss"  # the default eval_metric
    constant_hessian: ClassVar[bool] = False
    negligible: ClassVar[float] = 0.0  # gradients are bounded, and those under this may lose their precision
    max_step: ClassVar[float] = math.inf  # of a leaf, before the learning rate

    def __init_subclass__(cls) -> None:
        if {"gradients", "loss"} & set(vars(cls)) and any(vars(base).get("task") for base in cls.__mro__[1:]):
            raise TypeError(f"a built-in loss is compiled, and would ignore {cls.__name__}'s methods: subclass fb.Loss")

    def gradients(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first and second derivative of the loss by `raw`. The second must not be negative."""
        raise NotImplementedError(f"{type(self).__name__} must define gradients(y, raw)")

    def loss(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Each row's loss."""
        raise NotImplementedError(
            f"{type(self).__name__} must define loss(y, raw) to be evaluated; or else set eval_metric"
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def bind(self, target: Target) -> "Loss":
        """Refuse a target outside the domain, and return the loss with anything that it takes from the data set."""
        return self

    def n_outputs(self, target: Target) -> int:
        """How many scores a row has."""
        return target.n_classes if target.n_classes > 2 else len(target.y)

    def link(self, target: Target) -> str:
        """The name of the link."""
        return {0: "identity", 2: "logistic"}.get(target.n_classes, "softmax")

    def baseline(self, target: Target) -> np.ndarray:
        """The best constant scores, given the offset."""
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

    def slopes_at_baseline(self, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and Hessians before the first tree."""
        raw = target.start_scores(self.baseline(target))
        gradients, hessians = np.empty_like(raw), np.empty_like(raw)
        self.fill(target, raw, gradients, hessians)
        return gradients, hessians

    def hessian_unit(self, target: Target, hessians: np.ndarray) -> float:
        """What a penalty of 1 presumes of each row whose y is not 0. It is under 1 for a target in small units."""
        share = 0 if self.negligible else target.rows.mean((target.y[0] != 0).astype(np.float64))
        return min(target.rows.mean(hessians[0]) / share, 1.0) if share else 1.0

    def first_guess(self, target: Target) -> np.ndarray:
        """Where the search for the baseline starts."""
        return np.zeros(self.n_outputs(target))

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted derivatives. All are (outputs, rows)."""
        scores = _read_only(raw)
        slopes = self.gradients(_read_only(target.y), scores)
        if not is_sequence(slopes) or len(slopes) != 2:
            raise ValueError(f"{self!r}.gradients must return two arrays: the gradients and the Hessians")
        for buffer, values in zip((gradients, hessians), slopes, strict=True):
            if np.shape(values) not in (scores.shape, ()):
                raise ValueError(
                    f"{self!r}.gradients must return two arrays of shape {scores.shape}, not {np.shape(values)}"
                )
            if buffer is not None:
                buffer[...] = np.transpose(values)
        if hessians is not None and np.any(hessians < 0):
            raise ValueError(f'{self!r}.gradients gave a negative Hessian: clip it at 0, or set update="gradient"')

    def refit(
        self, target: Target, raw: np.ndarray, output: int, leaves: np.ndarray, n_nodes: int
    ) -> np.ndarray | None:
        """The best step for each leaf, where the Newton step is not; `raw` and `leaves` are (rows,)."""
        return None

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """The weighted mean loss."""
        losses = np.asarray(self.loss(_read_only(target.y), _read_only(raw)), np.float64)
        if losses.shape[:1] != (target.rows.count,):
            raise ValueError(f"{self!r}.loss must return a value for each row, not shape {losses.shape}")
        return target.rows.mean(np.ascontiguousarray(losses if losses.ndim == 1 else sum(losses.T) / len(raw)))


class CompiledLoss(Loss):
    """A loss that acts on each output by itself, with its formulas in `gradients.pyx`."""

    task = "regression"
    formula: ClassVar[kernels.Formula]

    def parameter(self, output: int) -> float:
        """What the formula takes besides the row."""
        return 0.0

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted derivatives."""
        for output, scores in enumerate(raw):
            curves = None if hessians is None else hessians[output]
            y, parameter = target.y[output % len(target.y)], self.parameter(output)
            kernels.fill_gradients(self.formula, parameter, y, scores, gradients[output], curves, target.rows.n_threads)

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """The weighted mean loss, over rows and outputs."""
        means = (
            target.rows.mean(
                kernels.losses(self.formula, self.parameter(output), target.y[output % len(target.y)], scores)
            )
            for output, scores in enumerate(raw)
        )
        return math.fsum(means) / len(raw)


def require(target: Target, holds: np.ndarray, loss: str, domain: str) -> None:
    """Refuse a target for which the condition, (columns, rows), does not hold in every row."""
    n_bad = target.rows.count_where(~np.logical_and.reduce(holds))
    if n_bad:
        raise ValueError(
            f'loss="{loss}" needs y to be {domain}, and {n_bad:,} rows are not: mend them, or change the loss'
        )


def _read_only(array: np.ndarray) -> np.ndarray:
    view = by_row(array).view()
    view.flags.writeable = False
    return view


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
