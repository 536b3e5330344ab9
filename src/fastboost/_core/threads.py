"""Threads: how many a call may use, and running coarse Python jobs side by side on them.

Jobs share the kernels' pool. A job's kernels get help from the threads that have no job, and a job may run jobs of its
own. Only NumPy and the kernels release the GIL, so a job gains nothing unless it spends its time in those.
"""

import contextlib
import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from functools import cache, lru_cache, partial
from numbers import Integral
from pathlib import Path
from typing import TypeVar

import threadpoolctl

from fastboost._core.caching import import_late
from fastboost._core.warn import handling_warnings, warn
from fastboost._kernels.runtime import threads
from fastboost._kernels.runtime.threads import Cancelled, Jobs, check_interrupts, enclosing_jobs
from fastboost.warnings import FastBoostWarning

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_this_thread = threading.local()  # Its `limit` is what threadpoolctl last set.

T = TypeVar("T")
Item = TypeVar("Item")

MIN_JOB_ROWS = 10_000  # With fewer, NumPy's calls are so short that threads would only queue for the GIL.
MAX_BLOCK_ROWS = 2**16


class _Limit(threadpoolctl.LibController):
    """Lets threadpoolctl read and limit the default thread count. As with OpenMP, a limit binds only its own thread.

    It registers under the "openmp" API, because that is the one that programs usually limit.
    """

    user_api, internal_api = "openmp", "fastboost"
    filename_prefixes, check_symbols = ("threads.",), ("fastboost_pool",)

    def get_num_threads(self) -> int:
        return count_threads(None)

    def set_num_threads(self, num_threads: int) -> None:
        _this_thread.limit = num_threads

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Limit)


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`: None and -1 mean all usable cores, -2 all but one, and so on.

    Usable cores respect CPU affinity, cgroup quotas, threadpoolctl and OMP_NUM_THREADS. A positive `n_jobs` is taken as
    it is, up to 16 or twice the cores that affinity and quotas allow, whichever is more.
    """
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    if n_jobs == 1:
        return 1
    cpu_count = import_late("joblib").cpu_count  # It respects affinity and container quotas.
    cores = min(len(_unbound_cores()) or cpu_count(), _quota(Path("/")))
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), max(16, 2 * cores))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = getattr(_this_thread, "limit", 0) or (int(asked) if asked.isdecimal() else 0) or cores
    return max(1, min(cores, limit) + 1 + int(n_jobs or -1))


def _unbound_cores() -> set[int]:
    """Return the cores that the process had before OpenMP pinned its thread, or an empty set if binding is off.

    With thread binding on, an OpenMP runtime pins the thread that loads it to one core. The runtime's "places" still
    list all the original cores.
    """
    is_bound = any(os.environ.get(name, "false").lower() != "false" for name in _BINDING_VARIABLES)
    return _openmp_places(len(sys.modules)) if is_bound and sys.platform == "linux" else set()


@lru_cache(maxsize=1)
def _openmp_places(n_modules: int) -> set[int]:
    """Return the cores in the places of all loaded OpenMP runtimes, and let the kernels' helper threads use them.

    `n_modules` is only the cache key: any import may have loaded another runtime.
    """
    cores: set[int] = set()
    for library in threadpoolctl.ThreadpoolController().select(internal_api="openmp").lib_controllers:
        for place in range(library.dynlib.omp_get_num_places()):
            numbers = (ctypes.c_int * library.dynlib.omp_get_place_num_procs(place))()
            library.dynlib.omp_get_place_proc_ids(place, numbers)
            cores.update(numbers)
    threads.allow_cores(cores)
    return cores


@cache
def _quota(root: Path) -> int:
    """Return the tightest CPU quota, in cores, of this process's cgroup and its ancestors; 2**20 if there is none.

    joblib reads only the topmost cgroup. `root` is the root of the file system, which tests replace.
    """
    allowed, listing = [2**20], root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, path = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if "cpu" in controllers.split(",") else ["cpu.max"]
        for group in (Path(path), *Path(path).parents):
            with contextlib.suppress(OSError, ValueError):  # The file may be absent, or say "max".
                folder = root / "sys/fs/cgroup" / controllers / group.relative_to("/")
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                allowed += [math.ceil(quota / period)] if quota > 0 else []
    return min(allowed)


def run_jobs(jobs: Sequence[Callable[[], T]], n_threads: int) -> list[T]:
    """Call `jobs` on up to `n_threads` threads, the caller's among them, and return their results in order.

    They start in order, in copies of the caller's context. After an error or Ctrl-C no more start, the running ones end
    when they or their kernels next call `check_interrupts`, and the earliest job's error is raised. Warnings are given
    at the end, in the jobs' order. Jobs must not exchange anything between Dask workers, whose timing differs.
    """
    if n_threads == 1 or len(jobs) < 2:
        return [_unless_cancelled(job) for job in jobs]
    warned: list[list[FastBoostWarning]] = [[] for _ in jobs]

    def run(index: int) -> T:
        check_interrupts()
        enclosing_jobs.set((*enclosing_jobs.get(), batch))
        with handling_warnings(warned[index].append):
            return jobs[index]()

    batch = Jobs([partial(copy_context().run, run, index) for index in range(len(jobs))])
    results = batch.run(n_threads)
    failed = min(batch.errors, key=lambda index: (_rank(batch.errors[index]), index), default=len(jobs))
    for warning in (each for own in warned[: failed + 1] for each in own):
        warn(warning)
    if batch.errors:
        raise batch.errors[failed]
    return results


def map_jobs(function: Callable[[Item], T], items: Iterable[Item], n_threads: int) -> list[T]:
    """Return `function` of each of `items`, each computed as one job of `run_jobs`."""
    return run_jobs([partial(function, item) for item in items], n_threads)


def threads_for_rows(n_rows: int, n_threads: int) -> int:
    """Return how many of `n_threads` are worth using for NumPy's work on arrays of `n_rows`."""
    return n_threads if n_rows >= MIN_JOB_ROWS else 1


def map_row_blocks(function: Callable[[slice], T], n_rows: int, n_threads: int) -> list[T]:
    """Return `function` of each of some slices that divide `n_rows` among the threads. One thread gets one slice."""
    if n_threads == 1 or n_rows < 2 * MIN_JOB_ROWS:
        return [function(slice(0, n_rows))]
    count = min(n_threads * math.ceil(n_rows / MAX_BLOCK_ROWS / n_threads), n_rows // MIN_JOB_ROWS)
    blocks = [slice(n_rows * index // count, n_rows * (index + 1) // count) for index in range(count)]
    return map_jobs(function, blocks, n_threads)


def _unless_cancelled(job: Callable[[], T]) -> T:
    check_interrupts()
    return job()


def _rank(error: BaseException) -> int:
    """Order errors by which to raise: Ctrl-C and exits, then ordinary errors, then the cancellations they caused."""
    return 2 if isinstance(error, Cancelled) else int(isinstance(error, Exception))
