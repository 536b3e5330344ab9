"""The model file, as `docs/model-format.md` describes it. A file is untrusted: everything in it is checked."""

import json
import os
import secrets
import shutil
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fastboost import _limits
from fastboost._kernels.dtypes import NODE
from fastboost._links import LINKS
from fastboost.data.schema import Column, Schema
from fastboost.model.forest import Forest
from fastboost.model.parts import Parts

VERSION = 1
MAGIC = b"\x89FASTBOOST\r\n"
PREAMBLE = struct.Struct("<12sIQ")  # the magic, the version, the header's length
CHECKSUM = struct.Struct("<I")
FOREST_ARRAYS: dict[str, Any] = {"baseline": "f8", "nodes": NODE, "sizes": "i4", "outputs": "i4", "members": "i4"}


class ModelFileError(ValueError):
    """A model file is damaged, foreign, or from a newer release."""


def encode(parts: Parts) -> bytes:
    """The bytes of a model file."""
    schema, classes = parts.schema, parts.classes
    arrays = [getattr(parts.forest, name) for name in FOREST_ARRAYS]
    header = {
        "n_columns": schema.n_columns,
        "names": schema.names,
        "named": schema.named,
        "columns": [
            {
                "index": index,
                "kind": column.kind,
                "categories": column.categories,
                "origin": column.origin,
                "zone": column.zone,
            }
            for index, column in sorted(schema.special.items())
        ],
        "link": parts.link,
        "classes": None if classes is None else {"dtype": _class_dtype(classes), "values": classes.tolist()},
        "record": parts.record,
        "lengths": [len(array) for array in arrays],
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    body = b"".join(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes() for array in arrays)
    content = PREAMBLE.pack(MAGIC, VERSION, len(text)) + text + body
    return content + CHECKSUM.pack(zlib.crc32(content))


def decode(content: bytes) -> Parts:
    """The model in those bytes."""
    if not content.startswith(MAGIC) or len(content) < PREAMBLE.size + CHECKSUM.size:
        raise ModelFileError("this is not a fastboost model file; for a rival's, use from_xgboost or from_lightgbm")
    _, version, header_size = PREAMBLE.unpack_from(content)
    if version > VERSION:
        raise ModelFileError(f"this model has format {version}, newer than the {VERSION} known here: upgrade fastboost")
    body = memoryview(content)[: -CHECKSUM.size]
    if CHECKSUM.pack(zlib.crc32(body)) != content[-CHECKSUM.size :] or version < 1:
        raise ModelFileError("this model file is damaged or cut short: its checksum is wrong")
    try:
        header = json.loads(bytes(body[PREAMBLE.size :][:header_size]))
        return _read_parts(header, _Arrays(body[PREAMBLE.size :][header_size:], _typed(header["lengths"], list)))
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"this model file is invalid: {error!s:.200}") from None


def write(parts: Parts, path: str | os.PathLike[str]) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    content, target = encode(parts), Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {os.fspath(path)!r}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Parts:
    """The model in a file."""
    with Path(path).open("rb") as file:
        content = file.read(len(MAGIC))
        return decode(content + file.read() if content == MAGIC else content)


class _Arrays:
    # The arrays after the header, in turn. Each is copied from bytes that are really there.
    def __init__(self, body: memoryview, lengths: list[Any]) -> None:
        self.body, self.lengths = body, lengths[::-1]

    def next(self, dtype: Any) -> np.ndarray:
        stored, length = np.dtype(dtype).newbyteorder("<"), _typed(self.lengths.pop(), int)
        _need(0 <= length * stored.itemsize <= len(self.body), "an array runs past the end")
        array, self.body = np.frombuffer(self.body, stored, length), self.body[length * stored.itemsize :]
        return array.astype(dtype)


def _read_parts(header: Any, arrays: _Arrays) -> Parts:
    schema, link, classes = _read_schema(header), header["link"], _read_classes(header["classes"])
    forest = Forest(**{name: arrays.next(dtype) for name, dtype in FOREST_ARRAYS.items()})
    _need(not arrays.body and not arrays.lengths, "it has more arrays than a model")
    forest.check(schema.n_columns, schema.n_categories())
    n_classes = {"logistic": 2 if len(forest.baseline) == 1 else -1, "softmax": len(forest.baseline)}.get(link)
    _need(link in LINKS and n_classes == (None if classes is None else len(classes)), "its link and classes disagree")
    return Parts(schema, forest, link, classes, _typed(header["record"], dict))


def _read_schema(header: Any) -> Schema:
    n_columns, names = _typed(header["n_columns"], int), header["names"]
    _need(0 < n_columns <= _limits.MAX_COLUMNS, "its number of columns is out of range")
    if names is not None:
        names = tuple(_typed(name, str) for name in _typed(names, list))
        _need(len(names) == len(set(names)) == n_columns, "its column names are not one for each column")
    special = {_typed(entry["index"], int): _read_column(entry) for entry in _typed(header["columns"], list)}
    _need(all(0 <= index < n_columns for index in special), "it describes a column that is not there")
    return Schema(n_columns, names, special, _typed(header["named"], bool) and names is not None)


def _read_column(entry: Any) -> Column:
    categories = tuple(_typed(label, str, int, float, bool) for label in _typed(entry["categories"], list))
    column = Column(entry["kind"], categories, _typed(entry["origin"], int), _typed(entry["zone"], str, type(None)))
    _need(column.kind in ("number", "category", "datetime", "duration"), "a column is of an unknown kind")
    _need(len(column.codes) == len(categories) <= _limits.MAX_CATEGORIES, "a column's categories repeat")
    _need(abs(column.origin) <= 2**64, "a column's origin is out of range")
    return column


def _class_dtype(classes: np.ndarray) -> str:
    return {"U": "str", "O": "object"}.get(classes.dtype.kind, classes.dtype.name)


def _read_classes(entry: Any) -> np.ndarray | None:
    if entry is None:
        return None
    numeric = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)]
    _need(entry["dtype"] in ("str", "object", "bool", *numeric), "its classes are of an unknown type")
    labels = [_typed(label, str, int, float, bool) for label in _typed(entry["values"], list)]
    _need(2 <= len(labels) <= _limits.MAX_CLASSES, "its number of classes is out of range")
    is_padded = (
        max(len(str(label)) for label in labels) * len(labels) > 2**22
    )  # every string would take the longest's room
    with np.errstate(all="ignore"):
        classes = np.array(labels, object if is_padded else entry["dtype"])
    _need(classes.tolist() == labels, "its classes are not of their stated type")
    return classes


def _typed(value: Any, *types: type) -> Any:
    _need(type(value) in types, f"a {type(value).__name__} stands where a {types[0].__name__} belongs")
    return value


def _need(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)
