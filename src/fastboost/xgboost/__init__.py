"""XGBoost's Python interface on fastboost's engine: `import fastboost.xgboost as xgb`. It needs no XGBoost."""

from fastboost.xgboost import callback
from fastboost.xgboost.core import Booster, DMatrix, QuantileDMatrix, config_context, set_config
from fastboost.xgboost.plotting import plot_importance
from fastboost.xgboost.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor
from fastboost.xgboost.training import cv, train

__version__ = "3.2.0"  # Scripts ask this to learn which interface they have.
__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "config_context",
    "cv",
    "plot_importance",
    "set_config",
    "train",
]
