"""What a fit is judged by: the options `eval_metric` and `threshold`, read into `Metric`s and a `Tuning`.

`scorers.py` is imported only where it is needed, because it imports scikit-learn and serving a model must not.
"""

import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboost import links
from fastboost._core.options import Task
from fastboost._core.rules import is_auto, is_sequence
from fastboost.data.target import Target
from fastboost.links import Link, by_row
from fastboost.losses import Gamma, LogLoss, Loss, Ordinal, Pairwise, Poisson, SquaredError, Tweedie
from fastboost.metrics import scores

Scorer = str | Callable[..., float]  # a scikit-learn scorer, or the name of one

_SCORES: dict[Task, dict[str, Callable[..., float]]] = {
    "regression": {"rmse": scores.rmse, "mae": scores.mae, "mape": scores.mape, "rmsle": scores.rmsle},
    "classification": {"auc": scores.auc, "average_precision": scores.average_precision, "accuracy": scores.accuracy},
    "survival": {"concordance": scores.concordance},
    "ranking": {"ndcg": partial(scores.ndcg, depth=2**31 - 1), "mrr": scores.reciprocal_rank},
}
_ON_REQUEST = ("mape", "rmsle", "mrr", "map@10")  # These suit only some targets.
_BY_DEPTH = {"ndcg": scores.ndcg, "map": scores.mean_average_precision}
_LOSSES_BY_LINK: dict[Link, tuple[type[Loss], ...]] = {
    links.EXP: (Poisson, Gamma, Tweedie),
    links.LOGISTIC: (LogLoss,),
    links.SOFTMAX: (LogLoss,),
}


@dataclass(frozen=True)
class Metric:
    """An evaluation metric, whose `score(target, raw)` measures how well raw scores, (outputs, rows), fit a target.

    `is_function` says that it calls a user's function or a scikit-learn scorer, which is then kept as `scorer`.
    `score_many`, if there is one, computes `scores` faster.
    """

    name: str
    score: Callable[[Target, np.ndarray], float]
    higher_is_better: bool = False
    is_function: bool = False
    score_many: Callable[[Target, np.ndarray], np.ndarray] | None = None
    scorer: Scorer | None = None
    is_direction_stated: bool = True  # A function or a scorer object states it by its attribute `higher_is_better`.

    def scores(self, target: Target, stack: np.ndarray) -> list[float]:
        """Return the metric for each set of raw scores in `stack`, (sets, outputs, rows)."""
        if self.score_many:
            return self.score_many(target, stack).tolist()
        return [self.score(target, raw) for raw in stack]

    def forgiving(self) -> "Metric":
        """Return a metric that gives the worst score where a user's function fails, for learners that are optional.

        A ridge regression may predict below 0, for instance, which a logarithmic error refuses.
        """

        def score(target: Target, raw: np.ndarray) -> float:
            with suppress(ValueError), np.errstate(all="ignore"):
                if not math.isnan(value := self.score(target, raw)):
                    return value
            return self.as_loss(math.inf)

        return replace(self, score=score) if self.is_function else self

    def as_loss(self, value: float) -> float:
        """Return the metric's `value`, negated if higher is better, so that lower is always better."""
        return -value if self.higher_is_better else value


@dataclass(frozen=True)
class Tuning:
    """Whether and how a binary classifier's decision threshold is tuned.

    The threshold is tuned for `scorer`, or stays fixed if that is None. `is_asked` says that the user set `threshold`
    to that scorer, so a fit that holds out no rows must refuse. `stops_on_loss` says that the first metric depends on
    the threshold, so the loss must judge the rounds in its place.
    """

    scorer: Scorer | None = None
    is_asked: bool = False
    stops_on_loss: bool = False


def find_metrics(wanted: Any, task: Task, loss: Loss, link: Link, classes: np.ndarray | None = None) -> list[Metric]:
    """Return the metrics that the option `eval_metric` asks for, or else the loss's default."""

    def find(item: Any) -> Metric:
        from fastboost.metrics.scorers import is_scorer, run_scorer, scorer_name

        is_name = isinstance(item, str)
        # A built-in metric gives the same value as a scorer of the same name, and is faster.
        if (is_name and item in _SCORES[task]) or not is_scorer(item):
            return _named(item, task, loss, link) if is_name else _wrapped(item, link)
        if task == "survival":
            raise ValueError(f'eval_metric {item!r} knows nothing of censoring: use "concordance", or a callable')
        score = partial(run_scorer, item, link, classes)
        is_stated = is_name or hasattr(item, "higher_is_better")
        return Metric(scorer_name(item), score, True, is_function=True, scorer=item, is_direction_stated=is_stated)

    items = list(wanted) if is_sequence(wanted) else [] if wanted is None else [wanted]
    found = list(map(find, items))
    if len({metric.name for metric in found}) < len(found):
        raise ValueError(f"eval_metric has two of the same name: {[metric.name for metric in found]}")
    return found or [_named(loss.metric, task, loss, link)]


def read_tuning(threshold: Any, metric: Metric, link: Link, *, is_automatic: bool) -> Tuning:
    """Validate the option `threshold`, for a fit whose first metric is `metric`, and return what is to be tuned."""
    if link.threshold is None:
        if not is_auto(threshold):
            raise ValueError("threshold applies to a classifier of two classes alone: remove it")
        return Tuning()
    is_tuned = not is_auto(threshold) and not isinstance(threshold, float)
    if not is_tuned and metric.scorer is None:
        return Tuning()
    from fastboost.metrics.scorers import takes_labels

    needs_labels = metric.scorer is not None and takes_labels(metric.scorer)
    if is_auto(threshold) and is_automatic and needs_labels:
        return Tuning(metric.scorer, stops_on_loss=True)
    if not is_tuned:
        return Tuning(stops_on_loss=is_automatic and needs_labels)
    if not takes_labels(threshold):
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


def function_name(function: object) -> str:
    """Return the name of a function, of the function inside a `functools.partial`, or else of the object's class."""
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def built_in_metrics(task: Task, loss: Loss, link: Link) -> list[Metric]:
    """Return the built-in metrics that say something of any model of `task` with this `loss` and `link`."""
    names = [name for name in _known_names(task, loss, link) if name not in _ON_REQUEST or name == loss.metric]
    return [_named(name, task, loss, link) for name in names]


def _losses(task: Task, loss: Loss, link: Link) -> dict[str, Loss]:
    """Return the losses that can serve as metrics, by name."""
    kinds = (Pairwise,) if task == "ranking" else _LOSSES_BY_LINK.get(link, ())
    others: dict[str, Loss] = {kind.name: kind() for kind in kinds}
    if isinstance(loss, Ordinal):
        others[LogLoss.name] = loss
    return others | {loss.name: loss, "loss": loss}


def _known_names(task: Task, loss: Loss, link: Link) -> list[str]:
    names = [*_SCORES[task], *(["ndcg@10", "map@10"] if task == "ranking" else []), *_losses(task, loss, link)]
    return list(dict.fromkeys(names))


def _named(name: str, task: Task, loss: Loss, link: Link) -> Metric:
    """Return the built-in metric called `name`, which may be the name of a loss, or raise `ValueError`."""
    if name == "rmse" and isinstance(loss, SquaredError):

        def score_many(target: Target, stack: np.ndarray) -> np.ndarray:
            by_output = [np.sqrt(2 * each) for each in loss.output_means(target, stack)] or [np.zeros(len(stack))]
            return sum(by_output[1:], by_output[0]) / len(by_output)

        return Metric(name, partial(scores.rmse, link=link), score_many=score_many)
    if name in _SCORES[task]:
        return Metric(name, partial(_SCORES[task][name], link=link), higher_is_better=task != "regression")
    if task == "ranking" and (top := re.fullmatch(r"(ndcg|map)@([1-9][0-9]{0,8})", name)):
        return Metric(name, partial(_BY_DEPTH[top[1]], link=link, depth=int(top[2])), higher_is_better=True)
    if name not in (losses := _losses(task, loss, link)):
        known = ", ".join(map(repr, _known_names(task, loss, link)))
        raise ValueError(f"eval_metric here must be {known}, a scorer or a callable; got {name!r}")
    own, factor = losses[name], 1 if name == "loss" else losses[name].metric_factor
    return Metric(name, lambda *pair: factor * own.mean(*pair), score_many=lambda *pair: factor * own.means(*pair))


def _wrapped(function: Callable[..., float], link: Link) -> Metric:
    """Return a metric that calls a user's `function(y, predictions)` on the rows of all workers."""
    name, takes_queries = function_name(function), False
    with suppress(ValueError):  # Some built-in functions have no signature.
        takes_queries = "qid" in inspect.signature(function).parameters

    def score(target: Target, raw: np.ndarray) -> float:
        join, weights = target.rows.layout.join, target.rows.weights
        predicted = link.predict(raw.copy())
        extra = {} if weights is None else {"sample_weight": join(weights)}
        if takes_queries and target.queries:  # A query is known by the number of its first row.
            firsts = target.rows.layout.numbers[target.queries.order[target.queries.starts[:-1]]]
            extra["qid"] = np.unique(join(firsts[target.queries.of_row]), return_inverse=True)[1]
        try:
            return float(function(join(by_row(target.y_with_nan.copy())), join(predicted), **extra))
        except (TypeError, ValueError) as error:
            error.add_note(
                f"eval_metric {name!r} must return one number from y, the predictions (a classifier's probabilities), "
                "and sample_weight= if rows have weights"
            )
            raise

    is_higher = getattr(function, "higher_is_better", name.endswith("_score"))
    return Metric(name, score, is_higher, is_function=True, is_direction_stated=hasattr(function, "higher_is_better"))
