"""One fit, here or on a cluster."""

import time
from dataclasses import replace
from functools import partial

from fastboost._extras import need
from fastboost._lazy import is_lazy
from fastboost._params import Options
from fastboost._threads import count_threads
from fastboost.auto.fit import fit_automatically
from fastboost.boosting.callbacks import Monitor
from fastboost.boosting.journal import Journal
from fastboost.boosting.plain import fit_plain
from fastboost.data.batches import Batches
from fastboost.data.dataset import Dataset, unpack
from fastboost.estimators.inputs import Arguments, list_eval_sets, pose_problem
from fastboost.model.parts import Parts


def train(task: str, given: Arguments, options: Options, earlier: Parts | None) -> Parts:
    """Learn a model from the arguments of `fit`, going on from an earlier one if there is one."""
    given = replace(given, eval_set=list_eval_sets(given.eval_set, task, options))
    if not is_lazy(given.X):
        return _train_here(task, given, options, earlier, count_threads(options.n_jobs), time.monotonic())
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" sorts whole columns, which no worker holds: use "hist" on Dask')
    if any(isinstance(item.X, Dataset) for item in given.eval_set):
        raise ValueError("a Dataset lives in this process: in a fit on Dask, give eval_set tuples or dicts instead")
    need("distributed", "dask")
    from fastboost.distributed.cluster import fit_on_cluster

    on_worker = partial(_train_on_worker, task, options, earlier, time.time())
    return fit_on_cluster(on_worker, [each.table for each in (given, *given.eval_set)])


def _train_on_worker(
    task: str,
    options: Options,
    earlier: Parts | None,
    began: float,
    tables: list[Batches],
    journal: Journal,
    n_threads: int,
) -> Parts:
    given = Arguments(tables[0], eval_set=list(map(Arguments, tables[1:])))
    n_threads = count_threads(options.n_jobs if (options.n_jobs or 0) > 0 else n_threads)  # Dask sets OMP_NUM_THREADS=1
    return _train_here(task, given, options, earlier, n_threads, time.monotonic() - (time.time() - began), journal)


def _train_here(
    task: str,
    given: Arguments,
    options: Options,
    earlier: Parts | None,
    n_threads: int,
    began: float,
    journal: Journal | None = None,
) -> Parts:
    problem = replace(pose_problem(task, given, options, earlier, n_threads), journal=journal)
    if isinstance(given.X, Dataset):
        options = options.filled(max_bins=unpack(given.X)[2])
    with Monitor(options, problem.target.rows.comm, began) as monitor:
        if options.is_set("n_estimators"):
            return fit_plain(problem, options, monitor, earlier)
        return fit_automatically(problem, options, monitor)
