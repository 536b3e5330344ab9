"""Each row's loss, written without fastboost, so that a comparison can have a standard error."""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

QUANTILE = 0.8
QUERY_SIZE = 10


def log_loss(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return -np.log(probabilities[np.arange(len(y)), y].clip(1e-15))


def ndcg_shortfall(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return 1 - NDCG for each query. Rows with equal scores share their gains."""
    gains, scores = 2.0 ** y.reshape(-1, QUERY_SIZE) - 1, scores.reshape(-1, QUERY_SIZE)
    is_tied = scores[:, :, None] == scores[:, None, :]
    shared = (is_tied * gains[:, None, :]).sum(2) / is_tied.sum(2)
    discounts = 1 / np.log2(2 + np.arange(QUERY_SIZE))
    reached = np.take_along_axis(shared, np.argsort(-scores), axis=1) @ discounts
    return 1 - reached / (-np.sort(-gains) @ discounts)


# Each is on the scale of the loss's default metric, apart from what `as_mean_loss` converts.
ROW_LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "squared_error": lambda y, mean: (y - mean) ** 2,
    "absolute_error": lambda y, median: np.abs(y - median),
    "mape": lambda y, typical: np.abs(1 - typical / y),  # The trials' targets for it are above 1.
    "quantile": lambda y, level: (y - level) * (QUANTILE - (y < level)),
    "poisson": lambda y, mean: 2 * (xlogy(y, y / mean) - y + mean),
    "gamma": lambda y, mean: 2 * (np.log(mean / y) + y / mean - 1),
    "tweedie": lambda y, mean: 4 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean),  # The power is 1.5.
    "log_loss": log_loss,
    "ordinal": log_loss,
    "lambdarank": ndcg_shortfall,
    "pairwise": ndcg_shortfall,
}


def as_mean_loss(loss: str, score: float) -> float:
    """Convert a `validation_score_`, which may be an RMSE or an NDCG, to a mean of `ROW_LOSSES[loss]`."""
    if loss == "squared_error":
        return score**2
    return 1 - score if ROW_LOSSES[loss] is ndcg_shortfall else score
