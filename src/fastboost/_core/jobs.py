"""Running coarse Python jobs side by side, on the threads that the kernels use.

A job's kernels get help from the threads that have no job, and a job may run jobs of its own. Only NumPy and the
kernels release the GIL, so a job gains nothing unless it spends its time in those.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from fastboost._core.warn import handling_warnings, warn
from fastboost._kernels.runtime.threads import Cancelled, Jobs, check_interrupts, enclosing_jobs
from fastboost.warnings import FastBoostWarning

T = TypeVar("T")
Item = TypeVar("Item")

MIN_JOB_ROWS = 10_000  # with fewer, NumPy's calls are so short that threads would only queue for the GIL
MAX_BLOCK_ROWS = 2**16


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
