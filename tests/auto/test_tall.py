"""Tall tables: the heat, the sample that grows, the tolerance and the refit. The limits are lowered to small tables."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import cut, fingerprint, frame, numbers, thirds
from sklearn.base import clone

import fastboost as fb
from fastboost.auto import folds, params, presets
from fastboost.boosting.booster import SampleReusingBooster

X = numbers(12_000, 5)[0]
NOISE = np.random.default_rng(1).normal(size=len(X))
SIGNAL = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
FAST = {"effort": "fast", "learners": ["trees"]}


@pytest.fixture(autouse=True)
def tall(monkeypatch):
    monkeypatch.setattr(params, "MAX_UNSAMPLED_ROWS", 500)
    monkeypatch.setattr(params, "TALL_SAMPLE_ROWS", 50)


@pytest.fixture
def shares(monkeypatch):
    """The share of the rows in each sample that the first booster draws."""
    boosters, found, draw = [], [], SampleReusingBooster._draw

    def watched(booster):
        sample = draw(booster)
        boosters.append(booster)
        if booster is boosters[0]:
            found.append(booster.subsample)
        return sample

    monkeypatch.setattr(SampleReusingBooster, "_draw", watched)
    return found


@pytest.mark.parametrize("is_refitted", [False, True])
def test_a_large_table_races_on_a_sample(monkeypatch, is_refitted):
    monkeypatch.setattr(folds, "MAX_RACE_ROWS", 1500)
    monkeypatch.setattr(folds, "MIN_UNREFITTED_ROWS", 2000 + is_refitted)
    monkeypatch.setattr(folds, "SAMPLE_ROWS", 700)
    model = fb.FastBoostRegressor(learning_rate=0.25, subsample=1).fit(*frame(2000, seed=1))
    assert len(model.settings_) <= 2
    assert (fb.tree_table(model)["cover"][0] > 1999) == is_refitted
    assert model.score(*frame(900)) > 0.7


def test_the_sample_doubles_up_to_all_rows_and_costs_no_loss(shares):
    def error(**options):
        model = fb.FastBoostRegressor(**FAST, **options).fit(X[:9000], (SIGNAL + NOISE)[:9000])
        return np.std(model.predict(X[9000:]) - SIGNAL[9000:])

    grown = error()
    assert shares == sorted(shares) and sorted(set(shares)) == [0.12, 0.24, 0.48, 1]
    assert grown < 1.05 * error(subsample=1) and grown < 0.9 * error(subsample=0.12)


def test_a_strong_signal_keeps_its_sample_small_for_longer(shares):
    fb.FastBoostRegressor(**FAST).fit(X, SIGNAL)
    assert shares[:4] == [0.12] * 4


def test_a_sample_of_the_users_own_size_does_not_grow(shares):
    model = fb.FastBoostRegressor(**FAST, subsample=0.2).fit(X, SIGNAL + NOISE)
    assert set(shares) == {0.2} and {each["sampling"] for each in model.settings_} == {"mvs"}


@pytest.mark.parametrize("min_unrefitted_rows", [0, 10**6])
def test_a_member_whose_sample_has_grown_gives_options_that_a_plain_fit_takes(monkeypatch, min_unrefitted_rows):
    monkeypatch.setattr(folds, "MIN_UNREFITTED_ROWS", min_unrefitted_rows)
    options = fb.FastBoostRegressor(**FAST, early_stopping_rounds=80).fit(X, SIGNAL + NOISE).members_[0]["options"]
    assert options["subsample"] == 1
    assert np.std(fb.FastBoostRegressor(**options).fit(X, SIGNAL + NOISE).predict(X) - SIGNAL) < 0.45


def test_a_stream_of_three_classes_grows_its_sample_as_the_whole_table_does(shares):
    arguments, model = {"X": X, "y": thirds(SIGNAL + NOISE)}, fb.FastBoostClassifier(**FAST)
    streamed = clone(model).fit(fb.Dataset.from_batches(lambda: cut(arguments, [5000])))
    assert shares[-1] == 1
    assert fingerprint(streamed) == fingerprint(model.fit(**arguments))


def test_training_ends_once_the_loss_falls_by_less_than_the_tolerance(monkeypatch):
    monkeypatch.setitem(presets.EFFORTS, "fast", replace(presets.EFFORTS["fast"], tall_tolerance=0.3))
    errors = fb.FastBoostRegressor(**FAST).fit(X, SIGNAL).history_["validation"]["rmse"]
    patience = 3 * params.TALL_SUBSAMPLE_FREQ
    assert 0.7 * errors[-1 - patience] <= errors[-1] < 0.95 * errors[-1 - patience]


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "absolute_error"}, {"eval_metric": "r2"}])
def test_no_tolerance_applies_where_most_of_the_loss_may_be_a_constant(monkeypatch, options):
    model = fb.FastBoostRegressor(**FAST, **options, learning_rate=0.5)
    expected = fingerprint(model.fit(X[:2000], SIGNAL[:2000]))
    monkeypatch.setitem(presets.EFFORTS, "fast", replace(presets.EFFORTS["fast"], tall_tolerance=0.3))
    assert fingerprint(model.fit(X[:2000], SIGNAL[:2000])) == expected
