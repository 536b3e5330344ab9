"""Strings as programs write them: plain numbers, ISO 8601 times, and the markers of missing values."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboost.data.read.columns import Label, LabelColumn, NumberColumn, RawColumn, read_distinct, read_numbers

MAX_LENGTH = 64  # No longer string is taken for a number or a date.
SPACES = " \t\n\v\f\r\xa0"  # `fold` strips these.
TRUTH_WORDS = {"true": 1, "false": 0}
# pandas reads these words as missing. They are compared after `fold`.
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", "none", "<na>", "#n/a"})
# Programs write these for a missing number or time.
MISSING_MARKERS = frozenset({"NA", "NaN", "nan", "NaT", "None", "NULL", "null", "<NA>", "#N/A"})
# Among numbers or times, these too stand for a missing value, in any case.
GAP_MARKERS = MISSING_WORDS.union(
    r"? ?? - -- --- – — . .. ... \n n.a. n.a nat nil missing unknown (null) #div/0! #value! #num! #ref! #null!".split(),  # noqa: SIM905
    ["0000-00-00", "0000-00-00 00:00:00"],
)
_YEAR_AND_MONTH = re.compile(r"(19|20)[0-9][0-9]-[01][0-9]")


def fold(text: str) -> str:
    """Return `text` without case or outer spaces. Each character maps to one, so that exports can do the same."""
    text = text.strip(SPACES)
    folded = text.casefold()
    return folded if len(folded) == len(text) else "".join(map(_fold_character, text))


def _fold_character(character: str) -> str:
    return next(each for each in (character.casefold(), character.lower(), character) if len(each) == 1)


def is_blank_label(label: Label | None) -> bool:
    """Return whether a value is missing, or a string of nothing but spaces."""
    return label is None or (isinstance(label, str) and (not label or label.isspace()))


def means_missing(label: Label | None) -> bool:
    """Return whether a value is blank, or a marker such as "NA" that a CSV reader makes missing in any column."""
    return label in MISSING_MARKERS or is_blank_label(label)


def is_gap(label: Label | None) -> bool:
    """Return whether a value is missing in a column of numbers or times: it is blank, or a marker such as "?"."""
    return label is None or (isinstance(label, str) and label.strip().lower() in GAP_MARKERS)


def parse_number(label: Label, *, words: bool = False) -> int | float | None:
    """Return `label` as a number, or None if it is not one. With `words`, "true" and "false" in any case are 1 and 0.

    Underscores, which only Python allows, are rejected.
    """
    if not isinstance(label, str):
        return label
    try:
        number = float(label) if len(label) <= MAX_LENGTH and "_" not in label else None
        return int(label) if number and abs(number) >= 2**53 and label.strip().lstrip("+-").isdecimal() else number
    except ValueError:
        return TRUTH_WORDS.get(fold(label)) if words else None


def parse_datetime(label: Label) -> dt.datetime | None:
    """Return an ISO 8601 date or datetime, or None if the value is not one. A year and month is its first day."""
    if not isinstance(label, str):
        return None
    text = label.strip()
    try:
        return dt.datetime.fromisoformat(f"{text}-01" if len(text) == 7 and _YEAR_AND_MONTH.fullmatch(text) else text)
    except ValueError:
        return None


def parse_time_of_day(label: Label) -> dt.time | None:
    """Return an ISO 8601 time of day with its colons, such as "11:00:00", or None if the value is not one."""
    try:
        return dt.time.fromisoformat(label.strip()) if isinstance(label, str) and ":" in label else None
    except ValueError:
        return None


def parse_times(raw: LabelColumn, parse: Callable[[Label], Any]) -> tuple[RawColumn, list[Label]]:
    """Turn each label into a time by `parse`. Return the column, and the labels that failed and so are missing."""
    parsed, failed = _parse_each(raw, parse)
    return read_distinct(raw.codes, parsed), failed


def parse_numbers(
    raw: LabelColumn, parse: Callable[[Label], float | None] = parse_number
) -> tuple[NumberColumn, list[Label]]:
    """Turn each label into a number by `parse`. Return the column, and the labels that failed and so are missing."""
    parsed, failed = _parse_each(raw, parse)
    if all(type(number) is float for number in parsed if number is not None):
        return NumberColumn(np.array([*parsed, None], float)[raw.codes]), failed
    numbers = read_numbers([*parsed, None])
    return NumberColumn(numbers.values[raw.codes], np.asarray(numbers.missing)[raw.codes]), failed


def _parse_each(raw: LabelColumn, parse: Callable[[Label], Any]) -> tuple[list[Any], list[Label]]:
    parsed = [None if label is None else parse(label) for label in raw.values]
    pairs = zip(raw.values, parsed, strict=True)
    return parsed, [label for label, value in pairs if value is None and label is not None and not is_gap(label)]
