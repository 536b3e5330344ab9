"""Derived features that need no fitting: calendar parts, arithmetic on two columns, and the number in a string."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._kernels.predict.features import ArithmeticStep, CalendarStep
from fastboost.data.matrix import EncodedRows, column_of
from fastboost.data.read.strings import parse_numbers
from fastboost.data.read.zones import DAY, zone_rules
from fastboost.data.schema.column import PLAIN, ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, NextArray, expect, run_step

DAYS_OF_THE_YEAR = ("day of the first half-year", "day of the second half-year")
CALENDAR_PARTS = ("hour", "weekday", "day", "month", "minute of the day", *DAYS_OF_THE_YEAR)
CALENDAR_SPAN = 1e14  # A time that is more seconds than this from 1970 has missing calendar parts.
MIN_SEASONAL_SECONDS = 1.5 * 365 * DAY  # A shorter history cannot tell the seasons from a trend.

OPERATIONS = ("sum", "difference", "product", "ratio")


@dataclass(frozen=True, eq=False)
class Calendar(Derived):
    """The hour, the weekday and other `CALENDAR_PARTS` of one datetime column, in local time.

    So that a model needs no time zone database, `changes` has the instants at which the zone's UTC offset changes, and
    `offsets` the offset before the first change and after each. Both are in seconds.

    Where training had mixed offsets, a row's own offset comes first.
    """

    kind: ClassVar[str] = "calendar"
    columns: tuple[int, ...]
    parts: tuple[str, ...]
    changes: np.ndarray  # float64, ascending
    offsets: np.ndarray  # float64, (changes + 1,)

    @classmethod
    def of(cls, index: int, column: ColumnSpec) -> Self:
        """Return all calendar features of the datetime `column` at `index`, in its zone or by its mixed offsets."""
        if not column.offsets:
            return cls((index,), CALENDAR_PARTS, *zone_rules(column.zone))
        changes, offsets = np.array(column.offsets.changes, float), np.array(column.offsets.offsets, float)
        return cls((index,), CALENDAR_PARTS, changes, offsets)

    @cached_property
    def step(self) -> CalendarStep:
        return self._step_on(self.columns)

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        if (own := rows.offsets.get(self.columns[0])) is None:
            return super().compute(rows, n_threads)
        pairs = np.array([column_of(rows.matrix, self.columns[0]), own], np.float64).T
        return run_step(self._step_on((0, 1)), pairs, (0, 1), n_threads)

    def _step_on(self, columns: tuple[int, ...]) -> CalendarStep:
        return CalendarStep(columns, list(map(CALENDAR_PARTS.index, self.parts)), self.changes, self.offsets)

    def arrays(self) -> list[np.ndarray]:
        return [self.changes, self.offsets]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        changes, offsets, kinds = next_array("f8"), next_array("f8"), [schema[index].kind for index in columns]
        expect(kinds == ["datetime"] and set(parts) <= set(CALENDAR_PARTS), "a calendar is not of a datetime's parts")
        expect(len(offsets) == len(changes) + 1 and np.all(np.abs(offsets) <= DAY), "a calendar's offsets are wrong")
        expect(np.isfinite(changes).all() and np.all(changes[1:] > changes[:-1]), "a calendar's changes are unsorted")
        return cls(columns, parts, changes, offsets)


@dataclass(frozen=True, eq=False)
class Arithmetic(Derived):
    """The sum, difference, product or ratio of two numeric columns, which trees need many splits to approximate.

    An undefined result, such as 0 / 0, is missing.
    """

    kind: ClassVar[str] = "arithmetic"
    columns: tuple[int, ...]
    parts: tuple[str, ...] = OPERATIONS

    @cached_property
    def step(self) -> ArithmeticStep:
        return ArithmeticStep(self.columns, list(map(OPERATIONS.index, self.parts)))

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        expect(len(columns) == 2 and set(parts) <= set(OPERATIONS), "arithmetic is not of two columns")
        return cls(columns, parts)


@dataclass(frozen=True, eq=False)
class Digits(Derived):
    """The number in strings such as "0042", whose column is read as categorical because they may be codes.

    A string that training did not see is parsed too, and one that is no number is missing.
    """

    kind: ClassVar[str] = "digits"
    columns: tuple[int, ...]
    parts: tuple[str, ...] = ("number",)

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        numbers, _ = parse_numbers(rows.strings[self.columns[0]])
        with np.errstate(over="ignore"):
            return PLAIN.encode(numbers).astype(np.float32)[None]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        expect([schema[index].reading for index in columns] == ["digits"] and len(parts) == 1, "digits are misplaced")
        return cls(columns, parts)
