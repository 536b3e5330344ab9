"""A fit on Dask collections: what the client asks of the workers, and what each of them runs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fastboost._core.threads import count_threads
from fastboost._core.warn import warn
from fastboost.data.dataset import Dataset
from fastboost.data.read.tables import Batch, Batches
from fastboost.distributed.cluster import fit_on_cluster
from fastboost.distributed.footprint import Workload
from fastboost.fit.inputs import FitRequest
from fastboost.fit.replay import ReplayLog
from fastboost.fit.steps import FitResult, Mode, fit_model
from fastboost.warnings import TimeBudgetWarning


def fit_on_dask(train: Mode, request: FitRequest, tables: Sequence[Batch]) -> FitResult:
    """Run `fit_model` on the workers that hold `tables`: the training table, and then each item of `eval_set`."""
    options = request.options
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" sorts whole columns, which no worker holds: use "hist" or "grid" on Dask')
    if any(isinstance(table.X, Dataset) for table in tables):
        raise ValueError("a Dataset lives in this process: in a fit on Dask, give eval_set tuples or dicts instead")
    workload = Workload(is_automatic=not options.is_set("n_estimators"), has_classes=request.task == "classification")
    result, n_restarts = fit_on_cluster(partial(fit_on_worker, train, request, time.time()), tables, workload)
    if n_restarts and options.time_budget is not None:
        warn(
            TimeBudgetWarning(
                "a worker was lost, and starting again used some of the time_budget, so the model has only "
                f"{result.model.record.rounds:,} rounds: fit again for a full one"
            )
        )
    return result


def fit_on_worker(
    train: Mode,
    request: FitRequest,
    began: float,
    sources: list[Batches],
    log: ReplayLog | None,
    n_threads: int,
    check_cancelled: Callable[[], None] | None = None,
) -> FitResult:
    """Run `fit_model` on one worker, whose partitions of the training table and of each eval set are `sources`.

    `began` is the client's `time.time()` at the start of the fit. The worker's `n_threads` applies unless `n_jobs` is
    positive, because Dask sets OMP_NUM_THREADS=1.
    """
    n_jobs = request.options.n_jobs
    own = replace(
        request,
        sources=sources,
        n_threads=count_threads(n_jobs if (n_jobs or 0) > 0 else n_threads),
        started=time.monotonic() - (time.time() - began),
        log=log,
        check_cancelled=check_cancelled,
    )
    return fit_model(train, own)
