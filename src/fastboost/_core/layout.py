"""The mapping between a worker's local rows and the rows of the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.comm import ALONE, Communicator
from fastboost._kernels import sampling


@dataclass(frozen=True, eq=False)
class RowLayout:
    """Where a worker's rows lie in the whole table.

    The whole table is its partitions in order of number, and a worker's local rows are its own partitions,
    concatenated. A table on one machine is a single partition.
    """

    partitions: Sequence[int]  # the numbers of this worker's partitions, ascending
    bounds: np.ndarray  # (partitions + 1,): the i-th of them is the local rows bounds[i]:bounds[i + 1]
    firsts: np.ndarray  # (partitions,): the global index of each partition's first row
    n_global_rows: int  # over all workers
    comm: Communicator

    @classmethod
    def of(cls, partitions: Sequence[int], bounds: np.ndarray, comm: Communicator) -> "RowLayout":
        """Build the layout of this worker's rows. All workers must call this.

        `partitions` has the numbers of this worker's partitions, and the i-th is the local rows bounds[i]:bounds[i +
        1].
        """
        firsts, total = _sums_before(partitions, np.diff(bounds).tolist(), comm)
        return cls(partitions, bounds, firsts, int(total), comm)

    @classmethod
    def whole(cls, count: int) -> "RowLayout":
        """Return the layout of a table of `count` rows in a single process."""
        return cls([0], np.array([0, count]), np.zeros(1, np.int64), count, ALONE)

    @cached_property
    def count(self) -> int:
        """Number of rows on this worker."""
        return int(self.bounds[-1])

    @cached_property
    def numbers(self) -> np.ndarray:
        """The global index of each local row."""
        return np.arange(self.count) + (self.firsts - self.bounds[:-1]).repeat(np.diff(self.bounds))

    @cached_property
    def slices(self) -> list[slice]:
        """For each of this worker's partitions, its slice of the local rows."""
        return list(map(slice, self.bounds[:-1].tolist(), self.bounds[1:].tolist()))

    def take(self, chosen: np.ndarray) -> "RowLayout":
        """Return the layout of the table that keeps only the rows `chosen` (ascending local indices), renumbered."""
        return RowLayout.of(self.partitions, np.searchsorted(chosen, self.bounds), self.comm)

    def sums_before(self, counts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the exclusive prefix sums of `counts` over the whole table's partitions, and the grand total.

        `counts` has an integer or an integer array for each of this worker's partitions, and so have the prefix sums.
        """
        return _sums_before(self.partitions, counts, self.comm)

    def spread_sample(self, key: int, size: int) -> np.ndarray:
        """Draw a stratified sample of the whole table, and return the local indices of this worker's sampled rows.

        The table is cut into `size` equal runs of consecutive rows, and the random `key` picks one row of each. A table
        of at most `size` rows is taken whole.
        """
        parts = [
            rows.start + _spread_sample(key, first, rows.stop - rows.start, self.n_global_rows, size)
            for rows, first in zip(self.slices, self.firsts.tolist(), strict=True)
        ]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def join(self, array: np.ndarray) -> np.ndarray:
        """All-gather `array`, which has an entry per local row, and return all rows' entries in global order."""
        if self.comm.size == 1:
            return array
        return np.concatenate(self.comm.in_order(self.partitions, [array[rows] for rows in self.slices]))

    def join_where(self, chosen: np.ndarray, array: np.ndarray) -> np.ndarray:
        """All-gather the entries of `array` where the mask `chosen` is true, and return them in global order."""
        return self.take(np.flatnonzero(chosen)).join(array[chosen])


def _sums_before(partitions: Sequence[int], counts: Sequence[Any], comm: Communicator) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.array(comm.in_order(partitions, counts), np.int64)
    return (ordered.cumsum(axis=0) - ordered)[list(partitions)], ordered.sum(axis=0)


def _spread_sample(key: int, first: int, count: int, n_global_rows: int, size: int) -> np.ndarray:
    """Return the sampled rows among the `count` that start at global index `first`, as offsets from `first`."""
    if n_global_rows <= size:
        return np.arange(count)
    runs = np.arange(
        first * size // n_global_rows, min(size, (first + count) * size // n_global_rows + 2), dtype=np.int64
    )
    starts, ends = runs * n_global_rows // size, (runs + 1) * n_global_rows // size
    chosen = starts + (sampling.uniforms(key, runs) * (ends - starts)).astype(np.int64) - first
    return chosen[(chosen >= 0) & (chosen < count)]
