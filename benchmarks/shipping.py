"""What it takes to serve a default model, beside default CatBoost: its file, one request, and a cold start.

python -m benchmarks.shipping FOLDER [SET ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastboost as fb
from benchmarks import report
from benchmarks.accuracy import LOSSES, REPORTED_SEED, default_model
from benchmarks.contestants import catboost_frame
from benchmarks.suite.tables import real

SETS = ("flights_delay", "adult", "diamonds", "beijing_pm25", "letter")
N_REQUESTS = 300
COLD_START = """
import json, sys, time, fastboost
row, started = json.loads(sys.argv[2]), time.perf_counter()
fastboost.load(sys.argv[1]).predict(row)
print(time.perf_counter() - started)"""
IMPORT = "import time; started = time.perf_counter(); import sklearn; print(time.perf_counter() - started)"


def seconds_each(predict: Callable[[Any], Any], requests: Sequence[Any]) -> float:
    """The requests all differ, so that no tree's path stays in the cache from the last."""
    started = time.perf_counter()
    for request in requests:
        predict(request)
    return (time.perf_counter() - started) / len(requests)


def in_a_new_process(*arguments: Any) -> float:
    return min(float(subprocess.check_output([sys.executable, "-c", *arguments])) for _ in range(5))


def compare(folder: Path, name: str, loss: str, scratch: Path) -> tuple[list[str], list[str]]:
    """A row of the table of requests, and one of the table of files."""
    data = real(folder, name, REPORTED_SEED)
    (X, categorical), rows = catboost_frame(data.X), data.X_test[:N_REQUESTS]
    rival = default_model("CatBoost", loss, categorical).set_params(thread_count=-1).fit(X, data.y)
    default = default_model("balanced", loss, []).set_params(n_jobs=None)
    default.fit(data.X, data.y).save(path := scratch / "model.fb")
    rival.save_model(str(their_path := scratch / "model.cbm"))
    plain, served = default.set_params(effort="auto", n_estimators=100).fit(data.X, data.y).model_, fb.load(path)
    records, lists = rows.to_dict("records"), catboost_frame(rows)[0].to_numpy(object).tolist()
    calls = (served.predict, records), (plain.predict, records), (partial(rival.predict, thread_count=1), lists)
    ours, small, theirs = np.min([[seconds_each(*call) for call in calls] for _ in range(9)], axis=0) * 1e6
    cold = in_a_new_process(COLD_START, path, json.dumps(records[0], default=str))
    requests = [name, f"{ours:.0f}", f"{small:.1f}", f"{theirs:.0f}", f"{theirs / ours:.1f}×"]
    return requests, [name, *(f"{each.stat().st_size / 1e6:.1f}" for each in (path, their_path)), f"{cold * 1e3:.0f}"]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    tasks = {entry["name"]: entry["task"] for entry in json.loads((folder / "index.json").read_text())}
    with tempfile.TemporaryDirectory() as scratch:
        found = [compare(folder, name, LOSSES[tasks[name]], Path(scratch)) for name in sys.argv[2:] or SETS]
    requests, files = zip(*found, strict=True)
    report.table(["µs a request", "the default", "100 rounds", "CatBoost", "the default's speed-up"], requests)
    report.table(["table", "file, MB", "CatBoost's, MB", "load and predict, ms"], files)
    print(f"\n`import sklearn` takes {in_a_new_process(IMPORT) * 1e3:.0f} ms")
