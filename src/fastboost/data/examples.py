"""The single entry point for training data. In memory, streamed or on Dask, a table is read as a series of batches.

The first pass collects column statistics to infer the schema, and reads `y` and the other per-row arguments. The second
pass encodes the rows by that schema. The first is repeated if a column is numbers in some batches and words in others.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.options import Columns
from fastboost._core.rows import RowLayout, WeightedRows
from fastboost._core.threads import map_jobs, threads_for_rows
from fastboost.data.arguments import RowValues, as_times, check_target_order, count_labels, read_text, target_names
from fastboost.data.matrix import EncodedRows, Storage, StreamedMatrix, chunks, column_of, in_memory, spooled, to_dense
from fastboost.data.read.columns import RawColumn, TimeColumn, UnreadableColumn, as_labels, join_columns, read_array
from fastboost.data.read.spellings import Counts, Notation, find_spellings
from fastboost.data.read.tables import Batch, Batches, RawTable, blaming, open_table
from fastboost.data.read.tags import decode_tags
from fastboost.data.schema.column import PLAIN, ColumnSpec
from fastboost.data.schema.inference import ColumnStats
from fastboost.data.schema.schema import Schema, find_columns


@dataclass(frozen=True, eq=False)
class Examples:
    """A table encoded as numbers, with its schema, its per-row arguments (`y`, weights, ...) and its row layout.

    `layout` says where this worker's rows lie in the whole table. `targets` has the names of several targets.
    `notation` says how the table writes numbers and dates as text, and `time` is that argument as numbers.
    """

    schema: Schema
    encoded: EncodedRows
    values: RowValues
    layout: RowLayout
    targets: tuple[str, ...] = ()
    notation: Notation = Notation()
    time: np.ndarray | None = None

    def rows(self, n_threads: int) -> WeightedRows:
        """Return the rows' sample weights as `WeightedRows`, which computes weighted sums on `n_threads` threads."""
        return WeightedRows.of(self.layout, self.values.weights, n_threads)

    def spooled(self) -> "Examples":
        """Return the same examples, whose source is read only once more if it is streamed and the disk has room."""
        return replace(self, encoded=replace(self.encoded, matrix=spooled(self.encoded.matrix)))

    def ignoring(self, ignored: Iterable[int]) -> "Examples":
        """Return the examples whose schema ignores more columns. The matrix keeps their values, which nothing reads."""
        schema = self.schema.ignoring({*self.schema.ignored, *ignored})
        return replace(self, schema=schema, encoded=self.encoded.without(schema.ignored))

    def under(self, schema: Schema) -> "Examples":
        """Return the same examples, re-encoded by `schema`."""
        return replace(self, schema=schema, encoded=_recode(self.encoded, self.schema, schema))


@dataclass(frozen=True)
class Declarations:
    """The columns that the options `categorical_features`, `text_features` and `ignored_features` list.

    `labelled` is not the user's. It lists the columns that proved to be numbers in some batches and words in others,
    and whose numbers are therefore counted as labels. `notation` is what is known beforehand of how text is written.
    """

    categorical: Columns | None = None
    text: Columns | None = None
    ignored: Columns | None = None
    labelled: Columns | None = None
    notation: Notation = Notation()

    def by_name(self, table: RawTable) -> "Declarations":
        """Validate the declarations, and return them by `table`'s names, if any: later batches may differ in order."""
        categorical = _by_name(table, _find(table, self.categorical, "categorical_features"))
        text = _by_name(table, _find(table, self.text, "text_features"))
        if both := [column for column in text if column in categorical]:
            raise ValueError(f"categorical_features and text_features both have {both[0]!r}: remove it from one")
        if text and table.is_sparse:
            raise ValueError("text_features cannot be used with sparse X: pass a frame")
        if categorical and table.is_sparse:
            raise ValueError("categorical_features cannot be used with sparse X: pass a frame or a dense array")
        ignored = _by_name(table, _find(table, self.ignored, "ignored_features"))
        return Declarations(categorical, text, ignored, self.labelled, table.notation or self.notation)

    def with_categories(self, table: RawTable) -> RawTable:
        """Return `table` with the `categorical` columns read as categories."""
        declared = set(_find(table, self.categorical, "categorical_features"))

        def read(index: int) -> RawColumn:
            return as_labels(table.reader(index), declared=True) if index in declared else table.reader(index)

        return RawTable(table.n_rows, table.n_columns, table.labels, read) if declared else table


@dataclass(frozen=True)
class _Survey:
    """What the first pass found in some consecutive batches, the first of which is called `title` in messages.

    `header` is an empty table with their column labels. `columns` is empty if they are known to be plain numbers, or
    if the schema is given. `widths` and `targets` describe the per-row arguments, on which all batches must agree.
    `conflict` names the first batch and column in which numbers met words.
    """

    title: str
    header: RawTable
    columns: list[ColumnStats]
    widths: Mapping[str, int]
    targets: tuple[str, ...]
    conflict: str = ""

    def merge(self, later: "_Survey") -> "_Survey":
        """Combine this survey with that of the `later` batches, whose named columns may come in another order."""
        names, others = self.header.names, later.header.names
        if odd := sorted(set(names or ()) ^ set(others or ())):
            raise ValueError(f"{later.title} and {self.title} differ in their columns: only one has {odd[0]!r}")
        if self.header.n_columns != later.header.n_columns:
            raise ValueError(f"{later.title} and {self.title} differ in the columns of X")
        if odd := [name for name, width in self.widths.items() if later.widths[name] != width]:
            raise ValueError(f"{later.title} and {self.title} differ in the columns of {odd[0]}")
        check_target_order(later.targets, self.targets, f"y of {later.title}")
        places = {name: place for place, name in enumerate(others or ())}
        columns, conflict = [], self.conflict or later.conflict
        for index, stats in enumerate(self.columns):
            title = f"{later.title}: {self.header.title(index)}"
            with blaming(f"{title} cannot be read"):
                columns.append(stats.merge(later.columns[places[names[index]] if names and others else index]))
            if columns[-1].needs_labels:
                conflict = conflict or title
        return replace(self, columns=columns, targets=self.targets or later.targets, conflict=conflict)

    def conclude(self, declared: Declarations, arguments: list[Counts]) -> tuple[Schema, Notation]:
        """Infer each column's encoding from its statistics, and return the schema and the table's notation.

        `arguments` has the labels in each column of `y`, which may show that notation too.
        """
        header, stated = self.header, declared.notation
        found = [find_spellings({} if stats.declared else stats.counts, stated) for stats in self.columns]
        notation = stated.shown_by(found, [find_spellings(each, stated) for each in arguments if each])
        specs = [each.conclude(header.title(index), found[index], notation) for index, each in enumerate(self.columns)]
        is_named = header.labels is not None and all(isinstance(label, str) for label in header.labels)
        special = {index: column for index, column in enumerate(specs) if column != PLAIN}
        empty = frozenset(index for index, stats in enumerate(self.columns) if stats.is_blank)
        schema = Schema(header.n_columns, header.names, special, is_named, empty=empty)
        return schema.ignoring(_find(header, declared.ignored, "ignored_features")), notation


def read_examples(
    batches: Batches, declared: Declarations | None = None, schema: Schema | None = None, n_threads: int = 1
) -> Examples:
    """Read and encode `batches` by `schema` or, if that is None, by one inferred from them and what is `declared`."""
    comm, sizes, starts, values = batches.comm, [], [], []
    is_new, declared = schema is not None, declared or Declarations()
    surveys: list[_Survey | None] = []
    for batch in batches.read():
        with blaming(batch.title):
            table = _open(batch, batches.is_whole)
            sizes.append(table.n_rows)
            starts.append("" if batches.is_whole else _first_targets(batch))
            surveys.append(None)
            if table.n_rows:
                values.append(RowValues.read(batch, table.n_rows))
                columns: list[ColumnStats] = []
                if schema is None:
                    declared = declared.by_name(table) if len(values) == 1 else declared
                    table = declared.with_categories(table)
                    if batches.is_whole:  # The encoding below need not read the columns again.
                        table = replace(table, reader=cache(table.reader), numbers=cache(table.numbers))
                    columns = _survey_columns(table, declared, values[-1].weights, batches.is_whole, n_threads)
                header, targets = RawTable(0, table.n_columns, table.labels), batch.targets or target_names(batch.y)
                surveys[-1] = _Survey(batch.title, header, columns, values[-1].widths, targets)
        # A worker's partitions need not be adjacent, so only a single process can merge as it goes.
        surveys = surveys if comm.size > 1 else [_merged(surveys)]
    survey = _merged(comm.in_order(batches.partitions, surveys) if comm.size > 1 else surveys)
    if not survey or not survey.header.n_columns or sum(sizes) > limits.MAX_ROWS:
        raise ValueError(f"the batches must have a feature, and from 1 to {limits.MAX_ROWS:,} rows on one machine")

    if mixed := [index for index, stats in enumerate(survey.columns) if stats.needs_labels]:
        if batches.is_typed:
            raise UnreadableColumn(f"{survey.conflict} is numbers in some parts and words in others: convert one")
        return read_examples(batches, replace(declared, labelled=_by_name(survey.header, mixed)), None, n_threads)

    joined, notation = RowValues.join(values, survey.widths, comm), declared.notation
    if schema is None:
        schema, notation = survey.conclude(declared, count_labels(joined.y, comm))
        if not survey.columns and isinstance(numbers := table.numbers(), np.ndarray):
            schema = replace(schema, empty=schema.ignored | _empty_columns(numbers))
    if batches.is_whole:
        encoded = schema.encode(table, is_new=is_new, n_threads=n_threads)
    else:
        encode = partial(_encode_batches, batches, schema, sizes, starts, n_threads)
        encoded = _join_batches(encode, sum(sizes), schema, batches.storage)
    bounds = np.cumsum([0, *sizes])
    layout = RowLayout.of(batches.partitions, bounds, comm) if comm.size > 1 else RowLayout.whole(sum(sizes))
    time = None if joined.time is None else as_times(*read_text([joined.time], notation, comm, "time"))
    return Examples(schema, encoded, joined, layout, survey.targets, notation, time)


def _merged(surveys: list[_Survey | None]) -> _Survey | None:
    present = [each for each in surveys if each]
    return reduce(_Survey.merge, present) if present else None


def _find(table: RawTable, chosen: Columns | None, option: str) -> list[int]:
    return find_columns(chosen, table.n_columns, table.names, option)


def _by_name(table: RawTable, indices: list[int]) -> Columns:
    names = table.names
    return [names[index] if names else index for index in indices]


def _open(batch: Batch, is_whole: bool) -> RawTable:
    table = batch.table()
    if table.is_sparse and not is_whole:
        raise ValueError("sparse X cannot come in batches or partitions: pass one SciPy matrix, or dense batches")
    if is_whole and not (table.n_rows and table.n_columns):
        unit, shape = "feature" if table.n_rows else "sample", (table.n_rows, table.n_columns)
        raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def _survey_columns(
    table: RawTable, declared: Declarations, weights: np.ndarray | None, is_whole: bool, n_threads: int
) -> list[ColumnStats]:
    if is_whole and not declared.text and table.numbers() is not None:
        return []
    counted = None if weights is None else weights > 0
    text, labelled = _find(table, declared.text, "text_features"), _find(table, declared.labelled, "the batches")
    ignored = set(_find(table, declared.ignored, "ignored_features"))

    def survey(index: int) -> ColumnStats:
        if index in ignored:
            return ColumnStats(PLAIN, is_blank=True)
        raw = as_labels(table.read(index)) if index in labelled else table.read(index)
        return ColumnStats.of(raw, counted, is_text=index in text, is_whole=is_whole)

    return map_jobs(survey, range(table.n_columns), threads_for_rows(table.n_rows, n_threads))


def _first_targets(batch: Batch) -> str:
    """Return a batch's first targets as text, by which a later pass can tell that its rows are in another order."""
    return str(np.asarray(batch.y[:100]).tolist()) if np.ndim(batch.y) else ""


def _empty_columns(numbers: np.ndarray) -> frozenset[int]:
    """Return the indices of the columns that are NaN in every row."""
    suspects = np.flatnonzero(np.isnan(numbers[:: 1 + len(numbers) // 100]).all(axis=0)).tolist()
    return frozenset(index for index in suspects if np.isnan(numbers[:, index]).all())


def _encode_batches(
    batches: Batches, schema: Schema, sizes: list[int], starts: list[str], n_threads: int
) -> Iterator[EncodedRows]:
    """Encode the batches in a later pass. They must match the `sizes` and the `_first_targets` from the first."""
    for batch, size, start in itertools.zip_longest(batches.read(), sizes, starts):
        table = batch and batch.table()
        if not table or table.n_rows != size or _first_targets(batch) != start:
            raise ValueError(
                "the batches differ from one pass to the next: each call must give the same rows in the same order"
            )
        if size:
            with blaming(batch.title):
                encoded = schema.encode(table, n_threads=n_threads)
            yield encoded


def _recode(rows: EncodedRows, own: Schema, other: Schema) -> EncodedRows:
    """Convert `rows`, which the schema `own` encoded, to the encoding of the schema `other`."""
    matrix = rows.matrix
    if (own.n_columns, own.names, own.special) == (other.n_columns, other.names, other.special):
        return rows
    for index, place in enumerate(other.places_in(RawTable(0, own.n_columns, own.names))):
        if {_convention(own[place]), _convention(other[index])} in ({".", ","}, {"dmy", "mdy"}):
            raise ValueError(
                f"the Dataset has read column {own.name(place)!r} by its own rows, with another decimal mark or order "
                "of day and month than training had: convert the column, or pass the table itself"
            )
    if isinstance(matrix, StreamedMatrix):

        def recode_chunks() -> Iterator[EncodedRows]:
            for place, chunk in chunks(matrix):
                yield _recode(rows.for_chunk(chunk, np.arange(place.start, place.stop)), own, other)

        return _join_batches(recode_chunks, matrix.shape[0], other, matrix.storage)
    if not own.special and own.names is None:
        return other.encode(open_table(matrix))

    def read(index: int) -> RawColumn:
        if (vectors := rows.vectors.get(index)) is not None:
            return decode_tags(vectors, own[index].tags) if own[index].tags else read_array(vectors)
        raw = rows.strings.get(index) or own[index].decode(column_of(matrix, index))
        return replace(raw, offsets=rows.offsets.get(index)) if isinstance(raw, TimeColumn) else raw

    return other.encode(RawTable(matrix.shape[0], own.n_columns, own.names, read))


def _convention(column: ColumnSpec) -> str:
    return column.unit.decimal_mark if column.unit else column.style.order if column.style else ""


def _join_batches(
    read: Callable[[], Iterator[EncodedRows]], n_rows: int, schema: Schema, storage: Storage | None
) -> EncodedRows:
    """Join the batches that `read` yields. With a `storage` the matrix is streamed, so it needs no pass now."""
    with_strings = [index for index, column in schema.special.items() if column.keeps_strings]
    with_offsets = [index for index, column in schema.special.items() if column.offsets]
    parts: list[EncodedRows] = []

    def dense(batch: EncodedRows) -> np.ndarray:
        return to_dense(in_memory(batch.matrix), schema.absent)

    def set_aside(batch: EncodedRows) -> np.ndarray:
        parts.append(replace(batch, matrix=np.empty((0, 0))))
        return dense(batch)

    if storage:
        matrix: Any = StreamedMatrix((n_rows, schema.n_columns), lambda: map(dense, read()), [*schema.special], storage)
        if with_strings or with_offsets or schema.vector_columns:
            matrix.keep(map(set_aside, read()))
    else:
        matrix = np.concatenate([np.empty((0, schema.n_columns), np.float32), *map(set_aside, read())])
    strings = {index: as_labels(join_columns([part.strings[index] for part in parts])) for index in with_strings}
    offsets = {index: np.concatenate([np.empty(0), *(part.offsets[index] for part in parts)]) for index in with_offsets}
    vectors = {}
    for index in schema.vector_columns:
        no_rows = np.empty((0, schema[index].width), np.float32)  # A worker may have no batch.
        vectors[index] = np.concatenate([no_rows, *(part.vectors[index] for part in parts)])
    return EncodedRows(matrix, strings, offsets, vectors)
