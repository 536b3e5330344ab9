"""scikit-learn's scorers, as metrics and as the goal of a binary classifier's decision threshold.

A scorer is called as `scorer(estimator, X, y)`, and asks the estimator for predictions. A fit has only raw scores, so
it passes those as `X`, with a stub estimator that applies the link.
"""

import inspect
import math
import warnings
from contextlib import suppress
from typing import NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, get_scorer_names

from fastboost.data.target import Target
from fastboost.links import LOGISTIC, Link, by_row
from fastboost.metrics.metric import Scorer, function_name, positive_class

# Thresholds are tried at this many quantiles of all rows' scores, and of each class's. More would mostly fit noise.
N_QUANTILES = 40
MAX_CUTOFF = 30.0  # Log odds within this bound keep a threshold strictly between 0 and 1.

_SCORER_TYPE = type(get_scorer("r2"))  # scikit-learn does not export the class that `make_scorer` returns.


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
        return self.link.class_scores(np.ascontiguousarray(raw.T))


class _Decided(ClassifierMixin, BaseEstimator):
    """A stub classifier that has made its `decisions` already, and ignores its input."""

    def __init__(self, classes: np.ndarray, decisions: np.ndarray) -> None:
        self.classes, self.classes_, self.decisions = classes, classes, decisions

    def predict(self, X: None) -> np.ndarray:
        return self.decisions


class _Probe(RegressorMixin, BaseEstimator):
    """A stub that notes whether a scorer asks it for labels, and raises before the scorer's function can run.

    It poses as a regressor, because a classifier's classes would be checked against the scorer's `pos_label` first.
    """

    was_asked_for_labels = False

    def predict(self, X: None) -> NoReturn:
        self.was_asked_for_labels = True
        raise ValueError

    def predict_proba(self, X: None) -> NoReturn:
        raise ValueError

    decision_function = predict_proba


def is_scorer(item: object) -> bool:
    """Return whether `item` is one of scikit-learn's scorer objects, or the name of one."""
    return item in get_scorer_names() if isinstance(item, str) else isinstance(item, _SCORER_TYPE)


def scorer_name(scorer: Scorer) -> str:
    """Return the name of `scorer` in `history_`. An object has its function's, after "neg_" if it negates that."""
    if isinstance(scorer, str):
        return scorer
    # No public attribute tells. Should scikit-learn rename these two, the metric still works under its class's name.
    function, sign = getattr(scorer, "_score_func", scorer), getattr(scorer, "_sign", 1)
    return "neg_" * (sign < 0) + function_name(function)


def takes_labels(scorer: Scorer) -> bool:
    """Return whether `scorer` rates predicted labels. Any function of (estimator, X, y) is assumed to."""
    if is_scorer(scorer):
        probe = _Probe()
        with suppress(ValueError, AttributeError):
            get_scorer(scorer)(probe, None, None)
        return probe.was_asked_for_labels
    parameters = () if isinstance(scorer, str) else inspect.signature(scorer).parameters.values()
    return sum(each.default is each.empty for each in parameters) == 3


def _labels_for(scorer: Scorer, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the class labels to show to `scorer`. `y` has each row's class number.

    A named scorer of a positive class, such as "f1", looks for the label 1. Without one, it gets the `positive_class`.
    """
    if not isinstance(scorer, str) or (len(classes) == 2 and 1 in classes.tolist()):
        return classes
    if len(classes) == 2 and scorer in ("f1", "precision", "recall", "jaccard") and not positive_class(classes, y):
        return np.array([1, 0])
    return np.arange(len(classes))


def run_scorer(scorer: Scorer, link: Link, classes: np.ndarray | None, target: Target, raw: np.ndarray) -> float:
    """Return the value of `scorer` for the scores `raw` of all workers' rows."""
    if target.known is not None:
        raise ValueError(f"eval_metric {scorer!r} cannot leave out NaN in y: use a built-in metric, or a function")
    join, weights = target.rows.layout.join, target.rows.weights
    y = join(by_row(target.y.copy()))
    if classes is not None:
        classes = classes if link.is_multilabel else _labels_for(scorer, classes, y)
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


def best_threshold(
    scorer: Scorer, classes: np.ndarray, is_second: np.ndarray, raw: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the probability at which `scorer` rates the decisions highest; of equals, the nearest to 0.5.

    The other arrays are (rows,): whether a row is of the second of `classes`, its log odds, and its weight.
    """
    cutoffs = sorted(_candidates(is_second, raw), key=abs)
    scores = np.array([_score_decisions(scorer, classes, is_second, raw > cutoff, weights) for cutoff in cutoffs])
    if np.isnan(scores).all():
        raise ValueError(f"threshold: {scorer!r} gives NaN on the held-out rows at every threshold: use another")
    return float(LOGISTIC.transform(np.array([[cutoffs[np.nanargmax(scores)]]]))[0, 0])


def _candidates(is_second: np.ndarray, raw: np.ndarray) -> list[float]:
    """Return the cutoffs to try: 0, one beyond each end of `raw`, and points midway between neighbouring scores."""
    distinct = np.unique(raw)
    below = np.concatenate([[distinct[0] - 1], distinct[:-1] / 2 + distinct[1:] / 2, [distinct[-1] + 1]])
    groups = map(np.sort, (raw, raw[is_second], raw[~is_second]))
    marks = np.concatenate([scores[:: math.ceil(len(scores) / N_QUANTILES) or 1] for scores in groups])
    cutoffs = np.append(below[distinct.searchsorted(marks)], [0, below[-1]])
    return np.unique(cutoffs.clip(-MAX_CUTOFF, MAX_CUTOFF)).tolist()


def _score_decisions(
    scorer: Scorer, classes: np.ndarray, truths: np.ndarray, decisions: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the value of `scorer`. `truths` and `decisions` are masks of the second of the two `classes`."""
    classes = _labels_for(scorer, classes, truths)
    if isinstance(scorer, str):  # All named scorers take weights, so one row for each kind of outcome will do.
        weights = np.bincount(2 * truths + decisions, weights, minlength=4)
        truths, decisions = np.divmod(np.arange(4), 2)
    extra = {} if weights is None else {"sample_weight": weights}
    estimator = _Decided(classes, classes.take(decisions))
    try:
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):  # Some thresholds flag no row.
            return float(get_scorer(scorer)(estimator, None, classes.take(truths), **extra))
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"threshold {scorer!r} cannot score the held-out rows: {error}. It may use only the true and the predicted "
            "labels, and must take sample_weight= if rows have weights"
        ) from error
