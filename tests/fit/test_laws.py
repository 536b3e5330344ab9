"""Scores that must not mislead, and things that must not matter."""

import numpy as np
import pytest
from helpers import classifier, fingerprint, numbers, regressor
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import fastboost as fb

pytestmark = pytest.mark.filterwarnings("ignore::fastboost.FastBoostWarning")
X, Y = numbers(900)
FRESH, TRUTH = numbers(900, seed=1)


@given(st.integers(0, 999), st.sampled_from([1, 3, 20]))
def test_ndcg_averages_over_ties(seed, depth):
    random = np.random.default_rng(seed)
    grades, table = -np.sort(-random.integers(1, 4, (6, 8))).ravel(), random.integers(3, size=(48, 1))
    rows = table, grades, np.arange(6).repeat(8)
    model = fb.FastBoostRanker(n_estimators=1, eval_metric=f"ndcg@{depth}").fit(*rows[:2], qid=rows[2], eval_set=[rows])
    expected = metrics.ndcg_score((2.0**grades - 1).reshape(6, 8), model.predict(table).reshape(6, 8), k=depth)
    assert model.history_["eval_0"][f"ndcg@{depth}"] == [pytest.approx(expected)]


@pytest.mark.parametrize("name", ["squared_error", "absolute_error"])
def test_a_loss_as_a_metric_equals_scikit_learns(name):
    model = regressor(loss=name, eval_metric=name).fit(X, Y, eval_set=[(FRESH, TRUTH)])
    expected = getattr(metrics, f"mean_{name}")(TRUTH, model.predict(FRESH))
    assert model.history_["eval_0"][name][-1] == pytest.approx(expected)


def test_the_rmse_of_several_targets_equals_scikit_learns():
    y, truth = np.column_stack([Y, 9 * Y]), np.column_stack([TRUTH, 9 * TRUTH])
    for loss in ("squared_error", "huber"):
        model = regressor(loss=loss, eval_metric="rmse").fit(X, y, eval_set=[(FRESH, truth)])
        expected = metrics.root_mean_squared_error(truth, model.predict(FRESH))
        assert model.history_["eval_0"]["rmse"][-1] == pytest.approx(expected)


def test_a_large_target_of_noise_does_not_shrink_the_other():
    y = np.column_stack([1e5 * np.random.default_rng(0).normal(size=900), Y])
    assert metrics.r2_score(TRUTH, fb.FastBoostRegressor(effort="fast").fit(X, y).predict(FRESH)[:, 1]) > 0.6


@pytest.mark.parametrize("trained", [slice(None), slice(None, None, -3)])
def test_training_rows_beside_another_eval_set_are_only_watched(trained):
    both, alone = (
        classifier(200, early_stopping_rounds=5, learning_rate=0.5).fit(X, Y > 0, eval_set=[(FRESH, TRUTH > 0), *more])
        for more in ([(X[trained], Y[trained] > 0)], [])
    )
    assert fingerprint(both) == fingerprint(alone) and both.validation_score_ == alone.validation_score_
    assert both.history_["eval_0"] == alone.history_["eval_0"] != both.history_["eval_1"]
    assert "eval_set[0]" in both.describe()


def test_the_automatic_mode_holds_out_rows_if_its_eval_set_is_the_training_set():
    given, held_out = (fb.FastBoostRegressor(effort="fast").fit(X, Y, eval_set=each) for each in ([(X, Y)], None))
    assert fingerprint(given) == fingerprint(held_out)


@pytest.mark.parametrize(
    "options", [{"effort": "fast"}, {"n_estimators": 300, "early_stopping_rounds": 5, "vector_leaves": True}]
)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_unit_of_one_target_does_not_matter(options, missing):
    random = np.random.default_rng(0)
    y = np.where(random.random((900, 2)) < missing, np.nan, np.column_stack([X[:, 3] + random.normal(size=900), Y]))
    same, scaled = (fb.FastBoostRegressor(**options).fit(X, y * [unit, 1]).predict(FRESH) for unit in (1, 2**20))
    assert metrics.r2_score(same[:, 1], scaled[:, 1]) > 0.97 and metrics.r2_score(TRUTH, scaled[:, 1]) > 0.6


@pytest.mark.parametrize("weight", [2.0**-12, 1000.5])
def test_a_penalty_that_was_left_unset_follows_the_scale_of_the_weights(weight):
    weights = np.full(900, weight)
    np.testing.assert_allclose(regressor().fit(X, Y, weights).predict(X), regressor().fit(X, Y).predict(X), atol=1e-4)
    assert regressor(reg_lambda=1).fit(X, Y, weights).settings_[0]["reg_lambda"] == 1


def test_first_order_steps_never_ask_for_a_hessian():
    class Dented(fb.Loss):
        def gradients(self, y, raw):
            return raw - y, -1.0

    options = {"derive_features": "all", "sampling": "mvs", "subsample": 0.5, "subsample_freq": 2}
    assert regressor(40, loss=Dented(), update="gradient", **options).fit(X, Y).score(FRESH, TRUTH) > 0.6


def test_a_model_of_noise_is_as_good_as_a_constant():
    for seed in range(4):
        random = np.random.default_rng(seed)
        table, y = random.normal(size=(1200, 11)), random.normal(size=1200)
        assert fb.FastBoostRegressor().fit(table[:200], y[:200]).predict(table[200:]).var() < 0.02


def test_a_lead_that_a_few_rows_of_a_rare_class_give_by_chance_is_not_trusted():
    excess = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        table, y = random.normal(size=(3000, 11)), random.random(3000) < 0.06
        chances = fb.FastBoostClassifier(effort="fast").fit(table[:150], y[:150]).predict_proba(table[150:])[:, 1]
        excess.append(metrics.log_loss(y[150:], chances) / metrics.log_loss(y[150:], np.full(2850, y[:150].mean())))
    assert max(excess) < 1.03, excess


@pytest.mark.parametrize("is_aggregated", [False, True])
def test_a_rare_class_that_many_rows_prove_is_not_shrunk(is_aggregated):
    random = np.random.default_rng(0)
    table = random.normal(size=(10_200, 3))
    chances, model = 1 / (1 + np.exp(4 - 1.3 * table[:, 0])), fb.FastBoostClassifier(effort="fast")
    if is_aggregated:
        counts = random.binomial(2000, chances[:150])
        model.fit(np.tile(table[:150], (2, 1)), np.repeat([1, 0], 150), np.append(counts, 2000 - counts))
    else:
        y = random.random(10_200) < chances
        model.fit(table[200:], y[200:], eval_set=[(table[:200], y[:200])])
    assert sum(member["weight"] for member in model.members_) == pytest.approx(1)


@pytest.mark.parametrize("metric", ["auc", "accuracy", "average_precision", "roc_auc"])
def test_a_metric_that_peaks_at_once_still_gives_probabilities(metric):
    table = np.random.default_rng(0).normal(size=(1500, 4))
    y = table[:, 0] > -0.5
    model = fb.FastBoostClassifier(eval_metric=metric).fit(
        table[:300], y[:300], eval_set=[(table[300:360], y[300:360])]
    )
    assert metrics.log_loss(y[360:], model.predict_proba(table[360:])) < 0.1


@pytest.mark.parametrize("options", [{"loss": "quantile", "quantile": [0.05, 0.95]}, {"loss": "gaussian"}])
def test_an_eval_set_that_is_too_small_to_calibrate_an_interval_is_refused(options):
    model = fb.FastBoostRegressor(effort="fast", **options)
    with pytest.raises(ValueError, match="eval_set needs 20 rows"):
        model.fit(X, Y, eval_set=[(FRESH[:19], TRUTH[:19])])
    assert model.fit(X, Y, eval_set=[(FRESH[:20], TRUTH[:20])]).validation_score_ > 0


def test_importances_count_every_member_and_survive_a_save(tmp_path):
    table = np.column_stack([X[:, :3], X[:, 0] + 0.3 * X[:, 3]])
    model = fb.FastBoostRegressor().fit(table, 3 * X[:, 0] + X[:, 1] + X[:, 4] / 2)
    np.testing.assert_allclose(model.feature_importances_, [0.9, 0.1, 0, 0], atol=0.04)
    model.save(tmp_path / "model.fb")
    np.testing.assert_array_equal(fb.importances(fb.load(tmp_path / "model.fb")), fb.importances(model))


@pytest.mark.parametrize("options", [{"loss": "poisson"}, {"loss": "tweedie"}, {"eval_metric": "mae"}])
def test_a_small_target_is_learned_under_any_loss_and_metric(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 3))
    y = np.column_stack([1e5 * random.gamma(1, size=1500), 0.01 * np.exp(np.sin(3 * X[:, 1]))])
    predicted = fb.FastBoostRegressor(effort="fast", **options).fit(X[:1000], y[:1000]).predict(X[1000:])
    assert np.mean((predicted[:, 1] - y[1000:, 1]) ** 2) < 0.05 * y[:, 1].var()


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_but_strong_cause_is_the_most_important(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(2000, 2)), np.arange(2000) % 200 == 7])
    model = fb.FastBoostRegressor(effort="fast").fit(X, X[:, 0] + 30 * X[:, 2] + random.normal(size=2000))
    assert model.feature_importances_[2] == pytest.approx(4.5 / 5.5, abs=0.1)


def test_few_groups_of_many_rows_still_get_a_smooth_member():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    model = fb.FastBoostRegressor(effort="fast").fit(X, X @ [3, 2, 1], groups=np.arange(200) // 10)
    assert model.score(X / 2, X @ [1.5, 1, 0.5]) > 0.999


def test_default_descent_ends_at_the_minimum_on_unscaled_columns():
    X = np.random.default_rng(0).normal(size=(100, 2)) * [1, 1e4] + [2000, 0]
    np.testing.assert_allclose(fb.GradientDescentRegressor().fit(X, X @ [3, 1e-4] - 6000).coef_, [3, 1e-4])
