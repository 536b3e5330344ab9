"""Dividing a table's rows into a few segments by the values of one column."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastboost.data.read.columns import LabelColumn, TimeColumn, as_labels
from fastboost.data.read.tables import open_table
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.selection import find_columns
from fastboost.review.rows import Rows

N_RANGES = 5  # of a numeric column with many values


class Segments(NamedTuple):
    """The column called `name` puts each row in the segment `of_row`, which is an index into `labels`."""

    name: str
    labels: list[str]
    of_row: np.ndarray


def segments_by(X: Any, by: Any, rows: Rows, max_count: int) -> Segments:
    """Divide the table `X` by its column `by`, which the model need not use. `rows` is how the model reads `X`."""
    table, schema = open_table(X), rows.data.schema
    names = table.names or tuple(map(schema.name, range(table.n_columns)))
    (place,) = find_columns([by], table.n_columns, names, "by")
    raw, name = table.read(place), names[place]
    index = schema.names.index(name) if schema.names and name in schema.names else None
    if index is not None and not schema[index].has_categories:  # so that amounts and dates in text are parsed
        return segments_of(rows, index, max_count)
    if isinstance(raw, LabelColumn) or index is not None:
        labels = as_labels(raw)
        texts, codes = np.unique([str(each) for each in labels.values], return_inverse=True)
        codes = np.append(np.where([each is None for each in labels.values], np.nan, codes), np.nan)
        return _by_category(name, codes[labels.codes], lambda code: str(texts[int(code)]), max_count)
    column = ColumnSpec(raw.kind, zone=raw.zone) if isinstance(raw, TimeColumn) else ColumnSpec()  # type: ignore[arg-type]
    return _by_range(name, column.encode(raw), column, max_count)


def segments_of(rows: Rows, index: int, max_count: int) -> Segments:
    """Divide `rows` by the model's input column `index`."""
    schema = rows.data.schema
    values, column = rows.column(index), schema[index]
    if column.has_categories or column.kind == "code":
        return _by_category(schema.name(index), values, column.show, max_count)
    return _by_range(schema.name(index), values, column, max_count)


def _by_category(name: str, values: np.ndarray, show: Callable[[float], str], max_count: int) -> Segments:
    """Give each of the commonest `values` a segment, in their own order, then one to the others and one to gaps."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    common = np.sort(distinct[np.argsort(-counts, kind="stable")[:max_count]])
    of_row = np.where(np.isin(values, common), common.searchsorted(values), len(common) + np.isnan(values))
    labels = [*map(show, common.tolist()), f"({len(distinct) - len(common):,} others)", "(missing)"]
    return Segments(name, labels, of_row)


def _by_range(name: str, values: np.ndarray, column: ColumnSpec, max_count: int) -> Segments:
    ordered = np.sort(values[~np.isnan(values)])
    if np.count_nonzero(ordered[1:] != ordered[:-1]) < max_count:
        return _by_category(name, values, column.show, max_count)
    highs = np.unique(ordered[len(ordered) * np.arange(1, N_RANGES + 1) // N_RANGES - 1])
    lows = ordered[np.append(0, ordered.searchsorted(highs[:-1], "right"))]
    labels = [
        " to ".join(dict.fromkeys(map(column.show, ends))) for ends in zip(lows.tolist(), highs.tolist(), strict=True)
    ]
    return Segments(name, [*labels, "(missing)"], highs.searchsorted(values))  # NaN sorts last
