"""Ridge regression as a `Learner`, on the columns alone or also on random cosine features of them.

Random features approximate a Gaussian kernel, without keeping any training row. Each round lowers the penalty, so the
held-out rows choose it as they choose a number of trees.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.random import key_for, normals, uniforms
from fastboost._kernels import layers, ridge
from fastboost.auto.criterion import within_fences
from fastboost.auto.smooth.learner import SmoothLearner, gradient_sizes, relative_weights
from fastboost.auto.smooth.table import SmoothTable
from fastboost.data.target import Target
from fastboost.fit.clock import Clock
from fastboost.fit.learner import RefitPlan
from fastboost.losses import SquaredError
from fastboost.losses.base import Loss
from fastboost.model.terms import IS_NUMBER, Activation, Inputs, Network

PATIENCE = 1  # So many rounds may fail to lower the validation loss before a learner stops.
MIN_GAIN = 2e-4  # A round must lower that loss by this share to count.
# Under a smaller penalty, random features get huge coefficients, which cancel each other only where there were rows.
# So the path goes on from there only while a round lowers the loss by this share, as it does for an exact formula.
SMALL_PENALTY, MIN_LATE_GAIN = 1e-3, 0.03
MAX_STEPS = 12  # The solver takes at most so many steps in one round.
MAX_MOVE = 4.0  # One step moves a log-odds or a log mean by at most this.
BIAS_PENALTY = 1e-4  # The bias gets this share of the other coefficients' penalty.
BANDWIDTH = 2.0  # This is the width of the random features' kernel, where a typical row has the length 1.
LINEAR_LEAD = 10.0  # Scale up the linear inputs beside random features, so that they are penalised less.


@dataclass(frozen=True, eq=False)
class RidgeConfig:
    """One ridge regression's features and its path of penalties."""

    inputs: Inputs
    penalties: Sequence[float]  # They fall. Their unit is one row's Hessian, for features whose squares sum to 1.
    n_features: int = 0  # So many random features are added to the inputs.
    key: int = 0


class RidgeLearner(SmoothLearner):
    """Fits `config` to each fold of `table`, at one penalty a round."""

    def __init__(self, config: RidgeConfig, table: SmoothTable, clock: Clock) -> None:
        method = "ridge regression" + (f" on {config.n_features} random features" if config.n_features else "")
        super().__init__(table, method, len(config.penalties), clock)
        self.config = config
        self._height = math.sqrt(2 / (config.n_features or 1))  # At this amplitude, the features' squares sum to 1.
        # At these scales of the inputs, a typical row has the length 1.
        inputs, rules = config.inputs, config.inputs.rules
        scales = table.emphasis(inputs) if config.n_features else np.ones(len(inputs))
        variances = np.where(rules[:, 0] == IS_NUMBER, 1, rules[:, 1] * (1 - rules[:, 1]))
        self._scales = scales / math.sqrt(math.fsum(scales**2 * variances))
        self._linear_scales = self._scales * (LINEAR_LEAD if config.n_features else 1)

    @property
    def is_finished(self) -> bool:
        """Whether it has tried every penalty, or lower ones have stopped helping."""
        losses = self.evaluation.losses
        is_late = self.config.n_features and len(losses) > 1 and self.config.penalties[len(losses) - 1] <= SMALL_PENALTY
        if is_late and losses[-1] > losses[-2] - MIN_LATE_GAIN * abs(losses[-2]):
            return True
        n_stale, best = 0, math.inf  # So many of the latest rounds have not lowered the loss by `MIN_GAIN`.
        for loss in losses:
            n_stale, best = 0 if loss + MIN_GAIN * abs(loss) < best else n_stale + 1, min(best, loss)
        return super().is_finished or n_stale > PATIENCE

    def refit_plans(self) -> list[RefitPlan]:
        """Return the refit that follows the path down to the best penalty on the whole sample."""
        config = replace(self.config, penalties=self.config.penalties[: self.evaluation.best_round])
        if self.table.loss.has_unit_hessians(self.table.sample.target):  # One step is exact from any start.
            config = replace(config, penalties=config.penalties[-1:])
        table, clock, seconds = self.table.whole(), self.clock, self.seconds_per_round() * (1 + len(config.penalties))
        return [RefitPlan(seconds, lambda *_: RidgeLearner(config, table, clock), is_random=False)]

    @cached_property
    def _waves(self) -> np.ndarray:
        """The first layer of the random features, in turns: (1 + inputs, features), with the phases first."""
        config = self.config
        frequencies = normals(key_for(config.key, 0), (len(config.inputs), config.n_features))
        frequencies *= self._scales[:, None] / (2 * math.pi * BANDWIDTH)
        waves = np.vstack([uniforms(key_for(config.key, 1), (1, config.n_features)), frequencies])
        return waves.astype(np.float32).astype(np.float64)  # Rounding makes the file smaller.

    @cached_property
    def _folds(self) -> list["_FoldSolver"]:
        values = self.config.inputs.encode(self.table.sample.matrix)
        design = [np.ones((len(values), 1)), values * self._linear_scales]
        if self.config.n_features:
            design.append(layers.activate(layers.weighted_sums(values, self._waves), Activation.COSINE) * self._height)
        joined, target, loss = np.hstack(design), self.table.sample.target, self.table.loss
        return [_FoldSolver(joined[rows], target.take(rows), loss) for rows in self.table.trained]

    def _fit_round(self, goes_on: Callable[[], bool]) -> list[list[Network]] | None:
        by_fold = []
        for fold in self._folds:
            by_fold.append(self._as_networks(fold.solve(self.config.penalties[self.n_rounds])))
            if not goes_on():
                return None
        return by_fold

    def _as_networks(self, coefficients: np.ndarray) -> list[Network]:
        """Return the linear network, and any of random features, for `coefficients`: (design's columns, outputs)."""
        inputs = self.config.inputs
        linear = coefficients[: 1 + len(inputs)] * np.append(1, self._linear_scales)[:, None]
        networks = [Network(inputs, (np.ascontiguousarray(linear),), (Activation.LINEAR,))]
        if self.config.n_features:
            last = np.vstack([np.zeros(coefficients.shape[1]), coefficients[1 + len(inputs) :] * self._height])
            weights = self._waves, np.ascontiguousarray(last)
            networks.append(Network(inputs, weights, (Activation.COSINE, Activation.LINEAR)))
        return networks


class _FoldSolver:
    """Solves for one fold's rows of a `design` whose first column is all ones.

    A loss without Hessians, such as a quantile's, is fitted by least squares with wild values clipped, and then
    sets only the bias itself.
    """

    def __init__(self, design: np.ndarray, target: Target, loss: Loss) -> None:
        self.design, self.target, self.loss = design, target, loss
        fitted = SquaredError() if loss.has_line_search else loss
        n_outputs = loss.n_outputs(target)
        if loss.has_line_search:
            errors, one_group = target.y - target.start_scores(np.zeros(n_outputs)), np.zeros(len(design), np.int32)
            fenced = np.array([within_fences(each, target.rows, one_group, 1) for each in errors])
            target = replace(target, y=fenced, offset=None)
        self.baseline, self.units = fitted.baseline(target), np.ones(n_outputs)
        start = target.start_scores(self.baseline)
        gradients, hessians = np.empty((2, *start.shape))
        fitted.fill(target, start, gradients, hessians)
        if fitted.constant_hessian:  # Standardise, so that no square overflows.
            self.units = gradient_sizes(target, gradients)
            target, start = replace(target, y=-gradients / self.units[:, None]), np.zeros_like(start)
        self.hessian = max(math.fsum(target.rows.means(hessians)) / n_outputs, 1e-100)
        n_steps = 1 if fitted.has_unit_hessians(target) else MAX_STEPS
        self.limits, formulas = (n_steps, math.inf if fitted.constant_hessian else MAX_MOVE), fitted.formulas(target)
        assert formulas is not None
        self.solver = ridge.RidgeSolver(design, relative_weights(target), start, formulas)

    def solve(self, penalty: float) -> np.ndarray:
        """Return the coefficients at `penalty`, as (columns of the design, outputs)."""
        penalties = np.full(self.design.shape[1], penalty * self.hessian)
        penalties[0] *= BIAS_PENALTY
        coefficients = np.ascontiguousarray(self.solver.solve(penalties, *self.limits).T * self.units)
        if not self.loss.has_line_search:
            coefficients[0] += self.baseline
            return coefficients
        fitted = layers.weighted_sums(self.design, np.vstack([np.zeros(len(self.units)), coefficients])).T
        offset = np.ascontiguousarray(fitted if self.target.offset is None else fitted + self.target.offset)
        coefficients[0] += self.loss.baseline(replace(self.target, offset=offset))
        return coefficients
