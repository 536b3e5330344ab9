"""What a column of strings holds. The order of asking is: numbers, dates, text, ids, categories."""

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

MIN_PARSED_SHARE = 0.9  # "nearly all"
MIN_UNIQUE_SHARE = 0.95  # of an id column's rows
MIN_MARKER_ROWS = 10  # with the same value in an id column, such as "none", for that value to be kept
MAX_SAMPLE = 1000  # different values, that are looked at for signs of text and of other spellings
MIN_TEXT_WORDS = 4  # in the mean; shorter values are text only if many are rare
MIN_RARE_SHARE = 0.2  # of the different values
MAX_RARE_ROWS = 3
MAX_TEXT_CATEGORIES = 1000  # with more, a text column keeps only the values that repeat
MAX_CATEGORY_LENGTH = 200

# These only word a warning. Nothing is parsed by them.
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

Counts = Mapping[Label, int]  # of the rows that have each value


def read_as_numbers(counts: Counts) -> ColumnSpec | None:
    """Return how to read values that are all numbers, blanks aside; None if they are not, or may be codes."""
    numbers = _parse_all(counts, parse_number)
    if not any(math.isfinite(number) for number in numbers.values()):
        return None
    if all(isinstance(label, str) for label in counts):
        finite = {str(label).strip(): number for label, number in numbers.items() if math.isfinite(number)}
        if all(number == int(number) for number in finite.values()) or len(set(finite.values())) < len(finite):
            return None
    return ColumnSpec(reading="parsed")


def read_as_datetimes(counts: Counts) -> ColumnSpec | None:
    """Return how to read values that are all ISO 8601, blanks aside, and either all or none with an offset."""
    zones = {moment.tzinfo and zone_name(moment.tzinfo) for moment in _parse_all(counts, parse_datetime).values()}
    if not zones or (None in zones and len(zones) > 1):
        return None
    return ColumnSpec("datetime", zone="UTC" if len(zones) > 1 else zones.pop(), reading="parsed")


def read_strings(counts: Counts, title: str) -> ColumnSpec:
    """Decide how a column is read, from its different values."""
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
    """Return a column of categories, noting whether new rows will mostly bring new ones."""
    is_open = 2 * sum(count == 1 for count in counts.values()) >= sum(counts.values())
    return ColumnSpec("category", sort_labels(set(counts), title), reading="unique" if is_open else "")


def read_as_text(counts: Counts, title: str) -> ColumnSpec:
    """Return a column of text, whose short values serve as categories too."""
    min_rows = 1 if len(counts) <= MAX_TEXT_CATEGORIES else 2
    kept = {label for label, count in counts.items() if count >= min_rows and len(str(label)) <= MAX_CATEGORY_LENGTH}
    return ColumnSpec("category", sort_labels(kept, title), reading="text")


def _read_as_ids(counts: Counts, title: str) -> ColumnSpec:
    # Which id a row has says nothing of new rows. That it has none, or a marker in its place, may say much.
    markers = {label for label, count in counts.items() if count >= MIN_MARKER_ROWS}
    return ColumnSpec("category", sort_labels({NO_ID, *markers}, title), reading="id")


def _parse_all(counts: Counts, parse: Callable[[Label], Any]) -> dict[Label, Any]:
    # Each value that is not blank, parsed; or nothing, as soon as one does not parse.
    parsed = {}
    for label in itertools.filterfalse(is_blank_label, counts):
        parsed[label] = parse(label)
        if parsed[label] is None:
            return {}
    return parsed


def _warn_of_other_spelling(labels: Sequence[str], counts: Counts, title: str) -> bool:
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
    n_words = np.array([_count_words(label) for label in sample])
    rare = [label for label, count in sample.items() if count <= MAX_RARE_ROWS]
    if n_words.mean() >= MIN_TEXT_WORDS:
        return True
    if len(rare) < MIN_RARE_SHARE * len(sample):
        return False
    if np.mean(n_words > 1) >= 0.3:
        return True
    # Single words are typed answers if the rare ones are misspellings of common ones.
    common = sorted(
        (str(label) for label, count in counts.items() if count > 3 * MAX_RARE_ROWS),
        key=lambda label: (-counts[label], label),
    )
    known, tried = [label[:MAX_LENGTH].lower() for label in common[:50]], rare[:: 1 + len(rare) // 30]
    near = [label.isalpha() and bool(difflib.get_close_matches(label.lower(), known, 1, 0.75)) for label in tried]
    return bool(np.mean(near) >= 0.5)


def _count_words(label: str) -> float:
    return sum(any(map(str.isalpha, chunk)) for chunk in label.split()) + len(_UNSPACED.findall(label)) / 2
