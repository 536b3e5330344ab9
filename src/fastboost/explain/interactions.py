"""SHAP interaction values: the contribution of each pair of input columns to each prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core.lazy import is_lazy, map_rows
from fastboost.data.matrix import by_rows
from fastboost.explain.attribution import explainer_of
from fastboost.explain.shap import shap_values
from fastboost.model.model import as_model, model_data, scorer_of

MAX_VALUES = 2**30  # A result may take up to 8 GB.


@dataclass(frozen=True, eq=False)
class Interactions:
    """The result of `shap_interaction_values`. Summing `values` over one of its column axes gives the SHAP values."""

    values: np.ndarray
    """(rows, input columns, input columns), with a last axis of outputs if the model has several."""
    base_values: np.ndarray
    """(rows,) or (rows, outputs): the expected raw score, before any column is known."""
    feature_names: list[str]
    """The names of the input columns."""


def shap_interaction_values(model: Any, X: Any, n_jobs: int | None = None) -> Interactions:
    """Compute SHAP interaction values: for trees, exactly and path-dependent.

    The interaction of columns i and j is split equally between the entries (i, j) and (j, i), and the diagonal has the
    rest of each column's SHAP value. The value of a feature derived from several columns is spread over the pairs of
    those columns, by the product of their shares. Networks and a trend's lines add only to the diagonal. For a Dask
    array or frame, the arrays in the result are lazy.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    X : table
        A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
    n_jobs : int, optional
        Threads. The default is every core that may be used.

    Returns
    -------
    Interactions
        Its `values` are (rows, columns, columns), with a last axis of outputs if the model has several.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> fb.shap_interaction_values(model, X).values.shape
    (4, 2, 2)
    """
    model = as_model(model)
    n_columns, n_outputs = model_data(model).schema.n_columns, len(model_data(model).forest.baseline)
    shape = (n_columns, n_columns, n_outputs) if n_outputs > 1 else (n_columns, n_columns)
    if is_lazy(X):
        like = np.empty((0, *shape))
        values = map_rows(
            lambda model, rows, _: shap_interaction_values(model, rows, n_jobs).values, model, X, None, like
        )
        return Interactions(values, shap_values(model, X).base_values, model.feature_names)
    matrix = by_rows(scorer_of(model).features(X))
    n_rows = matrix.shape[0]
    if (n_values := n_rows * n_columns**2 * n_outputs) > MAX_VALUES:
        raise ValueError(f"these rows have {n_values:,} interactions, and the limit is {MAX_VALUES:,}: pass fewer rows")
    explainer = explainer_of(model)
    values, base_values = explainer.pairs(matrix, n_jobs), explainer.expected[None].repeat(n_rows, axis=0)
    return Interactions(values.reshape(n_rows, *shape), base_values.reshape(n_rows, *shape[2:]), model.feature_names)
