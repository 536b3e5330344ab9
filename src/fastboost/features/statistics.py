"""Count encoding and ordered target statistics, of one categorical column or a combination of several.

A category's target statistic is the Newton step of its rows: the sum of their negative gradients over the sum of their
Hessians. Under squared error, that is the category's mean target minus the overall mean.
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

PRIOR_ROWS = 2  # the weight, in average rows, of the prior that shrinks each statistic toward the overall mean


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table from each combination of categories seen in training to its count and target statistics.

    `parts` names the features. `keys` has the combinations of the codes in `columns`, as mixed-radix numbers with the
    bases `radices`. `values` is (features, keys + 1), and its last column serves unseen combinations.
    """

    kind: ClassVar[str] = "lookup"
    columns: tuple[int, ...]
    parts: tuple[str, ...]
    radices: tuple[int, ...]  # each column's number of categories, plus one for missing values
    keys: np.ndarray  # int64, ascending: the combinations seen in training, as mixed-radix numbers
    values: np.ndarray  # float32, (parts, keys + 1): the last column is for unseen combinations

    def sources(self) -> list[Source]:
        """Attribute each feature to the input columns in equal shares."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows) -> np.ndarray:
        """Return the count and target statistics of each row's combination of categories, as (features, rows)."""
        keys = _combine(rows.matrix, self.columns, self.radices)
        return self.values.take(self._search(keys) if self._places is None else self._places[keys], axis=1)

    def row_step(self) -> LookupStep:
        """Return the compiled equivalent of `compute` for single-row prediction."""
        return LookupStep(self.columns, self.radices, self.keys, self.values)

    def only(self, kept: np.ndarray) -> Self:
        """Return a copy with only the features where the mask `kept` is true."""
        return replace(self, parts=tuple(itertools.compress(self.parts, kept)), values=self.values[kept])

    def arrays(self) -> list[np.ndarray]:
        """Return the arrays for the model file: `keys`, and `values` flattened."""
        return [self.keys, self.values.ravel()]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Rebuild and validate a model file's table of statistics, named `parts`, of the categorical `columns`.

        `next_array` reads the file's next arrays, which hold the combinations of categories and their statistics.
        """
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
        """A direct table from every possible key to its column of `values`, or None if it would be too large."""
        size = np.prod(self.radices, dtype=float)
        return self._search(np.arange(int(size))).astype(np.int32) if size <= 16 * len(self.keys) else None


class StatisticsDeriver:
    """Fits a `Lookup` for the combination of the categorical `columns`. Rows of zero weight are not counted."""

    def __init__(self, matrix: AnyMatrix, columns: tuple[int, ...], schema: Schema, rows: WeightedRows) -> None:
        self.columns, self.comm = columns, rows.comm
        self.radices = tuple(len(schema[index].categories) + 1 for index in columns)
        own, places = np.unique(_combine(matrix, columns, self.radices), return_inverse=True)
        self.keys = own if rows.comm.size == 1 else np.unique(rows.comm.join(own))
        self.key_of_row = self.keys.searchsorted(own).astype(np.int32)[places]
        counted = self.key_of_row if rows.weights is None else self.key_of_row[rows.weights > 0]
        self.counts = rows.comm.sum(np.bincount(counted, minlength=len(self.keys) + 1))

    def fit(self, signal: Callable[[], TargetSignal]) -> Lookup:
        """Return the `Lookup` for new rows, with the counts and target statistics of all training rows."""
        values, target = [self.counts * 1.0], signal()
        for output, (residuals, hessians) in enumerate(zip(target.residuals, target.hessians, strict=True)):
            sums = self._add(np.zeros((2, len(self.counts)), np.int64), self.key_of_row, residuals, hessians)
            values.append(_newton_step(target, output, sums[0], sums[1]))
        means = ["mean"] if len(values) == 2 else [f"mean {output}" for output in range(len(values) - 1)]
        return Lookup(self.columns, ("count", *means), self.radices, self.keys, np.array(values, np.float32))

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return (1 + outputs, rows): each training row's category count and its ordered target statistics."""
        return np.vstack([self.counts[self.key_of_row].astype(np.float32), self.ordered(signal())])

    def ordered(self, signal: TargetSignal) -> np.ndarray:
        """Return (outputs, rows): each training row's ordered target statistic, as in CatBoost.

        The statistic is a smoothed Newton step over the rows with the same categories that are in earlier stages of
        `signal`, so it never uses the row's own target.
        """
        values = np.empty(signal.residuals.shape, np.float32)
        for output, (residuals, hessians) in enumerate(zip(signal.residuals, signal.hessians, strict=True)):
            sums = np.zeros((2, len(self.counts)), np.int64)
            for readers, writers in zip(signal.readers, signal.writers, strict=True):
                values[output, readers] = _newton_step(signal, output, *sums[:, self.key_of_row[readers]])
                sums = self._add(sums, self.key_of_row[writers], residuals[writers], hessians[writers])
        return values

    def _add(self, sums: np.ndarray, places: np.ndarray, residuals: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        """Return `sums`, (2, keys + 1), plus all workers' `residuals` and `hessians` at their key indices `places`.

        Only rank 0 starts from `sums`, which it changes in place, so that the all-reduce counts them once.
        """
        own = sums if self.comm.rank == 0 else np.zeros_like(sums)
        np.add.at(own[0], places, residuals)
        np.add.at(own[1], places, hessians)
        return self.comm.sum(own)


def _newton_step(signal: TargetSignal, output: int, residuals: np.ndarray, hessians: np.ndarray) -> np.ndarray:
    """Return the smoothed Newton step from sums of residuals and Hessians, scaled to about 1 in any target units.

    `residuals` (negative gradients) and `hessians` are sums over each category's rows, for the raw score numbered
    `output`. `signal` has the totals over all rows, which set the smoothing and the scale.
    """
    prior = PRIOR_ROWS * signal.total_hessian[output] / signal.n_rows
    return residuals / (hessians + prior) * (signal.total_hessian[output] / signal.total_abs_residual[output])


def _combine(matrix: AnyMatrix, columns: Sequence[int], radices: Sequence[int]) -> np.ndarray:
    """Return one int64 key per row: a mixed-radix number whose digits are the row's category codes in `columns`.

    `radices` is each column's number of categories plus one: a missing value takes the highest digit.
    """
    keys = np.zeros(matrix.shape[0], np.int64)
    for index, radix in zip(columns, radices, strict=True):
        keys = keys * radix + np.fmin(column_of(matrix, index), radix - 1).astype(np.int64)
    return keys
