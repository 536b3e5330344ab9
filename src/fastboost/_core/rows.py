"""The rows of a table, which may be spread over several workers, and reproducible sums over them.

A `Communicator` links the workers, a `RowLayout` places one worker's rows in the whole table, and `WeightedRows` adds
their weights. Values are rounded to fixed point and summed as integers, so that a sum is the same in any order and on
any number of threads and workers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.threads import threads_for_rows
from fastboost._kernels import fixed_point, sampling
from fastboost._kernels.round import quantiles

T = TypeVar("T")

# The largest total of integer weights that act as repeats; more would leave a gradient too few bits.
MAX_REPEATS = 2**24
TINY = 1e-250  # Anything smaller counts as zero, so that no scale overflows.


class Communicator:
    """Single-process communicator. Subclasses implement the collective operations for several workers.

    Every worker of a fit must make the same calls in the same order.
    """

    rank = 0
    size = 1

    def gather(self, item: T) -> list[T]:
        """All-gather: return the list of every worker's `item`, in order of rank."""
        return [item]

    def sum(self, integers: Any) -> Any:
        """All-reduce: return the elementwise sum over workers of `integers`, an array of whole numbers."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def max(self, value: float) -> float:
        """All-reduce: return the maximum of `value` over workers, or NaN if any worker's value is NaN."""
        return value if self.size == 1 else float(np.max(self.gather(value)))

    def min(self, value: float) -> float:
        """All-reduce: return the minimum of `value` over workers, or NaN if any worker's value is NaN."""
        return -self.max(-value)

    def range(self, values: np.ndarray) -> tuple[float, float]:
        """All-reduce: return the least and the greatest of all workers' `values`, or (inf, -inf) if there are none."""
        return self.min(float(values.min(initial=np.inf))), self.max(float(values.max(initial=-np.inf)))

    def join(self, array: np.ndarray) -> np.ndarray:
        """Return every worker's `array`, concatenated along the first axis in order of rank."""
        return array if self.size == 1 else np.concatenate(self.gather(array))

    def in_order(self, partitions: Sequence[int], items: Sequence[T]) -> list[T]:
        """All-gather `items`, one for each of this worker's numbered `partitions`, and sort all by that number."""
        gathered = self.gather(list(zip(partitions, items, strict=True)))
        found = {number: item for pairs in gathered for number, item in pairs}
        return [found[number] for number in range(len(found))]


ALONE = Communicator()


@dataclass(frozen=True, eq=False)
class RowLayout:
    """Where a worker's rows lie in the whole table.

    The whole table is its partitions in order of number, and a worker's local rows are its own partitions,
    concatenated. A table on one machine is a single partition.
    """

    partitions: Sequence[int]  # These are the ascending numbers of this worker's partitions.
    bounds: np.ndarray  # (partitions + 1,). The i-th partition is the local rows bounds[i]:bounds[i + 1].
    firsts: np.ndarray  # (partitions,). Each is the global index of a partition's first row.
    n_global_rows: int
    comm: Communicator

    @classmethod
    def of(cls, partitions: Sequence[int], bounds: np.ndarray, comm: Communicator) -> "RowLayout":
        """Build the layout of this worker's rows. All workers must call this."""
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


def _one_of_each_run(key: int, first: int, count: int, n_global_rows: int, size: int) -> np.ndarray:
    """Return the sampled rows among the `count` that start at global index `first`, as offsets from `first`."""
    if n_global_rows <= size:
        return np.arange(count)
    end_run = min(size, (first + count) * size // n_global_rows + 2)
    runs = np.arange(first * size // n_global_rows, end_run, dtype=np.int64)
    starts, ends = runs * n_global_rows // size, (runs + 1) * n_global_rows // size
    chosen = starts + (sampling.uniforms(key, runs) * (ends - starts)).astype(np.int64) - first
    return chosen[(chosen >= 0) & (chosen < count)]


@dataclass(frozen=True, eq=False)
class RowSample:
    """A sample of a table's rows, of which this worker has those at the ascending indices `chosen`."""

    chosen: np.ndarray
    table: RowLayout

    def join(self, values: np.ndarray) -> np.ndarray:
        """Given `values` for the `chosen` rows, return those of all workers' sampled rows, in the table's order."""
        return self._layout.join(values)

    def of(self, values: np.ndarray) -> np.ndarray:
        """Do as `join`, given `values` for all of this worker's rows, which lie along the last axis."""
        return self.join(values[..., self.chosen].T).T

    @cached_property
    def _layout(self) -> RowLayout:
        return self.table.take(self.chosen)


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """A worker's rows and their sample weights, with fixed-point reductions over the rows of all workers.

    `layout` places the rows in the whole table. `repeats` says that the weights are small integers, which act exactly
    like repeated rows, because they are applied after rounding. `terms` is the number of rounded values in a sum over
    all workers: the total weight if `repeats`, and else the row count.
    """

    layout: RowLayout
    weights: np.ndarray | None  # (rows,). None means all ones.
    repeats: bool
    terms: int
    n_threads: int

    @classmethod
    def of(cls, layout: RowLayout | int, weights: np.ndarray | None = None, n_threads: int = 1) -> "WeightedRows":
        """Attach `weights` to the rows of `layout`. An integer `layout` is the row count of a single-process table."""
        layout = RowLayout.whole(layout) if isinstance(layout, int) else layout
        terms, repeats = layout.n_global_rows, True
        if weights is not None:
            total = sum(layout.comm.gather(float(weights.sum()) if np.all(weights == np.floor(weights)) else math.inf))
            terms, repeats = (int(total), True) if total <= MAX_REPEATS else (terms, False)
        return cls(layout, weights, repeats, terms, n_threads)

    @property
    def count(self) -> int:
        """Number of rows on this worker."""
        return self.layout.count

    @property
    def n_global_rows(self) -> int:
        """Number of rows on all workers."""
        return self.layout.n_global_rows

    @property
    def comm(self) -> Communicator:
        """The communicator between the workers that hold the rows."""
        return self.layout.comm

    @property
    def n_job_threads(self) -> int:
        """The threads for Python jobs: 1 if the rows are few, or on a cluster, where jobs would exchange sums."""
        return threads_for_rows(self.count, self.n_threads) if self.comm.size == 1 else 1

    @property
    def dense_weights(self) -> np.ndarray:
        """Each row's weight, as an array even where all are 1."""
        return np.ones(self.count) if self.weights is None else self.weights

    @property
    def has_weight(self) -> np.ndarray:
        """A mask of the rows whose weight is positive. No other row may affect a model."""
        return np.ones(self.count, bool) if self.weights is None else self.weights > 0

    def scaled(self, factors: np.ndarray) -> "WeightedRows":
        """Return the same rows with each weight multiplied by its factor. A mask gives the other rows the weight 0."""
        return self.weighted(factors * self.dense_weights)

    def unweighted(self) -> "WeightedRows":
        """Return the same rows with every positive weight set to 1."""
        return self.weighted(1.0 * self.has_weight)

    def weighted(self, weights: np.ndarray | None) -> "WeightedRows":
        """Return the same rows with other weights."""
        return WeightedRows.of(self.layout, weights, self.n_threads)

    def sample(self, size: int, key: int) -> RowSample:
        """Draw `size` of the whole table's rows that have weight, or take all if there are no more.

        Those rows are cut into equal runs, and the random `key` picks one row of each. All workers must call this.
        """
        indices, layout = self._with_weight
        parts = [
            rows.start + _one_of_each_run(key, first, rows.stop - rows.start, layout.n_global_rows, size)
            for rows, first in zip(layout.slices, layout.firsts.tolist(), strict=True)
        ]
        chosen = np.concatenate([np.empty(0, np.int64), *parts])
        return RowSample(chosen if indices is None else indices[chosen].astype(np.int64), self.layout)

    def last(self, size: int) -> RowSample:
        """Return the last `size` of the whole table's rows that have weight. All workers must call this."""
        indices, layout = self._with_weight
        chosen = np.flatnonzero(layout.numbers >= layout.n_global_rows - size)
        return RowSample(chosen if indices is None else indices[chosen].astype(np.int64), self.layout)

    @cached_property
    def _with_weight(self) -> tuple[np.ndarray | None, RowLayout]:
        """The indices of the rows that have weight, or None if all do, and the layout of a table of only those."""
        if self.weights is None or not self.count_where(self.weights == 0):
            return None, self.layout
        indices = np.flatnonzero(self.weights).astype(np.int32)
        return indices, self.layout.take(indices)

    def subsampled(self, weights: np.ndarray, *, rescaled: bool) -> "WeightedRows":
        """Return the same rows with the `weights` of a row subsample, which are 0 for rows that were left out.

        `rescaled` says that the kept rows were reweighted too, as by GOSS or MVS, so that their weights no longer count
        as whole numbers of repeated rows.
        """
        if rescaled:
            return replace(self, weights=weights, repeats=False, terms=self.n_global_rows)
        return replace(self, weights=weights)

    def take(self, chosen: np.ndarray) -> "WeightedRows":
        """Return the subset of rows at the ascending local indices `chosen`, with their weights."""
        weights = None if self.weights is None else self.weights[chosen]
        return WeightedRows.of(self.layout.take(chosen), weights, self.n_threads)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights of all workers' rows."""
        return self.total(None)

    @cached_property
    def integer_weights(self) -> np.ndarray | None:
        """The weights in fixed point as int64, or None for all ones.

        A positive weight never rounds to zero, and the total is small enough to be exact as a float64.
        """
        if self.weights is None or self.repeats:
            return None if self.weights is None else self.weights.astype(np.int64)
        return np.ceil(self.weights * (2.0**52 / self.terms / (self.peak(None) or 1))).astype(np.int64)

    def peak(self, values: np.ndarray | None) -> float:
        """Return the largest magnitude, on any worker, of a term in the weighted sum of `values`, for `scale_for`.

        The terms are `values` if the weights are small integers (`repeats`), and else weight * value. `values=None`
        means all ones.
        """
        if values is None and self.repeats:
            return 1.0
        return self.comm.max(fixed_point.peak(values, self.weights, self.count, self.repeats, self.n_threads))

    def total(self, values: np.ndarray | None) -> float:
        """Return the sum of weight * value over all workers' rows. `values=None` means all ones."""
        peak = self.peak(values)
        if not TINY < peak < math.inf:
            return 0.0 if peak <= TINY else peak
        scale = self.scale_for(peak)
        own = fixed_point.total(values, self.weights, self.count, scale, self.repeats, self.n_threads)
        return sum(self.comm.gather(own)) / scale

    def mean(self, values: np.ndarray) -> float:
        """Return the weighted mean of `values` over all workers' rows."""
        return self.total(values) / self.total_weight

    def means(self, vectors: np.ndarray) -> np.ndarray:
        """Return the weighted mean of each vector in `vectors`, which has shape (vectors, rows)."""
        if self.comm.size > 1:
            return np.array([self.mean(values) for values in vectors])
        spare_bits = 61 - self.terms.bit_length()
        totals = fixed_point.totals(vectors, self.weights, self.repeats, spare_bits, TINY, self.n_threads)
        return totals / self.total_weight

    def scale_for(self, peak: float) -> float:
        """Return the power-of-two fixed-point scale at which any sum of terms of magnitude <= `peak` fits an int64."""
        return math.ldexp(1, 61 - self.terms.bit_length() - math.frexp(max(peak, TINY))[1])

    def group_totals(self, values: np.ndarray, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's weighted sum of `values` and its total weight. `groups` is each row's int32 group."""
        scales = self.scale_for(self.peak(values)), self.scale_for(self.peak(None))
        sums = fixed_point.group_sums(
            values, None, self.weights, *scales, self.repeats, groups, n_groups, self.n_threads
        )
        sums = self.comm.sum(sums)
        return sums[:, 0] / scales[0], sums[:, 1] / scales[1]

    def group_quantiles(self, values: np.ndarray, level: float, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Return each group's weighted quantile of `values`, or 0 for an empty group. `groups` is each row's group.

        The quantile is the smallest value that has a fraction `level` of the group's weight at or below it.
        """
        weights = self.integer_weights
        goals = np.ceil(level * self.comm.sum(quantiles.group_weights(weights, groups, n_groups))).astype(np.int64)
        if self.comm.size > 1:
            return _radix_select(values, weights, groups, goals, self.comm)
        # Adding 0 turns -0 into 0.
        return quantiles.group_quantiles(values, weights, groups, goals, self.n_threads) + 0.0

    def quantile(self, values: np.ndarray, level: float) -> float:
        """Return the smallest of `values` that has a fraction `level` of the total weight at or below it."""
        return float(self.group_quantiles(values, level, np.zeros(self.count, np.int32), 1)[0])

    def count_where(self, condition: np.ndarray) -> int:
        """Return the unweighted number of rows, on all workers, where the mask `condition` is true."""
        return int(self.comm.sum(np.array([np.count_nonzero(condition)]))[0])


def _radix_select(
    values: np.ndarray, weights: np.ndarray | None, groups: np.ndarray, goals: np.ndarray, comm: Communicator
) -> np.ndarray:
    """Distributed radix select: return each group's smallest value whose cumulative weight reaches its goal.

    Workers do not exchange rows. They find each answer a byte at a time, from the highest, by all-reducing a histogram
    of the next byte. A group whose entry in `goals` is 0 gets 0.
    """

    def in_order(bits: np.ndarray) -> np.ndarray:  # Order float bits as int64. The mapping is its own inverse.
        return bits ^ (bits >> 63) & (2**63 - 1)

    keys = in_order((values + 0.0).view(np.int64)) ^ -(2**63)
    found, wanted, everyone = np.zeros(len(goals), np.int64), goals.copy(), np.arange(len(goals))
    for shift in range(56, -1, -8):
        digits = keys >> shift & 255
        counts = np.bincount(groups * np.int64(256) + digits, weights, 256 * len(goals)).astype(np.int64)
        counts = comm.sum(counts).reshape(-1, 256)
        digit = np.argmax(counts.cumsum(axis=1) >= wanted[:, None], axis=1)
        wanted -= (counts.cumsum(axis=1) - counts)[everyone, digit]
        found |= digit << shift
        kept = digits == digit[groups]
        keys, groups, weights = keys[kept], groups[kept], None if weights is None else weights[kept]
    return np.where(goals > 0, in_order(found ^ -(2**63)).view(np.float64), 0)


def rank_shares(values: np.ndarray) -> np.ndarray:
    """Return each value's rank as a share between 0 and 1, the same for ties. No outlier rules such a target."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values))
