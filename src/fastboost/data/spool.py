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
        self.file = tempfile.TemporaryFile(dir=source.storage.folder, prefix="fastboost")  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.source = source
        self.unread: Iterator[np.ndarray] | None = None
        self.starts = [0]  # of each stored chunk in the file, and then of the next

    def read(self) -> Iterator[np.ndarray]:
        self.unread = self.unread or self.source.read()
        for number in itertools.count():
            if number + 1 < len(self.starts):
                self.file.seek(self.starts[number])
                yield np.load(self.file)
            elif (chunk := next(self.unread, None)) is not None:
                self.file.seek(self.starts[number])
                with explaining_full_disk(self.source.storage, "a fit's copy of the rows needs up to 8 bytes a value"):
                    np.save(self.file, chunk)
                self.starts.append(self.file.tell())
                yield chunk
            else:
                return
