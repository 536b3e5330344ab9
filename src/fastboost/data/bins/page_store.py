"""Pages of binned rows on disk.

The pages share one unnamed temporary file, which the system removes once they are freed, or after a crash.
"""

import errno
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from fastboost._kernels.runtime.constants import TILE_WIDTH
from fastboost.data.bins.pages import Entries, Page, Tile
from fastboost.data.matrix import Storage


class _Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


@contextmanager
def explaining_full_disk(storage: Storage, need: str) -> Iterator[None]:
    """Turn the error of a full disk into one that names the folder, the `need` for room, and the cure."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        where = storage.folder or tempfile.gettempdir()
        raise OSError(error.errno, f"the disk of {where} is full: {need}, so pass another folder=") from None


def store_pages(pages: Iterable[Page], storage: Storage) -> list[Page]:
    """Write `pages` to disk one at a time, and return them with their arrays memory-mapped from the file."""
    with (
        explaining_full_disk(storage, "the binned rows need 2 bytes a value"),
        tempfile.TemporaryFile(dir=storage.folder, prefix="fastboost") as file,
    ):
        written = []
        for page in pages:
            start = file.tell()
            stored = _with_arrays(page, partial(_write, file))
            file.write(bytes(-file.tell() % mmap.PAGESIZE))
            written.append((stored, start, file.tell() - start))
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def view(array: _Stored) -> np.ndarray:
        return np.ndarray(array.shape, array.dtype, mapping, array.offset)

    return [
        replace(_with_arrays(stored, view), release=partial(_release, mapping, start, size))
        for stored, start, size in written
    ]


def _with_arrays(page: Page, convert: Callable[[Any], Any]) -> Page:
    """Return a copy of `page` with `convert` applied to each array of its tiles and sparse entries."""
    tiles = [Tile(*map(convert, tile)) for tile in page.tiles]
    return replace(
        page, tiles=tiles, by_row=Entries(*map(convert, page.by_row)), by_column=Entries(*map(convert, page.by_column))
    )


def _write(file: IO[bytes], array: np.ndarray) -> _Stored:
    stored = _Stored(file.tell(), array.shape, array.dtype)
    file.write(array.ravel().data)
    file.write(bytes(TILE_WIDTH + -file.tell() % TILE_WIDTH))  # the padding of a tile, and alignment
    return stored


def _release(mapping: mmap.mmap, start: int, size: int) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED, start, size)
