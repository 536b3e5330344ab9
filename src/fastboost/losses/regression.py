"""Losses for the conditional mean."""

import numpy as np

from fastboost import links
from fastboost._core.rules import number
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.base import CompiledLoss, Loss


class SquaredError(CompiledLoss):
    """Half the squared error.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.SquaredError())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = "squared_error"
    metric = "rmse"
    metric_factor = 2
    formula = kernels.Formula.SQUARED
    constant_hessian = True

    def baseline(self, target: Target) -> np.ndarray:
        """Return the weighted mean of `y` less the offset. A second pass keeps the precision of a mean far from 0."""
        residuals = target.y if target.offset is None else target.y - target.offset
        rough = target.means(residuals)
        return rough + target.means(residuals - rough[:, None])


class _LogLink(CompiledLoss):
    """Base of the losses for a non-negative target, whose raw score is the log of the predicted mean."""

    metric_factor = 2
    max_step = 2.0  # The Newton step is about y / mean, which is huge in a leaf whose predicted mean is far too low.

    def bind(self, target: Target) -> Loss:
        self._require(target, target.y >= 0, "0 or more")
        return self

    def link(self, target: Target) -> links.Link:
        return links.EXP

    def first_guess(self, target: Target) -> np.ndarray:
        means = target.means(target.y)
        if not means.all():
            raise ValueError(f'loss="{self.name}" needs some y above 0, but all are 0')
        offsets = [0.0] if target.offset is None else [target.rows.mean(offset) for offset in target.offset]
        return self.link(target).inverse(means) - offsets


class Poisson(_LogLink):
    """Half the Poisson deviance, with a log link: for counts and rates.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.Poisson())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = metric = "poisson"
    formula = kernels.Formula.POISSON


class Gamma(_LogLink):
    """Half the gamma deviance, with a log link: for positive amounts.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.Gamma())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = metric = "gamma"
    formula = kernels.Formula.GAMMA

    def bind(self, target: Target) -> Loss:
        self._require(target, target.y > 0, "above 0")
        return self


class Tweedie(_LogLink):
    """Half the Tweedie deviance, with a log link: for amounts that are often 0.

    Parameters
    ----------
    power : float, default=1.5
        The variance power, strictly between 1, which is Poisson, and 2, which is gamma.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.Tweedie(power=1.2))
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = metric = "tweedie"
    formula = kernels.Formula.TWEEDIE

    def __init__(self, power: float = 1.5) -> None:
        rule = number('between 1 and 2, where "poisson" and "gamma" take over', lambda value: 1 < value < 2)
        rule.check("power", power)
        self.power = float(power)

    def parameter(self, output: int) -> float:
        return self.power

    def arguments(self) -> dict[str, float]:
        return {"power": self.power}
