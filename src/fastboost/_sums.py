"""Weighted sums over rows that come out the same in any order, on any number of threads and workers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastboost._comm import ALONE, Communicator
from fastboost._kernels import fixed_point, quantiles

MOST_REPEATS = 2**24  # whole weights that sum to more would leave a rounded gradient too few bits
TINY = 1e-250  # anything smaller counts as zero, so that no scale overflows


@dataclass(frozen=True, eq=False)
class Rows:
    """This worker's rows: their weights, and their place among all the workers' rows."""

    count: int
    weights: np.ndarray | None  # None is all ones
    first: int  # the global number of the first
    everywhere: int  # the count over all workers
    repeats: bool  # the weights are small whole numbers, and act just as repeated rows
    terms: int  # how many roundings a sum holds: the total weight of repeats, or else of rows
    comm: Communicator = ALONE
    n_threads: int = 1

    @classmethod
    def of(
        cls, count: int, weights: np.ndarray | None = None, comm: Communicator = ALONE, n_threads: int = 1
    ) -> "Rows":
        """Describe `count` rows, in concert with the other workers."""
        whole = weights is None or bool(np.all(weights == np.floor(weights)))
        parts = comm.gather((count, whole, count if weights is None else float(weights.sum())))
        counts, wholes, totals = zip(*parts, strict=True)
        repeats = weights is None or (all(wholes) and sum(totals) <= MOST_REPEATS)
        terms = int(sum(totals)) if repeats else sum(counts)
        return cls(count, weights, sum(counts[: comm.rank]), sum(counts), repeats, terms, comm, n_threads)

    def weighted(self, weights: np.ndarray | None) -> "Rows":
        """The same rows with other weights."""
        return Rows.of(self.count, weights, self.comm, self.n_threads)

    def sampled(self, weights: np.ndarray, *, rescaled: bool) -> "Rows":
        """The same rows with some weights zeroed, and if `rescaled`, the others changed."""
        if rescaled:
            return replace(self, weights=weights, repeats=False, terms=self.everywhere)
        return replace(self, weights=weights)

    def take(self, chosen: np.ndarray) -> "Rows":
        """Some of the rows, by position."""
        return Rows.of(len(chosen), None if self.weights is None else self.weights[chosen], self.comm, self.n_threads)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's global number."""
        return np.arange(self.first, self.first + self.count, dtype=np.int64)

    @cached_property
    def total_weight(self) -> float:
        """The sum of all the weights."""
        return self.total(None)

    @cached_property
    def integer_weights(self) -> np.ndarray | None:
        """The weights in fixed point, where none that is positive becomes zero. Their sum is exact as a float."""
        if self.weights is None or self.repeats:
            return None if self.weights is None else self.weights.astype(np.int64)
        return np.ceil(self.weights * (2.0**52 / self.terms / self.peak(None))).astype(np.int64)

    def peak(self, values: np.ndarray | None) -> float:
        """The greatest magnitude that a sum of the values has to round. None stands for ones."""
        if values is None and self.repeats:
            return 1.0
        return self.comm.max(fixed_point.peak(values, self.weights, self.count, self.repeats, self.n_threads))

    def mass(self, values: np.ndarray | None) -> float:
        """A close upper bound on the sum of weight * |value|; not finite if a value is not."""
        if values is None and self.weights is None:
            return float(self.terms)
        peak = self.peak(values)
        if not TINY < peak < math.inf:
            return 0.0 if peak <= TINY else peak
        scale = 2.0 ** (61 - self.terms.bit_length()) / peak
        return (self._sum(values, scale, absolute=True) + self.terms) / scale

    def total(self, values: np.ndarray | None) -> float:
        """The sum of weight * value."""
        peak = self.peak(values)
        if not TINY < peak < math.inf:
            return 0.0 if peak <= TINY else peak
        scale = self.scale_for(peak)
        return self._sum(values, scale, absolute=False) / scale

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean."""
        return self.total(values) / self.total_weight

    def scale_for(self, peak: float) -> float:
        """The greatest power of two at which any sum of values up to that peak fits a word."""
        return math.ldexp(1, 61 - self.terms.bit_length() - math.frexp(max(peak, TINY))[1])

    def group_totals(self, values: np.ndarray, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
        """In each group, the sum of weight * value and the sum of the weights. `groups` is int32."""
        scales = self.scale_for(self.peak(values)), self.scale_for(self.peak(None))
        sums = fixed_point.group_sums(
            values, None, self.weights, *scales, self.repeats, groups, n_groups, self.n_threads
        )
        sums = self.comm.sum(sums)
        return sums[:, 0] / scales[0], sums[:, 1] / scales[1]

    def group_quantiles(self, values: np.ndarray, level: float, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """In each group, the least value with that share of the weight at or below it; 0 in an empty group."""
        weights = self.integer_weights
        values, groups = self.comm.join(values), self.comm.join(groups)
        weights = None if weights is None else self.comm.join(weights)
        goals = np.ceil(level * np.bincount(groups, weights, n_groups)).astype(np.int64)
        return quantiles.group_quantiles(values, weights, groups, goals, self.n_threads)

    def quantile(self, values: np.ndarray, level: float) -> float:
        """The same over all rows."""
        return float(self.group_quantiles(values, level, np.zeros(self.count, np.int32), 1)[0])

    def count_where(self, condition: np.ndarray) -> int:
        """How many rows meet the condition, on all workers."""
        return int(self.comm.sum(np.array([np.count_nonzero(condition)]))[0])

    def _sum(self, values: np.ndarray | None, scale: float, *, absolute: bool) -> int:
        own = fixed_point.total(values, self.weights, self.count, scale, self.repeats, absolute, self.n_threads)
        return own if self.comm.size == 1 else sum(self.comm.gather(own))
