"""A matrix that is never whole in memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

Chunks = Iterator[tuple[slice, np.ndarray]]


@dataclass(frozen=True)
class Storage:
    """Where pages of bins go, and how large each may be."""

    folder: str | os.PathLike[str] | None
    page_bytes: int


@dataclass(frozen=True, eq=False)
class Streamed:
    """Encoded rows that are read anew, in batches, whenever they are needed."""

    shape: tuple[int, int]
    read: Callable[[], Iterator[np.ndarray]]
    kept: Sequence[int]  # columns that stay in memory once one is asked for
    storage: Storage

    def __getitem__(self, key: Any) -> np.ndarray:
        """`[:, column]` for a kept column, or `[rows]` for ascending positions."""
        if isinstance(key, tuple):
            return self._columns[key[1]]
        return np.concatenate(
            [chunk[key[slice(*key.searchsorted([rows.start, rows.stop]))] - rows.start] for rows, chunk in chunks(self)]
        )

    def mapped(self, n_columns: int, function: Callable[[slice, np.ndarray], np.ndarray]) -> "Streamed":
        """The matrix that the function makes of each chunk, given its place."""
        return replace(self, shape=(self.shape[0], n_columns), read=lambda: (function(*pair) for pair in chunks(self)))

    def pages(self) -> Iterator[np.ndarray]:
        """The rows, in as many at a time as a page holds. Each bin is kept twice."""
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

    @cached_property
    def _columns(self) -> dict[int, np.ndarray]:
        parts = [[chunk[:, index].copy() for index in self.kept] for _, chunk in chunks(self)]
        return dict(zip(self.kept, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def chunks(matrix: Any) -> Chunks:
    """Any matrix in runs of rows, each with its place. One in memory is one run."""
    start = 0
    for chunk in matrix.read() if isinstance(matrix, Streamed) else [matrix]:
        yield slice(start, start + chunk.shape[0]), chunk
        start += chunk.shape[0]


def in_memory(matrix: Any) -> Any:
    """The whole of any matrix."""
    return np.concatenate(list(matrix.read())) if isinstance(matrix, Streamed) else matrix
