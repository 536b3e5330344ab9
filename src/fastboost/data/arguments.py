"""Reading and checking the arguments of `fit` that have a value for each row: `y`, `sample_weight`, `qid` and so on."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.lazy import is_lazy
from fastboost._core.rows import Communicator
from fastboost.data.matrix import is_sparse
from fastboost.data.read.columns import (
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    as_labels,
    join_columns,
)
from fastboost.data.read.spellings import Counts, Notation, find_spellings
from fastboost.data.read.tables import ROW_ARGUMENTS, Batch, is_series, open_table, read_column
from fastboost.data.schema.column import PLAIN, ColumnSpec


@dataclass(frozen=True, eq=False)
class RowValues:
    """The validated per-row arguments of `fit`, in the order of `ROW_ARGUMENTS`.

    `time` may still be text. `y` stays raw, because each task interprets it differently. If it is an ordered
    categorical, `join` puts the distinct orders that its categories had in the batches into `orders`.
    """

    y: list[RawColumn]
    weights: np.ndarray | None
    offset: np.ndarray | None  # (columns, rows)
    qid: LabelColumn | None
    groups: LabelColumn | None
    time: RawColumn | None
    event: np.ndarray | None
    entry: np.ndarray | None
    orders: Sequence[tuple[Label | None, ...]] = ()
    copied: frozenset[str] = frozenset()  # The columns of X that have the name and the values of a column of `y`.
    is_categorical: bool = False  # The type of `y` says that its values are categories.

    @classmethod
    def read(cls, batch: Batch, n_rows: int) -> "RowValues":
        """Read and validate the per-row arguments of `batch`, which has `n_rows` rows."""
        if batch.y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        check_index_order(batch.X, **{name: getattr(batch, name) for name in ROW_ARGUMENTS})
        y, event, entry = _split_outcome(batch.y, batch.event, batch.entry)
        columns = copy.deepcopy(read_argument(y, n_rows, "y"))  # A view would keep the whole batch in memory.
        return cls(
            columns,
            read_weights(batch.sample_weight, n_rows),
            read_offset(batch.offset, n_rows),
            None if batch.qid is None else read_ids(batch.qid, n_rows, "qid"),
            None if batch.groups is None else read_ids(batch.groups, n_rows, "groups"),
            None if batch.time is None else _read_times(batch.time, n_rows),
            None if event is None else _read_events(event, n_rows),
            None if entry is None else _read_entries(entry, n_rows),
            copied=_find_copied(batch, columns),
        )

    @classmethod
    def join(cls, parts: Sequence["RowValues"], widths: Mapping[str, int], comm: Communicator) -> "RowValues":
        """Concatenate the `parts` from this worker's batches. It may have none, so it is told their `widths`."""

        def each(name: str) -> list[Any]:
            return [getattr(part, name) for part in parts]

        def numbers(name: str) -> np.ndarray:
            return np.concatenate([np.empty(0), *each(name)])

        orders = [tuple(y.values) for y, *_ in each("y") if isinstance(y, LabelColumn) and y.is_ordered]
        copied = [names for own in comm.gather(each("copied")) for names in own]
        if widths["qid"] and comm.size > 1:
            _refuse_split_queries(each("qid"), comm)
        return cls(
            [join_columns([part.y[index] for part in parts]) for index in range(widths["y"])],
            _usable_weights(numbers("weights"), comm) if widths["sample_weight"] else None,
            np.hstack([np.empty((widths["offset"], 0)), *each("offset")]) if widths["offset"] else None,
            as_labels(join_columns(each("qid"))) if widths["qid"] else None,
            as_labels(join_columns(each("groups"))) if widths["groups"] else None,
            join_columns(each("time")) if widths["time"] else None,
            numbers("event") if widths["event"] else None,
            numbers("entry") if widths["entry"] else None,
            list(dict.fromkeys(order for own in comm.gather(orders) for order in own)),
            frozenset.intersection(*copied),
            any(comm.gather(any(isinstance(y, LabelColumn) and y.declared for y, *_ in each("y")))),
        )

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each argument, by its name in `fit`. It is 0 for one that was not given."""
        given = zip(ROW_ARGUMENTS, vars(self).values(), strict=False)
        return {name: 0 if value is None else len(value) if name in ("y", "offset") else 1 for name, value in given}


def _find_copied(batch: Batch, y: list[RawColumn]) -> frozenset[str]:
    """Return the names of the columns of X that equal the column of the same name in `y`, the batch's target."""
    if hasattr(type(batch.y), "columns"):
        names = open_table(batch.y).names or ()
    else:
        names = () if (name := getattr(batch.y, "name", None)) is None else (str(name),)
    if not names or batch.X is None:
        return frozenset()
    table = batch.table()
    places = {name: place for place, name in enumerate(table.names or ())}
    pairs = zip(names, y, strict=True)
    return frozenset(name for name, own in pairs if name in places and _are_equal(own, table.read(places[name])))


def _are_equal(one: RawColumn, other: RawColumn) -> bool:
    if isinstance(one, NumberColumn) and isinstance(other, NumberColumn):
        return np.array_equal(PLAIN.encode(one), PLAIN.encode(other), equal_nan=True)
    if not all(isinstance(each, NumberColumn | LabelColumn) for each in (one, other)):
        return False
    first, second = (np.array([*each.values, None], object)[each.codes] for each in map(as_labels, (one, other)))
    return np.array_equal(first, second)


def _usable_weights(weights: np.ndarray, comm: Communicator) -> np.ndarray:
    """Return `weights`, scaled up if all are tiny. Raise `ValueError` if they are zero on all workers."""
    peak = comm.max(weights.max(initial=0))
    if not peak:
        raise ValueError("sample_weight is all zero: give some row a weight above zero")
    # Products of such tiny weights would underflow. Scaling by a power of two keeps their ratios exact.
    return np.ldexp(weights, 1 - math.frexp(peak)[1]) if peak < 1 / limits.MAX_MAGNITUDE else weights


def _refuse_split_queries(partitions: list[LabelColumn], comm: Communicator) -> None:
    own = [set(part.counts()) for part in partitions]
    counts = Counter(label for worker in comm.gather(own) for labels in worker for label in labels)
    if split := [label for label, count in counts.items() if count > 1]:
        raise ValueError(
            f"query {split[0]!r} has rows in several partitions, so its pairs cannot be formed: shuffle by qid"
        )


def read_argument(values: Any, n_rows: int, name: str) -> list[RawColumn]:
    """Return the argument `name`, a 1-D or 2-D container with `n_rows` rows, as a list of raw columns."""
    if is_sparse(values):
        raise TypeError(f"{name} is sparse: pass a dense array")
    if not (is_series(values) or any(hasattr(values, name) for name in ("columns", "to_pylist", "categories"))):
        values = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if getattr(values, "ndim", 1) == 0:
        raise ValueError(f"{name} must have a value for each of the {n_rows:,} rows of X, but is a single one")
    if len(values) != n_rows:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {n_rows:,} and {len(values):,}")
    try:
        if len(getattr(values, "shape", ())) < 2:
            return [read_column(values)]
        if len(values.shape) > 2 or not 0 < values.shape[1] <= limits.MAX_CLASSES:
            raise ValueError(f"{name} has shape {values.shape}: give it 1 to {limits.MAX_CLASSES:,} columns")
        table = open_table(values)
        return [table.read(index) for index in range(table.n_columns)]
    except UnreadableColumn as error:
        raise UnreadableColumn(f"Unknown label type: {name} cannot be read: {error}") from None


def target_names(y: Any) -> tuple[str, ...]:
    """Return the names of the columns of `y`, if it is a frame of several that are named by strings."""
    labels = open_table(y).labels if hasattr(type(y), "columns") else None
    return tuple(labels) if labels and len(labels) > 1 and all(isinstance(each, str) for each in labels) else ()


def check_target_order(names: Sequence[str], expected: Sequence[str], title: str) -> None:
    """Raise ValueError if one of `names`, the columns of the `y` called `title`, has another place in `expected`."""
    places = {name: place for place, name in enumerate(expected)}
    if moved := [name for place, name in enumerate(names) if places.get(name, place) != place]:
        raise ValueError(
            f"{title} has the column {moved[0]!r} in another place, and targets are matched by position: "
            f"order its columns as {list(expected)!s:.200}"
        )


def check_index_order(X: Any, **arguments: Any) -> None:
    """Raise ValueError if one of `arguments`, such as `y`, has the pandas index of `X` in another order."""
    index: Any = None if is_lazy(X) else getattr(X, "index", None)
    for name, values in arguments.items() if hasattr(index, "nlevels") else ():
        other: Any = getattr(values, "index", None)
        is_alike = getattr(other, "nlevels", 0) == index.nlevels and len(other) == len(index)
        if is_alike and not index.equals(other) and index.isin(other).all() and other.isin(index).all():
            raise ValueError(
                f"X and {name} have the same index in different orders, and rows are matched by position: pass "
                f"{name}.loc[X.index] to match them by index, or {name}.to_numpy() if the positions are right"
            )


def as_numbers(columns: Sequence[RawColumn], name: str, *, allows_nan: bool = False) -> np.ndarray:
    """Return raw columns as (columns, rows) of float64. Each value must be finite, or NaN if `allows_nan`."""
    try:
        numbers = np.array([PLAIN.encode(column) for column in columns], np.float64)
    except UnreadableColumn:
        raise ValueError(f"{name} must hold numbers, but holds text or times: convert it") from None
    checked = np.where(np.isnan(numbers), 0, numbers) if allows_nan else numbers
    if not np.abs(checked).max(initial=0) <= limits.MAX_MAGNITUDE:
        if n_bad := np.count_nonzero(~np.isfinite(checked).all(axis=0)):
            what = "infinity" if allows_nan else "NaN or infinity"
            raise ValueError(f"{name} contains {what} in {n_bad:,} of {numbers.shape[1]:,} rows: drop or fill them")
        raise ValueError(f"{name} has values beyond {limits.MAX_MAGNITUDE:g}: rescale it")
    return numbers


def read_offset(offset: Any, n_rows: int) -> np.ndarray | None:
    """Read the argument `offset` as (columns, rows) of float64. A scalar applies to every row; None stays None."""
    if isinstance(offset, int | float | np.number):
        offset = np.full(n_rows, offset)
    return None if offset is None else as_numbers(read_argument(offset, n_rows, "offset"), "offset")


def read_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    """Read the argument `sample_weight` as (rows,). A scalar applies to every row; None stays None."""
    if weights is None:
        return None
    if isinstance(weights, int | float | np.number):
        weights = np.full(n_rows, weights)
    columns = as_numbers(read_argument(weights, n_rows, "sample_weight"), "sample_weight")
    if len(columns) != 1:
        raise ValueError(f"sample_weight must have one value a row, but has {len(columns)}")
    if np.any(columns < 0):
        raise ValueError(f"sample_weight is negative in {np.count_nonzero(columns < 0):,} rows: weights are 0 or more")
    return columns[0]


def _split_outcome(y: Any, event: Any, entry: Any) -> tuple[Any, Any, Any]:
    """Return `(y, event, entry)`. A scikit-survival structured `y`, which may have a field "entry" too, is split."""
    names = list(getattr(getattr(y, "dtype", None), "names", None) or ())
    has_entry = len(names) == 3 and "entry" in names
    names = [name for name in names if not (has_entry and name == "entry")]
    flags = [name for name in names if y.dtype[name].kind == "b"]
    if len(names) != 2 or len(flags) != 1:
        return y, event, entry
    if event is not None:
        raise ValueError(f"y already holds the events, in its field {flags[0]!r}: leave out event")
    if has_entry and entry is not None:
        raise ValueError("y already has a field 'entry': leave out the argument")
    return y[names[names[0] == flags[0]]], y[flags[0]], y["entry"] if has_entry else entry


def _read_entries(entry: Any, n_rows: int) -> np.ndarray:
    columns = as_numbers(read_argument(entry, n_rows, "entry"), "entry")
    if len(columns) != 1 or np.any(columns < 0):
        raise ValueError("entry must have one time for each row, from 0 up, on the same clock as y")
    return columns[0]


def _read_events(event: Any, n_rows: int) -> np.ndarray:
    columns = as_numbers(read_argument(event, n_rows, "event"), "event")
    if len(columns) != 1 or not np.isin(columns, (0, 1)).all():
        raise ValueError("event must be true or 1 where the event happened, and false or 0 where a row is censored")
    return columns[0]


def read_ids(ids: Any, n_rows: int, name: str) -> LabelColumn:
    """Read an id argument such as `qid` or `groups` as labels, with one code per distinct id and none missing."""
    first, *others = read_argument(ids, n_rows, name)
    if others:
        raise ValueError(f"{name} must have one id for every row, and has several columns: join them into one")
    labels = as_labels(first)
    places: dict[Label, int] = {}
    known = [-1 if label is None else places.setdefault(label, len(places)) for label in labels.values]
    codes = np.array([*known, -1])[labels.codes]
    if np.any(codes < 0):
        raise ValueError(f"{name} must have one id for every row, with none missing")
    return LabelColumn(codes, list(places))


def _read_times(time: Any, n_rows: int) -> RawColumn:
    """Read the argument `time` as text, or else as numbers, with datetimes in seconds."""
    first, *others = read_argument(time, n_rows, "time")
    if others:
        raise ValueError("time must have one number or datetime for every row, and has several columns")
    return first if isinstance(first, LabelColumn) else NumberColumn(as_times(first))


def as_times(column: RawColumn) -> np.ndarray:
    """Return the argument `time` as (rows,) of float64."""
    try:
        times = column.seconds if isinstance(column, TimeColumn) else PLAIN.encode(column)
    except UnreadableColumn:
        raise ValueError("time must hold numbers or datetimes, but holds other text: convert it") from None
    if not np.isfinite(times).all():
        raise ValueError("time must have one number or datetime for every row, with none missing")
    return times.astype(np.float64)


def count_labels(columns: Sequence[RawColumn], comm: Communicator) -> list[Counts]:
    """Return the rows of all workers that have each label, for each of `columns`. Numbers and times have none."""
    own = [each.counts() if isinstance(each, LabelColumn) else Counter() for each in columns]
    return [sum(others, first) for first, *others in zip(*comm.gather(own), strict=True)]


def read_text(columns: Sequence[RawColumn], notation: Notation, comm: Communicator, title: str) -> list[RawColumn]:
    """Return an argument's `columns`, with those parsed whose strings all spell numbers or times."""
    parsed = list(columns)
    for index, counts in enumerate(count_labels(columns, comm)):
        found = find_spellings(counts, notation)
        is_whole = not found.strays and found.markers == notation.missing
        if is_whole and (spelling := found.settle(notation, title, may_be_categories=False)):
            parsed[index] = ColumnSpec.spelt(spelling, found.markers).parsed(columns[index], title)
    return parsed
