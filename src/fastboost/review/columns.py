"""One column's values in some rows: a grid of them to draw a curve over, and segments to break scores down by."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastboost.data.matrix import in_memory, to_dense
from fastboost.data.read.columns import LabelColumn, TimeColumn, as_labels
from fastboost.data.read.tables import open_table
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import find_columns
from fastboost.review.rows import Rows

FENCE = 2.0  # An outlier lies beyond the central 98% of the values by this many times their range.
N_RANGES = 5  # A numeric column with many distinct values is divided into this many segments.


class Segments(NamedTuple):
    """A division of the rows by the column called `name`. `of_row` has each row's index into `labels`."""

    name: str
    labels: list[str]
    of_row: np.ndarray


class ColumnValues(NamedTuple):
    """The encoded `values`, (rows,), of the column called `name`, with the `spec` that says what they stand for."""

    name: str
    spec: ColumnSpec
    values: np.ndarray

    @classmethod
    def of(cls, rows: Rows, index: int) -> "ColumnValues":
        """Take the model's input column `index` from `rows`."""
        schema = rows.data.schema
        values = to_dense(in_memory(rows.encoded.matrix)[:, [index]], schema.absent)[:, 0].astype(np.float64)
        return cls(schema.name(index), schema[index], values)

    @property
    def is_discrete(self) -> bool:
        """Whether the values are codes of categories."""
        return self.spec.has_categories or self.spec.kind == "code"

    def grid(self, n_points: int, n_categories: int) -> np.ndarray:
        """Return ascending values to evaluate a model at: the commonest `n_categories`, or up to `n_points` numbers."""
        if self.is_discrete:
            return commonest(self.values, n_categories)
        low, high = usual_range(self.values)
        distinct = np.unique(self.values[(self.values >= low) & (self.values <= high)])
        # Take quantiles of the distinct values: in a column that is mostly 0, those of the rows would all be 0.
        return distinct[np.linspace(0, len(distinct) - 1, min(n_points, len(distinct))).round().astype(np.intp)]

    def segments(self, max_count: int) -> Segments:
        """Divide the rows by category or value or, if a numeric column has over `max_count` values, by range."""
        ordered, show = np.sort(self.values[~np.isnan(self.values)]), self.spec.show
        if self.is_discrete or np.count_nonzero(ordered[1:] != ordered[:-1]) < max_count:
            return _by_category(self.name, self.values, show, max_count)
        highs = np.unique(ordered[len(ordered) * np.arange(1, N_RANGES + 1) // N_RANGES - 1])
        lows = ordered[np.append(0, ordered.searchsorted(highs[:-1], "right"))]
        labels = [" to ".join(dict.fromkeys(map(show, ends))) for ends in np.column_stack([lows, highs]).tolist()]
        return Segments(self.name, [*labels, "(missing)"], highs.searchsorted(self.values))  # NaN sorts last.


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest of the finite `values` that are no far outliers, which would squash an axis."""
    finite = values[np.isfinite(values)]
    if len(finite) < 20:
        return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    low, high = np.quantile(finite, 0.01, method="higher"), np.quantile(finite, 0.99, method="lower")
    if low >= high:  # Nearly all values are the same, such as 0, and then it is the others that matter.
        others = finite[finite != low]
        inner = usual_range(others) if len(others) else (low, low)
        return float(min(low, inner[0])), float(max(low, inner[1]))
    kept = finite[(finite >= low - FENCE * (high - low)) & (finite <= high + FENCE * (high - low))]
    return float(kept.min()), float(kept.max())


def commonest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` most frequent `values` other than NaN, in ascending order."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:count]])


def segments_by(X: Any, by: str | int, rows: Rows, max_count: int) -> Segments:
    """Divide the table `X` by its column `by`, which the model need not use. The model has read `X` as `rows`."""
    table, schema = open_table(X), rows.data.schema
    names = table.names or tuple(map(schema.name, range(table.n_columns)))
    (place,) = find_columns([by], table.n_columns, names, "by")
    raw, name = table.read(place), names[place]
    index = schema.names.index(name) if schema.names and name in schema.names else None
    index = None if index in schema.ignored else index
    if index is not None and not schema[index].has_categories:  # The model has parsed any amounts or dates in text.
        return ColumnValues.of(rows, index).segments(max_count)
    if isinstance(raw, LabelColumn) or index is not None:
        labels = as_labels(raw)
        texts, codes = np.unique([str(each) for each in labels.values], return_inverse=True)
        codes = np.append(np.where([each is None for each in labels.values], np.nan, codes), np.nan)
        return _by_category(name, codes[labels.codes], lambda code: str(texts[int(code)]), max_count)
    spec = ColumnSpec(raw.kind, zone=raw.zone) if isinstance(raw, TimeColumn) else ColumnSpec()
    return ColumnValues(name, spec, spec.encode(raw)).segments(max_count)


def _by_category(name: str, values: np.ndarray, show: Callable[[float], str], max_count: int) -> Segments:
    """Give a segment to each of the commonest `values`, in their own order, then to the others and to the missing."""
    common, is_missing = commonest(values, max_count), np.isnan(values)
    of_row = np.where(np.isin(values, common), common.searchsorted(values), len(common) + is_missing)
    n_others = len(np.unique(values[~is_missing])) - len(common)
    return Segments(name, [*map(show, common.tolist()), f"({n_others:,} others)", "(missing)"], of_row)
