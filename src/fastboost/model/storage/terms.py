"""Converting a model's terms and horizon to JSON entries and arrays, and back. The file is untrusted."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._kernels.predict.lines import MAX_SERIES_COLUMNS
from fastboost.data.schema.schema import Schema
from fastboost.features.base import expect
from fastboost.model.forest import Forest
from fastboost.model.horizon import Horizon
from fastboost.model.storage import packing
from fastboost.model.storage.arrays import ArrayReader
from fastboost.model.terms import Inputs, Lines, Network, Term, Trend
from fastboost.model.terms.network import Activation

ACTIVATIONS = {"linear": Activation.LINEAR, "gated": Activation.GATED, "cosine": Activation.COSINE}
_NAMES = {int(activation): name for name, activation in ACTIVATIONS.items()}
MAX_UNITS = 2**16  # in a layer, which bounds the memory that a prediction takes


def take_apart(term: Term) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Return a term's entry in the header, and its flat arrays."""
    entry: dict[str, Any]
    if isinstance(term, Network):
        entry = {"kind": "network", "layers": [_NAMES[each] for each in term.activations]}
        return entry, [term.inputs.columns, term.inputs.rules.ravel(), *(each.ravel() for each in term.weights)]
    lines = term.lines
    entry = {"kind": "trend" if term.forest is None else "log trend", "time": lines.time, "series": lines.series}
    numbers = np.array([lines.end, lines.scale, lines.damping, lines.typical_age, term.weight])
    arrays = [lines.keys, numbers, lines.levels.ravel(), lines.slopes.ravel(), lines.widening.ravel()]
    return entry, arrays if term.forest is None else [*arrays, *packing.pack(term.forest)]


def put_together(
    entry: Any, arrays: ArrayReader, schema: Schema, n_outputs: int, unpack: Callable[[packing.PackedForest], Forest]
) -> Term:
    """Validate and rebuild a term from its `entry` and the next `arrays`. `unpack` validates a forest."""
    expect(entry["kind"] in ("network", "trend", "log trend"), "a term is of an unknown kind")
    expect(not schema.has_foreign_rules and not schema.absent_is_missing, "an imported model has a term")
    if entry["kind"] == "network":
        return _read_network(entry, arrays, schema, n_outputs)
    lines, weight = _read_lines(entry, arrays, schema, n_outputs)
    if entry["kind"] == "trend":
        return Trend(lines)
    forest = unpack(packing.PackedForest(*map(arrays.next, packing.DTYPES)))
    expect(len(forest) and len(forest.baseline) == n_outputs, "a trend has no trees, or they have other outputs")
    return Trend(lines, forest, weight)


def read_horizon(entry: Any, schema: Schema) -> Horizon | None:
    """Validate and rebuild the header's "horizon"."""
    if entry is None:
        return None
    column, end, reach = (entry[name] for name in ("column", "end", "reach"))
    expect(_is_column(column, schema) and type(end) is type(reach) is float, "its horizon is wrong")
    expect(math.isfinite(end) and reach > 0, "its horizon has no end, or no reach")
    return Horizon(column, end, reach)


def _read_network(entry: Any, arrays: ArrayReader, schema: Schema, n_outputs: int) -> Network:
    columns = arrays.next("i8")
    expect(len(columns) and np.all(columns >= 0), "a network reads no column")
    inputs = Inputs(columns, _finite(arrays).reshape(len(columns), 6))
    expect(np.all(inputs.rules[:, 2] > 0) and np.all(inputs.rules[:, 5] >= 0), "a network's input has a wrong rule")
    activations, weights, width = [ACTIVATIONS[name] for name in entry["layers"]], [], len(columns)
    for _ in activations:
        weights.append(_finite(arrays).reshape(1 + width, -1))
        width = weights[-1].shape[1]
        expect(0 < width <= MAX_UNITS, "a layer has no units, or too many")
    expect(activations[-1] == Activation.LINEAR and width == n_outputs, "a network has other outputs")
    return Network(inputs, tuple(weights), tuple(activations))


def _read_lines(entry: Any, arrays: ArrayReader, schema: Schema, n_outputs: int) -> tuple[Lines, float]:
    """Return a trend's lines and its weight."""
    time, series, keys = entry["time"], tuple(entry["series"]), arrays.next("i8")
    expect(all(_is_column(index, schema) for index in (time, *series)), "a trend reads a column that is not there")
    expect(all(schema[index].kind == "category" for index in series), "a trend's series are not of categories")
    radices = tuple(schema[index].n_codes + 1 for index in series)
    expect(len(set(series)) == len(series) <= MAX_SERIES_COLUMNS, "a trend's series have too many columns")
    expect(
        math.prod(radices) < limits.MAX_KEYS and len(keys) and np.all(keys[1:] > keys[:-1]),
        "a trend's series are wrong",
    )
    end, scale, damping, typical_age, weight = _finite(arrays).tolist()
    expect(scale > 0 and damping >= 0, "a trend's scale or damping is negative")
    levels, slopes, widening = (_finite(arrays).reshape(n_outputs, len(keys) + 1) for _ in range(3))
    return Lines(time, series, radices, keys, levels, slopes, widening, end, scale, damping, typical_age), weight


def _finite(arrays: ArrayReader) -> np.ndarray:
    values = np.ascontiguousarray(arrays.next("f8"))
    expect(np.isfinite(values).all(), "a term has a number that is not finite")
    return values


def _is_column(index: Any, schema: Schema) -> bool:
    return type(index) is int and 0 <= index < schema.n_columns
