"""Dates and times of day as people write them, such as "31/12/2018 14:35", "Jan 5, 2020", "1998 Q1" or "2:35 PM"."""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fastboost.data.read.columns import Label
from fastboost.data.read.strings import MAX_LENGTH, parse_datetime, parse_time_of_day

# The order of the numbers in a date, or in a duration of two fields. With "", only dates that leave no doubt are read.
Order = Literal["", "dmy", "mdy", "ymd", "hm", "ms"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_QUARTERS = {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_CLOCK = r"""(?P<hours>[0-9]{1,4}) (?: :(?P<minutes>[0-5][0-9]) | (?=\s*[ap]\.?m) ) (?: :(?P<seconds>[0-5][0-9]) )?
    (?P<fraction>[.,][0-9]+)? \s* (?: (?P<half>[ap])\.?m\.? )?"""
_FIELD = r"([0-9]{4}(?![0-9])|[0-9]{1,2}(?![0-9])|q[1-4](?![0-9])|[a-z]{3,9}+)(?:st|nd|rd|th)?"
_TIME_OF_DAY = re.compile(_CLOCK, re.VERBOSE)
_DATE = re.compile(
    rf"""(?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+ )?
    {_FIELD} [-/.,\s]{{0,2}} {_FIELD} (?: [-/.,\s]{{0,2}} {_FIELD} \.? (?: (?:[t:]|,?\s+(?:at\s)?) {_CLOCK} \s*
    (?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<offset>[-+][01][0-9]):?(?P<offset_minutes>[0-5][0-9])?)? )? )?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class TimeStyle:
    """How a column writes its dates or durations.

    A year of two digits lies in the century from `first_year` on. `formats` are a user's, for `strptime`, and are tried
    first. ISO 8601 is always read.
    """

    order: Order = ""
    first_year: int = 1969
    formats: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = {"dmy": "day first", "mdy": "month first", "ymd": "year first", "ms": "minutes first"}
        return " or ".join(self.formats) or words.get(self.order, "")

    def parse(self, label: Label) -> dt.datetime | dt.timedelta | dt.time | None:
        """Return the date or duration in `label`, or None if it is none in this style."""
        if not isinstance(label, str):
            return None
        if self.formats and (moment := self.parse_by_format(label)):
            return moment
        if len(self.order) != 2 and label[4:5] == "-":
            try:  # Most dates are read here, and `suppress` would take longer than the parsing.
                return dt.datetime.fromisoformat(label)
            except ValueError:
                pass
        if len(text := label.strip().lower()) > MAX_LENGTH:
            return None
        if self.order in ("hm", "ms"):
            match = _TIME_OF_DAY.fullmatch(text)
            return _duration(match, minutes_first=self.order == "ms") if match else parse_time_of_day(label)
        if moment := parse_datetime(label.replace(" W", "-W", 1)):
            return moment
        with suppress(ValueError, KeyError, OverflowError):
            return self._date(match) if (match := _DATE.fullmatch(text)) else None
        return None

    def with_century_of(self, moments: Iterable[object]) -> "TimeStyle":
        """Return the style whose century keeps the years of `moments` together: it starts amid their widest gap."""
        years = {each.year for each in moments if isinstance(each, dt.datetime)}
        if not years or min(years) < self.first_year:
            return self
        short = np.unique([year % 100 for year in years])
        gaps = np.diff(short, append=short[0] + 100)
        return replace(self, first_year=1900 + int(short[gaps.argmax()] + (gaps.max() + 1) // 2) % 100)

    def parse_by_format(self, label: Label) -> dt.datetime | None:
        """Return the date that one of `formats` reads in `label`, if any does."""
        for each in self.formats:
            with suppress(ValueError, re.error):
                return dt.datetime.strptime(str(label).strip(), each.replace("%-", "%"))
        return None

    def _date(self, match: re.Match[str]) -> dt.datetime | None:
        fields = [field for field in match.groups()[:3] if field]
        if not (roles := self._roles(fields)):
            return None
        parts = dict(zip(roles, fields, strict=True))
        year, month = int(parts["y"]), parts["m"]
        if len(parts["y"]) == 2:
            year = self.first_year + (year - self.first_year) % 100
        elif len(parts["y"]) != 4 or (len(fields) == 2 and not 1500 <= year < 2200):
            return None
        number = int(month) if month.isdigit() else (_MONTHS if "d" in parts else _MONTHS | _QUARTERS)[month]
        zone = None
        if match["zone"]:
            hours, minutes = match["offset"] or "+0", match["offset_minutes"] or "0"
            zone = dt.timezone(dt.timedelta(hours=int(hours), minutes=int(hours[0] + minutes)))
        day = dt.datetime(year, number, int(parts.get("d", 1)), tzinfo=zone)
        time = _duration(match) if match["hours"] else dt.timedelta()
        return None if time is None else day + time

    def _roles(self, fields: list[str]) -> str:
        """Return which of "y", "m" and "d" each of a date's fields is, or "" if this style cannot tell."""
        is_year = [len(field) == 4 and field.isdigit() for field in fields]
        if len(fields) == 2:
            return "ym" if is_year[0] else "my" if is_year[1] else ""
        if is_year[0] or (self.order == "ymd" and not is_year[2]):
            return "ymd"
        if not fields[0].isdigit():
            return "mdy"
        if not fields[1].isdigit() or (is_year[2] and int(fields[0]) == int(fields[1])):
            return "dmy"
        return "" if self.order == "ymd" else self.order


def _duration(match: re.Match[str], *, minutes_first: bool = False) -> dt.timedelta | None:
    """Return the time that `_CLOCK` has matched. With `minutes_first`, two fields are minutes and seconds."""
    hours, minutes, seconds = (int(match[name] or 0) for name in ("hours", "minutes", "seconds"))
    if match["half"]:
        if not 1 <= hours <= 12:
            return None
        hours = hours % 12 + 12 * (match["half"] == "p")
    elif not match["seconds"]:
        if minutes_first:
            hours, minutes, seconds = 0, hours, minutes
        elif hours > 24 or match["fraction"]:
            return None
    fraction = float(f"0.{(match['fraction'] or '.0')[1:]}")
    return dt.timedelta(seconds=3600 * hours + 60 * minutes + seconds + fraction)


def order_of(formats: Iterable[str]) -> Order:
    """Return the order of day, month and year in the first of some formats for `strptime`, if it is a usual one."""
    letters = "".join(re.findall("%-?([dmy])", next(iter(formats), "").replace("%M", "").lower()))
    orders: tuple[Order, ...] = ("dmy", "mdy", "ymd")
    return next((order for order in orders if order == letters), "")
