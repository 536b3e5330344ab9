"""On a busy machine, the number of threads that a kernel may use changes at any moment."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import classifier, fingerprint, frame, hash_of, notes, numbers, regressor, thirds
from scipy import sparse

import fastboost as fb
from fastboost._kernels.runtime import threads

HEADERS = Path(__file__).parents[2] / "src/fastboost/_kernels/runtime"

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")


class Pool(ctypes.Structure):
    _fields_ = (("run", ctypes.c_void_p), ("available", ctypes.c_void_p))


@pytest.fixture(scope="module")
def restless(tmp_path_factory):
    source, built = Path(__file__).with_name("restless_pool.c"), tmp_path_factory.mktemp("pool") / "restless.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-I", HEADERS, source, "-o", built], check=True)
    return ctypes.CDLL(str(built))


@pytest.mark.parametrize("n_threads", [1, 2, 4])
def test_a_kernel_gets_at_least_one_thread_and_no_more_than_it_asked_for(restless, n_threads):
    # Kernels divide by this number, and have scratch memory for only the threads that they asked for.
    assert {restless.available(n_threads) for _ in range(2000)} == set(range(1, n_threads + 1))


def results(n_jobs):
    (X, y), (table, target) = numbers(20_000, 12, missing=0.05), frame(1000)
    thin, table = sparse.csr_array(np.where(X > 1.5, X, 0)), table.join(notes(len(table))[0])
    for model, rows, labels, arguments in [
        (regressor(3, max_depth=8), X, y, {}),
        (regressor(2, tree_method="exact"), X[:5000], y[:5000], {}),
        (regressor(3, loss="quantile", quantile=[0.1, 0.9], grow_policy="symmetric"), X, y, {}),
        (classifier(3, grow_policy="leafwise", subsample=0.3, sampling="mvs", vector_leaves=True), X, thirds(y), {}),
        (classifier(3), thin, y > 0, {}),
        (fb.FastBoostRanker(n_estimators=3), X, thirds(y), {"qid": np.arange(len(X)) % 700}),
        (fb.FastBoostRegressor(learning_rate=0.8), table, target, {}),
    ]:
        model.set_params(n_jobs=n_jobs).fit(rows, labels, **arguments)
        explained = fb.shap_values(model, rows[:200], n_jobs=n_jobs)
        yield fingerprint(model), hash_of(model.predict_raw(rows)), hash_of(explained.values)


def test_no_result_changes_while_helpers_come_and_go(restless, monkeypatch):
    pool = Pool.in_dll(ctypes.CDLL(threads.__file__), "fastboost_pool")
    monkeypatch.setattr(pool, "available", ctypes.cast(restless.available, ctypes.c_void_p).value)
    assert list(results(4)) == list(results(1))
