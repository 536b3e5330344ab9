"""The schema: how each input column is encoded. It is inferred once, saved in the model, and fits any container."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.threads import run_jobs, threads_for_rows
from fastboost.data.encoded import EncodedRows
from fastboost.data.matrix import (
    AnyMatrix,
    Matrix,
    StreamedMatrix,
    chunks,
    column_of,
    in_memory,
    is_sparse,
    stack,
    to_dense,
)
from fastboost.data.read.columns import (
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    as_labels,
    is_missing,
    join_columns,
    read_array,
)
from fastboost.data.read.tables import RawTable, is_scalar, open_table
from fastboost.data.schema.column import PLAIN, ColumnSpec


@dataclass(frozen=True, eq=False)
class Schema:
    """The input columns of a model: their names, and the `ColumnSpec` of each, which is `schema[index]`.

    `special` has the specs of the columns that are not plain numbers. `named` says that the training table's column
    labels were all strings. An imported model may also count as missing a sparse matrix's unstored entries
    (`absent_is_missing`), or the numbers in the closed interval `missing_range`. The columns in `empty` had no value in
    training, so their type is unknown, and they take anything.
    """

    n_columns: int
    names: tuple[str, ...] | None = None
    special: Mapping[int, ColumnSpec] = field(default_factory=dict)  # by index, the columns that are not plain numbers
    named: bool = False  # the training table's column labels were all strings
    absent_is_missing: bool = False  # for imported models: a sparse matrix's unstored entries are missing, not 0
    missing_range: tuple[float, ...] = ()  # for imported models: numbers in this closed (low, high) range are missing
    empty: frozenset[int] = frozenset()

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

    def open(self, X: Any) -> RawTable:
        """Do as `open_table`, but take a dict for one row if its lists are single vectors, and the rest are scalars."""
        if self.vector_columns and isinstance(X, Mapping):
            names = set(map(self.name, self.vector_columns))
            if all(is_scalar(item) or (str(name) in names and _is_one_vector(item)) for name, item in X.items()):
                return open_table([X])
        return open_table(X)

    def encode(self, table: RawTable, *, is_new: bool = False, n_threads: int = 1) -> EncodedRows:
        """Encode `table` as numbers, with its columns in training order. An array of plain floats is not copied.

        `is_new` marks data other than the training table, and turns on the warnings about its categories.
        """
        order, strings, offsets, vectors = self._align(table), {}, {}, {}
        matrix = table.numbers() if order is None and len(self.special) == len(self._coded) else None
        if matrix is None:
            places, n_threads = order or range(self.n_columns), threads_for_rows(table.n_rows, n_threads)
            jobs = [partial(self._encode_column, table, index, place, is_new) for index, place in enumerate(places)]
            columns = run_jobs(jobs, n_threads)
            vectors = {index: values for index, (values, _, _) in enumerate(columns) if values.ndim == 2}
            matrix = stack([values if values.ndim == 1 else values[:, 0] for values, _, _ in columns], n_threads)
            strings = {index: own for index, (_, own, _) in enumerate(columns) if own is not None}
            offsets = {index: own for index, (_, _, own) in enumerate(columns) if own is not None}
        matrix = self._apply_foreign_rules(matrix) if self.has_foreign_rules else matrix
        return EncodedRows(matrix, strings, offsets, vectors)

    def _encode_column(
        self, table: RawTable, index: int, place: int, is_new: bool
    ) -> tuple[np.ndarray, LabelColumn | None, np.ndarray | None]:
        """Return column `index`, which `table` has at `place`: its numbers, and any strings and offsets from UTC."""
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

    def with_unseen_apart(self) -> "Schema":
        """Return the schema in which unseen values are neither gaps nor stand-ins, but get the code after the last."""
        special = {
            index: replace(column, unseen=len(column.categories)) if column.has_categories else column
            for index, column in self.special.items()
        }
        return replace(self, special=special)

    def with_unseen_shown(self, matrix: Matrix, X: Any) -> Matrix:
        """Return the encoding `matrix` of the table `X` for display, with no category standing in for an unseen one.

        Such values get the code after the last category's. The matrix is copied only if a column has a stand-in.
        """
        shown = {
            index: replace(column, unseen=len(column.categories))
            for index, column in self.special.items()
            if column.unseen is not None and not column.has_unseen_code
        }
        if not shown:
            return matrix
        table, matrix = self.open(X), np.array(to_dense(matrix, self.absent))
        order = self.places_in(table)
        for index, column in shown.items():
            matrix[:, index] = column.encode(table.read(order[index]))
        return matrix

    def places_in(self, table: RawTable) -> Sequence[int]:
        """Return the index in `table` of each of the model's columns."""
        return self._align(table) or range(self.n_columns)

    def _apply_foreign_rules(self, matrix: Matrix) -> Matrix:
        """Return a copy of `matrix` as an imported model reads it.

        Numbers in `missing_range` become NaN, except in the `unmarked` columns, and category codes are truncated to
        integers. A sparse matrix comes back as CSR, or dense if an unstored 0 is missing as a number but valid as a
        code.
        """
        if self._coded and self._zero_is_missing and not self.absent_is_missing:  # an unstored 0 is still a valid code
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
                more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
                raise ValueError(
                    f"X lacks columns that the model was fitted on: {', '.join(map(repr, absent[:5]))}{more}"
                )
        if table.n_columns != self.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but fastboost is expecting {self.n_columns} features as input"
            )
        return None


def recode(rows: EncodedRows, own: Schema, other: Schema) -> EncodedRows:
    """Convert `rows`, which the schema `own` encoded, to the encoding of the schema `other`."""
    matrix = rows.matrix
    if (own.n_columns, own.names, own.special) == (other.n_columns, other.names, other.special):
        return rows
    if isinstance(matrix, StreamedMatrix):

        def recode_chunk(place: slice, chunk: np.ndarray) -> EncodedRows:
            return recode(rows.for_chunk(chunk, np.arange(place.start, place.stop)), own, other)

        recoded = matrix.mapped(other.n_columns, lambda place, chunk: in_memory(recode_chunk(place, chunk).matrix))
        batches = (recode_chunk(*pair) for pair in chunks(matrix))
        return join_batches(replace(recoded, kept=list(other.special)), other, batches)
    if not own.special and own.names is None:
        return other.encode(open_table(matrix))

    def read(index: int) -> RawColumn:
        if index in rows.vectors:
            return read_array(rows.vectors[index])
        raw = rows.strings.get(index) or own[index].decode(column_of(matrix, index))
        return replace(raw, offsets=rows.offsets.get(index)) if isinstance(raw, TimeColumn) else raw

    return other.encode(RawTable(matrix.shape[0], own.n_columns, own.names, read))


def categories_as_table(schema: Schema) -> RawTable:
    """Return a table whose categorical columns each hold the categories of `schema` once. The others are empty."""

    def read(index: int) -> RawColumn:
        return LabelColumn(np.arange(len(schema[index].categories)), schema[index].categories)

    return RawTable(1, schema.n_columns, schema.names, read)


def join_batches(matrix: AnyMatrix, schema: Schema, batches: Iterable[EncodedRows]) -> EncodedRows:
    """Return the whole table's `matrix` with the strings, offsets and vectors of its `batches`, read only if needed."""
    with_strings = [index for index, column in schema.special.items() if column.keeps_strings]
    with_offsets = [index for index, column in schema.special.items() if column.offsets]
    parts, kept = [], []
    for batch in batches if with_strings or with_offsets or schema.vector_columns else ():
        parts.append(replace(batch, matrix=np.empty((0, 0))))
        if isinstance(matrix, StreamedMatrix):
            kept.append(matrix.kept_of(to_dense(in_memory(batch.matrix), schema.absent)))
    if kept and isinstance(matrix, StreamedMatrix):
        matrix.keep(kept)
    return EncodedRows(
        matrix,
        {index: as_labels(join_columns([part.strings[index] for part in parts])) for index in with_strings},
        {index: np.concatenate([np.empty(0), *(part.offsets[index] for part in parts)]) for index in with_offsets},
        {
            index: np.concatenate(
                [np.empty((0, schema[index].width), np.float32), *(part.vectors[index] for part in parts)]
            )
            for index in schema.vector_columns
        },
    )


def _is_one_vector(items: Any) -> bool:
    """Return whether `items` is a vector of numbers, and not a column of vectors and gaps."""
    return not len(items) or any(is_scalar(item) and not is_missing(item) for item in items)


def _rivals_spellings(label: Any) -> tuple[str, str]:
    """Return a column label as LightGBM stores it, and as XGBoost does."""
    return str(label).replace(" ", "_"), " ".join(map(str, label if isinstance(label, tuple) else [label]))
