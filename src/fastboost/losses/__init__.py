"""The loss functions. Give the option `loss` a name, or one of these objects if the loss has a parameter to set."""

from fastboost.losses.base import Loss
from fastboost.losses.classification import CrossEntropy, LogLoss
from fastboost.losses.gaussian import Gaussian
from fastboost.losses.ordinal import Ordinal
from fastboost.losses.ranking import LambdaRank, Pairwise
from fastboost.losses.regression import Gamma, Poisson, SquaredError, Tweedie
from fastboost.losses.robust import AbsoluteError, AbsolutePercentageError, Huber, Quantile
from fastboost.losses.survival import AcceleratedFailureTime, Cox

# The option `loss` knows each of these by its `name`. The first loss of a task is that task's default.
__all__ = [
    "Loss",
    "SquaredError",
    "AbsoluteError",
    "Huber",
    "Quantile",
    "Poisson",
    "Gamma",
    "Tweedie",
    "Gaussian",
    "CrossEntropy",
    "AbsolutePercentageError",
    "LogLoss",
    "Ordinal",
    "LambdaRank",
    "Pairwise",
    "Cox",
    "AcceleratedFailureTime",
]
