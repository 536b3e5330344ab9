"""The rivals' metrics, as functions of a target and of predictions on its scale: (outputs, rows)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from fastboost import links
from fastboost.data.target import Queries, Target
from fastboost.metrics import scores

Score = Callable[[Target, np.ndarray], float]
TINY = 1e-15  # A probability is kept this far from 0 and 1.


class Metric(NamedTuple):
    """A metric under the name that the rival reports."""

    name: str
    score: Score
    is_higher_better: bool = False


def mean_of(loss: Callable[[np.ndarray, np.ndarray], np.ndarray], power: float = 1) -> Score:
    """Return the weighted mean of `loss(labels, predictions)`, raised to `power`."""

    def score(target: Target, predicted: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            losses = np.atleast_2d(loss(target.y, predicted))
            return float(np.average(losses, 1, target.rows.weights).mean() ** power)

    return score


def _of_true_class(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    if len(predicted) < 2 or not 0 <= y.min() <= y.max() < len(predicted):
        raise ValueError("a multiclass metric needs a multiclass objective, and labels from 0 to num_class - 1")
    return np.take_along_axis(predicted, y.astype(np.intp), 0)


squared_error, rmse = (mean_of(lambda y, p: (y - p) ** 2, power) for power in (1, 0.5))
absolute_error = mean_of(lambda y, p: np.abs(y - p))
log_loss = mean_of(lambda y, p: -y * np.log(p.clip(TINY)) - (1 - y) * np.log((1 - p).clip(TINY)))
class_log_loss = mean_of(lambda y, p: -np.log(_of_true_class(y, p).clip(TINY)))
gamma_deviance = mean_of(lambda y, p: 2 * (np.log(p / y) + y / p - 1))
gamma_likelihood = mean_of(lambda y, p: y / p + np.log(p))
poisson_likelihood = mean_of(lambda y, p: p - y * np.log(p.clip(TINY)) + special.gammaln(y + 1))


def error(threshold: float = 0.5) -> Score:
    """Return the share of rows on the wrong side of `threshold`."""
    return mean_of(lambda y, p: np.abs((p > threshold) - y))


def class_error(n_best: int = 1) -> Score:
    """Return the share of rows whose class is not among the `n_best`. A tie counts against it."""
    return mean_of(lambda y, p: (p >= _of_true_class(y, p)).sum(axis=0) > n_best)


def pinball(levels: float | list[float]) -> Score:
    """Return the quantile loss at one level, or at one for each output."""
    return mean_of(lambda y, p: (np.reshape(levels, (-1, 1)) - (y < p)) * (y - p))


def tweedie_likelihood(power: float) -> Score:
    """Return Tweedie's negative log likelihood, without its constant."""
    return mean_of(lambda y, p: p ** (2 - power) / (2 - power) - y * p ** (1 - power) / (1 - power))


def area(of_curve: Callable[..., float], if_one_class: float) -> Score:
    """Return `scores.auc` or the like. Each of several classes stands against the rest, and counts by its weight."""

    def score(target: Target, predicted: np.ndarray) -> float:
        is_multiclass = len(target.y) < len(predicted)
        y = 1.0 * (target.y == np.arange(len(predicted))[:, None] if is_multiclass else target.y > 0)
        if not np.all(((shares := target.means(y)) > 0) & (shares < 1)):
            return if_one_class
        pairs = zip(y[:, None], predicted[:, None], strict=True)
        areas = [of_curve(replace(target, y=labels), own, links.LABELS) for labels, own in pairs]
        return float(np.average(areas, weights=shares if is_multiclass else None))

    return score


def by_rank(of_queries: Callable[..., float], depth: int, regraded: Callable[[Target], Target] | None = None) -> Score:
    """Return `scores.ndcg` or the like. Ties go to the earlier row, and a table without queries is one query."""

    def score(target: Target, predicted: np.ndarray) -> float:
        target = target if target.queries else replace(target, queries=Queries.of(np.zeros(target.rows.count)))
        untied = np.empty(predicted.shape)
        untied[0, np.argsort(-predicted[0], kind="stable")] = -np.arange(predicted.shape[1])
        return of_queries(regraded(target) if regraded else target, untied, links.IDENTITY, depth)

    return score


ndcg, mean_average_precision = partial(by_rank, scores.ndcg), partial(by_rank, scores.mean_average_precision)
