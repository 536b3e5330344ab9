"""The arrays after a model file's header. Each is read from bytes that are really there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost.features.base import expect

_STORED = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")


def write_arrays(arrays: Sequence[np.ndarray]) -> tuple[list[list[Any]], bytes]:
    """Return each array's stored type and length, and the bytes of all.

    An array gets the narrowest type that loses nothing. All of its first bytes come first, then all of its second, and
    so on, since bytes of one place are alike and compress well.
    """
    stored = list(map(_narrowed, arrays))
    planes = (array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes() for array in stored)
    return [[array.dtype.str[1:], len(array)] for array in stored], b"".join(planes)


class ArrayReader:
    """Reads in turn what `write_arrays` wrote."""

    def __init__(self, body: memoryview, entries: Sequence[Any]) -> None:
        self.body, self.entries = body, list(reversed(entries))

    @property
    def is_at_end(self) -> bool:
        """Whether everything has been read."""
        return not self.body and not self.entries

    def next(self, dtype: Any) -> np.ndarray:
        """Return the next array, as that type."""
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
    """Reads arrays that lie end to end as they are. Its entries are their lengths."""

    def next(self, dtype: Any) -> np.ndarray:
        """Return the next array, which is of that type."""
        stored = np.dtype(dtype).newbyteorder("<")
        return self._take(self.entries.pop(), stored.itemsize).view(stored).astype(dtype)


def _widens(stored: str, dtype: Any) -> bool:
    return np.can_cast(stored, dtype) and (stored[0] == "f") == (np.dtype(dtype).kind == "f")


def _narrowed(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        candidates = (array.astype(f"<{name}") for name in _STORED if _widens(name, array.dtype))
        return next((each for each in candidates if np.array_equal(each, array)), array)
