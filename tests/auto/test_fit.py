import dataclasses
import time

import numpy as np
import pandas as pd
import pytest
from helpers import frame, numbers, regressor, thirds, wide_categories
from scipy import sparse
from sklearn.metrics import r2_score

import fastboost as fb
from fastboost._core.rows import Communicator
from fastboost.auto import budget, presets
from fastboost.model.model import model_data

X, Y = frame(900)
FRESH, TRUTH = frame(2000, seed=1)
QUICK = {"learning_rate": 0.25}


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_each_effort_beats_a_plain_fit_and_tells_what_it_chose(effort):
    model = fb.FastBoostRegressor(effort=effort).fit(X[:500], Y[:500])
    error = np.sqrt(np.mean((model.predict(FRESH) - TRUTH) ** 2))
    assert model.score(FRESH, TRUTH) > regressor(100).fit(X[:500], Y[:500]).score(FRESH, TRUTH) + 0.03
    assert model.validation_scores_["similar rows"] == pytest.approx(error, rel=0.25)
    assert sum(each["weight"] for each in model.members_) == pytest.approx(1)
    assert sum(each["rounds"] for each in model.settings_) < model.n_estimators_ == model.apply(FRESH).shape[1]
    assert len(model.settings_) == 1 or effort != "fast"


def test_pairs_of_categories_are_found():
    model = fb.FastBoostRegressor(effort="fast").fit(*wide_categories())
    assert "mean(shop, item)" in model_data(model).feature_names
    assert model.score(*wide_categories(seed=2)) > 0.8


def test_unique_ids_and_noise_categories_do_no_harm():
    def with_ids(table, prefix):
        return table.assign(
            id=[f"{prefix}{index}" for index in range(len(table))], noise=(np.arange(len(table)) % 300).astype(str)
        )

    model = fb.FastBoostRegressor(effort="fast").fit(with_ids(X, "a"), Y)
    assert model.feature_importances_[-2] == 0
    assert (
        model.score(with_ids(FRESH, "b"), TRUTH)
        > fb.FastBoostRegressor(effort="fast").fit(X, Y).score(FRESH, TRUTH) - 0.02
    )


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"])
def test_every_loss_with_weights_and_an_offset(loss):
    model = fb.FastBoostRegressor(loss=loss, effort="fast", **QUICK).fit(
        X, Y + 2, np.linspace(1e-6, 2e-6, 900), offset=np.full(900, 3)
    )
    assert r2_score(TRUTH + 2, model.predict(FRESH, offset=3)) > 0.65


def test_ranking_several_outputs_and_sparse_input():
    ranker = fb.FastBoostRanker(**QUICK).fit(X, thirds(Y), qid=np.arange(900) % 45)
    assert ranker.score(FRESH, thirds(TRUTH), np.arange(2000) % 100) > 0.94
    assert (
        fb.FastBoostRegressor(**QUICK).fit(X, np.column_stack([Y, -Y])).score(FRESH, np.column_stack([TRUTH, -TRUTH]))
        > 0.75
    )
    dense, y = numbers(600)
    assert (
        fb.FastBoostClassifier(**QUICK).fit(sparse.csr_array(dense.clip(0)), thirds(y)).score(dense.clip(0), thirds(y))
        > 0.7
    )


@pytest.mark.parametrize("n_rows", [1, 2, 3, 12])
def test_a_handful_of_rows(n_rows):
    table, y = {"x": np.arange(n_rows), "kind": ["a"] * n_rows}, np.arange(n_rows) >= n_rows / 2
    assert np.abs(fb.FastBoostRegressor().fit(table, y).predict(table) - y).max() < (0.3 if n_rows == 12 else 0.7)
    if n_rows in (2, 12):
        np.testing.assert_array_equal(fb.FastBoostClassifier().fit(table, y).predict(table), y)


def test_an_eval_set_decides_and_is_not_trained_on():
    model = fb.FastBoostRegressor(**QUICK).fit(X, Y, eval_set=[(FRESH, TRUTH)])
    assert model.validation_score_ == pytest.approx(np.sqrt(np.mean((model.predict(FRESH) - TRUTH) ** 2)))
    assert fb.FastBoostRegressor(**QUICK).fit(X, Y, eval_set=[(FRESH, -TRUTH)]).n_estimators_ <= 5  # one each


def test_a_time_budget_and_a_callback_end_the_fit_with_a_model():
    rounds = []
    slow = [lambda progress: time.sleep(0.01), lambda progress: rounds.append(progress.round)]
    assert fb.FastBoostRegressor(time_budget=1, callbacks=slow, **QUICK).fit(X, Y).score(FRESH, TRUTH) > 0
    assert len(rounds) <= 100
    models = []
    stopped = fb.FastBoostRegressor(
        callbacks=lambda progress: models.append(progress.model()) or progress.round == 9
    ).fit(X, Y)
    assert len(models) == 9
    np.testing.assert_array_equal(stopped.predict(FRESH), models[-1].predict(FRESH))


def test_a_large_categorical_that_sets_a_slope_is_seen():
    table, _ = numbers(4000, 2)
    shop = np.random.default_rng(1).integers(40, size=4000)
    table, y = pd.DataFrame({"shop": pd.Categorical(shop), "price": table[:, 0]}), np.sin(shop) * table[:, 0]
    assert fb.FastBoostRegressor(effort="fast", **QUICK).fit(table[:3000], y[:3000]).score(table[3000:], y[3000:]) > 0.9


@pytest.mark.parametrize("seed", [0, 3])
def test_a_slope_for_each_of_many_levels_is_not_lost_among_chance_splits(seed):
    random, table = np.random.default_rng(seed), pd.DataFrame(numbers(9000, 5, seed)[0], columns=[*"abcde"])
    shop = random.integers(300, size=9000)
    table, y = table.assign(shop=pd.Categorical(shop)), random.normal(size=300)[shop] * table["a"]
    default, plain = (
        np.std(fb.FastBoostRegressor(**options).fit(table[:6000], y[:6000]).predict(table[6000:]) - y[6000:])
        for options in ({"effort": "fast"}, {"n_estimators": 150})
    )
    assert default < 0.85 * plain


def test_small_rates_beside_huge_ones_come_down_all_the_way():
    table, _ = numbers(2000, 3)
    counts = np.random.default_rng(0).poisson(np.where(table[:, 0] > 0, 5000, 1))
    predicted = fb.FastBoostRegressor(loss="poisson", effort="fast").fit(table, counts).predict(table)
    assert np.median(predicted[table[:, 0] < -0.1]) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize(
    "weights", [np.full(900, 1e-260), np.where(np.arange(900) % 200, 1, 1e6)], ids=["tiny", "a few heavy"]
)
def test_extreme_weights_do_little_harm(weights):
    assert fb.FastBoostRegressor(effort="fast", **QUICK).fit(X, Y, weights).score(FRESH, TRUTH) > 0.6


def test_progress_gives_the_best_model_so_far_also_when_a_new_racer_starts():
    scores = []

    def watch(progress):
        if progress.round % 45 == 0:
            scores.append(r2_score(TRUTH, progress.model().predict(FRESH)))

    fb.FastBoostRegressor(callbacks=watch, **QUICK).fit(X, Y)
    assert len(scores) > 3 and np.all(scores > np.maximum.accumulate(scores) - 0.04)


def test_a_budget_that_allows_few_rounds_gets_one_racer_with_large_steps():
    model = fb.FastBoostRegressor(time_budget=1e-9).fit(X, Y)
    assert [(each["rounds"], each["learning_rate"]) for each in model.settings_] == [(1, budget.MAX_HURRIED_RATE)]


def test_the_best_effort_spends_spare_time_on_folds_and_a_bag_of_refits(monkeypatch):
    best = dataclasses.replace(
        presets.EFFORTS["best"], presets=(presets.LEAFY, presets.RANDOM), validation_size=1, bagged_size=0
    )
    monkeypatch.setitem(presets.EFFORTS, "best", best)
    plain, rich = (fb.FastBoostRegressor(effort="best", time_budget=each, **QUICK).fit(X, Y) for each in (None, 1e6))
    assert "1 fold" in plain.describe() and "5 folds" in rich.describe()
    assert all(each["rounds"] % budget.MAX_BAG == 0 for each in rich.settings_)
    assert rich.score(FRESH, TRUTH) > plain.score(FRESH, TRUTH)


def test_the_lone_racer_is_never_denied_the_one_useful_feature_of_a_narrow_table():
    table = numbers(2000)[0].round(1)
    y = np.isin(table[:, 0], [-1, 0, 0.5])
    model = fb.FastBoostRegressor(effort="fast", tree_method="hist", **QUICK).fit(table[:1500], y[:1500])
    assert model.score(table[1500:], y[1500:]) > 0.9999


@pytest.mark.parametrize(
    ("effort", "n_rows", "words"),
    [("balanced", 8000, "2 folds"), ("balanced", 17_000, "1 fold"), ("fast", 8000, "1 fold")],
)
def test_some_thousands_of_rows_get_a_bag_of_two_folds(effort, n_rows, words):
    model = fb.FastBoostRegressor(effort=effort, learners=["trees"], max_leaves=4, learning_rate=1).fit(
        *numbers(n_rows, 3)
    )
    assert words in str(model.describe())


def test_a_callback_builds_its_model_without_an_exchange_between_workers(monkeypatch):
    """On a cluster only the first worker runs the callbacks, so the others would not take part in one."""

    def build(progress):
        with monkeypatch.context() as patch:
            for name in ("gather", "sum", "max", "join"):
                patch.setattr(Communicator, name, lambda *_: pytest.fail("the workers would fall out of step"))
            rounds.append(progress.model() and progress.round)

    rounds = []
    fb.FastBoostRegressor(effort="fast", callbacks=build, n_jobs=1, **QUICK).fit(*numbers(200))
    assert rounds[0] == 1 and len(rounds) > 10
