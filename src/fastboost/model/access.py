"""Internal access to the contents of a user's model or fitted estimator, for exports, SHAP and plots."""

from typing import Any

from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.table_scorer import TableScorer


def as_model(model: Any) -> Model:
    """Return `model` if it is a `Model`, or its `model_` if it is a fitted estimator. Raise TypeError otherwise."""
    if isinstance(model, Model):
        return model
    if isinstance(getattr(model, "model_", None), Model):
        return model.model_
    is_ours = type(model).__module__.startswith("fastboost")
    cure = "fit it first" if is_ours else "take a pipeline's last step, or import it with from_xgboost or the like"
    raise TypeError(f"expected a fastboost Model or a fitted estimator, but got a {type(model).__name__}: {cure}")


def model_data(model: Any) -> ModelData:
    """Return the schema, forest, link and other contents of a `Model` or a fitted estimator."""
    return as_model(model)._data


def scorer_of(model: Any) -> TableScorer:
    """Return the object that computes features and raw scores for a `Model` or a fitted estimator."""
    return as_model(model)._scorer
