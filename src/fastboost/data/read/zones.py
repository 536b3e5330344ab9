"""Offsets from UTC: those that a time zone has had, and those of a column whose values have several."""

import bisect
import datetime as dt
import re
import zoneinfo
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from fastboost._core.warn import warn
from fastboost.warnings import ReadingWarning

DAY = 86_400
STEP = 900  # Offsets change only at multiples of this many seconds.
YEAR = 365.2425 * DAY
FIRST, LAST = -70 * 365 * DAY, 131 * 365 * DAY  # A zone's offsets are looked up from 1900 to 2100.
MAX_CHANGES_PER_YEAR = 6  # No place has more, so rows that do come from several places.
_SPAN = 2 * DAY  # All offsets lie in a range this wide, so a time and an offset can be packed into one integer.
_RECENT = 55 * 365 * DAY  # This is the end of 2024, for which old and new databases of zones have the same rules.
_SIMILAR_ZONES: dict[tuple[str, float, float], str] = {}


def iana_key(zone: dt.tzinfo) -> str | None:
    """Return the IANA name that a time zone of zoneinfo, pytz or python-dateutil carries, if it has one."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def zone_name(zone: dt.tzinfo) -> str:
    """Return a time zone's IANA name, its fixed offset as "+01:00", or else the name of the most similar IANA zone."""
    if key := iana_key(zone):
        return key
    january, july = _offset_at(zone, _RECENT), _offset_at(zone, _RECENT + 182 * DAY)
    if january == july and zone.utcoffset(None) is not None:
        hours, minutes = divmod(int(abs(january)) // 60, 60)
        return f"{'-' if january < 0 else '+'}{hours:02}:{minutes:02}" if january else "UTC"
    # The zones of python-dateutil cannot be hashed, and its local zone prints the same in every place.
    if (identity := (repr(zone), january, july)) not in _SIMILAR_ZONES:
        _SIMILAR_ZONES[identity] = _most_similar(zone)
    return _SIMILAR_ZONES[identity]


def _most_similar(zone: dt.tzinfo) -> str:
    """Return the IANA zone that has the offsets of `zone` in the weeks from 1971 to 2037, recent ones above all."""
    candidates = list(map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones() - {"localtime"})))
    for week in sorted(range(365 * DAY, 2**31, 7 * DAY), key=lambda week: abs(week - _RECENT)):
        offset = _offset_at(zone, week)
        candidates = [each for each in candidates if _offset_at(each, week) == offset] or candidates
    # Of equal zones, prefer the one whose file was opened, and then a place's name to an abbreviation.
    return max((each.key for each in candidates), key=lambda key: (key in repr(zone), "/" in key))


@cache
def zone_rules(zone: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the instants from 1900 to 2100 at which a time zone's UTC offset changes, and the offsets.

    Both are in seconds, the instants since 1970. The offsets start with the one before the first change. `zone` is an
    IANA name or a fixed offset such as "+01:00". None or "" means an offset of 0.
    """
    if fixed := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone or "+00:00"):
        return np.empty(0), np.array([float(f"{fixed[1]}60") * (60 * int(fixed[2]) + int(fixed[3]))])
    offset = partial(_offset_at, dt.UTC if zone == "UTC" else zoneinfo.ZoneInfo(str(zone)))
    weeks = range(FIRST, LAST, 7 * DAY)
    changes, offsets = [], [offset(weeks[0])]
    for week in weeks:
        if offset(week) != offsets[-1]:
            seconds = range(week - weeks.step, week + 1)
            changes.append(seconds[bisect.bisect(seconds, False, key=lambda second: offset(second) != offsets[-1])])
            offsets.append(offset(week))
    return np.array(changes, np.float64), np.array(offsets)


def sightings(seconds: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the distinct pairs of a quarter of an hour and an offset among some times, each packed into an int64.

    `seconds` counts from 1970, and `offsets` are in seconds too. The results of several batches merge by their union.
    """
    is_known = ~np.isnan(seconds)
    return np.unique((seconds[is_known] // STEP).astype(np.int64) * _SPAN + (offsets[is_known] + DAY).astype(np.int64))


@dataclass(frozen=True)
class MixedOffsets:
    """The offsets from UTC, in seconds, that a column had in training.

    A time that brings no offset of its own gets `offsets[i]` if it is before the instant `changes[i]`, and the last
    offset if it is after all of them. `has_zero` says that training saw an offset of 0.
    """

    changes: tuple[int, ...]
    offsets: tuple[int, ...]
    has_zero: bool

    @classmethod
    def of(cls, seen: np.ndarray, title: str) -> "MixedOffsets | None":
        """Summarise the `sightings` of the whole column called `title`, or return None if they all have one offset.

        If the rows seem to come from several places, a time without an offset gets the commonest.
        """
        steps, packed = np.divmod(seen, _SPAN)
        times, offsets = steps * STEP, packed - DAY
        distinct, counts = np.unique(offsets, return_counts=True)
        if len(distinct) < 2:
            return None
        firsts = np.flatnonzero(np.diff(offsets)) + 1
        n_years = (times[-1] - times[0]) / YEAR
        if len(firsts) > MAX_CHANGES_PER_YEAR * (n_years + 1) or not np.diff(times).all():
            return cls((), (int(distinct[counts.argmax()]),), 0 in distinct)
        changes = dict(zip(times[firsts].tolist(), offsets[firsts].tolist(), strict=True))
        changes |= _later_changes(times, offsets, title)
        return cls(tuple(changes), (int(offsets[0]), *changes.values()), 0 in distinct)

    def trusts_zero(self, *, is_text: bool) -> bool:
        """Return whether an offset of 0 is a new row's own, and not the work of a reader that converts to UTC.

        Training must have had it too. If that was in one place, such as London, only text shows what was written.
        """
        return self.has_zero and (is_text or not self.changes)

    def own(self, offsets: np.ndarray, *, is_text: bool) -> np.ndarray:
        """Return new rows' `offsets`, with NaN where one has been lost. `is_text` says that the times were strings."""
        return offsets if self.trusts_zero(is_text=is_text) else np.where(offsets == 0, np.nan, offsets)


def _later_changes(times: np.ndarray, offsets: np.ndarray, title: str) -> dict[int, int]:
    """Return the changes after the last of `times`, as new offsets by instant, in the zone that had those `offsets`.

    Many zones may fit, as Berlin's offsets are also those of Paris. If they differ later, most of them decide. If
    none fits there are no changes, and a warning names the column by `title`.
    """
    # The times on either side of each change, and the first and last, tell the zones apart.
    is_telling = (np.diff(offsets, prepend=np.nan) != 0) | (np.diff(offsets, append=np.nan) != 0)
    is_telling &= (times >= FIRST) & (times < LAST)
    seen, end = list(zip(times[is_telling].tolist(), offsets[is_telling].tolist(), strict=True)), int(times[-1])
    by_future = defaultdict(list)
    for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())):
        if all(_offset_at(zone, instant) == offset for instant, offset in seen):
            by_future[tuple(_offset_at(zone, each) for each in range(max(end, FIRST), LAST, 30 * DAY))].append(zone.key)
    if not by_future:
        problem = f"{title} has offsets from UTC that do not show its time zone"
        effect = "later times may get the wrong hour if they come in UTC or go to an export"
        warn(ReadingWarning(f"{problem}, so {effect}: give it a zone, with pandas.to_datetime and tz_convert"))
        return {}
    changes, later = zone_rules(max(by_future.values(), key=len)[0])
    return {int(instant): int(offset) for instant, offset in zip(changes, later[1:], strict=True) if instant > end}


def _offset_at(zone: dt.tzinfo, instant: int) -> float:
    moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=instant)
    return (moment.astimezone(zone).utcoffset() or dt.timedelta()).total_seconds()
