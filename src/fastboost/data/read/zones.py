"""The offsets from UTC that a time zone has had."""

import bisect
import datetime as dt
import re
import zoneinfo
from functools import cache

import numpy as np

DAY = 86_400


@cache
def zone_rules(zone: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the instants from 1900 to 2100 at which a time zone's UTC offset changes, and the offsets.

    Both are in seconds, the instants since 1970. The offsets start with the one before the first change. `zone` is an
    IANA name or a fixed offset such as "+01:00". None or "" means an offset of 0.
    """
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
