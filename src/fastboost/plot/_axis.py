"""`ColumnAxis`: showing an input column's values along an axis of a plot."""

from typing import Any

import numpy as np

from fastboost._core.extras import need
from fastboost.data.matrix import to_dense
from fastboost.data.schema.schema import Schema
from fastboost.explain.dependence import numeric_grid
from fastboost.plot._canvas import as_text, largest

MAX_CATEGORIES = 25


class ColumnAxis:
    """The encoded values of the input column `index` in `matrix`, with methods to choose and label ticks for them."""

    def __init__(self, schema: Schema, index: int, matrix: Any) -> None:
        self.spec, self.name = schema[index], as_text(schema.name(index))
        self.values = to_dense(matrix[:, [index]], schema.absent)[:, 0].astype(np.float64)
        self.is_discrete = self.spec.has_categories or self.spec.kind == "code"
        self.is_ordered = self.spec.kind == "ordinal"

    def commonest(self, count: int) -> np.ndarray:
        """Return the `count` most frequent finite values, in ascending order."""
        distinct, counts = np.unique(self.values[np.isfinite(self.values)], return_counts=True)
        return np.sort(distinct[largest(counts, count)])

    def grid(self, n_points: int) -> np.ndarray:
        """Return ascending values to plot at: the most frequent categories, or up to `n_points` of a numeric column."""
        if not np.isfinite(self.values).any():
            raise ValueError(f"column {self.name!r} has no values in these rows that the model knows")
        return self.commonest(MAX_CATEGORIES) if self.is_discrete else numeric_grid(self.values, n_points)

    def shown(self, values: np.ndarray) -> np.ndarray:
        """Convert encoded `values` to plot coordinates: datetimes for a datetime column, else the original numbers."""
        return values.astype("M8[s]") if self.spec.kind == "datetime" else values + float(self.spec.origin)

    def labels(self, values: np.ndarray) -> list[str]:
        """Return a tick label for each of the column's encoded `values`, such as a category's name for its code."""
        return [as_text(self.spec.show(value), 30) for value in values.tolist()]

    def name_ticks(self, side: Any, codes: np.ndarray | None = None) -> None:
        """Label the matplotlib axis `side` with the column's name.

        If category `codes` are given, put their labels at the ticks 0, 1, 2 and so on.
        """
        side.set_label_text(self.name)
        if codes is not None:
            side.set_ticks(range(len(codes)), self.labels(codes), rotation=90 if side.axis_name == "x" else 0)
        elif self.spec.kind == "datetime":
            side.set_major_formatter(need("matplotlib.dates", "plot").ConciseDateFormatter(side.get_major_locator()))
