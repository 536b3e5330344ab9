"""Log loss: for two classes or more, for several labels, and for shares."""

import numpy as np

from fastboost import links
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.compiled import CompiledLoss, require
from fastboost.losses.objective import Objective


class LogLoss(CompiledLoss):
    """The negative log of the probability given to the true class: one score for two classes, else one for each.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostClassifier(n_estimators=5, loss=fb.losses.LogLoss())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = "log_loss"
    task = "classification"
    metric = "log_loss"
    formula = kernels.Formula.LOGISTIC
    has_fading_hessians = True
    negligible_gradient = 2.0**-6
    max_step = 20.0  # reached only without a penalty, in a leaf that is sure and wrong

    def bind(self, target: Target) -> Objective:
        """Return, for several labels, the loss of each one by itself."""
        return self if target.n_classes else _LabelsLoss()

    def first_guess(self, target: Target) -> np.ndarray:
        """Return the log of each class's share."""
        _, weights = target.rows.group_totals(target.y[0], target.y[0].astype(np.int32), target.n_classes)
        scores = kernels.logs(np.maximum(weights / target.rows.total_weight, 1e-15))
        return scores if target.n_classes > 2 else scores[1:] - scores[0]

    def baseline(self, target: Target) -> np.ndarray:
        """Return the best constant scores."""
        return self.first_guess(target) if target.offset is None else super().baseline(target)

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        """Return the softmax for K > 2 classes. All scores move at once, and Friedman's K / (K - 1) damps that."""
        count = target.n_classes
        return (
            [(kernels.Formula.SOFTMAX, count / (count - 1), target.y[0], count)]
            if count > 2
            else super().formulas(target)
        )

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the weighted mean loss of each of several raw scores."""
        if target.n_classes > 2:
            return target.rows.means(kernels.softmax_losses(target.y[0], stack))
        return super().means(target, stack)


class CrossEntropy(CompiledLoss):
    """The log loss of a share from 0 to 1, with a logistic link: for rates and proportions.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.CrossEntropy())
    >>> model.fit([[1], [2]], [0.1, 0.8]).predict([[1]]).shape
    (1,)
    """

    name = "cross_entropy"
    metric = "cross_entropy"
    formula = kernels.Formula.SHARES
    max_step = LogLoss.max_step

    def bind(self, target: Target) -> Objective:
        """Refuse a target that is no share."""
        require(target, (target.y >= 0) & (target.y <= 1), self.name, "from 0 to 1")
        return self

    def link(self, target: Target) -> links.Link:
        """Return the logistic function."""
        return links.SIGMOID

    def first_guess(self, target: Target) -> np.ndarray:
        """Return the log odds of each column's mean."""
        means = np.array([target.rows.mean(y) for y in target.y]).clip(1e-15, 1 - 1e-15)
        return self.link(target).inverse(means)

    def baseline(self, target: Target) -> np.ndarray:
        """Return the best constant scores."""
        return self.first_guess(target) if target.offset is None else super().baseline(target)


class _LabelsLoss(CrossEntropy):
    name = metric = LogLoss.name
    formula = LogLoss.formula
    has_fading_hessians = True
    negligible_gradient = LogLoss.negligible_gradient

    def link(self, target: Target) -> links.Link:
        return links.LABELS
