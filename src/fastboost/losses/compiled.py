"""The base of the built-in losses whose formulas are in `_kernels/round/gradients.pyx`."""

import math
from typing import ClassVar

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.base import Loss


class CompiledLoss(Loss):
    """A loss that acts on each output by itself, with its formulas in `gradients.pyx`."""

    task = "regression"
    formula: ClassVar[kernels.Formula]

    def parameter(self, output: int) -> float:
        """Return what the formula takes besides the row."""
        return 0.0

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted derivatives."""
        for output, scores in enumerate(raw):
            curves = None if hessians is None else hessians[output]
            y, parameter = target.y[output % len(target.y)], self.parameter(output)
            kernels.fill_gradients(self.formula, parameter, y, scores, gradients[output], curves, target.rows.n_threads)

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss, over rows and outputs."""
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
