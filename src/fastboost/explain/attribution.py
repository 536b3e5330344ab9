"""A model's SHAP and interaction values: those of its forest, by the TreeSHAP kernel, plus those of its terms.

The kernel computes a Shapley value, or *credit*, for each *player*. A player is an input column together with the
features derived from it alone, or else a combination of columns that features are derived from.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost._core.threads import count_threads
from fastboost._kernels import shapley
from fastboost.data.matrix import Matrix, dense_blocks, is_sparse, to_dense
from fastboost.explain.paths import Paths, trace_paths
from fastboost.model.model import Model, model_data
from fastboost.model.terms import Term
from fastboost.model.terms.base import secants

_inner_models: "WeakKeyDictionary[Term, Model]" = WeakKeyDictionary()

CHUNK_CELLS = 2**22  # A chunk has this many cells of input and result, which bounds the memory.
BLOCK_ROWS = 32  # The kernel works on this many rows at once.

_prepared: "WeakKeyDictionary[Model, tuple[Paths, shapley.Explainer]]" = WeakKeyDictionary()


def expected_scores(model: Model) -> np.ndarray:
    """Return SHAP's base value, (outputs,)."""
    expected = paths_of(model).expected
    for term in model_data(model).terms:
        expected = expected + term.transform(_typical_sums(model, term))
    return expected


def attribute_columns(model: Model, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Return the SHAP values of the rows of the feature `matrix`, (rows, input columns, outputs)."""
    return _with_terms(model, matrix, lambda trees: credit_columns(trees, matrix, n_jobs), lambda values: values)


def attribute_pairs(model: Model, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Return the interaction values, (rows, columns, columns, outputs). Networks and lines add only to the diagonal."""
    return _with_terms(
        model, matrix, lambda trees: credit_pairs(trees, matrix, n_jobs), lambda values: np.einsum("riio->rio", values)
    )


def _with_terms(
    model: Model,
    matrix: Matrix,
    of_forest: Callable[[Model], np.ndarray],
    own_part: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return `of_forest(model)` plus the terms' values.

    `own_part` gives the writable view, (rows, columns, outputs), of where such an array has each column by itself.
    """
    values, data = of_forest(model), model_data(model)
    for term in data.terms:
        if term.forest is None:
            term.add_attributions(matrix, data.layout, own_part(values))
            continue
        # DeepLIFT's rescale rule replaces the term's transform by its secant between the typical row and this one.
        inner, typical = of_forest(_inner_model(model, term)), _typical_sums(model, term)
        term.add_attributions(matrix, data.layout, own_part(inner))
        runs = inner.sum(axis=tuple(range(1, inner.ndim - 1)), keepdims=True)
        slopes = secants(runs, term.transform(typical + runs) - term.transform(typical))
        values += inner * np.where(np.abs(runs) < 1e-9, term.transform(typical), slopes)  # The slope of exp is exp.
    return values


def _typical_sums(model: Model, term: Term) -> np.ndarray:
    """Return the expected sum of a term's own function and its forest, (outputs,)."""
    return term.typical_values() + (0 if term.forest is None else paths_of(_inner_model(model, term)).expected)


def _inner_model(model: Model, term: Term) -> Model:
    """Return a model of only the term's own forest, which is kept so that its tables for TreeSHAP are built once."""
    assert term.forest is not None
    with FIRST_USE:
        if term not in _inner_models:
            _inner_models[term] = Model(replace(model_data(model), forest=term.forest, terms=()))
        return _inner_models[term]


def paths_of(model: Model) -> Paths:
    """Return `model` as the tables that the TreeSHAP kernel reads. They and the kernel are built once, and cached."""
    if model not in _prepared:
        with FIRST_USE:
            if model not in _prepared:
                paths = trace_paths(model_data(model))
                _prepared[model] = paths, shapley.Explainer(paths)
    return _prepared[model][0]


def credit_columns(model: Model, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Return the forest's SHAP values for the rows of the feature `matrix`, (rows, input columns, outputs)."""
    paths, schema, n_rows = paths_of(model), model_data(model).schema, matrix.shape[0]
    explainer, n_threads = _prepared[model][1], _count_threads(n_jobs, n_rows)
    width = schema.n_columns + paths.n_spare_columns
    values = np.empty((n_rows, width * len(paths.expected)))
    if is_sparse(matrix):
        for rows, chunk in _dense_chunks(model, matrix, _chunk_rows(len(paths.features), n_threads)):
            explainer.explain_columns(chunk, None, values[rows], n_threads)
    else:
        explainer.explain_columns(matrix, paths.features, values, n_threads)
    return _share_directions(values.reshape(n_rows, width, len(paths.expected)), paths, matrix)


def credit_pairs(model: Model, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Return the forest's interaction values, (rows, input columns, input columns, outputs)."""
    paths, n_columns = paths_of(model), model_data(model).schema.n_columns
    values = np.zeros((matrix.shape[0], n_columns, n_columns, len(paths.expected)))
    players = np.arange(len(paths.players))
    for rows, credits in credit_players(model, matrix, n_jobs, by_pairs=True):
        pairs = (credits + credits.swapaxes(2, 3)) / 2
        pairs[..., players, players] = 2 * pairs[..., players, players] - pairs.sum(axis=3)
        halfway = share_out(np.moveaxis(pairs, 1, 3), model, matrix[rows])
        values[rows] = share_out(halfway.swapaxes(1, 2), model, matrix[rows])
    return values


def credit_players(
    model: Model, matrix: Matrix, n_jobs: int | None, *, by_pairs: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield, for each chunk of the feature `matrix`, its slice of rows and its Shapley values by player.

    The values are (rows, outputs, players). With `by_pairs` they are (rows, outputs, players, players): the diagonal
    has the Shapley values, and the entries (i, j) and (j, i) sum to twice the pair's interaction value.
    """
    paths, n_rows = paths_of(model), matrix.shape[0]
    n_outputs, n_players = len(paths.expected), len(paths.players)
    shape = (n_outputs, n_players, n_players) if by_pairs else (n_outputs, n_players)
    n_threads, n_credits = _count_threads(n_jobs, n_rows), int(np.prod(shape))
    size = 1 if n_credits > CHUNK_CELLS else _chunk_rows(len(paths.features) + n_credits, n_threads)
    if not n_players:  # No tree has a split.
        return
    for rows, chunk in _dense_chunks(model, matrix, size):
        credits = np.empty((len(chunk), n_credits))
        _prepared[model][1].explain(chunk, credits, by_pairs, n_threads)
        yield rows, credits.reshape(len(chunk), *shape)


def share_out(credits: np.ndarray, model: Model, matrix: Matrix) -> np.ndarray:
    """Return the values by player, `credits`, (rows, players, ...), as values by input column: (rows, columns, ...).

    `matrix` has the rows' features. `Paths.players` gives each player's columns, and their shares of its value.
    """
    paths = paths_of(model)
    values = np.zeros((len(credits), model_data(model).schema.n_columns + paths.n_spare_columns, *credits.shape[2:]))
    alone = [player for player, source in enumerate(paths.players) if len(source.columns) == 1]
    values[:, [paths.players[player].columns[0] for player in alone]] = credits[:, alone]
    for player, (columns, shares) in enumerate(paths.players):
        if len(columns) > 1:
            values[:, columns] += credits[:, [player]] * np.reshape(shares, (-1, *[1] * (credits.ndim - 2)))
    return _share_directions(values, paths, matrix)


def _share_directions(values: np.ndarray, paths: Paths, matrix: Matrix) -> np.ndarray:
    """Return `values`, (rows, columns, ...), with the directions' spare columns shared among the input columns."""
    if not paths.directions:
        return values
    n_columns = values.shape[1] - paths.n_spare_columns
    shared = np.ascontiguousarray(values[:, :n_columns])
    for group in paths.directions:
        columns = list(group.directions.columns)
        for rows, block in dense_blocks(matrix, columns, max(CHUNK_CELLS // 16 // (values[:1].size + 1), 1)):
            total = np.zeros((len(block), len(columns), *values.shape[2:]))
            for player, shares in zip(group.players, group.shares(block), strict=True):
                own = values[rows, paths.players[player].columns]
                total += own * shares.reshape(*shares.shape, *[1] * (values.ndim - 2))
            shared[rows, columns] += total
    return shared


def _count_threads(n_jobs: int | None, n_rows: int) -> int:
    """Return the number of threads. One row uses one thread, and is spared counting the cores."""
    return 1 if n_jobs is None and n_rows == 1 else count_threads(n_jobs)


def _chunk_rows(row_cells: int, n_threads: int) -> int:
    """Return the rows in a chunk if each takes `row_cells` cells: whole blocks, and at least one for each thread."""
    return BLOCK_ROWS * max(CHUNK_CELLS // (row_cells + 1) // BLOCK_ROWS, n_threads)


def _dense_chunks(model: Model, matrix: Matrix, size: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the slice of each `size` rows of `matrix`, and an array of their features that the forest splits on."""
    features, absent = paths_of(model).features, model_data(model).schema.absent
    for start in range(0, matrix.shape[0], size):
        yield slice(start, start + size), to_dense(matrix[start : start + size][:, features], absent)
