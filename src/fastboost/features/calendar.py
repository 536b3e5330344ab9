"""Calendar parts of a datetime column: the hour, the weekday, the day and the month."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboost._kernels.predict.requests import CalendarStep
from fastboost.data.matrix import EncodedRows, column_of
from fastboost.data.read.zones import DAY, zone_rules
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features.base import NextArray, Source, expect

CALENDAR_PARTS = ("hour", "weekday", "day", "month")
CALENDAR_SPAN = 1e14  # seconds on either side of 1970; the calendar parts of a time beyond that are missing


@dataclass(frozen=True, eq=False)
class Calendar:
    """Features of one datetime column, in local time. `parts` names them, such as "hour".

    So that a model needs no time zone database, `changes` has the instants at which the zone's UTC offset changes, and
    `offsets` the offset before the first change and after each. Both are in seconds.

    Where training had mixed offsets, a row's own offset comes first.
    """

    kind: ClassVar[str] = "calendar"
    columns: tuple[int, ...]
    parts: tuple[str, ...]
    changes: np.ndarray  # float64, ascending: when the offset from UTC changes, in seconds since 1970
    offsets: np.ndarray  # float64, (changes + 1,): the UTC offset in seconds before the first change, then after each

    @classmethod
    def of(cls, index: int, column: ColumnSpec) -> Self:
        """Return all calendar features of the datetime `column` at `index`, in its zone or by its mixed offsets."""
        if not column.offsets:
            return cls((index,), CALENDAR_PARTS, *zone_rules(column.zone))
        return cls(
            (index,), CALENDAR_PARTS, np.array(column.offsets.changes, float), np.array(column.offsets.offsets, float)
        )

    def sources(self) -> list[Source]:
        """Attribute each feature wholly to the datetime column."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return the calendar features, such as the hour, as (features, rows) of float32; NaN for a missing time."""
        return rows.map_blocks(self._compute_block, n_threads)

    def _compute_block(self, rows: EncodedRows) -> np.ndarray:
        seconds = column_of(rows.matrix, self.columns[0])
        is_known = np.abs(seconds) < CALENDAR_SPAN
        seconds = np.where(is_known, seconds, 0).astype(np.float64)
        offsets = self.offsets[self.changes.searchsorted(seconds, "right")]
        if (own := rows.offsets.get(self.columns[0])) is not None:
            offsets = np.where(np.isnan(own), offsets, own)
        local = np.floor(seconds + offsets).astype(np.int64)
        days, time = np.divmod(local, DAY)
        months = days.astype("M8[D]").astype("M8[M]")
        found = {
            "hour": time // 3600,
            "weekday": (days + 3) % 7,  # Monday is 0
            "day": days - months.astype("M8[D]").astype(np.int64) + 1,
            "month": months.astype(np.int64) % 12 + 1,
        }
        return np.where(is_known, [found[part] for part in self.parts], np.nan).astype(np.float32)

    def row_step(self) -> CalendarStep:
        """Return the compiled equivalent of `compute` for single-row prediction."""
        return CalendarStep(self.columns, list(map(CALENDAR_PARTS.index, self.parts)), self.changes, self.offsets)

    def only(self, kept: np.ndarray) -> Self:
        """Return a copy with only the features where the mask `kept` is true."""
        return replace(self, parts=tuple(itertools.compress(self.parts, kept)))

    def arrays(self) -> list[np.ndarray]:
        """Return the arrays for the model file: the instants at which the UTC offset changes, and the offsets."""
        return [self.changes, self.offsets]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Rebuild and validate a model file's calendar features, named `parts`, of the one column in `columns`.

        `next_array` reads the file's next arrays, which hold the time zone's UTC offsets and when they change.
        """
        changes, offsets, kinds = next_array("f8"), next_array("f8"), [schema[index].kind for index in columns]
        expect(kinds == ["datetime"] and set(parts) <= set(CALENDAR_PARTS), "a calendar is not of a datetime's parts")
        expect(len(offsets) == len(changes) + 1 and np.all(np.abs(offsets) <= DAY), "a calendar's offsets are wrong")
        expect(np.isfinite(changes).all() and np.all(changes[1:] > changes[:-1]), "a calendar's changes are unsorted")
        return cls(columns, parts, changes, offsets)
