"""The tuned rival: LightGBM after a random search, with its best few settings refitted and averaged."""

import math
from typing import Any

import numpy as np

N_SETTINGS = 40
N_KEPT = 5
HELD_SHARE = 0.2
MAX_ROUNDS = 2000
PATIENCE = 40


def draw_setting(random: np.random.Generator) -> dict[str, float]:
    def log_uniform(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    return {
        "learning_rate": log_uniform(0.02, 0.15),
        "num_leaves": round(log_uniform(6, 200)),
        "min_data_in_leaf": round(log_uniform(2, 100)),
        "feature_fraction": random.uniform(0.3, 1),
        "bagging_fraction": random.uniform(0.6, 1),
        "bagging_freq": 1,
        "lambda_l2": log_uniform(0.001, 20),
        "extra_trees": bool(random.random() < 0.25),
        "cat_smooth": log_uniform(1, 100),
        "min_data_per_group": round(log_uniform(5, 200)),
    }


class TunedLightGBM:
    """Each setting stops early on the same held-out fifth. The best are refitted on all rows, for a fifth longer."""

    def __init__(self, loss: str) -> None:
        self.loss = loss

    def fit(self, X: Any, y: np.ndarray) -> "TunedLightGBM":
        import lightgbm

        fixed: dict[str, Any] = {"num_threads": 1, "verbose": -1, "feature_pre_filter": False, "force_col_wise": True}
        fixed["objective"] = {"squared_error": "l2", "log_loss": "binary"}.get(self.loss, self.loss)
        if self.loss == "log_loss" and y.max() > 1:
            fixed |= {"objective": "multiclass", "num_class": int(y.max()) + 1}
        random = np.random.default_rng(0)
        is_held = random.random(len(y)) < HELD_SHARE
        training = lightgbm.Dataset(X[~is_held], y[~is_held], params=fixed)
        held, whole = training.create_valid(X[is_held], y[is_held]), lightgbm.Dataset(X, y, params=fixed)
        tried = []
        for _ in range(N_SETTINGS):
            setting, stop = fixed | draw_setting(random), lightgbm.early_stopping(PATIENCE, verbose=False)
            booster = lightgbm.train(setting, training, MAX_ROUNDS, [held], callbacks=[stop])
            tried.append((*booster.best_score["valid_0"].values(), booster.best_iteration, setting))
        best = sorted(tried, key=lambda each: each[0])[:N_KEPT]
        self.boosters = [
            lightgbm.train(setting, whole, round(rounds * (1 + HELD_SHARE))) for _, rounds, setting in best
        ]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean value, or the classes' mean probabilities."""
        mean = np.mean([booster.predict(X) for booster in self.boosters], axis=0)
        return np.column_stack([1 - mean, mean]) if self.loss == "log_loss" and mean.ndim == 1 else mean
