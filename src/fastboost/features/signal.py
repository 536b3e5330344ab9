"""The target as derived features see it, and the row order that prevents target leakage.

Rows are divided into `N_STAGES` ordered stages, and a row's target statistics use only rows of earlier stages, so that
no row sees its own target. Sums are of integers, so they do not depend on how the rows are spread over workers.
"""

from itertools import pairwise

import numpy as np

from fastboost._core.rows import TINY, WeightedRows
from fastboost._kernels import sampling

N_STAGES = 32


class TargetSignal:
    """The target as derived features learn it: the loss's gradients and Hessians, and an order of the rows.

    `residuals` is the weighted negative gradients at the baseline, and `hessians` the weighted Hessians. Both are
    (outputs, rows) of int64 in fixed point, with a separate scale for each array and output. Normalise them by
    `total_abs_residual` and `total_hessian`, their sums by output over all workers. `n_rows` is the global number of
    rows of positive weight.

    The arguments `reads` and `writes` give each row two positions in [0, 1), which decide its read stage and its write
    stage. A row's features use the stages before its read stage, and its target is available after its write stage,
    which is never earlier. `readers` and `writers` list the row indices of each stage. Rows of zero weight are in an
    extra, last stage. `is_timed` says that the stages follow time.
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
        weights = rows.dense_weights
        self.rows, self.n_rows = rows, rows.count_where(weights > 0)
        self.residuals = np.array([_to_fixed_point(-weights * gradient, rows) for gradient in gradients])
        self.hessians = np.array([_to_fixed_point(weights * hessian, rows) for hessian in hessians])
        totals = np.stack([np.abs(self.residuals).sum(axis=1), self.hessians.sum(axis=1)])
        self.total_abs_residual, self.total_hessian = rows.comm.sum(totals).clip(1)

        self.is_timed = is_timed
        self.readers = _rows_by_stage(np.where(weights > 0, reads, 1))
        self.writers = self.readers if writes is reads else _rows_by_stage(np.where(weights > 0, writes, 1))

    def cross_folds(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return `count` + 1 pairs of row masks (train, predict): `count` folds for cross-fitting, and a final fit.

        The last pair trains on all rows of positive weight and predicts those of zero weight. If the rows are ordered
        by time (`is_timed`), each fold trains only on earlier rows, and no fold predicts the earliest. Folds serve the
        features that are too costly to refit at every stage.
        """
        reads, writes = np.empty((2, self.rows.count), np.int64)
        for stage, (readers, writers) in enumerate(zip(self.readers, self.writers, strict=True)):
            reads[readers], writes[writers] = stage, stage
        is_trained = reads < N_STAGES
        if self.is_timed:
            bounds = np.rint(N_STAGES * np.sqrt(np.arange(1, count + 2) / (count + 1)))
            folds = [(writes < start, (start <= reads) & (reads < end)) for start, end in pairwise(bounds)]
        else:
            predicted = [is_trained & (reads % count == fold) for fold in range(count)]
            folds = [(is_trained & ~each, each) for each in predicted]
        return [*folds, (is_trained, ~is_trained)]


def random_places(key: int, units: np.ndarray) -> np.ndarray:
    """Return a position in [0, 1) for each row, drawn with the seed `key`; equal for equal ids in `units`.

    The square root makes the early stages small, so that few rows have little to learn from.
    """
    return np.sqrt(sampling.uniforms(key, units))


def time_places(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a position like those of `random_places` for each of `times`, by its rank among the sorted `known`."""
    return np.sqrt(known.searchsorted(times) / (len(known) + 1))


def _rows_by_stage(places: np.ndarray) -> list[np.ndarray]:
    """Return the rows whose `places` lie in each of `N_STAGES` equal parts of [0, 1), and then those at 1."""
    stages = (places * N_STAGES).astype(np.uint8)
    order = np.argsort(stages, kind="stable")
    return np.split(order, np.searchsorted(stages[order], np.arange(1, N_STAGES + 1)))


def _to_fixed_point(values: np.ndarray, rows: WeightedRows) -> np.ndarray:
    """Round `values` to fixed point, at a scale where their sum over all workers' rows fits an int64."""
    peak = max(rows.comm.max(np.abs(values).max(initial=0)), TINY)
    return np.rint(values / peak * (2.0**61 / rows.n_global_rows)).astype(np.int64)
