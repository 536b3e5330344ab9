"""The same script on a rival and on the module that stands in for it, on one thread.

python -m benchmarks.switching FOLDER [SET ...]
"""

import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import xgboost
from sklearn import metrics

import fastboost.lightgbm
import fastboost.xgboost
from benchmarks import report
from benchmarks.suite.tables import real

SAMPLED = {"n_estimators": 400, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.8}
REGULARISED = {"n_estimators": 300, "learning_rate": 0.05, "reg_lambda": 5, "reg_alpha": 0.5}
SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("LightGBM", "defaults"): {},
    ("LightGBM", "sampled"): SAMPLED | {"subsample_freq": 1, "num_leaves": 63},
    ("LightGBM", "regularised"): REGULARISED | {"max_depth": 7, "min_child_samples": 50, "colsample_bytree": 0.6},
    ("XGBoost", "defaults"): {},
    ("XGBoost", "sampled"): SAMPLED,
    ("XGBoost", "regularised"): REGULARISED | {"max_depth": 8, "min_child_weight": 5, "gamma": 0.1},
}
MODULES = {"LightGBM": (fastboost.lightgbm, lightgbm), "XGBoost": (fastboost.xgboost, xgboost)}
SEEDS = range(3)


def run(module: Any, library: str, task: str, settings: dict[str, Any], data: Any) -> tuple[float, float]:
    """Return the seconds of a fit, and its test loss."""
    is_lightgbm, is_class = library == "LightGBM", task in ("binary", "multiclass")
    options = settings | ({"verbose": -1} if is_lightgbm else {"enable_categorical": True})
    options |= {"objective": "poisson" if is_lightgbm else "count:poisson"} if task == "count" else {}
    kind = getattr(module, ("LGBM" if is_lightgbm else "XGB") + ("Classifier" if is_class else "Regressor"))
    started = time.perf_counter()
    model = kind(n_jobs=1, **options).fit(data.X, data.y)
    seconds = time.perf_counter() - started
    if is_class:
        return seconds, metrics.log_loss(data.y_test, model.predict_proba(data.X_test), labels=model.classes_)
    loss = metrics.mean_poisson_deviance if task == "count" else metrics.root_mean_squared_error
    return seconds, loss(data.y_test, model.predict(data.X_test))


def main(folder: Path, names: list[str]) -> None:
    tasks = {each["name"]: each["task"] for each in json.loads((folder / "index.json").read_text())}
    names = names or [name for name in tasks if tasks[name] != "ranking"]
    report.table(["table", *(", ".join(each) for each in SETTINGS)], [])
    ratios = np.empty((len(names), len(SETTINGS), 2))
    for row, name in zip(ratios, names, strict=True):
        splits = [real(folder, name, seed) for seed in SEEDS]
        splits = splits[:1] if len(splits[0].y) > 30_000 else splits
        for cell, ((library, _), settings) in zip(row, SETTINGS.items(), strict=True):
            found = [[run(each, library, tasks[name], settings, data) for each in MODULES[library]] for data in splits]
            ours, theirs = np.sum(found, axis=0)
            cell[:] = theirs[0] / ours[0], ours[1] / theirs[1]
        report.row([name, *(f"{speed:.1f}×, {loss - 1:+.1%}" for speed, loss in row)])
    rows = [
        [
            *key,
            f"{report.geometric_mean(speeds):.1f}×",
            f"{report.geometric_mean(losses) - 1:+.1%}",
            f"{losses.max() - 1:+.1%}",
        ]
        for key, (speeds, losses) in zip(SETTINGS, ratios.transpose(1, 2, 0), strict=True)
    ]
    report.table(["library", "settings", "speed-up", "loss, in the mean", "at worst"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), sys.argv[2:])
