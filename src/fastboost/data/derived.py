"""Features that a model derives from its input columns. They follow those columns, in order."""

import bisect
import datetime as dt
import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from fastboost.data.streamed import Streamed
from fastboost.data.tables import Matrix

DAY = 86_400
CALENDAR_PARTS = ("hour", "weekday", "day", "month")
CALENDAR_SPAN = 1e14  # seconds on either side of 1970; a time beyond has no parts


@dataclass(frozen=True, eq=False)
class Calendar:
    """Parts of a datetime column, in local time. The zone's rules are kept, so a model needs no time zone database."""

    columns: tuple[int]
    parts: tuple[str, ...]
    changes: np.ndarray  # float64, ascending: the instants at which the offset from UTC changes
    offsets: np.ndarray  # float64: in seconds, before the first change and then after each

    def compute(self, seconds: np.ndarray) -> np.ndarray:
        """(parts, rows) of float32."""
        is_known = np.abs(seconds) < CALENDAR_SPAN
        seconds = np.where(is_known, seconds, 0).astype(np.float64)
        local = np.floor(seconds + self.offsets[self.changes.searchsorted(seconds, "right")]).astype(np.int64)
        days, time = np.divmod(local, DAY)
        months = days.astype("M8[D]").astype("M8[M]")
        found = {
            "hour": time // 3600,
            "weekday": (days + 3) % 7,  # Monday is 0
            "day": days - months.astype("M8[D]").astype(np.int64) + 1,
            "month": months.astype(np.int64) % 12 + 1,
        }
        return np.where(is_known, [found[part] for part in self.parts], np.nan).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Statistics of a category, or of a combination of categories, from the training rows."""

    columns: tuple[int, ...]
    parts: tuple[str, ...]
    radices: tuple[int, ...]  # each column's number of categories, and one for the missing
    keys: np.ndarray  # int64, ascending: the combinations that were seen
    values: np.ndarray  # float32, (parts, keys + 1): the last is for any other combination

    def compute(self, *codes: np.ndarray) -> np.ndarray:
        """(parts, rows) of float32."""
        keys = combine(codes, self.radices)
        return self.values.take(self._search(keys) if self._places is None else self._places[keys], axis=1)

    def _search(self, keys: np.ndarray) -> np.ndarray:
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    @cached_property
    def _places(self) -> np.ndarray | None:
        # A place for every possible key, where that is not much more than the keys themselves.
        size = np.prod(self.radices, dtype=float)
        return self._search(np.arange(int(size))).astype(np.int32) if size <= 16 * len(self.keys) else None


Derived = Calendar | Lookup


def combine(codes: Sequence[np.ndarray], radices: Sequence[int]) -> np.ndarray:
    """One int64 key for each row's combination of codes."""
    keys = np.zeros(len(codes[0]), np.int64)
    for column, radix in zip(codes, radices, strict=True):
        keys = keys * radix + np.fmin(column, radix - 1).astype(np.int64)
    return keys


def extend(matrix: Matrix, derived: Sequence[Derived]) -> Matrix:
    """The matrix, with the derived features after its own."""
    return side_by_side(matrix, [each.compute(*(matrix[:, index] for index in each.columns)) for each in derived])


def side_by_side(matrix: Matrix, blocks: Sequence[np.ndarray]) -> Matrix:
    """The matrix, and then each block of (features, rows)."""
    if blocks and isinstance(matrix, Streamed):
        width = matrix.shape[1] + sum(map(len, blocks))
        return matrix.mapped(width, lambda rows, chunk: side_by_side(chunk, [block[:, rows] for block in blocks]))
    return np.concatenate([matrix.T, *blocks]).T if blocks else matrix


@cache
def zone_rules(zone: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A `Calendar`'s changes and offsets, from 1900 to 2100."""
    if fixed := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone or "+00:00"):
        return np.empty(0), np.array([float(f"{fixed[1]}60") * (60 * int(fixed[2]) + int(fixed[3]))])
    rules = dt.UTC if zone == "UTC" else zoneinfo.ZoneInfo(str(zone))

    def offset(instant: int) -> float:
        moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=instant)
        return (moment.astimezone(rules).utcoffset() or dt.timedelta()).total_seconds()

    weeks = range(-70 * 365 * DAY, 131 * 365 * DAY, 7 * DAY)
    changes, offsets = [], [offset(weeks[0])]
    for week in weeks:
        if offset(week) != offsets[-1]:
            seconds = range(week - weeks.step, week + 1)
            changes.append(seconds[bisect.bisect(seconds, False, key=lambda second: offset(second) != offsets[-1])])
            offsets.append(offset(week))
    return np.array(changes, np.float64), np.array(offsets)
