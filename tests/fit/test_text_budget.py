"""Text scores under a time budget. The tests choose the effort, or the rounds, in place of the clock."""

import numpy as np
import pytest
from helpers import notes, regressor

import fastboost as fb
from fastboost._kernels.ingest.tokens import TermKind
from fastboost.auto.budget import RoundBudget
from fastboost.features.text import scores, tfidf
from fastboost.features.text.effort import FULL_EFFORT, TextEffort

X, Y = notes(2000)
FRESH, TRUTH = notes(seed=1)
LEAST = TextEffort(TermKind.WORD, n_folds=3, max_steps=6, max_rows=500)


def impose(monkeypatch, effort):
    """Make every fit use `effort`, and return a list to which each fit adds its estimates of all efforts' times."""
    estimates = []
    monkeypatch.setattr(
        "fastboost.fit.text.affordable_effort", lambda estimate, _: estimates.append(estimate()) or effort
    )
    return estimates


def spy(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def test_a_generous_budget_changes_nothing():
    free, generous = (regressor(text_features=["note"], time_budget=each).fit(X, Y) for each in (None, 1e6))
    np.testing.assert_array_equal(generous.predict(FRESH), free.predict(FRESH))


@pytest.mark.parametrize("options", [{"n_estimators": 40, "derive_features": True}, {"effort": "fast"}])
def test_the_least_effort_does_little_and_still_reads_the_words(monkeypatch, tmp_path, options):
    impose(monkeypatch, LEAST)
    solved, tokenised = spy(monkeypatch, scores, "fit_ridge"), spy(monkeypatch, tfidf, "tokenise")
    fb.FastBoostRegressor(**options).fit(X, Y).save(tmp_path / "model.fb")
    assert np.var(fb.load(tmp_path / "model.fb").predict(FRESH) - TRUTH) < 0.2 * TRUTH.var()
    assert {(len(codes), len(folds), steps) for _, codes, _, _, folds, _, steps in solved} == {(500, 4, 6)}
    assert {last_kind for _, last_kind, _ in tokenised} == {TermKind.WORD} and len(tokenised[0][0]) <= 500


def test_a_row_outside_the_sample_learns_nothing_from_its_group(monkeypatch):
    impose(monkeypatch, LEAST)
    groups = np.arange(2000) % 100
    table = {"note": [f"row{row} is of team{group}" for row, group in enumerate(groups)]}
    y, cross_fit, found = np.random.default_rng(0).normal(size=100)[groups], scores.TextDeriver.cross_fit, []
    monkeypatch.setattr(scores.TextDeriver, "cross_fit", lambda *given: found.append(cross_fit(*given)) or found[-1])
    for given in (groups, None):
        regressor(1, text_features=["note"], cv=2).fit(table, y, groups=given)
    grouped, ungrouped = (np.corrcoef(each[1], y)[0, 1] for each in (found[0], found[-1]))
    assert grouped < 0.3 and ungrouped > 0.8


def test_estimates_fall_with_the_effort_and_grow_with_the_work(monkeypatch):
    estimates, table = (
        impose(monkeypatch, LEAST),
        {"note": X.note, "same": X.note, "long": X.note + " " + X.note[0] * 9},
    )
    for options in ({}, {"text_features": ["note", "same"]}, {"cv": 3}, {"text_features": ["long"]}):
        regressor(1, **{"text_features": ["note"]} | options).fit(table, Y)
    regressor(1, text_features=["note"]).fit(table, np.column_stack([Y, -Y, Y**2]))
    assert np.all(np.diff(list(estimates[0].values())) < 0)
    one, *larger = (each[FULL_EFFORT] for each in estimates)
    assert min(larger) > 1.2 * one


def test_falling_back_to_one_fold_reuses_the_probes_scores(monkeypatch):
    monkeypatch.setattr(RoundBudget, "measure", lambda clock, start_probe: start_probe() and RoundBudget(100))
    solved = spy(monkeypatch, scores, "fit_ridge")
    fb.FastBoostRegressor(time_budget=1e6).fit(X, Y)
    assert len(solved) == 2  # on all rows, and on the fold
