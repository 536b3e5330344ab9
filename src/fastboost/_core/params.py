"""The resolved hyperparameters of one boosting run, with no value left at "auto"."""

from dataclasses import asdict, dataclass, replace

from fastboost._core.random import Purpose, key_for

Setting = str | int | float | bool | None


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
    random_cuts: bool = False  # set only by the automatic mode: each node tries one random threshold per feature

    def settings(self) -> dict[str, Setting]:
        """Return the hyperparameters by name for the estimator's `settings_`.

        The number of rounds, early stopping, the seed and `random_cuts` are left out.
        """
        hidden = ("n_estimators", "early_stopping_rounds", "random_state", "random_cuts")
        return {name: value for name, value in asdict(self).items() if name not in hidden}

    def reseeded(self, step: int) -> "BoosterParams":
        """Return a copy whose `random_state` is a new seed, derived from the current seed and `step`."""
        return replace(self, random_state=key_for(self.random_state, Purpose.RECIPE, step))
