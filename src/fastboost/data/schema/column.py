"""`ColumnSpec`: how one input column is encoded as numbers."""

import datetime as dt
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product, repeat
from typing import Any, Literal

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.warn import warn
from fastboost._core.wording import format_number
from fastboost._kernels.predict.features import hash_category
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.read import strings
from fastboost.data.read.amounts import Unit
from fastboost.data.read.columns import (
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    VectorColumn,
    as_label,
    as_labels,
    datetime_seconds,
    is_blank,
    is_missing,
    object_seconds,
    read_objects,
)
from fastboost.data.read.dates import TimeStyle
from fastboost.data.read.serials import SERIALS
from fastboost.data.read.spellings import CONVERT_DATES, CONVERT_NUMBERS, Spelling, other_spellings
from fastboost.data.read.tags import encode_tags
from fastboost.data.read.zones import MixedOffsets
from fastboost.data.schema import matching
from fastboost.warnings import ReadingWarning

ColumnKind = Literal[
    "number",
    "category",
    "ordinal",  # The categories are ordered, and the trees split their codes as numbers.
    "datetime",
    "duration",
    "vector",  # The matrix holds the first of its `width` numbers, and derived features hold them all.
    "code",  # An imported model's categorical feature takes integer codes as its input.
]
Reading = Literal[  # A reading refines a column's kind.
    "",
    "parsed",  # Numbers or datetimes are parsed from strings.
    "digits",  # Numeric strings are kept as categories, because they may be codes.
    "text",
    "id",  # Nearly all values are unique, so only the common ones are categories.
    "unique",  # The categories seldom repeat, so unseen ones are expected.
    "positions",  # XGBoost takes a pandas category's position as its code.
    "hashed",  # CatBoost keeps the hashes of its categories, and not their names.
]
_TIME_PARSERS = {"datetime": strings.parse_datetime, "duration": strings.parse_time_of_day}
_CONTENTS = {NumberColumn: "numbers", LabelColumn: "text", VectorColumn: "vectors"}
UNSEEN_LABEL = "(unseen)"  # Tables and plots show the code of unseen values like this.
UNSEEN = -1  # This marks a value that matches no category, until it gets the column's `unseen` code.


@dataclass(frozen=True)
class ColumnSpec:
    """How one input column is encoded as numbers. The default is a numeric column, used as it is.

    `categories` has the labels in order of their codes. `origin` is subtracted from integers too large for a float64,
    and `zone` is a datetime's time zone, as in `TimeColumn`. `width` is the length of a vector. If it has `tags`, it
    has a 1 for each of those that a row has, and a 0 for the others.

    `unseen` is the code of a value that matches no category: one past the last category's, or that of a category which
    stands in for it, or None for NaN. `missing` is the same for a missing value. `offsets` is set for datetimes that
    had several offsets from UTC in training. `unit` is how strings spell the column's numbers, `style` how they spell
    its times, and `markers` are its own words for a missing one. `serial` names the form in which numbers are dates.
    """

    kind: ColumnKind = "number"
    categories: tuple[Label, ...] = ()
    origin: int = 0
    zone: str | None = None
    reading: Reading = ""
    unseen: int | None = None
    unit: Unit | None = None
    offsets: MixedOffsets | None = None
    width: int = 0
    missing: int | None = None
    style: TimeStyle | None = None
    markers: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    serial: str = ""

    @classmethod
    def spelt(cls, spelling: Spelling, markers: tuple[str, ...] = ()) -> "ColumnSpec":
        """Return the encoding of strings that have `spelling`."""
        if isinstance(spelling, Unit):
            return cls(reading="parsed", unit=spelling, markers=markers)
        kind: ColumnKind = "duration" if spelling.order in ("hm", "ms") else "datetime"
        return cls(kind, reading="parsed", style=spelling, markers=markers)

    @property
    def has_categories(self) -> bool:
        """Whether the column's values are encoded as category codes."""
        return self.kind in ("category", "ordinal")

    @property
    def keeps_strings(self) -> bool:
        """Whether the raw strings are kept beside the codes, because derived features or re-encoding need them."""
        return self.reading in ("digits", "text", "id")

    @property
    def has_unseen_code(self) -> bool:
        """Whether unseen values have a code of their own, which is one past the last category's."""
        return self.unseen == len(self.categories)

    @property
    def has_many_levels(self) -> bool:
        """Whether training had so many unordered values that one may name a row, although few may be categories."""
        return self.kind == "category" and (self.has_unseen_code or len(self.categories) > MAX_SET_SIZE)

    @property
    def n_codes(self) -> int:
        """The number of codes that encoding may give: one for each category, and perhaps one for unseen values."""
        return len(self.categories) + self.has_unseen_code

    @property
    def n_listable_codes(self) -> int:
        """The number of codes that a split may list. Among many, unseen values go with the rarest, which none lists."""
        return self.n_codes if len(self.categories) <= MAX_SET_SIZE else len(self.categories)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The label of each code: the categories, and then `UNSEEN_LABEL` if unseen values have a code of their own."""
        return (*self.categories, UNSEEN_LABEL) if self.has_unseen_code else self.categories

    @cached_property
    def matcher(self) -> matching.CategoryMatcher:
        """Finds the category that a value stands for."""
        return matching.CategoryMatcher(self.categories)

    @property
    def codes(self) -> dict[Label | None, int]:
        """Each category's code, by its exact label or, if that is hashed, by its hash."""
        return self.matcher.codes

    @cached_property
    def missing_code(self) -> float:
        """The encoding of a missing value."""
        return math.nan if self.missing is None else self.missing

    @cached_property
    def unseen_code(self) -> float:
        """The encoding of a value that matches no category."""
        return math.nan if self.unseen is None else self.unseen

    def encode(self, raw: RawColumn, title: str = "a column", *, is_new: bool = False) -> np.ndarray:
        """Return the column as numbers, with NaN for what is missing. `title` names it in messages.

        Vectors give (rows, width). `is_new` says that these are not the training rows, and turns on the warnings
        about their categories.
        """
        try:
            if self.has_categories:
                return self._encode_labels(as_labels(raw), title, is_new)
            if self.reading == "positions" and isinstance(raw, LabelColumn) and raw.declared:
                if raw.positions is None:
                    raise UnreadableColumn("its model kept no names of categories: pass their codes, as integers")
                return np.where(raw.positions < 0, np.nan, raw.positions)
            if self.tags:
                flags = encode_tags(as_labels(raw), self.tags)
                if is_new:
                    matching.warn_if_no_tags(self, as_labels(raw), flags, title)
                return flags
            return self._encode_values(raw if self.kind == "vector" else self.parsed(raw, title))
        except UnreadableColumn as error:
            raise UnreadableColumn(f"{title} cannot be read: {error}") from None

    def encode_item(self, item: Any) -> float:
        """Encode one Python value as `encode` would. Where `encode` would warn or fail, raise `ValueError`."""
        if type(item) is str and not self.has_categories:
            text, item = item, self.parse(item)
            if item is None and not self._is_gap(text):
                raise ValueError(f"it is no {self.kind}")
        elif self.has_categories:
            if isinstance(label := as_label(item), int) and abs(label) > 1e300:
                raise ValueError("it may be too large for a float")
            code = self.code_of(label)
            if label is not None and (self.is_ambiguous(label) or (code == UNSEEN and self.is_mistyped(label))):
                raise ValueError("it needs a warning")
            return self.unseen_code if code == UNSEEN else code
        if is_missing(item):
            return math.nan
        if self.kind == "datetime" and isinstance(item, dt.datetime) and (item.tzinfo is None) == (self.zone is None):
            return datetime_seconds(item) if type(item) is dt.datetime else object_seconds(item)
        if self.kind == "duration" and type(item) is dt.timedelta:
            return object_seconds(item)
        if self.kind == "number" and not self.origin and isinstance(item, float | np.float32 | np.integer):
            return float(item)
        if isinstance(raw := read_objects([item]), LabelColumn):
            raise ValueError(f"it is no {self.kind}")
        return float(self.encode(raw)[0])

    def parsed(self, raw: RawColumn, title: str) -> RawColumn:
        """Return `raw` with its strings, if it has any, parsed as this column's numbers or times.

        A string that does not parse is missing, with a warning, if the column was text in training. Otherwise it is an
        error, and so is one with the other decimal mark or order of day and month, which other rows may hide.
        """
        if not isinstance(raw, LabelColumn):
            return raw
        is_time = self.kind in _TIME_PARSERS
        parsed, failed = (strings.parse_times if is_time else strings.parse_numbers)(raw, self.parse)
        if not (failed := [label for label in failed if not self._is_gap(label)]):
            return parsed
        example, cure = f"{failed[0]!r:.40}", CONVERT_DATES if is_time else CONVERT_NUMBERS
        if self.reading != "parsed":
            raise UnreadableColumn(f"it holds text such as {example}, but held {self.kind}s in training: {cure}")
        for label, other in product(failed, other_spellings(self.unit or self.style)):
            if other.parse(label) is not None:
                raise UnreadableColumn(f"it has {label!r:.40}, and training wrote its {self.kind}s otherwise: {cure}")
        what = f"clear amounts in {self.unit}" if self.unit and str(self.unit) else f"{self.kind}s"
        message = f"{title} has values such as {example} that are no {what}, and count as missing"
        warn(ReadingWarning(message), private=[example])
        return parsed

    def parse(self, label: Label) -> Any:
        """Return the number or time that `label` spells in this column, or None."""
        if self.markers and str(label).strip() in self.markers:
            return None
        if self.serial and (number := strings.parse_number(label)) is not None:
            with suppress(ValueError, OverflowError):
                return dt.datetime(1970, 1, 1) + dt.timedelta(0, float(SERIALS[self.serial].read(np.array(number))))
        if (spelling := self.unit or self.style) and (value := spelling.parse(label)) is not None:
            return value
        if self.kind in _TIME_PARSERS:
            return _TIME_PARSERS[self.kind](label)
        if self.unit:
            return strings.TRUTH_WORDS.get(strings.fold(str(label)))
        return strings.parse_number(label, words=self.kind == "number")

    def _is_gap(self, label: Label) -> bool:
        return strings.is_gap(label) or str(label).strip() in self.markers

    def _encode_values(self, raw: RawColumn) -> np.ndarray:
        if isinstance(raw, NumberColumn) and self.kind in ("number", "code"):
            return self._encode_numbers(raw)
        if isinstance(raw, NumberColumn) and self.serial:
            return SERIALS[self.serial].read(raw.floats())
        if isinstance(raw, TimeColumn) and raw.kind == self.kind:
            if "" not in (self.zone, raw.zone) and (self.zone is None) != (raw.zone is None) and not is_blank(raw):
                had, has = ("no time zone", "one") if self.zone is None else (f"the time zone {self.zone}", "none")
                raise UnreadableColumn(f"it had {had} in training, and now has {has}: localise both or neither")
            return raw.seconds
        if isinstance(raw, VectorColumn) and self.width:
            return raw.matrix(self.width)
        if is_blank(raw):
            n_rows = len(as_labels(raw).codes)
            return np.full((n_rows, self.width) if self.width else n_rows, np.nan, np.float32)
        holds = f"{raw.kind}s" if isinstance(raw, TimeColumn) else _CONTENTS[type(raw)]
        held = f"vectors of {self.width:,} numbers" if self.width else f"{self.kind}s"
        raise UnreadableColumn(f"it holds {holds}, but held {held} in training: convert it")

    def decode(self, values: np.ndarray) -> RawColumn:
        """Convert encoded `values` back to a raw column: the inverse of `encode`."""
        if self.has_categories:
            return LabelColumn(np.nan_to_num(values, nan=-1).astype(np.intp), self.labels, declared=True)
        if self.kind == "datetime" or self.kind == "duration":
            return TimeColumn(values.astype(np.float64), self.kind, self.zone)
        if not self.origin:
            return NumberColumn(values)
        origin = np.array(self.origin)
        return NumberColumn(np.nan_to_num(values).astype(np.int64).astype(origin.dtype) + origin, np.isnan(values))

    def show(self, value: float) -> str:
        """Format the encoded `value` for display, as the category, date or number that it stands for."""
        if np.isnan(value):
            return "…" if self.keeps_strings and not self.has_unseen_code else "missing"
        if self.kind == "vector":
            return "…" if self.tags else f"[{format_number(value, 3)}, …]"
        if value == self.missing_code:
            return "missing"
        if self.has_categories and self.unseen is not None and value == len(self.categories):
            return UNSEEN_LABEL
        if self.has_categories:
            return str(self.categories[int(np.clip(value, 0, len(self.categories) - 1))])
        if self.kind == "datetime" and abs(value) < 1e14:
            return str(np.datetime64(round(value), "s")).replace("T", " ") + (" UTC" if self.zone else "")
        if self.origin and abs(value) < np.inf:
            return str(self.origin + math.floor(value))
        return format_number(value, 6) + " s" * (self.kind == "duration")

    def code_of(self, label: Label | None, *, exactly: bool = True) -> float:
        """Return the code of `label`, or `missing_code`, or `UNSEEN`. Without `exactly`, no exact match is tried."""
        if label is None:
            return self.missing_code
        if self.reading == "hashed":  # CatBoost hashes a category's text, and a boolean as "1" or "0".
            text = str(int(label) if isinstance(label, bool) else label)
            return self.codes.get(hash_category(text.encode(errors="surrogatepass")), UNSEEN)
        code = self.codes.get(label) if exactly else None
        code = self.matcher.find_loosely(label) if code is None else code
        if code is not None:
            return code
        # pandas would have read such a word as missing. Where unseen values are NaN, there is no need to look.
        is_gap = self.unseen is not None and strings.fold(str(label)) in strings.MISSING_WORDS
        return self.missing_code if is_gap else UNSEEN

    def is_ambiguous(self, label: Label) -> bool:
        """Return whether `label` is a number or a boolean that may stand for several of the categories."""
        if isinstance(label, str) or label in self.codes or self.reading == "hashed":
            return False
        return len(self.matcher.candidates(label)) > 1

    def is_mistyped(self, label: Label) -> bool:
        """Return whether `label` is a number where the categories are all words, or the reverse."""
        if self.matcher.has_type_of(label) or not self.categories:
            return False
        return not (self.keeps_strings or self.reading == "hashed" or strings.is_blank_label(label))

    def _encode_labels(self, raw: LabelColumn, title: str, is_new: bool) -> np.ndarray:
        codes = np.array([*map(self.codes.get, raw.values, repeat(UNSEEN)), self.missing_code], np.float32)
        is_hashed = self.reading == "hashed"
        others = range(len(raw.values)) if is_hashed else self._may_match(raw.values, np.flatnonzero(codes == UNSEEN))
        for index in others:
            codes[index] = self.code_of(raw.values[index])
        is_unseen = codes == UNSEEN
        if is_new and others:
            matching.warn_if_ambiguous(self, raw, title)
        if is_new and is_unseen.any():
            matching.warn_if_unseen(self, raw, is_unseen, title)
        codes[is_unseen] = self.unseen_code
        return codes[raw.codes]

    def _may_match(self, labels: Sequence[Label | None], indices: np.ndarray) -> list[int]:
        """Return those `indices` of `labels`, which are no categories, for which `code_of` may find a code."""
        if not len(indices) or self.matcher.by_number:
            return indices.tolist()
        known = self.matcher.by_text
        return [
            index
            for index in indices.tolist()
            if type(label := labels[index]) is not str
            or not label.isascii()
            or (folded := label.strip(strings.SPACES).lower()) in known
            or folded in strings.MISSING_WORDS
        ]

    def _encode_numbers(self, raw: NumberColumn) -> np.ndarray:
        if not self.origin:
            return raw.floats()
        if raw.values.dtype.kind == "f":
            return raw.floats().astype(np.float64) - self.origin
        # Subtract the origin in 32-bit halves, each of which is exact as a float64.
        high, low = np.divmod(raw.values.astype(np.uint64 if raw.values.dtype.kind == "u" else np.int64), 2**32)
        shifted = (high - float(self.origin >> 32)) * 2.0**32 + (low - float(self.origin % 2**32))
        return NumberColumn(shifted, raw.missing).floats()


PLAIN = ColumnSpec()


def sort_labels(labels: Collection[Label | None], title: str) -> tuple[Label, ...]:
    """Return `labels` in the order of their category codes: sorted numbers, then sorted strings. None is dropped.

    Raise `ValueError`, naming the column by `title`, if there are more than `MAX_CATEGORIES`.
    """
    if len(labels) > limits.MAX_CATEGORIES:
        raise ValueError(f"{title} has {len(labels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}: drop it")
    text = [label for label in labels if isinstance(label, str)]
    return (*sorted(label for label in labels if isinstance(label, int | float)), *sorted(text))
