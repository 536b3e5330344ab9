"""A model as a JSON header and a list of arrays, and back. What is read is untrusted: everything in it is checked."""

import math
from typing import Any

import numpy as np

from fastboost import _limits
from fastboost._kernels.runtime.nodes import NODE
from fastboost._links import LINKS
from fastboost.data.derived import CALENDAR_PARTS, DAY, Calendar, Derived, Lookup
from fastboost.data.schema import Column, Schema
from fastboost.model.forest import Forest
from fastboost.model.parts import Parts

FOREST_ARRAYS: dict[str, Any] = {"baseline": "f8", "nodes": NODE, "sizes": "i4", "outputs": "i4", "categories": "i4"}


def take_apart(parts: Parts) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header and the arrays."""
    schema, classes = parts.schema, parts.classes
    arrays = [getattr(parts.forest, name) for name in FOREST_ARRAYS]
    for each in parts.derived:
        arrays += [each.keys, each.values.ravel()] if isinstance(each, Lookup) else [each.changes, each.offsets]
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
        "absent_is_missing": schema.absent_is_missing,
        "missing_range": schema.missing_range,
        "derived": [
            {"kind": type(each).__name__.lower(), "columns": each.columns, "parts": each.parts}
            for each in parts.derived
        ],
        "link": parts.link,
        "classes": None if classes is None else {"dtype": _class_dtype(classes), "values": classes.tolist()},
        "record": parts.record,
        "lengths": [len(array) for array in arrays],
    }
    return header, arrays


def join(arrays: list[np.ndarray]) -> bytes:
    """The arrays end to end, little-endian."""
    return b"".join(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes() for array in arrays)


def put_together(header: Any, body: memoryview) -> Parts:
    """The model, from its header and the bytes of its arrays."""
    arrays = _Arrays(body, _typed(header["lengths"], list))
    schema, link, classes = _read_schema(header), header["link"], _read_classes(header["classes"])
    forest = Forest(**{name: arrays.next(dtype) for name, dtype in FOREST_ARRAYS.items()})
    derived = tuple(_read_derived(entry, schema, arrays) for entry in _typed(header["derived"], list))
    _need(not arrays.body and not arrays.lengths, "it has more arrays than a model")
    parts = Parts(schema, forest, link, classes, _typed(header["record"], dict), derived)
    _check(parts)
    return parts


def _check(parts: Parts) -> None:
    parts.forest.check(parts.n_features, parts.schema.n_categories())
    n_outputs, n_classes = len(parts.forest.baseline), 0 if parts.classes is None else len(parts.classes)
    allowed = {"logistic": [2 * n_outputs if n_outputs == 1 else -1], "softmax": [n_outputs], "sigmoid": [0, n_outputs]}
    _need(parts.link in LINKS and n_classes in allowed.get(parts.link, [0]), "its link and classes disagree")


class _Arrays:
    # The arrays after the header, in turn. Each is copied from bytes that are really there.
    def __init__(self, body: memoryview, lengths: list[Any]) -> None:
        self.body, self.lengths = body, lengths[::-1]

    def next(self, dtype: Any) -> np.ndarray:
        stored, length = np.dtype(dtype).newbyteorder("<"), _typed(self.lengths.pop(), int)
        _need(0 <= length * stored.itemsize <= len(self.body), "an array runs past the end")
        array, self.body = np.frombuffer(self.body, stored, length), self.body[length * stored.itemsize :]
        return array.astype(dtype)


def _read_derived(entry: Any, schema: Schema, arrays: _Arrays) -> Derived:
    columns = tuple(_typed(index, int) for index in _typed(entry["columns"], list))
    parts = tuple(_typed(part, str) for part in _typed(entry["parts"], list))
    kinds = [schema[index].kind for index in columns]
    _need(parts and len(set(parts)) == len(parts), "a derived feature has no parts, or repeats one")
    if entry["kind"] == "calendar":
        changes, offsets = arrays.next("f8"), arrays.next("f8")
        _need(kinds == ["datetime"] and set(parts) <= set(CALENDAR_PARTS), "a calendar is not of a datetime's parts")
        _need(len(offsets) == len(changes) + 1 and np.all(np.abs(offsets) <= DAY), "a calendar's offsets are wrong")
        _need(
            np.isfinite(changes).all() and np.all(changes[1:] > changes[:-1]), "a calendar's changes are out of order"
        )
        return Calendar((columns[0],), parts, changes, offsets)
    keys, values = arrays.next("i8"), arrays.next("f4")
    _need(entry["kind"] == "lookup" and set(kinds) == {"category"}, "a derived feature is of an unknown kind")
    radices = tuple(len(schema[index].categories) + 1 for index in columns)
    _need(len(set(columns)) == len(columns) < 64 and math.prod(radices) < 2**62, "a lookup has too many columns")
    _need(len(keys) and np.all(keys[1:] > keys[:-1]) and np.isfinite(values).all(), "a lookup's table is wrong")
    return Lookup(columns, parts, radices, keys, values.reshape(len(parts), len(keys) + 1))


def _read_schema(header: Any) -> Schema:
    n_columns, names = _typed(header["n_columns"], int), header["names"]
    _need(0 < n_columns <= _limits.MAX_COLUMNS, "its number of columns is out of range")
    if names is not None:
        names = tuple(_typed(name, str) for name in _typed(names, list))
        _need(len(names) == len(set(names)) == n_columns, "its column names are not one for each column")
    special = {_typed(entry["index"], int): _read_column(entry) for entry in _typed(header["columns"], list)}
    _need(all(0 <= index < n_columns for index in special), "it describes a column that is not there")
    named, absent_is_missing = (
        _typed(header["named"], bool) and names is not None,
        _typed(header["absent_is_missing"], bool),
    )
    missing_range = tuple(_typed(limit, float) for limit in _typed(header["missing_range"], list))
    _need(len(missing_range) in (0, 2), "its range of missing values has not two ends")
    return Schema(n_columns, names, special, named, absent_is_missing, missing_range)


def _read_column(entry: Any) -> Column:
    categories = tuple(_typed(label, str, int, float, bool) for label in _typed(entry["categories"], list))
    column = Column(entry["kind"], categories, _typed(entry["origin"], int), _typed(entry["zone"], str, type(None)))
    _need(column.kind in ("number", "category", "code", "datetime", "duration"), "a column is of an unknown kind")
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
