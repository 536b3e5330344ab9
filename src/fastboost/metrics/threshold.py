"""The decision threshold of a binary classifier: reading the option `threshold`, and tuning it for a scorer."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core.rules import is_auto
from fastboost.links import LOGISTIC, Link
from fastboost.metrics.names import Metric

# The candidates cut at this many quantiles of all rows' scores, and of each class's. More would mostly fit noise.
N_CUTS = 40
MAX_CUTOFF = 30.0  # in log odds, so that a threshold stays strictly between 0 and 1


@dataclass(frozen=True)
class Tuning:
    """How the automatic mode or the option `threshold` has training and the threshold serve a metric of labels."""

    scorer: Any = None  # a scorer or its name, which the threshold is tuned for; None leaves the threshold fixed
    is_asked: bool = False  # the user set `threshold` to the scorer, so a fit that holds out no rows must refuse
    stops_on_loss: bool = False  # the first metric depends on the threshold, and so cannot judge the rounds


def read_tuning(threshold: Any, metric: Metric, link: Link, *, is_automatic: bool) -> Tuning:
    """Validate the option `threshold`, for a fit whose first metric is `metric`, and return what is to be tuned."""
    if link.threshold is None:
        if not is_auto(threshold):
            raise ValueError("threshold applies to a classifier of two classes alone: remove it")
        return Tuning()
    needs_labels = _takes_labels(metric.scorer)
    if is_auto(threshold) and is_automatic and needs_labels:
        return Tuning(metric.scorer, stops_on_loss=True)
    if is_auto(threshold) or isinstance(threshold, float):
        return Tuning(stops_on_loss=is_automatic and needs_labels)
    if not _takes_labels(threshold):
        raise ValueError(
            'threshold must be a probability, the name of a metric of predicted labels such as "f1", or a scorer of '
            f"them, as from sklearn.metrics.make_scorer(cost, greater_is_better=False); got {threshold!r}"
        )
    return Tuning(threshold, is_asked=True, stops_on_loss=needs_labels or metric.name == "accuracy")


def positive_class(classes: np.ndarray, y: np.ndarray) -> int:
    """Return which of two `classes` is the one to find, given each row's class number `y`.

    That is the second, unless they are words and the first is under a third of the rows, as "default" is beside "paid".
    """
    return int(not (isinstance(classes[0], str) and 3 * np.count_nonzero(y == 0) < len(y)))


def best_threshold(
    scorer: Any, classes: np.ndarray, is_second: np.ndarray, raw: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the probability at which `scorer` rates the decisions highest; of equals, the nearest to 0.5.

    The other arrays are (rows,): whether a row is of the second of `classes`, its log odds, and its weight.
    """
    from fastboost.metrics.scorers import score_decisions

    cutoffs = sorted(_candidates(is_second, raw), key=abs)
    scores = np.array([score_decisions(scorer, classes, is_second, raw > cutoff, weights) for cutoff in cutoffs])
    if np.isnan(scores).all():
        raise ValueError(f"threshold: {scorer!r} gives NaN on the held-out rows at every threshold: use another")
    return float(LOGISTIC.transform(np.array([[cutoffs[np.nanargmax(scores)]]]))[0, 0])


def _candidates(is_second: np.ndarray, raw: np.ndarray) -> list[float]:
    """Return the cutoffs to try: 0, one beyond each end of `raw`, and points midway between neighbouring scores."""
    distinct = np.unique(raw)
    below = np.concatenate([[distinct[0] - 1], distinct[:-1] / 2 + distinct[1:] / 2, [distinct[-1] + 1]])
    groups = map(np.sort, (raw, raw[is_second], raw[~is_second]))
    marks = np.concatenate([scores[:: math.ceil(len(scores) / N_CUTS) or 1] for scores in groups])
    return np.unique(
        np.append(below[distinct.searchsorted(marks)], [0, below[-1]]).clip(-MAX_CUTOFF, MAX_CUTOFF)
    ).tolist()


def _takes_labels(scorer: Any) -> bool:
    """Return whether `scorer` is a scikit-learn scorer, or the name of one, that rates predicted labels."""
    if scorer is None:
        return False
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(scorer, str):
        return scorer in get_scorer_names() and _takes_labels(get_scorer(scorer))
    if isinstance(scorer, type(get_scorer("f1"))):
        return "response_method='predict'" in repr(scorer)  # no public attribute tells
    required = [each for each in inspect.signature(scorer).parameters.values() if each.default is each.empty]
    return len(required) == 3  # scorer(estimator, X, y)
