"""The user's table behind one interface, whatever its container, and whether it comes whole or in batches of rows."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property, import_late
from fastboost._core.rows import ALONE, Communicator
from fastboost.data.matrix import Matrix, Storage, float_type, is_sparse
from fastboost.data.read.columns import RawColumn, UnreadableColumn, read_array, read_objects
from fastboost.data.read.periods import with_period_types
from fastboost.data.read.spellings import Notation

ROW_ARGUMENTS = ("y", "sample_weight", "offset", "qid", "groups", "time", "event", "entry")
FIELDS = ("X", *ROW_ARGUMENTS)

_SHORT = {"float32", "bool", "int8", "int16", "uint8", "uint16"}  # float32 holds these exactly.
_PLAIN = _SHORT | {"float64", "int32", "int64", "uint32"}
_SYNONYMS = {"float": "float32", "double": "float64", "boolean": "bool"}


def plain_name(dtype: Any) -> str:
    """Return NumPy's name for a column type of NumPy, Polars or PyArrow, or "" if it is not of plain numbers."""
    name = str(dtype).lower()
    return name if name in _PLAIN else _SYNONYMS.get(name, "")


class NumberBlocks:
    """The plain numbers of a pandas, Polars or PyArrow `frame`, whose library is slow to hand them over one by one."""

    def __init__(self, frame: Any, n_columns: int) -> None:
        self.frame, self.n_columns = frame, n_columns
        self.library = "pandas" if hasattr(type(frame), "iloc") else type(frame).__module__.partition(".")[0]

    @cached_property
    def types(self) -> list[str]:
        """For each column, the name of its NumPy dtype, or "" if it is not plain numbers."""
        if self.library == "pandas":
            types = [each if isinstance(each, np.dtype) else None for each in self.frame.dtypes.tolist()]
        elif self.library in ("polars", "pyarrow"):
            types = self.frame.dtypes if self.library == "polars" else self.frame.schema.types
        else:
            return [""] * self.n_columns
        names = list(map({each: plain_name(each) for each in set(types)}.__getitem__, types))
        # Arrow makes no matrix of flags.
        return [name.replace("bool", "") for name in names] if self.library == "pyarrow" else names

    def read(self, places: Sequence[int]) -> np.ndarray:
        """Return the plain columns at `places` as floats, with NaN for the missing. The frame must have a row."""
        frame, is_whole = self.frame, list(places) == list(range(self.n_columns))
        dtype = np.float32 if _SHORT.issuperset(map(self.types.__getitem__, places)) else np.float64
        if self.library == "pandas":
            return (frame if is_whole else frame.take(places, axis=1)).to_numpy(dtype)
        if self.library == "polars":
            return np.asarray((frame if is_whole else frame[:, places]).to_numpy(), dtype)
        frame = frame if is_whole else frame.select(places)
        batch = frame.combine_chunks().to_batches()[0] if hasattr(frame, "to_batches") else frame
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy(), dtype)

    def whole(self) -> np.ndarray | None:
        """Return the frame as a matrix if all its columns have one plain type, and it has no huge integers."""
        names = set(self.types)
        if len(names) != 1 or "" in names or not len(self.frame):
            return None
        matrix = self.read(range(self.n_columns))
        if matrix.dtype == np.float64 and names != {"float64"}:
            largest = max(np.fmax.reduce(matrix, None), -np.fmin.reduce(matrix, None))
            return None if largest >= 2**53 else matrix.astype(np.float32) if largest <= 2**24 else matrix
        return np.require(matrix, requirements="A")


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

    def read(self, index: int) -> RawColumn:
        """Read one column, and name it in any error."""
        try:
            return self.reader(index)
        except UnreadableColumn as error:
            raise UnreadableColumn(f"{self.title(index)} cannot be read: {error}") from None


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, in the user's containers. The first fields are named as the arguments of `fit`.

    `title` names the batch in messages, as "batch 3" or a file's name. `targets` has the names of several targets
    that were taken out of a frame.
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
    targets: tuple[str, ...] = ()

    def table(self) -> RawTable:
        """Return `X` as a `RawTable`."""
        return open_table(self.X)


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
    array, kind = _rows_as_array(X) if isinstance(X, list | tuple) else np.asanyarray(X), type(X).__name__
    if array.ndim == 0 and array.dtype == object:
        raise ValueError(f"X is a {kind}: pass the rows themselves, as a frame, an array or a sparse matrix")
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but this {kind} has shape {array.shape}. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row; of a Series, use to_frame() or "
            "to_dict()"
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
    return RawTable(n_rows, len(keys), keys, lambda place: read_objects([*map(dict.get, records, repeat(keys[place]))]))


def _open_columns(labels: Sequence[Any], columns: list[Any]) -> RawTable:
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the columns of X differ in length: {dict(zip(labels, map(len, columns), strict=True))}")
    return RawTable(len(columns[0]) if columns else 0, len(columns), labels, lambda index: read_column(columns[index]))


def _open_frame(X: Any) -> RawTable:
    if hasattr(type(X), "collect"):
        raise TypeError(f"X is a lazy {type(X).__name__}: call its collect() first")
    X = with_period_types(X.to_native() if hasattr(type(X), "to_native") else X)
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
    table = RawTable(X.shape[0], X.shape[1], None, lambda index: read_array(matrix[:, [index]].toarray()[:, 0]))
    return replace(table, numbers=lambda: matrix, is_sparse=True)
