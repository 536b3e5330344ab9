"""Ordered target statistics: a row's value comes from the rows before it in a random order, and never from itself.

The order is one of stages, which rows are dealt into by their global numbers. Sums are integers, so a statistic is the
same however the rows are spread over workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastboost._kernels import sampling
from fastboost._sums import TINY, Rows
from fastboost.data.derived import Lookup, combine

N_STAGES = 32
PRIOR_ROWS = 2  # each mean is pulled toward the overall one by so many rows' worth


@dataclass(frozen=True, eq=False)
class Groups:
    """Rows grouped by a combination of categorical columns."""

    columns: tuple[int, ...]
    radices: tuple[int, ...]
    keys: np.ndarray  # of the groups, over all workers
    of_row: np.ndarray  # int32
    counts: np.ndarray  # of each group's rows, and then a 0

    @classmethod
    def of(
        cls, columns: tuple[int, ...], codes: Sequence[np.ndarray], radices: tuple[int, ...], rows: Rows
    ) -> "Groups":
        """From those columns' codes. Rows that weigh nothing are not counted."""
        own, places = np.unique(combine(codes, radices), return_inverse=True)
        keys = own if rows.comm.size == 1 else np.unique(rows.comm.join(own))
        of_row = keys.searchsorted(own).astype(np.int32)[places]
        counts = np.bincount(of_row if rows.weights is None else of_row[rows.weights > 0], minlength=len(keys) + 1)
        return cls(columns, radices, keys, of_row, rows.comm.sum(counts))


class Statistics:
    """A group's statistic is the Newton step that its rows ask for, from slopes of (outputs, rows) at the baseline.

    Under squared error that is their mean, less the overall mean. Rows that weigh nothing come after all others.
    """

    def __init__(self, gradients: np.ndarray, hessians: np.ndarray, rows: Rows, units: np.ndarray, key: int) -> None:
        # `units` numbers the rows, or their queries, which then stay together.
        weights = np.ones(rows.count) if rows.weights is None else rows.weights
        self.comm = rows.comm
        self.pulls = np.array([_integers(-weights * gradient, rows) for gradient in gradients])
        self.masses = np.array([_integers(weights * hessian, rows) for hessian in hessians])
        totals = rows.comm.sum(np.stack([np.abs(self.pulls).sum(axis=1), self.masses.sum(axis=1)])).clip(1)
        self.priors = PRIOR_ROWS * totals[1] / rows.count_where(weights > 0)
        self.scales = totals[1] / totals[0]  # to a typical size of 1, whatever the target's units

        # Early stages are short, so that few rows see nothing.
        stages = np.where(weights > 0, np.sqrt(sampling.uniforms(key, units)) * N_STAGES, N_STAGES).astype(np.uint8)
        order = np.argsort(stages, kind="stable")
        self.stages = np.split(order, np.searchsorted(stages[order], np.arange(1, N_STAGES + 1)))

    def ordered(self, groups: Groups) -> np.ndarray:
        """(outputs, rows): each row's statistic."""
        values = np.empty(self.pulls.shape, np.float32)
        for output, (pulls, masses) in enumerate(zip(self.pulls, self.masses, strict=True)):
            sums = np.zeros((2, len(groups.counts)), np.int64)
            for stage in self.stages:
                places = groups.of_row[stage]
                values[output, stage] = self._step(output, sums[0, places], sums[1, places])
                sums = self._add(sums, places, pulls[stage], masses[stage])
        return values

    def features(self, groups: Groups) -> np.ndarray:
        """(1 + outputs, rows): each row's count and statistics, to train on."""
        return np.vstack([groups.counts[groups.of_row].astype(np.float32), self.ordered(groups)])

    def lookup(self, groups: Groups) -> Lookup:
        """The same for new rows, which come after all of these. As in training, a row's count includes itself."""
        values = [groups.counts + 1.0]
        for output, (pulls, masses) in enumerate(zip(self.pulls, self.masses, strict=True)):
            sums = self._add(np.zeros((2, len(groups.counts)), np.int64), groups.of_row, pulls, masses)
            values.append(self._step(output, sums[0], sums[1]))
        means = ["mean"] if len(values) == 2 else [f"mean {output}" for output in range(len(values) - 1)]
        return Lookup(groups.columns, ("count", *means), groups.radices, groups.keys, np.array(values, np.float32))

    def _step(self, output: int, pulls: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return pulls / (masses + self.priors[output]) * self.scales[output]

    def _add(self, sums: np.ndarray, places: np.ndarray, pulls: np.ndarray, masses: np.ndarray) -> np.ndarray:
        own = sums if self.comm.rank == 0 else np.zeros_like(sums)
        np.add.at(own[0], places, pulls)
        np.add.at(own[1], places, masses)
        return self.comm.sum(own)


def _integers(values: np.ndarray, rows: Rows) -> np.ndarray:
    peak = max(rows.comm.max(np.abs(values).max(initial=0)), TINY)
    return np.rint(values / peak * (2.0**61 / rows.everywhere)).astype(np.int64)
