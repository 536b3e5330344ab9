"""Parsing numbers and dates that are stored as strings, with the standard library's parsers."""

import datetime as dt

import numpy as np

from fastboost.data.read.columns import Label, LabelColumn, NumberColumn, RawColumn, read_distinct, read_numbers

MAX_LENGTH = 64  # the longest string that may be a number or a date


def is_blank_label(label: Label | None) -> bool:
    """Return whether a value is missing, or a string of nothing but spaces."""
    return label is None or (isinstance(label, str) and (not label or label.isspace()))


def parse_number(label: Label) -> int | float | None:
    """Return `label` as a number, or None if it is not one. Underscores, which only Python allows, are rejected."""
    if not isinstance(label, str):
        return label
    try:
        number = float(label) if len(label) <= MAX_LENGTH and "_" not in label else None
        return int(label) if number and abs(number) > 2**53 and label.strip().lstrip("+-").isdecimal() else number
    except ValueError:
        return None


def parse_datetime(label: Label) -> dt.datetime | None:
    """Return an ISO 8601 date or datetime, or None if the value is not one."""
    try:
        return dt.datetime.fromisoformat(label.strip()) if isinstance(label, str) else None
    except ValueError:
        return None


def parse_column(raw: LabelColumn, kind: str) -> tuple[RawColumn, list[Label]]:
    """Parse a label column as `kind`: "number" or "datetime". Return the column and the labels that failed to parse.

    Blank labels and failed labels become missing values.
    """
    parse = parse_datetime if kind == "datetime" else parse_number
    present = [None if is_blank_label(label) else label for label in raw.values]
    parsed = [None if label is None else parse(label) for label in present]
    failed = [label for label, value in zip(present, parsed, strict=True) if label is not None and value is None]
    if kind == "datetime":
        return read_distinct(raw.codes, parsed), failed
    numbers = read_numbers([*parsed, None])
    return NumberColumn(numbers.values[raw.codes], np.asarray(numbers.missing)[raw.codes]), failed
