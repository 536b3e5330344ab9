"""Partial dependence: the mean prediction as some columns are set to each point of a grid."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastboost.data.matrix import EncodedRows, in_memory, to_dense
from fastboost.data.read.columns import as_labels
from fastboost.data.target import start_scores
from fastboost.features.base import with_derived
from fastboost.model.table_scorer import TableScorer

FENCE = 2.0  # An outlier lies beyond the central 98% of the values by this many times their range.


def mean_predictions(
    scorer: TableScorer,
    rows: EncodedRows,
    indices: list[int],
    grids: Sequence[np.ndarray],
    predict: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return the mean prediction for `rows` with the columns `indices` set to each point of the product of `grids`.

    `predict` turns raw scores into predictions with the rows first. The result is (points,) or (points, outputs).
    """
    data, strings, means = scorer.data, dict(rows.strings), []
    matrix = to_dense(in_memory(rows.matrix), data.schema.absent).astype(np.float64)
    for point in itertools.product(*grids):
        matrix[:, indices] = point
        strings |= {
            index: as_labels(data.schema[index].decode(matrix[:, index])) for index in indices if index in strings
        }
        scores = start_scores(data.forest.baseline, len(matrix), None)
        scorer.add_scores(with_derived(replace(rows, matrix=matrix, strings=strings), data.derived), scores, 1)
        means.append(predict(scores).mean(axis=0))
    return np.array(means)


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


def numeric_grid(values: np.ndarray, n_points: int) -> np.ndarray:
    """Return up to `n_points` of a numeric column's `values`, ascending, that span its `usual_range`."""
    low, high = usual_range(values)
    distinct = np.unique(values[(values >= low) & (values <= high)])
    # Take quantiles of the distinct values: in a column that is mostly 0, those of the rows would all be 0.
    return distinct[np.linspace(0, len(distinct) - 1, min(n_points, len(distinct))).round().astype(np.intp)]
