"""`ColumnSpec`: how one input column is encoded as numbers."""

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
    "code",  # a categorical feature of an imported model, whose input is already integer codes
)
READINGS = {  # refinements of a column's kind, each with its description for users
    "": "",
    "parsed": "from text",  # numbers or datetimes that are parsed from strings
    "digits": "may be numbers",  # numeric strings, kept as categories because they may be codes
    "text": "text",
    "id": "nearly all unique, so ignored but for its gaps and common values",
    "unique": "mostly unique",  # categories that seldom repeat, so unseen ones are expected
    "positions": "or a pandas category's position",  # XGBoost's codes
    "hashed": "known by their hashes",  # CatBoost's categories, whose names its models do not keep
}
NO_ID = ""  # the category for a missing value in an id column, to tell it from an unseen id, which becomes NaN
MIN_NEW_ROWS = 10  # a warning about unseen categories needs this many rows with one in a batch
MIN_NEW_SHARE = 0.9  # and they must be this fraction of the batch's non-missing rows


@dataclass(frozen=True)
class ColumnSpec:
    """How one input column is encoded as numbers. The default is a numeric column, used as it is.

    `categories` has the labels in order of their codes. `origin` is subtracted from integers too large for a float64,
    and `zone` is a datetime's time zone. `KINDS_OF_COLUMN` and `READINGS` explain `kind` and `reading`.
    """

    kind: str = "number"  # one of KINDS_OF_COLUMN
    categories: tuple[Label, ...] = ()  # in order of their codes
    origin: int = 0  # subtracted from integers that are too large for a float64 to tell apart
    zone: str | None = None  # of a datetime, as in `TimeColumn`
    reading: str = ""  # one of READINGS

    @property
    def has_categories(self) -> bool:
        """Whether the column's values are encoded as category codes."""
        return self.kind in ("category", "ordinal")

    @property
    def keeps_strings(self) -> bool:
        """Whether the raw strings are kept beside the codes, because derived features or re-encoding need them."""
        return self.reading in ("digits", "text", "id")

    @cached_property
    def codes(self) -> dict[Label | None, int]:
        """Each category's code, by its label or, if that is hashed, by its hash."""
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def missing_code(self) -> float:
        """The encoding of a missing value: NaN, except in an id column, where it is a category."""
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
        """Encode one Python value as `encode` would. Where `encode` would warn or fail, raise `ValueError`."""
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
        """Warn if nearly all rows of `raw` have a category unseen in training. `codes` is `encode(raw)`.

        Columns with a `reading`, such as ids and text, never warn. `title` names the column in the message.
        """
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
        """Convert encoded `values` back to a raw column: the inverse of `encode`."""
        if self.has_categories:
            return LabelColumn(np.nan_to_num(values, nan=-1).astype(np.intp), self.categories, declared=True)
        if self.kind not in ("number", "code"):
            return TimeColumn(values.astype(np.float64), self.kind, self.zone)
        if not self.origin:
            return NumberColumn(values)
        origin = np.array(self.origin)
        return NumberColumn(np.nan_to_num(values).astype(np.int64).astype(origin.dtype) + origin, np.isnan(values))

    def show(self, value: float) -> str:
        """Format the encoded `value` for display, as the category, date or number that it stands for."""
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
        return f"{value:.6g} s" if self.kind == "duration" else f"{value:.6g}"

    @cached_property
    def _rounded_codes(self) -> dict[np.float32, int]:
        return {np.float32(value): code for value, code in self.codes.items() if isinstance(value, float)}

    @cached_property
    def _codes_by_number(self) -> dict[float | None, int]:
        return {parse_number(label): code for code, label in enumerate(self.categories) if not is_blank_label(label)}

    @property
    def _takes_any_string(self) -> bool:
        if self.keeps_strings or self.reading == "hashed":
            return True
        return not self.categories or isinstance(self.categories[-1], str)

    def _code_of(self, value: Label | None) -> float:
        if value is None:
            return self.missing_code
        if self.reading == "hashed":
            return self.codes.get(hash_label(value), np.nan)
        if self.reading == "digits" and isinstance(value, int | float):  # CSV readers may have parsed the digits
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
        # Subtract the origin in 32-bit halves, each of which is exact as a float64.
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
    """Return CatBoost's hash of a category, computed from its text. Booleans are hashed as "1" and "0"."""
    return hash_category(str(int(label) if isinstance(label, bool) else label).encode(errors="surrogatepass"))


def sort_labels(labels: Collection[Label | None], title: str) -> tuple[Label, ...]:
    """Return `labels` in the order of their category codes: sorted numbers, then sorted strings. None is dropped.

    Raise `ValueError`, naming the column by `title`, if there are more than `MAX_CATEGORIES`.
    """
    if len(labels) > limits.MAX_CATEGORIES:
        raise ValueError(f"{title} has {len(labels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}: drop it")
    text = [label for label in labels if isinstance(label, str)]
    return (*sorted(label for label in labels if isinstance(label, int | float)), *sorted(text))


def _contents(raw: RawColumn) -> str:
    return "text" if isinstance(raw, LabelColumn) else f"{raw.kind}s" if isinstance(raw, TimeColumn) else "numbers"
