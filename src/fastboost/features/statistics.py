"""Statistics of a category, or of a combination of categories: its count, and its ordered target statistics.

A target statistic is the Newton step that the category's rows ask for. Under squared error that is their mean, less
the overall mean.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastboost._core.sums import WeightedRows
from fastboost._kernels.predict.requests import LookupStep
from fastboost.data.encoded import EncodedRows
from fastboost.data.matrix import AnyMatrix, column_of
from fastboost.data.schema.schema import Schema
from fastboost.features.base import NextArray, Source, expect
from fastboost.features.signal import TargetSignal

PRIOR_ROWS = 2  # each mean is pulled toward the overall one by so many rows' worth


@dataclass(frozen=True, eq=False)
class Lookup:
    """The statistics of every combination of categories that the training rows had."""

    kind: ClassVar[str] = "lookup"
    columns: tuple[int, ...]
    parts: tuple[str, ...]
    radices: tuple[int, ...]  # each column's number of categories, and one for the missing
    keys: np.ndarray  # int64, ascending: the combinations that were seen
    values: np.ndarray  # float32, (parts, keys + 1): the last is for any other combination

    def sources(self) -> list[Source]:
        """Return equal shares of its columns, for each part."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows) -> np.ndarray:
        """Return (parts, rows) of float32."""
        keys = _combine(rows.matrix, self.columns, self.radices)
        return self.values.take(self._search(keys) if self._places is None else self._places[keys], axis=1)

    def row_step(self) -> LookupStep:
        """Return the kernel that computes the same for one row."""
        return LookupStep(self.columns, self.radices, self.keys, self.values)

    def only(self, kept: np.ndarray) -> Self:
        """Return the same with only the parts of that mask."""
        return replace(self, parts=tuple(itertools.compress(self.parts, kept)), values=self.values[kept])

    def arrays(self) -> list[np.ndarray]:
        """Return the keys and their values."""
        return [self.keys, self.values.ravel()]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Read a lookup from a model file."""
        keys, values = next_array("i8"), next_array("f4")
        expect(columns and all(schema[index].has_categories for index in columns), "a lookup is not of categories")
        radices = tuple(len(schema[index].categories) + 1 for index in columns)
        expect(len(set(columns)) == len(columns) < 64 and math.prod(radices) < 2**62, "a lookup has too many columns")
        expect(len(keys) and np.all(keys[1:] > keys[:-1]) and np.isfinite(values).all(), "a lookup's table is wrong")
        return cls(columns, parts, radices, keys, values.reshape(len(parts), len(keys) + 1))

    def _search(self, keys: np.ndarray) -> np.ndarray:
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    @cached_property
    def _places(self) -> np.ndarray | None:
        # A place for every possible key, where that is not much more than the keys themselves.
        size = np.prod(self.radices, dtype=float)
        return self._search(np.arange(int(size))).astype(np.int32) if size <= 16 * len(self.keys) else None


class StatisticsDeriver:
    """Derives the statistics of some categorical columns taken together. Rows that weigh nothing are not counted."""

    def __init__(self, matrix: AnyMatrix, columns: tuple[int, ...], schema: Schema, rows: WeightedRows) -> None:
        self.columns, self.comm = columns, rows.comm
        self.radices = tuple(len(schema[index].categories) + 1 for index in columns)
        own, places = np.unique(_combine(matrix, columns, self.radices), return_inverse=True)
        self.keys = own if rows.comm.size == 1 else np.unique(rows.comm.join(own))
        self.key_of_row = self.keys.searchsorted(own).astype(np.int32)[places]
        counted = self.key_of_row if rows.weights is None else self.key_of_row[rows.weights > 0]
        self.counts = rows.comm.sum(np.bincount(counted, minlength=len(self.keys) + 1))

    def fit(self, signal: Callable[[], TargetSignal]) -> Lookup:
        """Return the statistics for new rows, which come after all of these. The counts are those of training."""
        values, target = [self.counts * 1.0], signal()
        for output, (residuals, hessians) in enumerate(zip(target.residuals, target.hessians, strict=True)):
            sums = self._add(np.zeros((2, len(self.counts)), np.int64), self.key_of_row, residuals, hessians)
            values.append(_step(target, output, sums[0], sums[1]))
        means = ["mean"] if len(values) == 2 else [f"mean {output}" for output in range(len(values) - 1)]
        return Lookup(self.columns, ("count", *means), self.radices, self.keys, np.array(values, np.float32))

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return (1 + outputs, rows): each training row's count and ordered statistics."""
        return np.vstack([self.counts[self.key_of_row].astype(np.float32), self.ordered(signal())])

    def ordered(self, signal: TargetSignal) -> np.ndarray:
        """Return (outputs, rows): each row's statistic, from the rows of earlier stages."""
        values = np.empty(signal.residuals.shape, np.float32)
        for output, (residuals, hessians) in enumerate(zip(signal.residuals, signal.hessians, strict=True)):
            sums = np.zeros((2, len(self.counts)), np.int64)
            for readers, writers in zip(signal.readers, signal.writers, strict=True):
                values[output, readers] = _step(signal, output, *sums[:, self.key_of_row[readers]])
                sums = self._add(sums, self.key_of_row[writers], residuals[writers], hessians[writers])
        return values

    def _add(self, sums: np.ndarray, places: np.ndarray, residuals: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        own = sums if self.comm.rank == 0 else np.zeros_like(sums)
        np.add.at(own[0], places, residuals)
        np.add.at(own[1], places, hessians)
        return self.comm.sum(own)


def _step(signal: TargetSignal, output: int, residuals: np.ndarray, hessians: np.ndarray) -> np.ndarray:
    # Scaled to a typical size of 1, whatever the target's units.
    prior = PRIOR_ROWS * signal.total_hessian[output] / signal.n_rows
    return residuals / (hessians + prior) * (signal.total_hessian[output] / signal.total_abs_residual[output])


def _combine(matrix: AnyMatrix, columns: Sequence[int], radices: Sequence[int]) -> np.ndarray:
    # One int64 key for each row, with its codes as digits.
    keys = np.zeros(matrix.shape[0], np.int64)
    for index, radix in zip(columns, radices, strict=True):
        keys = keys * radix + np.fmin(column_of(matrix, index), radix - 1).astype(np.int64)
    return keys
