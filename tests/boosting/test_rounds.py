"""Ways of running rounds that must change nothing, or only what they say."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, fingerprint, forest_of, frame, memoriser, numbers, regressor, thirds
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

import fastboost as fb
from fastboost._core.options import Options
from fastboost.auto import lineup
from fastboost.data import pages
from fastboost.data.dataset import unpack
from fastboost.fit import trees

X, Y = numbers(2000, missing=0.05)
TABLE, GOAL = frame(1200)
QUICK = {"learning_rate": 0.4}


def test_a_reused_sample_is_drawn_once_in_so_many_rounds():
    covers = fb.tree_table(regressor(12, subsample=0.5, subsample_freq=4, max_depth=1).fit(X, Y))["cover"][::3].reshape(
        3, 4
    )
    assert np.all(covers == covers[:, :1]) and len(set(covers[:, 0])) == 3


@pytest.mark.parametrize("sampling", ["uniform", "mvs"])
@pytest.mark.parametrize(
    "table", [X, sparse.csr_array(np.hstack([np.where(X > 1.3, X, 0)] * 2))], ids=["dense", "sparse"]
)
def test_a_reused_sample_scores_all_rows_and_can_be_continued(sampling, table):
    model = classifier(11, subsample=0.3, subsample_freq=4, sampling=sampling, min_samples_leaf=3).fit(table, thirds(Y))
    watched = clone(model).set_params(eval_metric="log_loss").fit(table, thirds(Y))  # and so keeps all rows
    assert fingerprint(watched) == fingerprint(model)
    assert watched.history_["train"]["log_loss"][-1] == pytest.approx(log_loss(thirds(Y), model.predict_proba(table)))
    earlier = clone(model).set_params(n_estimators=6).fit(table, thirds(Y))
    assert fingerprint(clone(model).fit(table, thirds(Y), init_model=earlier)) == fingerprint(model)


def test_a_sample_does_not_let_a_rare_category_be_listed():
    codes = np.arange(6000) // 4  # a sample of a tenth has three rows of next to none of them
    model = regressor(5, subsample=0.1, max_depth=2).fit({"c": pd.Categorical(codes)}, np.sin(codes) * 9)
    assert sum(len(each or ()) for each in fb.tree_table(model)["categories"]) < 60


def test_a_sample_does_not_weaken_the_guard_on_precision():
    x = np.arange(20_000.0)[:, None] % 7
    x[:400], y = 9, np.where(np.arange(20_000) < 400, 1e13, x[:, 0])
    model = memoriser(subsample=0.04, n_estimators=4).fit(x, y)
    np.testing.assert_allclose(model.predict(x)[400:], y[400:], atol=0.01)


@pytest.mark.slow
def test_strides_callbacks_and_threads_change_no_model(monkeypatch):
    expected, heard = fingerprint(fb.FastBoostRegressor(**QUICK, n_jobs=1).fit(TABLE, GOAL)), {1: [], 3: []}
    assert fingerprint(fb.FastBoostRegressor(**QUICK, n_jobs=3).fit(TABLE, GOAL)) == expected
    for n_jobs, seen in heard.items():
        assert (
            fingerprint(fb.FastBoostRegressor(**QUICK, n_jobs=n_jobs, callbacks=seen.append).fit(TABLE, GOAL))
            == expected
        )
    assert [each.metrics for each in heard[1]] == [each.metrics for each in heard[3]]
    assert [each.round for each in heard[3]] == list(range(1, len(heard[3]) + 1))
    monkeypatch.setattr(trees, "STRIDE_SECONDS", 0)
    assert fingerprint(fb.FastBoostRegressor(**QUICK).fit(TABLE, GOAL)) == expected


def test_an_error_in_one_racer_ends_the_fit():
    with pytest.raises(FloatingPointError, match="learning_rate"):
        fb.FastBoostRegressor(learning_rate=1e200, n_jobs=3).fit(X, Y)


def test_a_refit_keeps_the_raced_splits_and_fits_their_leaves_to_all_rows(monkeypatch):
    monkeypatch.setattr(lineup, "MIN_REPLAYED_ROWS", 0)
    table, raced = pd.DataFrame(X).assign(kind=pd.Categorical(np.arange(2000) % 5)), []
    y = Y + np.arange(2000) % 5
    options = {"effort": "fast", "learning_rate": 0.02, "reg_lambda": 0, "callbacks": raced.append}
    model = fb.FastBoostRegressor(**options).fit(table, y)
    before, after = (forest_of(each).nodes for each in (raced[-1].model(), model))
    for name in ("feature", "threshold", "left", "set_size"):
        np.testing.assert_array_equal(after[name][: len(before)], before[name])
    expected = y.mean() + 0.02 * (pd.Series(y).groupby(model.apply(table)[:, 0]).transform("mean") - y.mean())
    np.testing.assert_allclose(next(model.staged_predict(table)), expected)
    assert len(after) > len(before)


@pytest.mark.parametrize(
    "options", [{}, {"min_samples_leaf": 5, "colsample_bytree": 0.6}, {"grow_policy": "symmetric"}]
)
def test_features_that_share_a_byte_give_the_same_trees(options, monkeypatch):
    table = np.column_stack([X, (X * [1, 2, 0.5, 3, 0.1]).round().clip(-3, 3), X > 0])
    monkeypatch.setattr(pages, "ROWS_A_SHARED_VALUE", 1)
    (page,) = unpack(fb.Dataset(table, Y))[1].pages
    shared = fingerprint(classifier(**options).fit(table, Y > 0))
    monkeypatch.setattr(pages, "ROWS_A_SHARED_VALUE", 10**9)
    assert page.tiles[0].by_row.shape[1] < 11 and fingerprint(classifier(**options).fit(table, Y > 0)) == shared


def test_a_small_tables_folds_are_bagged_and_the_settings_give_a_plain_fit_like_them():
    X, y = numbers(400)
    model = fb.FastBoostRegressor(effort="fast").fit(X, y)
    options = dict(model.settings_[0])
    rounds, _, _ = options.pop("rounds"), options.pop("weight"), options.pop("random_cuts")
    first_splits = forest_of(model).nodes["gain"][forest_of(model).starts[:-1]]
    assert rounds % 2 == 0 and options["learning_rate"] < 0.052  # a fold's own steps start at 0.052
    assert first_splits[rounds // 2] > 10 * first_splits[rounds // 2 - 1]  # the second fold starts anew
    new = numbers(2000, seed=1)
    assert regressor(rounds, **options).fit(X, y).score(*new) == pytest.approx(model.score(*new), abs=0.06)


def test_steps_grow_while_the_loss_keeps_falling_unless_the_user_has_set_them():
    X = numbers(7000, 3)[0]
    y = np.sin(3 * X[:, 0] * X[:, 1]) + X[:, 2]
    chosen = fb.FastBoostRegressor(effort="fast").fit(X, y).settings_[0]
    given = fb.FastBoostRegressor(effort="fast", learning_rate=0.052).fit(X, y).settings_[0]
    assert given["learning_rate"] == 0.052 and chosen["learning_rate"] > 0.08 and chosen["rounds"] > 400
    params = replace(Options(n_estimators=1, learning_rate=1 / 16).resolved(), ramp_rounds=2)
    assert (16 * params.learning_rates(range(1, 11))).tolist() == [1, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4, 4]
    assert replace(params, learning_rate=0.25).learning_rates(range(99)).max() == 0.5


def test_the_refit_after_a_users_folds_learns_what_their_training_rows_lack():
    X, y = numbers(2000)
    X[:1000, 4], y[:1000] = 0, y[:1000] - X[:1000, 4]  # a column that starts halfway
    model = fb.FastBoostRegressor(effort="fast", cv=TimeSeriesSplit(5)).fit(X, y)
    assert model.score(*numbers(2000, seed=1)) > 0.85


@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_a_line_search_survives_an_empty_sample(loss):
    model = regressor(60, loss=loss, subsample=0.02, sampling="mvs").fit(X[:30], Y[:30], np.linspace(0.5, 2, 30))
    assert np.isfinite(model.predict(X)).all()
