"""What derived features may learn from the target, and the order that keeps a row from seeing its own.

Rows are dealt into stages. A row's value comes from the rows of earlier stages alone. Sums are integers, so it is the
same however the rows are spread over workers.
"""

from itertools import pairwise

import numpy as np

from fastboost._core.sums import TINY, WeightedRows
from fastboost._kernels import sampling

N_STAGES = 32


class TargetSignal:
    """The loss's gradients and Hessians at the baseline, (outputs, rows), weighted and in fixed point.

    A row reads what was known before the stage of its place in `reads`, and its own target is known after the stage of
    its place in `writes`, which is no earlier. Places lie in [0, 1). Rows that weigh nothing read after all others.
    """

    def __init__(
        self,
        gradients: np.ndarray,
        hessians: np.ndarray,
        rows: WeightedRows,
        reads: np.ndarray,
        writes: np.ndarray,
        *,
        is_timed: bool = False,
    ) -> None:
        weights = np.ones(rows.count) if rows.weights is None else rows.weights
        self.rows, self.n_rows = rows, rows.count_where(weights > 0)
        self.residuals = np.array([_integers(-weights * gradient, rows) for gradient in gradients])
        self.hessians = np.array([_integers(weights * hessian, rows) for hessian in hessians])
        totals = np.stack([np.abs(self.residuals).sum(axis=1), self.hessians.sum(axis=1)])
        self.total_abs_residual, self.total_hessian = rows.comm.sum(totals).clip(1)

        self.is_timed = is_timed
        self.readers = _deal(np.where(weights > 0, reads, 1))
        self.writers = self.readers if writes is reads else _deal(np.where(weights > 0, writes, 1))

    def cross_folds(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return masks of the rows to learn from and of the rows to predict, for a feature too costly for every stage.

        The last fold learns from all rows and predicts those that weigh nothing. In time, each fold learns only from
        earlier stages, and no fold predicts the earliest rows.
        """
        reads, writes = np.empty((2, self.rows.count), np.int64)
        for stage, (readers, writers) in enumerate(zip(self.readers, self.writers, strict=True)):
            reads[readers], writes[writers] = stage, stage
        is_trained = reads < N_STAGES
        if self.is_timed:
            bounds = np.rint(N_STAGES * np.sqrt(np.arange(1, count + 2) / (count + 1)))
            folds = [(writes < start, (start <= reads) & (reads < end)) for start, end in pairwise(bounds)]
        else:
            folds = [
                (is_trained & (reads % count != fold), is_trained & (reads % count == fold)) for fold in range(count)
            ]
        return [*folds, (is_trained, ~is_trained)]


def random_places(key: int, units: np.ndarray) -> np.ndarray:
    """Return a place for each row, the same for rows of one unit. Early stages are short, so few rows see nothing."""
    return np.sqrt(sampling.uniforms(key, units))


def time_places(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a place for each time, given a sorted sample of the training rows' times. Early stages are short."""
    return np.sqrt(known.searchsorted(times) / (len(known) + 1))


def _deal(places: np.ndarray) -> list[np.ndarray]:
    # The positions of each stage's rows.
    stages = (places * N_STAGES).astype(np.uint8)
    order = np.argsort(stages, kind="stable")
    return np.split(order, np.searchsorted(stages[order], np.arange(1, N_STAGES + 1)))


def _integers(values: np.ndarray, rows: WeightedRows) -> np.ndarray:
    peak = max(rows.comm.max(np.abs(values).max(initial=0)), TINY)
    return np.rint(values / peak * (2.0**61 / rows.n_global_rows)).astype(np.int64)
