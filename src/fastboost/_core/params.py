"""The resolved hyperparameters of one boosting run, with no value left at "auto"."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from fastboost._core.random import Purpose, key_for

Setting = str | int | float | bool | None

MAX_RAMP = 4  # the most that `ramp_rounds` multiplies the learning rate by
MAX_RAMPED_RATE = 0.5


@dataclass(frozen=True)
class BoosterParams:
    """The hyperparameters that trainers, boosters and tree builders read. `Options` describes the public ones."""

    n_estimators: int
    early_stopping_rounds: int | None
    random_state: int
    learning_rate: float
    update: str
    tree_method: str
    max_bins: int
    grow_policy: str
    max_depth: int | None
    max_leaves: int | None
    vector_leaves: bool
    random_cuts: bool
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_samples_leaf: int
    subsample: float
    subsample_freq: int
    sampling: str
    colsample_bytree: float
    colsample_bynode: float
    # Only the automatic mode sets the rest.
    screened_features: int = 0  # if not 0, most trees see only this many features, those that have lately gained most
    ramp_rounds: int = 0  # if not 0, the learning rate grows in proportion to the rounds after this many

    def settings(self) -> dict[str, Setting]:
        """Return the hyperparameters by name for the estimator's `settings_`.

        The number of rounds, early stopping, the seed, `random_cuts` and what is not an option are left out.
        """
        hidden: tuple[str, ...] = ("n_estimators", "early_stopping_rounds", "random_state")
        hidden += ("random_cuts", "screened_features", "ramp_rounds")
        return {name: value for name, value in asdict(self).items() if name not in hidden}

    def learning_rates(self, rounds: range) -> np.ndarray:
        """Return the learning rate of each of `rounds`, which are numbered from 0."""
        if not self.ramp_rounds:
            return np.full(len(rounds), float(self.learning_rate))
        most = max(min(MAX_RAMP, MAX_RAMPED_RATE / self.learning_rate), 1)
        return self.learning_rate * np.clip(np.arange(rounds.start, rounds.stop) / self.ramp_rounds, 1, most)

    def reseeded(self, step: int) -> "BoosterParams":
        """Return a copy whose `random_state` is a new seed, derived from the current seed and `step`."""
        return replace(self, random_state=key_for(self.random_state, Purpose.RECIPE, step))
