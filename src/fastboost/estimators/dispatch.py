"""Where a fit runs: in this process, or on the Dask workers that hold its rows."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from fastboost._core.extras import need
from fastboost._core.lazy import is_lazy
from fastboost._core.options import Options
from fastboost._core.threads import count_threads
from fastboost.boosting.replay import ReplayLog
from fastboost.data.dataset import Dataset, unpack
from fastboost.data.read.batches import ROW_ARGUMENTS, Batch, Batches
from fastboost.estimators.fit import fit_model
from fastboost.estimators.inputs import FitRequest, list_eval_sets
from fastboost.model.model_data import ModelData


def train(task: str, given: Batch, eval_set: Any, options: Options, earlier: ModelData | None) -> ModelData:
    """Run `fit_model` on the arguments of `fit`, going on from an earlier model if there is one."""
    tables = [given, *list_eval_sets(eval_set, task, options)]
    if not is_lazy(given.X):
        if isinstance(given.X, Dataset):
            options = _with_bins_of(given.X, options)
        request = FitRequest(task, options, earlier, [_source(table) for table in tables])
        return fit_model(request, count_threads(options.n_jobs), time.monotonic())
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" sorts whole columns, which no worker holds: use "hist" on Dask')
    if any(isinstance(table.X, Dataset) for table in tables):
        raise ValueError("a Dataset lives in this process: in a fit on Dask, give eval_set tuples or dicts instead")
    need("distributed", "dask")
    from fastboost.distributed.cluster import fit_on_cluster

    return fit_on_cluster(partial(train_on_worker, FitRequest(task, options, earlier, []), time.time()), tables)


def train_on_worker(
    request: FitRequest, began: float, sources: list[Batches], log: ReplayLog, n_threads: int
) -> ModelData:
    """Run `fit_model` on one worker's share of each table. The fit `began` at that `time.time`."""
    n_jobs = request.options.n_jobs
    n_threads = count_threads(n_jobs if (n_jobs or 0) > 0 else n_threads)  # Dask sets OMP_NUM_THREADS=1
    return fit_model(replace(request, sources=sources), n_threads, time.monotonic() - (time.time() - began), log)


def _source(table: Batch) -> Batches | Dataset:
    if not isinstance(table.X, Dataset):
        return Batches.whole(table)
    for name in ROW_ARGUMENTS:
        if getattr(table, name) is not None:
            raise ValueError(f"a Dataset holds its own {name}: pass it to Dataset(), and not to fit()")
    return table.X


def _with_bins_of(dataset: Dataset, options: Options) -> Options:
    max_bins = unpack(dataset)[2]
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" cannot use a Dataset, which is binned: pass the table itself')
    if options.is_set("max_bins") and options.max_bins != max_bins:
        raise ValueError(f"max_bins={options.max_bins}, but the Dataset was binned with {max_bins}: set it there")
    return options.filled(max_bins=max_bins)
