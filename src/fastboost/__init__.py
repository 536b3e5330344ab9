"""Gradient-boosted trees: fast, accurate untuned, and the same model on any number of threads or workers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastboost import losses, plot, warnings
from fastboost._kernels import CPU_LEVEL
from fastboost.boosting.callbacks import Checkpoint, Progress
from fastboost.data.dataset import Dataset
from fastboost.explain.interactions import shap_interaction_values
from fastboost.explain.shap import Explanation, shap_values
from fastboost.explain.tables import tree_table
from fastboost.interop.c.export import to_c
from fastboost.interop.onnx.export import to_onnx
from fastboost.interop.rivals.catboost import from_catboost
from fastboost.interop.rivals.lightgbm import from_lightgbm
from fastboost.interop.rivals.lightgbm_export import to_lightgbm
from fastboost.interop.rivals.xgboost import from_xgboost
from fastboost.interop.rivals.xgboost_export import to_xgboost
from fastboost.losses import Loss
from fastboost.model.model import Model, load
from fastboost.model.storage.file import ModelFileError
from fastboost.review.drift import drift
from fastboost.review.importances import importances
from fastboost.review.report import Report, report
from fastboost.warnings import FastBoostWarning

if TYPE_CHECKING:
    from fastboost.estimators.boosters import FastBoostClassifier, FastBoostRanker, FastBoostRegressor
    from fastboost.estimators.linear import GradientDescentRegressor
    from fastboost.estimators.survival import FastBoostSurvival

__version__ = "0.4.0"

# Imported on first use, because scikit-learn takes over a second and serving a model has no need of it.
_LAZY = {
    "FastBoostClassifier": "estimators.boosters",
    "FastBoostRanker": "estimators.boosters",
    "FastBoostRegressor": "estimators.boosters",
    "FastBoostSurvival": "estimators.survival",
    "GradientDescentRegressor": "estimators.linear",
}

__all__ = [
    "CPU_LEVEL",
    "Checkpoint",
    "Dataset",
    "Explanation",
    "FastBoostClassifier",
    "FastBoostRanker",
    "FastBoostRegressor",
    "FastBoostSurvival",
    "FastBoostWarning",
    "GradientDescentRegressor",
    "Loss",
    "Model",
    "ModelFileError",
    "Progress",
    "Report",
    "drift",
    "from_catboost",
    "from_lightgbm",
    "from_xgboost",
    "importances",
    "load",
    "losses",
    "plot",
    "report",
    "shap_interaction_values",
    "shap_values",
    "to_c",
    "to_lightgbm",
    "to_onnx",
    "to_xgboost",
    "tree_table",
    "warnings",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fastboost' has no attribute {name!r}")
    return getattr(import_module(f"fastboost.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
