"""Test loss and one-thread fit time of each effort, against the rivals' defaults and against tuned LightGBM.

python -m benchmarks.accuracy FOLDER [--out docs/images]

FOLDER has Parquet files with a column `target`, and an `index.json` that gives each one's task and rows. CatBoost and
the tuned rival take hours, so their results are kept in `recorded.json`, and only those that it lacks are computed.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.contestants import catboost_frame, predictor, test_loss
from benchmarks.suite.tables import Split, real
from benchmarks.tuned import TunedLightGBM

EFFORTS = ("fast", "balanced", "best")
RIVALS = ("XGBoost", "LightGBM", "CatBoost", "tuned LightGBM")
YARDSTICKS = RIVALS[2:]
RECORDED = Path(__file__).with_name("recorded.json")
REPORTED_SEED = 301  # no constant of the automatic mode was chosen on these splits
LOSSES = {"regression": "squared_error", "count": "poisson", "binary": "log_loss", "multiclass": "log_loss"}


def default_model(name: str, loss: str, categorical: list[str]) -> Any:
    """Nothing is set but the loss, one thread and silence."""
    kind, is_poisson = "Classifier" if loss == "log_loss" else "Regressor", loss == "poisson"
    if name == "tuned LightGBM":
        return TunedLightGBM(loss)
    if name == "XGBoost":
        import xgboost

        extra = {"objective": "count:poisson"} if is_poisson else {}
        return getattr(xgboost, f"XGB{kind}")(n_jobs=1, enable_categorical=True, **extra)
    if name == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1, objective="poisson" if is_poisson else None)
    if name == "CatBoost":
        import catboost

        quiet = {"verbose": False, "allow_writing_files": False, "loss_function": "Poisson" if is_poisson else None}
        return getattr(catboost, f"CatBoost{kind}")(thread_count=1, cat_features=categorical, **quiet)
    import fastboost

    return getattr(fastboost, f"FastBoost{kind}")(effort=name, loss=loss, n_jobs=1, verbose=False)


def trial(name: str, loss: str, data: Split) -> dict[str, float]:
    (X, categorical), X_test = catboost_frame(data.X), catboost_frame(data.X_test)[0]
    X, X_test = (X, X_test) if name == "CatBoost" else (data.X, data.X_test)
    model, started = default_model(name, loss, categorical), time.process_time()
    model.fit(X, data.y)
    result = {"seconds": time.process_time() - started}
    result["loss"] = test_loss(loss, data, np.asarray(predictor(model)(X_test), np.float64))
    if name in EFFORTS:
        started = time.process_time()
        predictor(model)(X_test)
        result["microseconds a row"] = (time.process_time() - started) / len(X_test) * 1e6
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model.fb")
            result["megabytes"] = path.stat().st_size / 1e6
    return result


def mean_trial(name: str, folder: Path, entry: dict[str, Any], first_seed: int) -> dict[str, float]:
    """Sets under 10,000 rows get the mean of three splits."""
    key = f"{name}, {entry['name']}, seed {first_seed}"
    if known := json.loads(RECORDED.read_text()).get(key):
        return known
    seeds = range(first_seed, first_seed + (3 if entry["rows"] < 10_000 else 1))
    found = [trial(name, LOSSES[entry["task"]], real(folder, entry["name"], seed)) for seed in seeds]
    mean = {what: float(f"{np.mean([each[what] for each in found]):.6g}") for what in found[0]}
    if name in YARDSTICKS:
        lines = sorted(
            json.dumps(dict([pair]))[1:-1] for pair in (json.loads(RECORDED.read_text()) | {key: mean}).items()
        )
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return mean


def run(folder: Path, names: list[str], sets: list[str], first_seed: int) -> dict[str, dict[str, dict[str, float]]]:
    """By set and contestant."""
    results: dict[str, Any] = {}
    for entry in json.loads((folder / "index.json").read_text()):
        if entry["name"] in sets:
            results[entry["name"]] = {name: mean_trial(name, folder, entry, first_seed) for name in names}
            print(entry["name"], json.dumps(results[entry["name"]]), flush=True)
    return results


def summarise(results: dict[str, Any], out: Path | None) -> None:
    names = list(next(iter(results.values())))

    def column(name: str, key: str) -> np.ndarray:
        return np.array([found[name].get(key, np.nan) for found in results.values()])

    losses = {name: column(name, "loss") / column("CatBoost", "loss") for name in names}
    times = {name: column(name, "seconds") / column("LightGBM", "seconds") for name in names}

    for yardstick in YARDSTICKS:
        rows = []
        for name in (name for name in names if name != yardstick):
            ratios = column(name, "loss") / column(yardstick, "loss")
            changes = [f"{each - 1:+.1%}" for each in (report.geometric_mean(ratios), np.median(ratios), ratios.max())]
            rows.append([name, *changes, str(np.count_nonzero(ratios < 1))])
        report.table([f"loss over {yardstick}'s", "mean", "median", "worst", f"wins of {len(results)}"], rows)
    rows = []
    for name in names:
        costs = [report.geometric_mean(column(name, key)) for key in ("microseconds a row", "megabytes")]
        shown = [f"{each:.1f}" if name in EFFORTS else "" for each in costs]
        rows.append([name, f"{report.geometric_mean(times[name]):.1f}×", *shown])
    report.table(["cost", "fit time over LightGBM's", "predict, µs a row", "file, MB"], rows)
    others = [name for name in names if name != "CatBoost"]
    rows = [
        [title, report.figure(found["CatBoost"]["loss"]), *(f"{losses[name][index] - 1:+.1%}" for name in others)]
        for index, (title, found) in enumerate(results.items())
    ]
    report.table(["table", "CatBoost's loss", *others], rows)
    rows = [[title, *(f"{found[name]['seconds']:.1f}" for name in names)] for title, found in results.items()]
    report.table(["seconds", *names], rows)
    if out:
        points = {name: (report.geometric_mean(times[name]), report.geometric_mean(losses[name])) for name in names}
        report.loss_against_time(points, EFFORTS, out / "accuracy.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="the default is those in the folder's rival_defaults.json")
    parser.add_argument("--only", nargs="+", default=[*EFFORTS, *RIVALS], help="contestants, beside the yardsticks")
    parser.add_argument("--seed", type=int, default=REPORTED_SEED, help="of the first split")
    parser.add_argument("--out", type=Path, help="a folder for the chart")
    given = parser.parse_args()
    sets = given.sets or list(json.loads((given.folder / "rival_defaults.json").read_text()))
    summarise(
        run(given.folder, list(dict.fromkeys([*given.only, "LightGBM", *YARDSTICKS])), sets, given.seed), given.out
    )


if __name__ == "__main__":
    main()
