"""The schema: how each input column is encoded. It is inferred once, saved in the model, and fits any container."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.rows import Communicator
from fastboost._core.threads import run_jobs, threads_for_rows
from fastboost.data.matrix import EncodedRows, Matrix, in_memory, is_sparse, stack, to_dense
from fastboost.data.read.columns import (
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    as_labels,
    is_missing,
)
from fastboost.data.read.strings import means_missing
from fastboost.data.read.tables import RawTable, is_scalar, open_table
from fastboost.data.read.tags import split_tags
from fastboost.data.schema.column import PLAIN, UNSEEN, ColumnSpec, sort_labels
from fastboost.data.schema.matching import spelt_as_text

MAX_BLOCK_ROWS = 10_000  # With more rows, copying a block of columns once more costs more than it saves.
Additions = Mapping[int, tuple[Label, ...]]  # The keys are column indices.


@dataclass(frozen=True, eq=False)
class Schema:
    """The input columns of a model: their names, and the `ColumnSpec` of each, which is `schema[index]`.

    `special` has, by index, the specs of the columns that are not plain numbers. `named` says that the training table's
    column labels were all strings. The columns in `empty` had no value in training, so their type is unknown, and they
    take anything. They include the `ignored` ones, which are never read.

    An imported model may also count as missing a sparse matrix's unstored entries (`absent_is_missing`), or the numbers
    in the closed interval `missing_range`.
    """

    n_columns: int
    names: tuple[str, ...] | None = None
    special: Mapping[int, ColumnSpec] = field(default_factory=dict)
    named: bool = False
    absent_is_missing: bool = False
    missing_range: tuple[float, ...] = ()  # (low, high)
    empty: frozenset[int] = frozenset()
    ignored: frozenset[int] = frozenset()

    @property
    def absent(self) -> float:
        """The value of a sparse matrix's unstored entries: 0, or NaN for an imported model that treats them so."""
        return np.nan if self.absent_is_missing or self._zero_is_missing else 0.0

    @property
    def unmarked(self) -> list[int]:
        """The indices of the columns exempt from `missing_range`, the numbers that an imported model calls missing.

        XGBoost applies that range to category codes too, and LightGBM does not.
        """
        return [] if self.absent_is_missing else list(self.special)

    @property
    def has_foreign_rules(self) -> bool:
        """Whether an imported model's rules apply: some numbers are category codes, or count as missing."""
        return bool(self._coded or self.missing_range)

    @property
    def _zero_is_missing(self) -> bool:
        return bool(self.missing_range) and self.missing_range[0] <= 0 <= self.missing_range[1]

    def __getitem__(self, index: int) -> ColumnSpec:
        return self.special.get(index, PLAIN)

    def name(self, index: int) -> str:
        """Return a column's name, or "x0", "x1" and so on for an array."""
        return self.names[index] if self.names else f"x{index}"

    def n_categories(self) -> dict[int, int]:
        """Return, for each unordered categorical column by its index, the number of codes that a split may list."""
        counts = {index: column.n_listable_codes for index, column in self.special.items() if column.kind == "category"}
        return counts | dict.fromkeys(self._coded, 2**31 - 1)

    @cached_property
    def _coded(self) -> list[int]:
        return [index for index, column in self.special.items() if column.kind == "code"]

    @cached_property
    def vector_columns(self) -> list[int]:
        """The indices of the columns of vectors."""
        return sorted(index for index, column in self.special.items() if column.kind == "vector")

    @cached_property
    def of_codes(self) -> "Schema":
        """The schema that takes each category's code in its place."""
        coded = {
            index: replace(column, categories=tuple(range(len(column.categories))))
            for index, column in self.special.items()
            if column.has_categories and column.reading != "hashed"
        }
        return replace(self, special={**self.special, **coded})

    def open(self, X: Any) -> RawTable:
        """Do as `open_table`, but take a dict for one row if each item is a scalar, a vector or a row's tags."""
        if self.vector_columns and isinstance(X, Mapping):
            specs = {self.name(index): self[index] for index in self.vector_columns}
            lists = {str(name): item for name, item in X.items() if not is_scalar(item)}
            has_scalars = len(lists) < len(X)
            if all(name in specs and _is_one_value(item, specs[name], has_scalars) for name, item in lists.items()):
                return open_table([X])
        return open_table(X)

    def encode(self, table: RawTable, *, is_new: bool = False, n_threads: int = 1) -> EncodedRows:
        """Encode `table` as numbers, with its columns in training order. An array of plain floats is not copied.

        `is_new` marks data other than the training table, and turns on the warnings about its categories.
        """
        order = self._align(table)
        matrix = table.numbers() if order is None and len(self.special) == len(self._coded) else None
        if matrix is None:
            rows = self._encode_columns(table, order or range(self.n_columns), is_new, n_threads)
        else:
            rows = EncodedRows(matrix)
        return replace(rows, matrix=self._by_foreign_rules(in_memory(rows.matrix))) if self.has_foreign_rules else rows

    def _encode_columns(self, table: RawTable, places: Sequence[int], is_new: bool, n_threads: int) -> EncodedRows:
        """Encode the columns that `table` has at `places`. A frame's plain numbers are read together."""
        blocks = table.blocks if is_new and 0 < table.n_rows <= MAX_BLOCK_ROWS else None
        together = [index for index in self._plain if blocks.types[places[index]]] if blocks else []
        apart = sorted(set(range(self.n_columns)).difference(together))
        n_threads = threads_for_rows(table.n_rows, n_threads)
        jobs = [partial(self._encode_column, table, index, places[index], is_new) for index in apart]
        columns = dict(zip(apart, run_jobs(jobs, n_threads), strict=True))
        firsts = [values if values.ndim == 1 else values[:, 0] for values, _, _ in columns.values()]
        if blocks and together:
            numbers = blocks.read([places[index] for index in together])
            others = stack(firsts) if apart else numbers[:, :0]
            matrix = np.empty((table.n_rows, self.n_columns), np.result_type(numbers, others), order="F")
            matrix[:, together], matrix[:, apart] = numbers, others
        else:
            matrix = stack(firsts, n_threads)
        return EncodedRows(
            matrix,
            {index: strings for index, (_, strings, _) in columns.items() if strings is not None},
            {index: offsets for index, (_, _, offsets) in columns.items() if offsets is not None},
            {index: values for index, (values, _, _) in columns.items() if values.ndim == 2},
        )

    @cached_property
    def _plain(self) -> list[int]:
        return [index for index in range(self.n_columns) if index not in self.special and index not in self.ignored]

    def _encode_column(
        self, table: RawTable, index: int, place: int, is_new: bool
    ) -> tuple[np.ndarray, LabelColumn | None, np.ndarray | None]:
        """Return column `index`, which `table` has at `place`: its numbers, and any strings and offsets from UTC."""
        if index in self.ignored:
            return np.full(table.n_rows, np.nan, np.float32), None, None
        column, title, offsets = self[index], table.title(place), None
        try:
            given = table.read(place)
            raw = column.parsed(given, title) if column.offsets else given
            values = column.encode(raw, title, is_new=is_new)
        except UnreadableColumn:
            if index not in self.empty:
                raise
            given = raw = NumberColumn(np.full(table.n_rows, np.nan, np.float32))
            values = raw.values
        if column.offsets:
            own = raw.utc_offsets() if isinstance(raw, TimeColumn) else np.full(table.n_rows, np.nan)
            offsets = column.offsets.own(own, is_text=isinstance(given, LabelColumn))
        return values, as_labels(raw) if column.keeps_strings else None, offsets

    def ignoring(self, ignored: Iterable[int]) -> "Schema":
        """Return the schema that knows nothing of the columns `ignored`, and reads all others."""
        ignored = frozenset(ignored)
        special = {index: column for index, column in self.special.items() if index not in ignored}
        return replace(self, special=special, empty=self.empty | ignored, ignored=ignored)

    def with_categories(self, additions: Additions) -> "Schema":
        """Return the schema in which the categories `additions` follow each column's own."""
        special = dict(self.special)
        for index, labels in additions.items():
            column = replace(self[index], categories=(*self[index].categories, *labels))
            special[index] = replace(column, unseen=len(column.categories)) if self[index].has_unseen_code else column
        return replace(self, special=special)

    def with_unseen_apart(self) -> "Schema":
        """Return the schema in which unseen values get the code after the last, and neither NaN nor a stand-in."""
        special = {
            index: replace(column, unseen=len(column.categories)) if column.has_categories else column
            for index, column in self.special.items()
        }
        return replace(self, special=special)

    def with_unseen_shown(self, matrix: Matrix, X: Any) -> Matrix:
        """Return the encoding `matrix` of the table `X` for display, with no category standing in for an unseen one.

        Such values get the code after the last category's. The matrix is copied only if a column has a stand-in.
        """
        shown = [index for index, each in self.special.items() if each.unseen is not None and not each.has_unseen_code]
        if not shown:
            return matrix
        table, matrix = self.open(X), np.array(to_dense(matrix, self.absent))
        apart, places = self.with_unseen_apart(), self.places_in(table)
        for index in shown:
            matrix[:, index] = apart[index].encode(table.read(places[index]))
        return matrix

    def places_in(self, table: RawTable) -> Sequence[int]:
        """Return the index in `table` of each of the model's columns."""
        return self._align(table) or range(self.n_columns)

    def _by_foreign_rules(self, matrix: Matrix) -> Matrix:
        """Return a copy of `matrix` as an imported model reads it.

        Numbers in `missing_range` become NaN, except in the `unmarked` columns, and category codes are truncated. A
        sparse matrix comes back as CSR, or dense if an unstored 0 is missing as a number but valid as a code.
        """
        if self._coded and self._zero_is_missing and not self.absent_is_missing:
            matrix = to_dense(matrix, 0)
        matrix = matrix.tocsr(copy=True) if is_sparse(matrix) else matrix.copy()
        values, columns = (matrix.data, matrix.indices) if is_sparse(matrix) else (matrix, np.arange(self.n_columns))
        if self.missing_range:
            low, high = np.array(self.missing_range)
            values[(low <= values) & (values <= high) & ~np.isin(columns, self.unmarked)] = np.nan
        np.trunc(values, out=values, where=np.isin(columns, self._coded))
        return matrix

    def _align(self, table: RawTable) -> list[int] | None:
        """Return the index in `table` of each of the model's columns, or None if the columns match by position."""
        names, labels = table.names, list(table.labels or ())
        if self.names and names and names != self.names:
            places = {spelling: place for place, label in enumerate(labels) for spelling in _rivals_spellings(label)}
            places |= {name: place for place, name in enumerate(names)}
            absent = [name for name in self.names if name not in places]
            if not absent:
                return [places[name] for name in self.names]
            if self.names != tuple(map(str, range(self.n_columns))) and labels != list(range(table.n_columns)):
                listed = ", ".join(map(repr, absent[:5])) + (f" and {len(absent) - 5} more" if len(absent) > 5 else "")
                raise ValueError(f"X lacks columns that the model was fitted on: {listed}")
        if table.n_columns != self.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but fastboost is expecting {self.n_columns} features as input"
            )
        return None


def _is_one_value(items: Any, column: ColumnSpec, is_beside_scalars: bool) -> bool:
    """Return whether `items` is one vector or one row's tags, and not a `column` of those and missing values."""
    if column.tags and not is_beside_scalars:
        is_list = isinstance(items, list | tuple | set | frozenset)
        return is_list and all(isinstance(item, str) and len(split_tags(item)) == 1 for item in items)
    return not len(items) or any(is_scalar(item) and not is_missing(item) for item in items)


def _rivals_spellings(label: Any) -> tuple[str, str]:
    """Return a column label as LightGBM stores it, and as XGBoost does."""
    return str(label).replace(" ", "_"), " ".join(map(str, label if isinstance(label, tuple) else [label]))


def find_columns(chosen: Iterable[Any] | None, n_columns: int, names: Sequence[str] | None, option: str) -> list[int]:
    """Return the indices of a table's columns that are `chosen` in an `option`: by names, positions or a mask."""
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


def find_additions(schema: Schema, tables: Iterable[RawTable], comm: Communicator) -> Additions:
    """Return the new categories in all workers' `tables`, in the order of the codes that they are to get.

    Ids and free text get none, and nor do ordered categories, since a new one's place is unknown.
    """
    columns = {
        index: column
        for index, column in schema.special.items()
        if column.kind == "category" and column.reading not in ("id", "text", "hashed") and column.n_codes
    }
    found: dict[int, set[Label]] = defaultdict(set)
    for table in tables if columns else ():
        for index, place in enumerate(schema.places_in(table) if table.n_rows else ()):
            if index in columns:
                with suppress(UnreadableColumn):  # Encoding will raise it again, and name the batch.
                    found[index] |= _new_labels(columns[index], as_labels(table.read(place)))
    everyone, additions = comm.gather(dict(found)), {}
    for index in columns:
        if labels := set[Label]().union(*(each.get(index, ()) for each in everyone)):
            additions[index] = sort_labels(spelt_as_text(dict.fromkeys(labels, 1))[0], f"column {schema.name(index)!r}")
    return additions


def _new_labels(column: ColumnSpec, raw: LabelColumn) -> set[Label]:
    unseen = (label for label in raw.counts() if column.code_of(label) == UNSEEN)
    return {label for label in unseen if not means_missing(label) and not column.is_mistyped(label)}


def categories_as_table(schema: Schema) -> RawTable:
    """Return a table whose categorical columns each hold the categories of `schema` once. The others are empty."""

    def read(index: int) -> RawColumn:
        return LabelColumn(np.arange(len(schema[index].categories)), schema[index].categories)

    return RawTable(1, schema.n_columns, schema.names, read)
