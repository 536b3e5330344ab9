"""The kernels' thread pool and `Workers`. Time limits only keep a failure from hanging: no test measures speed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial

import pytest
from kernels.pool_calls import calls_on_threads, run_blocks, run_tasks, system_threads, threads_for

from fastboost._core.threads import Workers
from fastboost._kernels.runtime.threads import cap_threads

PATIENCE = 60  # seconds
MUCH_WORK = 1e12  # nanoseconds


@pytest.fixture(autouse=True)
def no_cap():
    cap_threads(0)
    yield
    cap_threads(0)


def comes_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()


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


@pytest.mark.parametrize(("cap", "n_threads", "expected"), [(1, 4, 1), (2, 4, 2), (4, 2, 2), (0, 2, 2), (0, 1, 1)])
def test_spare_helpers_stay_out_of_a_capped_or_smaller_run(cap, n_threads, expected):
    assert len(system_threads(calls_on_threads(4, run_tasks, 4, 4))) == 4
    cap_threads(cap)
    calls = calls_on_threads(expected, run_tasks, 100, n_threads)
    assert {thread for _, thread, _ in calls} == set(range(expected))
    assert len(system_threads(calls)) == threads_for(n_threads, MUCH_WORK) == expected


def test_a_cap_binds_only_its_own_thread_until_it_is_lifted():
    cap_threads(2)
    with ThreadPoolExecutor(1) as other:
        assert (threads_for(8, MUCH_WORK), other.submit(threads_for, 8, MUCH_WORK).result()) == (2, 8)
    cap_threads(0)
    assert threads_for(8, MUCH_WORK) == 8


def test_little_work_gets_one_thread():
    assert [threads_for(8, work) for work in (-1, 0, 1000)] == [1, 1, 1]


def test_workers_run_jobs_together_in_the_callers_context_and_keep_their_order():
    together, setting = threading.Barrier(3, timeout=PATIENCE), ContextVar("setting")
    setting.set("the caller's")

    def job(number):
        together.wait()
        return number, setting.get(), threading.get_ident()

    with Workers(3) as workers:
        results = workers.run([partial(job, number) for number in range(6)])
    assert [result[:2] for result in results] == [(number, "the caller's") for number in range(6)]
    assert len(system_threads(results)) == 3 and not workers.is_cancelled


def test_a_jobs_share_of_the_threads_grows_as_the_others_end():
    together = threading.Barrier(2, timeout=PATIENCE)

    def short_job():
        share = threads_for(99, MUCH_WORK)
        together.wait()
        return share

    def long_job():
        first_share = short_job()
        comes_true(lambda: workers.n_unfinished == 1)
        workers.take_share()
        return first_share, threads_for(99, MUCH_WORK)

    with Workers(6) as workers:
        assert workers.run([long_job, short_job]) == [(3, 6), 3]
    assert threads_for(99, MUCH_WORK) == 99


def test_an_error_cancels_running_and_waiting_jobs():
    has_started, saw_cancellation = threading.Event(), []

    def long_job():
        has_started.set()
        saw_cancellation.append(comes_true(lambda: workers.is_cancelled))

    def failing_job():
        has_started.wait(PATIENCE)
        fail()

    with Workers(2) as workers:
        with pytest.raises(LookupError, match="a job failed"):
            workers.run([long_job, failing_job, long_job])
        assert saw_cancellation == [True, True]  # and both had ended before the error was raised


def test_on_one_thread_no_job_starts_after_an_error():
    started = []
    with Workers(1) as workers, pytest.raises(LookupError, match="a job failed"):
        workers.run([lambda: started.append(threading.get_ident()), fail, lambda: started.append("too late")])
    assert started == [threading.get_ident()]
