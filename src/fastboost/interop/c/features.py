"""A model's schema and derived features as C statements, which fill the array `x` from `numbers` and `strings`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived
from fastboost.features.directions import Directions
from fastboost.features.formulas import CALENDAR_PARTS, Arithmetic, Calendar, Digits
from fastboost.features.statistics import Lookup
from fastboost.interop.c import source as c
from fastboost.interop.c.categories import category_statements
from fastboost.interop.c.source import Source
from fastboost.model.model_data import ModelData

_OPERATORS = {"sum": "+", "difference": "-", "product": "*", "ratio": "/"}


def how_to_pass(column: ColumnSpec) -> str:
    """Return the text that tells a C caller whether `column` goes in `numbers` or `strings`, and in what form."""
    if column.reading == "hashed":
        return "strings: a category; or where that is NULL, numbers: a whole number"
    if column.has_categories:
        if not column.matcher.by_number:
            return "strings: a category"
        return "strings: a category; or where that is NULL, numbers: a category's own value, with 1 for true"
    if column.unit:
        return f"numbers: without its unit, {c.quoted(c.as_bytes(column.unit))}"
    plain = "numbers: so large that a double may round them" if column.origin else "numbers"
    return {
        "datetime": "numbers: seconds since 1970-01-01 00:00" + (" UTC" if column.zone else ", by its own clock"),
        "duration": "numbers: seconds",
        "code": "numbers: a category's code",
    }.get(column.kind, plain)


def feature_statements(source: Source, data: ModelData) -> Iterator[str]:
    """Yield the C statements that encode the columns in `x`, a copy of `numbers`, and append the derived features.

    The tables and helper functions that they need are added to `source`.
    """
    schema = data.schema
    for index, column in sorted(schema.special.items()):
        if column.has_categories:
            yield from block(category_statements(source, index, column))
        elif column.origin:
            yield f"x[{index}] -= {column.origin}.0;"
    if schema.missing_range and (marked := sorted(set(range(schema.n_columns)) - set(schema.unmarked))):
        (low, high), value = map(c.number, schema.missing_range), f"x[{source.table(marked, 'i4')}[i]]"
        yield f"for (int i = 0; i < {len(marked)}; i++) if ({low} <= {value} && {value} <= {high}) {value} = NAN;"
    yield from (f"x[{index}] = trunc(x[{index}]);" for index, each in schema.special.items() if each.kind == "code")
    for each, indices in data.layout.groups:
        setup, parts = _derived(source, each, schema)
        source.use(c.AS_FLOAT)
        yield from block(
            [*setup, *(f"x[{place}] = as_float({part});" for place, part in enumerate(parts, indices.start))]
        )


def block(statements: list[str]) -> list[str]:
    """Return `statements` in braces, so that their variables are their own."""
    return ["{", *(f"    {line}" for line in statements), "}"]


def place_statement(source: Source, columns: Sequence[int], radices: Sequence[int], keys: np.ndarray) -> str:
    """Return the C statement that defines `place`: the index in `keys` of the row's combination of categories."""
    source.use_kernel("lookup")
    key = f"lookup_key(x, {source.table(columns, 'i8')}, {source.table(radices, 'i8')}, {len(columns)})"
    return f"const size_t place = lookup_place({key}, {source.table(keys, 'i8')}, {len(keys)});"


def _derived(source: Source, each: Derived, schema: Schema) -> tuple[list[str], list[str]]:
    """Return the C code for one group of derived features: setup statements, and an expression for each feature."""
    first, table, parts = each.columns[0], source.table, range(len(each.parts))
    if isinstance(each, Arithmetic):
        pair = f"const double a = x[{first}] + 0.0, b = x[{each.columns[1]}] + 0.0;"
        return [pair], [f"a {_OPERATORS[part]} b" for part in each.parts]
    if isinstance(each, Digits):
        each.check_portable(schema)
        source.use(c.NUMBER_IN_STRING)
        return [], [f"strings && strings[{first}] ? parse_number(strings[{first}]) : numbers ? numbers[{first}] : NAN"]
    if isinstance(each, Calendar):
        source.use_kernel("calendar")
        zone = f"{table(each.changes, 'f8')}, {len(each.changes)}, {table(each.offsets, 'f8')}"
        setup = ["double parts[4];", f"calendar_parts(x[{first}], {zone}, parts);"]
        return setup, [f"parts[{CALENDAR_PARTS.index(part)}]" for part in each.parts]
    if isinstance(each, Lookup):
        return [place_statement(source, each.columns, each.radices, each.keys)], [
            f"{table(each.values[part], 'f4')}[place]" for part in parts
        ]
    if isinstance(each, Directions):
        source.use(c.TIMES)
        source.use_kernel("directions")
        inputs = f"x, {table(each.columns, 'i8')}, {len(each.columns)}, 1, {table(each.scaling, 'f8')}"
        call = f"project({inputs}, {table(each.weights, 'f8')}, {len(parts)}, &scratch, sums);"
        return [f"double scratch, sums[{len(parts)}];", call], [f"sums[{part}]" for part in parts]
    raise ValueError(
        f"to_c cannot express the {each.kind} features of column {schema.name(first)!r}: fit without that column, or "
        "list it in categorical_features"
    )
