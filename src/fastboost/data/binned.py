"""A matrix made ready for a split search."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fastboost._params import Options
from fastboost._sums import Rows
from fastboost.data.bins import Bins, Summary, lay_out
from fastboost.data.edges import count_categories, find_bins
from fastboost.data.pages import Page, bin_categories, make_page
from fastboost.data.spool import spool
from fastboost.data.streamed import Streamed
from fastboost.data.tables import Matrix, is_sparse


@dataclass(frozen=True, eq=False)
class Binned:
    """For histogram search: pages of bins."""

    bins: Bins
    pages: list[Page]
    matrix: Matrix


@dataclass(frozen=True, eq=False)
class Ranked:
    """For exact search: every value has a bin, labelled with that value, and each column's rows are in order."""

    bins: Bins
    entries: np.ndarray  # (features, rows, 2) of uint32: a row, and its bin
    matrix: np.ndarray


def prepare(matrix: Matrix, n_categories: Mapping[int, int], rows: Rows, options: Options) -> Binned | Ranked:
    """The matrix, ready for the split search that the options ask for."""
    if options.tree_method == "exact":
        return rank_matrix(matrix, n_categories, rows)
    return bin_matrix(matrix, n_categories, rows, options.max_bins)


def bin_matrix(matrix: Matrix, n_categories: Mapping[int, int], rows: Rows, max_bins: int) -> Binned:
    """Bin a matrix: as one page if it is in memory, and else as many on disk."""
    columns = matrix.tocsc() if is_sparse(matrix) else matrix
    bins = find_bins(columns, n_categories, rows, max_bins)
    if isinstance(matrix, Streamed):
        return Binned(
            bins, spool((make_page(page, bins, rows.n_threads) for page in matrix.pages()), matrix.storage), matrix
        )
    return Binned(bins, [make_page(columns, bins, rows.n_threads)], matrix)


def rank_matrix(matrix: Matrix, n_categories: Mapping[int, int], rows: Rows) -> Ranked:
    """Sort every column of a matrix."""
    if is_sparse(matrix):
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


def _rank_numbers(feature: int, ordered: np.ndarray, counted: np.ndarray) -> tuple[Summary, np.ndarray]:
    is_new = ~np.isnan(ordered)
    is_new[1:] &= ordered[1:] != ordered[:-1]
    edges = ordered[is_new].astype(np.float64) + 0.0 if is_new.any() else np.zeros(1)
    is_constant = np.all(counted == counted[0]) or np.isnan(counted).all()
    summary = Summary(np.array([feature]), edges, np.array([len(edges)]), np.zeros(1), np.array([float(is_constant)]))
    return summary, np.cumsum(is_new)
