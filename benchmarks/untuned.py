"""Test loss and one-thread fit time on public tables that the automatic mode was not developed on.

python -m benchmarks.untuned [--tables N] [--processes N]

The tables are the first of those that the trials keep back. We get each one raw, and the rivals as numbers and
categories.
"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import numpy as np

from benchmarks import accuracy, report
from benchmarks.suite.tables import Split
from benchmarks.trials.rivals import prepared
from benchmarks.trials.tables import table_names, table_trial
from benchmarks.trials.trial import Trial

OURS = {"fast": '`"fast"`', "balanced": "the default"}
NAMES = (*OURS, *accuracy.RIVALS)


def measure(trial: Trial) -> list[tuple[float, float]]:
    """Return each contestant's loss and seconds."""
    warnings.simplefilter("ignore")
    raw, ready = (trial.train.X, trial.fresh.X), prepared(trial)
    found = []
    for name in NAMES:
        X, X_test = raw if name in OURS else ready
        result = accuracy.trial(name, trial.loss, Split(X, trial.train.y, X_test, trial.fresh.y))
        found.append((result["loss"], result["seconds"]))
    report.row([trial.name, *(report.figure(loss) for loss, _ in found)])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", type=int, default=60)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    given = parser.parse_args()
    trials = list(islice(filter(None, map(table_trial, table_names(kept_back=True))), given.tables))
    report.table(["test loss", *NAMES], [])
    with ProcessPoolExecutor(given.processes) as pool:
        losses, seconds = np.transpose(list(pool.map(measure, trials)))
    times = np.median(seconds / seconds[NAMES.index("LightGBM")], axis=1)
    rows = []
    for name, theirs, time in zip(NAMES, losses, times, strict=True):
        ratios = (losses[NAMES.index("balanced")] + 1e-12) / (theirs + 1e-12)  # A target may be predicted exactly.
        median, low, high = (f"{each - 1:+.1%}" for each in np.quantile(ratios, [0.5, 0.25, 0.75]))
        against = ["", "", ""] if name == "balanced" else [median, f"{low} to {high}", str(np.sum(ratios < 1))]
        rows.append([OURS.get(name, name), *against, f"{time:.1f}×"])
    header = ["the default's loss against", "median", "middle half", f"wins of {len(trials)}", "its fit time"]
    report.table(header, rows)


if __name__ == "__main__":
    main()
