"""Whether a fit is small enough to move to a single worker, and to which.

Workers that train together wait for some tens of messages in each round, however few their rows are. On a small table
that takes far longer than the computing that they share.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import psutil
from dask.sizeof import sizeof
from dask.utils import parse_bytes
from distributed.core import Status

from fastboost.data.read.tables import FIELDS, Batch

LIMIT_KEY = "fastboost.single-worker-bytes"
PLAIN_LIMIT = 128 * 10**6  # At about so many bytes, two workers of one thread draw level with one.
AUTOMATIC_LIMIT = 512 * 10**6  # Leafwise trees wait for messages at every split, and not once a level.
MAX_SHARE_OF_ROOM = 0.5  # The estimate may fill this share of free memory, since it is rough and other tasks need room.
VALUE_BYTES = 4  # Training holds a value as a float32 at least, also if it comes as a flag or a small code.
LABEL_SAMPLE = 1000  # Classes are counted in so many rows of each partition.

# Rounded up from the peak memory of fits on numbers. The automatic mode holds the scores of every learner and fold.
TABLE_COPIES = 8  # This covers the partitions, their encoded values, derived features and each fold's bins.
PLAIN_ROW_BYTES, PLAIN_OUTPUT_BYTES = 100, 30
AUTOMATIC_ROW_BYTES, AUTOMATIC_OUTPUT_BYTES = 1200, 200


@dataclass(frozen=True)
class Footprint:
    """The size of one partition with its per-row arguments. `labels` has, as text, the classes seen in a sample."""

    n_bytes: int
    n_rows: int = 0
    n_targets: int = 1
    labels: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Workload:
    """The traits of a fit, apart from its rows, on which its memory and its number of messages depend."""

    is_automatic: bool
    has_classes: bool

    def measure(self, batch: Batch) -> Footprint:
        """Return the footprint of `batch`. Runs on the worker that holds it.

        The scheduler's own figure will not do: it does not look inside a `Batch`, nor at an array's objects.
        """
        n_bytes = sum(_count_bytes(getattr(batch, name)) for name in FIELDS)
        try:
            table, y = batch.table(), np.atleast_1d(np.asarray(batch.y))
        except (ValueError, TypeError):  # The fit reports bad input, and names the partition.
            return Footprint(n_bytes)
        sample = y[:: 1 + len(y) // LABEL_SAMPLE].flat if self.has_classes else ()
        return Footprint(
            max(n_bytes, VALUE_BYTES * table.n_rows * table.n_columns),
            table.n_rows,
            y.shape[1] if y.ndim > 1 else 1,
            frozenset(map(str, sample)),
        )

    def peak_bytes(self, footprints: Sequence[Footprint]) -> int:
        """Estimate the memory that a worker needs to train on all these partitions.

        Histograms are left out, as a worker needs the same ones whatever its share of the rows.
        """
        n_classes = len(frozenset().union(*(each.labels for each in footprints)))
        n_outputs = max(n_classes, *(each.n_targets for each in footprints))
        if self.is_automatic:
            row_bytes = AUTOMATIC_ROW_BYTES + AUTOMATIC_OUTPUT_BYTES * n_outputs
        else:
            row_bytes = PLAIN_ROW_BYTES + PLAIN_OUTPUT_BYTES * n_outputs
        return sum(TABLE_COPIES * each.n_bytes + row_bytes * each.n_rows for each in footprints)


def _count_bytes(data: Any) -> int:
    """Return the memory that a table or a column takes, with the strings and other objects that it refers to."""
    if hasattr(type(data), "memory_usage"):  # It is from pandas.
        return int(np.sum(data.memory_usage(deep=True)))
    if hasattr(type(data), "estimated_size"):  # It is from Polars.
        return int(data.estimated_size())
    if isinstance(data, np.ndarray):
        return data.nbytes + (sum(map(sys.getsizeof, data.flat)) if data.dtype == object else 0)
    return sizeof(data)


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
