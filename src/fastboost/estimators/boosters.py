"""The regressor, the classifier and the ranker."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fastboost._sums import Rows
from fastboost.data.targets import Target, as_numbers, read_queries, read_vectors
from fastboost.estimators.base import BaseFastBoost, document_options
from fastboost.estimators.inputs import Arguments, warn_of_column_vector
from fastboost.metrics.scores import ndcg

_FIT = """Learn from the table `X`: a frame, an array, a sparse matrix, or a `Dataset`, which holds its own `y`.

`offset` is a fixed part of each row's raw score. `eval_set` is a list of {pair} or of Datasets; early stopping
watches the last. `init_model` is a Model or its path to go on from, and `n_estimators` counts its rounds too.
"""


class _RowByRow(BaseFastBoost):
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        init_model: Any = None,
    ) -> Self:
        if self._task == "classification":
            warn_of_column_vector(y)
        return self._fit(Arguments(X, y, sample_weight, offset, None, eval_set), init_model)

    fit.__doc__ = _FIT.format(pair="(X, y)")


@document_options
class FastBoostRegressor(RegressorMixin, _RowByRow):
    """Gradient-boosted trees for regression, on one target column or several."""

    _task = "regression"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = getattr(self.loss, "name", self.loss) in ("poisson", "gamma", "tweedie")
        return tags


@document_options
class FastBoostClassifier(ClassifierMixin, _RowByRow):
    """Gradient-boosted trees for two classes or more."""

    _task = "classification"

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """(rows, classes) of probabilities, in the order of `classes_`."""
        return self._model().predict_proba(X, offset=offset, n_jobs=self.n_jobs)

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """`predict_raw`, by the name that scikit-learn looks for."""
        return self.predict_raw(X, offset=offset)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """What `predict_proba` gives after each round."""
        model = self._model()
        return map(model._probabilities, model._staged_scores(X, offset, self.n_jobs))


@document_options
class FastBoostRanker(BaseFastBoost):
    """Gradient-boosted trees that order the rows of each query. `y` is relevance, and more is better."""

    _task = "ranking"

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        init_model: Any = None,
    ) -> Self:
        """`qid` is each row's query. The rows of a query need not be adjacent."""
        return self._fit(Arguments(X, y, sample_weight, offset, qid, eval_set), init_model)

    fit.__doc__ = f"{_FIT.format(pair='(X, y, qid)')}{fit.__doc__}"

    def score(self, X: Any, y: Any, qid: Any) -> float:
        """The mean NDCG of the queries."""
        raw = self.predict_raw(X)
        grades = as_numbers(read_vectors(y, len(raw), "y"), "y")
        if qid is None or len(grades) > 1:
            raise ValueError("score needs a y of one column, and qid, each row's query")
        return ndcg(
            Target(grades, Rows.of(len(raw)), None, read_queries(qid, len(raw))), raw[None], "identity", len(raw)
        )
