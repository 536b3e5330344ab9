"""Preparing a matrix for split finding: binned for histogram search, or presorted for exact search."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost._core.rows import WeightedRows
from fastboost.data.bins.cells import Bins, FeatureSummary, lay_out
from fastboost.data.bins.edges import count_categories, find_bins
from fastboost.data.bins.page_store import store_pages
from fastboost.data.bins.pages import Page, bin_categories, make_page
from fastboost.data.matrix import AnyMatrix, StreamedMatrix, is_sparse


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
