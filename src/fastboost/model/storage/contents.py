"""Converting `ModelData` to a JSON header and arrays, and back. A file is untrusted, so all of it is validated."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, TypedDict

import numpy as np

from fastboost._core import limits
from fastboost.data.read.columns import Label
from fastboost.data.read.serials import SERIALS
from fastboost.data.read.zones import DAY
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features import KINDS
from fastboost.features.base import Derived, FeatureLayout, NextArray, as_type, expect
from fastboost.links import LINKS, AmountLink, Link, LogisticLink, OrdinalLink, SurvivalLink
from fastboost.model.branches import read_terms
from fastboost.model.model_data import ModelData
from fastboost.model.profile import N_BINS, N_MARKS, Profile
from fastboost.model.record import TrainingRecord
from fastboost.model.storage import packing
from fastboost.model.watch import Horizon

_COLUMN_KEYS = ("kind", "categories", "origin", "zone", "reading", "unseen", "unit", "offsets", "width")


class _OrdinalEntry(TypedDict):
    cuts: tuple[float, ...]
    scale: float


class _DerivedEntry(TypedDict):
    kind: str
    columns: tuple[int, ...]
    parts: tuple[str, ...]


class _ClassesEntry(TypedDict):
    dtype: str
    values: list[Label]


@dataclass
class _Header:
    """The types of a header's values. `docs/model-format.md` explains each."""

    n_columns: int
    names: tuple[str, ...] | None
    named: bool
    columns: list[dict[str, Any]]  # Each has an "index" and the `_COLUMN_KEYS`.
    absent_is_missing: bool
    missing_range: tuple[float, ...]
    empty: frozenset[int]
    derived: list[_DerivedEntry]
    terms: list[dict[str, Any]]
    horizon: Horizon | None
    profile: dict[str, Any] | None
    link: str
    threshold: float | None
    ordinal: _OrdinalEntry | None
    classes: _ClassesEntry | None
    record: TrainingRecord
    arrays: list[tuple[str, int]]
    nonnegative: tuple[int, ...] = ()


def take_apart(data: ModelData) -> tuple[dict[str, Any], bytes]:
    """Return a model's JSON header, and the bytes of its arrays."""
    schema, classes = data.schema, data.classes
    arrays = [*packing.pack(data.forest), *(array for each in data.derived for array in each.arrays())]
    arrays += [*data.hazard_curve, *(array for term in data.terms for array in term.arrays())]
    entries, body = packing.write_arrays(arrays + (data.profile.arrays() if data.profile else []))
    header = {
        "n_columns": schema.n_columns,
        "names": schema.names,
        "named": schema.named,
        "columns": [_column_entry(index, column) for index, column in sorted(schema.special.items())],
        "absent_is_missing": schema.absent_is_missing,
        "missing_range": schema.missing_range,
        "empty": sorted(schema.empty),
        "derived": [{"kind": each.kind, "columns": each.columns, "parts": each.parts} for each in data.derived],
        "terms": data.root.entry(),
        "horizon": data.horizon and asdict(data.horizon),
        "profile": data.profile and {"n_rows": data.profile.n_rows},
        "link": data.link.name,
        "threshold": data.link.threshold,
        "ordinal": asdict(data.link) if isinstance(data.link, OrdinalLink) else None,
        "classes": None if classes is None else {"dtype": _class_dtype(classes), "values": classes.tolist()},
        "record": data.record.to_json(),
        "arrays": entries,
    }
    if isinstance(data.link, AmountLink) and data.link.nonnegative:
        header["nonnegative"] = data.link.nonnegative
    return header, body


def _column_entry(index: int, column: ColumnSpec) -> dict[str, Any]:
    keys = [*_COLUMN_KEYS, *(key for key in ("style", "markers", "tags", "serial") if getattr(column, key))]
    entry: dict[str, Any] = {"index": index} | {key: getattr(column, key) for key in keys}
    return entry | {key: asdict(entry[key]) for key in ("unit", "offsets", "style") if entry.get(key)}


def put_together(parsed: dict[str, Any], body: memoryview) -> ModelData:
    """Validate and rebuild a model from its parsed JSON header and its arrays' bytes, both in the present format."""
    header: _Header = as_type(parsed, _Header)
    schema, classes = _read_schema(header), _read_classes(header.classes)
    arrays = packing.ArrayReader(body, header.arrays)
    packed = packing.read_packed(arrays.next)
    layout = FeatureLayout(schema, tuple(_read_derived(entry, schema, arrays.next) for entry in header.derived))
    forest = packing.unpack(packed, layout)
    curve = np.array([arrays.next("f8"), arrays.next("f8")])
    terms = read_terms(header.terms, arrays.next, layout, len(forest.baseline))
    profile = None if header.profile is None else _read_profile(header.profile, arrays.next, schema)
    expect(arrays.is_at_end, "it has more arrays than a model")
    link = _read_link(header, len(forest.baseline), 0 if classes is None else len(classes))
    expect(np.isfinite(curve).all() and np.all(np.diff(curve[0]) > 0), "its hazard curve is not in order")
    expect(isinstance(link, SurvivalLink) or not curve.size, "it has a hazard curve, and is no survival model")
    are_shares = (0 <= index < schema.n_columns and 0 <= share <= 1 for index, share in header.record.effects)
    expect(all(are_shares), "an importance is of no column, or is no share")
    if horizon := header.horizon:
        expect(0 <= horizon.column < schema.n_columns, "its horizon is of a column that is not there")
        expect(math.isfinite(horizon.end) and horizon.reach > 0, "its horizon has no end, or no reach")
    return ModelData(schema, forest, link, classes, header.record, layout.derived, curve, terms, horizon, profile)


def _read_schema(header: _Header) -> Schema:
    n_columns, names = header.n_columns, header.names
    expect(0 < n_columns <= limits.MAX_COLUMNS, "its number of columns is out of range")
    expect(names is None or len(names) == len(set(names)) == n_columns, "its column names are not one for each column")
    special = {as_type(entry["index"], int): _read_column(entry) for entry in header.columns}
    expect(all(0 <= index < n_columns for index in (*special, *header.empty)), "it lists a column that is not there")
    expect(len(header.missing_range) in (0, 2), "its range of missing values has not two ends")
    named = header.named and names is not None
    schema = Schema(n_columns, names, special, named, header.absent_is_missing, header.missing_range, header.empty)
    listed = set(header.record.ignored)
    return schema.ignoring(index for index in header.empty - special.keys() if schema.name(index) in listed)


def _read_column(entry: dict[str, Any]) -> ColumnSpec:
    expect(entry.keys() >= set(_COLUMN_KEYS), "a column lacks a key")
    column: ColumnSpec = as_type(entry, ColumnSpec)
    n_categories = len(column.categories)
    expect(len(column.codes) == n_categories <= limits.MAX_CATEGORIES, "a column's categories repeat")
    expect(column.kind == "category" or column.reading != "hashed", "a hashed column is not of categories")
    expect(column.kind == "category" or not column.keeps_strings, "a column of strings is not of categories")
    expect(abs(column.origin) <= 2**64, "a column's origin is out of range")
    if column.unseen is not None:
        has_code = column.has_categories and 0 <= column.unseen < n_categories + (column.kind == "category")
        expect(has_code and column.reading != "hashed", "a column's code for unseen values is out of range")
    is_sound_vector = 0 < column.width <= limits.MAX_VECTOR_WIDTH and not column.reading
    expect(is_sound_vector if column.kind == "vector" else not column.width, "a column's width is wrong")
    expect(column.kind == "number" or not column.unit, "a column's unit is wrong")
    n_tags = len(column.tags)
    expect(len(set(column.tags)) == n_tags in (0, column.width), "a column's tags are not one for each number")
    if style := column.style:
        expect(ColumnSpec.spelt(style).kind == column.kind and 0 < style.first_year < 9900, "a column's style is wrong")
    expect(not column.serial or (column.serial in SERIALS and column.kind == "datetime"), "a column's serial is wrong")
    if mixed := column.offsets:
        is_sound = len(mixed.offsets) == len(mixed.changes) + 1 and max(map(abs, mixed.offsets)) <= DAY
        expect(column.kind == "datetime" and is_sound, "a column's offsets are wrong")
    return column


def _read_derived(entry: _DerivedEntry, schema: Schema, next_array: NextArray) -> Derived:
    columns, parts = entry["columns"], entry["parts"]
    are_there = columns and all(0 <= index < schema.n_columns for index in columns)
    expect(are_there and len(set(columns)) == len(columns), "a derived feature is not of different input columns")
    expect(parts and len(set(parts)) == len(parts), "a derived feature has no parts, or repeats one")
    expect(entry["kind"] in KINDS, "a derived feature is of an unknown kind")
    return KINDS[entry["kind"]].load(columns, parts, schema, next_array)


def _read_profile(entry: dict[str, Any], next_array: NextArray, schema: Schema) -> Profile:
    columns, n_rows = next_array("i8"), as_type(entry["n_rows"], int)
    expect(len(columns) and np.all(columns[1:] > columns[:-1]), "its profile's columns are not in order")
    expect(columns[0] >= 0 and columns[-1] < schema.n_columns, "its profile has a column that is not there")
    marks, shares = (next_array("f8").reshape(len(columns), width) for width in (N_MARKS, N_BINS))
    facts = [next_array("f8").reshape(len(columns)) for _ in range(6)]
    expect(np.all(marks[:, 1:] >= marks[:, :-1]) and not np.isnan(facts).any(), "its profile has a wrong number")
    expect(np.all((shares >= 0) & (shares <= 1)), "its profile has a wrong share")
    expect(n_rows > 0, "its profile is of no rows")
    lows, highs, magnitudes, is_whole, zeros, gains = facts
    return Profile(columns, marks, shares, lows, highs, magnitudes, is_whole, zeros, gains, n_rows)


def _read_link(header: _Header, n_outputs: int, n_classes: int) -> Link:
    expect(header.link in LINKS, "its link is unknown")
    link = LINKS[header.link]
    if header.threshold is not None:
        expect(link.threshold and 0 < header.threshold < 1, "its threshold is no probability of two classes")
        link = LogisticLink(header.threshold)
    if isinstance(link, OrdinalLink):
        expect(header.ordinal, "its link has no cutpoints")
        link = OrdinalLink(**header.ordinal) if header.ordinal else link
        expect(np.isfinite(link.cuts).all() and np.all(np.diff(link.cuts) > 0), "its cutpoints are not in order")
        expect(0 < link.scale < math.inf, "the scale of its cutpoints is not positive")
    if header.nonnegative:
        expect(isinstance(link, AmountLink) and set(header.nonnegative) <= set(range(n_outputs)), "its floor is wrong")
        link = replace(link, nonnegative=header.nonnegative) if isinstance(link, AmountLink) else link
    expect(link.n_outputs in (None, n_outputs), "its link has other outputs")
    expect(link.allows_classes(n_classes, n_outputs), "its link and classes disagree")
    return link


def _class_dtype(classes: np.ndarray) -> str:
    return {"U": "str", "O": "object"}.get(classes.dtype.kind, classes.dtype.name)


def _read_classes(entry: _ClassesEntry | None) -> np.ndarray | None:
    if entry is None:
        return None
    numeric = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)]
    expect(entry["dtype"] in ("str", "object", "bool", *numeric), "its classes are of an unknown type")
    labels = entry["values"]
    expect(2 <= len(labels) <= limits.MAX_CLASSES, "its number of classes is out of range")
    # NumPy pads every string to the longest, so one long label among many could claim a lot of memory.
    is_padded = max(len(str(label)) for label in labels) * len(labels) > 2**22
    with np.errstate(all="ignore"):
        classes = np.array(labels, object if is_padded else entry["dtype"])
    expect(classes.tolist() == labels, "its classes are not of their stated type")
    return classes
