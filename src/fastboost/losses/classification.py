"""Log loss, for two classes or more."""

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.compiled import CompiledLoss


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
    negligible = 2.0**-6
    max_step = 20.0  # reached only without a penalty, in a leaf that is sure and wrong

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
