"""fastboost beside XGBoost, LightGBM, CatBoost and bonsai, interleaved in one run. Needs Linux.

python -m benchmarks.compare [fit] [usual] [techniques] [losses] [parity] [predict] [shap] [--data FOLDER]
"""

import argparse
import importlib
import os
import platform
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks import report, serving
from benchmarks.contestants import FITS, OURS, loss_of
from benchmarks.measure import Result, isolated, measure
from benchmarks.workloads import Workload, find_losses, find_parity, find_techniques, find_usual, find_workloads

SECTIONS = ("fit", "usual", "techniques", "losses", "parity", "predict", "shap")
Results = dict[str, Result | None]  # by contestant; None ran out of time or memory


def contest(workload: Workload, threads: int, given: argparse.Namespace) -> Results:
    """Each contestant's best of the repeats, which take turns."""
    data, found = workload.load(), {name: [] for name in workload.contestants if name not in given.skip}
    for repeat in range(given.repeats):
        for name, results in found.items():
            fit, judge = (
                partial(FITS[name], workload.task, data, threads),
                partial(loss_of, name, task=workload.task, data=data),
            )
            timeout = given.timeout * (10 if len(workload.contestants) == 1 else 1)
            if len(results) == repeat and (result := isolated(partial(measure, fit, judge), timeout)):
                results.append(result)
    return {name: min(results, key=lambda result: result.seconds, default=None) for name, results in found.items()}


def speedup(results: Results, own: str) -> float | None:
    """Over the fastest rival. If none finished there is no ratio, since it would measure only the time limit."""
    ours, rivals = results.get(own), [result for name, result in results.items() if result and name not in OURS]
    return min(result.seconds for result in rivals) / ours.seconds if ours and rivals else None


def compare_fits(workloads: Mapping[str, Workload], threads: int, given: argparse.Namespace) -> dict[str, float]:
    names = [
        name for name in FITS if name not in given.skip and any(name in each.contestants for each in workloads.values())
    ]
    wanted = given.only or workloads
    found = {title: contest(each, threads, given) for title, each in workloads.items() if title in wanted}
    ratios = {
        own: {title: ratio for title, results in found.items() if (ratio := speedup(results, own))}
        for own in OURS
        if own in names
    }

    def cells(results: Results, show: Callable[[Result], str]) -> list[str]:
        shown = {name: show(result) if result else "did not finish" for name, result in results.items()}
        return [shown.get(name, "") for name in names]

    print(f"\nOn {threads} thread(s)")
    times = {title: cells(results, lambda result: f"{result.seconds:.3g}") for title, results in found.items()}
    report.table(
        ["seconds", *names, *(f"speed-up of {own}" for own in ratios)],
        [
            [title, *shown, *(f"{each[title]:.1f}×" if title in each else "" for each in ratios.values())]
            for title, shown in times.items()
        ],
    )
    for heading, show in (
        ("test loss", lambda result: report.figure(result.quality)),
        ("peak MB above the input", lambda result: f"{result.megabytes:.0f}"),
    ):
        report.table([heading, *names], [[title, *cells(results, show)] for title, results in found.items()])
    for own, each in ratios.items():
        if each:
            print(f"\nGeometric mean of {own}: {report.geometric_mean(list(each.values())):.1f}×")
    return ratios.get("fastboost", {})


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; the default is all")
    parser.add_argument("--data", type=Path, help="a folder of real tables, as Parquet files with a column `target`")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, len(os.sched_getaffinity(0))}))
    parser.add_argument("--only", nargs="+", help="workloads")
    parser.add_argument("--skip", nargs="+", default=[], choices=list(FITS)[1:], help="rivals")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one fit")
    parser.add_argument("--out", type=Path, default=Path("build"), help="a folder for the chart")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    return given


def main() -> None:
    given = parse()
    sections = given.sections or SECTIONS
    warnings.simplefilter("ignore")
    modules = [
        "xgboost",
        "lightgbm",
        "catboost",
        "fastboost",
        "fastboost.estimators.boosters",
        "fastboost.data.read.frames",
    ]
    *rivals, ours, _, _ = map(importlib.import_module, modules)  # here, so that no import is timed
    print(f"Python {platform.python_version()}, fastboost {version('fastboost-gbdt')} ({ours.CPU_LEVEL})", end="")
    print("".join(f", {module.__name__} {module.__version__}" for module in rivals))
    if "bonsai" in FITS:
        print(f"bonsai {importlib.import_module('bonsai').__version__}")
    for threads in given.threads if "fit" in sections else ():
        ratios = compare_fits(find_workloads(given.data), threads, given)
        if threads == 1 and ratios:
            given.out.mkdir(parents=True, exist_ok=True)
            report.speedups(ratios, given.out / "speed.png")
    for threads in given.threads if "usual" in sections else ():
        compare_fits(find_usual(given.data), threads, given)
    if "techniques" in sections:
        compare_fits(find_techniques(), 1, given)
    if "losses" in sections:
        compare_fits(find_losses(given.data), 1, given)
    if "parity" in sections:
        compare_fits(find_parity(given.data), 1, given)
    for section, compare in (("predict", serving.compare_predictions), ("shap", serving.compare_explanations)):
        if section in sections:
            isolated(compare, 10 * given.timeout)


if __name__ == "__main__":
    main()
