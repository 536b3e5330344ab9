"""Reproducible weighted sums and quantiles over rows.

Values are rounded to fixed point and summed as integers, so a result is the same in any order and on any number of
threads and workers.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.comm import Communicator
from fastboost._core.jobs import threads_for_rows
from fastboost._core.layout import RowLayout
from fastboost._kernels import fixed_point
from fastboost._kernels.round import quantiles

# The largest total of integer weights that act as repeats; more would leave a gradient too few bits.
MAX_REPEATS = 2**24
TINY = 1e-250  # anything smaller counts as zero, so that no scale overflows


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """A worker's rows and their sample weights, with fixed-point reductions over the rows of all workers.

    `layout` places the rows in the whole table. `repeats` says that the weights are small integers, which act exactly
    like repeated rows, and `terms` is then their total, or else the row count, over all workers.
    """

    layout: RowLayout
    weights: np.ndarray | None  # (rows,); None means all ones
    repeats: bool  # the weights are small integers, applied after rounding, so they act exactly like repeated rows
    terms: int  # the number of rounded terms in a sum: the total weight if `repeats`, else the global row count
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

    def weighted(self, weights: np.ndarray | None) -> "WeightedRows":
        """Return the same rows with other weights."""
        return WeightedRows.of(self.layout, weights, self.n_threads)

    def sampled(self, weights: np.ndarray, *, rescaled: bool) -> "WeightedRows":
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
        return quantiles.group_quantiles(values, weights, groups, goals, self.n_threads) + 0.0  # -0 becomes 0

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

    def in_order(bits: np.ndarray) -> np.ndarray:  # maps float bits to int64 of the same order; its own inverse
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
