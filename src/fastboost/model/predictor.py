"""Predicting raw scores from a feature matrix.

The walker follows each row down each tree, and takes any input. The bit-sliced kernel is faster on large dense batches.
Both give the same bits.
"""

from collections.abc import Iterator

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost._kernels import sliced
from fastboost._kernels.predict import walk
from fastboost.data.matrix import AnyMatrix, Matrix, chunks
from fastboost.model.forest import ALL_OUTPUTS, Forest, Tree
from fastboost.model.slices import make_plan

MIN_SLICED_ROWS = 256  # smaller batches go to the walker


class Predictor:
    """Runs a forest with the faster kernel for each input. `absent` is the value of unstored sparse entries."""

    def __init__(self, forest: Forest, absent: float = 0.0) -> None:
        self.forest, self.absent = forest, absent
        self.walker = walk.Walker(forest.nodes, forest.starts, forest.outputs, forest.categories, forest.vectors)
        self._slicers: list[sliced.Slicer | None] = []  # empty until `slicer` is first read, and then its one result

    @property
    def slicer(self) -> "sliced.Slicer | None":
        """The bit-sliced kernel, or None if it does not suit the forest. One thread builds it, on first use."""
        if not self._slicers:
            with FIRST_USE:
                if not self._slicers:
                    plan = make_plan(self.forest)
                    self._slicers.append(sliced.Slicer(plan) if plan else None)
        return self._slicers[0]

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the leaf values for the rows of `matrix`, but not the baseline, to `scores`, (outputs, rows)."""
        if isinstance(matrix, np.ndarray) and len(matrix) >= MIN_SLICED_ROWS and self.slicer:
            self.slicer.add_scores(matrix, scores, n_threads)
        else:
            run_walker(self.walker, matrix, scores, None, n_threads, self.absent)

    def add_to_chunks(self, matrix: AnyMatrix, scores: np.ndarray, n_threads: int) -> None:
        """Do as `add_scores` does, a chunk of rows at a time, so that `matrix` may be streamed."""
        for rows, chunk in chunks(matrix):
            part = np.ascontiguousarray(scores[:, rows])
            self.add_scores(chunk, part, n_threads)
            scores[:, rows] = part

    def leaves(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, (trees, rows), as a node index within the tree."""
        leaves = np.empty((len(self.forest), matrix.shape[0]), np.int32)
        run_walker(self.walker, matrix, None, leaves, n_threads, self.absent)
        return leaves


def add_by_round(
    forest: Forest, matrix: Matrix, scores: np.ndarray, n_threads: int, absent: float = 0.0
) -> Iterator[np.ndarray]:
    """Add the trees of `forest` to `scores`, (outputs, rows), and yield a copy after each boosting round."""
    for tree in forest:
        run_walker(walker_of(tree), matrix, scores, None, n_threads, absent)
        if tree.output in (len(scores) - 1, ALL_OUTPUTS):
            yield scores.copy()


def walker_of(tree: Tree) -> walk.Walker:
    """Return a walker kernel for the single `tree`."""
    return walk.Walker(
        tree.nodes, np.array([0, len(tree.nodes)]), np.array([tree.output], np.int32), tree.categories, tree.vectors
    )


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
