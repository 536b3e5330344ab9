"""Preparing a matrix for split finding: binned for histogram search, or presorted for exact search.

A numeric column's bin edges are the weighted quantiles of a row sample, or its values if it has few. A categorical
column has a bin for each category. Each bin then gets a cell in the histogram, and `pages.py` stores the binned rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_jobs
from fastboost._kernels.ingest import edges
from fastboost._kernels.runtime.constants import MAX_CELLS, MAX_SET_SIZE, MIN_LEVEL_ROWS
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
from fastboost.data.pages import Page, bin_categories, make_page, store_pages

SAMPLE_ROWS = 200_000
SPARSE_SHARE = 0.8  # store sparsely if one value has this share: a sparse entry costs as much as 4 or 5 dense values
CHUNK_VALUES = 2**19  # about how many values are sorted at a time
MIN_CHUNK_VALUES = 2**15  # if that would leave threads idle

# Several columns' sorted values, concatenated; the values' weights (None for ones); and each column's start offset.
Sorted = tuple[np.ndarray, np.ndarray | None, np.ndarray]


@dataclass(frozen=True, eq=False)
class Bins:
    """The bin edges of all features, and where each feature's cells lie in a histogram.

    A feature has `n_cells` consecutive cells from `first_cell`: one for missing values, then one per bin. It is
    `usable` unless it is constant. Its `common_bin` is the bin that sparse storage omits, or -1 if it is stored
    densely.
    """

    n_cells: np.ndarray  # int32, by feature
    first_cell: np.ndarray  # int64, by feature
    edges: np.ndarray  # float64, by cell: a bin's upper edge, or its category's code
    is_category: np.ndarray  # bool, by feature
    usable: np.ndarray  # bool, by feature: it is not constant, and so can be split on
    common_bin: np.ndarray  # int32, by feature: the most frequent bin, which sparse storage omits; -1 if stored densely

    def edges_of(self, feature: int) -> np.ndarray:
        """Return the edges of one feature's bins."""
        first = self.first_cell[feature]
        return self.edges[first + 1 : first + self.n_cells[feature]]


@dataclass(frozen=True, eq=False)
class FeatureSummary:
    """The bins and the most frequent value of some features, before their histogram cells are laid out.

    `commonest` is each feature's most frequent value, and `share` the fraction of the total weight with that value.
    """

    features: np.ndarray  # the features' indices
    edges: np.ndarray  # the bin edges of all these features, concatenated
    n_bins: np.ndarray
    commonest: np.ndarray  # by feature: its most frequent value, which may be NaN
    share: np.ndarray  # by feature: the fraction of the total weight that has the most frequent value

    def only(self, kept: np.ndarray) -> "FeatureSummary":
        """Return the summary of the features where the mask `kept` is true."""
        edges = self.edges[kept.repeat(self.n_bins)]
        return FeatureSummary(self.features[kept], edges, self.n_bins[kept], self.commonest[kept], self.share[kept])


@dataclass(frozen=True, eq=False)
class Binned:
    """A matrix binned for histogram split search: each of `pages` holds the bins of some consecutive rows.

    `bins` has the bin edges, `matrix` is the unbinned source, and `features` lists the columns that were binned.
    """

    bins: Bins
    pages: list[Page]
    matrix: AnyMatrix
    features: np.ndarray  # the indices of the binned columns: all, except the empty columns of a sparse matrix


@dataclass(frozen=True, eq=False)
class Ranked:
    """A presorted matrix, for exact search. Each distinct number has its own bin, whose edge is that number.

    `entries` has each feature's (row, bin) pairs, sorted by bin, and `matrix` is the unsorted source.
    """

    bins: Bins
    entries: np.ndarray  # uint32, (features, rows, 2): each feature's (row, bin) pairs, sorted by bin
    matrix: np.ndarray

    @property
    def features(self) -> np.ndarray:
        """The indices of the binned columns, which here are all columns."""
        return np.arange(self.matrix.shape[1])


def prepare(
    matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, params: BoosterParams
) -> Binned | Ranked:
    """Bin or presort `matrix`, as `params.tree_method` requires.

    `n_categories` maps the index of each categorical column to its number of categories.
    """
    if params.tree_method == "exact":
        return rank_matrix(matrix, n_categories, rows)
    return bin_matrix(matrix, n_categories, rows, params.max_bins)


def bin_matrix(matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, max_bins: int) -> Binned:
    """Bin `matrix`: into one page if it is in memory, or into pages on disk if it is streamed."""
    features = np.arange(matrix.shape[1])
    if isinstance(matrix, StreamedMatrix):
        bins = find_bins(matrix, n_categories, rows, max_bins)
        pages = store_pages((make_page(page, bins, rows.n_threads) for page in matrix.pages()), matrix.storage)
        return Binned(bins, pages, matrix, features)
    columns = matrix
    if is_sparse(matrix):
        columns = matrix.tocsc()
        features = np.flatnonzero(np.diff(columns.indptr)) if len(columns.data) else features[:1]
        columns = columns[:, features] if len(features) < matrix.shape[1] else columns
    bins = find_bins(columns, n_categories, rows, max_bins)
    return Binned(bins, [make_page(columns, bins, rows.n_threads)], matrix, features)


def rank_matrix(matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows) -> Ranked:
    """Presort every column of a dense `matrix` for exact split search."""
    if not isinstance(matrix, np.ndarray):
        raise ValueError('tree_method="exact" does not take sparse X: use "hist", or pass X.toarray()')
    entries = np.empty((*matrix.shape[::-1], 2), np.uint32)
    summaries = []
    for feature, column in enumerate(matrix.T):
        is_missing = np.isnan(column)
        if feature in n_categories:
            summary = count_categories(column, feature, n_categories[feature], rows)
            found = bin_categories(
                column, summary.edges, np.where(is_missing, 0, summary.edges.searchsorted(column) + 1)
            )
            order = np.argsort(found)
            ranks = found[order]
        else:
            order = np.roll(np.argsort(column), np.count_nonzero(is_missing))
            summary, ranks = _rank_numbers(
                feature, column[order], column if rows.weights is None else column[rows.weights > 0]
            )
        entries[feature, :, 0], entries[feature, :, 1] = order, ranks
        summaries.append(summary)
    return Ranked(lay_out(summaries, n_categories), entries, matrix)


def _rank_numbers(feature: int, ordered: np.ndarray, counted: np.ndarray) -> tuple[FeatureSummary, np.ndarray]:
    """Return a numeric feature's summary, and the bin of each value in `ordered`, which is sorted with NaN first.

    `counted` holds the values of the rows of positive weight, which decide whether the feature is constant.
    """
    is_new = ~np.isnan(ordered)
    is_new[1:] &= ordered[1:] != ordered[:-1]
    edges = ordered[is_new].astype(np.float64) + 0.0 if is_new.any() else np.zeros(1)
    is_constant = np.all(counted == counted[0]) or np.isnan(counted).all()
    summary = FeatureSummary(
        np.array([feature]), edges, np.array([len(edges)]), np.zeros(1), np.array([float(is_constant)])
    )
    return summary, np.cumsum(is_new)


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


def summarise_categories(
    feature: int, weights: np.ndarray, unseen: float, missing: float, row_weight: float
) -> FeatureSummary:
    """Return the bins of a categorical feature: one per category, but of many, the rarest share a last bin.

    `weights` is the total weight of each category, `missing` that of the missing values, and `row_weight` the weight
    that counts as one row. "Many" is more than `MAX_SET_SIZE`, and the shared bin's edge is infinity. That bin also
    takes the code after the last, whose weight is `unseen`.
    """
    codes = np.arange(len(weights), dtype=np.float64)
    if len(weights) > MAX_SET_SIZE:
        n_kept = np.clip(np.count_nonzero(weights > (MIN_LEVEL_ROWS - 0.5) * row_weight), MAX_SET_SIZE, MAX_CELLS - 2)
        codes = np.append(np.sort(np.argsort(-weights, kind="stable")[:n_kept]), np.inf)
    weights = np.append(weights, [unseen, missing])
    commonest = np.nan if weights.argmax() == len(weights) - 1 else weights.argmax()
    codes = codes if len(codes) else np.zeros(1)
    return FeatureSummary(
        np.array([feature]),
        codes,
        np.array([len(codes)]),
        np.array([commonest], float),
        np.array([weights.max() / weights.sum()]),
    )


def lay_out(summaries: Sequence[FeatureSummary], n_categories: Mapping[int, int], sparse_share: float = 2) -> Bins:
    """Assign histogram cells to the features in `summaries`, and return their `Bins`.

    A feature may be stored sparsely if its most frequent value has at least `sparse_share` of the weight. The default
    of 2 keeps every feature dense.
    """
    features, edges, n_bins, commonest, share = (
        np.concatenate([getattr(summary, name) for summary in summaries])
        for name in ("features", "edges", "n_bins", "commonest", "share")
    )
    first_edge = np.cumsum(n_bins) - n_bins
    below = np.add.reduceat(edges < commonest.repeat(n_bins), first_edge, dtype=np.int32)
    is_sparse = share >= sparse_share
    if np.count_nonzero(is_sparse) < 8:  # too few to pay for a separate pass over sparse entries
        is_sparse[:] = False
    common_bin = np.where(is_sparse, np.where(np.isnan(commonest), 0, below + 1), -1)

    # Features with many bins come first, and each starts on a cache line (8 cells).
    is_long = n_bins >= 16
    room = np.where(is_long, (n_bins + 8) // 8 * 8, n_bins + 1).astype(np.int64)
    order = np.lexsort((features, ~is_long))
    first_cell = np.empty_like(room)
    first_cell[order] = np.cumsum(room[order]) - room[order]
    cell_edges = np.full(room.sum(), np.nan)
    cell_edges[(first_cell + 1 - first_edge).repeat(n_bins) + np.arange(len(edges))] = edges

    by_feature = np.argsort(features)
    is_category = np.isin(np.arange(len(features)), list(n_categories))
    return Bins(
        (n_bins[by_feature] + 1).astype(np.int32),
        first_cell[by_feature],
        cell_edges,
        is_category,
        share[by_feature] < 1,
        common_bin[by_feature].astype(np.int32),
    )
