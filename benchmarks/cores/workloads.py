"""The calls that are traced. Each entry makes its data, and returns a function of the number of threads."""

import gc
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import fastboost as fb
from benchmarks.suite.tables import dense

Call = Callable[[int], object]


def numbers(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    return dense(n_rows, 32)


def mixed(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A frame of 16 numbers, a date, and 6 columns of strings with 4 to 2,000 levels, which all bear on the label."""
    (X, y), random = dense(n_rows, 16), np.random.default_rng(1)
    frame = pd.DataFrame(X, columns=[f"x{index}" for index in range(16)])
    frame["when"] = np.datetime64("2020-01-01") + random.integers(10**8, size=n_rows).astype("m8[s]")
    for n_levels in (4, 10, 30, 100, 400, 2000):
        codes = (random.integers(n_levels, size=n_rows) + y * (random.random(n_rows) < 0.3)) ** 2 // n_levels
        frame[f"of {n_levels}"] = np.array([f"level {code}" for code in range(n_levels + 1)], object)[codes]
    return frame, y


def fit(table: Callable[[int], tuple], n_rows: int, **options: Any) -> Call:
    X, y = table(n_rows)
    return lambda n_jobs: fb.FastBoostClassifier(n_jobs=n_jobs, verbose=False, **options).fit(X, y)


def predict(table: Callable[[int], tuple], n_rows: int) -> Call:
    model, X = fit(table, 20_000)(2), table(n_rows)[0]
    return lambda n_jobs: model.set_params(n_jobs=n_jobs).predict_proba(X)


def shap(table: Callable[[int], tuple], n_rows: int) -> Call:
    model, X = fit(table, 20_000)(2), table(n_rows)[0]
    return lambda n_jobs: fb.shap_values(model, X, n_jobs)


WORKLOADS: dict[str, Callable[[], Call]] = {
    "tall": partial(fit, numbers, 1_000_000, n_estimators=100, max_depth=8),
    "tall-leafwise": partial(fit, numbers, 1_000_000, n_estimators=100, grow_policy="leafwise", max_leaves=255),
    "default-250k": partial(fit, numbers, 250_000),
    "default-20k": partial(fit, numbers, 20_000),
    "frame-250k": partial(fit, mixed, 250_000),
    "frame-20k": partial(fit, mixed, 20_000),
    "predict": partial(predict, numbers, 500_000),
    "predict-frame": partial(predict, mixed, 500_000),
    "shap": partial(shap, numbers, 10_000),
}


@cache
def prepared(name: str) -> Call:
    warnings.simplefilter("ignore")
    call = WORKLOADS[name]()
    call(2)  # so that imports and caches count in no timing
    gc.freeze()
    return call


def seconds(name: str, n_jobs: int) -> float:
    call = prepared(name)
    started = time.perf_counter()
    call(n_jobs)
    return time.perf_counter() - started
