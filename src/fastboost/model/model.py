"""The model that users hold."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastboost._core.hints import answering, model_attribute_hint
from fastboost._core.lazy import is_lazy, map_rows
from fastboost._core.threads import count_threads
from fastboost.data.matrix import Matrix, by_rows
from fastboost.data.read.tables import open_table
from fastboost.data.target import start_scores
from fastboost.data.vectors import read_offset
from fastboost.features.base import with_derived
from fastboost.links import by_row
from fastboost.model.description import describe
from fastboost.model.forest import ALL_OUTPUTS
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import Predictor, run_walker, walker_of
from fastboost.model.requests import RequestReader
from fastboost.model.storage import file
from fastboost.model.survival import read_curve_times, survival_curves

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_MIN_THREADED_WORK = 200_000  # rows times trees; finding the number of cores takes longer than less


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

    __slots__ = ("__weakref__", "_data", "_plain_shape", "_predictor", "_requests", "_row_start")

    def __init__(self, data: ModelData) -> None:
        self._data = data
        self._predictor = Predictor(data.forest, data.schema.absent)
        self._plain_shape = (
            None if data.schema.special or data.schema.missing_range or data.derived else (data.schema.n_columns,)
        )
        self._row_start = data.forest.baseline[:, None]
        self._requests = RequestReader(data) if RequestReader.suits(data.schema) else None

    def __getstate__(self) -> bytes:
        return file.encode(self._data)

    def __setstate__(self, content: bytes) -> None:
        Model.__init__(self, file.decode(content))

    if not TYPE_CHECKING:  # to whom it would promise every name

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"a fastboost Model has no attribute {name!r}. {model_attribute_hint(name)}".rstrip())

    def __repr__(self) -> str:
        return f"<fastboost.Model: {len(self._data.forest):,} trees on {self._data.schema.n_columns:,} columns>"

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's labels, in the order of `predict_proba`'s columns."""
        return None if self._data.classes is None else self._data.classes.copy()

    @property
    def feature_names(self) -> list[str]:
        """The input columns: "x0", "x1" and so on if they had no names."""
        return [self._data.schema.name(index) for index in range(self._data.schema.n_columns)]

    @answering
    def predict(self, X: Any, *, offset: Any = None, n_jobs: int | None = None, return_std: bool = False) -> Any:
        """Predict each row's class, labels, value, ranking score or risk.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        offset : array or float, optional
            Added to each raw score.
        n_jobs : int, optional
            Threads. The default is every core that may be used.
        return_std : bool, default=False
            Under `loss="gaussian"`, also return each row's spread.

        Returns
        -------
        ndarray, or a pair of them
            (rows,), or (rows, outputs) for several; or the means and the spreads.
        """
        if not return_std:
            return self._predict(Model._decide, X, offset, n_jobs)
        if not self._data.link.has_spread:
            raise ValueError('return_std needs a model that has learned a spread: fit with loss="gaussian"')
        raw = self.predict_raw(X, offset=offset, n_jobs=n_jobs)
        return raw[:, 0], np.exp(raw[:, 1])

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Predict each row's probability of lasting beyond each of some times.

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
        times = read_curve_times(self._data, times)
        return self._predict(lambda model, scores: survival_curves(model._data, scores[0], times), X, offset, n_jobs)

    @answering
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
        return self._predict(Model._probabilities, X, offset, n_jobs)

    def predict_raw(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return the scores before the link, and before quantiles are put in order.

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
        return self._predict(Model._raw, X, offset, n_jobs)

    def apply(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Find the leaf in which each row ends.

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
        return self._predictor.leaves(self._features(X), count_threads(n_jobs)).T

    def describe(self) -> str:
        """A summary of the model's size, settings, validation score and columns. A notebook shows it as tables."""
        return describe(self._data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically."""
        file.write(self._data, path)

    def _predict(
        self, finish: Callable[["Model", np.ndarray], np.ndarray], X: Any, offset: Any, n_jobs: int | None
    ) -> Any:
        if not is_lazy(X):
            return finish(self, self._scores(X, offset, n_jobs))
        like = finish(self, np.empty((len(self._data.forest.baseline), 0)))
        return map_rows(lambda model, rows, offset: model._predict(finish, rows, offset, n_jobs), self, X, offset, like)

    def _is_ready(self, X: Any) -> bool:
        # Whether the kernels can read it as it is.
        return type(X) is np.ndarray and X.shape[1:] == self._plain_shape and X.dtype in _FLOATS and X.flags.aligned

    def _features(self, X: Any) -> Matrix:
        if self._is_ready(X):
            return X
        if self._requests and (matrix := self._requests.features(X)) is not None:
            return matrix
        return with_derived(self._data.schema.encode(open_table(X), is_new=True), self._data.derived)

    def _scores(self, X: Any, offset: Any, n_jobs: int | None) -> np.ndarray:
        matrix, forest = self._features(X), self._data.forest
        n_rows = matrix.shape[0]
        if n_rows == 1 and type(matrix) is np.ndarray and offset is None and n_jobs in (None, 1):
            scores = self._row_start.copy()
            self._predictor.walker.walk_row(matrix, scores)
            return scores
        scores = start_scores(forest.baseline, n_rows, self._offset(offset, n_rows))
        is_small = n_jobs is None and n_rows * len(forest.sizes) < _MIN_THREADED_WORK
        self._predictor.add_scores(matrix, scores, 1 if is_small else count_threads(n_jobs))
        return scores

    def _staged_scores(self, X: Any, offset: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        matrix, forest, n_threads = self._features(X), self._data.forest, count_threads(n_jobs)
        matrix = by_rows(matrix)
        scores = start_scores(forest.baseline, matrix.shape[0], self._offset(offset, matrix.shape[0]))
        for tree in forest:
            run_walker(walker_of(tree), matrix, scores, None, n_threads, self._predictor.absent)
            if tree.output in (len(scores) - 1, ALL_OUTPUTS):
                yield scores.copy()

    def _offset(self, offset: Any, n_rows: int) -> np.ndarray | None:
        return self._data.link.expand_offset(read_offset(offset, n_rows))

    def _raw(self, scores: np.ndarray) -> np.ndarray:
        return by_row(scores)

    def _decide(self, scores: np.ndarray) -> np.ndarray:
        return self._data.link.decide(scores, self._data.classes)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return self._data.link.probabilities(scores)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote.

    Parameters
    ----------
    path : str or path
        The file. One that is damaged or foreign raises `ModelFileError`.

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
    return Model(file.read(path))


def unpickle(content: bytes) -> Model:
    """Rebuild a model that release 0.1 pickled. Those pickles name this function, so it must stay here."""
    return Model(file.decode(content))


def as_model(model: Any) -> Model:
    """Return a Model itself, or a fitted estimator's."""
    if isinstance(model, Model):
        return model
    if isinstance(getattr(model, "model_", None), Model):
        return model.model_
    is_ours = type(model).__module__.startswith("fastboost")
    cure = "fit it first" if is_ours else "take a pipeline's last step, or import it with from_xgboost or the like"
    raise TypeError(f"expected a fastboost Model or a fitted estimator, but got a {type(model).__name__}: {cure}")


def model_data(model: Any) -> ModelData:
    """Return what a Model or a fitted estimator is made of."""
    return as_model(model)._data
