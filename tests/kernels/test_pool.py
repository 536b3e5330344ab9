"""The thread pool, its tasks and its jobs. Time limits only keep a failure from hanging: no test measures speed."""

import itertools
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import regressor, run_python
from kernels.pool_calls import calls_on_threads, run_blocks, run_tasks, system_threads, threads_for

from fastboost._core.threads import map_jobs, run_jobs
from fastboost._core.warn import warn
from fastboost._kernels.runtime.threads import Cancelled, check_interrupts
from fastboost.warnings import DriftWarning, ReadingWarning

pytestmark = pytest.mark.slow

PATIENCE = 60  # seconds
MUCH_WORK = 1e12  # nanoseconds

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses signals or /proc")


def comes_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()


def is_cancelled():
    try:
        return bool(check_interrupts())
    except Cancelled:
        return True


def fail():
    raise LookupError("a job failed")


@pytest.mark.parametrize("n_threads", [2, 4])
def test_helpers_run_tasks_beside_the_caller(n_threads):
    calls = calls_on_threads(n_threads, run_tasks, 50, n_threads)
    assert len(system_threads(calls)) == n_threads
    assert sorted(index for index, _, _ in calls) == list(range(50))
    # A thread number picks a scratch buffer, so it must belong to one system thread.
    numbered = {(thread, system_thread) for _, thread, system_thread in calls}
    assert sorted(thread for thread, _ in numbered) == list(range(n_threads))
    assert (0, threading.get_ident()) in numbered


def test_helpers_run_chunks_of_blocks():
    calls = calls_on_threads(3, run_blocks, 1003, 10, 3)
    assert len(system_threads(calls)) == 3
    assert sorted(call[:2] for call in calls) == [(start, 10) for start in range(0, 1000, 10)] + [(1000, 3)]


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize(("n_items", "block_size"), [(0, 4), (1, 4), (8, 4), (9, 4), (161, 1), (10_007, 16)])
def test_every_block_runs_exactly_once(n_items, block_size, n_threads):
    blocks = []
    run_blocks(lambda start, count, thread: blocks.append((start, count)), n_items, block_size, n_threads)
    assert sorted(blocks) == [(start, min(block_size, n_items - start)) for start in range(0, n_items, block_size)]


def test_every_task_runs_exactly_once_with_more_callers_than_teams():
    n_callers = 20  # the pool has 16 teams
    all_inside = threading.Barrier(n_callers, timeout=PATIENCE)

    def call(count):
        done = []

        def task(index, thread):
            if index == 0:
                all_inside.wait()
            done.append(index)

        run_tasks(task, count, 2)
        return sorted(done)

    counts = range(100, 100 + n_callers)
    with ThreadPoolExecutor(n_callers) as callers:
        assert list(callers.map(call, counts)) == [list(range(count)) for count in counts]


@pytest.mark.parametrize("n_threads", [1, 2, 3])
def test_spare_helpers_stay_out_of_a_smaller_run(n_threads):
    assert len(system_threads(calls_on_threads(4, run_tasks, 4, 4))) == 4
    calls = calls_on_threads(n_threads, run_tasks, 100, n_threads)
    assert {thread for _, thread, _ in calls} == set(range(n_threads))
    assert len(system_threads(calls)) == n_threads


@linux
def test_spare_helpers_are_not_woken_and_all_helpers_exit():
    code = """
import os, time
from helpers import run_python
from kernels.pool_calls import *
def switches():
    status = {name: open(f"/proc/self/task/{name}/status").read().split() for name in os.listdir("/proc/self/task")}
    return {name: int(words[words.index("voluntary_ctxt_switches:") + 1]) for name, words in status.items()}
others = set(switches())
calls_on_threads(8, run_tasks, 8, 8)
before, n_woken = switches(), 0
for _ in range(30):
    time.sleep(0.002)
    run_tasks(lambda *_: time.sleep(0.001), 2, 2)
print(len(set(before) - others), sum(count - before[name] > 10 for name, count in switches().items() if name in before))
for _ in range(600):
    time.sleep(0.1 * (len(os.listdir("/proc/self/task")) > len(others)))
print(set(switches()) == others, len(system_threads(calls_on_threads(3, run_tasks, 3, 3))))
"""
    # The caller and one helper take turns, unless that helper rests because the machine is busy.
    assert run_python(code, timeout=300).splitlines() in (["7 2", "True 3"], ["7 1", "True 3"])


def test_little_work_gets_one_thread():
    assert [threads_for(8, work) for work in (-1, 0, 1000)] == [1, 1, 1]


def test_jobs_run_together_in_the_callers_context_and_keep_their_order():
    together, setting = threading.Barrier(3, timeout=PATIENCE), ContextVar("setting")
    setting.set("the caller's")

    def job(number):
        together.wait()
        return number, setting.get(), threading.get_ident(), is_cancelled()

    results = map_jobs(job, range(6), 3)
    assert [(*result[:2], result[3]) for result in results] == [(number, "the caller's", False) for number in range(6)]
    assert len({result[2] for result in results} | {threading.get_ident()}) == 3


@pytest.mark.parametrize("long_one", [0, 1])
def test_a_thread_whose_job_has_ended_helps_the_kernels_of_another(long_one):
    together, job_threads = threading.Barrier(2, timeout=PATIENCE), set()

    def job(number):
        together.wait()
        job_threads.add(threading.get_ident())
        share = threads_for(99, MUCH_WORK)
        together.wait()
        if number == long_one:
            assert comes_true(lambda: threads_for(99, MUCH_WORK) == 2)
            assert system_threads(calls_on_threads(2, run_tasks, 20, 99)) == job_threads
        return share

    assert map_jobs(job, range(2), 2) == [1, 1]
    assert comes_true(lambda: threads_for(99, MUCH_WORK) == 99)


def test_nested_jobs_and_their_kernels_stay_on_the_threads_that_were_asked_for():
    seen, done = set(), []

    def task(path, seats, index, seat):
        assert seat < 3 and seats[seat].acquire(blocking=False)
        seen.add(threading.get_ident())
        time.sleep(0.0002)
        done.append((*path, index))
        seats[seat].release()

    def job(path):
        if len(path) == 2:
            return run_tasks(partial(task, path, [threading.Lock() for _ in range(3)]), 7, 3)
        return map_jobs(job, [(*path, index) for index in range(3)], 5)

    for _ in range(20):
        seen.clear(), done.clear()
        job(())
        assert sorted(done) == list(itertools.product(range(3), range(3), range(7))) and len(seen) <= 5


def test_an_error_cancels_running_jobs_and_no_more_start():
    has_started, saw_cancellation = threading.Event(), []

    def long_job():
        has_started.set()
        saw_cancellation.append(comes_true(is_cancelled))
        check_interrupts()

    def failing_job():
        has_started.wait(PATIENCE)
        fail()

    with pytest.raises(LookupError, match="a job failed"):
        run_jobs([long_job, failing_job, long_job], 2)
    assert saw_cancellation == [True] and not is_cancelled()


@linux
def test_ctrl_c_is_heard_while_the_caller_waits_for_another_threads_kernel():
    code = """
import os, signal, threading, time
import numpy as np
import fastboost as fb
from fastboost._core.threads import run_jobs
signal.signal(signal.SIGINT, signal.default_int_handler)
X, has_started = np.random.default_rng(0).normal(size=(60_000, 2)), threading.Event()
def endless():
    has_started.set()
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    fb.FastBoostRanker(loss="pairwise", n_estimators=10**6, n_jobs=1).fit(X, X[:, 0], qid=np.zeros(len(X), int))
try:
    run_jobs([has_started.wait, endless], 2)
except KeyboardInterrupt:
    print("heard")
"""
    assert run_python(code, timeout=120) == "heard"


def test_warnings_of_jobs_come_in_order_and_point_at_the_caller():
    second_has_warned = threading.Event()
    jobs = [
        lambda: second_has_warned.wait(PATIENCE) and warn(ReadingWarning("first")),
        lambda: (warn(DriftWarning("second")), second_has_warned.set()),
    ]
    with pytest.warns(Warning) as caught:
        run_jobs(jobs, 2)
    found = [(str(each.message), each.category, each.filename) for each in caught]
    assert found == [("first", ReadingWarning, __file__), ("second", DriftWarning, __file__)]


def test_the_first_of_many_failing_jobs_gives_the_error():
    for _ in range(300):
        with pytest.raises(KeyError, match="0"):
            map_jobs({}.__getitem__, range(8), 4)


def test_reading_a_frame_on_threads_leaves_the_filters_of_warnings_alone():
    X = pd.DataFrame(np.arange(240_000).reshape(-1, 20) % 7).astype("Int64").mask(lambda each: each == 0)
    model = regressor(1, n_jobs=4).fit(X, np.arange(len(X)))
    before = list(warnings.filters)
    for _ in range(15):
        model.predict(X)
    assert warnings.filters == before
