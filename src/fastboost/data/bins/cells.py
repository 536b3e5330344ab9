"""The bins of all features, and the layout of their cells in a histogram."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastboost._kernels.runtime.constants import MAX_CELLS, MAX_SET_SIZE, MIN_LEVEL_ROWS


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
