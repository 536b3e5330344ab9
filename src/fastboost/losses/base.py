"""`Loss`, the base class of custom losses, which implements `Objective` from a user's `gradients` and `loss`."""

from typing import ClassVar

import numpy as np

from fastboost._core.rules import is_sequence
from fastboost.data.target import Target
from fastboost.links import by_row
from fastboost.losses.objective import Objective


class Loss(Objective):
    """A twice-differentiable loss function. Subclass it to define a custom loss.

    Write `gradients`, and also `loss` if the loss is to be evaluated, as for early stopping. Both take the target `y`
    and the scores before any link, `raw`: each (rows,), or (rows, outputs) where there are several. A classifier's `y`
    holds class numbers. Weights and offsets are applied, and unknown targets left out, for you. The other methods are
    those of `Objective`, and may change between releases.

    Examples
    --------
    >>> import fastboost as fb
    >>> class Squared(fb.Loss):
    ...     def gradients(self, y, raw):
    ...         return raw - y, 1.0
    >>> fb.FastBoostRegressor(n_estimators=99, loss=Squared()).fit([[1], [2]], [3, 7]).predict([[2]]).round()
    array([7.])
    """

    name: ClassVar[str] = "custom"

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

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Call the user's `gradients` method, check its results, and copy them into `gradients` and `hessians`."""
        scores = _read_only(raw)
        derivatives = self.gradients(_read_only(target.y), scores)
        if not is_sequence(derivatives) or len(derivatives) != 2:
            raise ValueError(f"{self!r}.gradients must return two arrays: the gradients and the Hessians")
        for buffer, values in zip((gradients, hessians), derivatives, strict=True):
            if np.shape(values) not in (scores.shape, ()):
                raise ValueError(
                    f"{self!r}.gradients must return two arrays of shape {scores.shape}, not {np.shape(values)}"
                )
            if buffer is not None:
                buffer[...] = np.transpose(values) if target.known is None else np.transpose(values) * target.known
        if hessians is not None and np.any(hessians < 0):
            raise ValueError(f'{self!r}.gradients gave a negative Hessian: clip it at 0, or set update="gradient"')

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean of the user's `loss` over the rows, and over the outputs if there are several."""
        losses = np.asarray(self.loss(_read_only(target.y), _read_only(raw)), np.float64)
        if losses.shape[:1] != (target.rows.count,):
            raise ValueError(f"{self!r}.loss must return a value for each row, not shape {losses.shape}")
        if target.known is not None:
            if losses.shape != target.known.T.shape:
                raise ValueError(f"y has missing values, so {self!r}.loss must return a value for each row and target")
            return float(target.means(np.ascontiguousarray(losses.T * target.known)).mean())
        return target.rows.mean(np.ascontiguousarray(losses if losses.ndim == 1 else sum(losses.T) / len(raw)))


def _read_only(array: np.ndarray) -> np.ndarray:
    """Transpose (outputs, rows) to the rows-first shape that users see, and protect it from their writes."""
    view = by_row(array).view()
    view.flags.writeable = False
    return view
