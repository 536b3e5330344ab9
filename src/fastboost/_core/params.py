"""The parameters of one sequence of trees, with nothing left at "auto"."""

from dataclasses import asdict, dataclass, replace

from fastboost._core.random import Purpose, key_for

Setting = str | int | float | bool | None


@dataclass(frozen=True)
class BoosterParams:
    """What a trainer, its boosters and their tree builders read. `Options` explains the fields that users can set."""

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
    random_cuts: bool = False  # the automatic mode's alone: try one random threshold for each feature in each node

    def settings(self) -> dict[str, Setting]:
        """Return the options that shape each tree, as `settings_` shows them."""
        hidden = ("n_estimators", "early_stopping_rounds", "random_state", "random_cuts")
        return {name: value for name, value in asdict(self).items() if name not in hidden}

    def reseeded(self, step: int) -> "BoosterParams":
        """Return the same parameters with another stream of random draws."""
        return replace(self, random_state=key_for(self.random_state, Purpose.RECIPE, step))
