"""Writing and reading the arrays that follow a model file's header. Lengths are checked before memory is allocated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost.features.base import expect

_STORED = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")


def write_arrays(arrays: Sequence[np.ndarray]) -> tuple[list[list[Any]], bytes]:
    """Serialise flat `arrays`. Return a [stored dtype, length] entry for each, and all their bytes concatenated.

    Each array is stored in the narrowest dtype that loses nothing, and byte-shuffled: the first bytes of all items come
    first, then all second bytes, and so on, because bytes of equal significance are alike and compress well.
    """
    stored = list(map(_narrowed, arrays))
    planes = (array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes() for array in stored)
    return [[array.dtype.str[1:], len(array)] for array in stored], b"".join(planes)


class ArrayReader:
    """Reads arrays one after another from the `entries` and the bytes, `body`, that `write_arrays` returned."""

    def __init__(self, body: memoryview, entries: Sequence[Any]) -> None:
        self.body, self.entries = body, list(reversed(entries))

    @property
    def is_at_end(self) -> bool:
        """Whether everything has been read."""
        return not self.body and not self.entries

    def next(self, dtype: Any) -> np.ndarray:
        """Read the next array, and return it widened to `dtype`. Raise `ValueError` if its entry is invalid."""
        name, length = self.entries.pop()
        expect(name in _STORED and _widens(name, dtype), "an array is of the wrong type")
        stored = np.dtype(f"<{name}")
        planes = self._take(length, stored.itemsize).reshape(stored.itemsize, length)
        items = np.empty((length, stored.itemsize), np.uint8)
        for place, plane in enumerate(planes):  # several times faster than a transposed copy
            items[:, place] = plane
        with np.errstate(invalid="ignore"):
            return items.view(stored)[:, 0].astype(dtype, copy=False)

    def _take(self, length: Any, item_size: int) -> np.ndarray:
        expect(type(length) is int and 0 <= length * item_size <= len(self.body), "an array runs past the end")
        taken, self.body = np.frombuffer(self.body, np.uint8, length * item_size), self.body[length * item_size :]
        return taken


class Format1Reader(ArrayReader):
    """Reads the arrays of file format 1, which are neither narrowed nor shuffled. An entry is just a length."""

    def next(self, dtype: Any) -> np.ndarray:
        """Read the next array, which was stored as little-endian `dtype`."""
        stored = np.dtype(dtype).newbyteorder("<")
        return self._take(self.entries.pop(), stored.itemsize).view(stored).astype(dtype)


def _widens(stored: str, dtype: Any) -> bool:
    """Return whether the dtype `stored` casts safely to `dtype`, and both are floats or both are integers."""
    return np.can_cast(stored, dtype) and (stored[0] == "f") == (np.dtype(dtype).kind == "f")


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Return `array` in the narrowest dtype that holds all of its values exactly."""
    with np.errstate(over="ignore"):
        candidates = (array.astype(f"<{name}") for name in _STORED if _widens(name, array.dtype))
        return next((each for each in candidates if np.array_equal(each, array)), array)
