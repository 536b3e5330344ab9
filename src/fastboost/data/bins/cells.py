"""Bins: which values of each feature the trees can tell apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastboost._kernels.runtime.constants import MAX_CELLS, MAX_SET_SIZE, MIN_LEVEL_ROWS


@dataclass(frozen=True, eq=False)
class Bins:
    """Each feature has a run of cells in a histogram: one for the missing values, then one for each bin."""

    n_cells: np.ndarray  # int32, by feature
    first_cell: np.ndarray  # int64, by feature
    edges: np.ndarray  # float64, by cell: a bin's upper edge, or its category's code
    is_category: np.ndarray
    usable: np.ndarray  # its rows are not all alike
    common_bin: np.ndarray  # int32: the bin that a sparse feature does not store, or -1

    def edges_of(self, feature: int) -> np.ndarray:
        """Return the edges of one feature's bins."""
        first = self.first_cell[feature]
        return self.edges[first + 1 : first + self.n_cells[feature]]


@dataclass(frozen=True, eq=False)
class FeatureSummary:
    """What is known of some features' values, before their cells are laid out."""

    features: np.ndarray
    edges: np.ndarray  # of each one's bins, end to end
    n_bins: np.ndarray
    commonest: np.ndarray  # its commonest value
    share: np.ndarray  # of the weight, that this value has

    def only(self, kept: np.ndarray) -> "FeatureSummary":
        """Return the same for some of the features, by mask."""
        edges = self.edges[kept.repeat(self.n_bins)]
        return FeatureSummary(self.features[kept], edges, self.n_bins[kept], self.commonest[kept], self.share[kept])


def summarise_categories(feature: int, weights: np.ndarray, missing: float, row_weight: float) -> FeatureSummary:
    """Find a categorical feature's bins from the weight of each code. Of many levels, the rarest share the last bin."""
    codes = np.arange(len(weights), dtype=np.float64)
    if len(weights) > MAX_SET_SIZE:
        n_kept = np.clip(np.count_nonzero(weights > (MIN_LEVEL_ROWS - 0.5) * row_weight), MAX_SET_SIZE, MAX_CELLS - 2)
        codes = np.append(np.sort(np.argsort(-weights, kind="stable")[:n_kept]), np.inf)
    weights = np.append(weights, missing)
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
    """Give every feature its cells. One whose commonest value has `sparse_share` of the weight may be kept sparse."""
    features, edges, n_bins, commonest, share = (
        np.concatenate([getattr(summary, name) for summary in summaries])
        for name in ("features", "edges", "n_bins", "commonest", "share")
    )
    first_edge = np.cumsum(n_bins) - n_bins
    below = np.add.reduceat(edges < commonest.repeat(n_bins), first_edge, dtype=np.int32)
    is_sparse = share >= sparse_share
    if np.count_nonzero(is_sparse) < 8:  # too few to pay for a second way through the rows
        is_sparse[:] = False
    common_bin = np.where(is_sparse, np.where(np.isnan(commonest), 0, below + 1), -1)

    # Long runs come first and start on a cache line.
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
