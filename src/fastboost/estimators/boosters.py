"""The regressor, the classifier and the ranker."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score
from sklearn.utils import Tags

from fastboost._core.lazy import computed
from fastboost._core.rows import WeightedRows
from fastboost._core.warn import warn
from fastboost.data import arguments
from fastboost.data.matrix import is_sparse
from fastboost.data.read.tables import Batch
from fastboost.data.target import Queries, Target
from fastboost.estimators.base import BaseFastBoost
from fastboost.estimators.parameters import public_estimator
from fastboost.links import IDENTITY, by_row
from fastboost.metrics.scores import ndcg
from fastboost.model.model import model_data
from fastboost.review.rows import read_numbers
from fastboost.warnings import DataConversionWarning


class _RowByRow(BaseFastBoost):
    """Base of the regressor and the classifier, whose `fit` takes neither queries nor events."""

    __metadata_request__score: ClassVar = {"sample_weight": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit the model to the table `X` and the target `y`.

        Parameters
        ----------
        {X}
        y : array
            For regression, numbers: (rows,) or (rows, targets). For classification, each row's class, or for several
            labels a (rows, labels) matrix of 0 and 1. Among several targets or labels, NaN means unknown.
        {sample_weight}
        {groups}
        {time}
        {offset}
        {eval_set}
        {init_model}

        Returns
        -------
        self
            The fitted estimator.
        """
        if self._task == "classification" and getattr(y, "shape", ())[1:] == (1,):  # scikit-learn warns of it too.
            message = "A column-vector y was passed when a 1d array was expected. It is read as one: pass y.ravel()"
            warn(DataConversionWarning(message))
        return self._fit(Batch(X, y, sample_weight, offset, None, groups, time), eval_set, init_model)

    def _to_score(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Any:
        """Return the predictions, the targets and the weights, all in memory."""
        arguments.check_index_order(X, y=y, sample_weight=sample_weight)
        return computed(self.predict(X, offset=offset), y, sample_weight)


@public_estimator
class FastBoostRegressor(RegressorMixin, _RowByRow):
    """Gradient-boosted trees for regression, on one target column or several.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> model.predict({"size": 4, "city": "b"}).round()
    array([4.])
    """

    _task = "regression"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = getattr(self.loss, "name", self.loss) in ("poisson", "gamma", "tweedie")
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the R² of the predictions or, for several quantiles, the mean of their D² pinball scores."""
        predicted, y, weights = self._to_score(X, y, sample_weight, offset)
        y = by_row(read_numbers(data := model_data(self), y, len(predicted)))
        if np.isnan(y).any():
            weights = np.ones(len(y)) if weights is None else np.asarray(weights)
            each = zip(y.T, predicted.T, ~np.isnan(y.T), strict=True)
            scores = [r2_score(a[own], b[own], sample_weight=weights[own]) for a, b, own in each if own.any()]
            return float(np.mean(scores))
        if len(levels := data.record.quantiles or []) < 2:
            return float(r2_score(y, predicted, sample_weight=weights))
        pairs = zip(levels, predicted.T, strict=True)
        return float(np.mean([d2_pinball_score(y, each, alpha=level, sample_weight=weights) for level, each in pairs]))

    def predict(self, X: Any, *, offset: Any = None, return_std: bool = False) -> Any:
        """Predict each row's value.

        Parameters
        ----------
        {new_X}
        {offset}
        return_std : bool, default=False
            Under `loss="gaussian"`, also return each row's spread.

        Returns
        -------
        ndarray, or a pair of them
            (rows,), or (rows, outputs) for several; or the means and the spreads.
        """
        return self._model().predict(X, offset=offset, n_jobs=self.n_jobs, return_std=return_std)


@public_estimator
class FastBoostClassifier(ClassifierMixin, _RowByRow):
    """Gradient-boosted trees for binary or multiclass classification; or multilabel, if `y` is a matrix of 0 and 1.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostClassifier(n_estimators=20).fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict([[4]]).tolist()
    ['yes']
    """

    _task = "classification"
    __metadata_request__predict_proba: ClassVar = {"offset": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def threshold_(self) -> float:
        """The probability of the second of two classes above which `predict` gives that class."""
        if (threshold := self._model().threshold) is None:
            raise AttributeError("threshold_ belongs to a classifier of two classes")
        return threshold

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict each row's class probabilities.

        Parameters
        ----------
        {new_X}
        {offset}

        Returns
        -------
        ndarray
            (rows, classes), in the order of the classes; or (rows, labels).
        """
        return self._model().predict_proba(X, offset=offset, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy of `predict(X, offset=offset)` against `y`."""
        predicted, y, weights = self._to_score(X, y, sample_weight, offset)
        if np.ndim(y) == 2 and np.shape(y)[1] > 1 and not is_sparse(y):  # Among several labels, some may be unknown.
            is_unknown = np.isnan(y := read_numbers(model_data(self), y, len(predicted)).T)
            y = np.where(is_unknown, predicted, y)
            weights = ~is_unknown.all(axis=1) * (1 if weights is None else np.asarray(weights))
        return float(accuracy_score(y, predicted, sample_weight=weights))

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the raw scores. This is `predict_raw` as scikit-learn names it, but it needs any offset.

        scikit-learn expects a score for each class, so for ordered classes these are their log probabilities.
        """
        return self._model()._predict(model_data(self).link.class_scores, X, offset, self.n_jobs)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the class probabilities for `X` after each boosting round."""
        return map(model_data(self._model()).link.probabilities, self._staged_scores(X, offset))


@public_estimator
class FastBoostRanker(BaseFastBoost):
    """Gradient-boosted trees for learning to rank. `y` is each row's relevance to its query, and higher is better.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y, qid = [[1], [2], [3], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
    >>> fb.FastBoostRanker(n_estimators=20).fit(X, y, qid=qid).score(X, y, qid)
    1.0
    """

    _task = "ranking"

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit the model to rank the rows of each query by their relevance `y`.

        Parameters
        ----------
        {X}
        y : array
            Each row's relevance to its query; higher is better. `loss="lambdarank"` takes grades from 0 to 60.
        sample_weight : array, optional
            A non-negative weight for each row, which multiplies its gradient. In metrics, a query weighs the mean of
            its rows' weights. A row of weight 0 is in no pair.
        qid : array
            Each row's query id. The rows of a query need not be adjacent. Validation never splits a query, which takes
            the group and the time of its first row.
        {groups}
        {time}
        {offset}
        eval_set : list, optional
            Tuples of (X, y, qid), dicts of these arguments, or Datasets. Early stopping watches the last.
        {init_model}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(Batch(X, y, sample_weight, offset, qid, groups, time), eval_set, init_model)

    def score(self, X: Any, y: Any, qid: Any, *, offset: Any = None) -> float:
        """Return the mean NDCG of the queries, given the relevance `y` and the query `qid` of each row."""
        arguments.check_index_order(X, y=y, qid=qid)
        raw, y, qid = computed(self.predict(X, offset=offset), y, qid)
        grades = arguments.as_numbers(arguments.read_argument(y, len(raw), "y"), "y")
        if qid is None or len(grades) > 1:
            raise ValueError("score needs a y of one column, and qid, each row's query")
        queries = Queries.of(arguments.read_ids(qid, len(raw), "qid").codes)
        return ndcg(Target(grades, WeightedRows.of(len(raw)), None, queries), raw[None], IDENTITY, len(raw))
