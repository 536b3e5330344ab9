"""`Model`, the public class of a fitted model, and the library's own access to its contents.

Pickles name this module, so `Model` and `unpickle` must stay here.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastboost._core.caching import FIRST_USE
from fastboost._core.files import replacing
from fastboost._core.hints import model_attribute_hint, with_keyword_hints
from fastboost._core.lazy import is_lazy, map_rows
from fastboost.data.arguments import read_offset
from fastboost.data.target import start_scores
from fastboost.links import GaussianLink, SurvivalLink, by_row
from fastboost.model.description import describe
from fastboost.model.model_data import ModelData
from fastboost.model.storage import file
from fastboost.model.table_scorer import TableScorer


class Model:
    """A trained or imported model: immutable, and safe to share between threads.

    Get one from `load`, an importer such as `from_xgboost`, or an estimator's `model_`. Its methods take any table
    with the columns that it was fitted on. `offset` is added to the raw scores, and `n_jobs` is as for the estimators.
    For a Dask array or frame, predictions are a lazy Dask array.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> model.model_.feature_names
    ['size', 'city']
    """

    __slots__ = ("__weakref__", "_content", "_data", "_scorer")

    def __init__(self, data: ModelData) -> None:
        self._data = data
        self._scorer: TableScorer | None = None
        self._content = b""  # The file's bytes are cached, since a process pool pickles a model for every task.

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __getstate__(self) -> bytes:
        self._content = self._content or file.encode(self._data)
        return self._content

    def __setstate__(self, content: bytes) -> None:
        Model.__init__(self, file.decode(content))
        self._get_scorer()

    if not TYPE_CHECKING:  # A type checker would take `__getattr__` to mean that every name exists.

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"a fastboost Model has no attribute {name!r}. {model_attribute_hint(name)}".rstrip())

    def __repr__(self) -> str:
        n_trees = sum(map(len, self._data.forests))
        return f"<fastboost.Model: {n_trees:,} trees on {self._data.schema.n_columns:,} columns>"

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's labels, in the order of `predict_proba`'s columns; None for other models."""
        return None if self._data.classes is None else self._data.classes.copy()

    @property
    def classes_(self) -> np.ndarray:
        """A classifier's `classes`, under the name that scikit-learn looks for."""
        if self.classes is None:
            raise AttributeError("classes_")
        return self.classes

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain."""
        return self._data.gain_shares()

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._data.schema.n_columns

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        inputs, targets = InputTags(allow_nan=True, sparse=True), TargetTags(required=True)
        if self._data.classes is None:
            return Tags("regressor", targets, regressor_tags=RegressorTags(), input_tags=inputs)
        return Tags("classifier", targets, classifier_tags=ClassifierTags(), input_tags=inputs)

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Raise TypeError, since a model never changes. scikit-learn's tools take only what has this method."""
        raise TypeError("a Model is fitted for good: to update it, pass it to an estimator's fit as init_model")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return a classifier's accuracy on these rows, or any other model's R². It needs scikit-learn."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = r2_score if self._data.classes is None else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def threshold(self) -> float | None:
        """The probability of the second of two classes above which `predict` gives it; None for other models."""
        return self._data.link.threshold

    @property
    def feature_names(self) -> list[str]:
        """The names of the input columns: "x0", "x1" and so on if the training table had none."""
        return [self._data.schema.name(index) for index in range(self._data.schema.n_columns)]

    @with_keyword_hints
    def predict(self, X: Any, *, offset: Any = None, n_jobs: int | None = None, return_std: bool = False) -> Any:
        """Predict each row's class, labels, value, ranking score or risk.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        offset : array or float, optional
            Added to each raw score. A model that was fitted with an offset needs one.
        n_jobs : int, optional
            Threads. The default is every core that may be used.
        return_std : bool, default=False
            Under `loss="gaussian"`, also return each row's spread.

        Returns
        -------
        ndarray, or a pair of them
            (rows,), or (rows, outputs) for several; or the means and the spreads.
        """
        link, classes = self._data.link, self._data.classes
        if not return_std:
            return self._predict(lambda scores: link.decide(scores, classes), X, offset, n_jobs)
        if not isinstance(link, GaussianLink):
            raise ValueError('return_std needs a model that has learned a spread: fit with loss="gaussian"')
        require_offset(self._data, offset)
        raw = self.predict_raw(X, offset=offset, n_jobs=n_jobs)
        return raw[:, 0].clip(0) if link.nonnegative else raw[:, 0], np.exp(raw[:, 1])

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Predict each row's survival function: the probability that its event comes after each of `times`.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        times : array
            Durations, in the units of training. A curve stays level after the last event that training saw.
        offset : array or float, optional
            Added to each risk.
        n_jobs : int, optional
            Threads. The default is every core that may be used.

        Returns
        -------
        ndarray
            (rows, times).
        """
        link, curve = self._data.link, self._data.hazard_curve
        if not isinstance(link, SurvivalLink) or not curve.size:
            raise ValueError(
                "predict_survival needs a FastBoostSurvival whose fit has ended, and this model is not one"
            )
        times = np.atleast_1d(times)
        if times.ndim != 1 or times.dtype.kind not in "iuf" or not np.all(times >= 0):
            raise ValueError("times must be a list of durations from 0 up, as numbers in the units of y")
        times = times.astype(np.float64)
        return self._predict(lambda scores: link.survival(curve, scores[0], times), X, offset, n_jobs)

    @with_keyword_hints
    def predict_proba(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Predict each row's class probabilities.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        offset : array or float, optional
            Added to each raw score.
        n_jobs : int, optional
            Threads. The default is every core that may be used.

        Returns
        -------
        ndarray
            (rows, classes), in the order of the classes; or (rows, labels).
        """
        return self._predict(self._data.link.probabilities, X, offset, n_jobs)

    def predict_raw(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return the raw scores: the sum of all members, before the link function and before quantiles are sorted.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        offset : array or float, optional
            Added to each raw score.
        n_jobs : int, optional
            Threads. The default is every core that may be used.

        Returns
        -------
        ndarray
            (rows,), or (rows, outputs) for several.
        """
        return self._predict(by_row, X, offset, n_jobs)

    def apply(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        n_jobs : int, optional
            Threads. The default is every core that may be used.

        Returns
        -------
        ndarray
            (rows, trees): the leaf's number in its tree, as in `tree_table`.
        """
        return self._get_scorer().leaves(X, n_jobs)

    def with_offset(self, value: Any) -> "Model":
        """Return a copy that adds a constant to its raw scores, and asks for no offset.

        It serves the exports, the command, and other tools that call `predict(X)` alone.

        Parameters
        ----------
        value : float, or one for each output
            The offset of every row, such as 0 for the rate of one unit of exposure.

        Returns
        -------
        Model
            A model whose `predict(X)` is this one's `predict(X, offset=value)`.
        """
        if value is None or np.ndim(value) > 1 or np.size(value) not in (1, len(self._data.forest.baseline)):
            raise ValueError("with_offset takes one number, or one for each output: pass each row's own to predict")
        data, offset = self._data, read_offset(np.reshape(np.asarray(value), (1, -1)), 1)
        baseline = start_scores(data.forest.baseline, 1, data.link.expand_offset(offset))[:, 0]
        forest, record = replace(data.forest, baseline=baseline), replace(data.record, offset=False)
        return Model(replace(data, forest=forest, record=record))

    def describe(self) -> str:
        """Summarise the model's size, settings, validation score and columns as text. A notebook shows it as tables."""
        return describe(self._data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically."""
        with replacing(path) as target:
            target.write(self._content or file.encode(self._data))

    def _get_scorer(self) -> TableScorer:
        """Return the tables for prediction, which one thread builds on first use.

        A fit needs none. A loaded model builds them at once, so that a service's first request does not wait for them.
        """
        if self._scorer is None:
            with FIRST_USE:
                self._scorer = self._scorer or TableScorer(self._data)
        return self._scorer

    def _predict(self, finish: Callable[[np.ndarray], np.ndarray], X: Any, offset: Any, n_jobs: int | None) -> Any:
        """Return `finish(raw scores)` for `X`; for a Dask collection, lazily and partition by partition."""
        if finish is not by_row:  # Raw scores need no offset.
            require_offset(self._data, offset)
        if not is_lazy(X):
            return finish((self._scorer or self._get_scorer()).scores(X, offset, n_jobs))
        like = finish(np.empty((len(self._data.forest.baseline), 0)))
        return map_rows(lambda model, rows, offset: model._predict(finish, rows, offset, n_jobs), self, X, offset, like)


def require_offset(data: ModelData, offset: Any) -> None:
    """Raise ValueError if the model was fitted with an offset, and `offset` is None."""
    if offset is None and data.record.offset:
        raise ValueError(
            "the model was fitted with an offset, and got none: pass offset=, or offset=0 if none is meant. For a tool "
            "that cannot pass one, use model.with_offset(value). In cross-validation, only the estimator's own score "
            "gets an offset: leave scoring unset, and call sklearn.set_config(enable_metadata_routing=True)"
        )


def survival_curves(data: ModelData, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the probability of no event up to each of `times`, (rows, times), for the rows' raw scores `risks`."""
    assert isinstance(data.link, SurvivalLink)
    return data.link.survival(data.hazard_curve, risks, times)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote.

    Parameters
    ----------
    path : str or path
        The model file. If it is damaged, or is not a fastboost model, `ModelFileError` is raised.

    Returns
    -------
    Model
        The model, which predicts without scikit-learn.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> model.save("model.fb")
    >>> fb.load("model.fb")
    <fastboost.Model: 50 trees on 2 columns>
    """
    model = Model(file.read(path))
    model._get_scorer()
    return model


def unpickle(content: bytes) -> Model:
    """Rebuild a model that release 0.1 pickled, from the bytes of its model file."""
    return Model(file.decode(content))


def as_model(model: Any) -> Model:
    """Return `model` if it is a `Model`, or its `model_` if it is a fitted estimator. Raise TypeError otherwise."""
    if isinstance(model, Model):
        return model
    if isinstance(getattr(model, "model_", None), Model):
        return model.model_
    is_ours = type(model).__module__.startswith("fastboost")
    cure = "fit it first" if is_ours else "take a pipeline's last step, or import it with from_xgboost or the like"
    raise TypeError(f"expected a fastboost Model or a fitted estimator, but got a {type(model).__name__}: {cure}")


def model_data(model: Any) -> ModelData:
    """Return the schema, forest, link and other contents of a `Model` or a fitted estimator."""
    return as_model(model)._data


def scorer_of(model: Any) -> TableScorer:
    """Return the object that computes features and raw scores for a `Model` or a fitted estimator."""
    return as_model(model)._get_scorer()
