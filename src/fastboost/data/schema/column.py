"""How one input column becomes numbers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastboost._core import limits
from fastboost.data.read.columns import (
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    as_labels,
    is_blank,
    read_numbers,
)


@dataclass(frozen=True)
class ColumnSpec:
    """How one column is read. The default is a number, taken as it is."""

    kind: str = "number"  # or "category", "datetime", "duration", or "code": a rival's category, given by its number
    categories: tuple[Label, ...] = ()  # in order of their codes
    origin: int = 0  # taken from integers that are too large for a float to tell apart
    zone: str | None = None  # of a datetime, as in `TimeColumn`

    @cached_property
    def codes(self) -> dict[Label | None, int]:
        """Each category's code."""
        return {category: code for code, category in enumerate(self.categories)}

    def encode(self, raw: RawColumn) -> np.ndarray:
        """Return the column as numbers, with NaN for what is missing or unseen."""
        if self.kind == "category":
            return self._encode_labels(as_labels(raw))
        if isinstance(raw, LabelColumn) and not any(isinstance(value, str) for value in raw.values):
            distinct = read_numbers([*raw.values, None])
            raw = NumberColumn(distinct.values[raw.codes], np.asarray(distinct.missing)[raw.codes])
        if isinstance(raw, NumberColumn) and self.kind in ("number", "code"):
            return self._encode_numbers(raw)
        if isinstance(raw, TimeColumn) and raw.kind == self.kind:
            return self._encode_times(raw)
        if is_blank(raw):
            return np.full(len(as_labels(raw).codes), np.nan, np.float32)
        raise UnreadableColumn(f"it holds {_contents(raw)}, but held {self.kind}s in training: convert it")

    def encode_titled(self, raw: RawColumn, title: str) -> np.ndarray:
        """Encode the column, and call it by that title in any error."""
        try:
            return self.encode(raw)
        except UnreadableColumn as error:
            raise UnreadableColumn(f"{title} cannot be read: {error}") from None

    def decode(self, values: np.ndarray) -> RawColumn:
        """Return the reverse of `encode`."""
        if self.kind == "category":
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
            return "missing"
        if self.kind == "category":
            return str(self.categories[int(value)])
        if self.kind == "datetime" and abs(value) < 1e14:
            return str(np.datetime64(round(value), "s")).replace("T", " ") + (" UTC" if self.zone else "")
        if self.origin and abs(value) < np.inf:
            return str(self.origin + math.floor(value))
        return f"{value:.6g}{' s' * (self.kind == 'duration')}"

    @cached_property
    def _rounded_codes(self) -> dict[np.float32, int]:
        return {np.float32(value): code for value, code in self.codes.items() if isinstance(value, float)}

    def _code_of(self, value: Label | None) -> float:
        if isinstance(value, float) and value not in self.codes:  # one side may have been stored as float32
            return self._rounded_codes.get(np.float32(value), np.nan)
        return self.codes.get(value, np.nan)

    def _encode_labels(self, raw: LabelColumn) -> np.ndarray:
        codes = np.array([*map(self._code_of, raw.values), np.nan], np.float32)
        if self.categories and np.isnan(codes).all() and not is_blank(raw):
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


def sort_labels(labels: set[Label | None], title: str) -> tuple[Label, ...]:
    """Return categories in the order of their codes: numbers, then text."""
    if len(labels) > limits.MAX_CATEGORIES:
        raise ValueError(f"{title} has {len(labels):,} categories, and the limit is {limits.MAX_CATEGORIES:,}: drop it")
    text = [label for label in labels if isinstance(label, str)]
    return (*sorted(label for label in labels if isinstance(label, int | float)), *sorted(text))


def _contents(raw: RawColumn) -> str:
    return "text" if isinstance(raw, LabelColumn) else f"{raw.kind}s" if isinstance(raw, TimeColumn) else "numbers"
