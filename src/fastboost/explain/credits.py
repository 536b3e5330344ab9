"""Running the SHAP kernel over a model's rows, a chunk at a time."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.threads import count_threads
from fastboost._kernels import shapley
from fastboost.data.matrix import Matrix, to_dense
from fastboost.explain.paths import Paths, trace_paths
from fastboost.model.access import model_data, scorer_of
from fastboost.model.model import Model

CHUNK_CELLS = 2**22  # of the matrix or the result, at a time
CHUNK_VISITS = 2**27  # rows times edges, between two looks for Ctrl-C
BLOCK_ROWS = 32  # of the kernel

_prepared: "WeakKeyDictionary[Model, tuple[Paths, shapley.Explainer]]" = WeakKeyDictionary()


def paths_of(model: Model) -> Paths:
    """Return the model's paths, which are traced once."""
    with scorer_of(model).predictor.lock:
        if model not in _prepared:
            paths = trace_paths(model_data(model))
            _prepared[model] = paths, shapley.Explainer(paths)
    return _prepared[model][0]


def credit_players(
    model: Model, matrix: Matrix, n_jobs: int | None, *, by_pairs: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield runs of rows with their (rows, outputs, players), or by pairs (rows, outputs, players, players)."""
    paths, n_rows = paths_of(model), matrix.shape[0]
    shape = (len(paths.expected), *[len(paths.players)] * (1 + by_pairs))
    n_threads, n_credits = 1 if n_jobs is None and n_rows == 1 else count_threads(n_jobs), int(np.prod(shape))
    size = min(CHUNK_CELLS // (len(paths.features) + n_credits + 1), CHUNK_VISITS * n_threads // (len(paths.edges) + 1))
    size = 1 if n_credits > CHUNK_CELLS else BLOCK_ROWS * max(size // BLOCK_ROWS, n_threads)
    for start in range(0, n_rows if paths.players else 0, size):
        chunk = to_dense(matrix[start : start + size][:, paths.features], model_data(model).schema.absent)
        credits = np.empty((len(chunk), n_credits))
        _prepared[model][1].explain(chunk, credits, by_pairs, n_threads)
        yield slice(start, start + size), credits.reshape(len(chunk), *shape)


def share_out(credits: np.ndarray, paths: Paths, values: np.ndarray) -> None:
    """Give the players' credits, (rows, players, ...), to their columns in `values`, which is zero so far."""
    alone = [player for player, source in enumerate(paths.players) if len(source.columns) == 1]
    values[:, [paths.players[player].columns[0] for player in alone]] = credits[:, alone]
    for player, (columns, shares) in enumerate(paths.players):
        if len(columns) > 1:
            values[:, columns] += credits[:, [player]] * np.reshape(shares, (-1, *[1] * (credits.ndim - 2)))
