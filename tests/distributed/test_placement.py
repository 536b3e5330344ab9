"""The rule that moves a small table to one worker, without a cluster."""

from types import SimpleNamespace

import dask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed.core import Status

from fastboost.data.read.tables import Batch
from fastboost.distributed.placement import (
    LIMIT_KEY,
    Capacity,
    Workload,
    choose_worker,
    read_capacity,
    single_worker_limit,
)

PLAIN, CLASSES = Workload(is_automatic=False, has_classes=False), Workload(is_automatic=False, has_classes=True)
ESSAYS = [f"{row:1000}" for row in range(1000)]  # 1 MB


def read_only_objects():
    array = np.array(ESSAYS, object)[:, None]
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "X",
    [
        read_only_objects(),
        pd.DataFrame(read_only_objects(), dtype=object, copy=False),
        pd.DataFrame({"essay": ESSAYS}, dtype="string[pyarrow]"),
        pl.DataFrame({"essay": ESSAYS}),
        pa.table({"essay": ESSAYS}),
        {"essay": ESSAYS},
        np.zeros((1000, 250), bool),  # which training holds as floats
    ],
    ids=["objects", "pandas objects", "pandas strings", "polars", "arrow", "dict", "flags"],
)
def test_a_footprint_counts_what_the_values_really_take(X):
    footprint = PLAIN.measure(Batch(X, np.zeros(1000)))
    assert 1e6 <= footprint.n_bytes < 1.2e6
    assert footprint.n_rows == 1000


def test_bad_input_is_left_for_the_fit_to_report():
    assert CLASSES.measure(Batch(np.zeros(5), [[1], [2, 3]])).n_rows == 0


def test_the_estimate_grows_with_classes_targets_and_the_automatic_mode():
    def peak(workload, y):
        return workload.peak_bytes([workload.measure(Batch(np.zeros((50, 1)), part)) for part in np.split(y, 20)])

    sorted_labels = np.arange(1000) // 50  # each partition has one class of the twenty
    assert peak(CLASSES, sorted_labels) > 2 * peak(CLASSES, sorted_labels % 2)
    assert peak(PLAIN, sorted_labels) == peak(PLAIN, sorted_labels % 2)
    assert peak(PLAIN, np.zeros((1000, 16), bool)) > 2 * peak(PLAIN, np.zeros((1000, 1)))
    assert peak(Workload(is_automatic=True, has_classes=False), sorted_labels) > 2 * peak(PLAIN, sorted_labels)


def test_room_comes_first_then_threads_then_the_rows_already_held():
    capacities = {"full": Capacity(150, 8), "busy": Capacity(900, 0.5), "a": Capacity(200, 1), "b": Capacity(200, 1)}
    held = {"full": 9, "busy": 9, "a": 1, "b": 2}
    assert [choose_worker(capacities, held, peak) for peak in (75, 100, 450, 451)] == ["full", "b", "busy", None]


def test_a_workers_capacity_heeds_its_limit_its_tasks_and_a_pause():
    worker = SimpleNamespace(
        status=Status.running,
        memory_manager=SimpleNamespace(memory_limit=1000),
        monitor=SimpleNamespace(get_process_memory=lambda: 300),
        state=SimpleNamespace(nthreads=4, all_running_tasks={"another"}),
    )
    assert read_capacity(worker) == Capacity(700, 2)
    worker.memory_manager.memory_limit = None
    assert read_capacity(worker).free_bytes > 10**6
    worker.status = Status.paused
    assert read_capacity(worker).free_bytes == 0


def test_the_limit_comes_from_dasks_configuration():
    assert 0 < single_worker_limit(is_automatic=False) < single_worker_limit(is_automatic=True)
    for given, expected in ((0, 0), ("2 MB", 2_000_000), (1e9, 10**9)):
        with dask.config.set({LIMIT_KEY: given}):
            assert single_worker_limit(is_automatic=False) == single_worker_limit(is_automatic=True) == expected
    for given in (-1, "plenty", None, float("nan")):
        with dask.config.set({LIMIT_KEY: given}), pytest.raises(ValueError, match=LIMIT_KEY):
            single_worker_limit(is_automatic=False)
