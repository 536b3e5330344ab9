"""A matrix made ready for a split search."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fastboost._core.params import BoosterParams
from fastboost._core.sums import WeightedRows
from fastboost.data.bins.cells import Bins, FeatureSummary, lay_out
from fastboost.data.bins.edges import count_categories, find_bins
from fastboost.data.bins.page_store import store_pages
from fastboost.data.bins.pages import Page, bin_categories, make_page
from fastboost.data.matrix import AnyMatrix, StreamedMatrix, is_sparse


@dataclass(frozen=True, eq=False)
class Binned:
    """A matrix as pages of bins, for histogram search."""

    bins: Bins
    pages: list[Page]
    matrix: AnyMatrix
    features: np.ndarray  # the matrix's columns that have bins: all, but for a sparse one's empty columns


@dataclass(frozen=True, eq=False)
class Ranked:
    """For exact search: every value has a bin, labelled with that value, and each column's rows are in order."""

    bins: Bins
    entries: np.ndarray  # (features, rows, 2) of uint32: a row, and its bin
    matrix: np.ndarray

    @property
    def features(self) -> np.ndarray:
        """The matrix's columns that have bins: all of them."""
        return np.arange(self.matrix.shape[1])


def prepare(
    matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, params: BoosterParams
) -> Binned | Ranked:
    """Return the matrix, ready for the split search that the parameters ask for."""
    if params.tree_method == "exact":
        return rank_matrix(matrix, n_categories, rows)
    return bin_matrix(matrix, n_categories, rows, params.max_bins)


def bin_matrix(matrix: AnyMatrix, n_categories: Mapping[int, int], rows: WeightedRows, max_bins: int) -> Binned:
    """Bin a matrix: as one page if it is in memory, and else as many on disk."""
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
    """Sort every column of a matrix."""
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
    is_new = ~np.isnan(ordered)
    is_new[1:] &= ordered[1:] != ordered[:-1]
    edges = ordered[is_new].astype(np.float64) + 0.0 if is_new.any() else np.zeros(1)
    is_constant = np.all(counted == counted[0]) or np.isnan(counted).all()
    summary = FeatureSummary(
        np.array([feature]), edges, np.array([len(edges)]), np.zeros(1), np.array([float(is_constant)])
    )
    return summary, np.cumsum(is_new)
