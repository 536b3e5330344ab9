"""scikit-learn's scorers as metrics.

A scorer needs an estimator and an `X`. It is given the raw scores as `X`, and a stub estimator that applies the link.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastboost.data.target import Target
from fastboost.links import Link, by_row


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


def run_scorer(scorer: Any, link: Link, classes: np.ndarray | None, target: Target, raw: np.ndarray) -> float:
    """Return the value of `scorer` for the raw scores `raw`, over the rows of all workers. Higher is better."""
    join, weights = target.rows.layout.join, target.rows.weights
    y, estimator = join(by_row(target.y.copy())), _Values(link) if classes is None else _Classes(link, classes)
    if classes is not None:
        y = y.astype(np.int64) if link.is_multilabel else classes[y.astype(np.intp)]
    extra = {} if weights is None else {"sample_weight": join(weights)}
    try:
        return float(scorer(estimator, join(raw.T.copy()), y, **extra))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"eval_metric {scorer!r} cannot score the evaluation rows: {error}. They may have weights, or lack a "
            "class: give the scorer labels=, or use another metric"
        ) from error
