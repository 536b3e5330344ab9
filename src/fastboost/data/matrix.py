"""A table encoded as numbers. Its matrix is float32 or float64, and dense, sparse or streamed from its source."""

import errno
import itertools
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from fastboost._core.threads import map_jobs, map_row_blocks
from fastboost.data.read.columns import LabelColumn

if TYPE_CHECKING:
    from typing_extensions import TypeIs

COPIED_ROWS = 8192  # This many rows of a row-major matrix stay in cache while their columns are copied.
MAX_DISK_SHARE = 0.25  # A spool takes at most this share of the free disk space, which the folds' pages need too.


class SparseMatrix(Protocol):
    """The part of SciPy's CSR and CSC interface that fastboost uses. The matrix has no duplicate entries."""

    shape: tuple[int, int]
    dtype: np.dtype
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def __getitem__(self, key: Any) -> Self: ...

    def tocsr(self, copy: bool = False) -> Self:
        """Return the matrix in CSR format."""

    def tocsc(self, copy: bool = False) -> Self:
        """Return the matrix in CSC format."""

    def tocoo(self) -> Any:
        """Return the matrix in COO format."""


Matrix = np.ndarray | SparseMatrix  # Both kinds are in memory.


@dataclass(frozen=True)
class Storage:
    """Settings for out-of-core data: the folder for pages of binned rows, and the size of a page in bytes."""

    folder: str | os.PathLike[str] | None
    page_bytes: int

    @contextmanager
    def explaining_full_disk(self, need: str) -> Iterator[None]:
        """Turn the error of a full disk into one that names the folder, the `need` for room, and the cure."""
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            where = self.folder or tempfile.gettempdir()
            raise OSError(error.errno, f"the disk of {where} is full: {need}, so pass another folder=") from None


@dataclass(frozen=True, eq=False)
class StreamedMatrix:
    """An encoded matrix that is re-read from its source, in chunks of rows, on every pass.

    `read()` yields the chunks. `kept` lists the columns that can also be read whole, as `matrix[:, column]`. The first
    such access puts them all in `cache`.
    """

    shape: tuple[int, int]
    read: Callable[[], Iterator[np.ndarray]]
    kept: Sequence[int]
    storage: Storage
    cache: dict[int, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, key: Any) -> np.ndarray:
        """Support `[:, column]` for a column in `kept`, and `[rows]` for an array of ascending row indices."""
        if isinstance(key, tuple):
            if not self.cache:
                self.keep(self.read())
            return self.cache[key[1]]
        return np.concatenate([chunk[_within(rows, key)] for rows, chunk in chunks(self)])

    def mapped(self, n_columns: int, function: Callable[[slice, np.ndarray], Any]) -> "StreamedMatrix":
        """Return a streamed matrix of `n_columns` columns whose chunks are `function(row_slice, chunk)`."""
        shape = self.shape[0], n_columns
        return replace(self, shape=shape, read=lambda: itertools.starmap(function, chunks(self)), cache={})

    def pages(self) -> Iterator[np.ndarray]:
        """Yield the unbinned rows in blocks that each fill one page once binned.

        A value is budgeted at 2 bytes, because a page stores each bin both by row and by column.
        """
        size, page = max(self.storage.page_bytes // (2 * self.shape[1]), 1), np.empty((0, 0))
        for rows, chunk in chunks(self):
            for start in range(rows.start // size * size, rows.stop, size):
                first, end = max(start, rows.start), min(start + size, rows.stop)
                if first == start:
                    page = np.empty((min(size, self.shape[0] - start), self.shape[1]), chunk.dtype, order="F")
                page = page.astype(np.result_type(page, chunk), copy=False)
                page[first - start : end - start] = chunk[first - rows.start : end - rows.start]
                if end - start == len(page):
                    yield page

    def keep(self, own_chunks: Iterable[np.ndarray]) -> None:
        """Fill `cache` from all of the matrix's chunks. A caller who reads them anyway thereby saves a pass."""
        parts = [[chunk[:, index].copy() for index in self.kept] for chunk in own_chunks]
        self.cache.update(zip(self.kept, map(np.concatenate, zip(*parts, strict=True)), strict=True))


AnyMatrix = Matrix | StreamedMatrix
Recoding = Mapping[int, np.ndarray]  # For each column, it has the new code of each old one, and last that of NaN.


def spooled(matrix: AnyMatrix) -> AnyMatrix:
    """Return a streamed `matrix` whose first pass copies it to a temporary file, and whose later passes read that.

    A matrix in memory, or one for which the disk has too little room, is returned as it is.
    """
    if not isinstance(matrix, StreamedMatrix):
        return matrix
    free = shutil.disk_usage(matrix.storage.folder or tempfile.gettempdir()).free
    has_room = 8 * matrix.shape[0] * matrix.shape[1] < MAX_DISK_SHARE * free
    return replace(matrix, read=_Spool(matrix).read) if has_room else matrix


class _Spool:
    """The chunks of `source` that any pass has reached so far, in an unnamed file. One thread's passes may overlap.

    `starts` has the position of each stored chunk in the file, and then its end. `unread` yields the later chunks.
    """

    def __init__(self, source: StreamedMatrix) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, dir=source.storage.folder, prefix="fastboost")  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.source = source
        self.unread: Iterator[np.ndarray] | None = None
        self.starts = [0]

    def read(self) -> Iterator[np.ndarray]:
        for number in itertools.count():
            if number + 1 == len(self.starts) and not self._store_next():
                return
            self.file.seek(self.starts[number])
            yield np.load(self.file)

    def _store_next(self) -> bool:
        """Append the source's next chunk to the file, and return whether there was one."""
        # An error ends an iterator, which must not pass for the end of the rows. So it is put back only on success.
        unread, self.unread = self.unread or itertools.islice(self.source.read(), len(self.starts) - 1, None), None
        if (chunk := next(unread, None)) is not None:
            self.file.seek(self.starts[-1])
            with self.source.storage.explaining_full_disk("a fit's copy of the rows needs up to 8 bytes a value"):
                np.save(self.file, chunk)
            self.starts.append(self.file.tell())
        self.unread = unread
        return chunk is not None


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """An encoded table: a (rows, columns) numeric matrix, and what derived features need that it does not hold.

    By column index, `strings` has the raw values of text, id and digit columns. `offsets` has each row's own offset
    from UTC in seconds, or NaN, for the datetime columns whose offsets were mixed in training. `vectors` has each
    column of vectors in full, as (rows, width) of float32.
    """

    matrix: AnyMatrix
    strings: Mapping[int, LabelColumn] = field(default_factory=dict)
    offsets: Mapping[int, np.ndarray] = field(default_factory=dict)
    vectors: Mapping[int, np.ndarray] = field(default_factory=dict)

    def without(self, columns: Collection[int]) -> "EncodedRows":
        """Return the rows with nothing beside the matrix for some `columns`."""
        beside = self.strings, self.offsets, self.vectors
        return EncodedRows(self.matrix, *({key: each[key] for key in each if key not in columns} for each in beside))  # type: ignore[arg-type]

    def take(self, chosen: np.ndarray) -> "EncodedRows":
        """Return the subset of rows at the ascending indices `chosen`."""
        return self.for_chunk(self.matrix[chosen], chosen)

    def for_chunk(self, chunk: AnyMatrix, chosen: np.ndarray) -> "EncodedRows":
        """Return the rows at the indices `chosen`, whose part of the matrix the caller has at hand as `chunk`."""
        strings = {index: each.take(chosen) for index, each in self.strings.items()}
        offsets = {index: each[chosen] for index, each in self.offsets.items()}
        return EncodedRows(chunk, strings, offsets, {index: each[chosen] for index, each in self.vectors.items()})


def chunks(matrix: AnyMatrix) -> Iterator[tuple[slice, Any]]:
    """Yield (row slice, chunk) for consecutive chunks of the matrix's rows. A matrix in memory is one chunk."""
    start = 0
    for chunk in matrix.read() if isinstance(matrix, StreamedMatrix) else [matrix]:
        yield slice(start, start + chunk.shape[0]), chunk
        start += chunk.shape[0]


def _within(rows: slice, chosen: np.ndarray) -> np.ndarray:
    """Return those of the ascending row indices `chosen` that lie in the chunk `rows`, counted from its start."""
    return chosen[slice(*chosen.searchsorted([rows.start, rows.stop]))] - rows.start


def recoded(matrix: AnyMatrix, recoding: Recoding) -> AnyMatrix:
    """Return a copy of the dense or streamed `matrix` with its columns recoded, or itself if `recoding` is empty."""

    def recode(index: int, codes: np.ndarray) -> np.ndarray:
        return recoding[index].astype(codes.dtype)[np.fmin(codes, len(recoding[index]) - 1).astype(np.intp)]

    return _changed(matrix, recoding, recode) if recoding else matrix


def capped(matrix: AnyMatrix, column: int, cap: float) -> AnyMatrix:
    """Return a copy of the dense or streamed `matrix` in which no value of one `column` is above `cap`."""
    return _changed(matrix, [column], lambda _, values: np.minimum(values, cap))


def _changed(matrix: AnyMatrix, columns: Collection[int], change: Callable[[int, np.ndarray], Any]) -> AnyMatrix:
    if isinstance(matrix, StreamedMatrix):
        cache = {index: change(index, each) if index in columns else each for index, each in matrix.cache.items()}
        return replace(matrix.mapped(matrix.shape[1], lambda _, chunk: _changed(chunk, columns, change)), cache=cache)
    copy = np.array(to_dense(matrix, 0))
    for index in columns:
        copy[:, index] = change(index, copy[:, index])
    return copy


def in_memory(matrix: AnyMatrix) -> Matrix:
    """Return any matrix whole, reading it if it is streamed."""
    return np.concatenate(list(matrix.read())) if isinstance(matrix, StreamedMatrix) else matrix


def is_sparse(data: object) -> "TypeIs[SparseMatrix]":
    """Return whether `data` is a SciPy sparse array or matrix, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def to_dense(matrix: Matrix, absent: float) -> np.ndarray:
    """Return the matrix as an array, with `absent` where a sparse one has no entry."""
    if not is_sparse(matrix):
        return matrix
    entries, dense = matrix.tocoo(), np.full(matrix.shape, absent, matrix.dtype)
    dense[entries.row, entries.col] = entries.data
    return dense


def float_type(dtype: np.dtype, values: np.ndarray) -> type | None:
    """Return float32 if it holds `values` of `dtype` exactly, else float64, or None for integers beyond 2**53."""
    if dtype.kind == "f" or dtype.itemsize <= 2:
        return np.float32 if dtype.itemsize <= 4 else np.float64
    largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return np.float32 if largest <= 2**24 else np.float64 if largest <= 2**53 else None


def stack(columns: Sequence[np.ndarray], n_threads: int = 1) -> np.ndarray:
    """Stack 1-D `columns` into a column-major matrix: float32 if that loses nothing, and else float64."""
    narrow = all(float_type(column.dtype, column) is np.float32 for column in columns)
    matrix = np.empty((len(columns[0]), len(columns)), np.float32 if narrow else np.float64, order="F")
    map_jobs(lambda index: np.copyto(matrix[:, index], columns[index], "unsafe"), range(len(columns)), n_threads)
    return matrix


def by_rows(matrix: Matrix) -> Matrix:
    """Return a sparse matrix as CSR, for fast access to rows, and a dense one unchanged."""
    return matrix.tocsr() if is_sparse(matrix) else matrix


def column_of(matrix: AnyMatrix, index: int) -> np.ndarray:
    """Return column `index` as a dense 1-D array. That takes a pass over a `StreamedMatrix`, unless it is `kept`."""
    if isinstance(matrix, StreamedMatrix) and index not in matrix.kept:
        return np.concatenate([np.empty(0), *(chunk[:, index] * 1.0 for _, chunk in chunks(matrix))])
    return to_dense(matrix[:, [index]], 0)[:, 0] if is_sparse(matrix) else matrix[:, index]


def columns_of(chunk: Matrix, indices: Sequence[int]) -> np.ndarray:
    """Return some columns of a matrix in memory, as (columns, rows) of float64."""
    return np.ascontiguousarray(to_dense(chunk[:, list(indices)], 0).T, np.float64)


def take_columns(matrix: AnyMatrix, indices: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """Return the columns `indices` as a dense array: of the rows at the ascending indices `chosen`, or of all."""
    parts = []
    for rows, chunk in chunks(matrix):
        if chosen is None:
            parts.append(to_dense(chunk[:, indices], 0))
        elif is_sparse(chunk):
            parts.append(to_dense(chunk.tocsr()[_within(rows, chosen)][:, indices], 0))
        else:
            parts.append(chunk[np.ix_(_within(rows, chosen), indices)])
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(indices)), np.float32), *parts])


def dense_blocks(
    matrix: Matrix, indices: Sequence[int] | np.ndarray, size: int = 4096
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the slice of each `size` rows, and their columns `indices` as a dense array. There is at least one."""
    matrix = by_rows(matrix)
    for start in range(0, max(matrix.shape[0], 1), size):
        yield slice(start, start + size), to_dense(matrix[start : start + size][:, indices], 0)


def side_by_side(matrix: AnyMatrix, blocks: Sequence[np.ndarray], n_threads: int = 1) -> Any:
    """Return `matrix` with the features in `blocks`, each of shape (features, rows), appended as columns."""
    if not blocks:
        return matrix
    if isinstance(matrix, StreamedMatrix):
        width = matrix.shape[1] + sum(map(len, blocks))
        return matrix.mapped(width, lambda rows, chunk: side_by_side(chunk, [block[:, rows] for block in blocks]))
    if is_sparse(matrix):
        from scipy import sparse

        return sparse.hstack([matrix, sparse.csr_array(np.vstack(blocks).T)], "csr")
    assert isinstance(matrix, np.ndarray)
    parts = [matrix.T, *blocks]
    joined = np.empty((sum(map(len, parts)), len(matrix)), np.result_type(*{part.dtype for part in parts}))

    def copy(rows: slice) -> None:
        for start in range(rows.start, rows.stop, COPIED_ROWS):
            piece = slice(start, min(start + COPIED_ROWS, rows.stop))
            np.concatenate([part[:, piece] for part in parts], out=joined[:, piece])

    map_row_blocks(copy, len(matrix), n_threads)
    return joined.T
