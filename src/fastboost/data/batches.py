"""Reading a table that comes in batches: from storage, or as one worker's partitions of a cluster's."""

import copy
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost import _limits
from fastboost._comm import ALONE, Communicator, Spans
from fastboost.data.columns import Labels, Numbers, RawColumn, UnreadableColumn
from fastboost.data.examples import Examples
from fastboost.data.schema import Schema, as_labels
from fastboost.data.sightings import Sighting, find_declared, read_declared, schema_of
from fastboost.data.streamed import Storage, Streamed
from fastboost.data.tables import Table, open_table
from fastboost.data.targets import Queries, read_offset, read_query_ids, read_vectors, read_weights

Vectors = dict[str, list[Any]]  # what goes with the rows, by name and then by batch


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, in the user's containers."""

    title: str  # for messages: "batch 3", or a file's name
    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    hidden: tuple[str, ...] = ()  # columns of X that are no features

    def table(self) -> Table:
        """Its features."""
        table = open_table(self.X)
        if table.is_sparse:
            raise ValueError("sparse X cannot come in batches or partitions: pass one SciPy matrix, or dense batches")
        if not self.hidden:
            return table
        kept = [index for index, label in enumerate(table.labels or ()) if label not in self.hidden]
        return Table(
            table.n_rows,
            len(kept),
            [(table.labels or ())[index] for index in kept],
            lambda index: table.reader(kept[index]),
        )


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Put the title before the message of an error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = type(error) if type(error) in (TypeError, UnreadableColumn) else ValueError
        raise kind(f"{title}: {error}") from None


@dataclass(frozen=True, eq=False)
class Batches:
    """The same batches on every call. With `storage` they stay out of memory."""

    read: Callable[[], Iterable[Batch]]
    comm: Communicator = ALONE
    partitions: Sequence[int] = ()  # on a cluster, the number of each
    storage: Storage | None = None


@dataclass
class _Survey:
    # All that one pass learns of a run of batches.
    title: str
    table: Table  # without its rows
    sightings: list[Sighting]
    layout: tuple[int, ...]  # the widths of y, the weights, the offset and qid

    def merge(self, later: "_Survey") -> "_Survey":
        names, others = self.table.names, later.table.names
        if odd := sorted(set(names or ()) ^ set(others or ())):
            raise ValueError(f"{later.title} and {self.title} differ in their columns: only one has {odd[0]!r}")
        if (self.table.n_columns, self.layout) != (later.table.n_columns, later.layout):
            raise ValueError(
                f"{later.title} and {self.title} differ in the columns of X, y, sample_weight, offset or qid"
            )
        places = {name: place for place, name in enumerate(others or ())}
        sightings = []
        for index, sighting in enumerate(self.sightings):
            try:
                sightings.append(sighting.merge(later.sightings[places[names[index]] if names else index]))
            except UnreadableColumn as error:
                raise UnreadableColumn(f"{later.title}: {self.table.title(index)} cannot be read: {error}") from None
        return replace(self, sightings=sightings)


def read_batches(batches: Batches, categorical: Any = None, schema: Schema | None = None) -> Examples:
    """The examples that the batches would give as one table, by the given schema or else by one learned from them."""
    vectors: Vectors = defaultdict(list)
    comm, (whole, sizes) = batches.comm, _survey_all(batches, categorical, vectors, learns_schema=schema is None)
    columns = [sighting.conclude(whole.table.title(index)) for index, sighting in enumerate(whole.sightings)]
    schema = schema or schema_of(whole.table, columns)

    n_targets, has_weights, offset_width, has_queries = whole.layout
    y = [_join_columns([each[index] for each in vectors["y"]]) for index in range(n_targets)]
    weights = np.concatenate([np.empty(0), *vectors["weights"]]) if has_weights else None
    offset = np.hstack([np.empty((offset_width, 0)), *vectors["offset"]]) if offset_width else None
    queries = _join_queries(vectors["qid"], comm) if has_queries else None
    if weights is not None and not comm.max(weights.max(initial=0)):
        raise ValueError("sample_weight is all zero: give some row a weight above zero")
    spans = Spans(batches.partitions, np.cumsum([0, *sizes]), comm) if comm.size > 1 else None
    return Examples(schema, _encode(batches, schema, sizes), y, weights, offset, queries, spans)


def _survey_all(batches: Batches, categorical: Any, vectors: Vectors, learns_schema: bool) -> tuple[_Survey, list[int]]:
    # The first pass: a survey of every worker's batches, and the sizes of this one's.
    comm, sizes, declared = batches.comm, [], None
    surveys: list[_Survey | None] = []  # on a cluster, one for each partition; alone, they merge as they come
    for batch in batches.read():
        with blaming(batch.title):
            table = batch.table()
            sizes.append(table.n_rows)
            declared = _by_name(table, categorical) if table.n_rows and declared is None else declared
            surveys.append(_survey(batch, table, declared, vectors, learns_schema) if table.n_rows else None)
        surveys = surveys if comm.size > 1 else [_merged(surveys)]
    whole = _merged(comm.in_order(batches.partitions, surveys) if comm.size > 1 else surveys)
    if not whole or not whole.table.n_columns or sum(sizes) > _limits.MAX_ROWS:
        raise ValueError(f"the batches must have a feature, and from 1 to {_limits.MAX_ROWS:,} rows on one machine")
    return whole, sizes


def _merged(surveys: list[_Survey | None]) -> _Survey | None:
    present = [survey for survey in surveys if survey]
    return functools.reduce(_Survey.merge, present) if present else None


def _by_name(table: Table, categorical: Any) -> list[Any]:
    # Positions are those of the first batch, whatever order the others have.
    return [table.names[index] if table.names else index for index in find_declared(table, categorical)]


def _survey(batch: Batch, table: Table, categorical: Any, vectors: Vectors, learns_schema: bool) -> _Survey:
    if batch.y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    y, weights = read_vectors(batch.y, table.n_rows, "y"), read_weights(batch.sample_weight, table.n_rows)
    offset, ids = (
        read_offset(batch.offset, table.n_rows),
        None if batch.qid is None else read_query_ids(batch.qid, table.n_rows),
    )
    for name, values in {"y": copy.deepcopy(y), "weights": weights, "offset": offset, "qid": ids}.items():
        vectors[name].append(values)  # y is copied, or it might hold on to the whole batch
    declared, counted = find_declared(table, categorical), None if weights is None else weights > 0
    sightings = [
        Sighting.of(read_declared(table, index, index in declared), counted)
        for index in range(table.n_columns * learns_schema)
    ]
    layout = len(y), weights is not None, 0 if offset is None else len(offset), ids is not None
    return _Survey(batch.title, Table(0, table.n_columns, table.labels, _no_rows), sightings, layout)


def _no_rows(index: int) -> RawColumn:
    return Numbers(np.empty(0))


def _encode(batches: Batches, schema: Schema, sizes: list[int]) -> Any:
    def read() -> Iterator[np.ndarray]:
        for batch, size in itertools.zip_longest(batches.read(), sizes):
            table = batch and batch.table()
            if not table or table.n_rows != size:
                raise ValueError(
                    "the batches differ from one pass to the next: each call must start the same ones afresh"
                )
            if size:
                with blaming(batch.title):
                    encoded = schema.encode(table)
                yield encoded

    if batches.storage:
        return Streamed((sum(sizes), schema.n_columns), read, list(schema.special), batches.storage)
    return np.concatenate([np.empty((0, schema.n_columns), np.float32), *read()])


def _join_columns(parts: list[RawColumn]) -> RawColumn:
    numbers = [part for part in parts if isinstance(part, Numbers)]
    if len(numbers) == len(parts):
        return Numbers(np.concatenate([part.floats() for part in numbers] or [np.empty(0, bool)]))
    places: dict[Any, int] = {}
    codes = [
        np.array([*(places.setdefault(value, len(places)) for value in part.values), -1], np.int32)[part.codes]
        for part in map(as_labels, parts)
    ]
    return Labels(np.concatenate(codes), list(places))


def _join_queries(parts: list[Labels], comm: Communicator) -> Queries:
    if comm.size > 1:
        own = [{part.values[code] for code in np.unique(part.codes).tolist()} for part in parts]
        counts = Counter(label for worker in comm.gather(own) for labels in worker for label in labels)
        if split := [label for label, count in counts.items() if count > 1]:
            raise ValueError(
                f"query {split[0]!r} has rows in several partitions, so its pairs cannot be formed: shuffle by qid"
            )
    return Queries.of(as_labels(_join_columns(list(parts))).codes)
