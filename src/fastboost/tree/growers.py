"""Setting up the compiled grower: its split search, its order of growth, and the memory for its histograms."""

from fastboost._core import limits
from fastboost._core.options import BoosterParams
from fastboost._core.rows import WeightedRows
from fastboost._kernels import TREE_LOOPS
from fastboost._kernels.grow.feature_set import FeatureSet
from fastboost._kernels.grow.grower import Grower, GrowthOrder
from fastboost._kernels.grow.histograms.pool import HistogramPool
from fastboost._kernels.grow.search.base import SplitSearch
from fastboost._kernels.grow.search.exact import ExactSearch
from fastboost._kernels.grow.search.histogram import HistogramSearch
from fastboost._kernels.grow.search.symmetric import SymmetricSearch
from fastboost.data.bins import Binned, Bins, Ranked
from fastboost.tree.constraints import Constraints

POOL_BYTES = 2**28  # the memory budget for the histograms of a whole fit
MARGIN_CELLS = 64  # spare histogram cells, because derived features have a few more bins on some folds than on others


class HistogramMemory:
    """A histogram pool shared by builders that never run at the same time, such as those of one trainer's folds.

    The pool may use the fraction `share` of `POOL_BYTES`, the memory budget for node histograms.
    """

    def __init__(self, share: float = 1.0) -> None:
        self.budget = int(share * POOL_BYTES)
        self.pool: HistogramPool | None = None
        self.n_cells = 0

    def pool_for(self, bins: Bins, max_slots: int) -> HistogramPool:
        """Return a pool of up to `max_slots` histograms for `bins`. The last pool is reused if it has enough cells."""
        if self.pool is None or len(bins.edges) > self.n_cells:
            self.n_cells = len(bins.edges) + MARGIN_CELLS
            self.pool = HistogramPool(len(bins.n_cells), self.n_cells, self.budget, max_slots)
        return self.pool


def make_grower(
    data: Binned | Ranked, rows: WeightedRows, constraints: Constraints, params: BoosterParams, memory: HistogramMemory
) -> tuple[Grower, int]:
    """Return the compiled grower for `data`, and an upper bound on the number of nodes in one of its trees."""
    max_depth, max_leaves = params.max_depth or limits.MAX_DEPTH, params.max_leaves or 2**62
    leaf_capacity = min(max_leaves, 2 ** min(max_depth, 62), limits.MAX_LEAVES)
    leaf_capacity = leaf_capacity if params.grow_policy == "symmetric" else min(leaf_capacity, rows.n_global_rows + 1)
    own = constraints.of_features(data.features)
    features = FeatureSet(
        data.bins, data.features, own.direction, own.group_bits(), params.colsample_bytree, params.colsample_bynode
    )
    search: SplitSearch
    if isinstance(data, Ranked):
        search = ExactSearch(features, data.entries, rows.n_threads, TREE_LOOPS)
    else:
        kind = SymmetricSearch if params.grow_policy == "symmetric" else HistogramSearch
        search = kind(
            features,
            data.pages,
            memory.pool_for(data.bins, min(leaf_capacity + 2, 4096)),
            rows.comm,
            rows.n_threads,
            TREE_LOOPS,
        )
    return Grower(
        search, *_schedule(data, rows, params, leaf_capacity), max_depth, max_leaves, leaf_capacity
    ), 2 * leaf_capacity


def _schedule(
    data: Binned | Ranked, rows: WeightedRows, params: BoosterParams, leaf_capacity: int
) -> tuple[GrowthOrder, int]:
    """Return the order in which nodes are split, and the most that may be split in one batch.

    The tree that results depends on the grow policy only, and not on the choices made here for speed. `leaf_capacity`
    is the most leaves that a tree can have.
    """
    if params.grow_policy == "leafwise" and params.max_leaves:
        # Splitting ahead depends on the threads that are free, in which the workers of a cluster may differ.
        return GrowthOrder.BEST_FIRST, leaf_capacity if rows.n_threads > 1 and rows.comm.size == 1 else 1
    is_paged = isinstance(data, Binned) and len(data.pages) > 1
    if params.grow_policy == "symmetric" or params.max_leaves or is_paged or rows.comm.size > 1:
        return GrowthOrder.LEVEL_BY_LEVEL, leaf_capacity
    return GrowthOrder.DEEPEST_FIRST, leaf_capacity
