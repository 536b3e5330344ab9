"""`Metric`, and the parsing of the option `eval_metric`."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboost import links
from fastboost._core.rules import is_sequence
from fastboost.data.target import Target
from fastboost.links import Link, by_row
from fastboost.losses import Gamma, LogLoss, Loss, Ordinal, Pairwise, Poisson, Tweedie
from fastboost.losses.objective import Objective
from fastboost.losses.regression import SquaredError
from fastboost.metrics import scores

Score = Callable[[Target, np.ndarray], float]

_SCORES: dict[str, dict[str, Callable[..., float]]] = {
    "regression": {"rmse": scores.rmse, "mae": scores.mae},
    "classification": {"auc": scores.auc, "average_precision": scores.average_precision, "accuracy": scores.accuracy},
    "survival": {"concordance": scores.concordance},
    "ranking": {"ndcg": partial(scores.ndcg, depth=2**31 - 1)},
}
_LOSSES_BY_LINK: dict[Link, tuple[type[Loss], ...]] = {
    links.EXP: (Poisson, Gamma, Tweedie),
    links.LOGISTIC: (LogLoss,),
    links.SOFTMAX: (LogLoss,),
}


@dataclass(frozen=True)
class Metric:
    """An evaluation metric, whose `score(target, raw)` measures how well raw scores, (outputs, rows), fit a target."""

    name: str
    score: Score
    higher_is_better: bool = False
    is_function: bool = False  # it wraps a user's callable or a scikit-learn scorer
    score_many: Callable[[Target, np.ndarray], np.ndarray] | None = None  # a faster implementation of `scores`
    scorer: Any = None  # the scikit-learn scorer that it wraps, or that scorer's name

    def scores(self, target: Target, stack: np.ndarray) -> list[float]:
        """Return the metric for each set of raw scores in `stack`, (sets, outputs, rows)."""
        return (
            self.score_many(target, stack).tolist() if self.score_many else [self.score(target, raw) for raw in stack]
        )

    def forgiving(self) -> "Metric":
        """Return the metric for a learner that a fit can do without. Where a user's function fails, it scores worst.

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


def find_metrics(
    wanted: Any, task: str, loss: Objective, link: Link, classes: np.ndarray | None = None
) -> list[Metric]:
    """Return the metrics for `wanted`, the option `eval_metric`. If that is None or empty, use the loss's default.

    `task` is "regression", "classification", "survival" or "ranking". `classes` holds a classifier's labels.
    """

    def find(item: Any) -> Metric:
        if _is_scorer(item, task):
            return _from_scorer(item, task, link, classes)
        return _named(item, task, loss, link) if isinstance(item, str) else _wrapped(item, link)

    items = list(wanted) if is_sequence(wanted) else [] if wanted is None else [wanted]
    found = list(map(find, items))
    if len({metric.name for metric in found}) < len(found):
        raise ValueError(f"eval_metric has two of the same name: {[metric.name for metric in found]}")
    return found or [_named(loss.metric, task, loss, link)]


def built_in_metrics(task: str, loss: Objective, link: Link) -> list[Metric]:
    """Return every built-in metric that suits a model of `task` with this `loss` and `link`."""
    return [_named(name, task, loss, link) for name in _known_names(task, loss, link)]


def _losses(task: str, loss: Objective, link: Link) -> dict[str, Objective]:
    """Return the losses that can serve as metrics, by name."""
    kinds = (Pairwise,) if task == "ranking" else _LOSSES_BY_LINK.get(link, ())
    others: dict[str, Objective] = {kind.name: kind() for kind in kinds}
    if isinstance(loss, Ordinal):
        others[LogLoss.name] = loss
    return others | {loss.name: loss, "loss": loss}


def _known_names(task: str, loss: Objective, link: Link) -> list[str]:
    return [*_SCORES[task], *(["ndcg@10"] if task == "ranking" else []), *_losses(task, loss, link)]


def _named(name: str, task: str, loss: Objective, link: Link) -> Metric:
    """Return the built-in metric called `name`, which may be the name of a loss, or raise `ValueError`.

    `task` is "regression", "classification", "survival" or "ranking". `loss` and `link` are the model's.
    """
    if name == "rmse" and isinstance(loss, SquaredError):
        return Metric(name, partial(scores.rmse, link=link), score_many=lambda *pair: np.sqrt(2 * loss.means(*pair)))
    if name in _SCORES[task]:
        return Metric(name, partial(_SCORES[task][name], link=link), higher_is_better=task != "regression")
    if task == "ranking" and (depth := re.fullmatch(r"ndcg@([1-9][0-9]{0,8})", name)):
        return Metric(name, partial(scores.ndcg, link=link, depth=int(depth[1])), higher_is_better=True)
    if name not in (losses := _losses(task, loss, link)):
        known = _known_names(task, loss, link)
        raise ValueError(
            f"eval_metric here must be {', '.join(map(repr, known))}, a scorer or a callable; got {name!r}"
        )
    factor = 2 if link == links.EXP and name != "loss" else 1  # the losses are half of scikit-learn's deviances
    return Metric(
        name,
        lambda target, raw: factor * losses[name].mean(target, raw),
        score_many=lambda *pair: factor * losses[name].means(*pair),
    )


def _is_scorer(item: Any, task: str) -> bool:
    """Return whether `item` is a scikit-learn scorer, or a scorer's name that no built-in metric of `task` has."""
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(item, str):  # a built-in metric of the same name gives the same value, and is faster
        return item not in _SCORES[task] and item in get_scorer_names()
    return isinstance(item, type(get_scorer("r2")))


def _from_scorer(item: Any, task: str, link: Link, classes: np.ndarray | None) -> Metric:

    from fastboost.metrics.scorers import run_scorer

    if task == "survival":
        raise ValueError(f'eval_metric {item!r} knows nothing of censoring: use "concordance", or a callable')
    # A scorer object is named after its function, which its repr shows: "make_scorer(f1_score, ...)".
    name = item if isinstance(item, str) else re.split(r"[(,)]", repr(item))[1]
    name = f"neg_{name}" if "greater_is_better=False" in repr(item) else name
    score = partial(run_scorer, item, link, classes)
    return Metric(name, score, higher_is_better=True, is_function=True, scorer=item)


def _wrapped(function: Callable[..., float], link: Link) -> Metric:
    """Return a metric that calls a user's `function(y, predictions)` on the rows of all workers."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)

    def score(target: Target, raw: np.ndarray) -> float:
        join, weights = target.rows.layout.join, target.rows.weights
        predicted = link.predict(raw.copy())
        extra = {} if weights is None else {"sample_weight": join(weights)}
        try:
            return float(function(join(by_row(target.y_with_nan.copy())), join(predicted), **extra))
        except (TypeError, ValueError) as error:
            error.add_note(
                f"eval_metric {name!r} must return one number from y, the predictions (a classifier's probabilities), "
                "and sample_weight= if rows have weights"
            )
            raise

    return Metric(name, score, getattr(function, "higher_is_better", name.endswith("_score")), is_function=True)
