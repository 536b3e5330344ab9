"""Bins: which values of each feature the trees can tell apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

MOST_SET = 32  # a column with more categories than this gets the treatment for many levels: see `scan.pyx`
MOST_CELLS = 65_536


@dataclass(frozen=True, eq=False)
class Bins:
    """Each feature has a run of cells in a histogram: one for the missing values, then one for each bin."""

    n_cells: np.ndarray  # int32, by feature
    first_cell: np.ndarray  # int64, by feature
    labels: np.ndarray  # float64, by cell: a bin's upper edge, or its category's code
    is_category: np.ndarray
    usable: np.ndarray  # its rows are not all alike
    common_bin: np.ndarray  # int32: the bin that a sparse feature does not store, or -1

    def labels_of(self, feature: int) -> np.ndarray:
        """The labels of one feature's bins."""
        first = self.first_cell[feature]
        return self.labels[first + 1 : first + self.n_cells[feature]]


@dataclass(frozen=True, eq=False)
class Summary:
    """What is known of some features' values, before their cells are laid out."""

    features: np.ndarray
    labels: np.ndarray  # of each one's bins, end to end
    n_bins: np.ndarray
    commonest: np.ndarray  # its commonest value
    share: np.ndarray  # of the weight, that this value has

    def only(self, kept: np.ndarray) -> "Summary":
        """The same for some of the features, by mask."""
        labels = self.labels[kept.repeat(self.n_bins)]
        return Summary(self.features[kept], labels, self.n_bins[kept], self.commonest[kept], self.share[kept])


def summarise_categories(feature: int, weights: np.ndarray, missing: float, row_weight: float) -> Summary:
    """From the weight of each code. Of many levels, those too rare ever to be listed share the last bin."""
    codes = np.arange(len(weights), dtype=np.float64)
    if len(weights) > MOST_SET:
        n_kept = np.clip(np.count_nonzero(weights > 2.5 * row_weight), MOST_SET, MOST_CELLS - 2)
        codes = np.append(np.sort(np.argsort(-weights, kind="stable")[:n_kept]), np.inf)
    weights = np.append(weights, missing)
    commonest = np.nan if weights.argmax() == len(weights) - 1 else weights.argmax()
    codes = codes if len(codes) else np.zeros(1)
    return Summary(
        np.array([feature]),
        codes,
        np.array([len(codes)]),
        np.array([commonest], float),
        np.array([weights.max() / weights.sum()]),
    )


def lay_out(summaries: Sequence[Summary], n_categories: Mapping[int, int], sparse_share: float = 2) -> Bins:
    """Give every feature its cells. One whose commonest value has `sparse_share` of the weight may be kept sparse."""
    features, labels, n_bins, commonest, share = (
        np.concatenate([getattr(summary, name) for summary in summaries])
        for name in ("features", "labels", "n_bins", "commonest", "share")
    )
    first_label = np.cumsum(n_bins) - n_bins
    below = np.add.reduceat(labels < commonest.repeat(n_bins), first_label, dtype=np.int32)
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
    cell_labels = np.full(room.sum(), np.nan)
    cell_labels[(first_cell + 1 - first_label).repeat(n_bins) + np.arange(len(labels))] = labels

    by_feature = np.argsort(features)
    is_category = np.isin(np.arange(len(features)), list(n_categories))
    return Bins(
        (n_bins[by_feature] + 1).astype(np.int32),
        first_cell[by_feature],
        cell_labels,
        is_category,
        share[by_feature] < 1,
        common_bin[by_feature].astype(np.int32),
    )
