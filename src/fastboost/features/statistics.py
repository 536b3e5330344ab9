"""Count encoding and ordered target statistics, of one column of categories or codes, or a combination of several.

A category's target statistic is the Newton step of its rows: the sum of their negative gradients over the sum of their
Hessians. Under squared error, that is the category's mean target minus the overall mean.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.rows import WeightedRows
from fastboost._kernels.ingest.hashing import factorise
from fastboost._kernels.predict.features import LookupStep
from fastboost.data.groups import Groups
from fastboost.data.matrix import AnyMatrix, column_of
from fastboost.data.pooling import RowIdentities
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, NextArray, expect
from fastboost.features.signal import TargetSignal

MAX_BOUND = 10**15  # A numeric column's codes are below this, so that a float holds them.
PRIOR_ROWS = 2  # Each statistic is shrunk toward the overall mean by a prior that weighs this many average rows.

Bounds = Mapping[int, int]  # The codes in a numeric column, by its index, are below its bound.


@dataclass(frozen=True, eq=False)
class Lookup(Derived):
    """A table from each combination of categories seen in training to its count and target statistics.

    `keys` has the combinations of the codes in `columns`, as mixed-radix numbers with the bases `radices`. `values` is
    (parts, keys + 1), and its last column serves unseen combinations. A numeric column's code is its own size.
    """

    kind: ClassVar[str] = "lookup"
    columns: tuple[int, ...]
    parts: tuple[str, ...]
    radices: tuple[int, ...]
    keys: np.ndarray  # int64, ascending
    values: np.ndarray  # float32
    has_numbers: bool = False  # The schema does not tell a numeric column's radix, so a file has them too.

    @cached_property
    def step(self) -> LookupStep:
        return LookupStep(self.columns, self.radices, self.keys, self.values)

    def only(self, kept: np.ndarray) -> Self:
        return replace(super().only(kept), values=self.values[kept])

    def with_schema(self, old: Schema, new: Schema) -> Self:
        bounds = dict(zip(self.columns, self.radices, strict=True))
        keys = rekeyed(self.keys, self.columns, old, new, bounds)
        return replace(self, radices=radices_of(new, self.columns, bounds), keys=keys)

    def arrays(self) -> list[np.ndarray]:
        return [self.keys, self.values.ravel(), *[np.array(self.radices, np.int64)] * self.has_numbers]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        keys, values = next_array("i8"), next_array("f4")
        kinds = {schema[index].kind for index in columns}
        expect(kinds <= {"category", "ordinal", "number"}, "a lookup is not of categories or numbers")
        bounds = dict(zip(columns, next_array("i8").tolist(), strict=True)) if "number" in kinds else {}
        expect(all(0 < bound <= MAX_BOUND for bound in bounds.values()), "a lookup's radix is out of range")
        radices = radices_of(schema, columns, bounds)
        expect(len(columns) < 64 and math.prod(radices) < limits.MAX_KEYS, "a lookup has too many columns")
        expect(len(keys) and np.all(keys[1:] > keys[:-1]) and np.isfinite(values).all(), "a lookup's table is wrong")
        return cls(columns, parts, radices, keys, values.reshape(len(parts), len(keys) + 1), bool(bounds))


class StatisticsDeriver:
    """Fits a `Lookup` for the combination of the categorical `columns` of `matrix`. Rows of zero weight are ignored.

    A count is of rows or, if `related` is given, of its groups. Otherwise the copies of an oversampled row would raise
    its own count, and so give its class away. Given `identities`, the table of a pair or of a column of many levels
    leaves out what only one row and its copies have. `bounds` has the radix of each numeric column.
    """

    def __init__(
        self,
        matrix: AnyMatrix,
        columns: tuple[int, ...],
        schema: Schema,
        bounds: Bounds,
        rows: WeightedRows,
        related: Groups | None = None,
        identities: RowIdentities | None = None,
    ) -> None:
        self.columns, self.rows, self.comm, self.related = columns, rows, rows.comm, related
        self.has_numbers = any(index in bounds for index in columns)
        may_name_rows = len(columns) > 1 or self.has_numbers or schema[columns[0]].has_many_levels
        self.identities = identities if may_name_rows else None
        self.radices = radices_of(schema, columns, bounds)
        own, places = factorise(combine_codes(matrix, columns, self.radices))
        self.keys = np.sort(own) if rows.comm.size == 1 else np.unique(rows.comm.join(own))
        # Values without a category of their own are not one category, so each is treated as the only one of its kind.
        is_unseen = have_unseen(own, columns, schema, bounds)
        self.key_of_row = np.where(is_unseen, len(self.keys), self.keys.searchsorted(own)).astype(np.int32)[places]
        self.n_places = len(self.keys) + 1  # The last place is for unseen combinations.
        has_missing = len(columns) == 1 and self.keys[-1] == self.radices[0] - 1
        self.missing_place = len(self.keys) - 1 if has_missing else None

    @cached_property
    def counts(self) -> np.ndarray:
        """The count at each place. An unseen combination has 1, like one that a single training row has."""
        is_counted = (self.key_of_row < len(self.keys)) & self.rows.has_weight
        places = self.key_of_row[is_counted]
        if self.related is None:
            return self.comm.sum(np.bincount(places, minlength=self.n_places)).clip(1)
        pairs, _ = factorise(self.related.of_row[is_counted] * self.n_places + places)
        pairs = pairs if self.comm.size == 1 else factorise(self.comm.join(pairs))[0]
        return np.bincount(pairs % self.n_places, minlength=self.n_places).clip(1)

    def fit(self, signal: Callable[[], TargetSignal]) -> Lookup:
        values, target = [self.counts * 1.0], signal()
        for output, (residuals, hessians) in enumerate(zip(target.residuals, target.hessians, strict=True)):
            sums = self._add(np.zeros((2, self.n_places), np.int64), self.key_of_row, residuals, hessians)
            values.append(_newton_step(target, output, sums[0], sums[1], self._priors(residuals, hessians)))
        means = ["mean"] if len(values) == 2 else [f"mean {output}" for output in range(len(values) - 1)]
        keys, table = self.keys, np.array(values, np.float32)
        if self.identities:
            kept = np.flatnonzero(self.identities.are_shared(self.key_of_row, len(keys)))
            keys, table = keys[kept], table.take([*kept.tolist(), -1], axis=1)
        if not len(keys):  # A table needs a key, and that of missing values names no row.
            keys, table = np.array([math.prod(self.radices) - 1], np.int64), table.repeat(2, axis=1)
        return Lookup(self.columns, ("count", *means), self.radices, keys, table, self.has_numbers)

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return (1 + outputs, rows): each training row's category count and its ordered target statistics.

        A combination that only held-out rows have gets the count of an unseen one, as it would at prediction.
        """
        target, counts = signal(), self.counts
        if (weights := target.rows.weights) is not None:
            n_trained = self.comm.sum(np.bincount(self.key_of_row[weights > 0], minlength=self.n_places))
            counts = np.where(n_trained > 0, counts, 1)
        return np.vstack([counts[self.key_of_row].astype(np.float32), self.ordered(target)])

    def ordered(self, signal: TargetSignal) -> np.ndarray:
        """Return (outputs, rows): each training row's ordered target statistic, as in CatBoost.

        The statistic is a smoothed Newton step over the rows with the same categories that are in earlier stages of
        `signal`, so it never uses the row's own target.
        """
        values = np.empty(signal.residuals.shape, np.float32)
        for output, (residuals, hessians) in enumerate(zip(signal.residuals, signal.hessians, strict=True)):
            sums, priors = np.zeros((2, self.n_places), np.int64), self._priors(residuals, hessians)
            for readers, writers in zip(signal.readers, signal.writers, strict=True):
                places = self.key_of_row[readers]
                values[output, readers] = _newton_step(signal, output, sums[0, places], sums[1, places], priors[places])
                sums = self._add(sums, self.key_of_row[writers], residuals[writers], hessians[writers])
        return values

    def _priors(self, residuals: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        """Return the step that each place's statistic is shrunk toward: that of all rows that have a category.

        It is 0 unless some values are missing. Those may say something that a rare or unseen category must not inherit.
        """
        priors = np.zeros(self.n_places)
        if self.missing_place is not None:
            is_present = self.key_of_row != self.missing_place
            sums = [residuals[is_present].sum(), hessians[is_present].sum(), hessians[~is_present].sum()]
            residual, hessian, missing_hessian = self.comm.sum(np.array(sums))
            if hessian and missing_hessian:
                priors[np.arange(self.n_places) != self.missing_place] = residual / hessian
        return priors

    def _add(self, sums: np.ndarray, places: np.ndarray, residuals: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        """Return `sums`, (2, keys + 1), plus all workers' `residuals` and `hessians` at their key indices `places`.

        Only rank 0 starts from `sums`, which it changes in place, so that the all-reduce counts them once.
        """
        own = sums if self.comm.rank == 0 else np.zeros_like(sums)
        np.add.at(own[0], places, residuals)
        np.add.at(own[1], places, hessians)
        own[:, -1] = 0  # Unseen values share a place, but not their targets.
        return self.comm.sum(own)


def _newton_step(
    signal: TargetSignal, output: int, residuals: np.ndarray, hessians: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """Return the Newton steps of one `output` from sums of `signal`'s residuals and Hessians, shrunk toward `priors`.

    The result is scaled to be about 1, whatever the units of the target.
    """
    weight = PRIOR_ROWS * signal.total_hessian[output] / signal.n_rows
    scale = signal.total_hessian[output] / signal.total_abs_residual[output]
    return (residuals + weight * priors) / (hessians + weight) * scale


def radices_of(schema: Schema, columns: Sequence[int], bounds: Bounds) -> tuple[int, ...]:
    """Return the bases of the keys for combinations of `columns`: each one's number of codes, plus one for missing."""
    return tuple(schema[index].n_codes + 1 if schema[index].has_categories else bounds[index] for index in columns)


def combine_codes(matrix: AnyMatrix, columns: Sequence[int], radices: Sequence[int]) -> np.ndarray:
    """Return each row's codes in `columns` as the digits of one int64 key. A missing value takes the highest digit."""
    keys = np.zeros(matrix.shape[0], np.int64)
    for index, radix in zip(columns, radices, strict=True):
        keys = keys * radix + np.fmin(np.abs(column_of(matrix, index), dtype=np.float64), radix - 1).astype(np.int64)
    return keys


def have_unseen(keys: np.ndarray, columns: Sequence[int], schema: Schema, bounds: Bounds) -> np.ndarray:
    """Return a mask of the `keys` in which any of `columns` has its own code for unseen values."""
    found = np.zeros(len(keys), bool)
    digits = np.unravel_index(keys, radices_of(schema, columns, bounds)) if columns else ()
    for index, codes in zip(columns, digits, strict=True):
        found |= (codes == len(schema[index].categories)) & schema[index].has_unseen_code
    return found


def rekeyed(keys: np.ndarray, columns: Sequence[int], old: Schema, new: Schema, bounds: Bounds) -> np.ndarray:
    """Return the keys of the same combinations under the schema `new`, which has more categories than `old`."""
    if not columns:
        return keys
    radices, result = radices_of(new, columns, bounds), np.zeros_like(keys)
    if math.prod(radices) >= limits.MAX_KEYS:
        raise ValueError("the new rows bring too many new categories to add to this model: fit afresh")
    digits = np.unravel_index(keys, radices_of(old, columns, bounds))
    for index, radix, digit in zip(columns, radices, digits, strict=True):
        n_added = len(new[index].categories) - len(old[index].categories)
        result = result * radix + np.where(digit < len(old[index].categories), digit, digit + n_added)
    return result
