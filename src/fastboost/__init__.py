"""Gradient-boosted trees: fast, accurate untuned, and the same model on any number of threads or workers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastboost import losses, plot
from fastboost._kernels import CPU_LEVEL
from fastboost.boosting.callbacks import Checkpoint, Progress
from fastboost.data.dataset import Dataset
from fastboost.explain.shap import Explanation, shap_values
from fastboost.explain.tables import importances, tree_table
from fastboost.interop.lightgbm import from_lightgbm
from fastboost.interop.onnx import to_onnx
from fastboost.interop.xgboost import from_xgboost
from fastboost.losses import Loss
from fastboost.model.file import ModelFileError
from fastboost.model.model import Model, load

if TYPE_CHECKING:
    from fastboost.estimators.boosters import FastBoostClassifier, FastBoostRanker, FastBoostRegressor
    from fastboost.estimators.linear import GradientDescentRegressor

__version__ = "0.1.0"

# Imported on first use, because scikit-learn takes over a second and serving a model has no need of it.
_LAZY = {
    "FastBoostClassifier": "estimators.boosters",
    "FastBoostRanker": "estimators.boosters",
    "FastBoostRegressor": "estimators.boosters",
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
    "GradientDescentRegressor",
    "Loss",
    "Model",
    "ModelFileError",
    "Progress",
    "from_lightgbm",
    "from_xgboost",
    "importances",
    "load",
    "losses",
    "plot",
    "shap_values",
    "to_onnx",
    "tree_table",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fastboost' has no attribute {name!r}")
    return getattr(import_module(f"fastboost.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
