"""scikit-learn's scorers as metrics.

A scorer needs an estimator and an `X`. It is given the raw scores as `X`, and a stub estimator that applies the link.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer

from fastboost.data.target import Target
from fastboost.links import Link, by_row
from fastboost.metrics.threshold import positive_class


class _Values(RegressorMixin, BaseEstimator):
    """A stub regressor whose input is raw scores, (rows, outputs)."""

    def __init__(self, link: Link) -> None:
        self.link = link

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return self.link.predict(np.ascontiguousarray(raw.T))


class _Classes(ClassifierMixin, BaseEstimator):
    """A stub classifier whose input is raw scores, (rows, outputs)."""

    def __init__(self, link: Link, classes: np.ndarray) -> None:
        self.link, self.classes, self.classes_ = link, classes, classes

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return self.link.decide(raw.T, self.classes)

    def predict_proba(self, raw: np.ndarray) -> np.ndarray:
        return self.link.probabilities(np.ascontiguousarray(raw.T))

    def decision_function(self, raw: np.ndarray) -> np.ndarray:
        return by_row(raw.T)


class _Decided(ClassifierMixin, BaseEstimator):
    """A stub classifier that has made its `decisions` already, and ignores its input."""

    def __init__(self, classes: np.ndarray, decisions: np.ndarray) -> None:
        self.classes, self.classes_, self.decisions = classes, classes, decisions

    def predict(self, X: None) -> np.ndarray:
        return self.decisions


def labels_for(scorer: Any, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the class labels to show to `scorer`, which is a scorer or its name. `y` has each row's class number.

    A named scorer of a positive class, such as "f1", looks for the label 1. Without one, it gets the `positive_class`.
    """
    if not isinstance(scorer, str) or (len(classes) == 2 and 1 in classes.tolist()):
        return classes
    is_first = (
        len(classes) == 2 and scorer in ("f1", "precision", "recall", "jaccard") and not positive_class(classes, y)
    )
    return np.array([1, 0]) if is_first else np.arange(len(classes))


def run_scorer(scorer: Any, link: Link, classes: np.ndarray | None, target: Target, raw: np.ndarray) -> float:
    """Return the value of `scorer`, or of the one of that name, for the scores `raw` of all workers' rows."""
    if target.known is not None:
        raise ValueError(f"eval_metric {scorer!r} cannot leave out the gaps in y: use a built-in metric, or a function")
    join, weights = target.rows.layout.join, target.rows.weights
    y = join(by_row(target.y.copy()))
    if classes is not None:
        classes = classes if link.is_multilabel else labels_for(scorer, classes, y)
        y = y.astype(np.int64) if link.is_multilabel else classes[y.astype(np.intp)]
    estimator = _Values(link) if classes is None else _Classes(link, classes)
    extra = {} if weights is None else {"sample_weight": join(weights)}
    try:
        return float(get_scorer(scorer)(estimator, join(raw.T.copy()), y, **extra))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"eval_metric {scorer!r} cannot score the evaluation rows: {error}. They may have weights, or lack a "
            "class: give the scorer labels=, or use another metric"
        ) from error


def score_decisions(
    scorer: Any, classes: np.ndarray, truths: np.ndarray, decisions: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the value of `scorer`, or of the scorer of that name, for two masks of the second of two `classes`."""
    classes = labels_for(scorer, classes, truths)
    if isinstance(scorer, str):  # all named scorers take weights, so a row for each kind of outcome will do
        weights = np.bincount(2 * truths + decisions, weights, minlength=4)
        truths, decisions = np.divmod(np.arange(4), 2)
    extra = {} if weights is None else {"sample_weight": weights}
    try:
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):  # where no row is flagged
            return float(
                get_scorer(scorer)(_Decided(classes, classes.take(decisions)), None, classes.take(truths), **extra)
            )
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"threshold {scorer!r} cannot score the held-out rows: {error}. It may use only the true and the predicted "
            "labels, and must take sample_weight= if rows have weights"
        ) from error
