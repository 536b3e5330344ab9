"""The losses. Pass one by name, or as an object to set its parameter."""

from fastboost.losses.base import Loss
from fastboost.losses.classification import LogLoss
from fastboost.losses.ranking import LambdaRank, Pairwise
from fastboost.losses.regression import Gamma, Poisson, SquaredError, Tweedie
from fastboost.losses.robust import AbsoluteError, Huber, Quantile

__all__ = [
    "AbsoluteError",
    "Gamma",
    "Huber",
    "LambdaRank",
    "LogLoss",
    "Loss",
    "Pairwise",
    "Poisson",
    "Quantile",
    "SquaredError",
    "Tweedie",
]
