"""The speed of the one-line fit: on large tables, beside a busy process, and on many classes.

python -m benchmarks.defaults FOLDER [large] [busy] [classes]
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.accuracy import LOSSES, default_model, trial
from benchmarks.contestants import predictor, test_loss
from benchmarks.suite.tables import Split, dense, many_classes, mostly_noise, real, synthetic


def load(folder: Path, names: Any) -> Iterator[tuple[str, str, Split]]:
    for entry in json.loads((folder / "index.json").read_text()):
        if entry["name"] in names:
            yield entry["name"], LOSSES[entry["task"]], real(folder, entry["name"])


def seconds(loss: str, data: Split, **options: Any) -> float:
    model, started = default_model("balanced", loss, []).set_params(**options), time.perf_counter()
    model.fit(data.X, data.y)
    return time.perf_counter() - started


def large(folder: Path) -> None:
    """Each default on two threads, on two synthetic tables and on the real ones of `FOLDER/tall`."""
    report.table(["table", "fit", "time", "over LightGBM's", "test loss"], [])
    shapes = (dense, 600_000, 45), (mostly_noise, 18_000, 600)
    made = ((f"{rows:,} × {columns}", "log_loss", synthetic(make, rows, columns)) for make, rows, columns in shapes)
    for title, loss, data in chain(made, load(folder / "tall", ("nba_shots", "french_motor_claims"))):
        times = {}
        for name in ("LightGBM", "fast", "balanced"):
            model, started = default_model(name, loss, []).set_params(n_jobs=2), time.perf_counter()
            model.fit(data.X, data.y)
            times[name] = time.perf_counter() - started
            error = test_loss(loss, data, predictor(model)(data.X_test))
            report.row([title, name, f"{times[name]:.1f} s", f"{times[name] / times['LightGBM']:.2f}×", f"{error:.4f}"])


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def busy(folder: Path) -> None:
    rows = []
    with busy_process():
        for name, loss, data in load(folder, ("california_housing", "adult")):
            for title, options in {"default": {}, "plain": {"n_estimators": 500, "effort": "auto"}}.items():
                runs = [[seconds(loss, data, n_jobs=count, **options) for count in (1, None)] for _ in range(5)]
                one, every = np.median(runs, axis=0)
                rows.append([f"{name}, {title}", f"{every / one:.2f}×"])
    report.table(["beside a busy process", "time over n_jobs=1"], rows)


def classes(folder: Path) -> None:
    data = synthetic(many_classes, 20_000, 100)
    found = {name: trial(name, "log_loss", data) for name in ("balanced", "LightGBM")}
    report.table(
        ["100 classes", "time", "loss"],
        [[name, f"{each['seconds']:.0f} s", f"{each['loss']:.3f}"] for name, each in found.items()],
    )


def main() -> None:
    sections = {each.__name__: each for each in (large, busy, classes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.sections or sections:
        sections[name](given.folder)


if __name__ == "__main__":
    main()
