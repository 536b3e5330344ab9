"""Inferring a column's encoding from statistics that merge across batches.

A column of strings is read as the first of these that fits: numbers, times, tags, text, ids, categories.
"""

import difflib
import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from fastboost._core import limits
from fastboost._core.warn import warn
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.read.amounts import Amount, Unit
from fastboost.data.read.columns import (
    TAG_LISTS,
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    VectorColumn,
    as_labels,
    is_blank,
    read_distinct,
)
from fastboost.data.read.spellings import CONVERT_DATES, CONVERT_NUMBERS, MAX_CHOICES, Counts, Notation, Spellings
from fastboost.data.read.strings import (
    MAX_LENGTH,
    MISSING_WORDS,
    fold,
    is_blank_label,
    is_gap,
    means_missing,
    parse_datetime,
    parse_number,
    parse_numbers,
    parse_times,
)
from fastboost.data.read.tags import are_tags, choose_tags
from fastboost.data.read.zones import MixedOffsets, sightings
from fastboost.data.schema.column import PLAIN, ColumnSpec, sort_labels
from fastboost.data.schema.matching import spelt_as_text
from fastboost.warnings import ReadingWarning

MIN_UNIQUE_SHARE = 0.95  # A column with this many distinct values per row holds ids.
MIN_MARKER_ROWS = 10  # In an id column, a value such as "none" stays a category if this many rows have it.
MAX_SAMPLE = 1000  # At most this many distinct values are checked for free text, or for a misreading.
MIN_TEXT_WORDS = 4  # A column whose values have this many words in the mean is text.
MIN_RARE_SHARE = 0.2  # With fewer words, it may be text only if this fraction of its distinct values is rare.
MAX_RARE_ROWS = 3  # A value is rare if at most this many rows have it.
MAX_CATEGORY_LENGTH = 200
MIN_MISREAD_SHARE = 0.9  # A column is misread if this fraction of its rows or values looks like something else.

_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")  # These scripts are written without spaces.
_VECTOR = re.compile(r"[\[({]\s*(?:[-+]?\d++\.?\d*+(?:[eE][-+]?\d++)?[,\s]++){3}")  # Four or more numbers start so.
_TIME = re.compile(
    r"""\d:\d\d  # a time of day
    | (?<!\d) (19|20)\d\d (?!\d|.*\d{3})  # a year, with no serial number after it
    | ^\d\d? ([-/.]\d\d?[-/.] | \W?[A-Za-z]{3}\W?) \d\d$  # a date with a short year
    | ^-?[\d.]+ \s?[,/]\s? -?[\d.]+$  # a pair, such as a month and a year, or coordinates
    """,
    re.VERBOSE,
)

Declared = Literal["category", "text", "tags"]


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """Statistics of one column over consecutive rows. `merge` combines those of adjacent batches.

    `column` is the provisional encoding, without its categories. If `is_blank`, every value was missing, so its type
    says little. The other fields serve one type each:

    - Labels: `counts` has the rows of each, and `has_missing` says that some rows have none. `declared` is what the
      dtype or an option says that they are, and `order` has the categories of an ordered categorical.
    - Integers: `small` is the minimum and maximum of those within ±2**53, which a float64 holds exactly.
    - Datetimes: `zones` has each batch's zone, or "" if it has several, and `offsets` has their `sightings`.

    `needs_labels` says that some batches are numbers and others words, so that all must be counted again as labels.
    """

    column: ColumnSpec
    is_blank: bool = False
    counts: Counter[Label] = field(default_factory=Counter)
    has_missing: bool = False
    declared: Declared | None = None
    order: tuple[Label, ...] = ()
    small: tuple[int, ...] = ()
    zones: frozenset[str] = frozenset()
    offsets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    needs_labels: bool = False

    @classmethod
    def of(
        cls, raw: RawColumn, counted: np.ndarray | None = None, *, is_text: bool = False, is_whole: bool = False
    ) -> "ColumnStats":
        """Collect the statistics of `raw`, one column of one batch. Labels count only in the mask `counted`.

        `is_text` says that the column was declared as text, and `is_whole` that there is no other batch.
        """
        if is_text:
            raw = as_labels(raw)
        blank = is_blank(raw)
        stats = cls(PLAIN, blank, has_missing=blank and (counted is None or bool(counted.any())))
        if isinstance(raw, VectorColumn):
            if raw.width > (limit := limits.MAX_VECTOR_WIDTH):
                raise UnreadableColumn(f"a column has vectors of {raw.width:,} numbers, and the limit is {limit:,}")
            return replace(stats, column=ColumnSpec("vector", width=raw.width)) if raw.width else stats
        if isinstance(raw, TimeColumn):
            stats = replace(stats, column=ColumnSpec(raw.kind, zone=raw.zone if raw.kind == "datetime" else None))
            if not stats.column.zone or (is_whole and raw.offsets is None):
                return stats
            zone = stats.column.zone if raw.offsets is None else ""
            return replace(stats, zones=frozenset([zone]), offsets=sightings(raw.seconds, raw.utc_offsets()))
        if isinstance(raw, NumberColumn):
            origin, small = _survey_integers(raw)
            return replace(stats, column=ColumnSpec(origin=origin), small=small)
        counts, n_rows = raw.counts(counted), len(raw.codes) if counted is None else np.count_nonzero(counted)
        order = tuple(label for label in dict.fromkeys(raw.values) if label is not None) if raw.is_ordered else ()
        declared: Declared | None = "text" if is_text else "category" if raw.declared else None
        declared = "tags" if raw.converted == TAG_LISTS else declared
        return cls(ColumnSpec("category"), blank, counts, bool(counts.total() < n_rows), declared, order)

    def merge(self, later: "ColumnStats") -> "ColumnStats":
        """Return the combined statistics of these rows and the `later` rows. Changes `self.counts` in place."""
        if self.needs_labels or later.needs_labels:
            return replace(self, needs_labels=True)
        if self.is_blank or later.is_blank:
            return replace(self if later.is_blank else later, has_missing=self.has_missing or later.has_missing)
        if self.contents != later.contents:
            return self._merge_with_text(later)
        column = self.column if self.column.origin or self.column.zone else later.column
        ends, (shorter, longer) = sorted(self.small + later.small), sorted([self.order, later.order], key=len)
        is_ordered = shorter and tuple(filter(set(shorter).__contains__, longer)) == shorter
        self.counts.update(later.counts)
        return ColumnStats(
            replace(column, reading=self.column.reading or later.column.reading),
            counts=self.counts,
            declared=self.declared or later.declared,
            order=longer if is_ordered else (),
            small=(*ends[:1], *ends[-1:]),
            has_missing=self.has_missing or later.has_missing,
            zones=self.zones | later.zones,
            offsets=np.union1d(self.offsets, later.offsets),
        )

    @property
    def contents(self) -> str:
        """What the column holds, in words for a message."""
        if self.column.kind == "vector":
            return f"vectors of {self.column.width:,} numbers"
        if self.column.kind == "datetime":
            return "times with a zone" if self.column.zone else "local times"
        return {"category": "categories"}.get(self.column.kind, f"{self.column.kind}s")

    def conclude(self, title: str, spellings: Spellings = Spellings(), notation: Notation = Notation()) -> ColumnSpec:  # noqa: B008
        """Infer the encoding of the column `title`, once all batches are merged and the table's `notation` is known."""
        if len(self.zones) > 1 or "" in self.zones:
            return replace(self.column, zone="UTC", offsets=MixedOffsets.of(self.offsets, title))
        if self.column.kind != "category":
            would_merge = len(set(self.small)) > 1 and any(abs(end - self.column.origin) > 2**53 for end in self.small)
            return replace(self.column, origin=0) if would_merge else self.column
        if self.declared == "text":
            return _read_as_text(_as_text(self.counts, title), self.has_missing, title)
        # A type that lists names or addresses has an order only by accident, and all its levels would be stored.
        if self.order and not (len(self.order) > MAX_SET_SIZE and _seldom_repeat(self.counts)):
            return ColumnSpec("ordinal", self.order, unseen=_stand_in(self.order, self.counts, self.has_missing))
        if self.declared == "category":
            return _read_as_categories(_as_text(self.counts, title), self.has_missing, title)
        spelling = spellings.settle(notation, title)
        column = ColumnSpec.spelt(spelling, spellings.markers) if spelling else None
        if column and column.unit and not _may_be_codes(self.counts, column.unit, spellings):
            return column
        if column and column.style and (column := _with_zone(column, self.counts, title)):
            return column
        if (self.declared or are_tags(self.counts)) and (tags := choose_tags(self.counts)):
            return ColumnSpec("vector", width=len(tags), tags=tags)
        return _read_strings(self.counts, self.has_missing, title, has_numbers=isinstance(spelling, Unit))

    def _merge_with_text(self, later: "ColumnStats") -> "ColumnStats":
        """Merge batches of strings with batches that a CSV reader has typed as numbers or datetimes.

        If all the strings parse as such, that is the column's type. If numbers meet words, the result `needs_labels`.
        """
        text, typed = (self, later) if self.column.kind == "category" else (later, self)
        if text.column.kind == "category" and not text.declared and typed.column.kind in ("number", "datetime"):
            labels = LabelColumn(np.arange(len(text.counts)), list(text.counts))
            is_number = typed.column.kind == "number"
            parsed, failed = parse_numbers(labels) if is_number else parse_times(labels, parse_datetime)
            if not failed:
                merged = typed.merge(ColumnStats.of(parsed))
                return replace(merged, column=replace(merged.column, reading="parsed"))
            if is_number:
                return replace(text, needs_labels=True)
        raise UnreadableColumn(f"it holds {later.contents} here, and {self.contents} in earlier rows: convert one")


def _survey_integers(raw: NumberColumn) -> tuple[int, tuple[int, ...]]:
    """Return the column's first integer beyond ±2**53 (or 0), and the (min, max) of those within that range (or ()).

    The dtype's own minimum and maximum are taken for sentinels, and are never returned as the first.
    """
    if raw.values.dtype.kind not in "iu":
        return 0, ()
    values, extremes = raw.values if raw.missing is None else raw.values[~raw.missing], np.iinfo(raw.values.dtype)
    is_huge = (values > 2**53) | (values < -(2**53))
    huge, small = values[is_huge], values[~is_huge] if is_huge.any() else values
    huge = huge[(huge > extremes.min) & (huge < extremes.max)]
    return int(huge[0]) if len(huge) else 0, (int(small.min()), int(small.max())) if len(small) else ()


def _may_be_codes(counts: Counts, unit: Unit, found: Spellings) -> bool:
    """Return whether plain numbers in strings may be codes: two spell one number, or nothing says why they are text.

    That is so if they are all whole, and have no marker that a CSV reader would have kept, or do have leading zeros.
    """
    numbers, odd = {}, {*found.strays, *(label for label in counts if str(label).strip() in found.markers)}
    for label in itertools.filterfalse(is_gap, counts.keys() - odd):
        if not isinstance(label, str) or (number := parse_number(label)) is None or number != unit.parse(label):
            return False
        if math.isfinite(number):
            numbers[label.strip()] = number
    if len(set(map(repr, numbers.values()))) < len(numbers):
        return True
    has_marker = bool(odd) or any(is_gap(label) and not means_missing(label) for label in counts)
    is_whole = all(number == int(number) for number in numbers.values())
    return is_whole and (not has_marker or any(re.match(r"0\d|\d{16}", text) for text in numbers))


def _with_zone(column: ColumnSpec, counts: Counts, title: str) -> ColumnSpec | None:
    """Return a column of times with the zone that its strings have, or None if only some have an offset from UTC."""
    moments = [moment for moment in map(column.parse, counts) if moment is not None]
    are_local = {getattr(moment, "tzinfo", None) is None for moment in moments}
    if column.kind == "duration" or are_local != {False}:
        return column if len(are_local) == 1 else None
    found = ColumnStats.of(read_distinct(np.arange(len(moments)), moments), is_whole=True).conclude(title)
    return replace(column, zone=found.zone, offsets=found.offsets)


def _read_strings(counts: Counts, has_missing: bool, title: str, *, has_numbers: bool) -> ColumnSpec:
    """Infer the `ColumnSpec` of a column of words or codes, among which a reader may have left numbers or booleans.

    `counts` and `has_missing` are as in `ColumnStats`. `has_numbers` says that the values are all numbers.
    """
    counts = _as_text(counts, title)
    markers = [label for label in counts if fold(str(label)) in MISSING_WORDS]
    if len(markers) == 1 and not has_missing and (means_missing(markers[0]) or markers[0] in ("N/A", "n/a")):
        # pandas would have read this value as missing, and may do so in the next file.
        counts, has_missing = {label: count for label, count in counts.items() if label != markers[0]}, True
    present = sorted(label for label in counts if isinstance(label, str) and not is_blank_label(label))
    sample = {label[:MAX_CATEGORY_LENGTH]: counts[label] for label in present[:: 1 + len(present) // MAX_SAMPLE]}
    looks_like = _warn_if_misread(sample, title) if len(sample) > MAX_CHOICES and not has_numbers else None
    if has_numbers or looks_like == "numbers":
        return replace(_categories(counts, has_missing, title), reading="digits")
    if looks_like in (None, "vectors") and len(present) > MAX_SET_SIZE:  # Vectors are too long to keep as categories.
        if _is_text(sample, counts):
            return _read_as_text(counts, has_missing, title)
        if len(present) >= MIN_UNIQUE_SHARE * sum(counts[label] for label in present):
            # An id says nothing about new rows, but a missing id or a placeholder may be informative.
            common = [label for label in present if counts[label] >= MIN_MARKER_ROWS]
            return ColumnSpec("category", sort_labels(common, title), reading="id", unseen=len(common))
    return _read_as_categories(counts, has_missing, title)


def _read_as_categories(counts: Counts, has_missing: bool, title: str) -> ColumnSpec:
    """Return a categorical `ColumnSpec`, which is marked "unique" if the values seldom repeat."""
    return replace(_categories(counts, has_missing, title), reading="unique" if _seldom_repeat(counts) else "")


def _seldom_repeat(counts: Counts) -> bool:
    return 2 * sum(count == 1 for count in counts.values()) >= sum(counts.values())


def _read_as_text(counts: Counts, has_missing: bool, title: str) -> ColumnSpec:
    """Return the `ColumnSpec` of a free-text column, whose short values, if they repeat, also serve as categories."""
    min_rows = 1 if len(counts) <= MAX_SET_SIZE else 2
    kept = {label: n for label, n in counts.items() if n >= min_rows and len(str(label)) <= MAX_CATEGORY_LENGTH}
    column = replace(_categories(kept, has_missing, title), reading="text")
    return column if len(kept) == len(counts) else replace(column, unseen=len(column.categories))


def _stand_in(categories: Sequence[Label], counts: Counts, has_missing: bool) -> int | None:
    """Return the code that an unseen value gets among few `categories`, none of which is rare enough to stand for it.

    None means NaN, which follows the heavier side of every split. But if the column has missing values, they have
    taught the trees a meaning for NaN, and so the commonest category stands in.
    """
    if not (has_missing and categories):
        return None
    return max(range(len(categories)), key=lambda code: counts.get(categories[code], 0))


def _categories(counts: Counts, has_missing: bool, title: str) -> ColumnSpec:
    """Return the `ColumnSpec` in which each value of `counts` is a category.

    A blank string is missing, as the next reader may make it, unless the column has another kind of missing value.
    Among many categories an unseen one has its own code, and trees treat it as they do the rarest.
    """
    blanks = set(filter(is_blank_label, counts))
    categories = sort_labels(set(counts) if has_missing or len(blanks) > 1 else set(counts) - blanks, title)
    if len(categories) > MAX_SET_SIZE:
        return ColumnSpec("category", categories, unseen=len(categories))
    unseen = _stand_in(categories, counts, has_missing or len(categories) < len(counts))
    return ColumnSpec("category", categories, unseen=unseen)


def _as_text(counts: Counts, title: str) -> Counts:
    """Return `counts` with numbers and booleans merged into the strings that spell them. Warn if one fits several."""
    merged, ambiguous = spelt_as_text(counts)
    if ambiguous:
        value = f"the value {ambiguous[0]!r}"
        problem = f"{value} beside several ways to write it, so its reader has lost the difference in some rows"
        warn(ReadingWarning(f"{title} has {problem}: read the column as text, as with dtype=str"), private=[value])
    return merged


def _warn_if_misread(sample: Mapping[str, int], title: str) -> str | None:
    """Warn if a `sample` of a column's counts has vectors, numbers or times that were not read, and return which."""
    is_number = Amount.of if _are_amounts(list(sample)) else _is_number
    for what, fits, cure in (
        ("vectors", _VECTOR.match, "parse it into lists, or on Dask set dataframe.convert-string to False"),
        ("numbers", is_number, CONVERT_NUMBERS),
        ("times or measurements", _is_time, f"{CONVERT_DATES}, or split it"),
    ):
        found = [label for label in sample if fits(label)]
        n_rows = sum(sample[label] for label in found)
        if max(len(found) / len(sample), n_rows / sum(sample.values())) >= MIN_MISREAD_SHARE and len(found) > 1:
            if what == "numbers" and all(label.strip().isdecimal() for label in found):
                return what  # Whole numbers among other words may well be codes, and lose nothing as those.
            others = (each for each in sample if parse_number(each) is None and not parse_datetime(each))
            example = repr(next(others, found[0])[:MAX_LENGTH])
            problem = f"{title} looks like {what}, but is not read so because of values such as {example}"
            warn(ReadingWarning(f"{problem}: {cure}; or list it in categorical_features"), private=[example])
            return what
    return None


def _is_number(label: str) -> bool:
    """Return whether `label` is a number in any notation, with or without a unit. A seat, such as "12A", is none."""
    amount = None if re.fullmatch(r"\d+[A-Za-z]", label) else Amount.of(label)
    is_amount = amount and not amount.may_be_code and any(amount.value(mark) is not None for mark in ".,")
    return bool(is_amount) or parse_number(label) is not None


def _are_amounts(labels: Sequence[str]) -> bool:
    """Return whether `labels`, such as "Ksh 250890", are amounts in an unknown currency, and not codes.

    The numbers in codes have one width, or else run through most of their range.
    """
    digits = [found[1] for label in labels if (found := re.fullmatch(r"[^\W\d]+\.? (\d{1,18})", label))]
    if len(digits) < MIN_MISREAD_SHARE * len(labels):
        return False
    has_one_width = max(Counter(map(len, digits)).values()) >= MIN_MISREAD_SHARE * len(digits)
    return not has_one_width and max(map(int, digits)) > 100 * len(digits)


def _is_time(label: str) -> bool:
    """Return whether `label` has a part of a time, and no more runs of letters than of digits."""
    return bool(_TIME.search(label)) and len(re.findall(r"[^\W\d_]+", label)) <= len(re.findall(r"\d+", label))


def _is_text(sample: Mapping[str, int], counts: Counts) -> bool:
    """Return whether a column is free text, from the row `counts` of all its distinct values and of a `sample`."""
    n_words = np.array([_count_words(label) for label in sample])
    if n_words.mean() >= MIN_TEXT_WORDS:
        return True
    common_spellings = {fold(str(label)) for label, count in counts.items() if count > MAX_RARE_ROWS}
    rare = [label for label, count in sample.items() if count <= MAX_RARE_ROWS and fold(label) not in common_spellings]
    if len(rare) < MIN_RARE_SHARE * len(sample):
        return False
    if np.mean(n_words > 1) >= 0.3:
        return True
    # Single words count as hand-typed text if the rare values are misspellings of the common ones.
    common = sorted((-count, str(label)) for label, count in counts.items() if count > 3 * MAX_RARE_ROWS)
    known, tried = [label[:MAX_LENGTH].lower() for _, label in common[:50]], rare[:: 1 + len(rare) // 30]
    near = [label.isalpha() and bool(difflib.get_close_matches(label.lower(), known, 1, 0.75)) for label in tried]
    return bool(np.mean(near) >= 0.5)


def _count_words(label: str) -> float:
    return sum(any(map(str.isalpha, chunk)) for chunk in label.split()) + len(_UNSPACED.findall(label)) / 2
