"""Text scores under a time budget. The tests choose the effort, or the rounds, in place of the clock."""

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
from fastboost.fit.features import choose_text_effort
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
    solved, tokenised = spy(monkeypatch, scores, "fit_ridge"), spy(monkeypatch, tfidf, "tokenise_chunk")
    fb.FastBoostRegressor(time_budget=1e6, **options).fit(X, Y).save(tmp_path / "model.fb")
    assert np.var(fb.load(tmp_path / "model.fb").predict(FRESH) - TRUTH) < 0.2 * TRUTH.var()
    assert {(len(codes), len(folds), steps) for _, codes, _, _, folds, _, steps in solved} == {(500, 4, 10)}
    assert all(words_only for _, _, words_only, _ in tokenised) and len(tokenised[0][1]) <= 501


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


def test_the_effort_falls_with_the_time_and_with_the_work():
    def effort(nanoseconds, columns=(0,), n_fits=1, y=Y, log=None):
        table = Batch({"note": X.note, "same": X.note}, y)
        request = FitRequest("regression", Options(text_features=["note", "same"]), None, [Batches.whole(table)])
        budget = nanoseconds and nanoseconds * 1e-9 * sum(map(len, set(X.note))) / features.TEXT_SHARE
        return choose_text_effort(
            read_training_data(request), columns, n_fits, FalseTime().clock(budget, log).deadline()
        )

    full, quick, words = features.TEXT_SECONDS
    assert [effort(each) for each in (None, 230, 210, 90)] == [full, full, quick, words]
    assert [effort(each) for each in (22.001, 1)] == [words._replace(max_rows=each) for each in (1000, 250)]
    assert effort(230, columns=(0, 1)) == effort(230, n_fits=2) == effort(230, y=np.column_stack([Y, -Y])) == quick
    log = ReplayLog()
    assert effort(90, log=log) == effort(1e9, log=log) == words  # after a restart


def test_rows_without_weight_take_no_place_in_the_sample(monkeypatch):
    impose(monkeypatch, 500)
    solved = spy(monkeypatch, scores, "fit_ridge")
    regressor(1, text_features=["note"], time_budget=1e6).fit(X, Y, 1.0 * (np.arange(2000) % 3 == 0))
    ((_, _, _, hessians, *_),) = solved
    assert np.count_nonzero(hessians) == 500


def test_falling_back_to_one_fold_reuses_the_probes_scores(monkeypatch):
    monkeypatch.setattr(RoundBudget, "measure", lambda clock, start_probe: start_probe() and RoundBudget(100))
    solved = spy(monkeypatch, scores, "fit_ridge")
    fb.FastBoostRegressor(time_budget=1e6).fit(X, Y)
    assert len(solved) == 2  # on all rows, and on the fold
