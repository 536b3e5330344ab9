"""Where a worker's rows lie in the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastboost._core.comm import ALONE, Communicator
from fastboost._kernels import sampling


@dataclass(frozen=True, eq=False)
class RowLayout:
    """A worker's rows are its partitions, end to end. A table on one machine is one partition."""

    partitions: Sequence[int]  # their numbers, ascending
    bounds: np.ndarray  # where each begins among the worker's rows, and then where the last ends
    firsts: np.ndarray  # the global number of each one's first row
    n_global_rows: int  # over all workers
    comm: Communicator

    @classmethod
    def of(cls, partitions: Sequence[int], bounds: np.ndarray, comm: Communicator) -> "RowLayout":
        """Number the rows of these partitions, in concert with the other workers."""
        firsts, total = _sums_before(partitions, np.diff(bounds).tolist(), comm)
        return cls(partitions, bounds, firsts, int(total), comm)

    @classmethod
    def whole(cls, count: int) -> "RowLayout":
        """Return the layout of a table that is all here."""
        return cls([0], np.array([0, count]), np.zeros(1, np.int64), count, ALONE)

    @cached_property
    def count(self) -> int:
        """Number of rows on this worker."""
        return int(self.bounds[-1])

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's number in the whole table."""
        return np.arange(self.count) + (self.firsts - self.bounds[:-1]).repeat(np.diff(self.bounds))

    @cached_property
    def slices(self) -> list[slice]:
        """Each partition's rows."""
        return list(map(slice, self.bounds[:-1].tolist(), self.bounds[1:].tolist()))

    def take(self, chosen: np.ndarray) -> "RowLayout":
        """Return the layout of the rows at those ascending positions, numbered anew."""
        return RowLayout.of(self.partitions, np.searchsorted(chosen, self.bounds), self.comm)

    def sums_before(self, counts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """From counts for each partition, return their sum over all earlier ones on any worker, and the sum of all."""
        return _sums_before(self.partitions, counts, self.comm)

    def spread_sample(self, key: int, size: int) -> np.ndarray:
        """Return the positions of this worker's part of a sample: one random row in each of `size` equal runs."""
        parts = [
            rows.start + _spread_sample(key, first, rows.stop - rows.start, self.n_global_rows, size)
            for rows, first in zip(self.slices, self.firsts.tolist(), strict=True)
        ]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def join(self, array: np.ndarray) -> np.ndarray:
        """From a value for each row here, return those of all rows in the table's order."""
        if self.comm.size == 1:
            return array
        return np.concatenate(self.comm.in_order(self.partitions, [array[rows] for rows in self.slices]))

    def join_where(self, chosen: np.ndarray, array: np.ndarray) -> np.ndarray:
        """The same as `join`, for the rows of a mask."""
        return self.take(np.flatnonzero(chosen)).join(array[chosen])


def _sums_before(partitions: Sequence[int], counts: Sequence[Any], comm: Communicator) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.array(comm.in_order(partitions, counts), np.int64)
    return (ordered.cumsum(axis=0) - ordered)[list(partitions)], ordered.sum(axis=0)


def _spread_sample(key: int, first: int, count: int, n_global_rows: int, size: int) -> np.ndarray:
    if n_global_rows <= size:
        return np.arange(count)
    runs = np.arange(
        first * size // n_global_rows, min(size, (first + count) * size // n_global_rows + 2), dtype=np.int64
    )
    starts, ends = runs * n_global_rows // size, (runs + 1) * n_global_rows // size
    chosen = starts + (sampling.uniforms(key, runs) * (ends - starts)).astype(np.int64) - first
    return chosen[(chosen >= 0) & (chosen < count)]
