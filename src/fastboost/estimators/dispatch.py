"""Where a fit runs: in this process, or on the workers of a Dask cluster."""

import itertools
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.extras import need
from fastboost._core.lazy import is_lazy
from fastboost._core.options import Options, Task
from fastboost._core.rules import is_auto
from fastboost._core.threads import count_threads
from fastboost._core.warn import warn
from fastboost.boosting.assembly import FitResult
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.validation.folds import Split
from fastboost.data.dataset import Dataset, unpack
from fastboost.data.matrix import StreamedMatrix
from fastboost.data.read.batches import ROW_ARGUMENTS, Batch, Batches
from fastboost.data.read.columns import as_labels
from fastboost.estimators.fit import fit_model
from fastboost.estimators.inputs import FitRequest, list_eval_sets
from fastboost.model.model_data import ModelData
from fastboost.warnings import TimeBudgetWarning


def train(task: Task, given: Batch, eval_set: Any, options: Options, earlier: ModelData | None) -> FitResult:
    """Run `fit_model` in this process, or on a Dask cluster if the table is a Dask collection.

    `given` holds the table and the per-row arguments of `fit`. `earlier` is a model to continue from, or None.
    """
    tables = [given, *list_eval_sets(eval_set, task, options)]
    if not (is_auto(options.cv) or isinstance(options.cv, int)):
        options = replace(options, cv=_list_splits(options.cv, given))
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
    from fastboost.distributed.footprint import Workload

    on_worker = partial(train_on_worker, FitRequest(task, options, earlier, []), time.time())
    workload = Workload(is_automatic=not options.is_set("n_estimators"), has_classes=task == "classification")
    result, n_restarts = fit_on_cluster(on_worker, tables, workload)
    if n_restarts and options.time_budget is not None:
        warn(
            TimeBudgetWarning(
                "a worker was lost, and starting again used some of the time_budget, so the model has only "
                f"{result.model.record.rounds:,} rounds: fit again for a full one"
            )
        )
    return result


def train_on_worker(
    request: FitRequest,
    began: float,
    sources: list[Batches],
    log: ReplayLog | None,
    n_threads: int,
    check_cancelled: Callable[[], None] | None = None,
) -> FitResult:
    """Run `fit_model` on one Dask worker, whose partitions of the training table and each eval set are `sources`.

    `began` is the client's `time.time()` at the start of the fit. The worker's `n_threads` applies unless `n_jobs` is
    positive. `check_cancelled` is called between rounds, and raises to end the fit.
    """
    n_jobs = request.options.n_jobs
    n_threads = count_threads(n_jobs if (n_jobs or 0) > 0 else n_threads)  # Dask sets OMP_NUM_THREADS=1
    started = time.monotonic() - (time.time() - began)
    return fit_model(replace(request, sources=sources), n_threads, started, log, check_cancelled)


def _list_splits(cv: Any, table: Batch) -> list[Split]:
    """Expand `cv`, a scikit-learn splitter or an iterable, into a list of (training, held-out) row indices."""
    X, y, groups = table.X, table.y, table.groups
    if isinstance(X, Dataset):
        examples = unpack(X)[0]
        X, y, groups = (
            examples.encoded.matrix,
            as_labels(examples.values.y[0]).codes,
            examples.values.groups and examples.values.groups.codes,
        )
    if is_lazy(X) or isinstance(X, StreamedMatrix):
        raise ValueError(
            "cv as a splitter or as pairs needs the rows in memory: streamed or on Dask, give a number of folds"
        )
    if hasattr(cv, "split"):
        rows = np.empty((len(y), 0)) if isinstance(X, Mapping) else X  # `len` of a dict would count its columns
        cv = cv.split(rows, y, groups)
    splits = list(itertools.islice(cv, limits.MAX_FOLDS + 1))
    if not splits:
        raise ValueError("cv gives no fold. A generator is used up by one fit: pass a list of it, or the splitter")
    if len(splits) > limits.MAX_FOLDS:
        raise ValueError(f"cv has more than {limits.MAX_FOLDS} folds, which all train at once: use fewer")
    return splits


def _source(table: Batch) -> Batches | Dataset:
    if not isinstance(table.X, Dataset):
        return Batches.whole(table)
    for name in ROW_ARGUMENTS:
        if getattr(table, name) is not None:
            raise ValueError(f"a Dataset holds its own {name}: pass it to Dataset(), and not to fit()")
    return table.X


def _with_bins_of(dataset: Dataset, options: Options) -> Options:
    """Return `options` with the `max_bins` that `dataset` was binned with. Raise `ValueError` if they conflict."""
    max_bins = unpack(dataset)[2]
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" cannot use a Dataset, which is binned: pass the table itself')
    if options.is_set("max_bins") and options.max_bins != max_bins:
        raise ValueError(f"max_bins={options.max_bins}, but the Dataset was binned with {max_bins}: set it there")
    return options.filled(max_bins=max_bins)
