"""Smooth members: when they join, and that a blend with them is a whole model."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import fingerprint, frame, numbers, run_c, run_onnx, thirds
from scipy import sparse
from sklearn.metrics import mean_squared_log_error

import fastboost as fb
from fastboost.auto.smooth.learner import SmoothLearner
from fastboost.auto.smooth.policy import PENALTIES
from fastboost.auto.smooth.ridge import RidgeConfig, RidgeLearner
from fastboost.model.model import model_data


def curved(n_rows, seed=0):
    """A smooth function of two weighted sums, with a category and some gaps."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 8)), columns=list("abcdefgh"))
    y = np.sin(X.a + X.b - X.c) + X.d * (X.e + X.f) / 2 + random.normal(size=n_rows) / 20
    X["kind"] = random.choice(["x", "y", "z"], n_rows)
    return X.assign(g=X.g.where(X.h > -1)), (y + (X.kind == "y")).to_numpy()


def straight(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 12))
    return X, X @ np.linspace(-2, 2, 12) + random.normal(size=n_rows) / 4


def weight_of(model, learner):
    return sum(each["weight"] for each in model.members_ if each["learner"] == learner)


def error_of(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture(scope="module")
def blends():
    (X, y), (small, target) = curved(1500), curved(300)
    models = [fb.FastBoostRegressor().fit(X, y), fb.FastBoostClassifier().fit(X, thirds(y))]
    models.append(fb.FastBoostRegressor().fit(small, np.column_stack([target, small.a * 3 - small.b**2])))
    methods = " ".join(each["method"] for model in models for each in model.members_)
    assert "network" in methods and "random features" in methods
    return models


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_a_linear_target_is_fitted_as_by_ridge_regression(effort):
    assert error_of(fb.FastBoostRegressor(effort=effort).fit(*straight(150)), *straight(999, 1)) < 0.3
    trees = fb.FastBoostRegressor(effort=effort, learners=["trees"]).fit(*straight(150))
    assert error_of(trees, *straight(999, 1)) > 0.5 and not model_data(trees).terms


@pytest.mark.parametrize("loss", ["lambdarank", "pairwise"])
def test_a_linear_relevance_is_ranked_better_than_by_trees_alone(loss):
    (X, y), qid = straight(3000), np.arange(3000) // 10
    grades = np.digitize(y, [0, 3, 6])
    rankers = (fb.FastBoostRanker(loss=loss, effort="fast", learners=each) for each in ("auto", ["trees"]))
    fits = (each.fit(X[:400], grades[:400], qid=qid[:400]) for each in rankers)
    ours, trees = (1 - each.score(X[400:], grades[400:], qid=qid[400:]) for each in fits)
    assert ours < 0.3 * trees


def test_a_ranker_gets_the_same_smooth_members_in_any_unit():
    (X, y), qid = straight(400), np.arange(400) // 10
    small, large = (
        fb.FastBoostRanker(loss="pairwise", effort="fast").fit(X, unit * y, qid=qid) for unit in (0.01, 1e4)
    )
    assert small.members_[0]["learner"] == "smooth"
    np.testing.assert_array_equal(small.predict(X), large.predict(X))


def test_the_trees_do_not_blur_an_exact_formula():
    table = np.random.default_rng(0).uniform(size=(900, 4))
    y = table @ [3, -2, 1, 5]
    assert np.std(fb.FastBoostRegressor(effort="fast").fit(table[:600], y[:600]).predict(table[600:]) - y[600:]) < 2e-4


def test_a_sum_holds_some_way_beyond_a_long_tail():
    table = np.random.default_rng(0).lognormal(size=(600, 2))
    beyond = 1.4 * np.sort(table, axis=0)[-3:-2]
    model = fb.FastBoostRegressor(effort="fast").fit(table, table.sum(axis=1))
    assert model.predict(beyond) == pytest.approx(beyond.sum(), rel=0.03)


def test_counts_do_not_explode_far_outside_the_training_range():
    random = np.random.default_rng(2)
    table = random.normal(size=(600, 3))
    y = random.poisson(np.exp(1 + table @ [1, 0.6, 0.4]))
    assert y.max() < fb.FastBoostRegressor(loss="poisson").fit(table, y).predict([[50, 50, 50]])[0] < 6 * y.max()


@pytest.mark.slow
def test_a_network_lowers_the_error_on_a_curved_target(blends):
    trees = fb.FastBoostRegressor(learners=["trees"]).fit(*curved(1500))
    assert error_of(blends[0], *curved(999, 1)) < 0.7 * error_of(trees, *curved(999, 1))


def test_a_staircase_gets_trees_alone():
    X, _ = numbers(2000)
    y = (X[:, 0] > 0.3) * (X[:, 1] < 1) * 1.0
    assert fingerprint(fb.FastBoostRegressor().fit(X, y)) == fingerprint(
        fb.FastBoostRegressor(learners=["trees"]).fit(X, y)
    )


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber", "absolute_error", "quantile"])
def test_other_losses(loss):
    (X, y), (fresh, truth) = straight(200), straight(999, 1)
    is_log = loss in ("poisson", "gamma", "tweedie")
    model = fb.FastBoostRegressor(loss=loss, effort="fast").fit(X, np.exp(y / 5) if is_log else y, offset=X[:, 0])
    raw = model.predict_raw(fresh, offset=fresh[:, 0]) * (5 if is_log else 1)
    assert np.abs(raw - truth).mean() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("number", range(3))
def test_a_blend_is_a_whole_model(blends, number, tmp_path):
    model, X = blends[number], curved(300, 1)[0]
    X.loc[:5, "a"], X.loc[3:9, "kind"] = [np.nan, np.inf, -np.inf, 1e300, 0, -0.0], None
    raw = model.predict_raw(X)
    model.save(tmp_path / "model.fb")
    for copy in (fb.load(tmp_path / "model.fb"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_raw(X), raw)
    np.testing.assert_array_equal([model.predict_raw(row)[0] for row in X.to_dict("records")], raw)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    np.testing.assert_array_equal(run_c(model, X, tmp_path)[0].reshape(raw.shape), raw)
    for opset, atol in ((5, 1e-10), (3, 1e-5)):
        np.testing.assert_allclose(run_onnx(model, X, ml_opset=opset)[-1], raw, atol=atol)

    explanation, pairs = fb.shap_values(model, X), fb.shap_interaction_values(model, X[:20])
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, raw, atol=1e-9)
    np.testing.assert_allclose(pairs.values.sum(axis=2), explanation.values[:20], atol=1e-9)
    assert np.abs(explanation.values[:, 7]).mean() < 0.2 * np.abs(explanation.values[:, 0]).mean()
    assert all(each["method"] in model.describe() for each in model.members_)
    assert sum(each["weight"] for each in model.members_) == pytest.approx(1)
    assert len(model.settings_) == sum(each["learner"] == "trees" for each in model.members_) > 0


def test_shap_values_of_a_linear_target_are_its_terms():
    X, y = straight(400)
    values = fb.shap_values(fb.FastBoostRegressor(effort="fast").fit(X, y), X).values
    assert np.abs(values - (X - X.mean(axis=0)) * np.linspace(-2, 2, 12)).mean() < 0.05


def test_predictions_stay_bounded_far_outside_the_training_range(blends):
    model, (X, y) = fb.FastBoostRegressor().fit(*straight(150)), straight(50, 1)
    np.testing.assert_allclose(model.predict(X * 1e30), model.predict(X * 1e300))
    assert np.abs(model.predict(X * 1e30)).max() < 8 * np.abs(y).max()
    far = curved(50, 1)[0].assign(**dict.fromkeys("abcdef", 1e12))
    assert np.abs(blends[0].predict(far)).max() < 100


@pytest.mark.parametrize("gain, goes_on", [(0.01, False), (0.1, True)])
def test_random_features_get_tiny_penalties_only_while_those_gain_much(gain, goes_on, monkeypatch):
    monkeypatch.setattr(SmoothLearner, "is_finished", False)
    learner = object.__new__(RidgeLearner)
    learner.config = RidgeConfig(None, PENALTIES, n_features=100)
    for n_rounds, expected in ((3, True), (7, goes_on)):
        learner.evaluation = SimpleNamespace(losses=[(1 - gain) ** k for k in range(n_rounds)])
        assert learner.is_finished != expected


def test_sparse_rows_give_what_dense_ones_do():
    X, _ = straight(300)
    X[np.abs(X) < 0.5] = 0
    model = fb.FastBoostRegressor(effort="fast").fit(sparse.csr_array(X), X @ np.arange(12))
    assert weight_of(model, "smooth") > 0.9
    np.testing.assert_array_equal(model.predict(sparse.csc_array(X)), model.predict(X))
    np.testing.assert_allclose(fb.shap_values(model, sparse.csr_array(X)).values, fb.shap_values(model, X).values)


@pytest.mark.parametrize(("factor", "shift"), [(1e-60, 0), (1e60, 0), (1, 1e9)])
def test_the_units_of_the_target_do_not_matter(factor, shift):
    (X, y), (fresh, truth) = straight(150), straight(999, 1)
    model = fb.FastBoostRegressor().fit(X * factor + shift, y * factor + shift)
    assert np.abs((model.predict(fresh * factor + shift) - shift) / factor - truth).mean() < 0.3


def test_rows_of_no_weight_play_no_part():
    (X, y), weights = straight(300), np.arange(300) % 2
    model = fb.FastBoostRegressor().fit(X, np.where(weights, y, 1e6), weights)
    assert error_of(model, *straight(999, 1)) < 0.35


@pytest.mark.parametrize("constraint", [{"monotone_constraints": {0: 1}}, {"interaction_constraints": [[0, 1]]}])
def test_smooth_members_stay_out_where_a_constraint_could_not_be_kept(constraint):
    assert not weight_of(fb.FastBoostRegressor(**constraint).fit(*straight(150)), "smooth")
    with pytest.raises(ValueError, match="could not keep"):
        fb.FastBoostRegressor(learners=["trees", "smooth"], **constraint).fit(*straight(150))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learners": ["smooth"]}, 'includes "trees"'),
        ({"learners": "trees"}, "must be a list"),
        ({"learners": ["trees", "smooth"], "n_estimators": 5}, "only the automatic mode"),
        ({"learners": ["trees", "smooth"], "loss": "gaussian"}, "gaussian"),
        ({"learners": ["trees", "trend"]}, "needs time="),
        ({"random_cuts": True, "grow_policy": "symmetric"}, "no effect"),
    ],
)
def test_what_cannot_take_effect_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        fb.FastBoostRegressor(**options).fit(*straight(150))


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, {"loss": "quantile", "quantile": 0.3}, {"tree_method": "exact"}], ids=str)
def test_a_members_options_give_a_plain_fit_like_it(given):
    (X, y), (fresh, truth) = frame(600), frame(999, seed=1)
    model = fb.FastBoostRegressor(learners=["trees"], **given).fit(X, y)
    for member, settings in zip(model.members_, model.settings_, strict=True):
        plain = fb.FastBoostRegressor(**member["options"]).fit(X, y)
        assert plain.n_estimators_ == settings["rounds"] and given.items() <= member["options"].items()
        assert plain.members_[0]["options"] == member["options"]
        assert error_of(plain, fresh, truth) < 1.5 * error_of(model, fresh, truth)


def test_random_cuts_change_the_thresholds():
    X = np.arange(100.0)[:, None]
    for random_cuts, n_thresholds in ((False, 1), (True, 5)):
        model = fb.FastBoostRegressor(n_estimators=5, max_depth=1, random_cuts=random_cuts).fit(X, X[:, 0] > 49)
        assert pd.Series(fb.tree_table(model)["threshold"]).nunique() == n_thresholds


def test_a_member_that_the_metric_cannot_score_stays_out():
    X, y = straight(300)
    model = fb.FastBoostRegressor(eval_metric=mean_squared_log_error, max_depth=1, learning_rate=0.2, effort="fast")
    assert not weight_of(model.fit(X[:, :1], 0.2 + (X[:, 0] > 0) * 9 + (X[:, 0] < -1)), "smooth")
    assert weight_of(model.fit(X, 50 + y), "smooth") > 0.9


def test_a_callback_that_stops_the_smooth_members_gets_the_model_that_it_saw():
    (X, y), seen = straight(200), []
    fb.FastBoostRegressor(effort="fast", learners=["trees"], callbacks=seen.append).fit(X, y)
    n_raced = next(each.round for each in seen if not each.metrics) - 1
    model = fb.FastBoostRegressor(effort="fast", callbacks=lambda each: seen.append(each) or each.round > n_raced + 2)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), seen[-1].model().predict(X))


@pytest.mark.parametrize(
    "options",
    [{"effort": "fast"}, {"n_estimators": 30, "max_depth": 2, "derive_features": "all"}],
    ids=["ridge", "directions"],
)
def test_a_wide_table_loses_no_column(options):
    random = np.random.default_rng(0)
    table = random.normal(size=(2000, 300))
    y = table @ random.choice([-1, 1], 300)
    model = fb.FastBoostRegressor(learning_rate=0.4, max_bins=15, **options).fit(table[:1500], y[:1500])
    assert model.score(table[1500:], y[1500:]) > 0.93


def test_every_state_of_a_panel_gets_its_own_effect():
    random = np.random.default_rng(0)
    states, x = np.arange(1000) % 50, random.normal(size=1000)
    X, truth = pd.DataFrame({"state": pd.Categorical(states), "x": x}), 3 * x + random.normal(size=50)[states]
    model = fb.FastBoostRegressor(effort="fast").fit(X[:400], truth[:400] + random.normal(0, 0.1, 400))
    assert np.std(model.predict(X[400:]) - truth[400:]) < 0.1
