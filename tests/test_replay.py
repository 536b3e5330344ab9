"""The trace and the replay that `make cores` projects from."""

import shutil
import sys
from pathlib import Path

import pytest
from helpers import numbers, regressor

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.cores import trace
from benchmarks.cores.replay import Replay
from benchmarks.cores.trace import Costs, Region, Work

FREE = Costs(region=0, task=0, wake=0)


@pytest.mark.parametrize(("n_cores", "expected"), [(1, 10), (2, 6), (8, 3), (16, 3)])
def test_even_tasks_follow_amdahls_law(n_cores, expected):
    assert Replay(n_cores, FREE).seconds([Work(2), Region(16, False, [1] * 8)]) == expected


def test_a_region_waits_for_its_longest_task_and_pays_the_pools_costs():
    steps = [Region(4, False, [5, 1, 1])]
    assert Replay(4, Costs(region=0.5, task=0.25, wake=0)).seconds(steps) == 5.75
    assert Replay(4, Costs(region=0, task=0, wake=3)).seconds(steps) == 5
    assert Replay(4, Costs(region=0, task=0, wake=4.5)).seconds(steps) == 4.5 + 1 + 4.5  # the caller must be woken too


def test_jobs_take_turns_at_the_gil_and_a_free_thread_helps_a_jobs_kernel():
    assert Replay(2, FREE).seconds([Region(2, True, [[Work(1, with_gil=1)]] * 2)]) == 2
    assert Replay(2, FREE).seconds([Region(2, True, [[Work(1), Region(2, False, [2, 2])], [Work(1)]])]) == 3


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
@pytest.mark.unsanitized
def test_a_trace_has_the_regions_of_many_threads_and_changes_no_model():
    (X, y), traced = numbers(50_000), regressor(3, n_jobs=8)
    steps = trace.record(lambda: traced.fit(X, y), 8)
    assert max(step.n_threads for step in steps if isinstance(step, Region)) == 8
    assert Replay(1, FREE).seconds(steps) >= trace.total_seconds(steps) * 0.999
    assert (traced.predict(X) == regressor(3).fit(X, y).predict(X)).all()
