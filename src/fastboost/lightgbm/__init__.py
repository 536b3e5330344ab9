"""LightGBM's Python interface on fastboost's engine: `import fastboost.lightgbm as lgb`. It needs no LightGBM."""

from fastboost.lightgbm import callback
from fastboost.lightgbm.basic import Booster, Dataset, LightGBMError
from fastboost.lightgbm.callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from fastboost.lightgbm.engine import CVBooster, cv, train
from fastboost.lightgbm.plotting import plot_importance, plot_metric
from fastboost.lightgbm.sklearn import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor

__version__ = "4.6.0"  # Scripts ask this to learn which interface they have.
__all__ = [
    "Booster",
    "CVBooster",
    "Dataset",
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
    "LightGBMError",
    "callback",
    "cv",
    "early_stopping",
    "log_evaluation",
    "plot_importance",
    "plot_metric",
    "record_evaluation",
    "reset_parameter",
    "train",
]
