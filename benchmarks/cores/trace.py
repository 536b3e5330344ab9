"""Recording what a call would give many cores to do, on one core. Needs a C compiler, on Linux or macOS."""

import cProfile
import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastboost._kernels.runtime import threads

HEADERS = Path(__file__).parents[2] / "src/fastboost/_kernels/runtime"
EVENT = np.dtype([("time", "i8"), ("n_gil_ticks", "i4"), ("kind", "i2"), ("n_threads", "i2")])
OPEN, TASK_END, LAST_TASK_END = range(3)
MAX_EVENTS = 2**26
TICK = 1e-3  # seconds between two samples of whether the GIL is held


class Work(NamedTuple):
    """A stretch of one thread's time, in seconds, and an estimate of how much of it needs the GIL."""

    seconds: float
    with_gil: float = 0


@dataclass
class Region:
    """Tasks for up to `n_threads` threads. A kernel's task is its seconds, and a coarse job is a list of steps."""

    n_threads: int
    is_coarse: bool
    tasks: list = field(default_factory=list)


Steps = list[Work | Region]


class Costs(NamedTuple):
    """The pool's overheads, in seconds."""

    region: float  # handing a region to a spinning helper, and learning that it has finished
    task: float  # claiming one task
    wake: float  # added to `region` if the helper sleeps


@functools.cache
def _recorder() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """Return the compiled recorder.c, and the address of the pool's table of functions."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("recorder.c"), f"{folder}/recorder.so"
        flags = ["-O2", "-shared", "-fPIC", "-Wl,-undefined,dynamic_lookup"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, "-I", HEADERS, source, "-o", built], check=True)
        library = ctypes.CDLL(built)
    library.stop_recording.restype = library.time_region.restype = ctypes.c_int64
    library.shared_clock.restype = library.time_event.restype = ctypes.c_double
    return library, ctypes.cast(ctypes.CDLL(threads.__file__).fastboost_pool, ctypes.c_void_p)


def record(call: Callable[[], object], n_cores: int) -> Steps:
    """Return the steps of `call()`, which must ask for `n_cores` threads."""
    (library, pool), events = _recorder(), np.empty(MAX_EVENTS, EVENT)
    room = ctypes.c_void_p(events.ctypes.data), ctypes.c_int64(len(events))
    library.start_recording(pool, *room, n_cores, round(TICK * 1e6))
    try:
        call()
    finally:
        count = library.stop_recording(pool)
    if count > len(events):
        raise ValueError(f"the trace has {count:,} events, and there is room for {len(events):,}")
    return _parse(events[:count], library.time_event() * 1e-9)


def profile(call: Callable[[], object], n_cores: int) -> cProfile.Profile:
    """Profile `call()` with each region's time divided among its threads, so that serial work stands out."""
    profiler = cProfile.Profile(_recorder()[0].shared_clock)
    record(functools.partial(profiler.runcall, call), n_cores)
    return profiler


def _parse(events: np.ndarray, overhead: float) -> Steps:
    """Nest the recorder's flat log, whose outermost region has the whole call as its one job.

    `overhead` is the seconds that logging an event takes, which are deducted.
    """
    seconds = (np.diff(events["time"], prepend=events["time"][0]) * 1e-9 - overhead).clip(0)
    with_gil = events["n_gil_ticks"] * TICK
    stack: list[tuple[Region, Steps]] = []  # each open region, and the steps of its running task
    whole: Steps = []
    steps = whole
    columns = events["kind"], events["n_threads"], seconds, with_gil
    for kind, n_threads, length, held in zip(*(each.tolist() for each in columns), strict=True):
        if kind == OPEN:
            region = Region(abs(n_threads), n_threads < 0)
            steps += [Work(length, held), region]
            stack.append((region, steps))
            steps = []
        elif stack[-1][0].is_coarse:
            stack[-1][0].tasks.append([*steps, Work(length, held)])
            steps = []
        else:
            stack[-1][0].tasks.append(length)
        if kind == LAST_TASK_END:
            steps = stack.pop()[1]
    return whole[1].tasks[0]


def measure_costs() -> Costs:
    """Time the real pool on two threads, with tasks of a known length."""
    library, pool = _recorder()

    def excess(pause: float, length: float, count: int) -> float:
        arguments = ctypes.c_int64(round(pause * 1e9)), ctypes.c_int64(round(length * 1e9)), count, 2
        return float(np.median([library.time_region(pool, *arguments) for _ in range(300)])) * 1e-9 - length * count / 2

    region = excess(0, 20e-6, 2)
    return Costs(region, max(excess(0, 2e-6, 202) - region, 0) / 100, max(excess(1e-3, 500e-6, 2) - region, 0))


def total_seconds(steps: Steps) -> float:
    """Return the time of all the steps on one thread."""
    return sum(
        step.seconds
        if isinstance(step, Work)
        else sum(map(total_seconds, step.tasks) if step.is_coarse else step.tasks)
        for step in steps
    )


def serial_seconds(steps: Steps) -> float:
    """Return the time that is outside any parallel region."""
    return sum(step.seconds for step in steps if isinstance(step, Work))
