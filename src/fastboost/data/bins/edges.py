"""Finding bin edges: weighted quantiles of a row sample, or one bin per value for a column with few values."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_jobs
from fastboost._kernels.ingest import edges
from fastboost.data.bins.cells import Bins, FeatureSummary, lay_out, summarise_categories
from fastboost.data.matrix import (
    AnyMatrix,
    Matrix,
    SparseMatrix,
    StreamedMatrix,
    chunks,
    column_of,
    is_sparse,
    take_rows,
)

SAMPLE_ROWS = 200_000
SPARSE_SHARE = 0.8  # store sparsely if one value has this share: a sparse entry costs as much as 4 or 5 dense values
CHUNK_VALUES = 2**19  # about how many values are sorted at a time
MIN_CHUNK_VALUES = 2**15  # if that would leave threads idle

# Several columns' sorted values, concatenated; the values' weights (None for ones); and each column's start offset.
Sorted = tuple[np.ndarray, np.ndarray | None, np.ndarray]


def find_bins(matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, max_bins: int) -> Bins:
    """Return the bins of every column. They depend only on the data, not on a seed or on how the rows are stored.

    `n_categories` maps the index of each categorical column to its number of categories.
    """
    numeric = np.setdiff1d(np.arange(matrix.shape[1]), list(n_categories))

    def count(index: int) -> FeatureSummary:
        return count_categories(column_of(matrix, index), index, n_categories[index], rows)

    summaries = map_jobs(count, n_categories, rows.n_job_threads)
    summaries += summarise_numbers(matrix, numeric, rows, max_bins) if len(numeric) else []
    return lay_out(summaries, n_categories, SPARSE_SHARE)


def count_categories(codes: np.ndarray, feature: int, n_categories: int, rows: WeightedRows) -> FeatureSummary:
    """Return the bins of the categorical `feature` from its rows' `codes`, weighted and counted over all workers."""
    cells = np.fmin(codes, n_categories + 1).astype(np.intp)  # the last two are for unseen and for missing values
    weights = rows.comm.sum(np.bincount(cells, rows.integer_weights, n_categories + 2).astype(np.int64))
    return summarise_categories(feature, weights[:-2], weights[-2], weights[-1], weights.sum() / rows.terms)


def summarise_numbers(
    matrix: AnyMatrix, columns: np.ndarray, rows: WeightedRows, max_bins: int
) -> list[FeatureSummary]:
    """Return the bins of the numeric `columns`, from the weighted quantiles of a row sample.

    A column with at most `max_bins` distinct values in the sample is counted over all rows, to find its rare values.
    """
    weights, size = rows.integer_weights, max(SAMPLE_ROWS, 20 * max_bins)
    chosen = rows.layout.spread_sample(key_for(0, Purpose.BIN_SAMPLE), size)
    if weights is not None:
        chosen = chosen[weights[chosen] > 0] if rows.count_where(weights[chosen] > 0) else np.flatnonzero(weights)
    is_whole = len(chosen) == rows.count and not isinstance(matrix, StreamedMatrix)
    sample: Any = rows.comm.join(cast(Any, matrix) if is_whole else take_rows(matrix, chosen, rows.n_threads))
    sampled = _summarise(
        sample, columns, None if weights is None else rows.comm.join(weights[chosen]), max_bins, rows.n_threads
    )
    if rows.n_global_rows <= size:
        return [summary for summary, _ in sampled]

    del sample
    few = np.concatenate([summary.features[has_few] for summary, has_few in sampled])
    summaries = [summary.only(~has_few) for summary, has_few in sampled]
    if not len(few):
        return summaries
    if is_sparse(matrix):
        kept = slice(None) if weights is None else weights > 0
        whole = _summarise(matrix[kept], few, None if weights is None else weights[kept], max_bins, 1)
        return summaries + [summary for summary, _ in whole]
    total = rows.n_global_rows if weights is None else int(rows.comm.sum(weights.sum(keepdims=True))[0])
    return [*summaries, _cut(few, _count_values(matrix, few, rows), total, max_bins)[0]]


def _summarise(
    matrix: Matrix, columns: np.ndarray, weights: np.ndarray | None, max_bins: int, n_threads: int
) -> list[tuple[FeatureSummary, np.ndarray]]:
    """Sort and bin `columns` of a matrix in memory, whose rows all have positive weight.

    The columns are processed in groups, and the result of `_cut` is returned for each group.
    """
    total = matrix.shape[0] if weights is None else int(weights.sum())
    weights = None if total == matrix.shape[0] else weights
    n_values = np.clip(matrix.shape[0] * len(columns) // (2 * n_threads), MIN_CHUNK_VALUES, CHUNK_VALUES)
    width = len(columns) if is_sparse(matrix) else max(n_values // matrix.shape[0], 1)
    groups = [columns[start : start + width] for start in range(0, len(columns), width)]

    def summarise(group: np.ndarray) -> tuple[FeatureSummary, np.ndarray]:
        values = _sort_sparse(matrix, group, weights) if is_sparse(matrix) else _sort_dense(matrix, group, weights)
        return _cut(group, values, total, max_bins)

    return map_jobs(summarise, groups, n_threads)


def _cut(columns: np.ndarray, values: Sorted, total: int, max_bins: int) -> tuple[FeatureSummary, np.ndarray]:
    """Return the bins of sorted columns, and a mask of the columns with at most `max_bins` distinct values.

    `total` is the weight of all rows, including the zeros that a sparse matrix does not store.
    """
    upper_edges, n_bins, n_distinct, commonest, share = edges.summarise(*values, total, max_bins)
    return FeatureSummary(columns, upper_edges, n_bins, commonest, share), n_distinct <= max_bins


def _sort_dense(matrix: np.ndarray, columns: np.ndarray, weights: np.ndarray | None) -> Sorted:
    values = np.stack([matrix[:, column] for column in columns.tolist()])
    starts = np.arange(len(columns) + 1) * values.shape[1]
    if weights is None:
        values.sort(axis=1)
        return values.ravel(), None, starts
    order = values.argsort(axis=1)
    return np.take_along_axis(values, order, axis=1).ravel(), weights[order].ravel(), starts


def _sort_sparse(matrix: SparseMatrix, columns: np.ndarray, weights: np.ndarray | None) -> Sorted:
    part = matrix.tocsc()[:, columns]  # a copy
    values, starts = part.data, part.indptr.astype(np.int64)
    entry_weights = None if weights is None else weights[part.indices]
    longer = np.flatnonzero(np.diff(starts) > 1)
    for run in map(slice, starts[longer].tolist(), starts[longer + 1].tolist()):
        if entry_weights is not None:
            entry_weights[run] = entry_weights[run][values[run].argsort()]
        values[run].sort()
    return values, entry_weights, starts


def _count_values(matrix: AnyMatrix, columns: np.ndarray, rows: WeightedRows) -> Sorted:
    """Return the distinct values of each of `columns` and their total weights, over all chunks and workers."""
    weights = rows.integer_weights
    found = [np.empty((2, 0)) for _ in columns]
    for place, chunk in chunks(matrix):
        count = partial(_tally, weights=None if weights is None else weights[place])
        counted = map_jobs(count, [chunk[:, column] for column in columns.tolist()], rows.n_threads)
        found = [_tally(*np.hstack(parts)) for parts in zip(found, counted, strict=True)]
    found = [_tally(*np.hstack(parts)) for parts in zip(*rows.comm.gather(found), strict=True)]
    values, totals = np.hstack(found)
    return values.copy(), totals.astype(np.int64), np.cumsum([0, *(each.shape[1] for each in found)])


def _tally(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return (2, distinct values): each distinct value of positive weight, and its total weight.

    The weights are integers, so their sums are exact as floats.
    """
    if weights is None:
        return np.array(np.unique(values, return_counts=True), np.float64)
    distinct = np.unique(values)
    totals = np.bincount(distinct.searchsorted(values), weights, len(distinct))
    return np.array([distinct, totals], np.float64)[:, totals > 0]
