"""Running a forest on a feature matrix.

The walker follows each row down each tree, and takes any input. The bit-sliced kernel is faster on large dense batches,
but needs a `Plan`: `_kernels/predict/sliced.pyx` explains its method. Both give the same bits.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost._kernels import sliced
from fastboost._kernels.ingest import grids
from fastboost._kernels.predict import walk
from fastboost.data.matrix import AnyMatrix, Matrix, chunks, to_dense
from fastboost.model.forest import ALL_OUTPUTS, Forest, Tree

MIN_SLICED_ROWS = 8  # Smaller batches always go to the walker.
BLOCK_ROWS = 512  # The bit-sliced kernel takes so many rows at a time.
PLAN_ROWS = 256  # Making a plan takes about as long as walking so many rows.
DENSE_VALUES = 2**17  # So many values of a sparse matrix are made dense at a time.
STAGED_LEAVES = 2**23  # Staged predictions find about so many leaves at a time.
MAX_LEAVES = 2**13  # Beyond this, walking a tree is faster than visiting all of its nodes.
MAX_MASKS = 2**19  # A mask has 64 bytes, so each thread takes up to 32 MB.


class Predictor:
    """Runs a forest with the faster kernel for each input. `absent` is the value of unstored sparse entries.

    With `in_float32` each partial sum is rounded, as XGBoost's are.
    """

    def __init__(self, forest: Forest, absent: float = 0.0, *, in_float32: bool = False) -> None:
        self.forest, self.absent, self._in_float32 = forest, absent, in_float32
        arrays = forest.nodes, forest.starts, forest.outputs, forest.categories, forest.vectors
        self.walker = walk.Walker(*arrays, in_float32)
        self._slicers: list[sliced.Slicer | None] = []  # This holds the one result of `slicer`, once that is known.
        self._n_batched_rows = 0

    @property
    def slicer(self) -> "sliced.Slicer | None":
        """The bit-sliced kernel, or None if it does not suit the forest. One thread builds it, on first use."""
        if not self._slicers:
            with FIRST_USE:
                if not self._slicers:
                    plan = make_plan(self.forest)
                    self._slicers.append(sliced.Slicer(plan, self._in_float32) if plan else None)
        return self._slicers[0]

    def _count_and_choose(self, matrix: Matrix) -> "sliced.Slicer | None":
        """Return the bit-sliced kernel if it is the faster for `matrix`, once batches have made its plan worthwhile."""
        n_rows, is_dense = matrix.shape[0], isinstance(matrix, np.ndarray)
        if n_rows < MIN_SLICED_ROWS or not (is_dense or matrix.shape[1] < self.walker.row_cost):
            return None
        self._n_batched_rows += n_rows
        if self._n_batched_rows < PLAN_ROWS or not (slicer := self.slicer):
            return None
        saving = self.walker.row_cost - slicer.row_cost - (0 if is_dense else matrix.shape[1])
        is_faster = (is_dense and n_rows >= PLAN_ROWS) or slicer.block_cost < min(n_rows, BLOCK_ROWS) * saving
        return slicer if is_faster else None

    def _run(self, matrix: Matrix, out: np.ndarray, n_threads: int, *, wants_leaves: bool) -> None:
        """Add the leaf values to `out`, or write the leaves there. Sparse rows are made dense a block at a time."""
        if not (slicer := self._count_and_choose(matrix)):
            scores, leaves = (None, out) if wants_leaves else (out, None)
            return run_walker(self.walker, matrix, scores, leaves, n_threads, self.absent)
        run = slicer.write_leaves if wants_leaves else slicer.add_scores
        if isinstance(matrix, np.ndarray):
            return run(matrix, out, n_threads)
        matrix, size = matrix.tocsr(), max(DENSE_VALUES // matrix.shape[1], BLOCK_ROWS)
        slices = (slice(start, start + size) for start in range(0, matrix.shape[0], size))
        return run_on_blocks(run, ((rows, to_dense(matrix[rows], self.absent)) for rows in slices), out, n_threads)

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the leaf values for the rows of `matrix`, but not the baseline, to `scores`, (outputs, rows)."""
        self._run(matrix, scores, n_threads, wants_leaves=False)

    def add_to_chunks(self, matrix: AnyMatrix, scores: np.ndarray, n_threads: int) -> None:
        """Do as `add_scores` does, a chunk of rows at a time, so that `matrix` may be streamed."""
        run_on_blocks(self.add_scores, chunks(matrix), scores, n_threads)

    def leaves(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, (trees, rows), as a node index within the tree."""
        leaves = np.empty((len(self.forest), matrix.shape[0]), np.int32)
        self._run(matrix, leaves, n_threads, wants_leaves=True)
        return leaves


def run_on_blocks(run: Callable, blocks: Iterable[tuple[slice, Matrix]], out: np.ndarray, *more: int) -> None:
    """Call `run(block, part, *more)` for each block of rows, where `part` is a contiguous `out[:, rows]`."""
    for rows, block in blocks:
        part = np.ascontiguousarray(out[:, rows])
        run(block, part, *more)
        out[:, rows] = part


def add_by_round(
    forest: Forest, matrix: Matrix, scores: np.ndarray, n_threads: int, absent: float = 0.0
) -> Iterator[np.ndarray]:
    """Add the trees of `forest` to `scores`, (outputs, rows), and yield a copy after each boosting round."""
    n_trees = max(STAGED_LEAVES // max(matrix.shape[0], 1), 1)
    for part in forest.parts(n_trees * int(forest.sizes.sum()) // max(len(forest), 1) + 1):
        for tree, leaves in zip(part, Predictor(part, absent).leaves(matrix, n_threads), strict=True):
            if tree.output == ALL_OUTPUTS:
                scores += tree.vectors.T[:, np.cumsum(tree.nodes["feature"] < 0)[leaves] - 1]
            else:
                scores[tree.output] += tree.nodes["value"].copy().take(leaves)
            if tree.output in (len(scores) - 1, ALL_OUTPUTS):
                yield scores.copy()


def walker_of(tree: Tree) -> walk.Walker:
    """Return a walker kernel for the single `tree`."""
    starts, outputs = np.array([0, len(tree.nodes)]), np.array([tree.output], np.int32)
    return walk.Walker(tree.nodes, starts, outputs, tree.categories, tree.vectors, in_float32=False)


def run_walker(
    walker: walk.Walker,
    matrix: Matrix,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
    n_threads: int,
    absent: float = 0.0,
) -> None:
    """Run `walker` on a dense or sparse `matrix`, whose unstored entries have the value `absent`.

    Give either `scores`, (outputs, rows), to have the leaf values added to it, or `leaves`, (trees, rows), to have each
    row's leaf written to it.
    """
    if isinstance(matrix, np.ndarray):
        walker.walk_dense(matrix, scores, leaves, n_threads)
    else:
        rows = matrix.tocsr()
        walker.walk_sparse(rows.data, rows.indices, rows.indptr, rows.shape[1], absent, scores, leaves, n_threads)


@dataclass(frozen=True, eq=False)
class Plan:
    """A forest as tables for the bit-sliced prediction kernel, which tests many rows at once, one bit per row.

    A *mask* holds the bits of one test. Each row of an int32 table is one of the kernel's structs.
    """

    grids: grids.Grids  # Each used feature's sorted thresholds or category codes, to find a value's bin.
    features: np.ndarray  # A `SlicedFeature` for each used feature.
    trees: np.ndarray  # A `SlicedTree` for each tree.
    splits: np.ndarray  # A `SlicedSplit` for each split, or each level of a symmetric tree, then `AHEAD` of zeros.
    subsets: np.ndarray  # A `Subset` for each categorical split.
    subset_masks: np.ndarray  # The indices of each subset's masks in turn: for missing values, and then its categories.
    values: np.ndarray  # Each tree's leaf values, by the leaf number's Gray code, or by the number if it is symmetric.
    leaves: np.ndarray  # For each of `values`, its leaf's index among the nodes of its tree.
    vectors: np.ndarray  # If the forest has vector leaves, `values` holds their row numbers in this array.
    n_masks: int  # Mask 0 is always empty. Then come the features' masks, and then room for one tree's subsets.
    max_leaves: int  # The number of leaves in the largest tree.


def make_plan(forest: Forest) -> Plan | None:
    """Return the plan for `forest`; None if it is empty, mixes kinds of leaves, or is too large to gain from it."""
    has_vectors = len(forest.vectors) > 0
    if not len(forest) or forest.sizes.max() > 2 * MAX_LEAVES or (has_vectors and forest.outputs.max() >= 0):
        return None
    nodes, n_trees = forest.nodes, len(forest)
    splits = np.flatnonzero(nodes["feature"] >= 0)
    by_set, by_number = splits[nodes["set_size"][splits] >= 0], splits[nodes["set_size"][splits] < 0]
    set_sizes = nodes["set_size"][by_set]

    features, searches, missing_of, found = _index_features(
        nodes["feature"][np.concatenate([by_number, by_set.repeat(set_sizes), by_set])],
        np.concatenate([nodes["threshold"][by_number], forest.categories, np.full(len(by_set), np.inf)]),
        nodes["feature"][by_set],
    )
    n_masks = 1 + int((features[:, 2] + 1).sum())
    test, missing = np.zeros((2, len(nodes)), np.int64)
    test[by_number] = found[: len(by_number)]
    missing[splits] = missing_of[nodes["feature"][splits]]

    # A categorical split's test mask has the rows that are neither in its category set nor missing: those go right.
    first_subset = np.searchsorted(by_set, forest.starts)
    test[by_set] = n_masks + np.arange(len(by_set)) - first_subset[forest.tree_of_node[by_set]]
    listed = found[len(by_number) : len(by_number) + len(forest.categories)]
    subset_masks = np.insert(listed, forest.category_starts[by_set], missing[by_set])
    subsets = _table(test[by_set], np.cumsum(set_sizes + 1) - set_sizes - 1, set_sizes + 1)
    n_masks += int(np.diff(first_subset).max())
    missing[nodes["missing_left"] == 1] = 0
    if n_masks > MAX_MASKS:
        return None

    low, high = forest.leaf_ranges()
    n_leaves = (forest.sizes + 1) // 2
    n_bits = np.frexp(n_leaves - 1)[1]
    is_symmetric, tested = _choose_splits(forest, splits, n_bits, test, missing)
    first_split = np.searchsorted(forest.tree_of_node[tested], np.arange(n_trees + 1))

    leaves = np.flatnonzero(nodes["feature"] < 0)
    first_value, owner = np.append(0, np.cumsum(1 << n_bits)), forest.tree_of_node[leaves]
    values, indices = np.zeros(first_value[-1]), np.zeros(first_value[-1], np.int32)
    places = first_value[owner] + np.where(is_symmetric[owner], low[leaves], low[leaves] ^ low[leaves] >> 1)
    values[places] = np.arange(len(leaves)) if has_vectors else nodes["value"][leaves]
    indices[places] = leaves - forest.starts[owner]
    split_spans = first_split[:-1], np.diff(first_split)
    subset_spans = first_subset[:-1], np.diff(first_subset)
    trees = _table(forest.outputs, *split_spans, *subset_spans, first_value[:-1], n_bits, is_symmetric)
    split_table = _table(test[tested], missing[tested], low[tested], high[forest.left_children[tested]], high[tested])
    return Plan(
        searches,
        features,
        trees,
        np.pad(split_table, [(0, sliced.AHEAD), (0, 0)]),
        subsets,
        subset_masks.astype(np.int32),
        values,
        indices,
        np.ascontiguousarray(forest.vectors) if has_vectors else np.empty((0, 0)),
        n_masks,
        int(n_leaves.max()),
    )


def _table(*columns: np.ndarray) -> np.ndarray:
    return np.stack(columns, axis=1).astype(np.int32)


def _index_features(
    owners: np.ndarray, points: np.ndarray, categorical: np.ndarray
) -> tuple[np.ndarray, grids.Grids, np.ndarray, np.ndarray]:
    """Give a mask index to each distinct threshold or category code, and to each feature's missing values.

    `points` has the thresholds and codes, `owners` the feature of each, and `categorical` the features that are split
    by category. Return the `SlicedFeature` table, the search grids, the missing-value mask by feature, and the mask of
    each point.
    """
    used = np.unique(owners)
    owners, points = np.append(owners, used), np.append(points, np.full(len(used), np.inf))
    order = np.lexsort((points, owners))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(owners[order]) != 0) | (points[order][1:] != points[order][:-1])
    edges, edge_owners = points[order][is_new], owners[order][is_new]
    first_edge = np.searchsorted(edge_owners, used)
    counts = np.diff(first_edge, append=len(edges)).astype(np.int32)
    masks = np.empty(len(order), np.int64)
    masks[order] = np.cumsum(is_new) + np.searchsorted(used, owners[order]) + 1
    missing_of = np.zeros(used.max(initial=-1) + 1, np.int64)
    missing_of[used] = first_edge + np.arange(len(used)) + 1
    features = _table(used, missing_of[used], counts, np.isin(used, categorical))
    return features, grids.Grids(edges, first_edge, counts), missing_of, masks


def _choose_splits(
    forest: Forest, splits: np.ndarray, n_bits: np.ndarray, test: np.ndarray, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which trees are symmetric (oblivious), and the node indices of the splits that the kernel evaluates.

    A symmetric tree needs only the first split of each level, listed deepest first. Other trees need all splits. `test`
    and `missing` are each node's mask indices, and `n_bits` is the bits in each tree's leaf numbers.
    """
    owner, depths = forest.tree_of_node[splits], forest.depths[splits]
    leaders = np.minimum(forest.starts[owner] + (1 << depths.clip(max=20)) - 1, splits)
    agrees = (test[splits] == test[leaders]) & (missing[splits] == missing[leaders]) & (depths < n_bits[owner])
    is_symmetric = (forest.sizes == (2 << n_bits) - 1) & (np.bincount(owner, ~agrees, len(forest)) == 0)
    kept = ~is_symmetric[owner] | (splits == leaders)
    order = np.lexsort((np.where(is_symmetric[owner], -splits, splits)[kept], owner[kept]))
    return is_symmetric, splits[kept][order]
