"""The base of the built-in losses whose formulas are in `_kernels/round/gradients.pyx`."""

import math
from typing import ClassVar

import numpy as np

from fastboost._core.options import Task
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses.base import Loss


class CompiledLoss(Loss):
    """A loss whose per-row formulas are in `gradients.pyx`. By default, `formula` applies to each output separately."""

    task: ClassVar[Task | None] = "regression"
    formula: ClassVar[kernels.Formula]  # It selects the kernel's formulas for the loss, the gradient and the Hessian.

    def parameter(self, output: int) -> float:
        """Return the formula's scalar parameter for `output`, such as a quantile level; 0 if the formula has none."""
        return 0.0

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        """Return the gradient kernel's arguments for each output: (formula id, its parameter, `y`, 1 output filled).

        Outputs share `y` if the target has one column.
        """
        formula, y = self.formula + kernels.HAS_GAPS * (target.known is not None), target.y_with_nan
        return [(formula, self.parameter(output), y[output % len(y)], 1) for output in range(self.n_outputs(target))]

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the unweighted gradients and Hessians at `raw`, by running the kernel on each of `formulas`."""
        for first, (formula, parameter, y, count) in enumerate(self.formulas(target)):
            own = slice(first, first + count)
            own_hessians = None if hessians is None else hessians[own]
            kernels.fill_gradients(formula, parameter, y, raw[own], gradients[own], own_hessians, target.rows.n_threads)

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the weighted mean loss, over rows and outputs."""
        return float(self.means(target, np.ascontiguousarray(raw)[None])[0])

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the weighted mean loss of each set of raw scores in `stack`, (sets, outputs, rows)."""
        by_output = []
        for output in range(self.n_outputs(target)):
            rows, y = target.rows_of(output), target.y[output % len(target.y)]
            if target.known is None or rows.total_weight:
                losses = kernels.losses(self.formula, self.parameter(output), y, stack[:, output], rows.n_threads)
                by_output.append(rows.means(losses))
        if len(by_output) < 2:
            return by_output[0] if by_output else np.zeros(len(stack))
        return np.array(list(map(math.fsum, zip(*by_output, strict=True)))) / len(by_output)


def require(target: Target, holds: np.ndarray, loss: str, domain: str) -> None:
    """Raise `ValueError` unless the mask `holds`, (columns, rows), is true everywhere, on every worker.

    The message names the `loss`, and says that `y` must be `domain`, such as "above 0".
    """
    n_bad = target.rows.count_where(~np.logical_and.reduce(holds))
    if n_bad:
        raise ValueError(
            f'loss="{loss}" needs y to be {domain}, and {n_bad:,} rows are not: mend them, or change the loss'
        )
