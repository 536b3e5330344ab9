"""`GradientDescentRegressor`: linear regression by gradient descent or Newton's method."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastboost._core.rules import BOOLEAN, NOT_NEGATIVE, POSITIVE, integer, is_auto, one_of
from fastboost._core.warn import warn
from fastboost.data.arguments import check_index_order, read_weights
from fastboost.data.schema.schema import Schema
from fastboost.linear.descent import Quadratic, descend
from fastboost.links import IDENTITY
from fastboost.losses import SquaredError
from fastboost.model.forest import Forest
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord
from fastboost.model.terms import IS_NUMBER, Activation, Inputs, Network
from fastboost.warnings import ConvergenceWarning

MAX_ITER = 100_000
_RULES = {
    "solver": one_of("gradient", "newton"),
    "learning_rate": POSITIVE | one_of("auto"),
    "tol": NOT_NEGATIVE,
    "average": BOOLEAN,
    "max_iter": integer(1, 2**31),
    "fit_intercept": BOOLEAN,
}


class GradientDescentRegressor(RegressorMixin, BaseEstimator):
    """Linear least squares by batch gradient descent from θ = 0, with the update θ ← θ - α Xᵀ(Xθ - y) / n.

    Parameters
    ----------
    solver : "gradient" or "newton"
        First-order steps, or one second-order step to the minimum.
    learning_rate : float or "auto"
        The step size α. "auto" is 1 over the Hessian's largest eigenvalue, which always converges, though slowly if
        the columns differ in scale.
    tol : float
        Stop once no component of a step is larger than `tol` in absolute value.
    average : bool
        Whether the gradient is averaged over the rows. False drops the 1/n from the update.
    max_iter : int
        The maximum number of steps. Reaching it gives a `ConvergenceWarning`, unless this and `learning_rate` are left
        at their defaults: then a descent that stalls ends with a Newton step to the minimum.
    fit_intercept : bool
        Whether to fit an intercept, which is then the first component of θ.

    Attributes
    ----------
    coef_, intercept_
        The fitted coefficients and intercept.
    n_iter_ : int
        The number of steps taken, not counting the final one that was within `tol`.
    history_ : dict
        "theta", "loss", "gradient" and "step", at the start and after each step.

    Examples
    --------
    >>> import fastboost as fb
    >>> fb.GradientDescentRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([2.])
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        *,
        solver: str = "gradient",
        learning_rate: float | str = "auto",
        tol: float = 1e-10,
        average: bool = True,
        max_iter: int = MAX_ITER,
        fit_intercept: bool = True,
    ) -> None:
        self.solver = solver
        self.learning_rate = learning_rate
        self.tol = tol
        self.average = average
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients to `X`, a table of finite numbers, and the target `y`, and return the estimator.

        `sample_weight` multiplies each row's squared error.
        """
        for name, rule in _RULES.items():
            rule.check(name, getattr(self, name))
        if self.solver == "newton" and not is_auto(self.learning_rate):
            raise ValueError('learning_rate has no effect with solver="newton": remove one of them')
        check_index_order(X, y=y, sample_weight=sample_weight)
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weights = read_weights(sample_weight, len(X))
        weights = np.ones(len(X)) if weights is None else weights
        if not weights.any():
            raise ValueError("sample_weight is all zero: give some row a weight above zero")
        design = np.column_stack([np.ones(len(X)), X]) if self.fit_intercept else X
        loss = Quadratic.of(design, y, weights / weights.sum() if self.average else weights)

        is_untuned = is_auto(self.learning_rate) and self.max_iter == MAX_ITER
        self.history_, converged = descend(loss, self._rate(loss), self.tol, self.max_iter, ends_at_minimum=is_untuned)
        self._loss = loss  # `plot.descent` draws its contours.
        theta = self.history_["theta"][-1]
        self.intercept_, self.coef_ = (float(theta[0]), theta[1:]) if self.fit_intercept else (0.0, theta)
        self.n_iter_ = len(self.history_["loss"]) - 1
        if not converged:
            message = f'no convergence in max_iter={self.max_iter} steps: raise it, scale X, or use solver="newton"'
            warn(ConvergenceWarning(message))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return `X @ coef_ + intercept_`."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_

    def _as_model(self) -> Model:
        """Return the fitted line as a `Model` without trees, for `report` and permutation importance."""
        check_is_fitted(self)
        n_columns, names = len(self.coef_), getattr(self, "feature_names_in_", None)
        inputs = Inputs(np.arange(n_columns), np.tile([IS_NUMBER, 0, 1, -np.inf, np.inf, 0], (n_columns, 1)))
        line = Network(inputs, (np.append(self.intercept_, self.coef_)[:, None],), (Activation.LINEAR,))
        schema = Schema(n_columns, None if names is None else tuple(names))
        record = TrainingRecord(SquaredError.name)
        return Model(ModelData(schema, Forest.of(np.zeros(1), []), IDENTITY, record=record, terms=(line,)))

    def _rate(self, loss: Quadratic) -> float | None:
        """Return the learning rate for `loss`, or None for Newton's method. Raise `ValueError` if it would diverge."""
        if self.solver == "newton":
            return None
        limit = loss.stable_rate()
        if isinstance(self.learning_rate, str):
            return limit / 2 if limit < np.inf else 1.0
        if self.learning_rate >= limit:
            raise ValueError(
                f"learning_rate={self.learning_rate} diverges on this data: the largest stable learning_rate is just "
                f'under {limit:.6g}. Lower it, or leave it at "auto"'
            )
        return self.learning_rate
