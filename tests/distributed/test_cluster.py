"""Real workers in processes of their own, on loopback."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from distributed.utils import get_mp_context
from helpers import classifier, cut, fingerprint, fits_of_every_kind, frame, numbers, regressor, thirds
from sklearn.base import clone

import fastboost as fb
from fastboost.data.read.tables import Batch
from fastboost.distributed.cluster import fit_on_cluster
from fastboost.distributed.placement import LIMIT_KEY, Workload

FITS = fits_of_every_kind()
BOUNDS = [10, 10, 200, 230, 700]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module", autouse=True)
def workers_start_quickly():
    """On Linux, forks workers from a server that has imported the large libraries. Each imports fastboost itself."""
    method = "forkserver" if sys.platform == "linux" else "spawn"
    with dask.config.set({"distributed.worker.multiprocessing-method": method}):
        if method == "forkserver":
            get_mp_context().set_forkserver_preload(["distributed", "dask.dataframe", "sklearn.metrics", "pytest"])
        yield


def start(n_workers, **options):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0} | options
    return LocalCluster(n_workers=n_workers, worker_dashboard_address="127.0.0.1:0", silence_logs=50, **options)


@pytest.fixture(scope="module")
def shared_client():
    with start(3) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    with (
        dask.config.set({"scheduler": shared_client, "distributed.scheduler.work-stealing": False}),
        shared_client.as_current(),
    ):
        yield shared_client


@pytest.fixture(autouse=True)
def rows_stay_in_place():
    """Without this, tables as small as these would never train on several workers."""
    with dask.config.set({LIMIT_KEY: 0}):
        yield


@pytest.fixture
def small_tables_move(rows_stay_in_place):
    with dask.config.set(fastboost={}):  # the defaults
        yield


@pytest.fixture
def attempts(caplog):
    """A function that returns the number of workers of each attempt at a fit so far."""
    caplog.set_level("INFO", "fastboost")
    return lambda: [record.args[0] for record in caplog.records if record.msg.startswith("training on")]


def spread(client, arguments, owners):
    """Uneven partitions, one of them empty, held by those workers."""
    workers, collections = sorted(client.nthreads()), {}
    for name, whole in arguments.items():
        parts = [part[name] for part in cut(arguments, BOUNDS)]
        futures = [
            client.scatter([part], workers=[workers[owner]], hash=False)[0]
            for part, owner in zip(parts, owners, strict=True)
        ]
        if isinstance(whole, pd.DataFrame):
            collections[name] = dd.from_delayed(futures, meta=whole[:0], verify_meta=False)
        else:
            collections[name] = da.concatenate(
                [da.from_delayed(future, part.shape, part.dtype) for future, part in zip(futures, parts, strict=True)]
            )
    return collections


OWNERS = {
    "1 worker": (0,) * 6,
    "2 workers": (1, 0, 0, 1, 0, 1),
    "3 workers": (2, 1, 0, 1, 2, 0),
    "1 idle": (0, 2, 0, 0, 0, 0),
}
CASES = [("plain", layout) for layout in OWNERS] + [
    ("classes", "1 idle"),
    ("offset", "2 workers"),
    ("ranking", "3 workers"),
    ("combinations", "3 workers"),
    ("text", "2 workers"),
]


@pytest.mark.parametrize(("name", "layout"), CASES)
def test_any_cluster_gives_the_model_of_one_machine(client, attempts, name, layout):
    (model, arguments), owners = FITS[name], OWNERS[layout]
    alone, together = clone(model).fit(**arguments), clone(model).fit(**spread(client, arguments, owners))
    assert fingerprint(together) == fingerprint(alone)
    assert together.history_ == alone.history_
    assert attempts()[0] >= min(len(set(owners)), 2)  # Dask may spread the partitions further


def test_sampled_edges_an_eval_set_and_vectors_in_other_chunks(client):
    X, y = numbers(230_000, 3)
    X[:, 1], (other, goal) = X[:, 1].round(), numbers(500, 3, seed=1)
    model = regressor(3, max_depth=8, eval_metric=["mae", lambda y, predicted, **_: np.cumsum(y * predicted)[-1]])
    sets = [(other, goal), {"X": da.from_array(other, (90, 2)), "y": goal, "sample_weight": da.ones(500, chunks=77)}]
    together = clone(model).fit(da.from_array(X, (50_001, 2)), da.from_array(y, 9999), eval_set=sets)
    assert fingerprint(together) == fingerprint(model.fit(X, y, eval_set=[(other, goal)]))
    assert together.history_["eval_0"] == together.history_["eval_1"] == model.history_["eval_0"]


def test_x_and_y_of_one_lazy_frame_stay_row_for_row(client, tmp_path):
    X, y = numbers(1200)
    for number, part in enumerate(np.split(np.column_stack([X, y, np.arange(1200) % 7]), 6)):
        pd.DataFrame(part, columns=[*"abcde", "y", "key"]).to_parquet(tmp_path / f"{number}.parquet")
    table = dd.read_parquet(tmp_path)  # of which Dask would fuse more partitions for y than for X
    expected = fingerprint(regressor().fit(table[[*"abcde"]].compute(), y))
    for target in (table["y"], table["y"].repartition(npartitions=4), y):
        assert fingerprint(regressor().fit(table[[*"abcde"]], target)) == expected
    mixed = table.shuffle("key")  # whose rows come in another order each time that it is computed
    assert fingerprint(regressor().fit(mixed[[*"abcde"]], mixed["y"])) == expected


def test_predictions_and_explanations_are_lazy(client):
    X, y = frame()
    table, model = dd.from_pandas(X.assign(y=np.array(["a", "b", "c"])[thirds(y)]), npartitions=4), classifier(3)
    model.fit(table.drop(columns="y"), table["y"])
    for method in (model.predict, model.predict_proba, model.predict_raw, model.decision_function):
        assert isinstance(method(table, offset=y), da.Array)
        np.testing.assert_array_equal(method(table, offset=y).compute(), method(X, offset=y))
    lazy, eager = fb.shap_values(model, table), fb.shap_values(model, X)
    np.testing.assert_array_equal(lazy.values.compute(), eager.values)
    np.testing.assert_array_equal(lazy.base_values.compute(), eager.base_values)


def test_a_frame_with_a_column_called_chunks_is_no_array(client):
    X, y = numbers()
    X = pd.DataFrame(X).add_prefix("x").rename(columns={"x0": "chunks"})
    table, local = dd.from_pandas(X, npartitions=3), regressor(2).fit(X, y)
    assert fingerprint(regressor(2).fit(table, y)) == fingerprint(local)
    np.testing.assert_array_equal(local.predict(table).compute(), local.predict(X))


@pytest.mark.parametrize("rows", [slice(151, None), slice(None, 420), slice(100, 500)])
def test_a_slice_of_a_frame(client, rows):
    X, y = frame()
    part, own = dd.from_pandas(X.assign(y=y), npartitions=5).loc[rows], X.assign(y=y).loc[rows]
    model = regressor(2).fit(part[list(X)], part["y"])
    assert fingerprint(model) == fingerprint(regressor(2).fit(own[list(X)], own["y"]))
    np.testing.assert_array_equal(model.predict(part, offset=part["y"]).compute(), model.predict(own, offset=own["y"]))
    np.testing.assert_array_equal(part.assign(p=model.predict(part)).compute()["p"], model.predict(own))


@pytest.mark.parametrize("index", [np.arange(600) // 7, [f"k{-row % 50}" for row in range(600)]])
def test_predictions_go_back_into_their_frame_and_score_is_lazy_too(client, index):
    X, y = frame()
    local, model = X.assign(y=y).set_index(np.array(index)), regressor(3).fit(X, y)
    table = dd.from_pandas(local, npartitions=4, sort=False)
    for rows in (table, table[table.visits > 4], table.reset_index(drop=True), table.set_index("y", drop=False)):
        assigned = rows.assign(predicted=model.predict(rows[list(X)])).compute()
        np.testing.assert_array_equal(assigned.predicted, model.predict(assigned))
        assert model.score(rows, rows["y"]) == pytest.approx(model.score(assigned, assigned["y"]))
    rows, model = table.repartition(npartitions=2), classifier(3).fit(X, y > 3)
    rows["chance"] = model.predict_proba(rows, offset=y)[:, 1]
    np.testing.assert_array_equal(rows.compute().chance, model.predict_proba(X, offset=y)[:, 1])


def test_spreads_curves_and_interactions_are_lazy(client):
    X, y = numbers()
    lazy, gaussian = da.from_array(X, chunks=(200, 5)), regressor(loss="gaussian").fit(X, y)
    survival = fb.FastBoostSurvival(n_estimators=3).fit(X, np.exp(y), event=y < 1)
    for call in (
        lambda rows: gaussian.predict(rows, return_std=True)[1],
        lambda rows: survival.predict_survival(rows, [1, 2]),
        lambda rows: fb.shap_interaction_values(gaussian, rows).values,
    ):
        np.testing.assert_array_equal(call(lazy).compute(), call(X))
    assert survival.score(lazy, da.from_array(np.exp(y)), y < 1) == survival.score(X, np.exp(y), y < 1)


def is_idle(client):
    def has_fit(dask_worker):
        return any(name.startswith("fastboost") for name in dask_worker.handlers) or bool(dask_worker.active_threads)

    deadline = time.monotonic() + 30
    while any(client.run(has_fit).values()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not any(client.run(has_fit).values())


def test_what_cannot_be_distributed_is_refused_and_one_workers_error_is_raised(client):
    X, y = numbers(900)
    owners = (0, 0, 1, 1, 2, 2)
    with pytest.raises(ValueError, match="exact"):
        regressor(tree_method="exact").fit(**spread(client, {"X": X, "y": y}, owners))
    with pytest.raises(ValueError, match="several partitions"):
        fb.FastBoostRanker(n_estimators=2).fit(
            **spread(client, {"X": X, "y": thirds(y), "qid": np.arange(900) // 7}, owners)
        )
    with pytest.raises(ValueError, match="NaN"):
        regressor().fit(**spread(client, {"X": X, "y": np.append(y[1:], np.nan)}, owners))
    assert is_idle(client)


@pytest.mark.parametrize(("limit", "n_workers"), [("1 MB", 1), (0, 3)])
def test_cancelling_frees_the_workers(client, attempts, limit, n_workers, monkeypatch):
    def interrupt(*arguments, **options):
        time.sleep(0.5)
        raise KeyboardInterrupt

    monkeypatch.setattr("fastboost.distributed.cluster.wait", interrupt)
    with pytest.raises(KeyboardInterrupt), dask.config.set({LIMIT_KEY: limit}):
        regressor(10**7).fit(**spread(client, dict(zip("Xy", numbers(900), strict=True)), OWNERS["3 workers"]))
    assert is_idle(client)
    assert attempts() == [n_workers]


def test_a_fit_survives_a_killed_worker_and_data_that_is_gone_is_an_error(tmp_path, caplog):
    marker = str(tmp_path / "killed")

    def die_once(progress):
        if progress.round == 7 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)

    caplog.set_level("INFO", "fastboost")
    model, arguments = FITS["automatic"]
    model = clone(model).set_params(effort="fast")
    # By default Dask closes a worker that takes over 15 seconds to restart, as one does on a slow machine. `spread`
    # could then pick that worker just before it is closed, and wait for it for ever.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patience, start(3) as cluster, Client(cluster) as client:
        table = dd.from_pandas(arguments["X"].assign(y=arguments["y"]), npartitions=12).persist()
        wait(table)
        survivor = clone(model).set_params(callbacks=die_once).fit(table.drop(columns="y"), table["y"])
        assert fingerprint(survivor) == fingerprint(clone(model).fit(**arguments))
        assert "resuming after" in caplog.text and "after 0 trees" not in caplog.text

        Path(marker).unlink()
        with pytest.raises(RuntimeError, match="cannot compute it again"):
            regressor(20, callbacks=die_once).fit(**spread(client, arguments, OWNERS["2 workers"]))


def test_a_cluster_with_tls():
    X, y = numbers()
    with start(2, security=True, protocol="tls://") as cluster, Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        assert fingerprint(regressor().fit(**spread(client, {"X": X, "y": y}, (0, 1) * 3))) == fingerprint(
            regressor().fit(X, y)
        )


@pytest.mark.usefixtures("small_tables_move")
class TestSmallTables:
    @pytest.mark.parametrize("name", ["plain", "classes", "ranking", "automatic", "groups", "text", "cox"])
    def test_one_worker_gives_the_model_of_one_machine(self, client, attempts, name):
        model, arguments = FITS[name]
        moved = clone(model).set_params(n_jobs=2).fit(**spread(client, arguments, OWNERS["3 workers"]))
        alone = clone(model).fit(**arguments)
        assert (fingerprint(moved), moved.history_, attempts()) == (fingerprint(alone), alone.history_, [1])

    def test_the_worker_gets_every_partition_in_order_and_no_log(self, client):
        def describe(tables, log, n_threads, check_cancelled):
            return [[int(batch.X[0, 0]) for batch in table.read()] for table in tables], tables[0].comm.size, log

        X = da.from_array(np.arange(24.0).reshape(-1, 1), chunks=2)
        described, _ = fit_on_cluster(describe, [Batch(X), Batch(X[20:])], Workload(False, False))
        assert described == ([list(range(0, 24, 2)), [20, 22]], 1, None)

    def test_the_limit_counts_eval_sets(self, client, attempts):
        X, y = numbers(900)  # 43 kB
        with dask.config.set({LIMIT_KEY: "60 kB"}):
            for eval_set in (None, [(X, y)]):
                regressor(1).fit(**spread(client, {"X": X, "y": y}, OWNERS["3 workers"]), eval_set=eval_set)
        assert attempts() == [1, 3]

    def test_rows_stay_if_no_worker_has_room(self, client, attempts, monkeypatch):
        monkeypatch.setattr("fastboost.distributed.placement.MAX_SHARE_OF_ROOM", 1e-9)
        regressor(1).fit(**spread(client, dict(zip("Xy", numbers(900), strict=True)), OWNERS["3 workers"]))
        assert attempts() == [3]

    def test_warnings_errors_callbacks_and_budgets_reach_the_client(self, client, attempts):
        (X, y), owners = numbers(900), OWNERS["3 workers"]
        table = spread(client, {"X": X, "y": y}, owners)
        stopped = regressor(50, callbacks=lambda progress: progress.round == 3).fit(**table)
        assert fingerprint(stopped) == fingerprint(regressor(3).fit(X, y))
        assert fingerprint(regressor(50, time_budget=1e-6).fit(**table)) == fingerprint(regressor(1).fit(X, y))
        with pytest.warns(UserWarning, match="looks nothing like"):
            regressor(2).fit(**table, eval_set=[(X + 6, y)])
        odd = X.astype(object)
        odd[220, 0] = {}
        with pytest.raises(TypeError, match="partition 2"):
            regressor(2).fit(**spread(client, {"X": odd, "y": y}, owners))
        assert set(attempts()) == {1}
        assert is_idle(client)

    def test_more_fits_at_once_than_the_workers_have_threads(self, client, attempts, tmp_path):
        def await_the_others(progress):
            (tmp_path / str(threading.get_native_id())).touch()
            deadline = time.monotonic() + 30
            while len(list(tmp_path.iterdir())) < 4:
                assert time.monotonic() < deadline
                time.sleep(0.01)

        X, y = numbers(900)
        table, model = spread(client, {"X": X, "y": y}, OWNERS["2 workers"]), regressor(2, callbacks=await_the_others)
        with ThreadPoolExecutor(4) as pool:
            fits = [pool.submit(copy_context().run, clone(model).fit, **table) for _ in range(4)]
        assert [fingerprint(fit.result()) for fit in fits] == [fingerprint(regressor(2).fit(X, y))] * 4
        assert attempts() == [1] * 4

    def test_a_lost_worker_is_replaced_and_after_two_the_rows_stay(self, attempts, tmp_path):
        def die_twice(progress):
            if progress.round == 2 and len(list(tmp_path.iterdir())) < 2:
                (tmp_path / str(os.getpid())).touch()
                os._exit(1)

        X, y = numbers(1200)
        with start(4) as cluster, Client(cluster):
            survivor = regressor(3, max_depth=2, callbacks=die_twice).fit(da.from_array(X, chunks=(50, 5)), y)
        assert fingerprint(survivor) == fingerprint(regressor(3, max_depth=2).fit(X, y))
        first, second, third = attempts()
        assert first == second == 1 < third
