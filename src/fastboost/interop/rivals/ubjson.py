"""A reader for Universal Binary JSON, which XGBoost saves by default."""

from collections.abc import Callable
from typing import Any

import numpy as np

_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    """Parse `content`, which must be exactly one UBJSON value. Typed arrays are returned as NumPy arrays."""
    reader = _Reader(content)
    value = reader.value(reader.take(1))
    if reader.place != len(content):
        raise ValueError("bytes follow the end")
    return value


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content, self.place = content, 0

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self.content) - self.place:
            raise ValueError("it is cut short")
        self.place += count
        return self.content[self.place - count : self.place]

    def skip(self, marker: bytes) -> bool:
        """Consume the one-byte `marker` if it comes next, and return whether it did."""
        is_next = self.content.startswith(marker, self.place)
        self.place += is_next
        return is_next

    def numbers(self, marker: bytes, count: int) -> np.ndarray:
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)

    def size(self) -> int:
        return int(self.numbers(self.take(1), 1)[0])

    def value(self, marker: bytes) -> Any:
        if marker in _NUMBERS:
            return self.numbers(marker, 1).item()
        if marker in (b"S", b"C"):
            return self.take(self.size() if marker == b"S" else 1).decode()
        if marker == b"[":
            return self.array()
        if marker == b"{":
            return dict(self.items(b"}", lambda: (self.value(b"S"), self.value(self.take(1)))))
        return _CONSTANTS[marker]

    def array(self) -> Any:
        if not self.skip(b"$"):
            return self.items(b"]", lambda: self.value(self.take(1)))
        marker = self.take(1)
        if not self.skip(b"#"):
            raise ValueError("a typed array has no count")
        return self.numbers(marker, self.size())

    def items(self, end: bytes, read: Callable[[], Any]) -> list[Any]:
        """Read a container's items by calling `read`: as many as its count says, or else up to the marker `end`."""
        if self.skip(b"#"):
            return [read() for _ in range(self.size())]
        items = []
        while not self.skip(end):
            items.append(read())
        return items
