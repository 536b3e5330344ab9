"""How one input column becomes numbers."""

import datetime as dt
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.warn import warn
from fastboost._kernels.predict.requests import hash_category
from fastboost.data.read.columns import (
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    as_labels,
    is_blank,
    is_missing,
    object_seconds,
    read_objects,
)
from fastboost.data.read.strings import is_blank_label, parse_column, parse_datetime, parse_number

KINDS_OF_COLUMN = (
    "number",
    "category",
    "ordinal",  # ordered categories, whose codes the trees split as numbers
    "datetime",
    "duration",
    "code",  # a rival's category, given by its number
)
READINGS = {  # what training found in the column, beyond its kind
    "": "",
    "parsed": "from text",  # numbers or datetimes
    "digits": "may be numbers",  # categories that are numbers as text, but may be codes
    "text": "text",
    "id": "nearly all unique, so ignored but for its gaps and common values",
    "unique": "mostly unique",  # categories, of which new rows will bring new ones
    "positions": "or a pandas category's position",  # XGBoost's codes
    "hashed": "known by their hashes",  # CatBoost's categories, whose names its models do not keep
}
NO_ID = ""  # the category of a missing id, which must differ from an id that is new
MIN_NEW_ROWS = 10  # in a batch, for a warning that nearly all of its categories are new
MIN_NEW_SHARE = 0.9


@dataclass(frozen=True)
class ColumnSpec:
    """How one column is read. The default is a number, taken as it is."""

    kind: str = "number"  # one of KINDS_OF_COLUMN
    categories: tuple[Label, ...] = ()  # in order of their codes
    origin: int = 0  # taken from integers that are too large for a float to tell apart
    zone: str | None = None  # of a datetime, as in `TimeColumn`
    reading: str = ""  # one of READINGS

    @property
    def has_categories(self) -> bool:
        """Whether its values become codes."""
        return self.kind in ("category", "ordinal")

    @property
    def keeps_strings(self) -> bool:
        """Whether its codes leave out something that a derived feature or another schema may want."""
        return self.reading in ("digits", "text", "id")

    @cached_property
    def codes(self) -> dict[Label | None, int]:
        """Each category's code, by its label or, if that is hashed, by its hash."""
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def missing_code(self) -> float:
        """What a missing value becomes."""
        return self.codes.get(NO_ID, math.nan) if self.reading == "id" else math.nan

    def encode(self, raw: RawColumn, title: str = "a column") -> np.ndarray:
        """Return the column as numbers, with NaN for what is missing or unseen. The title is for messages."""
        try:
            if self.has_categories:
                return self._encode_labels(as_labels(raw))
            if self.reading == "positions" and isinstance(raw, LabelColumn) and raw.declared:
                if raw.positions is None:
                    raise UnreadableColumn("its model kept no names of categories: pass their codes, as integers")
                return np.where(raw.positions < 0, np.nan, raw.positions)
            return self._encode_values(self._parsed(raw, title) if isinstance(raw, LabelColumn) else raw)
        except UnreadableColumn as error:
            raise UnreadableColumn(f"{title} cannot be read: {error}") from None

    def encode_item(self, item: Any) -> float:
        """Return what `encode` gives for one Python value. Where that would warn or fail, raise `ValueError`."""
        if is_missing(item):
            return self.missing_code
        if type(item) is str and self.has_categories and self._takes_any_string:
            return self._code_of(item)
        if type(item) is str and not self.has_categories:
            if is_blank_label(item):
                return math.nan
            item = parse_datetime(item) if self.kind == "datetime" else parse_number(item)
            if item is None:
                raise ValueError(f"it is no {self.kind}")
        if self.kind == "datetime" and isinstance(item, dt.datetime) and (item.tzinfo is None) == (self.zone is None):
            return object_seconds(item)
        if self.kind == "number" and not self.origin and isinstance(item, float | np.float32 | np.integer):
            return float(item)
        if isinstance(raw := read_objects([item]), LabelColumn) and not self.has_categories:
            raise ValueError(f"it is no {self.kind}")
        return float(self.encode(raw)[0])

    def warn_if_new(self, raw: RawColumn, codes: np.ndarray, title: str) -> None:
        """Warn if nearly all of a batch's categories are unseen, where that was not to be expected."""
        if not self.has_categories or self.reading or len(codes) < MIN_NEW_ROWS or not self.categories:
            return
        if (n_unknown := np.count_nonzero(np.isnan(codes))) < MIN_NEW_ROWS:
            return
        labels = as_labels(raw)
        new = np.flatnonzero(
            np.isnan(codes) & np.array([*(each is not None for each in labels.values), False])[labels.codes]
        )
        if len(new) >= max(MIN_NEW_ROWS, MIN_NEW_SHARE * (len(new) + len(codes) - n_unknown)):
            warn(
                f"in {title}, {len(new):,} of {len(codes):,} rows have a category that training did not, and count as "
                f"missing: they have {labels.values[labels.codes[new[0]]]!r:.40} where it had "
                f"{self.categories[0]!r:.40}. Check their spelling, or fit again"
            )

    def _parsed(self, raw: LabelColumn, title: str) -> RawColumn:
        parsed, failed = parse_column(raw, self.kind)
        if failed and self.reading != "parsed":
            raise UnreadableColumn(
                f"it holds text such as {failed[0]!r:.40}, but held {self.kind}s in training: convert it"
            )
        if failed:
            warn(f"{title} has values such as {failed[0]!r:.40} that are no {self.kind}s, and count as missing")
        return parsed

    def _encode_values(self, raw: RawColumn) -> np.ndarray:
        if isinstance(raw, NumberColumn) and self.kind in ("number", "code"):
            return self._encode_numbers(raw)
        if isinstance(raw, TimeColumn) and raw.kind == self.kind:
            return self._encode_times(raw)
        if is_blank(raw):
            return np.full(len(as_labels(raw).codes), np.nan, np.float32)
        raise UnreadableColumn(f"it holds {_contents(raw)}, but held {self.kind}s in training: convert it")

    def decode(self, values: np.ndarray) -> RawColumn:
        """Return the reverse of `encode`."""
        if self.has_categories:
            return LabelColumn(np.nan_to_num(values, nan=-1).astype(np.intp), self.categories, declared=True)
        if self.kind not in ("number", "code"):
            return TimeColumn(values.astype(np.float64), self.kind, self.zone)
        if not self.origin:
            return NumberColumn(values)
        origin = np.array(self.origin)
        return NumberColumn(np.nan_to_num(values).astype(np.int64).astype(origin.dtype) + origin, np.isnan(values))

    def show(self, value: float) -> str:
        """Return an encoded value, as a person would write it."""
        if np.isnan(value):
            return "…" if self.keeps_strings else "missing"
        if value == self.missing_code:
            return "missing"
        if self.has_categories:
            return str(self.categories[int(np.clip(value, 0, len(self.categories) - 1))])
        if self.kind == "datetime" and abs(value) < 1e14:
            return str(np.datetime64(round(value), "s")).replace("T", " ") + (" UTC" if self.zone else "")
        if self.origin and abs(value) < np.inf:
            return str(self.origin + math.floor(value))
        return f"{value:.6g}{' s' * (self.kind == 'duration')}"

    @cached_property
    def _rounded_codes(self) -> dict[np.float32, int]:
        return {np.float32(value): code for value, code in self.codes.items() if isinstance(value, float)}

    @cached_property
    def _codes_by_number(self) -> dict[float | None, int]:
        return {parse_number(label): code for code, label in enumerate(self.categories) if not is_blank_label(label)}

    @property
    def _takes_any_string(self) -> bool:
        return self.keeps_strings or self.reading == "hashed" or isinstance(("", *self.categories[-1:])[-1], str)

    def _code_of(self, value: Label | None) -> float:
        if value is None:
            return self.missing_code
        if self.reading == "hashed":
            return self.codes.get(hash_label(value), np.nan)
        if self.reading == "digits" and isinstance(value, int | float):  # a file without a blank is read as numbers
            return self._codes_by_number.get(value, np.nan)
        if isinstance(value, float) and value not in self.codes:  # one side may have been stored as float32
            return self._rounded_codes.get(np.float32(value), np.nan)
        return self.codes.get(value, np.nan)

    def _encode_labels(self, raw: LabelColumn) -> np.ndarray:
        codes = np.array([*map(self._code_of, raw.values), self.missing_code], np.float32)
        is_typed = self.categories and not self.keeps_strings and self.reading != "hashed"
        if is_typed and np.isnan(codes).all() and not is_blank(raw):
            known = {isinstance(self.categories[0], str), isinstance(self.categories[-1], str)}
            example = next(value for value in raw.values if value is not None)
            if isinstance(example, str) not in known:
                raise UnreadableColumn(
                    f"it holds values like {example!r}, but its categories in training were like "
                    f"{self.categories[0]!r}: convert it to their type"
                )
        return codes[raw.codes]

    def _encode_numbers(self, raw: NumberColumn) -> np.ndarray:
        if not self.origin:
            return raw.floats()
        if raw.values.dtype.kind == "f":
            return raw.floats().astype(np.float64) - self.origin
        # In halves, each exact as a float.
        high, low = np.divmod(raw.values.astype(np.uint64 if raw.values.dtype.kind == "u" else np.int64), 2**32)
        shifted = (high - float(self.origin >> 32)) * 2.0**32 + (low - float(self.origin % 2**32))
        return NumberColumn(shifted, raw.missing).floats()

    def _encode_times(self, raw: TimeColumn) -> np.ndarray:
        if "" not in (self.zone, raw.zone) and (self.zone is None) != (raw.zone is None) and not is_blank(raw):
            had, has = ("no time zone", "one") if self.zone is None else (f"the time zone {self.zone}", "none")
            raise UnreadableColumn(f"it had {had} in training, and now has {has}: localise both or neither")
        return raw.seconds


PLAIN = ColumnSpec()


def hash_label(label: Label) -> int:
    """Return the number by which CatBoost knows a category: the hash of its text, in which true is 1."""
    return hash_category(str(int(label) if isinstance(label, bool) else label).encode(errors="surrogatepass"))


def sort_labels(labels: Collection[Label | None], title: str) -> tuple[Label, ...]:
    """Return categories in the order of their codes: numbers, then text."""
    if len(labels) > limits.MAX_CATEGORIES:
        raise ValueError(f"{title} has {len(labels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}: drop it")
    text = [label for label in labels if isinstance(label, str)]
    return (*sorted(label for label in labels if isinstance(label, int | float)), *sorted(text))


def _contents(raw: RawColumn) -> str:
    return "text" if isinstance(raw, LabelColumn) else f"{raw.kind}s" if isinstance(raw, TimeColumn) else "numbers"
