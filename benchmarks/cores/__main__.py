"""How well fits, predictions and SHAP use many cores: measured on two, and projected from a trace to more.

python -m benchmarks.cores [measure] [project] [profile] [--only WORKLOAD ...] [--cores 16] [--repeats 3]
"""

import argparse
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks import report
from benchmarks.cores import trace
from benchmarks.cores.replay import Replay
from benchmarks.cores.traffic import bytes_moved
from benchmarks.cores.workloads import WORKLOADS, prepared, seconds


def traced(name: str, n_cores: int) -> trace.Steps:
    call = prepared(name)
    return trace.record(lambda: call(n_cores), n_cores)


def measure(names: Sequence[str], given: argparse.Namespace) -> None:
    """Time one thread, two threads and two processes in turns, and check the replay against the two threads.

    Two busy cores slow each other even in separate processes, so the trace is recorded beside a second process.
    """
    costs, columns = trace.measure_costs(), ["one thread", "gain of two", "of two processes", "share", "replay's error"]
    report.table(["measured", *columns], [])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as twin:
        for name in names:
            seconds(name, 1), twin.submit(seconds, name, 1).result()
            runs = []
            for _ in range(given.repeats):
                one, two, other = seconds(name, 1), seconds(name, 2), twin.submit(seconds, name, 1)
                beside = (seconds(name, 1) + other.result()) / 2
                other, steps = twin.submit(seconds, name, 1), traced(name, 2)
                other.result()
                runs.append([one, one / two, 2 * one / beside, beside / 2 / two, Replay(2, costs).seconds(steps) / two])
            one, threads, processes, share, foretold = np.median(runs, axis=0)
            gains = f"{threads:.2f}×", f"{processes:.2f}×"
            report.row([name, f"{one:.2f} s", *gains, f"{share:.0%}", f"{foretold - 1:+.0%}"])


def project(names: Sequence[str], given: argparse.Namespace) -> None:
    """Replay each trace on more cores, against a one-thread run. Planning for many threads adds work, which counts."""
    costs = trace.measure_costs()
    print(f"\nThe pool takes {costs.region * 1e6:.1f} µs a region, {costs.task * 1e6:.2f} µs a task", end="")
    print(f" and {costs.wake * 1e6:.0f} µs to wake a thread")
    columns = ["one thread", "outside any region", "added work", "gain", "bytes moved", "a second"]
    report.table([f"projected to {given.cores} cores", *columns], [])
    for name in names:
        runs = []
        for _ in range(given.repeats):
            one, steps = seconds(name, 1), traced(name, given.cores)
            total, replayed = trace.total_seconds(steps), Replay(given.cores, costs).seconds(steps)
            runs.append([one, trace.serial_seconds(steps) / min(total, one), total / one - 1, one / replayed])
        one, serial, added, gain = np.median(runs, axis=0)
        moved = bytes_moved(partial(prepared(name), 2)) / 1e9
        traffic = [f"{moved:.0f} GB", f"{moved * gain / one:.0f} GB"] if moved else ["", ""]
        report.row([name, f"{one:.2f} s", f"{serial:.1%}", f"{added:+.0%}", f"{gain:.1f}×", *traffic])


def profile(names: Sequence[str], given: argparse.Namespace) -> None:
    """Print where the time would go on many cores."""
    for name in names:
        call = prepared(name)
        trace.profile(partial(call, given.cores), given.cores).print_stats("cumulative")


def main() -> None:
    sections = {each.__name__: each for each in (measure, project, profile)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--cores", type=int, default=16, help="up to 16, or twice this machine's")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    for section in given.sections or ["measure", "project"]:
        sections[section](given.only, given)


if __name__ == "__main__":
    main()
