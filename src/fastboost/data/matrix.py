"""The encoded feature matrix, in float32 or float64: dense, sparse, or streamed and never whole in memory."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from fastboost._core.threads import map_jobs, map_row_blocks

if TYPE_CHECKING:
    from typing_extensions import TypeIs

BLOCK_VALUES = 2**16  # about how many values `map_columns` processes at a time
COPIED_ROWS = 8192  # at a time, so that a row-major matrix stays in cache while its columns are copied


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


Matrix = np.ndarray | SparseMatrix  # in memory


@dataclass(frozen=True)
class Storage:
    """Settings for out-of-core data: the folder for pages of binned rows, and the size of a page in bytes."""

    folder: str | os.PathLike[str] | None
    page_bytes: int


@dataclass(frozen=True, eq=False)
class StreamedMatrix:
    """An encoded matrix that is re-read from its source, in chunks of rows, on every pass.

    `read()` yields the chunks. `kept` lists the columns that can also be read whole, as `matrix[:, column]`.
    """

    shape: tuple[int, int]
    read: Callable[[], Iterator[np.ndarray]]
    kept: Sequence[int]  # the columns that `[:, column]` can return; the first such access caches them all
    storage: Storage
    cache: dict[int, np.ndarray] = field(default_factory=dict)  # the `kept` columns, once they have been read

    def __getitem__(self, key: Any) -> np.ndarray:
        """Support `[:, column]` for a column in `kept`, and `[rows]` for an array of ascending row indices."""
        if isinstance(key, tuple):
            if not self.cache:
                self.keep([self.kept_of(chunk) for _, chunk in chunks(self)])
            return self.cache[key[1]]
        return np.concatenate(
            [chunk[key[slice(*key.searchsorted([rows.start, rows.stop]))] - rows.start] for rows, chunk in chunks(self)]
        )

    def mapped(self, n_columns: int, function: Callable[[slice, np.ndarray], Any]) -> "StreamedMatrix":
        """Return a streamed matrix of `n_columns` columns whose chunks are `function(row_slice, chunk)`."""
        shape = self.shape[0], n_columns
        return replace(self, shape=shape, read=lambda: (function(*pair) for pair in chunks(self)), cache={})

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

    def kept_of(self, chunk: np.ndarray) -> list[np.ndarray]:
        """Return copies of the `kept` columns of one chunk."""
        return [chunk[:, index].copy() for index in self.kept]

    def keep(self, parts: Sequence[list[np.ndarray]]) -> None:
        """Fill `cache` from `kept_of` each chunk. A caller who reads all chunks anyway thereby saves a pass."""
        self.cache.update(zip(self.kept, map(np.concatenate, zip(*parts, strict=True)), strict=True))


AnyMatrix = Matrix | StreamedMatrix


def chunks(matrix: AnyMatrix) -> Iterator[tuple[slice, Any]]:
    """Yield (row slice, chunk) for consecutive chunks of the matrix's rows. A matrix in memory is one chunk."""
    start = 0
    for chunk in matrix.read() if isinstance(matrix, StreamedMatrix) else [matrix]:
        yield slice(start, start + chunk.shape[0]), chunk
        start += chunk.shape[0]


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


def take_rows(matrix: AnyMatrix, chosen: np.ndarray, n_threads: int) -> Any:
    """Return `matrix[chosen]` for the ascending row indices `chosen`. A dense matrix is copied on several threads."""
    if n_threads == 1 or not isinstance(matrix, np.ndarray):
        return matrix[chosen]
    taken = np.empty_like(matrix, shape=(len(chosen), matrix.shape[1]))
    map_row_blocks(lambda rows: np.copyto(taken[rows], matrix[chosen[rows]]), len(chosen), n_threads)
    return taken


def column_of(matrix: AnyMatrix, index: int) -> np.ndarray:
    """Return column `index` as a dense 1-D array. For a `StreamedMatrix`, the column must be in `kept`."""
    return to_dense(matrix[:, [index]], 0)[:, 0] if is_sparse(matrix) else matrix[:, index]


def columns_of(chunk: Matrix, indices: Sequence[int]) -> np.ndarray:
    """Return some columns of a matrix in memory, as (columns, rows) of float64."""
    return np.ascontiguousarray(to_dense(chunk[:, list(indices)], 0).T, np.float64)


def take_columns(matrix: AnyMatrix, indices: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """Return the columns `indices` as a dense array: of the rows at the ascending indices `chosen`, or of all."""
    parts = []
    for rows, chunk in chunks(matrix):
        if chosen is not None:
            own = chosen[slice(*chosen.searchsorted([rows.start, rows.stop]))] - rows.start
            chunk = by_rows(chunk)[own] if is_sparse(chunk) else chunk
        is_indexed = chosen is not None and not is_sparse(chunk)
        parts.append(chunk[np.ix_(own, indices)] if is_indexed else to_dense(chunk[:, indices], 0))
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(indices)), np.float32), *parts])


def dense_blocks(
    matrix: Matrix, indices: Sequence[int] | np.ndarray, size: int = 4096
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the slice of each `size` rows, and their columns `indices` as a dense array. There is at least one."""
    matrix = by_rows(matrix)
    for start in range(0, max(matrix.shape[0], 1), size):
        yield slice(start, start + size), to_dense(matrix[start : start + size][:, indices], 0)


def map_columns(matrix: AnyMatrix, indices: Sequence[int], function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply `function` to the columns `indices`, a block of rows at a time, and return (features, rows) of float32.

    `function` maps (columns, rows) of float64 to (features, rows). Its floating-point warnings are silenced.
    """
    size, blocks = max(BLOCK_VALUES // len(indices), 256), []
    for _, chunk in chunks(matrix):
        chunk = by_rows(chunk)
        for start in range(0, max(chunk.shape[0], 1), size):
            with np.errstate(all="ignore"):
                blocks.append(function(columns_of(chunk[start : start + size], indices)).astype(np.float32))
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def side_by_side(matrix: AnyMatrix, blocks: Sequence[np.ndarray], n_threads: int = 1) -> Any:
    """Return `matrix` with the features in `blocks`, each of shape (features, rows), appended as columns."""
    if blocks and isinstance(matrix, StreamedMatrix):
        width = matrix.shape[1] + sum(map(len, blocks))
        return matrix.mapped(width, lambda rows, chunk: side_by_side(chunk, [block[:, rows] for block in blocks]))
    if not blocks:
        return matrix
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
