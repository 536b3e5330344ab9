"""Converting `ModelData` to a JSON header and arrays, and back. A file is untrusted, so all of it is validated."""

import math
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._kernels.runtime.nodes import NODE
from fastboost.data.read.strings import Unit
from fastboost.data.read.zones import DAY, MixedOffsets
from fastboost.data.schema.column import KINDS_OF_COLUMN, READINGS, ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features import KINDS
from fastboost.features.base import Derived, expect
from fastboost.features.vectors import Coordinates
from fastboost.links import LINKS, Link, LogisticLink, OrdinalLink, SurvivalLink
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData
from fastboost.model.profile import N_BINS, N_MARKS, Profile
from fastboost.model.record import TrainingRecord
from fastboost.model.storage import packing, terms
from fastboost.model.storage.arrays import ArrayReader, Format1Reader, write_arrays
from fastboost.model.terms import Network


def take_apart(data: ModelData) -> tuple[dict[str, Any], bytes]:
    """Return a model's JSON header, and the bytes of its arrays."""
    schema, classes = data.schema, data.classes
    parts = list(map(terms.take_apart, data.terms))
    arrays = [*packing.pack(data.forest), *(array for each in data.derived for array in each.arrays())]
    arrays += [*data.hazard_curve, *(array for _, own in parts for array in own)]
    entries, body = write_arrays(arrays + (data.profile.arrays() if data.profile else []))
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
                "reading": column.reading,
                "unseen": column.unseen,
                "unit": column.unit and asdict(column.unit),
                "offsets": column.offsets and asdict(column.offsets),
                "width": column.width,
            }
            for index, column in sorted(schema.special.items())
        ],
        "absent_is_missing": schema.absent_is_missing,
        "missing_range": schema.missing_range,
        "empty": sorted(schema.empty),
        "derived": [{"kind": each.kind, "columns": each.columns, "parts": each.parts} for each in data.derived],
        "terms": [entry for entry, _ in parts],
        "horizon": data.horizon and asdict(data.horizon),
        "profile": data.profile and {"n_rows": data.profile.n_rows},
        "link": data.link.name,
        "threshold": data.link.threshold,
        "ordinal": asdict(data.link) if isinstance(data.link, OrdinalLink) else None,
        "classes": None if classes is None else {"dtype": _class_dtype(classes), "values": classes.tolist()},
        "record": data.record.to_json(),
        "arrays": entries,
    }
    return header, body


def put_together(header: Any, body: memoryview, version: int = 3) -> ModelData:
    """Validate and rebuild a model from its parsed JSON `header` and its arrays' bytes, in file format `version`."""
    packed, arrays = _migrate_from_1(header, body) if version == 1 else _read_forest(header, body)
    if version < 3:
        _migrate_from_2(header)
    schema, classes = _read_schema(header), _read_classes(header["classes"])
    derived = tuple(_read_derived(entry, schema, arrays) for entry in _typed(header["derived"], list))
    curve = np.empty((2, 0)) if version == 1 else np.array([arrays.next("f8"), arrays.next("f8")])
    expect(np.isfinite(curve).all() and np.all(np.diff(curve[0]) > 0), "its hazard curve is not in order")
    n_features = schema.n_columns + sum(len(each.parts) for each in derived)
    unpack = partial(packing.unpack, n_features=n_features, n_categories=schema.n_categories())
    forest = unpack(packed)
    read_term = partial(terms.put_together, arrays=arrays, schema=schema, n_outputs=len(forest.baseline), unpack=unpack)
    added = tuple(map(read_term, _typed(header["terms"], list)))
    is_coordinate = np.array([False, *(isinstance(each, Coordinates) for each in derived for _ in each.parts)])
    for inputs in (each.inputs for each in added if isinstance(each, Network)):
        places = inputs.columns[inputs.columns >= schema.n_columns] - schema.n_columns + 1
        expect(np.all(places < len(is_coordinate)) and is_coordinate[places].all(), "a network reads no column")
    profile = None if header["profile"] is None else _read_profile(header["profile"], arrays, schema)
    expect(arrays.is_at_end, "it has more arrays than a model")
    link = _read_link(header, len(forest.baseline), 0 if classes is None else len(classes))
    expect(isinstance(link, SurvivalLink) or not curve.size, "it has a hazard curve, and is no survival model")
    record, horizon = TrainingRecord.from_json(header["record"]), terms.read_horizon(header["horizon"], schema)
    return ModelData(schema, forest, link, classes, record, derived, curve, added, horizon, profile)


def _read_forest(header: Any, body: memoryview) -> tuple[packing.PackedForest, ArrayReader]:
    arrays = ArrayReader(body, _typed(header["arrays"], list))
    return packing.PackedForest(*map(arrays.next, packing.DTYPES)), arrays


def _migrate_from_1(header: Any, body: memoryview) -> tuple[packing.PackedForest, ArrayReader]:
    """Read the forest of a format 1 file, and add to `header` each column's "reading", which format 1 lacks."""
    n_rows = _typed(header["record"], dict).get("n_rows", math.inf)
    for entry in _typed(header["columns"], list):
        entry["reading"] = "unique" if 2 * len(entry["categories"]) >= n_rows else ""
        if entry["kind"] == "code" and header["absent_is_missing"]:  # from XGBoost
            entry["reading"] = "positions"
    arrays = Format1Reader(body, _typed(header["lengths"], list))
    baseline, nodes, sizes, outputs, categories = map(arrays.next, ("f8", NODE, "i4", "i4", "i4"))
    return packing.pack(Forest(baseline, nodes, sizes, outputs, categories, np.empty((0, len(baseline))))), arrays


def _migrate_from_2(header: Any) -> None:
    """Add to `header` what format 3 has added, with the values that leave predictions as they were."""
    header.update(empty=[], terms=[], horizon=None, threshold=None, ordinal=None, profile=None)
    for entry in _typed(header["columns"], list):
        _typed(entry, dict).update(unseen=None, unit=None, offsets=None, width=0)


def _read_profile(entry: Any, arrays: ArrayReader, schema: Schema) -> Profile:
    columns = arrays.next("i8")
    expect(len(columns) and np.all(columns[1:] > columns[:-1]), "its profile's columns are not in order")
    expect(columns[0] >= 0 and columns[-1] < schema.n_columns, "its profile has a column that is not there")
    marks, shares = (arrays.next("f8").reshape(len(columns), width) for width in (N_MARKS, N_BINS))
    facts = [arrays.next("f8").reshape(len(columns)) for _ in range(6)]
    expect(np.all(marks[:, 1:] >= marks[:, :-1]) and not np.isnan(facts).any(), "its profile has a wrong number")
    expect(np.all((shares >= 0) & (shares <= 1)), "its profile has a wrong share")
    expect(_typed(entry["n_rows"], int) > 0, "its profile is of no rows")
    lows, highs, magnitudes, is_whole, zeros, gains = facts
    return Profile(columns, marks, shares, lows, highs, magnitudes, is_whole, zeros, gains, entry["n_rows"])


def _read_link(header: Any, n_outputs: int, n_classes: int) -> Link:
    name, threshold, ordinal = (header[key] for key in ("link", "threshold", "ordinal"))
    expect(name in LINKS and LINKS[name].n_outputs in (None, n_outputs), "its link is unknown, or has other outputs")
    link = LINKS[name]
    if threshold is not None:
        expect(link.threshold and 0 < _typed(threshold, float) < 1, "its threshold is no probability of two classes")
        link = LogisticLink(threshold)
    if isinstance(link, OrdinalLink):
        cuts, scale = (
            tuple(_typed(cut, float) for cut in _typed(ordinal["cuts"], list)),
            _typed(ordinal["scale"], float),
        )
        expect(np.isfinite([*cuts, scale]).all() and np.all(np.diff(cuts) > 0), "its cuts are not in order")
        expect(scale > 0, "the scale of its cuts is not positive")
        link = OrdinalLink(cuts, scale)
    expect(link.allows_classes(n_classes, n_outputs), "its link and classes disagree")
    return link


def _read_derived(entry: Any, schema: Schema, arrays: ArrayReader) -> Derived:
    columns = tuple(_typed(index, int) for index in _typed(entry["columns"], list))
    parts = tuple(_typed(part, str) for part in _typed(entry["parts"], list))
    expect(parts and len(set(parts)) == len(parts), "a derived feature has no parts, or repeats one")
    expect(_typed(entry["kind"], str) in KINDS, "a derived feature is of an unknown kind")
    return KINDS[entry["kind"]].load(columns, parts, schema, arrays.next)


def _read_schema(header: Any) -> Schema:
    n_columns, names = _typed(header["n_columns"], int), header["names"]
    expect(0 < n_columns <= limits.MAX_COLUMNS, "its number of columns is out of range")
    if names is not None:
        names = tuple(_typed(name, str) for name in _typed(names, list))
        expect(len(names) == len(set(names)) == n_columns, "its column names are not one for each column")
    special = {_typed(entry["index"], int): _read_column(entry) for entry in _typed(header["columns"], list)}
    expect(all(0 <= index < n_columns for index in special), "it describes a column that is not there")
    named, absent_is_missing = (
        _typed(header["named"], bool) and names is not None,
        _typed(header["absent_is_missing"], bool),
    )
    missing_range = tuple(_typed(limit, float) for limit in _typed(header["missing_range"], list))
    expect(len(missing_range) in (0, 2), "its range of missing values has not two ends")
    empty = frozenset(_typed(index, int) for index in _typed(header["empty"], list))
    expect(all(0 <= index < n_columns for index in empty), "an empty column is not there")
    return Schema(n_columns, names, special, named, absent_is_missing, missing_range, empty)


def _read_column(entry: Any) -> ColumnSpec:
    categories = tuple(_typed(label, str, int, float, bool) for label in _typed(entry["categories"], list))
    column = ColumnSpec(
        entry["kind"],
        categories,
        _typed(entry["origin"], int),
        _typed(entry["zone"], str, type(None)),
        _typed(entry["reading"], str),
        _typed(entry["unseen"], int, type(None)),
        None if entry["unit"] is None else _read_unit(entry["unit"]),
        None if entry["offsets"] is None else _read_offsets(entry["offsets"]),
        _typed(entry["width"], int),
    )
    expect(column.kind in KINDS_OF_COLUMN and column.reading in READINGS, "a column is of an unknown kind")
    expect(column.reading != "hashed" or column.kind == "category", "a hashed column is not of categories")
    expect(len(column.codes) == len(categories) <= limits.MAX_CATEGORIES, "a column's categories repeat")
    expect(column.kind == "category" or not column.keeps_strings, "a column of strings is not of categories")
    expect(abs(column.origin) <= 2**64, "a column's origin is out of range")
    if column.unseen is not None:
        has_code = column.has_categories and 0 <= column.unseen < len(categories) + (column.kind == "category")
        expect(has_code and column.reading != "hashed", "a column's code for unseen values is out of range")
    is_vector = column.kind == "vector"
    expect(
        0 < column.width <= limits.MAX_VECTOR_WIDTH and not column.reading if is_vector else not column.width,
        "a column's width is wrong",
    )
    expect(column.unit is None or column.kind == "number", "a column with a unit is not of numbers")
    expect(column.offsets is None or column.kind == "datetime", "a column with offsets is not of datetimes")
    return column


def _read_unit(entry: Any) -> Unit:
    unit = Unit(*(_typed(entry[name], str) for name in ("prefix", "suffix", "decimal_mark")))
    expect(unit.decimal_mark in ("", ".", ","), "a unit's decimal mark is unknown")
    return unit


def _read_offsets(entry: Any) -> MixedOffsets:
    changes, offsets = (
        tuple(_typed(each, int) for each in _typed(entry[name], list)) for name in ("changes", "offsets")
    )
    expect(len(offsets) == len(changes) + 1 and max(map(abs, offsets)) <= DAY, "a column's offsets are wrong")
    return MixedOffsets(changes, offsets, _typed(entry["has_zero"], bool))


def _class_dtype(classes: np.ndarray) -> str:
    return {"U": "str", "O": "object"}.get(classes.dtype.kind, classes.dtype.name)


def _read_classes(entry: Any) -> np.ndarray | None:
    if entry is None:
        return None
    numeric = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)]
    expect(entry["dtype"] in ("str", "object", "bool", *numeric), "its classes are of an unknown type")
    labels = [_typed(label, str, int, float, bool) for label in _typed(entry["values"], list)]
    expect(2 <= len(labels) <= limits.MAX_CLASSES, "its number of classes is out of range")
    # NumPy pads every string to the longest, so one long label among many could claim a lot of memory.
    is_padded = max(len(str(label)) for label in labels) * len(labels) > 2**22
    with np.errstate(all="ignore"):
        classes = np.array(labels, object if is_padded else entry["dtype"])
    expect(classes.tolist() == labels, "its classes are not of their stated type")
    return classes


def _typed(value: Any, *types: type) -> Any:
    """Return `value` if its type is exactly one of `types`, and else raise `ValueError`."""
    expect(type(value) in types, f"a {type(value).__name__} stands where a {types[0].__name__} belongs")
    return value
