"""Reading and writing Universal Binary JSON, which XGBoost saves by default.

Each function that reads takes the content and a place in it, and returns a value and the place after it. Content that
is cut short raises an error of indexing or unpacking.
"""

import struct
from typing import Any

import numpy as np

_CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {marker: np.dtype(f">{code}") for marker, code in _CODES.items()}
_CONSTANTS = dict(zip(b"ZTF", (None, True, False), strict=True))
_STRING, _CHARACTER, _ARRAY, _OBJECT, _TYPE, _COUNT = b"SC[{$#"


def loads(content: bytes) -> Any:
    """Parse `content`, which must be exactly one UBJSON value. Typed arrays are returned as NumPy arrays."""
    value, place = _value(content, 0)
    if place != len(content):
        raise ValueError("bytes follow the end, or it is cut short")
    return value


def dumps(value: Any) -> bytes:
    """Return `value`, of dicts, lists, strings and numbers, as UBJSON. Fractions become float32, as in XGBoost."""
    if isinstance(value, dict):
        return b"{%b}" % b"".join(dumps(key)[1:] + dumps(item) for key, item in value.items())
    if isinstance(value, list):
        return b"[#%b%b" % (dumps(len(value)), b"".join(map(dumps, value)))
    if isinstance(value, str):
        return b"S%b%b" % (dumps(len(value.encode())), value.encode())
    marker = b"L" if isinstance(value, int) else b"d"
    return marker + _NUMBERS[marker[0]].pack(value)


def _value(content: bytes, place: int) -> tuple[Any, int]:
    marker, place = content[place], place + 1
    if marker == _ARRAY and content[place] == _TYPE:
        if content[place + 2] != _COUNT:
            raise ValueError("a typed array has no count")
        dtype, (count, place) = _DTYPES[content[place + 1]], _size(content, place + 3)
        return np.frombuffer(content, dtype, count, place), place + count * dtype.itemsize
    if marker in (_ARRAY, _OBJECT):
        return _container(content, place, marker)
    if marker in (_STRING, _CHARACTER):
        size, place = _size(content, place) if marker == _STRING else (1, place)
        return content[place : place + size].decode(), place + size
    if number := _NUMBERS.get(marker):
        return number.unpack_from(content, place)[0], place + number.size
    return _CONSTANTS[marker], place


def _size(content: bytes, place: int) -> tuple[int, int]:
    number = _NUMBERS[content[place]]
    if (size := number.unpack_from(content, place + 1)[0]) < 0:
        raise ValueError("a size is negative")
    return size, place + 1 + number.size


def _container(content: bytes, place: int, marker: int) -> tuple[Any, int]:
    """Read as many items as the container's count says, or else up to its closing bracket."""
    count, place = _size(content, place + 1) if content[place] == _COUNT else (None, place)
    keys, values, closing = [], list[Any](), marker + 2
    while content[place] != closing if count is None else len(values) < count:
        if marker == _OBJECT:
            size, place = _size(content, place)
            keys.append(content[place : (place := place + size)].decode())
        value, place = _value(content, place)
        values.append(value)
    return dict(zip(keys, values, strict=True)) if marker == _OBJECT else values, place + (count is None)
