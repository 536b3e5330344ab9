"""One input column along one side of a picture."""

from typing import Any

import numpy as np

from fastboost._core.extras import need
from fastboost.data.matrix import to_dense
from fastboost.data.schema.schema import Schema
from fastboost.plot._canvas import as_text, largest

MAX_CATEGORIES = 25


class ColumnAxis:
    """A column's encoded values in some rows, and how a person reads them."""

    def __init__(self, schema: Schema, index: int, matrix: Any) -> None:
        self.spec, self.name = schema[index], as_text(schema.name(index))
        self.values = to_dense(matrix[:, [index]], schema.absent)[:, 0].astype(np.float64)
        self.is_discrete = self.spec.has_categories or self.spec.kind == "code"
        self.is_ordered = self.spec.kind == "ordinal"

    def commonest(self, count: int) -> np.ndarray:
        """Return the commonest values, in rising order."""
        distinct, counts = np.unique(self.values[np.isfinite(self.values)], return_counts=True)
        return np.sort(distinct[largest(counts, count)])

    def grid(self, n_points: int) -> np.ndarray:
        """Return rising values that stand for the column: its commonest categories, or up to so many numbers."""
        distinct = np.unique(self.values[np.isfinite(self.values)])
        if not len(distinct):
            raise ValueError(f"column {self.name!r} has no values in these rows that the model knows")
        if self.is_discrete or len(distinct) <= n_points:
            return self.commonest(MAX_CATEGORIES) if self.is_discrete else distinct
        # Quantiles of the distinct values, since those of the rows would all be 0 in a column that mostly is.
        return np.unique(np.quantile(distinct, np.linspace(0.005, 0.995, n_points), method="nearest"))

    def shown(self, values: np.ndarray) -> np.ndarray:
        """Return encoded numbers or times as matplotlib takes them."""
        return values.astype("M8[s]") if self.spec.kind == "datetime" else values + float(self.spec.origin)

    def labels(self, values: np.ndarray) -> list[str]:
        """Return encoded values as text."""
        return [as_text(self.spec.show(value), 30) for value in values.tolist()]

    def name_ticks(self, side: Any, codes: np.ndarray | None = None) -> None:
        """Name a matplotlib axis, and its places 0, 1, 2 and so on if they stand for those codes."""
        side.set_label_text(self.name)
        if codes is not None:
            side.set_ticks(range(len(codes)), self.labels(codes), rotation=90 * (side.axis_name == "x"))
        elif self.spec.kind == "datetime":
            side.set_major_formatter(need("matplotlib.dates", "plot").ConciseDateFormatter(side.get_major_locator()))
