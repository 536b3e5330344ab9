"""Preparing a matrix for split finding: binned for histogram search, or presorted for exact search.

A numeric column's bin edges are the weighted quantiles of a row sample, or its values if it has few. A categorical
column has a bin for each category. Each bin then gets a cell in the histogram, and `pages.py` stores the binned rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastboost._core.options import BoosterParams, CategoryRules
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_jobs, map_row_blocks
from fastboost._kernels.ingest import edges as kernels
from fastboost._kernels.runtime.constants import GRID_CELLS, MAX_CELLS, MAX_SET_SIZE
from fastboost.data.matrix import AnyMatrix, Matrix, SparseMatrix, StreamedMatrix, chunks, column_of, is_sparse
from fastboost.data.pages import Page, bin_categories, make_page, store_pages

SAMPLE_ROWS = 200_000
# A sparse entry costs as much as 4 or 5 dense values, so a feature is stored sparsely if one value has this share.
SPARSE_SHARE = 0.8
# Columns are sorted in groups of about this many values, or of down to the minimum if threads would else be idle.
CHUNK_VALUES, MIN_CHUNK_VALUES = 2**19, 2**15

Weights = np.ndarray | None  # They are integers, and None stands for ones.
Sorted = tuple[np.ndarray, Weights, np.ndarray]  # These are columns' values end to end, their weights, and the starts.


@dataclass(frozen=True, eq=False)
class Bins:
    """The bin edges of all features, and where each feature's cells lie in a histogram.

    A feature has `n_cells` consecutive cells from `first_cell`: one for missing values, then one per bin. A bin's edge
    is its upper bound, or its category's code. A feature is `usable` for splits unless it is constant. Its `common_bin`
    is its most frequent bin, which sparse storage omits, or -1 if it is stored densely.
    """

    n_cells: np.ndarray  # (features,) of int32
    first_cell: np.ndarray  # (features,) of int64
    edges: np.ndarray  # (cells,) of float64
    is_category: np.ndarray  # (features,) of bool
    usable: np.ndarray  # (features,) of bool
    common_bin: np.ndarray  # (features,) of int32

    @property
    def suit_grid(self) -> np.ndarray:
        """A mask of the features that `tree_method="grid"` makes coarse: dense numbers whose many bins fit a byte."""
        return ~self.is_category & (self.common_bin < 0) & (self.n_cells > GRID_CELLS) & (self.n_cells <= 256)

    def edges_of(self, feature: int) -> np.ndarray:
        """Return the edges of one feature's bins."""
        first = self.first_cell[feature]
        return self.edges[first + 1 : first + self.n_cells[feature]]


class _Summary(NamedTuple):
    """The bins and the most frequent value of some features, before their histogram cells are laid out.

    `edges` has the `n_bins` edges of each of `features`, end to end. `commonest` is the most frequent of each feature's
    `n_distinct` values, which may be NaN, and `share` the fraction of the total weight that has it.
    """

    features: np.ndarray
    edges: np.ndarray
    n_bins: np.ndarray
    n_distinct: np.ndarray
    commonest: np.ndarray
    share: np.ndarray

    @classmethod
    def of_one(cls, feature: int, edges: np.ndarray, commonest: float, share: float) -> "_Summary":
        n_bins = np.array([len(edges)])
        return cls(np.array([feature]), edges, n_bins, n_bins, np.array([commonest]), np.array([share]))

    @classmethod
    def join(cls, parts: Sequence["_Summary"]) -> "_Summary":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, kept: np.ndarray) -> "_Summary":
        features, edges, *others = self
        return _Summary(features[kept], edges[kept.repeat(self.n_bins)], *(each[kept] for each in others))


@dataclass(frozen=True, eq=False)
class Binned:
    """A matrix binned for histogram split search: each of `pages` holds the bins of some consecutive rows.

    `matrix` is the unbinned source. `features` lists the binned columns, which are all but a sparse one's empty ones.
    """

    bins: Bins
    pages: list[Page]
    matrix: AnyMatrix
    features: np.ndarray


@dataclass(frozen=True, eq=False)
class Ranked:
    """A presorted matrix, for exact search. Each distinct number has its own bin, whose edge is that number.

    `entries` has each feature's (row, bin) pairs, sorted by bin, and `matrix` is the unsorted source.
    """

    bins: Bins
    entries: np.ndarray  # (features, rows, 2) of uint32
    matrix: np.ndarray

    @property
    def features(self) -> np.ndarray:
        """The indices of the binned columns, which here are all columns."""
        return np.arange(self.matrix.shape[1])


def prepare(
    matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, params: BoosterParams
) -> Binned | Ranked:
    """Bin or presort `matrix`, as `params.tree_method` requires. `n_categories` is as `Schema` returns it."""
    if params.tree_method == "exact":
        return _rank_matrix(matrix, n_categories, rows)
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


def _rank_matrix(matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows) -> Ranked:
    """Presort every column of a dense `matrix` for exact split search."""
    if not isinstance(matrix, np.ndarray):
        raise ValueError('tree_method="exact" does not take sparse X: use "hist" or "grid", or pass X.toarray()')
    entries = np.empty((*matrix.shape[::-1], 2), np.uint32)
    summaries, has_weight = [], rows.has_weight
    for feature, column in enumerate(matrix.T):
        is_missing = np.isnan(column)
        if feature in n_categories:
            summary = _summarise_categories(column, feature, n_categories[feature], rows)
            found = np.where(is_missing, 0, summary.edges.searchsorted(column) + 1)
            found = bin_categories(column, summary.edges, found)
            order = np.argsort(found)
            ranks = found[order]
        else:
            order = np.roll(np.argsort(column), np.count_nonzero(is_missing))
            summary, ranks = _rank_numbers(feature, column[order], column[has_weight])
        entries[feature, :, 0], entries[feature, :, 1] = order, ranks
        summaries.append(summary)
    return Ranked(_lay_out(summaries, n_categories), entries, matrix)


def _rank_numbers(feature: int, ordered: np.ndarray, counted: np.ndarray) -> tuple[_Summary, np.ndarray]:
    """Return a numeric feature's summary, and the bin of each value in `ordered`, which is sorted with NaN first.

    `counted` holds the values of the rows of positive weight, which decide whether the feature is constant.
    """
    is_new = ~np.isnan(ordered)
    is_new[1:] &= ordered[1:] != ordered[:-1]
    edges = ordered[is_new].astype(np.float64) + 0.0 if is_new.any() else np.zeros(1)
    is_constant = np.all(counted == counted[0]) or np.isnan(counted).all()
    return _Summary.of_one(feature, edges, 0.0, float(is_constant)), np.cumsum(is_new)


def find_bins(matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, max_bins: int) -> Bins:
    """Return the bins of every column. They depend only on the data, not on a seed or on how the rows are stored."""
    numeric = np.setdiff1d(np.arange(matrix.shape[1]), list(n_categories))

    def count(index: int) -> _Summary:
        return _summarise_categories(column_of(matrix, index), index, n_categories[index], rows)

    summaries = map_jobs(count, n_categories, rows.n_job_threads)
    summaries += [_summarise_numbers(matrix, numeric, rows, max_bins)] if len(numeric) else []
    return _lay_out(summaries, n_categories, SPARSE_SHARE)


def _summarise_categories(codes: np.ndarray, feature: int, n_categories: int, rows: WeightedRows) -> _Summary:
    """Return the bins of the categorical `feature` from its rows' `codes`, weighted and counted over all workers.

    Each category has a bin, whose edge is its code. With more than `MAX_SET_SIZE` categories, the rarest and the
    unseen ones share a last bin, whose edge is infinity.
    """
    cells = np.fmin(codes, n_categories + 1).astype(np.intp)  # The last two count the unseen and the missing values.
    weights = rows.comm.sum(np.bincount(cells, rows.integer_weights, n_categories + 2).astype(np.int64))
    edges = np.arange(max(n_categories, 1), dtype=np.float64)
    if n_categories > MAX_SET_SIZE:
        row_weight = weights.sum() / rows.terms
        n_common = np.count_nonzero(weights[:-2] > (CategoryRules().min_rows - 0.5) * row_weight)
        kept = np.argsort(-weights[:-2], kind="stable")[: np.clip(n_common, MAX_SET_SIZE, MAX_CELLS - 2)]
        edges = np.append(np.sort(kept), np.inf)
    commonest = np.nan if weights.argmax() == n_categories + 1 else float(weights.argmax())
    return _Summary.of_one(feature, edges, commonest, weights.max() / weights.sum())


def _summarise_numbers(matrix: AnyMatrix, columns: np.ndarray, rows: WeightedRows, max_bins: int) -> _Summary:
    """Return the bins of the numeric `columns`, from the weighted quantiles of a row sample.

    A column with at most `max_bins` distinct values in the sample is counted over all rows, to find its rare values.
    """
    weights, size = rows.integer_weights, max(SAMPLE_ROWS, 20 * max_bins)
    chosen = rows.sample(size, key_for(0, Purpose.BIN_SAMPLE)).chosen
    sample = rows.comm.join(_take_rows(matrix, chosen, rows.n_threads))
    sample_weights = None if weights is None else rows.comm.join(weights[chosen])
    sampled = _summarise(sample, columns, sample_weights, max_bins, rows.n_threads)
    has_few = sampled.n_distinct <= max_bins
    if rows.n_global_rows <= size or not has_few.any():
        return sampled

    del sample
    few = columns[has_few]
    if is_sparse(matrix):
        kept = slice(None) if weights is None else weights > 0
        counted = _summarise(matrix[kept], few, None if weights is None else weights[kept], max_bins, 1)
    else:
        total = rows.n_global_rows if weights is None else int(rows.comm.sum(weights.sum(keepdims=True))[0])
        counted = _Summary(few, *kernels.summarise(*_count_values(matrix, few, rows), total, max_bins))
    return _Summary.join([sampled.only(~has_few), counted])


def _take_rows(matrix: AnyMatrix, chosen: np.ndarray, n_threads: int) -> Any:
    """Return `matrix[chosen]` for ascending row indices. A matrix in memory is not copied if all rows are chosen."""
    if len(chosen) == matrix.shape[0] and not isinstance(matrix, StreamedMatrix):
        return matrix
    if n_threads == 1 or not isinstance(matrix, np.ndarray):
        return matrix[chosen]
    taken = np.empty_like(matrix, shape=(len(chosen), matrix.shape[1]))
    map_row_blocks(lambda rows: np.copyto(taken[rows], matrix[chosen[rows]]), len(chosen), n_threads)
    return taken


def _summarise(matrix: Matrix, columns: np.ndarray, weights: Weights, max_bins: int, n_threads: int) -> _Summary:
    """Sort and bin `columns` of a matrix in memory, whose rows all have positive weight, in groups."""
    total = matrix.shape[0] if weights is None else int(weights.sum())
    weights = None if total == matrix.shape[0] else weights
    n_values = np.clip(matrix.shape[0] * len(columns) // (2 * n_threads), MIN_CHUNK_VALUES, CHUNK_VALUES)
    width = len(columns) if is_sparse(matrix) else max(n_values // matrix.shape[0], 1)
    groups = [columns[start : start + width] for start in range(0, len(columns), width)]

    def summarise(group: np.ndarray) -> _Summary:
        values = _sort_sparse(matrix, group, weights) if is_sparse(matrix) else _sort_dense(matrix, group, weights)
        return _Summary(group, *kernels.summarise(*values, total, max_bins))

    return _Summary.join(map_jobs(summarise, groups, n_threads))


def _sort_dense(matrix: np.ndarray, columns: np.ndarray, weights: Weights) -> Sorted:
    values = np.stack([matrix[:, column] for column in columns.tolist()])
    starts = np.arange(len(columns) + 1) * values.shape[1]
    if weights is None:
        values.sort(axis=1)
        return values.ravel(), None, starts
    order = values.argsort(axis=1)
    return np.take_along_axis(values, order, axis=1).ravel(), weights[order].ravel(), starts


def _sort_sparse(matrix: SparseMatrix, columns: np.ndarray, weights: Weights) -> Sorted:
    part = matrix.tocsc()[:, columns]  # This is a copy, so it may be sorted in place.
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


def _tally(values: np.ndarray, weights: Weights) -> np.ndarray:
    """Return (2, distinct values): each value of positive weight, and its total, an integer that a float holds."""
    if weights is None:
        return np.array(np.unique(values, return_counts=True), np.float64)
    distinct = np.unique(values)
    totals = np.bincount(distinct.searchsorted(values), weights, len(distinct))
    return np.array([distinct, totals], np.float64)[:, totals > 0]


def _lay_out(summaries: Sequence[_Summary], n_categories: Mapping[int, int], sparse_share: float = 2) -> Bins:
    """Assign histogram cells to the features in `summaries`, and return their `Bins`.

    A feature may be stored sparsely if its most frequent value has at least `sparse_share` of the weight. The default
    of 2 keeps every feature dense.
    """
    features, edges, n_bins, _, commonest, share = _Summary.join(summaries)
    first_edge = np.cumsum(n_bins) - n_bins
    below = np.add.reduceat(edges < commonest.repeat(n_bins), first_edge, dtype=np.int32)
    is_sparse = share >= sparse_share
    if np.count_nonzero(is_sparse) < 8:  # So few would not pay for a separate pass over sparse entries.
        is_sparse[:] = False
    common_bin = np.where(is_sparse, np.where(np.isnan(commonest), 0, below + 1), -1).astype(np.int32)

    first_cell, size = lay_out_cells(n_bins + 1)
    cell_edges = np.full(size, np.nan)
    cell_edges[(first_cell + 1 - first_edge).repeat(n_bins) + np.arange(len(edges))] = edges

    order = np.argsort(features)
    n_cells, is_category = (n_bins[order] + 1).astype(np.int32), np.isin(features[order], list(n_categories))
    return Bins(n_cells, first_cell[order], cell_edges, is_category, share[order] < 1, common_bin[order])


def lay_out_cells(n_cells: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the first cell of each feature in a histogram, given their `n_cells`, and the histogram's size.

    Features with many cells come first, and each starts on a cache line (8 cells).
    """
    is_long = n_cells >= GRID_CELLS
    room = np.where(is_long, (n_cells + 7) // 8 * 8, n_cells).astype(np.int64)
    order = np.argsort(~is_long, kind="stable")
    first_cell = np.empty_like(room)
    first_cell[order] = np.cumsum(room[order]) - room[order]
    return first_cell, int(room.sum())
