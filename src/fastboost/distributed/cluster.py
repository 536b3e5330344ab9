"""A fit on Dask collections: the client starts a task on each worker, monitors them, and restarts if one is lost."""

import contextlib
import logging
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import dask
from distributed import get_client, get_worker, secede, wait

from fastboost._core.lazy import is_lazy, row_blocks
from fastboost._core.threads import count_threads
from fastboost._core.warn import handling_warnings, warn
from fastboost.data.dataset import Dataset
from fastboost.data.read.tables import FIELDS, Batch, Batches
from fastboost.distributed.peers import POLL_SECONDS, Broken, Peers, close_mailbox, open_mailbox
from fastboost.distributed.placement import Footprint, Workload, choose_worker, read_capacity, single_worker_limit
from fastboost.fit.inputs import FitRequest
from fastboost.fit.replay import ReplayLog
from fastboost.fit.steps import FitResult, Mode, fit_model
from fastboost.warnings import FastBoostWarning, TimeBudgetWarning

MAX_ATTEMPTS = 4
MAX_SINGLE_ATTEMPTS = 2  # Later ones leave the rows where they are, in case moving them is what kills the workers.
SILENT_SECONDS = 40  # The fit fails if a worker sends no heartbeat, or the cluster has no workers, for this long.

Result = TypeVar("Result")
Train = Callable[[list[Batches], ReplayLog | None, int, Callable[[], None]], Result]  # `fit_on_cluster` describes it.
Share = list[dict[int, Any]]  # A worker holds, for each table, some partitions by their numbers.

logger = logging.getLogger("fastboost")


@dataclass(frozen=True)
class _Outcome:
    """What a worker's task returns: the result of training, or what is needed to resume an interrupted fit."""

    result: Any = None  # Only rank 0 gives one, on success.
    log: ReplayLog | None = None  # An interrupted fit gives the trees grown so far.
    complaint: str = ""  # It says why the fit was interrupted.
    warnings: Sequence[FastBoostWarning] = ()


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
        message = (
            "a worker was lost, and starting again used some of the time_budget, so the model has only "
            f"{result.model.record.rounds:,} rounds: fit again for a full one"
        )
        warn(TimeBudgetWarning(message))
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
    n_threads = count_threads(n_jobs if (n_jobs or 0) > 0 else n_threads)
    started = time.monotonic() - (time.time() - began)
    own = replace(request, sources=sources, n_threads=n_threads, started=started, log=log)
    return fit_model(train, replace(own, check_cancelled=check_cancelled))


def fit_on_cluster(train: Train[Result], tables: Sequence[Batch], workload: Workload) -> tuple[Result, int]:
    """Run `train` on the partitions of `tables`, and return its result and the number of restarts.

    Small tables move to one worker. Otherwise `train` runs on every worker that holds partitions. It is called with the
    worker's batches of each table, the log of trees grown so far (None on a single worker), a thread count, and a
    function that raises if the fit is cancelled. If a worker is lost, the fit restarts and replays the survivors' log,
    for up to `MAX_ATTEMPTS` attempts.
    """
    try:
        client = get_client()
    except ValueError:
        raise RuntimeError("a fit on Dask collections needs a cluster: create a distributed.Client first") from None
    limit = single_worker_limit(is_automatic=workload.is_automatic)
    partitions = [client.compute(_batches(table)) for table in tables]
    footprints = _measure(client, partitions, workload) if limit else {}
    is_small = limit > 0 and sum(each.n_bytes for each in footprints.values()) <= limit
    log, complaint = ReplayLog(), ""
    for n_restarts in range(MAX_ATTEMPTS):
        shares = _locate_partitions(client, partitions)
        may_move = is_small and len(shares) > 1 and not len(log) and n_restarts < MAX_SINGLE_ATTEMPTS
        if may_move and (address := _find_single_worker(client, shares, footprints, workload)):
            shares = {address: [dict(enumerate(table)) for table in partitions]}
        logger.info("training on %d worker(s)", len(shares))
        outcomes = _attempt(client, train, shares, log)
        for outcome in outcomes:
            if outcome.result:
                for warning in outcome.warnings:
                    warn(warning)
                return outcome.result, n_restarts
        log = max([log, *(outcome.log for outcome in outcomes if outcome.log)], key=len)
        complaint = next((outcome.complaint for outcome in outcomes), "every worker was lost")
        logger.info("%s: resuming after %d trees", complaint, len(log))
    raise RuntimeError(f"the fit broke off {MAX_ATTEMPTS} times, the last because {complaint}: see the workers' logs")


def _batches(table: Batch) -> list[Any]:
    """Return a delayed `Batch` for each partition of `table`. A table in memory is one partition."""
    arguments = [getattr(table, name) for name in FIELDS]
    blocks = (
        row_blocks(*arguments) if is_lazy(table.X) else [[dask.delayed(each, traverse=False) for each in arguments]]
    )
    return [dask.delayed(Batch)(*block, title=f"partition {number}") for number, block in enumerate(blocks)]


def _measure(client: Any, partitions: list[list[Any]], workload: Workload) -> dict[str, Footprint]:
    """Return the footprint of each of `partitions`, a list of futures for each table, by its future's key."""
    futures = [future for table in partitions for future in table]
    footprints = client.map(workload.measure, futures, pure=False)
    _await_holders(client, futures + footprints)
    return {future.key: each for future, each in zip(futures, client.gather(footprints), strict=True)}


def _find_single_worker(
    client: Any, shares: dict[str, Share], footprints: dict[str, Footprint], workload: Workload
) -> str | None:
    """Return the address of the worker in `shares` that should train on all partitions, or None if none has room."""
    held_bytes = {
        address: sum(footprints[future.key].n_bytes for table in share for future in table.values())
        for address, share in shares.items()
    }
    capacities = client.run(read_capacity, workers=list(shares), on_error="ignore")
    return choose_worker(capacities, held_bytes, workload.peak_bytes(list(footprints.values())))


def _locate_partitions(client: Any, partitions: list[list[Any]]) -> dict[str, Share]:
    """Wait until Dask has computed or recomputed `partitions`, and return each worker's share by its address."""
    holders = _await_holders(client, [future for table in partitions for future in table])
    shares: dict[str, Share] = defaultdict(lambda: [{} for _ in partitions])
    for index, table in enumerate(partitions):
        for number, future in enumerate(table):
            shares[min(holders[future.key])][index][number] = future
    return shares


def _await_holders(client: Any, futures: list[Any]) -> dict[str, Sequence[str]]:
    """Wait until all `futures` are computed, and return the addresses of the workers that hold each, by its key."""
    last_had_workers = time.monotonic()
    while True:
        try:
            for future in futures:
                if future.status in ("error", "cancelled"):
                    future.result()
        except CancelledError as error:
            raise RuntimeError("a partition was lost or cancelled, and Dask cannot compute it again") from error
        holders = client.who_has(futures)
        if all(holders.get(future.key) for future in futures):
            return holders
        last_had_workers = time.monotonic() if client.nthreads() else last_had_workers
        if time.monotonic() - last_had_workers > SILENT_SECONDS:
            raise RuntimeError(f"the cluster has had no workers for {SILENT_SECONDS} seconds")
        time.sleep(POLL_SECONDS / 5)


def _attempt(client: Any, train: Train, shares: dict[str, Share], log: ReplayLog) -> list[_Outcome]:
    """Run the fit on the workers in `shares`, replaying `log`, and return the outcomes of those that survive."""
    job, addresses, tasks = f"fastboost-{uuid.uuid4().hex}", list(shares), {}
    try:
        opened = client.run(open_mailbox, job, len(addresses), workers=addresses, on_error="ignore")
        if len(opened) < len(addresses):
            return [_Outcome(complaint="a worker could not be reached, or lacks fastboost")]
        # A log slows training down, and one that only a single worker keeps would be lost with that worker.
        plan = cloudpickle.dumps((train, log if len(addresses) > 1 or len(log) else None))
        for rank, (address, share) in enumerate(shares.items()):
            key = f"{job}-{rank}"
            tasks[address] = client.submit(_work, plan, job, key, addresses, share, key=key, workers=[address])
        return [task.result() for task in _watch(client, job, tasks)]
    finally:
        client.cancel(list(tasks.values()))
        _cancel_job(client, job, addresses)


def _watch(client: Any, job: str, tasks: dict[str, Any]) -> list[Any]:
    """Wait until every surviving worker's task has ended, and return those tasks, failed ones first.

    If a worker is lost or a task fails, the job is cancelled on the other workers so that they stop waiting. `job` is
    the fit's id, and `tasks` maps a worker's address to its future.
    """
    living = dict(tasks)
    while True:
        with contextlib.suppress(TimeoutError, CancelledError):
            wait(list(living.values()), timeout=POLL_SECONDS)
        if all(task.status in ("finished", "error") for task in living.values()):
            return sorted(living.values(), key=lambda task: task.status == "finished")
        silences = client.run_on_scheduler(_silences)
        if silent := [address for address in living if silences.get(address, 0) > SILENT_SECONDS]:
            raise RuntimeError(f"the worker at {silent[0]} has been silent for {SILENT_SECONDS} seconds: restart it")
        living = {address: task for address, task in living.items() if address in silences and not task.cancelled()}
        if len(living) < len(tasks) or any(task.status == "error" for task in living.values()):
            _cancel_job(client, job, list(tasks))


def _silences(dask_scheduler: Any) -> dict[str, float]:
    """Return the seconds since each worker's last heartbeat, by address. Runs on the scheduler."""
    return {address: time.time() - worker.last_seen for address, worker in dask_scheduler.workers.items()}


def _cancel_job(client: Any, job: str, addresses: list[str]) -> None:
    """Cancel the fit whose id is `job`, by closing its mailbox on each worker in `addresses` that still responds."""
    silences = client.run_on_scheduler(_silences)
    if living := [address for address in addresses if silences.get(address, math.inf) < SILENT_SECONDS]:
        client.run(close_mailbox, job, workers=living, on_error="ignore")


def _work(plan: bytes, job: str, key: str, addresses: list[str], share: Share) -> _Outcome:
    """The task that each worker runs: train on `share`, its partitions of the data.

    `plan` is the pickled pair (training function, log of trees to replay or None). `job` is the fit's id, `key` is this
    task's Dask key, and `addresses` lists the fit's workers by rank.
    """
    (train, log), worker = cloudpickle.loads(plan), get_worker()
    secede()  # Leave the worker's thread pool, or two fits could deadlock, each holding a thread that the other needs.

    def is_wanted() -> bool:
        return getattr(worker.state.tasks.get(key), "state", None) in ("executing", "long-running")

    warned: list[FastBoostWarning] = []
    try:
        with Peers(worker, job, addresses, is_wanted) as peers, handling_warnings(warned.append):
            tables = [Batches(table.values, peers, list(table)) for table in share]
            result = train(tables, log, worker.state.nthreads, peers.check)
    except Broken as error:
        return _Outcome(log=log, complaint=str(error))
    if log is not None:
        logger.info("sent %d messages and %d bytes for %d trees", *peers.sent, len(log))
    return _Outcome(result if peers.rank == 0 else None, warnings=warned)
