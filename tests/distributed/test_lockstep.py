"""Threads stand in for workers, which is quick enough to try every kind of fit on awkward layouts."""

import functools
import itertools
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import cut, fingerprint, fits_of_every_kind, notes, numbers, regressor
from sklearn.base import clone

import fastboost as fb
from fastboost._core.options import Options
from fastboost._core.rows import Communicator
from fastboost.auto import presets
from fastboost.data.read.tables import Batch, Batches
from fastboost.distributed.cluster import fit_on_worker
from fastboost.estimators.base import _choose_mode
from fastboost.fit.inputs import FitRequest
from fastboost.fit.replay import ReplayLog
from fastboost.model.model import Model

pytestmark = pytest.mark.slow

FITS = fits_of_every_kind()
BOUNDS = [10, 10, 200, 230, 700]  # partition 1 is empty
LAYOUTS = {
    "the first is idle": [[1], [0, 2, 3, 4, 5]],
    "the second is idle": [[0, 2, 3, 4, 5], [1]],
    "one has ten rows": [[2, 4], [0], [1, 3, 5]],
}


def train_on_worker(request, *arguments):
    return fit_on_worker(_choose_mode(request.options), request, *arguments)


class Lockstep(Communicator):
    """Each worker sees the others' items only as pickles. One that skips or adds an exchange breaks the barrier."""

    def __init__(self, rank, board, barrier):
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier

    def gather(self, item):
        self.board[self.rank] = pickle.dumps(item)
        self.barrier.wait()
        items = list(self.board)
        self.barrier.wait()
        return list(map(pickle.loads, items))


@functools.cache
def fingerprint_on_one_machine(name):
    model, arguments = FITS[name]
    return fingerprint(clone(model).fit(**arguments))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", FITS)
def test_workers_keep_step_and_all_reach_the_model_of_one_machine(name, layout):
    (model, arguments), shares = FITS[name], LAYOUTS[layout]
    batches = [Batch(**part) for part in cut(arguments, BOUNDS)]
    board, barrier = [None] * len(shares), threading.Barrier(len(shares), timeout=15)

    def work(rank):
        table = Batches(lambda: [batches[each] for each in shares[rank]], Lockstep(rank, board, barrier), shares[rank])
        options = Options.checked(model.get_params())
        result = train_on_worker(FitRequest(model._task, options, None), time.time(), [table], ReplayLog(), 1)
        return fingerprint(Model(pickle.loads(pickle.dumps(result)).model))  # as it travels to the client

    with ThreadPoolExecutor(len(shares)) as pool:
        assert list(pool.map(work, range(len(shares)))) == [fingerprint_on_one_machine(name)] * len(shares)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_workers_learn_text_from_the_same_sample_when_time_is_short(monkeypatch, layout):
    monkeypatch.setattr("fastboost.fit.features.TEXT_SHARE", 0)
    table, y = notes()
    monkeypatch.setitem(FITS, "short", (regressor(text_features=["note"], time_budget=1e6), {"X": table, "y": y}))
    test_workers_keep_step_and_all_reach_the_model_of_one_machine("short", layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_workers_give_a_ranker_the_same_smooth_members(monkeypatch, layout):
    table = np.random.default_rng(0).normal(size=(900, 6))
    arguments = {"X": table, "y": np.digitize(table.sum(axis=1), [0, 2, 4]), "qid": np.arange(900) // 10}
    monkeypatch.setitem(FITS, "smooth ranker", (fb.FastBoostRanker(effort="fast"), arguments))
    assert "smooth" in {each["learner"] for each in fb.FastBoostRanker(effort="fast").fit(**arguments).members_}
    test_workers_keep_step_and_all_reach_the_model_of_one_machine("smooth ranker", layout)


@pytest.mark.parametrize(("name", "n_checks"), [("automatic", 7), ("automatic", 60)])
def test_an_automatic_fit_that_was_cut_short_resumes_from_its_log(name, n_checks):
    model, arguments = FITS[name]
    request = FitRequest("regression", Options.checked(model.get_params()), None)
    log, checks = ReplayLog(), itertools.count()

    def lose_a_worker():
        if next(checks) == n_checks:
            raise ConnectionError

    with pytest.raises(ConnectionError):
        train_on_worker(request, time.time(), [Batches.whole(Batch(**arguments))], log, 1, lose_a_worker)
    assert len(log) > 0
    resumed = train_on_worker(request, time.time(), [Batches.whole(Batch(**arguments))], log, 1).model
    assert fingerprint(Model(resumed)) == fingerprint_on_one_machine(name)


def test_workers_grow_a_tall_tables_sample_together_and_again_after_a_restart(monkeypatch):
    monkeypatch.setattr("fastboost.auto.params.MAX_UNSAMPLED_ROWS", 500)
    monkeypatch.setattr("fastboost.auto.params.TALL_SAMPLE_ROWS", 50)
    table, y = numbers(900)
    model, arguments = regressor("auto", effort="fast", learners=["trees"]), {"X": table, "y": y}
    monkeypatch.setitem(FITS, "tall", (model, arguments))
    assert clone(model).fit(**arguments).settings_[0]["subsample"] > 0.12
    test_workers_keep_step_and_all_reach_the_model_of_one_machine("tall", "one has ten rows")
    test_an_automatic_fit_that_was_cut_short_resumes_from_its_log("tall", 30)


def test_a_restart_during_a_tall_tables_refit_gives_the_same_model(monkeypatch):
    monkeypatch.setattr("fastboost.auto.params.MAX_UNSAMPLED_ROWS", 500)
    monkeypatch.setattr("fastboost.auto.params.TALL_SAMPLE_ROWS", 50)
    monkeypatch.setitem(presets.EFFORTS, "fast", replace(presets.EFFORTS["fast"], max_rounds=44))
    table = numbers(12_000, 5)[0]
    arguments = {"X": table, "y": np.sin(2 * table[:, 0]) + table[:, 1] * table[:, 2]}
    monkeypatch.setitem(FITS, "refitted", (regressor("auto", effort="fast", learners=["trees"]), arguments))
    for n_checks in (70, 95):  # The race takes 44 rounds, and the refit replays them before it grows more.
        test_an_automatic_fit_that_was_cut_short_resumes_from_its_log("refitted", n_checks)


def test_a_late_restart_under_a_time_budget_derives_the_same_features():
    model, arguments = FITS["combinations"]
    options = Options.checked(model.get_params() | {"time_budget": 10_000})
    request, log = FitRequest("classification", options, None), ReplayLog()
    first, resumed = (
        train_on_worker(request, time.time() - lost, [Batches.whole(Batch(**arguments))], log, 1).model
        for lost in (0, 2000)
    )
    assert "mean(shop, item)" in first.feature_names
    assert fingerprint(Model(resumed)) == fingerprint(Model(first))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("finding", ["-999", "row 220", "target itself", "row number"])
def test_workers_agree_on_a_mistake(finding, layout):
    array, y = numbers(900)
    table, y = pd.DataFrame({"x": array[:, 0], "id": np.arange(900)}), np.exp(y)
    if finding == "-999":
        y[[3, 800]] = -999
    elif finding == "row 220":
        y[220] = y.sum() - y[220]
    elif finding == "target itself":
        y = table["x"]
    shares, batches = LAYOUTS[layout], [Batch(**part) for part in cut({"X": table, "y": y}, BOUNDS)]
    board, barrier = [None] * len(shares), threading.Barrier(len(shares), timeout=15)

    def work(rank):
        table = Batches(lambda: [batches[each] for each in shares[rank]], Lockstep(rank, board, barrier), shares[rank])
        request = FitRequest("regression", Options.checked({"n_estimators": 2}), None)
        try:
            return Model(train_on_worker(request, time.time(), [table], ReplayLog(), 1).model).describe()
        except ValueError as error:
            return str(error)

    with ThreadPoolExecutor(len(shares)) as pool:
        (said,) = set(pool.map(work, range(len(shares))))
    assert finding in said
