"""Each script runs on LightGBM and on `fastboost.lightgbm`, and the results are compared."""

import itertools
import json
import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import fastboost as fb
import fastboost.lightgbm as ours

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-8, 9, (1200, 4)).astype(float)  # With so few values, both libraries have the same bins.
Z = X[:, 0] / 4 + np.sin(X[:, 1]) + X[:, 2] * X[:, 3] / 40 + RANDOM.normal(size=1200) / 2
WEIGHTS, GROUP = RANDOM.uniform(0.5, 2, 1200), [20] * 60
LABELS = {"real": Z, "positive": np.exp(Z / 2), "binary": 1 * (Z > 0.5), "classes": np.digitize(Z, [-1, 1])}
QUIET = {"verbose": -1, "min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 5, "num_leaves": 6}


def both(script):
    return script(ours), script(lightgbm)


def trained(lgb, params, label="real", n_rounds=8, rows=None, **options):
    return lgb.train(QUIET | params, lgb.Dataset(X, LABELS[label], **rows or {}), n_rounds, **options)


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({}, "real"),
        ({"reg_lambda": 30, "reg_alpha": 3, "min_split_gain": 20, "max_depth": 2, "eta": "0.3"}, "real"),
        ({"boost_from_average": False, "bagging_fraction": 0.5}, "real"),
        ({"interaction_constraints": [[0], [2, 3]]}, "real"),
        ({"objective": "huber"}, "real"),
        ({"objective": "fair"}, "real"),
        ({"objective": "poisson", "lambda_l2": 20}, "positive"),
        ({"objective": "gamma"}, "positive"),
        ({"objective": "tweedie", "tweedie_variance_power": 1.2}, "positive"),
        ({"objective": "binary"}, "binary"),
        ({"objective": "binary", "scale_pos_weight": 3}, "binary"),
        ({"objective": "binary", "is_unbalance": True}, "binary"),
        ({"objective": "xentropy"}, "binary"),
        ({"objective": "multiclass", "num_class": 3}, "classes"),
        ({"objective": "multiclass", "num_class": 2}, "binary"),
        ({"objective": "ova", "num_class": 3}, "classes"),
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_same_parameters_give_the_same_model(params, label, weights):
    one, other = both(lambda lgb: trained(lgb, params, label, rows={"weight": weights}))
    np.testing.assert_allclose(one.predict(X), other.predict(X), rtol=1e-3, atol=1e-4)
    np.testing.assert_array_equal(one.feature_importance(), other.feature_importance())
    np.testing.assert_allclose(
        one.feature_importance("gain"), other.feature_importance("gain"), rtol=1e-2
    ) if "poisson" not in str(params) else None


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "l1"}, "real"),
        ({"objective": "quantile", "alpha": 0.2}, "real"),
        ({"objective": "mape"}, "positive"),
        ({"boosting": "dart"}, "real"),
        ({"boosting": "dart", "uniform_drop": True, "xgboost_dart_mode": True, "skip_drop": 0}, "real"),
        ({"data_sample_strategy": "goss", "top_rate": 0.4, "other_rate": 0.2}, "real"),
        ({"bagging_fraction": 0.5, "bagging_freq": 3, "feature_fraction": 0.8, "extra_trees": True}, "real"),
        ({"monotone_constraints": "1,0,-1,0", "max_delta_step": 0.5}, "real"),
        ({"objective": "lambdarank", "eval_at": 10, "label_gain": [0, 1, 2]}, "classes"),
    ],
    ids=str,
)
def test_what_is_drawn_or_searched_otherwise_scores_alike(params, label):
    def score(lgb):
        rows = lgb.Dataset(X, LABELS[label], group=GROUP)
        return [*lgb.train(QUIET | params, rows, 80, [rows]).best_score["training"].values()]

    np.testing.assert_allclose(*both(score), rtol=0.15)


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"metric": "l2,rmse,mae,mape,huber,fair,quantile"}, "real"),
        ({"objective": "poisson", "metric": ["poisson", "gamma", "gamma_deviance", "tweedie"]}, "positive"),
        ({"objective": "binary", "metric": ["binary", "auc", "average_precision", "binary_error"]}, "binary"),
        ({"objective": "binary", "metric": ["ndcg", "map"], "eval_at": [1, 5]}, "binary"),
        ({"objective": "softmax", "num_class": 3, "metric": ["multi_logloss", "multi_error"]}, "classes"),
    ],
    ids=str,
)
def test_metrics_have_the_same_names_and_values(params, label):
    def history(lgb):
        rows, found = lgb.Dataset(X, LABELS[label], group=GROUP), {}
        later = rows.create_valid(X[:600], LABELS[label][:600], group=GROUP[:30])
        lgb.train(QUIET | params, rows, 3, [rows, later], callbacks=[lgb.record_evaluation(found)])
        return pd.concat({name: pd.DataFrame(own) for name, own in found.items()}, axis=1)

    pd.testing.assert_frame_equal(*both(history), rtol=1e-3)


@pytest.mark.parametrize("first_only", [False, True])
def test_early_stopping_follows_the_same_rules_and_prints_the_same(first_only, capsys):
    def script(lgb):
        rows, calls = lgb.Dataset(X[:300], Z[:300]), itertools.count()
        sets = [rows.create_valid(X[300:400], Z[300:400]), rows, rows.create_valid(X[400:], Z[400:])]

        def scripted(_, data):  # Each metric on each set has a best round of its own, and those of training come first.
            number, best = next(calls) // 3, {300: 0, 100: 30, 800: 20}[data.num_data()]
            return [("first", (number - best) ** 2, False), ("second", -abs(number - best / 2), True)]

        callbacks = [lgb.early_stopping(4, first_only, min_delta=[3, 0]), lgb.log_evaluation(5)]
        booster = lgb.train(QUIET | {"metric": "None"}, rows, 200, sets, feval=scripted, callbacks=callbacks)
        printed = [line.split() for line in capsys.readouterr().out.splitlines() if "min_delta" not in line]
        return booster.best_iteration, booster.num_trees(), booster.best_score, printed

    one, other = both(script)
    assert one == other and one[0] < 200


def test_a_schedule_and_a_custom_objective_go_on_from_a_file(tmp_path):
    def script(lgb):
        def logistic(raw, rows):
            return special.expit(raw) - rows.get_label(), special.expit(raw) * special.expit(-raw)

        trained(lgb, {"objective": "binary"}, "binary").save_model(tmp_path / "first.txt")
        rates = lgb.reset_parameter(learning_rate=[0.3, 0.2, 0.1], num_leaves=lambda number: 3 + number)
        booster = trained(
            lgb, {"objective": logistic}, "binary", 3, init_model=tmp_path / "first.txt", callbacks=[rates]
        )
        return [
            booster.predict(X, **each)
            for each in ({}, {"num_iteration": 4}, {"start_iteration": 2, "num_iteration": 8})
        ]

    np.testing.assert_allclose(*both(script), atol=1e-4)


def test_a_negative_hessian_is_no_error():
    def cauchy(raw, rows):
        error = raw - rows.get_label()
        return error / (1 + error**2), (1 - error**2) / (1 + error**2) ** 2

    assert np.abs(trained(ours, {"objective": cauchy}, n_rounds=100).predict(X) - Z).mean() < 0.45


def test_an_init_score_takes_the_place_of_the_intercept():
    rows = {"init_score": np.linspace(0, 1, 3600)}
    script = lambda lgb: trained(lgb, {"objective": "multiclass", "num_class": 3}, "classes", rows=rows).predict(X)  # noqa: E731
    np.testing.assert_allclose(*both(script), atol=1e-4)


@pytest.mark.parametrize("params", [{}, {"use_missing": False}, {"zero_as_missing": True}], ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_missing_values_are_read_alike(params, container):
    table = X.copy()
    table[Z > 1.5, 0] = np.nan
    new = container(np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X))
    np.testing.assert_allclose(
        *both(lambda lgb: lgb.train(QUIET | params, lgb.Dataset(container(table), Z), 5).predict(new)), atol=1e-4
    )


def shops(n_rows=900):
    random = np.random.default_rng(n_rows)
    shop, size, code = random.integers(40, size=n_rows), random.integers(3, size=n_rows), random.integers(-1, 6, n_rows)
    table = {
        "the shop": pd.Categorical(np.where(shop == 7, None, shop.astype(str))),
        "size": pd.Categorical.from_codes(size, ["small", "medium", "large"], ordered=True),
        "code": code * 50,
    }
    return pd.DataFrame(table), shop % 3 + size + code % 2 + random.normal(size=n_rows) / 9


@pytest.mark.parametrize("params", [{}, {"boosting": "dart"}, {"bagging_freq": 2, "bagging": 0.7}], ids=str)
def test_lightgbm_reads_our_file_of_categories_and_the_history_is_that_of_the_model(params, tmp_path):
    (table, y), (new, new_y) = shops(), shops(200)
    new = new.assign(
        code=new.code + 7 * (new_y > 4), **{"the shop": new["the shop"].cat.rename_categories({"1": "new"})}
    )
    rows = ours.Dataset(table, y, categorical_feature=["the shop", "code"])
    booster = ours.train(params | {"eta": 0.3}, rows, 40, rows.create_valid(new, new_y))
    predicted = booster.save_model(tmp_path / "model.txt").predict(new)
    assert np.mean((booster.predict(table) - y) ** 2) < 0.1
    assert booster.best_score["valid_0"]["l2"] == pytest.approx(np.mean((predicted - new_y) ** 2))
    for lgb in (ours, lightgbm):
        loaded = lgb.Booster(model_file=tmp_path / "model.txt")
        np.testing.assert_allclose(loaded.predict(new), predicted)
        np.testing.assert_allclose(loaded.predict(new, pred_contrib=True).sum(axis=1), predicted)
    np.testing.assert_allclose(booster.model_.predict(new.rename(columns=str)), predicted)


def test_leaves_contributions_and_dumps_are_those_of_its_file():
    booster = trained(ours, {})
    loaded = lightgbm.Booster(model_str=booster.model_to_string())
    for option in ("pred_leaf", "pred_contrib", "raw_score"):
        np.testing.assert_allclose(*(each.predict(X, **{option: True}) for each in (booster, loaded)), atol=1e-9)
    pd.testing.assert_frame_equal(booster.trees_to_dataframe(), loaded.trees_to_dataframe(), check_dtype=False)
    assert json.loads(json.dumps(booster.dump_model()))["feature_names"] == loaded.feature_name()


@pytest.mark.parametrize(
    "options", [{"stratified": False}, {"stratified": False, "shuffle": False, "nfold": 7}, {}], ids=str
)
def test_cross_validation_has_the_same_folds_and_results(options):
    def script(lgb):
        params, stop = QUIET | {"objective": "binary", "eta": 0.5}, lgb.early_stopping(2, verbose=False, min_delta=0.01)
        found = lgb.cv(
            params,
            lgb.Dataset(X, LABELS["binary"]),
            50,
            callbacks=[stop],
            eval_train_metric=True,
            return_cvbooster=True,
            **options,
        )
        assert len(found.pop("cvbooster").predict(X)) == options.get("nfold", 5)
        return pd.DataFrame(found)

    pd.testing.assert_frame_equal(*both(script), atol=2e-3)


def test_estimators_take_words_weights_and_functions():
    words = np.array(["low", "mid", "high"])[LABELS["classes"]]

    def script(lgb):
        def hits(y, predicted, weight):
            return "hits", np.average(predicted.argmax(axis=1) == y, weights=weight), True

        model = clone(lgb.LGBMClassifier(n_estimators=5, class_weight={"low": 2}, **QUIET))
        model.fit(pd.DataFrame(X).add_prefix("x "), words, eval_set=[(X[:99], words[:99])], eval_metric=["error", hits])
        model = pickle.loads(pickle.dumps(model))
        facts = list(model.feature_names_in_), list(model.classes_), list(model.evals_result_["valid_0"]), model.n_iter_
        return facts, model.get_params(), list(model.predict(X)), list(model.feature_importances_)

    one, other = both(script)
    assert one == other


def test_a_search_and_the_plots():
    search = GridSearchCV(ours.LGBMRegressor(n_estimators=20), {"max_bin": [2, 63]}, cv=2).fit(X, Z)
    assert search.best_params_ == {"max_bin": 63} and isinstance(search.best_estimator_.model_, fb.Model)
    model = ours.LGBMRanker(n_estimators=3).fit(
        X, LABELS["classes"], group=GROUP, eval_set=[(X, LABELS["classes"])], eval_at=[2]
    )
    assert len(ours.plot_importance(model, max_num_features=2).patches) == 2
    assert ours.plot_metric(model).get_ylabel() == "ndcg@2"


@pytest.mark.parametrize(
    "params",
    [{"linear_tree": True}, {"device": "gpu"}, {"boosting": "rf"}, {"path_smooth": 2}, {"objective": "xentlambda"}],
    ids=str,
)
def test_what_is_not_supported_is_refused_by_name(params):
    ((name, value),) = params.items()
    with pytest.raises(ValueError, match=f"{name}|{value}"):
        trained(ours, params)


@pytest.mark.parametrize("fit", [ours.train, ours.cv])
def test_a_ranker_asks_for_its_queries(fit):
    with pytest.raises(ValueError, match="pass group"):
        fit({"objective": "lambdarank"}, ours.Dataset(X, LABELS["classes"]))


def test_every_parameter_of_lightgbm_is_known_and_a_misspelt_one_gets_a_warning():
    from fastboost._core.vocabularies import LIGHTGBM

    of_the_command = """data valid input_model output_model output_result convert_model convert_model_language
    label_column weight_column group_column parser_config_file start_iteration_predict num_iteration_predict
    predict_raw_score predict_leaf_index predict_contrib"""
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    assert set(aliases) - set(LIGHTGBM._main_names) <= set(of_the_command.split())
    for name in LIGHTGBM._defaults:
        assert {LIGHTGBM._main_names.get(alias) for alias in aliases[name]} == {name}
    with pytest.warns(fb.FastBoostWarning, match="num_leafs"):
        trained(ours, {"num_leafs": 3})


def test_neither_module_imports_its_library():
    script = "import sys, fastboost.lightgbm, fastboost.xgboost; assert not {'lightgbm', 'xgboost'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_rows_of_a_leaf_are_estimated_from_its_hessians():
    weights = np.where(X[:, 0] == 8, 0.01, 1)  # These 70 rows count as one, and so get no leaf.
    params = {"verbose": -1, "min_data_in_leaf": 20}
    one, other = both(lambda lgb: lgb.train(params, lgb.Dataset(X[:, :1], 99 * (X[:, 0] == 8), weight=weights), 1))
    assert one.predict([[8]]) == one.predict([[7]]) == pytest.approx(other.predict([[8]]), rel=1e-3)


def test_a_loaded_model_keeps_the_numbers_of_its_leaves():
    text = trained(lightgbm, {"objective": "multiclass", "num_class": 3}, "classes").model_to_string()
    np.testing.assert_array_equal(*both(lambda lgb: lgb.Booster(model_str=text).predict(X, 2, 3, pred_leaf=True)))


def test_a_constructed_table_keeps_what_it_was_given():
    def script(lgb):
        buffer = X.copy()
        rows = lgb.Dataset(buffer, Z, params=QUIET).construct()
        buffer[:] = 0
        return lgb.train(QUIET, rows, 3).predict(X)

    np.testing.assert_allclose(*both(script), atol=1e-4)


def test_an_earlier_model_takes_the_place_of_init_score():
    def script(lgb):
        return trained(lgb, {}, rows={"init_score": np.full(1200, 5.0)}, init_model=trained(lgb, {})).predict(X)

    np.testing.assert_allclose(*both(script), atol=1e-4)


def test_what_cannot_change_after_some_rounds_is_refused():
    with pytest.raises(ValueError, match="lambda_l2 between DART's rounds"):
        trained(ours, {"boosting": "dart"}, callbacks=[ours.reset_parameter(lambda_l2=float)])
    with pytest.raises(ValueError, match="categorical: init_model"):
        trained(ours, {}, rows={"categorical_feature": [1]}, init_model=trained(ours, {}))


def test_a_feature_without_a_cut_is_not_tried_further_down():
    """Rare flags have too few rows at first, and would seem to have enough where the other rows' Hessians are small."""
    random = np.random.default_rng(1)
    flags = 1.0 * (random.random((2000, 150)) < np.geomspace(0.01, 0.2, 150))
    label = flags @ random.normal(size=150) * 3 + random.logistic(size=2000) > 0
    params = {"objective": "binary", "verbose": -1, "learning_rate": 0.3}
    one, other = both(lambda lgb: lgb.train(params, lgb.Dataset(flags, label), 8).predict(flags))
    np.testing.assert_allclose(one, other, atol=1e-4)


def test_a_round_without_a_split_adds_nothing():
    params = {"objective": "fair", "min_sum_hessian_in_leaf": 1e9}
    one, other = both(lambda lgb: trained(lgb, params, "positive").predict(X))
    np.testing.assert_allclose(one, other, rtol=1e-6)


def test_few_categories_are_split_off_one_at_a_time():
    params, rows = {"max_cat_to_onehot": 20}, {"categorical_feature": [1]}
    codes = X + 8
    one, other = both(lambda lgb: lgb.train(QUIET | params, lgb.Dataset(codes, Z, **rows), 8).predict(codes))
    np.testing.assert_allclose(one, other, atol=1e-4)


@pytest.mark.parametrize(("params", "most"), [({"max_cat_threshold": 3}, 3), ({"cat_smooth": 500}, 0), ({}, 32)])
def test_the_limits_on_a_set_of_categories_hold(params, most):
    codes = np.arange(1200)[:, None] % 80
    booster = ours.train(QUIET | params, ours.Dataset(codes, codes[:, 0] % 2, categorical_feature=[0]), 1)
    root = booster.dump_model()["tree_info"][0]["tree_structure"]
    assert (len(root["threshold"].split("||")) if "threshold" in root else 0) == most


@pytest.mark.parametrize("params", [{"max_cat_threshold": 0}, {"max_cat_to_onehot": -1}, {"cat_smooth": np.nan}])
def test_senseless_limits_on_categories_are_refused(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        trained(ours, params)
