"""The Gaussian loss, which learns each row's standard deviation (its spread) as well as its mean."""

import numpy as np

from fastboost import links
from fastboost._core.rows import TINY
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.base import CompiledLoss, Loss

# Scales the gradient of the log spread. The natural gradient has 0.5, but the spread is learned from training
# residuals, and so overfits sooner than the mean.
SPREAD_RATE = 0.2
HALF_LOG_TWO_PI = 0.9189385332046727


class Gaussian(CompiledLoss):
    """The negative log likelihood of a normal distribution. The raw scores are its mean and log standard deviation.

    The mean follows the natural gradient, so it is learned just as under squared error. The log standard deviation
    takes shorter steps, because it overfits sooner.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.Gaussian()).fit([[1], [2]], [1, 2])
    >>> mean, spread = model.predict([[1]], return_std=True)
    """

    name = metric = "gaussian"
    n_monotone_outputs = 1  # Monotone constraints apply to the mean, and not to the spread.
    constant_hessian = True

    def bind(self, target: Target) -> Loss:
        if len(target.y) > 1:
            raise ValueError('loss="gaussian" needs a y of one column: fit a model for each column')
        return self

    def n_outputs(self, target: Target) -> int:
        return 2

    def link(self, target: Target) -> links.Link:
        return links.GAUSSIAN

    def baseline(self, target: Target) -> np.ndarray:
        raw = target.start_scores(np.zeros(2))
        mean = target.rows.mean(target.y[0] - raw[0])
        return np.array([mean, self.best_spread_shift(target, raw + [[mean], [0]])])

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        return [(kernels.Formula.GAUSSIAN, SPREAD_RATE, target.y[0], 2)]

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        return target.rows.means(np.array([raw[1] + _squared_z(target, raw) / 2 for raw in stack])) + HALF_LOG_TWO_PI

    def best_spread_shift(self, target: Target, raw: np.ndarray) -> float:
        """Return the best constant to add to every log spread, `raw[1]`: it makes the mean squared z-score 1."""
        return float(kernels.logs(np.array([max(target.rows.mean(_squared_z(target, raw)), TINY)]))[0] / 2)


def _squared_z(target: Target, raw: np.ndarray) -> np.ndarray:
    """Return each row's squared z-score, ((y - mean) / spread)², clipped so that it cannot overflow."""
    with np.errstate(over="ignore"):
        return ((target.y[0] - raw[0]) * kernels.exps(-raw[1])).clip(-1e120, 1e120) ** 2
