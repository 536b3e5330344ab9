"""The model that users hold."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastboost._lazy import is_lazy, map_rows
from fastboost._links import LINKS, by_row
from fastboost._threads import count_threads
from fastboost.data.derived import extend
from fastboost.data.tables import Matrix, open_table
from fastboost.data.targets import read_offset, start_scores
from fastboost.model import file
from fastboost.model.description import describe
from fastboost.model.parts import Parts
from fastboost.model.predictor import Predictor, run_walker, walker_of

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_MIN_THREADED_WORK = 200_000  # rows times trees; finding the number of cores takes longer than less


class Model:
    """A trained or imported model: immutable, and safe to share between threads.

    Get one from `load`, `from_xgboost`, `from_lightgbm` or an estimator's `model_`. Its methods take any table with
    the columns that it was fitted on. `offset` is added to the raw scores, and `n_jobs` is as for the estimators.
    For a Dask array or frame, predictions are a lazy Dask array.
    """

    __slots__ = ("__weakref__", "_parts", "_plain_shape", "_predictor", "_row_start")

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._predictor = Predictor(parts.forest, parts.schema.absent)
        self._plain_shape = None if parts.schema.special or parts.schema.missing_range else (parts.schema.n_columns,)
        self._row_start = parts.forest.baseline[:, None]

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (file.encode(self._parts),)

    def __repr__(self) -> str:
        return f"<fastboost.Model: {len(self._parts.forest):,} trees on {self._parts.schema.n_columns:,} columns>"

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's labels, in the order of `predict_proba`'s columns."""
        return None if self._parts.classes is None else self._parts.classes.copy()

    @property
    def feature_names(self) -> list[str]:
        """The input columns: "x0", "x1" and so on if they had no names."""
        return [self._parts.schema.name(index) for index in range(self._parts.schema.n_columns)]

    def predict(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Each row's class, value or ranking score: (rows,), or (rows, outputs) for several."""
        return self._predict(Model._decide, X, offset, n_jobs)

    def predict_proba(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """(rows, classes) of probabilities."""
        return self._predict(Model._probabilities, X, offset, n_jobs)

    def predict_raw(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """The scores before the link, and before quantiles are put in order."""
        return self._predict(Model._raw, X, offset, n_jobs)

    def apply(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """(rows, trees): the number of the node in which each row ends."""
        return self._predictor.leaves(self._features(X), count_threads(n_jobs)).T

    def describe(self) -> str:
        """A summary of the model's size, settings, validation score and columns. A notebook shows it as tables."""
        return describe(self._parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically."""
        file.write(self._parts, path)

    def _predict(
        self, finish: Callable[["Model", np.ndarray], np.ndarray], X: Any, offset: Any, n_jobs: int | None
    ) -> Any:
        if self._is_ready(X) and len(X) == 1 and offset is None and n_jobs in (None, 1):
            scores = self._row_start.copy()
            self._predictor.walker.walk_row(X, scores)
            return finish(self, scores)
        if not is_lazy(X):
            return finish(self, self._scores(X, offset, n_jobs))
        like = finish(self, np.empty((len(self._parts.forest.baseline), 0)))
        return map_rows(lambda model, rows, offset: model._predict(finish, rows, offset, n_jobs), self, X, offset, like)

    def _is_ready(self, X: Any) -> bool:
        # Whether the kernels can read it as it is.
        return type(X) is np.ndarray and X.shape[1:] == self._plain_shape and X.dtype in _FLOATS and X.flags.aligned

    def _features(self, X: Any) -> Matrix:
        if self._is_ready(X):
            return X
        return extend(self._parts.schema.encode(open_table(X)), self._parts.derived)

    def _scores(self, X: Any, offset: Any, n_jobs: int | None) -> np.ndarray:
        matrix, forest = self._features(X), self._parts.forest
        n_rows = matrix.shape[0]
        scores = start_scores(forest.baseline, n_rows, read_offset(offset, n_rows))
        is_small = n_jobs is None and n_rows * len(forest.sizes) < _MIN_THREADED_WORK
        self._predictor.add_scores(matrix, scores, 1 if is_small else count_threads(n_jobs))
        return scores

    def _staged_scores(self, X: Any, offset: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        matrix, forest, n_threads = self._features(X), self._parts.forest, count_threads(n_jobs)
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        scores = start_scores(forest.baseline, matrix.shape[0], read_offset(offset, matrix.shape[0]))
        for tree in forest:
            run_walker(walker_of(tree), matrix, scores, None, n_threads, self._predictor.absent)
            if tree.output == len(scores) - 1:
                yield scores.copy()

    def _raw(self, scores: np.ndarray) -> np.ndarray:
        return by_row(scores)

    def _decide(self, scores: np.ndarray) -> np.ndarray:
        classes = self._parts.classes
        if classes is None:
            return LINKS[self._parts.link](scores)
        return classes.take(scores[0] > 0 if len(scores) == 1 else scores.argmax(axis=0))

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self._parts.classes is None and self._parts.link != "sigmoid":
            raise ValueError("predict_proba needs a classifier, and this model is not one: use predict")
        return LINKS[self._parts.link](scores)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote. A damaged or foreign file raises `ModelFileError`."""
    return Model(file.read(path))


def unpickle(content: bytes) -> Model:
    """Pickles hold the file format and name this function, so it must stay here."""
    return Model(file.decode(content))


def as_model(model: Any) -> Model:
    """A Model, or a fitted estimator's."""
    if isinstance(model, Model):
        return model
    if isinstance(getattr(model, "model_", None), Model):
        return model.model_
    is_ours = type(model).__module__.startswith("fastboost")
    cure = "fit it first" if is_ours else "take a pipeline's last step, or use from_xgboost or from_lightgbm"
    raise TypeError(f"expected a fastboost Model or a fitted estimator, but got a {type(model).__name__}: {cure}")


def parts_of(model: Any) -> Parts:
    """What a Model or a fitted estimator is made of."""
    return as_model(model)._parts
