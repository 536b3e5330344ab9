"""An estimate of the bytes that growing a fit's trees reads and writes, from any level of cache or from memory."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from fastboost.boosting.builder import TreeBuilder
from fastboost.model.forest import Tree

ROUND_BYTES = 124  # of a row in a round: its gradients 32, their bounds 32, packing 24, its leaf 16, its score 20
PARTITION_BYTES = 17  # of a row in a split node: its bin, and its index four times
GATHER_BYTES = 12  # of a row in a histogram, besides its bins: its index and its packed gradients
CELL_BYTES = 48  # of a histogram's cell in a split: tallied, summed, subtracted, and scanned twice


def tree_bytes(tree: Tree, n_rows: int, n_features: int, n_cells: int) -> float:
    """Return the bytes for one tree. A node's share of the rows is taken to be its share of the cover."""
    rows = n_rows * tree.nodes["cover"] / max(tree.nodes["cover"][0], 1e-300)
    is_split = tree.nodes["left"] > 0
    left = tree.nodes["left"][is_split]
    tallied = n_rows + np.minimum(rows[left], rows[left + 1]).sum()
    by_rows = ROUND_BYTES * n_rows + PARTITION_BYTES * rows[is_split].sum() + (GATHER_BYTES + n_features) * tallied
    return by_rows + CELL_BYTES * n_cells * len(left)


def bytes_moved(call: Callable[[], object]) -> float:
    """Return the sum of `tree_bytes` over all trees that `call()` grows, those of dropped racers included."""
    boost, counts = TreeBuilder.boost, []

    def counting(builder: TreeBuilder, *arguments: Any) -> Any:
        rounds, bins = boost(builder, *arguments), builder.data.bins
        shape = builder.target.rows.count, len(bins.n_cells), len(bins.edges)
        counts.extend(tree_bytes(tree, *shape) for tree in rounds.trees)
        return rounds

    with mock.patch.object(TreeBuilder, "boost", counting):
        call()
    return sum(counts)
