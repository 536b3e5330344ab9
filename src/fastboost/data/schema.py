"""The schema: how each input column becomes numbers. Learned once, kept in the model, the same for any container."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastboost import _limits
from fastboost.data.columns import Label, Labels, Numbers, RawColumn, Times, UnreadableColumn, as_label, read_numbers
from fastboost.data.streamed import Streamed
from fastboost.data.tables import Matrix, Table, float_type, is_sparse, open_table, to_dense


@dataclass(frozen=True)
class Column:
    """How one column is read. The default is a number, taken as it is."""

    kind: str = "number"  # or "category", "datetime", "duration", or "code": a rival's category, given by its number
    categories: tuple[Label, ...] = ()  # in order of their codes
    origin: int = 0  # taken from integers that are too large for a float to tell apart
    zone: str | None = None  # of a datetime, as in `Times`

    @cached_property
    def codes(self) -> dict[Label | None, int]:
        """Each category's code."""
        return {category: code for code, category in enumerate(self.categories)}

    def encode(self, raw: RawColumn) -> np.ndarray:
        """The column as numbers, with NaN for what is missing or unseen."""
        if self.kind == "category":
            return self._encode_labels(as_labels(raw))
        if isinstance(raw, Labels) and not any(isinstance(value, str) for value in raw.values):
            distinct = read_numbers([*raw.values, None])
            raw = Numbers(distinct.values[raw.codes], np.asarray(distinct.missing)[raw.codes])
        if isinstance(raw, Numbers) and self.kind in ("number", "code"):
            return self._encode_numbers(raw)
        if isinstance(raw, Times) and raw.kind == self.kind:
            return self._encode_times(raw)
        if is_blank(raw):
            return np.full(len(as_labels(raw).codes), np.nan, np.float32)
        raise UnreadableColumn(f"it holds {_contents(raw)}, but held {self.kind}s in training: convert it")

    def encode_titled(self, raw: RawColumn, title: str) -> np.ndarray:
        """The same, with that title for the column in an error."""
        try:
            return self.encode(raw)
        except UnreadableColumn as error:
            raise UnreadableColumn(f"{title} cannot be read: {error}") from None

    def decode(self, values: np.ndarray) -> RawColumn:
        """The reverse of `encode`."""
        if self.kind == "category":
            return Labels(np.nan_to_num(values, nan=-1).astype(np.intp), self.categories, declared=True)
        if self.kind not in ("number", "code"):
            return Times(values.astype(np.float64), self.kind, self.zone)
        if not self.origin:
            return Numbers(values)
        origin = np.array(self.origin)
        return Numbers(np.nan_to_num(values).astype(np.int64).astype(origin.dtype) + origin, np.isnan(values))

    def show(self, value: float) -> str:
        """An encoded value, as a person would write it."""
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

    def _encode_labels(self, raw: Labels) -> np.ndarray:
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

    def _encode_numbers(self, raw: Numbers) -> np.ndarray:
        if not self.origin:
            return raw.floats()
        if raw.values.dtype.kind == "f":
            return raw.floats().astype(np.float64) - self.origin
        # In halves, each exact as a float.
        high, low = np.divmod(raw.values.astype(np.uint64 if raw.values.dtype.kind == "u" else np.int64), 2**32)
        shifted = (high - float(self.origin >> 32)) * 2.0**32 + (low - float(self.origin % 2**32))
        return Numbers(shifted, raw.missing).floats()

    def _encode_times(self, raw: Times) -> np.ndarray:
        if "" not in (self.zone, raw.zone) and (self.zone is None) != (raw.zone is None) and not is_blank(raw):
            had, has = ("no time zone", "one") if self.zone is None else (f"the time zone {self.zone}", "none")
            raise UnreadableColumn(f"it had {had} in training, and now has {has}: localise both or neither")
        return raw.seconds


PLAIN = Column()


@dataclass(frozen=True, eq=False)
class Schema:
    """The input columns of a model."""

    n_columns: int
    names: tuple[str, ...] | None = None
    special: Mapping[int, Column] = field(default_factory=dict)  # those that are not plain numbers
    named: bool = False  # the names were strings, and not positions or the like
    absent_is_missing: bool = False  # in a sparse matrix; like the next, a rule that an imported model may bring
    missing_range: tuple[float, ...] = ()  # if given, the least and the greatest number that count as missing

    @property
    def absent(self) -> float:
        """What a sparse matrix's unstored entries stand for."""
        return np.nan if self.absent_is_missing or self._zero_is_missing else 0.0

    @property
    def unmarked(self) -> list[int]:
        """The columns that `missing_range` leaves alone: XGBoost's holds for codes too, and LightGBM's does not."""
        return [] if self.absent_is_missing else list(self.special)

    @property
    def _zero_is_missing(self) -> bool:
        return bool(self.missing_range) and self.missing_range[0] <= 0 <= self.missing_range[1]

    def __getitem__(self, index: int) -> Column:
        return self.special.get(index, PLAIN)

    def name(self, index: int) -> str:
        """A column's name, or "x0", "x1" and so on for an array."""
        return self.names[index] if self.names else f"x{index}"

    def n_categories(self) -> dict[int, int]:
        """The number of levels of each categorical column."""
        counts = {index: len(column.categories) for index, column in self.special.items() if column.kind == "category"}
        return counts | dict.fromkeys(self._coded, 2**31 - 1)

    @cached_property
    def _coded(self) -> list[int]:
        return [index for index, column in self.special.items() if column.kind == "code"]

    def encode(self, table: Table) -> Matrix:
        """The table as one matrix, in the order of training. Plain floats are not copied."""
        order = self._align(table)
        matrix = table.numbers() if order is None and len(self.special) == len(self._coded) else None
        if matrix is None:
            places = range(self.n_columns) if order is None else order
            matrix = stack(
                [self[index].encode_titled(table.read(place), table.title(place)) for index, place in enumerate(places)]
            )
        return self._as_its_source_reads(matrix) if self._coded or self.missing_range else matrix

    def _as_its_source_reads(self, matrix: Matrix) -> Matrix:
        if self._coded and self._zero_is_missing and not self.absent_is_missing:  # yet 0 is a code like any other
            matrix = to_dense(matrix, 0)
        matrix = matrix.tocsr(copy=True) if is_sparse(matrix) else matrix.copy()
        values, columns = (matrix.data, matrix.indices) if is_sparse(matrix) else (matrix, np.arange(self.n_columns))
        if self.missing_range:
            low, high = np.array(self.missing_range)
            values[(low <= values) & (values <= high) & ~np.isin(columns, self.unmarked)] = np.nan
        np.trunc(values, out=values, where=np.isin(columns, self._coded))
        return matrix

    def _align(self, table: Table) -> list[int] | None:
        # Where each of the model's columns is in the table, or None if in the same place.
        names, labels = table.names, list(table.labels or ())
        if self.names and names and names != self.names:
            places = {spelling: place for place, label in enumerate(labels) for spelling in _rivals_spellings(label)}
            places |= {name: place for place, name in enumerate(names)}
            absent = [name for name in self.names if name not in places]
            if not absent:
                return [places[name] for name in self.names]
            if self.names != tuple(map(str, range(self.n_columns))) and labels != list(range(table.n_columns)):
                more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
                raise ValueError(
                    f"X lacks columns that the model was fitted on: {', '.join(map(repr, absent[:5]))}{more}"
                )
        if table.n_columns != self.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but fastboost is expecting {self.n_columns} features as input"
            )
        return None


def recode(matrix: Matrix, own: Schema, other: Schema) -> Matrix:
    """A matrix that one schema encoded, as another would have."""
    if (own.n_columns, own.names, own.special) == (other.n_columns, other.names, other.special):
        return matrix
    if isinstance(matrix, Streamed):
        recoded = matrix.mapped(other.n_columns, lambda _, chunk: recode(chunk, own, other))
        return replace(recoded, kept=list(other.special))
    if not own.special and own.names is None:
        return other.encode(open_table(matrix))
    return other.encode(Table(len(matrix), own.n_columns, own.names, lambda index: own[index].decode(matrix[:, index])))


def sort_labels(labels: set[Label | None], title: str) -> tuple[Label, ...]:
    """Categories in the order of their codes: numbers, then text."""
    if len(labels) > _limits.MAX_CATEGORIES:
        raise ValueError(
            f"{title} has {len(labels):,} categories, and the limit is {_limits.MAX_CATEGORIES:,}: drop it"
        )
    text = [label for label in labels if isinstance(label, str)]
    return (*sorted(label for label in labels if isinstance(label, int | float)), *sorted(text))


def as_labels(raw: RawColumn, *, declared: bool = False) -> Labels:
    """Any column as categories."""
    if isinstance(raw, Labels):
        return Labels(raw.codes, raw.values, raw.declared or declared)
    values, codes = np.unique(raw.seconds if isinstance(raw, Times) else raw.values, return_inverse=True)
    if isinstance(raw, Numbers) and raw.missing is not None:
        codes[raw.missing] = -1
    return Labels(codes, [as_label(value) for value in values.tolist()], declared)


def is_blank(raw: RawColumn) -> bool:
    """Whether every value is missing, so that the column's type says nothing."""
    if isinstance(raw, Labels):
        return not np.array([value is not None for value in raw.values] + [False])[raw.codes].any()
    return bool(np.isnan(raw.seconds if isinstance(raw, Times) else raw.floats()).all())


def stack(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns side by side, as float32 if that loses nothing."""
    narrow = all(float_type(column.dtype, column) is np.float32 for column in columns)
    matrix = np.empty((len(columns[0]), len(columns)), np.float32 if narrow else np.float64, order="F")
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix


def find_columns(chosen: Iterable[Any] | None, n_columns: int, names: Sequence[str] | None, option: str) -> list[int]:
    """The positions of columns that an option gives by name, by position or as a mask."""
    items = [] if chosen is None else list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"{option} is a mask of {len(items)} values, but X has {n_columns} columns")
        return np.flatnonzero(items).tolist()
    places = {name: place for place, name in enumerate(names or ())}
    for item in items:
        if isinstance(item, str) and item not in places:
            reason = "which is not a column of X" if names else "but X has no column names: use positions"
            raise ValueError(f"{option} names {item!r}, {reason}")
        if not isinstance(item, str) and not (isinstance(item, Integral) and 0 <= int(item) < n_columns):
            raise ValueError(f"{option} takes column names, or positions from 0 to {n_columns - 1}; got {item!r}")
    return [places[item] if isinstance(item, str) else int(item) for item in items]


def _rivals_spellings(label: Any) -> tuple[str, str]:
    # How LightGBM stores a column's label, and how XGBoost does.
    return str(label).replace(" ", "_"), " ".join(map(str, label if isinstance(label, tuple) else [label]))


def _contents(raw: RawColumn) -> str:
    return "text" if isinstance(raw, Labels) else f"{raw.kind}s" if isinstance(raw, Times) else "numbers"
