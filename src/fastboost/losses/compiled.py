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

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        """Return one formula for each output."""
        outputs = range(self.n_outputs(target))
        return [(self.formula, self.parameter(output), target.y[output % len(target.y)], 1) for output in outputs]

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted derivatives."""
        for first, (formula, parameter, y, count) in enumerate(self.formulas(target)):
            own = slice(first, first + count)
            curves = None if hessians is None else hessians[own]
            kernels.fill_gradients(formula, parameter, y, raw[own], gradients[own], curves, target.rows.n_threads)

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss, over rows and outputs."""
        return float(self.means(target, np.ascontiguousarray(raw)[None])[0])

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the same for each of several raw scores."""
        by_output = [
            target.rows.means(kernels.losses(formula, parameter, y, stack[:, output]))
            for output, (formula, parameter, y, _) in enumerate(self.formulas(target))
        ]
        return (
            by_output[0]
            if len(by_output) == 1
            else np.array(list(map(math.fsum, zip(*by_output, strict=True)))) / len(by_output)
        )


def require(target: Target, holds: np.ndarray, loss: str, domain: str) -> None:
    """Refuse a target for which the condition, (columns, rows), does not hold in every row."""
    n_bad = target.rows.count_where(~np.logical_and.reduce(holds))
    if n_bad:
        raise ValueError(
            f'loss="{loss}" needs y to be {domain}, and {n_bad:,} rows are not: mend them, or change the loss'
        )
