"""The formulas of the metrics that are not losses. Each takes a target and raw scores, (outputs, rows)."""

import math
from collections.abc import Callable
from statistics import fmean

import numpy as np

from fastboost.data.target import Target
from fastboost.links import Link
from fastboost.links.base import portable_log
from fastboost.losses.ranking import MAX_NDCG_GRADE, Ranking, are_grades
from fastboost.losses.survival import Timeline


def rmse(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the weighted root mean squared error of the predictions `link.predict(raw)`, averaged over outputs."""
    return fmean(map(math.sqrt, _output_means(target, _errors(target, raw, link) ** 2)))


def mae(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the weighted mean absolute error of the predictions `link.predict(raw)`, averaged over outputs."""
    return fmean(_output_means(target, np.abs(_errors(target, raw, link))))


def mape(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the weighted mean of each absolute error over the size of its target, as scikit-learn does."""
    sizes = np.maximum(np.abs(target.y), np.finfo(float).eps)
    return fmean(_output_means(target, np.abs(_errors(target, raw, link)) / sizes))


def rmsle(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the root mean squared error of log(1 + value). A prediction below both 0 and `y` counts as the less."""
    y = target.y * target.rows.has_weight
    if target.rows.count_where(np.any(y <= -1, axis=0)):
        raise ValueError('eval_metric="rmsle" needs y to be above -1: use another metric')
    predicted = np.atleast_2d(link.predict(raw).T).clip(np.minimum(y, 0))
    return fmean(map(math.sqrt, _output_means(target, portable_log((1 + predicted) / (1 + y)) ** 2)))


def accuracy(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the share of rows whose predicted class is the true one, or whose known labels are all right."""
    if link.is_multilabel:
        is_right, rows = (raw > 0) == target.y, target.rows
        if target.known is not None:  # A row without any known label does not count.
            is_right |= ~target.known
            rows = rows.scaled(target.known.max(axis=0))
        return rows.mean(is_right.all(axis=0).astype(np.float64))
    predicted = link.decide(raw, np.arange(target.n_classes))
    return target.rows.mean((predicted == target.y[0]).astype(np.float64))


def auc(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the area under the ROC curve; for several classes or labels, the macro average of one against the rest."""
    return _mean_area("auc", _roc_area, target, raw, link)


def average_precision(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the average precision; for several classes or labels, the macro average of one against the rest."""
    return _mean_area("average_precision", _precision_area, target, raw, link)


def concordance(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return Harrell's C-index: the share of comparable pairs in which the earlier event has the higher risk."""
    return Timeline.of(target).concordance(raw[0])


def ndcg(target: Target, raw: np.ndarray, link: Link, depth: int) -> float:
    """Return the weighted mean over queries of the NDCG in the top `depth` ranks."""
    if not are_grades(target):
        raise ValueError(
            f'NDCG needs y to be grades from 0 to {MAX_NDCG_GRADE}: mend it, or set eval_metric="pairwise"'
        )
    return target.query_rows.mean(Ranking.of(target).ndcg(raw[0], depth))


def mean_average_precision(target: Target, raw: np.ndarray, link: Link, depth: int) -> float:
    """Return the weighted mean over queries of the average precision in the top `depth` ranks.

    A row is relevant if its `y` is above 0. A query without such a row counts as 1.
    """
    queries, ranks, n_hits, n_relevant = _hits(target, raw)
    sums = np.bincount(queries, n_hits / ranks * (ranks <= depth), len(n_relevant))
    return target.query_rows.mean(np.where(n_relevant, sums / n_relevant.clip(1, depth), 1))


def reciprocal_rank(target: Target, raw: np.ndarray, link: Link) -> float:
    """Return the weighted mean over queries of 1 over the rank of the first relevant row; 1 if a query has none."""
    queries, ranks, n_hits, n_relevant = _hits(target, raw)
    return target.query_rows.mean(np.bincount(queries, (n_hits == 1) / ranks, len(n_relevant)) + (n_relevant == 0))


def _hits(target: Target, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each relevant row's query, its rank and its rank among the relevant, and each query's number of those.

    Among equal scores the relevant rows come last, so that their order in the table earns nothing.
    """
    assert target.queries is not None
    of_row, starts, is_relevant = target.queries.of_row, target.queries.starts, target.y[0] > 0
    places = np.flatnonzero(is_relevant[np.lexsort((is_relevant, -raw[0], of_row))])
    queries = starts.searchsorted(places, "right") - 1
    n_relevant = np.bincount(queries, minlength=len(starts) - 1)
    n_hits = np.arange(1, len(places) + 1) - (n_relevant.cumsum() - n_relevant)[queries]
    return queries, places - starts[queries] + 1, n_hits, n_relevant


def _output_means(target: Target, values: np.ndarray) -> list[float]:
    """Return the mean of each output's `values`, (outputs, rows), leaving out those with no known target."""
    counted = [(target.rows_of(output), each) for output, each in enumerate(values)]
    return [rows.mean(each) for rows, each in counted if rows.total_weight] or [0.0]


def _errors(target: Target, raw: np.ndarray, link: Link) -> np.ndarray:
    """Return the predictions less `y`, as (outputs, rows)."""
    return np.ascontiguousarray(np.atleast_2d(link.predict(raw).T) - target.y)


def _mean_area(
    name: str, area: Callable[[np.ndarray, np.ndarray], float], target: Target, raw: np.ndarray, link: Link
) -> float:
    """Return the mean of `area` over the classes or labels that have both positive and negative rows.

    `area` computes the area under a curve from the weights of the positive and of the negative rows at each distinct
    score, ascending. `name` is the metric's name, for the error message.
    """
    join, weights = target.rows.comm.join, target.rows.integer_weights
    weights = join(np.ones(target.rows.count, np.int64) if weights is None else weights)
    if link.is_multilabel or target.n_classes == 2 and len(raw) == 1:
        positives, scores = target.y == 1, raw
    else:
        positives, scores = target.y == np.arange(target.n_classes)[:, None], link.predict(raw).T
    tallies = []
    for output, (score, own) in enumerate(zip(scores, positives, strict=True)):
        counted = weights if target.known is None else weights * join(target.known[output])
        tallies.append(_tally(join(score), join(own) * counted, counted))
    if areas := [area(positive, negative) for positive, negative in tallies if positive.any() and negative.any()]:
        return math.fsum(areas) / len(areas)
    raise ValueError(f'eval_metric="{name}" needs two classes in the rows that it scores: use another metric')


def _tally(scores: np.ndarray, positives: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the total weight of the positive rows, and of the negative rows, at each distinct score, ascending.

    `positives` is a row's weight if the row is positive, and else 0.
    """
    order = scores.argsort()
    ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    return np.add.reduceat(positives[order], ties), np.add.reduceat((weights - positives)[order], ties)


def _roc_area(positives: np.ndarray, negatives: np.ndarray) -> float:
    concordant = float(np.cumsum(positives * (np.cumsum(negatives) - negatives / 2))[-1])  # A tie counts as half.
    return concordant / (float(positives.sum()) * float(negatives.sum()))


def _precision_area(positives: np.ndarray, negatives: np.ndarray) -> float:
    precisions = np.cumsum(positives[::-1]) / np.maximum(np.cumsum((positives + negatives)[::-1]), 1)
    return float(np.cumsum(positives[::-1] * precisions)[-1]) / float(positives.sum())
