"""Text scores under a time budget. The tests choose the rows, or the rounds, in place of the clock."""

import numpy as np
import pytest
from auto.stand_ins import FalseTime
from helpers import notes, regressor

import fastboost as fb
from fastboost._core.options import Options
from fastboost.auto.budget import RoundBudget
from fastboost.data.read.tables import Batch, Batches
from fastboost.features.text import scores, tfidf
from fastboost.fit import features
from fastboost.fit.features import count_text_rows
from fastboost.fit.inputs import FitRequest, read_training_data
from fastboost.fit.replay import ReplayLog

X, Y = notes(2000)
FRESH, TRUTH = notes(seed=1)


def impose(monkeypatch, n_rows):
    monkeypatch.setattr(features, "TEXT_SHARE", 0)
    monkeypatch.setattr(features, "MIN_TEXT_ROWS", n_rows)


def spy(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def test_a_generous_budget_changes_nothing():
    free, generous = (regressor(text_features=["note"], time_budget=each).fit(X, Y) for each in (None, 1e6))
    np.testing.assert_array_equal(generous.predict(FRESH), free.predict(FRESH))


@pytest.mark.parametrize("options", [{"n_estimators": 40, "derive_features": True}, {"effort": "fast"}])
def test_a_small_sample_still_reads_the_words(monkeypatch, tmp_path, options):
    impose(monkeypatch, 500)
    solved, tokenised = spy(monkeypatch, scores, "fit_ridge"), spy(monkeypatch, tfidf, "tokenise")
    fb.FastBoostRegressor(time_budget=1e6, **options).fit(X, Y).save(tmp_path / "model.fb")
    assert np.var(fb.load(tmp_path / "model.fb").predict(FRESH) - TRUTH) < 0.2 * TRUTH.var()
    assert {len(codes) for _, codes, *_ in solved} == {500} and len(tokenised[0][0]) <= 500


def test_a_row_outside_the_sample_learns_nothing_from_its_group(monkeypatch):
    impose(monkeypatch, 500)
    groups = np.arange(2000) % 100
    table = {"note": [f"row{row} is of team{group}" for row, group in enumerate(groups)]}
    y, cross_fit, found = np.random.default_rng(0).normal(size=100)[groups], scores.TextDeriver.cross_fit, []
    monkeypatch.setattr(scores.TextDeriver, "cross_fit", lambda *given: found.append(cross_fit(*given)) or found[-1])
    for given in (groups, None):
        regressor(1, text_features=["note"], cv=2, time_budget=1e6).fit(table, y, groups=given)
    grouped, ungrouped = (np.corrcoef(each[1], y)[0, 1] for each in (found[0], found[-1]))
    assert grouped < 0.3 and ungrouped > 0.8


def test_the_rows_fall_with_the_time_and_with_the_work():
    def count(budget, columns=(0,), n_fits=1, y=Y, log=None):
        table = Batch({"note": X.note, "same": X.note}, y)
        request = FitRequest("regression", Options(text_features=["note", "same"]), None, [Batches.whole(table)])
        return count_text_rows(read_training_data(request), columns, n_fits, FalseTime().clock(budget, log).deadline())

    ample = features.TEXT_SECONDS * sum(map(len, set(X.note))) / features.TEXT_SHARE * 1.0001
    assert [count(each) for each in (None, ample, ample / 2, 1e-9)] == [2000, 2000, 1000, features.MIN_TEXT_ROWS]
    assert count(ample, columns=(0, 1)) == count(ample, n_fits=2) == count(ample, y=np.column_stack([Y, -Y])) == 1000
    log = ReplayLog()
    assert count(ample / 2, log=log) == count(1e6, log=log) == 1000  # after a restart


def test_falling_back_to_one_fold_reuses_the_probes_scores(monkeypatch):
    monkeypatch.setattr(RoundBudget, "measure", lambda clock, start_probe: start_probe() and RoundBudget(100))
    solved = spy(monkeypatch, scores, "fit_ridge")
    fb.FastBoostRegressor(time_budget=1e6).fit(X, Y)
    assert len(solved) == 2  # on all rows, and on the fold
