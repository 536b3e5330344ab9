"""The metrics that are not a loss. Each takes a target and raw scores, (outputs, rows)."""

import math

import numpy as np

from fastboost._core.links import LINKS
from fastboost.data.target import Target
from fastboost.losses.ranking import MAX_NDCG_GRADE, Ranking, are_grades


def rmse(target: Target, raw: np.ndarray, link: str) -> float:
    """Return the root of the mean squared error."""
    return math.sqrt(math.fsum(target.rows.mean(error * error) for error in _errors(target, raw, link)) / len(raw))


def mae(target: Target, raw: np.ndarray, link: str) -> float:
    """Return the mean absolute error."""
    return math.fsum(target.rows.mean(np.abs(error)) for error in _errors(target, raw, link)) / len(raw)


def accuracy(target: Target, raw: np.ndarray, link: str) -> float:
    """Return the share of rows whose likeliest class is the true one."""
    predicted = raw[0] > 0 if len(raw) == 1 else raw.argmax(axis=0)
    return target.rows.mean((predicted == target.y[0]).astype(np.float64))


def auc(target: Target, raw: np.ndarray, link: str) -> float:
    """Return the area under the ROC curve; for many classes, the mean of each one's against the rest."""
    join, weights = target.rows.comm.join, target.rows.integer_weights
    y, weights = join(target.y[0]), join(np.ones(target.rows.count, np.int64) if weights is None else weights)
    scores = {1: raw[0]} if len(raw) == 1 else dict(enumerate(LINKS[link](raw).T))
    areas = [_area(join(score), np.where(y == label, weights, 0), weights) for label, score in scores.items()]
    if all(area is None for area in areas):
        raise ValueError('eval_metric="auc" needs two classes in the rows that it scores: use another metric')
    return math.fsum(area for area in areas if area is not None) / sum(area is not None for area in areas)


def ndcg(target: Target, raw: np.ndarray, link: str, depth: int) -> float:
    """Return the mean over queries of the normalised discounted gain, down to that rank."""
    if not are_grades(target):
        raise ValueError(
            f'NDCG needs y to be grades from 0 to {MAX_NDCG_GRADE}: mend it, or set eval_metric="pairwise"'
        )
    return target.query_rows.mean(Ranking.of(target).ndcg(raw[0], depth))


def _errors(target: Target, raw: np.ndarray, link: str) -> np.ndarray:
    return np.ascontiguousarray(np.atleast_2d(LINKS[link](raw).T) - target.y)


def _area(scores: np.ndarray, positives: np.ndarray, weights: np.ndarray) -> float | None:
    order = scores.argsort()
    ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    hits, misses = np.add.reduceat(positives[order], ties), np.add.reduceat((weights - positives)[order], ties)
    pairs = float(hits.sum()) * float(misses.sum())
    return float(np.cumsum(hits * (np.cumsum(misses) - misses / 2))[-1]) / pairs if pairs else None
