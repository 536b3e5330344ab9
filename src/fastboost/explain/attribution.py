"""A whole model's SHAP and interaction values: those of its forest, plus those of its terms."""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost.data.matrix import Matrix
from fastboost.explain import terms
from fastboost.explain.credits import credit_columns, credit_pairs, paths_of
from fastboost.model.access import model_data
from fastboost.model.model import Model
from fastboost.model.terms import Network, Trend

_inner_models: "WeakKeyDictionary[Trend, Model]" = WeakKeyDictionary()


def expected_scores(model: Model) -> np.ndarray:
    """Return SHAP's base value, (outputs,)."""
    expected = paths_of(model).expected
    for term in model_data(model).terms:
        if isinstance(term, Network):
            expected = expected + terms.typical_outputs(term)
        elif term.forest is None:
            expected = expected + terms.typical_level(term.lines)
        else:
            expected = expected + term.grow(_typical_exponents(model, term))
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
    values = of_forest(model)
    for term in model_data(model).terms:
        if isinstance(term, Network):
            sources = model_data(model).layout.sources
            owners = np.array([sources[feature].columns[0] for feature in term.inputs.columns.tolist()])
            terms.add_network_values(term, owners, matrix, own_part(values))
        elif term.forest is None:
            terms.add_line_values(term.lines, matrix, own_part(values))
        else:
            inner = of_forest(_inner_model(model, term))
            terms.add_line_values(term.lines, matrix, own_part(inner))
            runs = inner.sum(axis=tuple(range(1, inner.ndim - 1)), keepdims=True)
            typical = _typical_exponents(model, term)
            secants = terms.secants(runs, term.grow(typical + runs) - term.grow(typical))
            values += inner * np.where(np.abs(runs) < 1e-9, term.grow(typical), secants)
    return values


def _typical_exponents(model: Model, trend: Trend) -> np.ndarray:
    return paths_of(_inner_model(model, trend)).expected + terms.typical_level(trend.lines)


def _inner_model(model: Model, trend: Trend) -> Model:
    """Return a model of only the trend's own forest, which is kept so that its tables for TreeSHAP are built once."""
    assert trend.forest is not None
    with FIRST_USE:
        if trend not in _inner_models:
            _inner_models[trend] = Model(replace(model_data(model), forest=trend.forest, terms=()))
        return _inner_models[trend]
