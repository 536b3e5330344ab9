"""Inferring what a column of strings holds. The tests run in this order: numbers, dates, text, ids, categories."""

import difflib
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastboost._core.warn import warn
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.read.columns import Label, UnreadableColumn, zone_name
from fastboost.data.read.strings import MAX_LENGTH, is_blank_label, parse_datetime, parse_number
from fastboost.data.schema.column import NO_ID, ColumnSpec, sort_labels

MIN_PARSED_SHARE = 0.9  # warn if this fraction of the rows, or of the distinct values, looks like numbers or dates
MIN_UNIQUE_SHARE = 0.95  # the distinct values per row from which a column counts as ids
MIN_MARKER_ROWS = 10  # in an id column, a value such as "none" stays a category if this many rows have it
MAX_SAMPLE = 1000  # the most distinct values that are checked for free text, and for unsupported number or date formats
MIN_TEXT_WORDS = 4  # the mean words per value from which a column is text; with fewer, many values must be rare
MIN_RARE_SHARE = 0.2  # the fraction of the distinct values that must then be rare
MAX_RARE_ROWS = 3  # a value is rare if at most this many rows have it
MAX_TEXT_CATEGORIES = 1000  # with more distinct values, a text column keeps only the repeated ones as categories
MAX_CATEGORY_LENGTH = 200

# Number and date formats that are not parsed. These patterns only detect them, for a warning.
_OTHER_NUMBER = re.compile(
    r"[-−+(]?\s*([$€£¥₹]\s*|[A-Z]{3} )?[-−+]?(\d{1,3}([.,'\s]\d{3})+|\d+)([.,]\d+)?\s*[%$€£¥₹)]?"
    r"|[-−+]?\d+[.,]\d+ ?[^\d\s]{1,5}"  # with a unit
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = re.compile(
    rf"(\d\d?[-./]\d\d?[-./]\d{{4}}|\d\d?/\d\d?/\d\d|\d{{4}}[-./]\d\d?[-./]\d\d?|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|[a-z]{{3}}, \d\d? {_MONTH} \d{{4}}|\d\d?:\d\d:\d\d)([ T,].*)?",
    re.IGNORECASE,
)
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")  # scripts that are written without spaces

Counts = Mapping[Label, int]  # the number of rows with each distinct value


def read_as_numbers(counts: Counts) -> ColumnSpec | None:
    """Return a numeric `ColumnSpec` if all non-blank values parse as numbers, and else None.

    Strings that may be codes also give None: all are integers, or two are different spellings of one number.
    """
    numbers = _parse_all(counts, parse_number)
    if not any(math.isfinite(number) for number in numbers.values()):
        return None
    if all(isinstance(label, str) for label in counts):
        finite = {str(label).strip(): number for label, number in numbers.items() if math.isfinite(number)}
        if all(number == int(number) for number in finite.values()) or len(set(finite.values())) < len(finite):
            return None
    return ColumnSpec(reading="parsed")


def read_as_datetimes(counts: Counts) -> ColumnSpec | None:
    """Return a datetime `ColumnSpec` if all non-blank values are ISO 8601, and else None.

    Either all of the values or none must have a UTC offset.
    """
    zones = {moment.tzinfo and zone_name(moment.tzinfo) for moment in _parse_all(counts, parse_datetime).values()}
    if not zones or (None in zones and len(zones) > 1):
        return None
    return ColumnSpec("datetime", zone="UTC" if len(zones) > 1 else zones.pop(), reading="parsed")


def read_strings(counts: Counts, title: str) -> ColumnSpec:
    """Infer the `ColumnSpec` of a column of strings from its value counts. `title` names it in messages."""
    if column := read_as_numbers(counts):
        return column
    has_numbers = any(math.isfinite(number) for number in _parse_all(counts, parse_number).values())
    if not has_numbers and (column := read_as_datetimes(counts)):
        return column
    categories = sort_labels(set(counts), title)
    if categories and isinstance(categories[0], str) != isinstance(categories[-1], str):
        odd = next((label for label in categories[::-1] if parse_number(label) is None), categories[-1])
        raise UnreadableColumn(
            f"{title} mixes numbers such as {categories[0]!r} with text such as {odd!r}: "
            "convert it to numbers, or list it in categorical_features"
        )
    if has_numbers:
        return ColumnSpec("category", categories, reading="digits")
    present = [label for label in categories if isinstance(label, str) and not is_blank_label(label)]
    sample = {label[:MAX_CATEGORY_LENGTH]: counts[label] for label in present[:: 1 + len(present) // MAX_SAMPLE]}
    if not _warn_of_other_spelling(present, counts, title) and len(present) > MAX_SET_SIZE:
        if _is_text(sample, counts):
            return read_as_text(counts, title)
        if len(present) >= MIN_UNIQUE_SHARE * sum(counts[label] for label in present):
            return _read_as_ids(counts, title)
    return read_as_categories(counts, title)


def read_as_categories(counts: Counts, title: str) -> ColumnSpec:
    """Return a categorical `ColumnSpec` for the labels in `counts`. `title` names the column in messages.

    Its `reading` is "unique" if at least half the rows have a value that occurs once.
    """
    is_open = 2 * sum(count == 1 for count in counts.values()) >= sum(counts.values())
    return ColumnSpec("category", sort_labels(set(counts), title), reading="unique" if is_open else "")


def read_as_text(counts: Counts, title: str) -> ColumnSpec:
    """Return the `ColumnSpec` of a free-text column, whose short values also serve as categories.

    `counts` has the number of rows with each value, and `title` names the column in messages.
    """
    min_rows = 1 if len(counts) <= MAX_TEXT_CATEGORIES else 2
    kept = {label for label, count in counts.items() if count >= min_rows and len(str(label)) <= MAX_CATEGORY_LENGTH}
    return ColumnSpec("category", sort_labels(kept, title), reading="text")


def _read_as_ids(counts: Counts, title: str) -> ColumnSpec:
    """Return the `ColumnSpec` of an id column, whose only categories are "missing" and any frequent values.

    An id says nothing about new rows, but a missing id or a placeholder may be informative.
    """
    markers = {label for label, count in counts.items() if count >= MIN_MARKER_ROWS}
    return ColumnSpec("category", sort_labels({NO_ID, *markers}, title), reading="id")


def _parse_all(counts: Counts, parse: Callable[[Label], Any]) -> dict[Label, Any]:
    """Map each non-blank value to its parsed form. Return an empty dict as soon as one fails to parse."""
    parsed = {}
    for label in itertools.filterfalse(is_blank_label, counts):
        parsed[label] = parse(label)
        if parsed[label] is None:
            return {}
    return parsed


def _warn_of_other_spelling(labels: Sequence[str], counts: Counts, title: str) -> bool:
    """Warn, and return True, if nearly all `labels` look like numbers or dates although the column does not parse."""
    sample = labels[:: 1 + len(labels) // MAX_SAMPLE]
    if not any(map(str.isdigit, "".join(label[:MAX_LENGTH] for label in sample))):
        return False
    for what, pattern, parse, cure in (
        ("numbers", _OTHER_NUMBER, parse_number, "pandas.to_numeric, or read_csv's na_values, decimal and thousands"),
        ("dates", _OTHER_DATE, parse_datetime, "pandas.to_datetime and its format"),
    ):
        alike = [
            label
            for label in sample
            if len(label) <= MAX_LENGTH and (parse(label) is not None or pattern.fullmatch(label.strip()))
        ]
        by_rows = sum(map(counts.__getitem__, alike)) / max(sum(map(counts.__getitem__, sample)), 1)
        if len(alike) > 1 and max(by_rows, len(alike) / len(sample)) >= MIN_PARSED_SHARE:
            odd = next((label for label in labels if parse(label) is None), labels[0])
            warn(
                f"{title} looks like {what}, but is read as categories because of values such as {odd[:MAX_LENGTH]!r}: "
                f"convert it with {cure}; or list it in categorical_features"
            )
            return True
    return False


def _is_text(sample: Mapping[str, int], counts: Counts) -> bool:
    """Return whether a column is free text, from the row `counts` of all its distinct values and of a `sample`."""
    n_words = np.array([_count_words(label) for label in sample])
    rare = [label for label, count in sample.items() if count <= MAX_RARE_ROWS]
    if n_words.mean() >= MIN_TEXT_WORDS:
        return True
    if len(rare) < MIN_RARE_SHARE * len(sample):
        return False
    if np.mean(n_words > 1) >= 0.3:
        return True
    # Single words count as hand-typed text if the rare values are misspellings of the common ones.
    common = sorted(
        (str(label) for label, count in counts.items() if count > 3 * MAX_RARE_ROWS),
        key=lambda label: (-counts[label], label),
    )
    known, tried = [label[:MAX_LENGTH].lower() for label in common[:50]], rare[:: 1 + len(rare) // 30]
    near = [label.isalpha() and bool(difflib.get_close_matches(label.lower(), known, 1, 0.75)) for label in tried]
    return bool(np.mean(near) >= 0.5)


def _count_words(label: str) -> float:
    return sum(any(map(str.isalpha, chunk)) for chunk in label.split()) + len(_UNSPACED.findall(label)) / 2
