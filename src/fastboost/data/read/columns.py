"""Reading one column of any container as a raw column of numbers, labels or times, independently of any schema."""

import datetime as dt
import enum
import ipaddress
import pathlib
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress, repeat
from numbers import Real
from operator import attrgetter, sub
from types import NoneType
from typing import Any, Literal

import numpy as np

from fastboost.data.read.zones import iana_key, zone_name, zone_rules

Label = str | int | float | bool
TimeKind = Literal["datetime", "duration"]
_EPOCH = dt.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=dt.UTC)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
_BOOLEANS = {bool, np.bool_}
_FLOATS = {float, np.float64, np.float32, NoneType}
_COLLECTIONS = (list, tuple, np.ndarray, set, frozenset)
TAG_LISTS = "list"  # A `LabelColumn` of lists of strings was `converted` from this.
_NAMED_TYPES = (uuid.UUID, pathlib.PurePath, ipaddress.IPv4Address, ipaddress.IPv6Address)


@dataclass(frozen=True)
class NumberColumn:
    """A column of any real dtype. Floats mark a missing value by NaN, and the other dtypes in `missing`."""

    values: np.ndarray
    missing: np.ndarray | None = None

    def floats(self) -> np.ndarray:
        """Return the values with NaN where `missing` is true. Without that mask, they keep their dtype."""
        return self.values if self.missing is None else np.where(self.missing, np.nan, self.values)


@dataclass(frozen=True)
class LabelColumn:
    """A dictionary-encoded column: `codes` is each row's index into `values`, or -1 if it is missing.

    `values` may have repeats, and may hold None, which also means missing. `declared` says that the dtype or the option
    `categorical_features` marks the column as categorical. If it `is_ordered`, `values` has all its categories in
    order, used or not. `converted` names a type, such as UUID, whose items changed when they became labels. For a
    pandas categorical, `positions` has pandas' own code of each row, or -1.
    """

    codes: np.ndarray
    values: Sequence[Label | None]
    declared: bool = False
    converted: str | None = None
    is_ordered: bool = False
    positions: np.ndarray | None = None

    def take(self, chosen: np.ndarray) -> "LabelColumn":
        """Return the rows at the indices `chosen`, with `values` reduced to those that these rows use."""
        used, codes = np.unique(self.codes[chosen], return_inverse=True)
        return LabelColumn(codes, [None if code < 0 else self.values[code] for code in used.tolist()])

    def counts(self, counted: np.ndarray | None = None) -> Counter[Label]:
        """Return the number of rows with each value that is not missing, among the mask `counted` if it is given."""
        codes, counts = self.codes if counted is None else self.codes[counted], Counter[Label]()
        n_rows = np.bincount(codes + 1, minlength=len(self.values) + 1)[1:]
        for label, count in zip(self.values, n_rows.tolist(), strict=True):
            if count and label is not None:
                counts[label] += count
        return counts

    @classmethod
    def of(cls, codes: np.ndarray, distinct: list[Any], *, declared: bool = False) -> "LabelColumn":
        """Build a column from `codes` into `distinct`, a list of Python objects that are converted to plain labels."""
        if set(map(type, distinct)) == {str}:
            return cls(codes, distinct, declared)
        values = [as_label(item) for item in distinct]
        pairs = zip(distinct, values, strict=True)
        odd = (item for item, value in pairs if not (value is item or value is None or value == item))
        return cls(codes, values, declared, next((type(item).__name__ for item in odd), None))


@dataclass(frozen=True)
class TimeColumn:
    """A column of durations or datetimes, in seconds (since 1970), with NaN for the missing.

    `zone` is the time zone: None for naive local times, and "" if the container cannot tell. If the rows differ in
    their zones, it is "UTC", and `offsets` has each row's offset from UTC in seconds.
    """

    seconds: np.ndarray
    kind: TimeKind
    zone: str | None = None
    offsets: np.ndarray | None = None

    def utc_offsets(self) -> np.ndarray:
        """Return each row's offset from UTC, in seconds. It is NaN where the times have no zone."""
        if self.offsets is not None or not self.zone:
            return np.full(len(self.seconds), np.nan) if self.offsets is None else self.offsets
        changes, offsets = zone_rules(self.zone)
        return offsets[changes.searchsorted(self.seconds, "right")]


@dataclass(frozen=True)
class VectorColumn:
    """A column of numeric vectors, such as embeddings: all `values` end to end, and each row's length: -1 if null."""

    values: np.ndarray
    lengths: np.ndarray

    @property
    def width(self) -> int:
        """The commonest length; 0 if every row is null."""
        return int(np.bincount(self.lengths[self.lengths >= 0], minlength=1).argmax())

    def matrix(self, width: int) -> np.ndarray:
        """Return the vectors as (rows, width) of float32, with NaN for the null ones. Each must have that length."""
        is_present = self.lengths >= 0
        if len(odd := np.flatnonzero(is_present & (self.lengths != width))):
            raise UnreadableColumn(
                f"the vector in row {odd[0]} has {self.lengths[odd[0]]:,} numbers, where {width:,} are expected: give "
                "all one length, and None for a missing one"
            )
        with np.errstate(over="ignore"):
            present = np.require(self.values, np.float32, ["A", "C"]).reshape(np.count_nonzero(is_present), width)
        if is_present.all():
            return present
        matrix = np.full((len(self.lengths), width), np.nan, np.float32)
        matrix[is_present] = present
        return matrix


RawColumn = NumberColumn | LabelColumn | TimeColumn | VectorColumn


class UnreadableColumn(TypeError, ValueError):
    """A column holds something that cannot be a feature."""


def read_array(array: np.ndarray) -> RawColumn:
    """Read a one-dimensional NumPy array, or a two-dimensional one of numbers as a column of vectors."""
    kind, is_masked = array.dtype.kind, isinstance(array, np.ma.MaskedArray)
    if kind in "biuf":
        raw = NumberColumn(np.asarray(array), np.ma.getmaskarray(array) if is_masked else None)
        return VectorColumn(raw.floats().ravel(), np.full(len(array), array.shape[1])) if array.ndim == 2 else raw
    if kind in "Mm" and not is_masked:
        return TimeColumn(_seconds(array), "datetime" if kind == "M" else "duration", "")
    if kind == "c":
        raise UnreadableColumn("Complex data not supported: split it into real and imaginary columns")
    return read_objects(array.tolist())


def read_objects(items: list[Any]) -> RawColumn:
    """Read a list of Python objects, such as a database driver returns."""
    if (types := set(map(type, items))) <= _FLOATS and types - {NoneType}:
        return NumberColumn(np.array(items, np.float64))
    types = {kind for kind in types if kind.__name__ not in _MISSING_TYPES}
    mixes_booleans = not types.isdisjoint(_BOOLEANS) and not types.issubset(_BOOLEANS)
    if all(issubclass(kind, Real | Decimal | np.bool_) and kind is not np.timedelta64 for kind in types):
        return read_numbers(items)
    if any(issubclass(kind, _COLLECTIONS) for kind in types):
        return _read_lists(items)
    keys = items
    if mixes_booleans or any(issubclass(kind, dt.datetime) for kind in types):
        # Python takes True for 1, and one instant for the same whatever its offset.
        keys = [(item, type(item) in _BOOLEANS, getattr(item, "tzinfo", None) and item.utcoffset()) for item in items]
    try:
        codes, distinct = factorise(keys)
    except TypeError:
        raise _unreadable(next(item for item in items if item.__hash__ is None or isinstance(item, tuple))) from None
    return read_distinct(codes, distinct if keys is items else [key[0] for key in distinct])


def factorise(items: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Return each item's index among the distinct items, and those in the order of their first appearance."""
    places: dict[Any, int] = {}
    return np.array([places.setdefault(item, len(places)) for item in items], np.intp), list(places)


def _read_lists(items: list[Any]) -> VectorColumn | LabelColumn:
    """Read lists or arrays of numbers as vectors, or else collections of strings as tags. Some may be missing."""
    if set(map(type, items)) == {np.ndarray} and set(map(attrgetter("ndim", "dtype.kind"), items)) == {(1, "f")}:
        return VectorColumn(np.concatenate(items), np.fromiter(map(len, items), int))
    present = [item for item in items if not is_missing(item)]
    if all(isinstance(item, _COLLECTIONS) and getattr(item, "ndim", 1) == 1 for item in present):
        tags = (tag for item in present for tag in item if not is_missing(tag))
        if isinstance(next(tags, None), str) and all(isinstance(tag, str) for tag in tags):
            joined = [None if is_missing(item) else join_tags(item) for item in items]
            return replace(as_labels(read_objects(joined)), converted=TAG_LISTS)
    return _read_vectors([list(item) if isinstance(item, set | frozenset) and not item else item for item in items])


def join_tags(tags: Iterable[Any]) -> str:
    """Return the one string that stands for a collection of tags."""
    return "|".join(sorted(tag for tag in tags if isinstance(tag, str)))


def _read_vectors(items: list[Any]) -> VectorColumn:
    vectors, lengths = [np.empty(0, np.float32)], np.full(len(items), -1)
    for row, item in enumerate(items):
        if is_missing(item):
            continue
        try:
            vector = np.asarray(item)
        except ValueError:  # It is nested unevenly.
            vector = np.empty(())
        if vector.ndim == 1 and vector.dtype == object:
            numbers = read_objects(list(item))
            vector = numbers.floats() if isinstance(numbers, NumberColumn) else vector
        if vector.ndim != 1 or vector.dtype.kind not in "biuf":
            raise UnreadableColumn(
                f"row {row} holds a {type(item).__name__} that is no vector of numbers, and each argument must be a "
                "string, a time, a number, a list of strings or such a vector: expand the column, or drop it"
            )
        vectors.append(vector)
        lengths[row] = len(vector)
    return VectorColumn(np.concatenate(vectors), lengths)


def read_numbers(items: list[Any]) -> NumberColumn:
    """Read Python numbers and missing values. Whole ones stay integers, which may be too large for a float."""
    values = np.fromiter(items, object, len(items))
    if set(map(type, items)) <= {int, bool, *_FLOATS}:
        missing = (values != values) | np.equal(values, np.array(None))
    else:
        missing = np.array([is_missing(item) for item in items], bool)
    values[missing] = 0
    present = values[~missing].tolist()
    types = set(map(type, present))
    is_whole = items and (types <= {int, bool} or all(map(_is_whole, present)))
    dtypes: list[type] = [np.int64, np.uint64, np.float64] if is_whole else [np.float64]
    for dtype in [np.bool_] if present and types <= _BOOLEANS else dtypes:
        try:
            return NumberColumn(values.astype(dtype), missing if missing.any() else None)
        except OverflowError:
            continue
    raise UnreadableColumn("it holds a number too large for float64: rescale it")


def read_distinct(codes: np.ndarray, distinct: list[Any]) -> RawColumn:
    """Read a dictionary-encoded column as times or labels. `codes` is each row's index into `distinct`, or -1."""
    if (types := set(map(type, distinct)) - {NoneType}) == {str}:
        return LabelColumn(codes, distinct)
    is_standard = types == {dt.datetime}
    is_present = [item is not None for item in distinct] if is_standard else [not is_missing(x) for x in distinct]
    present = list(compress(distinct, is_present))
    kinds = set(map(_time_kind, present[:1] if is_standard else present))
    if not kinds or None in kinds:
        return LabelColumn.of(codes, distinct)
    # Some classes of zone cannot be hashed, and parsing makes a new object of each fixed offset.
    owns = [item.tzinfo for item in present if hasattr(item, "tzinfo")]
    tzinfos = {own if own is None or type(own) is dt.timezone else id(own): own for own in owns}.values()
    zones = {zone and zone_name(zone) for zone in tzinfos}
    if len(kinds) > 1 or (None in zones and len(zones) > 1):
        raise UnreadableColumn("it mixes durations, local times or times with a zone: convert them to one kind")
    seconds = np.full(len(distinct) + 1, np.nan)
    seconds[np.flatnonzero(is_present)] = _standard_seconds(present) if is_standard else [*map(object_seconds, present)]
    kind: TimeKind = "datetime" if "datetime" in kinds else "duration"
    column = TimeColumn(seconds[codes], kind, next(iter(zones), None))
    if len(zones) < 2 and (not column.zone or all(map(iana_key, tzinfos))):
        return column
    # A zone without a key was named after the most similar one, which must give these times their own offsets.
    offsets = np.array([*map(object_offset, distinct), np.nan])[codes]
    is_right = len(zones) < 2 and np.all((column.utc_offsets() == offsets) | np.isnan(offsets))
    return column if is_right else TimeColumn(column.seconds, kind, "UTC", offsets)


def as_label(item: Any) -> Label | None:
    """Return the plain value by which a category is matched and saved; None if it is missing."""
    if type(item) is str:
        return item
    if is_missing(item):
        return None
    if isinstance(item, enum.Enum):
        return as_label(item.value)
    if isinstance(item, bool | np.bool_):
        return bool(item)
    if _time_kind(item):
        return object_seconds(item)
    if isinstance(item, Real | Decimal):
        number: Any = item
        return int(number) if abs(number) < np.inf and int(number) == number else float(number)
    if isinstance(item, bytes | memoryview):
        return bytes(item).decode(errors="backslashreplace")
    if isinstance(item, (str, *_NAMED_TYPES)) or type(item).__name__ == "Interval":
        return str(item)
    raise _unreadable(item)


def _unreadable(item: Any) -> UnreadableColumn:
    rule = "each argument must be a string, a time or a number"
    return UnreadableColumn(f"it holds a {type(item).__name__}, and {rule}: expand the column, or drop it")


def is_missing(item: Any) -> bool:
    """Return whether `item` is a missing value: None, NaN, NaT, pandas' NA or a masked element."""
    if type(item).__name__ in _MISSING_TYPES:
        return True
    if isinstance(item, Decimal):
        return item.is_nan()
    return isinstance(item, float | np.floating | np.datetime64 | np.timedelta64) and bool(item != item)


def _is_whole(item: Any) -> bool:
    if isinstance(item, Decimal):
        return -(2**64) < item < 2**64 and item == int(item)
    return isinstance(item, int | np.integer)


def _time_kind(item: Any) -> TimeKind | None:
    if isinstance(item, dt.date | np.datetime64) or type(item).__name__ == "Period":
        return "datetime"
    return "duration" if isinstance(item, dt.timedelta | dt.time | np.timedelta64) else None


def object_offset(item: Any) -> float:
    """Return a datetime's offset from UTC in seconds, or NaN if it has none or is anything else."""
    offset = item.utcoffset() if isinstance(item, dt.datetime) and item.tzinfo else None
    return np.nan if offset is None else offset.total_seconds()


def object_seconds(item: Any) -> float:
    """Return a duration in seconds, or a date or datetime in seconds since 1970."""
    if type(item).__name__ == "Period":
        item = item.start_time
    if type(item).__name__ == "Timestamp" and 1700 < item.year < 2200:  # `_seconds` gives the same, far slower.
        whole, rest = divmod(item.value, 10**9)
        return whole + rest / 1e9
    if hasattr(item, "to_numpy"):  # pandas' own types keep nanoseconds.
        item = item.to_numpy()
    if isinstance(item, np.generic):
        return float(_seconds(np.array([item]))[0])
    if isinstance(item, dt.time):
        item = dt.datetime.combine(_EPOCH, item.replace(tzinfo=None))
    if isinstance(item, dt.datetime):
        return datetime_seconds(item)
    if isinstance(item, dt.date):
        item = item - _EPOCH.date()
    return item.days * 86400 + item.seconds + item.microseconds / 1e6


def datetime_seconds(item: dt.datetime) -> float:
    """Return a standard datetime in seconds since 1970: in UTC if it has a zone, and else by its own clock."""
    since = item - (_EPOCH if item.tzinfo is None else _EPOCH_IN_UTC)
    return since.days * 86400 + since.seconds + since.microseconds / 1e6


def _standard_seconds(items: list[dt.datetime]) -> np.ndarray:
    """Return `datetime_seconds` of each of `items`, of which all or none have a zone."""
    spans = list(map(sub, items, repeat(_EPOCH if items[0].tzinfo is None else _EPOCH_IN_UTC)))
    days, seconds, micro = (
        np.fromiter(map(attrgetter(name), spans), "i8") for name in ("days", "seconds", "microseconds")
    )
    return days * 86400 + seconds + micro / 1e6


def _seconds(times: np.ndarray) -> np.ndarray:
    """Convert datetime64 or timedelta64 values to float seconds, with NaN for NaT.

    Whole seconds and the fraction are converted separately, so that an instant gives the same float in every unit.
    """
    second = np.timedelta64(1, "s")
    whole = times.astype(f"{times.dtype.kind}8[s]")
    fraction = (times - whole) / second if np.datetime_data(times.dtype)[0] not in "YM" else 0.0
    return np.where(np.isnat(times), np.nan, whole.view(np.int64) + fraction)


def as_labels(raw: RawColumn, *, declared: bool = False) -> LabelColumn:
    """Return any raw column as a `LabelColumn`, with a category for each distinct value."""
    if isinstance(raw, VectorColumn):
        if len(raw.values):
            raise UnreadableColumn("it holds vectors, which cannot be categories or labels")
        return LabelColumn(raw.lengths, [""] if np.any(raw.lengths == 0) else [])
    if isinstance(raw, LabelColumn):
        return LabelColumn(raw.codes, raw.values, raw.declared or declared)
    values, codes = np.unique(raw.seconds if isinstance(raw, TimeColumn) else raw.values, return_inverse=True)
    if isinstance(raw, NumberColumn) and raw.missing is not None:
        codes[raw.missing] = -1
    return LabelColumn(codes, [as_label(value) for value in values.tolist()], declared)


def is_blank(raw: RawColumn) -> bool:
    """Return whether every value is missing, in which case the column's type carries no information."""
    if isinstance(raw, VectorColumn):
        return bool(np.all(raw.lengths <= 0))
    if isinstance(raw, LabelColumn):
        return not np.array([value is not None for value in raw.values] + [False])[raw.codes].any()
    return bool(np.isnan(raw.seconds if isinstance(raw, TimeColumn) else raw.floats()).all())


def join_columns(parts: Sequence[RawColumn]) -> RawColumn:
    """Concatenate the `parts` of one column: as numbers or as times if all parts are such, and else as labels."""
    if len(parts) == 1:
        return parts[0]
    numbers = [part for part in parts if isinstance(part, NumberColumn)]
    if len(numbers) == len(parts):
        return NumberColumn(np.concatenate([part.floats() for part in numbers] or [np.empty(0, bool)]))
    times = [part for part in parts if isinstance(part, TimeColumn)]
    if len(times) == len(parts):
        return TimeColumn(np.concatenate([part.seconds for part in times]), times[0].kind, "")
    converted = next((part.converted for part in parts if isinstance(part, LabelColumn) and part.converted), None)
    places: dict[Any, int] = {}
    codes = [
        np.array([*(places.setdefault(value, len(places)) for value in part.values), -1], np.int32)[part.codes]
        for part in map(as_labels, parts)
    ]
    return LabelColumn(np.concatenate(codes), list(places), converted=converted)
