"""SHAP values: the contribution of each input column to each prediction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastboost._core.extras import need
from fastboost._core.lazy import is_lazy, map_rows
from fastboost.data.matrix import Matrix, by_rows, to_dense
from fastboost.data.schema.schema import Schema
from fastboost.explain.attribution import explainer_of
from fastboost.model.model import Model, as_model, model_data, scorer_of


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `shap_values` returns. A row's values and base value sum to its `predict_raw`.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> explanation = fb.shap_values(model, X)
    >>> (explanation.base_values + explanation.values.sum(axis=1)).round()
    array([1., 2., 3., 4.])
    """

    values: np.ndarray
    """(rows, input columns), or (rows, input columns, outputs) if the model has several outputs."""
    base_values: np.ndarray
    """(rows,) or (rows, outputs): the expected raw score, before any column is known."""
    feature_names: list[str]
    """The names of the input columns."""
    _matrix: Matrix = field(repr=False)
    _schema: Schema = field(repr=False)
    _classes: np.ndarray | None = field(repr=False)
    _link: str = field(default="identity", repr=False)  # It is a name, so that no pickle names a link's class.

    @property
    def data(self) -> np.ndarray:
        """(rows, input columns): the rows as the model read them, with categories as codes and times as seconds."""
        return to_dense(self._matrix[:, : self._schema.n_columns], self._schema.absent)

    def to_shap(self) -> Any:
        """Convert this explanation to a `shap.Explanation`, for the plots of the `shap` package."""
        data = self.data
        shown = data.astype(object)
        for index, column in self._schema.special.items():
            shown[:, index] = [column.show(value) for value in data[:, index].tolist()]
        return need("shap", "shap").Explanation(
            self.values,
            self.base_values,
            data,
            shown if self._schema.special else None,
            feature_names=self.feature_names,
            output_names=None if self._classes is None or self.values.ndim < 3 else list(map(str, self._classes)),
        )


def shap_values(model: Any, X: Any, n_jobs: int | None = None) -> Explanation:
    """Compute SHAP values: for trees, exactly, by path-dependent TreeSHAP.

    A column and the features derived from it alone count as one player in the Shapley game. A feature derived from
    several columns is a separate player, whose value is divided among those columns: equally or, for a direction, by
    what each adds to it in that row. A network, or a trend on the log scale, is explained by DeepLIFT's rescale rule,
    which approximates SHAP and keeps its sum. For a Dask array or frame, the arrays in the result are lazy.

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
    Explanation
        Each input column's contribution to each row's raw score.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> fb.shap_values(model, X).values.shape
    (4, 2)
    """
    model = as_model(model)
    if is_lazy(X):
        return _lazily(model, X, n_jobs)
    schema, matrix = model_data(model).schema, by_rows(scorer_of(model).features(X, n_jobs))
    explainer = explainer_of(model)
    values = explainer.columns(matrix, n_jobs)
    base_values = explainer.expected[None].repeat(len(values), axis=0)
    if base_values.shape[1] == 1:
        values, base_values = values[..., 0], base_values[:, 0]
    shown, link = schema.with_unseen_shown(matrix, X), model_data(model).link
    return Explanation(values, base_values, model.feature_names, shown, schema, model.classes, link.name)


def _lazily(model: Model, X: Any, n_jobs: int | None) -> Explanation:
    """Return the `Explanation` of the Dask collection `X`, with lazy arrays that are computed by partition."""
    data = model_data(model)
    outputs = data.forest.baseline.shape if len(data.forest.baseline) > 1 else ()

    def mapped(function: Callable[[Model, Any], np.ndarray], *shape: int) -> Any:
        return map_rows(lambda model, rows, _: function(model, rows), model, X, None, np.empty((0, *shape)))

    values = mapped(lambda model, rows: shap_values(model, rows, n_jobs).values, data.schema.n_columns, *outputs)
    bases = mapped(lambda model, rows: shap_values(model, rows[:1]).base_values.repeat(len(rows), axis=0), *outputs)

    def shown_rows(model: Model, rows: Any) -> np.ndarray:
        matrix = model_data(model).schema.with_unseen_shown(scorer_of(model).features(rows), rows)
        return to_dense(matrix, 0).astype(np.float64)

    matrix = mapped(shown_rows, data.n_features)
    return Explanation(values, bases, model.feature_names, matrix, data.schema, model.classes, data.link.name)
