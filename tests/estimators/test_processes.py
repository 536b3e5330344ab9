import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from helpers import fingerprint, numbers, regressor, run_python
from threadpoolctl import threadpool_limits

from fastboost._core.threads import _quota, count_threads

pytestmark = pytest.mark.slow

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")


@linux
@pytest.mark.parametrize("n_estimators", [10**7, "auto"])
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_usable(n_estimators):
    code = """
import os, signal, threading
from helpers import *
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y = numbers(50_000, 20)
model = regressor(2).fit(X, y)
before = model.predict(X)
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.set_params(n_estimators=N_ESTIMATORS, max_depth=None, learning_rate=1e-3, n_jobs=2).fit(X, y)
except KeyboardInterrupt:
    print(np.array_equal(model.predict(X), before), model.set_params(n_estimators=1).fit(X, y).n_estimators_)
"""
    assert run_python(code.replace("N_ESTIMATORS", repr(n_estimators))) == "True 1"


@linux
def test_a_forked_child_fits_the_same_model_with_helpers_of_its_own():
    # A child that counted on its parent's helper threads would also finish the fit, but on one thread.
    code = """
import os, signal
from helpers import *
from kernels.pool_calls import *
def fit_and_count_threads():
    model = regressor(3, n_jobs=2).fit(*numbers(50_000))
    return fingerprint(model), len(system_threads(calls_on_threads(2, run_tasks, 2, 2)))
parent, n_parent_threads = fit_and_count_threads()
if os.fork() == 0:
    signal.alarm(150)
    child, n_child_threads = fit_and_count_threads()
    print(child == parent, n_parent_threads, n_child_threads, flush=True)
    os._exit(0)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code, timeout=300).splitlines() == ["True 2 2", "0"]


@linux
@pytest.mark.parametrize(
    ("paused", "call"),
    [
        ("fastboost.model.model.TableScorer", "model.predict(X)"),
        ("fastboost.model.predictor.make_plan", "model.predict(X)"),
        ("fastboost.explain.attribution.trace_paths", "fb.shap_values(model, X[:9]).values"),
        ("fastboost.model.forest.Forest.depths.compute", "model.predict(X)"),
    ],
)
def test_a_child_can_use_a_model_that_another_thread_was_preparing_at_the_fork(paused, call):
    code = f"""
import os, signal, threading, time
from helpers import *
import fastboost
X, y = numbers(1000)
model, is_inside, original = regressor().fit(X, y), threading.Event(), {paused}
def pause(*arguments):
    is_inside.set(), time.sleep(0.3)
    return original(*arguments)
{paused} = pause
threading.Thread(target=lambda: {call}).start()
assert is_inside.wait(60)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(int(not np.isfinite({call}).all()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code) == "0"


def test_threads_share_a_model_and_fit_their_own():
    X, y = numbers(5000)
    model = regressor().fit(X, y)
    with ThreadPoolExecutor(6) as pool:
        predictions = list(pool.map(model.predict, [X, X[:3]] * 12))
        fits = list(pool.map(lambda _: fingerprint(regressor().fit(X, y)), range(6)))
    assert all(np.array_equal(found, predictions[0][: len(found)]) for found in predictions)
    assert fits == [fingerprint(model)] * 6


def test_the_default_thread_count_respects_limits(monkeypatch):
    assert run_python("from fastboost._core.threads import *; print(count_threads(None))", OMP_NUM_THREADS="1") == "1"
    with threadpool_limits(1):
        assert count_threads(None) == 1
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)  # it reads affinity and container quotas
    with threadpool_limits(64):
        assert (count_threads(None), count_threads(-1), count_threads(-2), count_threads(3)) == (2, 2, 1, 3)


def test_a_threadpoolctl_limit_binds_only_its_own_thread(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        unlimited = second.submit(count_threads, None).result()
        first.submit(threadpool_limits, 1, "openmp").result()
        assert [each.submit(count_threads, None).result() for each in (first, second)] == [1, unlimited]


@linux
@pytest.mark.unsanitized
def test_a_fit_goes_on_when_no_thread_can_start():
    code = """
import resource
from helpers import *
X, y = numbers(300)
expected = fingerprint(fb.FastBoostRegressor(n_jobs=1).fit(X, y))
fb.FastBoostRegressor(n_estimators=1, n_jobs=2).fit(X[:5, :1], y[:5])
if os.getuid() == 0:  # whom no limit on threads binds
    os.setuid(65534)
resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
n_threads = len(os.listdir("/proc/self/task"))
found = fingerprint(fb.FastBoostRegressor(n_jobs=4).fit(X, y))
print(found == expected, len(os.listdir("/proc/self/task")) <= n_threads)
"""
    assert run_python(code) == "True True"


@linux
def test_binding_openmp_threads_leaves_us_all_cores():
    code = "import sklearn.ensemble; from fastboost._core.threads import *; print(count_threads(None))"
    assert run_python(code, OMP_PROC_BIND="true", OMP_NUM_THREADS="999") == str(
        min(joblib.cpu_count(), _quota(Path("/")))
    )


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        (
            "0::/user.slice/job.scope",
            {"user.slice/cpu.max": "250000 100000", "user.slice/job.scope/cpu.max": "max 100000"},
        ),
        (
            "3:cpu,cpuacct:/job\n0::/",
            {"cpu,cpuacct/job/cpu.cfs_quota_us": "300", "cpu,cpuacct/job/cpu.cfs_period_us": "100"},
        ),
    ],
)
def test_the_quota_of_an_enclosing_control_group_counts(listing, files, tmp_path):
    for name, text in {
        "proc/self/cgroup": listing,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _quota(tmp_path) == 3


@linux
@pytest.mark.unsanitized
def test_a_failed_allocation_is_a_memory_error_and_fits_leak_nothing():
    code = """
import resource
from helpers import *
def megabytes(field):
    return int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGE_SIZE") // 2**20
X, y = numbers(300)
for count in range(1100):
    before = megabytes(1) if count <= 100 else before
    regressor(2, max_depth=3, n_jobs=1).fit(X, y).predict(X)
print(megabytes(1) - before < 3)
X, y = numbers(2_000_000, 2)
for spare in (10, 40, 70):
    resource.setrlimit(resource.RLIMIT_AS, ((megabytes(0) + spare) * 2**20, -1))
    try:
        regressor(2, n_jobs=1).fit(X, y)
    except MemoryError:
        print("refused")
"""
    assert run_python(code).split() == ["True", "refused", "refused", "refused"]
