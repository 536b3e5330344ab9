"""A temporary copy on disk of a streamed matrix, so that a fit reads and encodes its source only once."""

import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastboost.data.bins.page_store import explaining_full_disk
from fastboost.data.matrix import AnyMatrix, StreamedMatrix

MAX_DISK_SHARE = 0.25  # of the free space, which the pages of the folds need too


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
    """The chunks of `source` that any pass has reached so far, in an unnamed file. One thread's passes may overlap."""

    def __init__(self, source: StreamedMatrix) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, dir=source.storage.folder, prefix="fastboost")  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.source = source
        self.unread: Iterator[np.ndarray] | None = None  # the source's chunks after the stored ones
        self.starts = [0]  # of each stored chunk in the file, and then of the next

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
            with explaining_full_disk(self.source.storage, "a fit's copy of the rows needs up to 8 bytes a value"):
                np.save(self.file, chunk)
            self.starts.append(self.file.tell())
        self.unread = unread
        return chunk is not None
