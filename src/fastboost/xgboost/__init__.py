"""XGBoost's Python interface on fastboost's engine: `import fastboost.xgboost as xgb`. It needs no XGBoost."""

from fastboost.xgboost import callback
from fastboost.xgboost.core import Booster, DMatrix, QuantileDMatrix
from fastboost.xgboost.plotting import plot_importance
from fastboost.xgboost.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor
from fastboost.xgboost.training import cv, train

__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "cv",
    "plot_importance",
    "train",
]
