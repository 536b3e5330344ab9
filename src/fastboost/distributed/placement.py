"""Whether a fit is small enough to move to a single worker, and to which.

Workers that train together wait for some tens of messages in each round, however few their rows are. On a small table
that takes far longer than the computing that they share.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dask
import psutil
from dask.utils import parse_bytes
from distributed.core import Status

LIMIT_KEY = "fastboost.single-worker-bytes"
PLAIN_LIMIT = 128 * 10**6  # At about so many bytes, two workers of one thread draw level with one.
AUTOMATIC_LIMIT = 512 * 10**6  # Leafwise trees wait for messages at every split, and not once a level.
MAX_SHARE_OF_ROOM = 0.5  # The estimate may fill this share of free memory, since it is rough and other tasks need room.


@dataclass(frozen=True)
class Capacity:
    """What a worker has to offer a new fit."""

    free_bytes: int
    n_threads: float  # Its threads are shared evenly between the fit and the tasks that are running.


def single_worker_limit(*, is_automatic: bool) -> int:
    """Return the most bytes of partitions that may move to one worker, from Dask's configuration. 0 means none."""
    given = dask.config.get(LIMIT_KEY, AUTOMATIC_LIMIT if is_automatic else PLAIN_LIMIT)
    try:
        if (limit := parse_bytes(given)) >= 0:
            return limit
    except (ValueError, TypeError, AttributeError, OverflowError):
        pass
    raise ValueError(f"Dask's setting {LIMIT_KEY} must be 0 or a size, such as 5_000_000 or '5 MB', not {given!r}")


def read_capacity(dask_worker: Any) -> Capacity:
    """Return the capacity of the worker on which this runs. One that is paused or retiring has no room."""
    free_bytes = psutil.virtual_memory().available if dask_worker.status == Status.running else 0
    if limit := dask_worker.memory_manager.memory_limit:
        free_bytes = min(free_bytes, limit - dask_worker.monitor.get_process_memory())
    state = dask_worker.state
    return Capacity(free_bytes, state.nthreads / (1 + len(state.all_running_tasks)))


def choose_worker(capacities: Mapping[str, Capacity], held_bytes: Mapping[str, int], peak_bytes: int) -> str | None:
    """Return the address of the worker that should run a fit of `peak_bytes` alone, or None if none has ample room.

    It is the one with the most threads to spare and, among equals, the most `held_bytes` of the fit's partitions.
    """
    roomy = [address for address, each in capacities.items() if peak_bytes <= MAX_SHARE_OF_ROOM * each.free_bytes]
    return max(roomy, key=lambda address: (capacities[address].n_threads, held_bytes[address]), default=None)
