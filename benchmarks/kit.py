"""Intervals, survival and interactions beside the rivals, on one thread.

python -m benchmarks.kit FOLDER [quantiles] [gaussian] [survival] [interactions]
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

import fastboost as fb
from benchmarks import contestants, report
from benchmarks.accuracy import REPORTED_SEED
from benchmarks.measure import best_time
from benchmarks.suite.tables import dense, real, synthetic

LEVELS = [0.05, 0.1, 0.9, 0.95]
N_SPLITS = 5
QUIET = {"n_jobs": 1, "verbose": False}


def regression_sets(folder: Path) -> list[str]:
    return [entry["name"] for entry in json.loads((folder / "index.json").read_text()) if entry["task"] == "regression"]


def quantiles(folder: Path, seed: int) -> None:
    report.table(["set", "80% band", "90% band", "pinball loss", "seconds a fit"], [])
    for name in regression_sets(folder):
        splits, started = [real(folder, name, seed + step) for step in range(N_SPLITS)], time.process_time()
        model = fb.FastBoostRegressor(loss="quantile", quantile=LEVELS, **QUIET)
        bounds = np.vstack([model.fit(data.X, data.y).predict(data.X_test) for data in splits]).T
        y, seconds = np.concatenate([data.y_test for data in splits]), (time.process_time() - started) / N_SPLITS
        covered = [f"{np.mean((bounds[low] <= y) & (y <= bounds[-1 - low])):.1%}" for low in (1, 0)]
        pinball = np.mean([metrics.mean_pinball_loss(y, each, alpha=q) for q, each in zip(LEVELS, bounds, strict=True)])
        report.row([name, *covered, report.figure(pinball), f"{seconds:.1f}"])


def gaussian(folder: Path, seed: int) -> None:
    import catboost

    report.table(["set", "negative log likelihood", "CatBoost's", "90% band", "RMSE over the default's"], [])
    for name in regression_sets(folder):
        data = real(folder, name, seed)
        model, default = (
            fb.FastBoostRegressor(loss=loss, **QUIET).fit(data.X, data.y) for loss in ("gaussian", "auto")
        )
        (X, categorical), (mean, spread) = (
            contestants.catboost_frame(data.X),
            model.predict(data.X_test, return_std=True),
        )
        rival = catboost.CatBoostRegressor(
            loss_function="RMSEWithUncertainty", thread_count=1, verbose=False, allow_writing_files=False
        ).fit(X, data.y, cat_features=categorical)
        their_mean, variance = rival.predict(contestants.catboost_frame(data.X_test)[0]).T
        losses = [
            -stats.norm.logpdf(data.y_test, *pair).mean() for pair in ((mean, spread), (their_mean, variance**0.5))
        ]
        ours, plain = (
            metrics.root_mean_squared_error(data.y_test, each) for each in (mean, default.predict(data.X_test))
        )
        covered = np.mean(np.abs(data.y_test - mean) < 1.645 * spread)
        report.row([name, *(f"{loss:.3f}" for loss in losses), f"{covered:.1%}", f"{ours / plain - 1:+.1%}"])


def _xgboost_survival(loss: str, X: Any, y: np.ndarray, event: np.ndarray, *, stops: bool) -> Any:
    # Returns the function that gives risks.
    import xgboost

    def rows(chosen: Any) -> Any:
        labels = {"label": np.where(event, 1, -1)[chosen] * y[chosen]}
        if loss == "aft":
            labels = {"label_lower_bound": y[chosen], "label_upper_bound": np.where(event, y, np.inf)[chosen]}
        return xgboost.DMatrix(X[chosen], **labels, enable_categorical=True, nthread=1)

    y, is_held = np.maximum(y, 0.5), np.arange(len(y)) % 5 == 0
    options = {
        "objective": f"survival:{loss}",
        "nthread": 1,
        "eta": 0.1,
        "base_score": np.median(y) if loss == "aft" else 1,
    }
    if stops:
        stop = xgboost.callback.EarlyStopping(rounds=30, save_best=True)
        held = {"evals": [(rows(is_held), "held")], "callbacks": [stop], "verbose_eval": False}
        booster = xgboost.train(options, rows(~is_held), 2000, **held)
    else:
        booster = xgboost.train(options | {"min_child_weight": 1e-3}, rows(slice(None)), 100)
    return lambda X: booster.predict(xgboost.DMatrix(X, enable_categorical=True)) * (-1 if loss == "aft" else 1)


def _linear_cox(X: Any, y: np.ndarray, event: np.ndarray, X_test: Any) -> np.ndarray:
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    steps = SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), CoxPHSurvivalAnalysis(alpha=1)
    return make_pipeline(*steps).fit(pd.get_dummies(X), Surv.from_arrays(event, y)).predict(pd.get_dummies(X_test))


def survival(folder: Path, seed: int) -> None:
    from sksurv.metrics import concordance_index_censored

    names = ['"cox"', '"aft"', "XGBoost's Cox", "XGBoost's AFT", "linear Cox"]
    report.table(["concordance", *names, "speed over XGBoost: Cox", "AFT"], [])
    for name in ("support", "flchain"):
        X = pd.read_parquet(folder / "special" / f"{name}.parquet")
        y, event = X.pop("target").to_numpy(float), X.pop("event").to_numpy(bool)
        X, found = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category")), []
        for step in range(N_SPLITS):
            train, test = np.split(np.random.RandomState(seed + step).permutation(len(X)), [len(X) * 3 // 4])
            given, rows = (X.iloc[train], y[train], event[train]), X.iloc[test]
            models = [
                fb.FastBoostSurvival(loss=loss, **QUIET).fit(*given[:2], event=given[2]) for loss in ("cox", "aft")
            ]
            risks = [model.predict(rows) for model in models]
            risks += [_xgboost_survival(loss, *given, stops=True)(rows) for loss in ("cox", "aft")]
            risks.append(_linear_cox(*given, rows))
            found.append([concordance_index_censored(event[test], y[test], each)[0] for each in risks])
        speeds = []
        for loss in ("cox", "aft"):
            ours = partial(fb.FastBoostSurvival(n_estimators=100, loss=loss, **QUIET).fit, X, y, event=event)
            theirs = partial(_xgboost_survival, loss, X, y, event, stops=False)
            seconds = np.min([[best_time(call)[0] for call in (ours, theirs)] for _ in range(3)], axis=0)
            speeds.append(f"{seconds[1] / seconds[0]:.1f}×")
        report.row([name, *(f"{each:.4f}" for each in np.mean(found, axis=0)), *speeds])


def interactions(folder: Path, seed: int) -> None:
    import xgboost

    data = synthetic(dense, 50_000, 32)
    booster, X = contestants.xgboost(contestants.Task("log_loss", depth=6), data, 1).get_booster(), data.X_test[:200]
    ours = best_time(partial(fb.shap_interaction_values, fb.from_xgboost(booster), X, n_jobs=1))[0]
    theirs = best_time(partial(booster.predict, xgboost.DMatrix(X, nthread=1), pred_interactions=True))[0]
    print(f"\nInteractions of 200 rows, 32 columns, 100 trees of depth 6: {ours:.3f} s, {theirs / ours:.0f}× XGBoost")


if __name__ == "__main__":
    sections = {each.__name__: each for each in (quantiles, gaussian, survival, interactions)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--seed", type=int, default=REPORTED_SEED)
    given = parser.parse_args()
    for section in given.sections:
        sections[section](given.folder, given.seed)
