"""Running the TreeSHAP kernel in chunks of rows, and assigning its results to input columns.

The kernel computes a Shapley value, or *credit*, for each *player*. A player is an input column together with the
features derived from it alone, or else a combination of columns that features are derived from.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.threads import count_threads
from fastboost._kernels import shapley
from fastboost.data.matrix import Matrix, to_dense
from fastboost.explain.paths import Paths, trace_paths
from fastboost.model.access import model_data, scorer_of
from fastboost.model.model import Model

CHUNK_CELLS = 2**22  # the cells of input and result in one chunk, which bounds the memory
CHUNK_VISITS = 2**27  # rows times tree edges for each thread in one chunk, which bounds the wait after Ctrl-C
BLOCK_ROWS = 32  # the kernel works on this many rows at once

_prepared: "WeakKeyDictionary[Model, tuple[Paths, shapley.Explainer]]" = WeakKeyDictionary()


def paths_of(model: Model) -> Paths:
    """Return `model` as the tables that the TreeSHAP kernel reads. They and the kernel are built once, and cached."""
    with scorer_of(model).predictor.lock:
        if model not in _prepared:
            paths = trace_paths(model_data(model))
            _prepared[model] = paths, shapley.Explainer(paths)
    return _prepared[model][0]


def credit_players(
    model: Model, matrix: Matrix, n_jobs: int | None, *, by_pairs: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield, for each chunk of the feature `matrix`, its slice of rows and its Shapley values by player.

    The values are (rows, outputs, players). With `by_pairs` they are (rows, outputs, players, players): the diagonal
    has the Shapley values, and the entries (i, j) and (j, i) sum to twice the pair's interaction value. A player is a
    set of features that get one Shapley value: those attributed to the same input columns in the same shares.
    """
    paths, n_rows = paths_of(model), matrix.shape[0]
    n_outputs, n_players = len(paths.expected), len(paths.players)
    shape = (n_outputs, n_players, n_players) if by_pairs else (n_outputs, n_players)
    n_threads, n_credits = 1 if n_jobs is None and n_rows == 1 else count_threads(n_jobs), int(np.prod(shape))
    size = min(CHUNK_CELLS // (len(paths.features) + n_credits + 1), CHUNK_VISITS * n_threads // (len(paths.edges) + 1))
    size = 1 if n_credits > CHUNK_CELLS else BLOCK_ROWS * max(size // BLOCK_ROWS, n_threads)
    if not n_players:  # no tree has a split
        return
    for start in range(0, n_rows, size):
        chunk = to_dense(matrix[start : start + size][:, paths.features], model_data(model).schema.absent)
        credits = np.empty((len(chunk), n_credits))
        _prepared[model][1].explain(chunk, credits, by_pairs, n_threads)
        yield slice(start, start + size), credits.reshape(len(chunk), *shape)


def share_out(credits: np.ndarray, paths: Paths, values: np.ndarray) -> None:
    """Distribute Shapley values by player, `credits`, (rows, players, ...), to the input columns in `values`.

    `values` is (rows, columns, ...), and must be zero on entry. A player is a group of features, and `paths.players`
    gives its input columns and each column's share of its value.
    """
    alone = [player for player, source in enumerate(paths.players) if len(source.columns) == 1]
    values[:, [paths.players[player].columns[0] for player in alone]] = credits[:, alone]
    for player, (columns, shares) in enumerate(paths.players):
        if len(columns) > 1:
            values[:, columns] += credits[:, [player]] * np.reshape(shares, (-1, *[1] * (credits.ndim - 2)))
