"""A whole model's SHAP and interaction values: those of its forest, plus those of its terms."""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost.data.matrix import Matrix
from fastboost.explain.credits import credit_columns, credit_pairs, paths_of
from fastboost.model.access import model_data
from fastboost.model.model import Model
from fastboost.model.terms import Term
from fastboost.model.terms.base import secants

_inner_models: "WeakKeyDictionary[Term, Model]" = WeakKeyDictionary()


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
        values += inner * np.where(np.abs(runs) < 1e-9, term.transform(typical), slopes)  # exp is its own slope.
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
