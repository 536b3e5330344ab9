"""What the checks examine: a fit's `Setup` before it trains, and its `Outcome` afterwards."""

from dataclasses import dataclass

import numpy as np

from fastboost._core.options import BoosterParams
from fastboost.boosting.assembly import Validated
from fastboost.boosting.planner import TimePlanner
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.model.model_data import ModelData


@dataclass(frozen=True, eq=False)
class Setup:
    """A fit that is about to train."""

    data: TrainingData
    plan: ValidationPlan
    planner: TimePlanner
    fixed_params: BoosterParams | None  # those of a plain fit; the automatic mode scales its own to the data


@dataclass(frozen=True, eq=False)
class Outcome:
    """A fit that has trained."""

    data: TrainingData
    model: ModelData
    validated: Validated | None  # None without validation rows
    gain_shares: np.ndarray  # each input column's share of the model's gain
