"""Survival curves from a model's risks."""

from typing import Any

import numpy as np

from fastboost.links import SurvivalLink
from fastboost.model.model_data import ModelData


def read_curve_times(data: ModelData, times: Any) -> np.ndarray:
    """Validate the `times` of `predict_survival` and return them as float64. The model must have a hazard curve."""
    if not data.hazard_curve.size:
        raise ValueError("predict_survival needs a FastBoostSurvival whose fit has ended, and this model is not one")
    times = np.atleast_1d(times)
    if times.ndim != 1 or times.dtype.kind not in "iuf" or not np.all(times >= 0):
        raise ValueError("times must be a list of durations from 0 up, as numbers in the units of y")
    return times.astype(np.float64)


def survival_curves(data: ModelData, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the probability of no event up to each of `times`, (rows, times), for the rows' raw scores `risks`."""
    assert isinstance(data.link, SurvivalLink)
    return data.link.survival(data.hazard_curve, risks, times)
