"""The default on new groups, on later rows and on copied rows, beside the rivals' defaults.

python -m benchmarks.validation FOLDER [--rivals LightGBM CatBoost]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import report
from benchmarks.accuracy import default_model, trial
from benchmarks.contestants import predictor, test_loss
from benchmarks.suite.tables import Split, real

FORECASTS = {"beijing_pm25": "squared_error", "bikeshare": "poisson", "flights_delay": "log_loss"}
COPIED = {"higgs_small": "log_loss", "cpu_act": "squared_error", "telco_churn": "log_loss"}
Case = tuple[str, str, Split, dict[str, Any]]


def divided(table: pd.DataFrame, is_test: np.ndarray) -> Split:
    X, y = table.drop(columns="target").rename(columns=lambda name: name.replace(":", " ")), table["target"].to_numpy()
    return Split(X[~is_test], y[~is_test], X[is_test], y[is_test])


def declared(folder: Path, seed: int) -> Iterator[Case]:
    table = pd.read_parquet(folder / "special" / "parkinsons.parquet")
    groups = table.pop("group").to_numpy()
    for fold, patients in enumerate(np.array_split(np.random.default_rng(seed).permutation(np.unique(groups)), 4)):
        is_test = np.isin(groups, patients)
        yield f"parkinsons, quarter {fold + 1}", "squared_error", divided(table, is_test), {"groups": groups[~is_test]}
    for name, loss in FORECASTS.items():
        table = pd.read_parquet(folder / f"{name}.parquet")
        is_test = np.arange(len(table)) >= 0.85 * len(table)
        yield f"{name}, last 15%", loss, divided(table, is_test), {"time": np.flatnonzero(~is_test)}


def ours(loss: str, data: Split, **arguments: Any) -> tuple[float, float]:
    """The test loss and the validation score."""
    model = default_model("balanced", loss, []).fit(data.X, data.y, **arguments)
    return test_loss(loss, data, predictor(model)(data.X_test)), model.validation_score_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rivals", nargs="*", default=["LightGBM", "CatBoost"])
    parser.add_argument("--seed", type=int, default=0)
    given, rows = parser.parse_args(), []
    for title, loss, data, arguments in declared(given.folder, given.seed):
        losses = [*ours(loss, data, **arguments), *(trial(name, loss, data)["loss"] for name in given.rivals)]
        rows.append([title, *(f"{each:.4g}" for each in losses)])
    report.table(["test rows", "fastboost", "its validation score", *given.rivals], rows)
    rows = []
    for name, loss in COPIED.items():
        data = real(given.folder, name, given.seed)
        thrice = np.random.default_rng(0).permutation(3 * len(data.y)) // 3
        clean, copied = (
            ours(loss, data)[0],
            ours(loss, Split(data.X.iloc[thrice], data.y[thrice], data.X_test, data.y_test))[0],
        )
        rows.append([name, f"{clean:.4g}", f"{copied / clean - 1:+.1%}"])
    report.table(["set", "loss", "with three copies of each row"], rows)


if __name__ == "__main__":
    main()
