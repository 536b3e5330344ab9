"""The user's table behind one interface, whatever its container, and whether it comes whole or in batches of rows."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property, import_late
from fastboost._core.rows import ALONE, Communicator
from fastboost.data.matrix import Matrix, Storage, float_type, is_sparse
from fastboost.data.read.blocks import NumberBlocks
from fastboost.data.read.columns import RawColumn, UnreadableColumn, read_array, read_objects
from fastboost.data.read.spellings import Notation

ROW_ARGUMENTS = ("y", "sample_weight", "offset", "qid", "groups", "time", "event", "entry")
FIELDS = ("X", *ROW_ARGUMENTS)


def _nothing(*_: int) -> Any:
    """Return None. Unlike a lambda this can be pickled, so workers can exchange a table that has only labels."""


@dataclass(frozen=True)
class RawTable:
    """The user's table in any container, whose columns are read on demand.

    `labels` has the column labels, if the container has any. `reader(index)` reads one column, and `numbers()` returns
    the whole table as a float matrix, or None if it is not plain numbers. The command knows its file's `notation`.
    """

    n_rows: int
    n_columns: int
    labels: Sequence[Any] | None
    reader: Callable[[int], RawColumn] = _nothing
    numbers: Callable[[], Matrix | None] = _nothing
    is_sparse: bool = False
    notation: Notation | None = None
    blocks: NumberBlocks | None = None  # A frame can also hand over several numeric columns at once.

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The columns' labels as text."""
        return None if self.labels is None else tuple(map(str, self.labels))

    def title(self, index: int) -> str:
        """Return how a message refers to a column."""
        return f"column {index if self.labels is None else self.labels[index]!r}"

    def cached(self) -> "RawTable":
        """Return the same table, in which each column is read only once."""
        return replace(self, reader=cache(self.reader), numbers=cache(self.numbers))

    def read(self, index: int) -> RawColumn:
        """Read one column, and name it in any error."""
        try:
            return self.reader(index)
        except UnreadableColumn as error:
            raise UnreadableColumn(f"{self.title(index)} cannot be read: {error}") from None


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, in the user's containers. The first fields are named as the arguments of `fit`.

    `title` names the batch in messages, as "batch 3" or a file's name. `hidden` lists the columns of `X` that are not
    features, such as the target.
    """

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    groups: Any = None
    time: Any = None
    event: Any = None
    entry: Any = None
    title: str = ""
    hidden: tuple[str, ...] = ()

    def table(self) -> RawTable:
        """Return `X` as a `RawTable`, without the `hidden` columns."""
        table = open_table(self.X)
        if not self.hidden:
            return table
        labels = table.labels or ()
        kept = [index for index, label in enumerate(labels) if label not in self.hidden]
        return RawTable(
            table.n_rows, len(kept), [labels[index] for index in kept], lambda index: table.reader(kept[index])
        )


@dataclass(frozen=True, eq=False)
class Batches:
    """A re-readable source of rows: every call of `read` yields the same batches.

    On a cluster, `partitions` has each batch's partition number. With a `storage`, the rows are streamed and their bins
    are kept on disk. `is_whole` says that the table is a single batch in memory. `is_typed` says that the columns'
    types were stored, as in Parquet, and not guessed batch by batch.
    """

    read: Callable[[], Iterable[Batch]]
    comm: Communicator = ALONE
    partitions: Sequence[int] = ()
    storage: Storage | None = None
    is_whole: bool = False
    is_typed: bool = False

    @classmethod
    def whole(cls, batch: Batch) -> "Batches":
        """Return the source for a table in memory, which is the single `batch`."""
        return cls(lambda: [batch], is_whole=True)


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Prefix `title`, unless it is empty, to the message of a `ValueError` or `TypeError` raised in the block."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not title:
            raise
        kind = type(error) if type(error) in (TypeError, UnreadableColumn) else ValueError
        raise kind(f"{title}: {error}") from None


def is_series(data: Any) -> bool:
    """Return whether `data` is a pandas or Polars series, or a PyArrow chunked array."""
    return type(data).__name__ in ("Series", "ChunkedArray") and hasattr(data, "to_numpy")


def is_scalar(item: Any) -> bool:
    """Return whether `item`, a value of a dict, is one row's value and not a column."""
    return not isinstance(item, list | tuple | set | frozenset) and not np.ndim(item)


def read_column(data: Any) -> RawColumn:
    """Read a one-dimensional container of any kind."""
    # narwhals takes only series, so wrap a plain Arrow array, and pandas' arrays and indexes.
    if hasattr(data, "to_pylist") and not is_series(data):
        data = sys.modules["pyarrow"].chunked_array([data])
    if hasattr(data, "factorize") and not is_series(data):
        data = sys.modules["pandas"].Series(data)
    if is_series(data):
        return import_late("fastboost.data.read.frames").read_series(data)
    return read_objects(list(data)) if isinstance(data, list | tuple) else read_array(np.asanyarray(data))


def open_table(X: Any) -> RawTable:
    """Wrap any supported container as a `RawTable`. Raise an error if `X` is not a table or exceeds the limits."""
    if isinstance(X, RawTable):
        return X
    if is_sparse(X):
        table = _open_sparse(X)
    elif not is_series(X) and (hasattr(X, "collect") or hasattr(X, "columns")):  # A Series' labels are attributes.
        table = _open_frame(X)
    elif isinstance(X, Mapping):
        table = _open_columns(list(X), [[item] if is_scalar(item) else item for item in X.values()])
    elif isinstance(X, list | tuple) and X and (hasattr(X[0], "keys") or hasattr(X[0], "_asdict")):
        table = _open_records(X)
    elif isinstance(X, np.ndarray) and X.dtype.names:
        table = _open_columns(X.dtype.names, [X[name] for name in X.dtype.names])
    else:
        table = _open_array(X)
    _check_size(table.n_rows, table.n_columns)
    if repeated := [name for name, count in Counter(table.names or ()).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}: rename them")
    return table


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows > limits.MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and the limit on one machine is {limits.MAX_ROWS:,}: use Dask")
    if n_columns > limits.MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {limits.MAX_COLUMNS:,}: drop some")


def _as_floats(array: np.ndarray) -> np.ndarray | None:
    dtype = float_type(array.dtype, array) if array.dtype.kind in "biuf" else None
    # On Windows and Apple's processors a long double counts as float64, but the kernels need the view to say so.
    return None if dtype is None else np.require(array, dtype, "A").view(dtype)


def _open_array(X: Any) -> RawTable:
    array = _rows_as_array(X) if isinstance(X, list | tuple) else np.asanyarray(X)
    if array.ndim == 0 and array.dtype == object:
        raise ValueError(
            f"X is a {type(X).__name__}: pass the rows themselves, as a frame, an array or a sparse matrix"
        )
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but this {type(X).__name__} has shape {array.shape}. Reshape your "
            "data with reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row; of a Series, use "
            "to_frame() or to_dict()"
        )
    array = array if np.ma.is_masked(array) else np.asarray(array)
    table = RawTable(len(array), array.shape[1], None, lambda index: read_array(array[:, index]))
    return table if np.ma.is_masked(array) else replace(table, numbers=lambda: _as_floats(array))


def _rows_as_array(rows: Sequence[Any]) -> np.ndarray:
    if len({len(row) if hasattr(row, "__len__") and not isinstance(row, str) else -1 for row in rows}) > 1:
        raise ValueError(
            "the rows of X differ in length: give each a value for every column, with None if it is missing"
        )
    objects = np.array(rows, dtype=object)
    return objects.astype(float) if set(map(type, objects.flat)) == {float} else objects


def _open_records(rows: Sequence[Any]) -> RawTable:
    records = [row if type(row) is dict else row._asdict() if hasattr(row, "_asdict") else dict(row) for row in rows]
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    n_rows = len(records) if keys else 0
    return RawTable(
        n_rows, len(keys), keys, lambda index: read_objects(list(map(dict.get, records, repeat(keys[index]))))
    )


def _open_columns(labels: Sequence[Any], columns: list[Any]) -> RawTable:
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the columns of X differ in length: {dict(zip(labels, map(len, columns), strict=True))}")
    return RawTable(len(columns[0]) if columns else 0, len(columns), labels, lambda index: read_column(columns[index]))


def _open_frame(X: Any) -> RawTable:
    if hasattr(type(X), "collect"):
        raise TypeError(f"X is a lazy {type(X).__name__}: call its collect() first")
    if hasattr(type(X), "to_native"):
        X = X.to_native()
    labels = X.column_names if hasattr(type(X), "column_names") else X.columns
    labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)

    def read(index: int) -> RawColumn:
        with lock:  # pandas fills its caches of labels and columns in ways that are not safe for threads.
            series = X[labels[index]]
        return read_column(series)

    blocks, lock = NumberBlocks(X, len(labels)), threading.Lock()
    return RawTable(len(X), len(labels), labels, read, blocks.whole, blocks=blocks)


def _open_sparse(X: Any) -> RawTable:
    from scipy import sparse

    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but has shape {X.shape}. Reshape your data")
    _check_size(*X.shape)
    if X.dtype.kind not in "biuf":
        raise UnreadableColumn("Complex data not supported: split X into real and imaginary columns")
    if X.format not in ("csr", "csc"):
        X = X.copy().tocsr()  # Copying makes SciPy check the indices.
    kind = sparse.csr_array if X.format == "csr" else sparse.csc_array
    data = np.require(X.data, float_type(X.dtype, X.data) or np.float64, ["A", "C"])
    matrix = kind((data, np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr)), shape=X.shape)
    matrix.check_format(full_check=True)
    if np.any(np.diff(matrix.indptr) < 0):
        raise ValueError("X is not a valid sparse array: its indptr must not decrease")
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64, copy=True)
        matrix.sum_duplicates()
    return RawTable(
        X.shape[0], X.shape[1], None, lambda index: read_array(matrix[:, [index]].toarray()[:, 0]), lambda: matrix, True
    )
