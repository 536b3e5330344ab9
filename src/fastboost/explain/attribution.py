"""A model's SHAP and interaction values: those of its forest, by the TreeSHAP kernel, plus those of its terms.

The kernel computes a Shapley value, or *credit*, for each *player*. A player is an input column together with the
features derived from it alone, or else a combination of columns that features are derived from.
"""

from collections.abc import Callable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost._core.threads import count_threads
from fastboost._kernels import shapley
from fastboost.data.matrix import Matrix, dense_blocks, is_sparse, to_dense
from fastboost.explain.paths import trace_paths
from fastboost.features.base import FeatureLayout
from fastboost.model.branches import Branch, Gate
from fastboost.model.forest import Forest
from fastboost.model.model import Model, model_data
from fastboost.model.terms import Formula, secants

CHUNK_CELLS = 2**22  # A chunk has this many cells of input and result, which bounds the memory.
BLOCK_ROWS = 32  # The kernel works on this many rows at once.

_explainers: "WeakKeyDictionary[Model, Explainer]" = WeakKeyDictionary()


def explainer_of(model: Model) -> "Explainer":
    """Return the model's `Explainer`, which one thread builds on first use."""
    if model not in _explainers:
        with FIRST_USE:
            if model not in _explainers:
                _explainers[model] = Explainer(model_data(model).root, model_data(model).layout)
    return _explainers[model]


class Explainer:
    """Explains a `branch`'s scores for rows of features. `expected` is SHAP's base value, (outputs,)."""

    def __init__(self, branch: Branch, layout: FeatureLayout) -> None:
        self.layout, self.trees = layout, TreeExplainer(branch.forest, layout)
        self.expected = self.trees.paths.expected
        # Each formula has the explainer of its own forest, if any, and its expected sum before `transform`.
        self.formulas: list[tuple[Formula, TreeExplainer | None, np.ndarray]] = []
        self.gates: list[tuple[Gate, dict[Branch, Explainer]]] = []
        for term in branch.terms:
            if isinstance(term, Gate):
                self.gates.append((term, sides := {each: Explainer(each, layout) for each in (term.usual, term.other)}))
                self.expected = self.expected + sides[term.usual].expected
            elif isinstance(term, Formula):
                trees = None if term.forest is None else TreeExplainer(term.forest, layout)
                typical = term.typical_values() + (trees.paths.expected if trees else 0)
                self.formulas.append((term, trees, typical))
                self.expected = self.expected + term.transform(typical)

    @property
    def main_trees(self) -> "TreeExplainer":
        """The explainer of the forest that serves rows like the training rows."""
        return next((sides[gate.usual].main_trees for gate, sides in self.gates), self.trees)

    def columns(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """Return the SHAP values, (rows, input columns, outputs)."""
        return self._explain(matrix, partial(TreeExplainer.columns, n_jobs=n_jobs))

    def pairs(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """Return the interaction values, (rows, columns, columns, outputs). Only trees add off the diagonal."""
        return self._explain(matrix, partial(TreeExplainer.pairs, n_jobs=n_jobs))

    def _explain(self, matrix: Matrix, of_trees: Callable[["TreeExplainer", Matrix], np.ndarray]) -> np.ndarray:
        """A row behind a gate is explained by its own branch. The gate's columns get that branch's other base value."""
        values = of_trees(self.trees, matrix)
        for gate, sides in self.gates:
            columns, shares = self.layout.sources[gate.feature]
            for branch, rows, features in gate.divide(matrix):
                own = sides[branch]._explain(features, of_trees)
                _diagonal(own)[:, columns] += np.outer(shares, sides[branch].expected - sides[gate.usual].expected)
                values[rows] += own
        for term, trees, typical in self.formulas:
            own = of_trees(trees, matrix) if trees else values
            term.add_attributions(matrix, self.layout, _diagonal(own))
            if trees:  # DeepLIFT's rescale rule replaces the transform by its secant from the typical row to this one.
                runs, start = own.sum(axis=tuple(range(1, own.ndim - 1)), keepdims=True), term.transform(typical)
                slopes = secants(runs, term.transform(typical + runs) - start)
                values += own * np.where(np.abs(runs) < 1e-9, start, slopes)  # The slope of exp is exp.
        return values


def _diagonal(values: np.ndarray) -> np.ndarray:
    """Return a view of the entries of single columns, in SHAP or interaction values."""
    return np.einsum("riio->rio", values) if values.ndim == 4 else values


class TreeExplainer:
    """Runs the TreeSHAP kernel on one forest in chunks of rows, and assigns its credits to the input columns."""

    def __init__(self, forest: Forest, layout: FeatureLayout) -> None:
        self.paths, self.schema = trace_paths(forest, layout), layout.schema
        self.kernel, self.n_outputs = shapley.Explainer(self.paths), len(forest.baseline)
        self.width = self.schema.n_columns + sum(len(each.players) for each in self.paths.directions)

    def columns(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """Return the forest's SHAP values, (rows, input columns, outputs)."""
        features, n_rows = self.paths.features, matrix.shape[0]
        values, n_threads = np.empty((n_rows, self.width * self.n_outputs)), _count_threads(n_jobs, n_rows)
        if is_sparse(matrix):
            for rows, chunk in self._dense_chunks(matrix, _chunk_rows(len(features), n_threads)):
                self.kernel.explain_columns(chunk, None, values[rows], n_threads)
        else:
            self.kernel.explain_columns(matrix, features, values, n_threads)
        return self._share_directions(values.reshape(n_rows, self.width, self.n_outputs), matrix)

    def pairs(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """Return the forest's interaction values, (rows, input columns, input columns, outputs)."""
        n_columns, players = self.schema.n_columns, np.arange(len(self.paths.players))
        values = np.zeros((matrix.shape[0], n_columns, n_columns, self.n_outputs))
        for rows, credits in self.pair_credits(matrix, n_jobs):
            pairs = (credits + credits.swapaxes(2, 3)) / 2
            pairs[..., players, players] = 2 * pairs[..., players, players] - pairs.sum(axis=3)
            halfway = self.share_out(np.moveaxis(pairs, 1, 3), matrix[rows])
            values[rows] = self.share_out(halfway.swapaxes(1, 2), matrix[rows])
        return values

    def pair_credits(self, matrix: Matrix, n_jobs: int | None) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield, for each chunk of `matrix`, its slice of rows and its credits: (rows, outputs, players, players).

        The diagonal has the Shapley values, and the entries (i, j) and (j, i) sum to twice the pair's interaction.
        """
        if not (n_players := len(self.paths.players)):  # No tree has a split.
            return
        n_threads, n_credits = _count_threads(n_jobs, matrix.shape[0]), self.n_outputs * n_players**2
        size = 1 if n_credits > CHUNK_CELLS else _chunk_rows(len(self.paths.features) + n_credits, n_threads)
        for rows, chunk in self._dense_chunks(matrix, size):
            credits = np.empty((len(chunk), n_credits))
            self.kernel.explain(chunk, credits, True, n_threads)
            yield rows, credits.reshape(len(chunk), self.n_outputs, n_players, n_players)

    def share_out(self, credits: np.ndarray, matrix: Matrix) -> np.ndarray:
        """Return the `credits` of the rows of `matrix`, (rows, players, ...), as (rows, input columns, ...)."""
        players, values = self.paths.players, np.zeros((len(credits), self.width, *credits.shape[2:]))
        alone = [player for player, source in enumerate(players) if len(source.columns) == 1]
        values[:, [players[player].columns[0] for player in alone]] = credits[:, alone]
        for player, (columns, shares) in enumerate(players):
            if len(columns) > 1:
                values[:, columns] += credits[:, [player]] * np.reshape(shares, (-1, *[1] * (credits.ndim - 2)))
        return self._share_directions(values, matrix)

    def _share_directions(self, values: np.ndarray, matrix: Matrix) -> np.ndarray:
        """Return `values`, (rows, width, ...), with the directions' spare columns shared among the input columns."""
        shared = np.ascontiguousarray(values[:, : self.schema.n_columns])
        for group in self.paths.directions:
            columns = list(group.directions.columns)
            for rows, block in dense_blocks(matrix, columns, max(CHUNK_CELLS // 16 // (values[:1].size + 1), 1)):
                total = np.zeros((len(block), len(columns), *values.shape[2:]))
                for player, shares in zip(group.players, group.shares(block), strict=True):
                    own = values[rows, self.paths.players[player].columns]
                    total += own * shares.reshape(*shares.shape, *[1] * (values.ndim - 2))
                shared[rows, columns] += total
        return shared

    def _dense_chunks(self, matrix: Matrix, size: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the slice of each `size` rows of `matrix`, and an array of their features that the forest splits on."""
        for start in range(0, matrix.shape[0], size):
            rows = slice(start, start + size)
            yield rows, to_dense(matrix[rows][:, self.paths.features], self.schema.absent)


def _count_threads(n_jobs: int | None, n_rows: int) -> int:
    """Return the number of threads. One row uses one thread, and is spared counting the cores."""
    return 1 if n_jobs is None and n_rows == 1 else count_threads(n_jobs)


def _chunk_rows(row_cells: int, n_threads: int) -> int:
    """Return the rows in a chunk if each takes `row_cells` cells: whole blocks, and at least one for each thread."""
    return BLOCK_ROWS * max(CHUNK_CELLS // (row_cells + 1) // BLOCK_ROWS, n_threads)
