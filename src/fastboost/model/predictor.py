"""Running a forest over a matrix of its features, by whichever kernel is faster. All give the same bits."""

import threading

import numpy as np

from fastboost._kernels import sliced
from fastboost._kernels.predict import walk
from fastboost.data.matrix import AnyMatrix, Matrix, chunks
from fastboost.model.forest import Forest, Tree
from fastboost.model.slices import make_plan

MIN_SLICED_ROWS = 256


class Predictor:
    """A forest, prepared on first use. `absent` is what a sparse matrix's missing entries stand for."""

    def __init__(self, forest: Forest, absent: float = 0.0) -> None:
        self.forest, self.absent = forest, absent
        self.walker = walk.Walker(forest.nodes, forest.starts, forest.outputs, forest.categories, forest.vectors)
        self._slicers: list[sliced.Slicer | None] = []
        self.lock = threading.Lock()  # held while anything large is prepared for the forest

    @property
    def slicer(self) -> "sliced.Slicer | None":
        """The batch kernel, if it suits the forest. Threads that first ask together wait for one to plan it."""
        if not self._slicers:
            with self.lock:
                if not self._slicers:
                    plan = make_plan(self.forest)
                    self._slicers.append(sliced.Slicer(plan) if plan else None)
        return self._slicers[0]

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the trees' values to `scores`, (outputs, rows)."""
        if isinstance(matrix, np.ndarray) and len(matrix) >= MIN_SLICED_ROWS and self.slicer:
            self.slicer.add_scores(matrix, scores, n_threads)
        else:
            run_walker(self.walker, matrix, scores, None, n_threads, self.absent)

    def add_to_chunks(self, matrix: AnyMatrix, scores: np.ndarray, n_threads: int) -> None:
        """The same for a matrix that may be streamed."""
        for rows, chunk in chunks(matrix):
            part = np.ascontiguousarray(scores[:, rows])
            self.add_scores(chunk, part, n_threads)
            scores[:, rows] = part

    def leaves(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """Return (trees, rows): the node in which each row ends."""
        leaves = np.empty((len(self.forest), matrix.shape[0]), np.int32)
        run_walker(self.walker, matrix, None, leaves, n_threads, self.absent)
        return leaves


def walker_of(tree: Tree) -> walk.Walker:
    """Return the kernel that runs one tree over rows."""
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
    """Run trees over a matrix, and add their values to `scores`, or else write each row's `leaves`."""
    if isinstance(matrix, np.ndarray):
        walker.walk_dense(matrix, scores, leaves, n_threads)
    else:
        rows = matrix.tocsr()
        walker.walk_sparse(rows.data, rows.indices, rows.indptr, rows.shape[1], absent, scores, leaves, n_threads)
