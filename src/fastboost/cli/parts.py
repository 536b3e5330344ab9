"""One type for each column of a folder, whose files may have been written with different ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
from pyarrow import types

_CURE = "write the files alike, or leave the column out"


def common_types(tables: Iterable[pa.Table]) -> dict[str, pa.DataType]:
    """Return a type that holds all values, for each column whose type is not the same in all `tables`."""
    seen: dict[str, set[pa.DataType]] = defaultdict(set)
    filled: dict[str, dict[pa.DataType, None]] = defaultdict(dict)  # The inner dicts are ordered sets.
    orders: dict[str, dict[tuple[object, ...], None]] = defaultdict(dict)
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            seen[name].add(column.type)
            if column.null_count < len(column):
                filled[name][column.type] = None
                if types.is_dictionary(column.type) and column.type.ordered:
                    orders[name] |= dict.fromkeys(tuple(chunk.dictionary.to_pylist()) for chunk in column.chunks)
    for name, own in orders.items():
        # Arrow joins categories in the order in which it meets them.
        joined = dict.fromkeys(level for order in own for level in order)
        if any(tuple(filter(set(order).__contains__, joined)) != order for order in own):
            raise ValueError(f"the ordered categories of {name!r} differ between its files: {_CURE}")
    return {name: _common_type(name, list(filled[name])) for name, own in seen.items() if len(own) > 1}


def _common_type(name: str, given: list[pa.DataType]) -> pa.DataType:
    def all_are(*tests: Callable[[pa.DataType], bool]) -> bool:
        return all(any(test(each) for test in tests) for each in given)

    if len(given) < 2:
        return given[0] if given else pa.null()
    if all_are(types.is_boolean, types.is_integer, types.is_floating, types.is_decimal):
        return pa.int64() if all_are(types.is_boolean, types.is_integer) else pa.float64()
    if all_are(is_text := lambda each: "string" in str(each).split("_")):
        return pa.large_string()
    if all_are(is_text, types.is_dictionary):
        return pa.dictionary(pa.int32(), pa.large_string(), all_are(lambda each: getattr(each, "ordered", False)))
    # Instants can move to another zone, but a time without one cannot be given one.
    zone = next((each.tz for each in given if types.is_timestamp(each)), None)
    alike = [pa.timestamp("s", zone) if types.is_date(each) else each for each in given]
    alike = [pa.timestamp(each.unit, zone) if zone and getattr(each, "tz", None) else each for each in alike]
    try:
        return pa.unify_schemas([pa.schema([(name, each)]) for each in alike], promote_options="permissive").types[0]
    except pa.ArrowException:
        raise ValueError(f"{name!r} is {given[0]} in one file and {given[-1]} in another: {_CURE}") from None


def with_types(table: pa.Table, wanted: Mapping[str, pa.DataType]) -> pa.Table:
    """Return `table` with the `wanted` types for those columns. Raise ValueError if a value would change."""
    for name, own in wanted.items():
        column = table[name]
        if types.is_dictionary(own) and not types.is_dictionary(column.type) and column.null_count < len(column):
            column = column.cast(own.value_type).dictionary_encode()
        try:
            column = pa.nulls(len(column), own) if column.null_count == len(column) else column.cast(own)
        except pa.ArrowException as error:
            raise ValueError(f"{name!r} is {own} in other files, but {error}: {_CURE}") from None
        table = table.set_column(table.column_names.index(name), name, column)
    return table
