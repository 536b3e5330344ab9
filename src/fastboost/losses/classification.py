"""Log loss: for binary, multiclass and multilabel classification, and for regression on proportions."""

import numpy as np

from fastboost import links
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.base import CompiledLoss, Loss


class LogLoss(CompiledLoss):
    """The negative log probability of the true class. A row has one raw score for two classes, else one per class.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostClassifier(n_estimators=5, loss=fb.losses.LogLoss())
    >>> model.fit([[1], [2]], [1, 2]).predict([[1]]).shape
    (1,)
    """

    name = metric = "log_loss"
    task = "classification"
    formula = kernels.Formula.LOGISTIC
    has_fading_hessians = True
    negligible_gradient = 2.0**-9
    max_step = 20.0  # It is reached only without regularisation, in a leaf whose rows are confidently wrong.

    def bind(self, target: Target) -> Loss:
        """Return this loss or, for a multilabel target, the binary log loss of each label."""
        return self if target.n_classes else LabelsLoss()

    def first_guess(self, target: Target) -> np.ndarray:
        """Return the log of each class's weighted frequency or, for two classes, the log odds of the second."""
        _, weights = target.rows.group_totals(target.y[0], target.y[0].astype(np.int32), target.n_classes)
        if target.offset is not None and not weights.all():  # An absent class keeps what the offset gives it.
            return np.zeros(self.n_outputs(target))
        scores = kernels.logs(np.maximum(weights / target.rows.total_weight, 1e-15))
        return scores if target.n_classes > 2 else scores[1:] - scores[0]

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        if (count := target.n_classes) > 2:
            # The K scores of a softmax all move at once, so Friedman's K / (K - 1) on its Hessians damps the step.
            return [(kernels.Formula.SOFTMAX, count / (count - 1), target.y[0], count)]
        return super().formulas(target)

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        if target.n_classes > 2:
            return target.rows.means(kernels.softmax_losses(target.y[0], stack, target.rows.n_threads))
        return super().means(target, stack)


class CrossEntropy(CompiledLoss):
    """The log loss of a target from 0 to 1, with a logistic link: for regression on rates and proportions.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostRegressor(n_estimators=5, loss=fb.losses.CrossEntropy())
    >>> model.fit([[1], [2]], [0.1, 0.8]).predict([[1]]).shape
    (1,)
    """

    name = metric = "cross_entropy"
    formula = kernels.Formula.SHARES
    max_step = LogLoss.max_step

    def bind(self, target: Target) -> Loss:
        self._require(target, (target.y >= 0) & (target.y <= 1), "from 0 to 1")
        return self

    def link(self, target: Target) -> links.Link:
        return links.SIGMOID

    def first_guess(self, target: Target) -> np.ndarray:
        """Return the log odds of each column's mean."""
        means = target.means(target.y)
        if target.offset is not None:  # A label that these rows lack keeps what the offset gives it.
            means = np.where((means > 0) & (means < 1), means, 0.5)
        return self.link(target).inverse(means.clip(1e-15, 1 - 1e-15))


class LabelsLoss(CrossEntropy):
    """`LogLoss` for a multilabel target: each column of `y` is a separate binary problem."""

    name = metric = LogLoss.name
    formula = LogLoss.formula
    has_fading_hessians = True
    negligible_gradient = LogLoss.negligible_gradient

    def link(self, target: Target) -> links.Link:
        return links.LABELS
