"""What trends and smooth members gain: on later rows, on small tables, and beside columns of noise.

python -m benchmarks.learners FOLDER [timed] [bands] [small] [noise]

FOLDER has the suite's tables, and the folders `timed` and `small`, each with an `index.json`.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import report
from benchmarks.accuracy import LOSSES, REPORTED_SEED, default_model
from benchmarks.contestants import predictor, test_loss
from benchmarks.suite.tables import Split, real
from benchmarks.validation import divided

LEVELS = np.array([0.05, 0.95])
N_SMALL_SPLITS, N_NOISE_COLUMNS = 10, 30
TREES = {"learners": ["trees"]}


def entries(folder: Path) -> list[dict[str, Any]]:
    return json.loads((folder / "index.json").read_text())


def forecasts(folder: Path) -> Iterator[tuple[str, Split, str]]:
    """Each table's name, its earlier and later rows, and its time column."""
    for entry in entries(folder / "timed"):
        table = pd.read_parquet(folder / "timed" / f"{entry['name']}.parquet")
        times = table[entry["time"]]
        is_later = times >= pd.Series([entry["test_from"]]).astype(times.dtype)[0]
        yield entry["name"], divided(table, is_later.to_numpy()), entry["time"]


def forecast(data: Split, time: str, **options: Any) -> np.ndarray:
    model = default_model("balanced", "squared_error", []).set_params(**options)
    return model.fit(data.X, data.y, time=data.X[time]).predict(data.X_test)


def year_before(data: Split, time: str) -> np.ndarray:
    """The last training value of the same series at the same time of year; for daily rows, also on the same weekday."""

    def keys(X: pd.DataFrame) -> pd.Series:
        parts = X.select_dtypes("category").assign(season=0)
        if X[time].dtype.kind == "M":
            is_daily = data.X[time].dt.day.nunique() > 1
            parts["season"] = (X[time] - data.X[time].min()).dt.days % 364 if is_daily else X[time].dt.month
        return parts.astype(str).agg(" ".join, axis=1)

    return (
        keys(data.X_test)
        .map(pd.Series(data.y).groupby(keys(data.X).to_numpy()).last())
        .fillna(data.y.mean())
        .to_numpy()
    )


def compare_forecasts(folder: Path) -> None:
    report.table(["table", "default", "fast", "trees alone", "LightGBM", "a year before"], [])
    for name, data, time in forecasts(folder):
        X, X_test = (each.assign(**{time: each[time].astype("int64")}) for each in (data.X, data.X_test))
        rival = default_model("LightGBM", "squared_error", []).fit(X, data.y).predict(X_test)
        ours = [forecast(data, time, **options) for options in ({}, {"effort": "fast"}, TREES)]
        errors = [test_loss("squared_error", data, each) for each in (*ours, rival, year_before(data, time))]
        report.row([name, *map(report.figure, errors)])


def compare_bands(folder: Path) -> None:
    report.table(["table", "coverage", "pinball loss", "coverage of trees alone", "their pinball loss"], [])
    covered: list[list[np.ndarray]] = [[], []]
    for name, data, time in forecasts(folder):
        cells = []
        for own, options in zip(covered, ({}, TREES), strict=True):
            errors = data.y_test[:, None] - forecast(data, time, loss="quantile", quantile=LEVELS, **options)
            own.append((errors[:, 0] >= 0) & (errors[:, 1] <= 0))
            cells += [f"{own[-1].mean():.0%}", report.figure(np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean())]
        report.row([name, *cells])
    report.row(["pooled", *(cell for own in covered for cell in (f"{np.concatenate(own).mean():.0%}", ""))])


def loss_on(data: Split, loss: str, **options: Any) -> float:
    model = default_model("balanced", loss, []).set_params(**options).fit(data.X, data.y)
    return test_loss(loss, data, predictor(model)(data.X_test))


def print_changes(title: str, ratios: dict[str, float]) -> None:
    values = list(ratios.values())
    ratios = ratios | {"geometric mean": report.geometric_mean(values), "median": float(np.median(values))}
    report.table(["table", title], [[name, f"{ratio - 1:+.1%}"] for name, ratio in ratios.items()])


def compare_small_tables(folder: Path) -> None:
    ratios = {}
    for entry in entries(folder / "small"):
        splits = [real(folder / "small", entry["name"], REPORTED_SEED + number) for number in range(N_SMALL_SPLITS)]
        ours, trees = (sum(loss_on(data, LOSSES[entry["task"]], **each) for data in splits) for each in ({}, TREES))
        ratios[entry["name"]] = ours / trees
    print_changes("loss over trees alone", ratios)


def compare_noise(folder: Path) -> None:
    random, ratios = np.random.default_rng(0), {}

    def with_noise(X: pd.DataFrame) -> pd.DataFrame:
        return X.assign(**{f"noise {number}": random.normal(size=len(X)) for number in range(N_NOISE_COLUMNS)})

    for name in (entry["name"] for entry in entries(folder) if entry["task"] == "regression"):
        data = real(folder, name, REPORTED_SEED)
        noisy = replace(data, X=with_noise(data.X), X_test=with_noise(data.X_test))
        ratios[name] = loss_on(noisy, "squared_error") / loss_on(data, "squared_error")
    print_changes(f"loss with {N_NOISE_COLUMNS} columns of noise", ratios)


SECTIONS = {"timed": compare_forecasts, "bands": compare_bands, "small": compare_small_tables, "noise": compare_noise}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]))
