"""Finding the bins of a matrix: weighted quantiles of a sample, and every value of a column that has few."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastboost._kernels import edges
from fastboost._random import Purpose, key_for, spread_sample
from fastboost._sums import Rows
from fastboost.data.bins import Bins, Summary, lay_out, summarise_categories
from fastboost.data.tables import Matrix, is_sparse

SAMPLE_ROWS = 200_000
SPARSE_SHARE = 0.8  # a stored entry costs about as much as four or five cells of a dense column
CHUNK_VALUES = 2**19  # sorted at a time


def find_bins(matrix: Matrix, n_categories: Mapping[int, int], rows: Rows, max_bins: int) -> Bins:
    """The bins of every column. They depend on the data alone, and not on a seed."""
    numeric = np.setdiff1d(np.arange(matrix.shape[1]), list(n_categories))
    summaries = [count_categories(matrix[:, index], index, count, rows) for index, count in n_categories.items()]
    return lay_out(summaries + summarise_numbers(matrix, numeric, rows, max_bins), n_categories, SPARSE_SHARE)


def summarise_numbers(matrix: Matrix, columns: np.ndarray, rows: Rows, max_bins: int) -> list[Summary]:
    """The bins of some numeric columns."""
    weights = rows.integer_weights
    size = max(SAMPLE_ROWS, 20 * max_bins)
    if rows.everywhere <= size:
        return [summary for summary, _ in _summarise(matrix, columns, weights, max_bins, rows.n_threads)]
    chosen = spread_sample(key_for(0, Purpose.BIN_SAMPLE), rows.first, rows.count, rows.everywhere, size)
    in_sample = np.zeros(rows.count, np.int64)
    in_sample[chosen] = 1 if weights is None else weights[chosen]
    sampled = _summarise(matrix, columns, in_sample if in_sample.any() else weights, max_bins, rows.n_threads)
    few = np.concatenate([summary.features[has_few] for summary, has_few in sampled] + [columns[:0]])
    whole = _summarise(matrix, few, weights, max_bins, rows.n_threads)
    return [summary.only(~has_few) for summary, has_few in sampled] + [summary for summary, _ in whole]


def count_categories(codes: np.ndarray, feature: int, n_categories: int, rows: Rows) -> Summary:
    """The bins of a categorical column."""
    cells = np.nan_to_num(codes, nan=n_categories).astype(np.intp)
    weights = np.bincount(cells, rows.integer_weights, n_categories + 1)
    return summarise_categories(feature, weights[:-1], weights[-1], weights.sum() / rows.terms)


def _summarise(
    matrix: Matrix, columns: np.ndarray, weights: np.ndarray | None, max_bins: int, n_threads: int
) -> list[tuple[Summary, np.ndarray]]:
    # Summaries of the rows of positive weight, each with a mask of its columns that have few values.
    total = matrix.shape[0] if weights is None else int(weights.sum())
    kept = None if weights is None or weights.all() else np.flatnonzero(weights)
    weights = weights if kept is None or weights is None else weights[kept]
    weights = None if weights is None or total == len(weights) else weights
    sort = _sort_sparse if is_sparse(matrix) else _sort_dense

    def summarise(chunk: np.ndarray) -> tuple[Summary, np.ndarray]:
        labels, n_bins, n_distinct, commonest, share = edges.summarise(
            *sort(matrix, chunk, kept, weights), total, max_bins
        )
        return Summary(chunk, labels, n_bins, commonest, share), n_distinct <= max_bins

    width = len(columns) if is_sparse(matrix) else CHUNK_VALUES // (matrix.shape[0] if kept is None else len(kept))
    chunks = list(_chunks(columns, max(1, width)))
    if n_threads == 1 or len(chunks) < 2:
        return list(map(summarise, chunks))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(summarise, chunks))


def _chunks(columns: np.ndarray, width: int) -> Iterator[np.ndarray]:
    return (columns[start : start + width] for start in range(0, len(columns), width))


def _sort_dense(
    matrix: np.ndarray, columns: np.ndarray, kept: np.ndarray | None, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    values = np.stack([matrix[:, column] if kept is None else matrix[:, column][kept] for column in columns.tolist()])
    starts = np.arange(len(columns) + 1) * values.shape[1]
    if weights is None:
        values.sort(axis=1)
        return values.ravel(), None, starts
    order = values.argsort(axis=1)
    return np.take_along_axis(values, order, axis=1).ravel(), weights[order].ravel(), starts


def _sort_sparse(
    matrix: Matrix, columns: np.ndarray, kept: np.ndarray | None, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    part = (matrix if kept is None else matrix[kept]).tocsc()[:, columns]  # a copy
    values, starts = part.data, part.indptr.astype(np.int64)
    entry_weights = None if weights is None else weights[part.indices]
    longer = np.flatnonzero(np.diff(starts) > 1)
    for run in map(slice, starts[longer].tolist(), starts[longer + 1].tolist()):
        if entry_weights is not None:
            entry_weights[run] = entry_weights[run][values[run].argsort()]
        values[run].sort()
    return values, entry_weights, starts
