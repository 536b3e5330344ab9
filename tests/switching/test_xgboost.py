"""Each script runs on XGBoost and on `fastboost.xgboost`, and the results are compared."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from packaging.version import Version
from scipy import sparse, special
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import mean_absolute_error

import fastboost.xgboost as ours

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-8, 9, (1200, 4)).astype(float)  # With so few values, both libraries have the same bins.
Z = X[:, 0] / 4 + np.sin(X[:, 1]) + X[:, 2] * X[:, 3] / 40 + RANDOM.normal(size=1200) / 2
WEIGHTS, QID = RANDOM.uniform(0.5, 2, 1200), np.arange(1200) // 20
LABELS = {"real": Z, "positive": np.exp(Z / 2), "binary": 1 * (Z > 0.5), "classes": np.digitize(Z, [-1, 1])}
LABELS |= {"two": np.column_stack([Z, X[:, 1] + Z]), "labels": np.column_stack([Z > 0, Z > 1])}
SMALL = {"max_depth": 3, "min_child_weight": 5.3}


def both(script):
    return script(ours), script(xgboost)


def trained(xgb, params, label="real", n_rounds=6, rows=None, **options):
    return xgb.train(SMALL | params, xgb.DMatrix(X, LABELS[label], **rows or {}), n_rounds, **options)


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({}, "real"),
        ({}, "two"),
        ({"lambda": 30, "alpha": 3, "eta": "0.2", "base_score": 2, "tree_method": "exact"}, "real"),
        ({"max_delta_step": 0.4}, "real"),
        ({"gamma": 20, "interaction_constraints": "[[0], [1], [2, 3]]"}, "real"),
        ({"grow_policy": "lossguide", "max_leaves": 5, "max_depth": 0}, "real"),
        ({"objective": "reg:pseudohubererror", "huber_slope": 3}, "real"),
        ({"objective": "reg:squaredlogerror"}, "positive"),
        ({"objective": "count:poisson"}, "positive"),
        ({"objective": "reg:gamma"}, "positive"),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, "positive"),
        ({"objective": "binary:logistic"}, "binary"),
        ({"objective": "binary:logistic"}, "labels"),
        ({"objective": "binary:logistic", "scale_pos_weight": 3, "base_score": 0.3}, "binary"),
        ({"objective": "multi:softprob", "num_class": 3}, "classes"),
        ({"objective": "multi:softmax", "num_class": 3}, "classes"),
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_same_parameters_give_the_same_model(params, label, weights):
    one, other = both(lambda xgb: trained(xgb, params, label, rows={"weight": weights}))
    np.testing.assert_allclose(one.predict(ours.DMatrix(X)), other.predict(xgboost.DMatrix(X)), rtol=1e-3, atol=1e-4)
    assert one.get_score() == other.get_score()


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "reg:absoluteerror"}, "real"),
        ({"booster": "dart", "rate_drop": 0.2}, "real"),
        ({"booster": "dart", "one_drop": 1, "sample_type": "weighted", "normalize_type": "forest"}, "real"),
        ({"subsample": 0.5, "colsample_bylevel": 0.7, "colsample_bynode": 0.7}, "real"),
        ({"monotone_constraints": "(1,0,-1)", "max_delta_step": 0.5}, "real"),
        ({"multi_strategy": "multi_output_tree", "max_depth": 1, "eta": 0.5}, "two"),
        ({"objective": "binary:hinge", "eta": 0.1}, "binary"),
        ({"objective": "rank:ndcg"}, "classes"),
        ({"objective": "rank:pairwise"}, "classes"),
        ({"objective": "rank:map"}, "binary"),
    ],
    ids=str,
)
def test_what_is_drawn_or_searched_otherwise_scores_alike(params, label):
    def score(xgb):
        rows, found = xgb.DMatrix(X, LABELS[label], qid=QID), {}
        xgb.train(SMALL | params, rows, 40, [(rows, "all")], evals_result=found, verbose_eval=False)
        return pd.DataFrame(found["all"]).tail(1)

    pd.testing.assert_frame_equal(*both(score), rtol=0.15)


def test_raw_scores_have_the_bits_of_xgboosts_in_one_call_or_round_by_round():
    booster, scores = trained(ours, {}, n_rounds=30), None
    expected = xgboost.Booster(model_file=booster.save_raw()).inplace_predict(X)
    np.testing.assert_array_equal(booster.inplace_predict(X), expected)
    for each in booster:
        scores = each.inplace_predict(X, base_margin=scores)
    np.testing.assert_array_equal(scores, expected)


def test_quantiles_have_their_levels():
    booster = trained(ours, {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.2, 0.7])}, n_rounds=40)
    np.testing.assert_allclose(np.mean(Z[:, None] < booster.inplace_predict(X), axis=0), [0.2, 0.7], atol=0.02)


@pytest.mark.parametrize(
    ("objective", "label", "names"),
    [
        ("reg:squarederror", "positive", "rmse rmsle mae mape mphe"),
        ("reg:gamma", "positive", "poisson-nloglik gamma-nloglik gamma-deviance tweedie-nloglik@1.3"),
        ("binary:logistic", "binary", "logloss error error@0.7 auc"),
        ("binary:logistic", "binary", "ndcg ndcg@3 map map@3"),
        ("multi:softprob", "classes", "mlogloss merror auc"),
    ],
)
def test_metrics_have_the_same_names_and_values(objective, label, names):
    def history(xgb):
        info = {"qid": QID} if "ndcg" in names else {"weight": WEIGHTS}
        rows, found = xgb.DMatrix(X, LABELS[label], **info), {}
        params = [*SMALL.items(), ("objective", objective), *(("eval_metric", name) for name in names.split())]
        params += [("num_class", 3)] * (label == "classes")
        xgb.train(params, rows, 3, [(rows, "all")], evals_result=found, verbose_eval=False)
        return pd.DataFrame(found["all"])

    pd.testing.assert_frame_equal(*both(history), rtol=2e-3)


@pytest.mark.parametrize("save_best", [False, True])
def test_early_stopping_follows_the_same_rules_and_prints_the_same(save_best, capsys):
    def script(xgb):
        rows, later = xgb.DMatrix(X[:300], Z[:300]), xgb.DMatrix(X[300:], Z[300:])
        stop = xgb.callback.EarlyStopping(rounds=3, min_delta=0.005, save_best=save_best)
        callbacks = [stop, xgb.callback.LearningRateScheduler(lambda number: 0.5 * 0.9**number)]
        params = SMALL | {"eval_metric": ["rmse", "mae"]}
        booster = xgb.train(params, rows, 99, [(rows, "train"), (later, "test")], verbose_eval=4, callbacks=callbacks)
        words = [word[:-2] for word in capsys.readouterr().out.split()]
        return booster.best_iteration, round(booster.best_score, 3), booster.num_boosted_rounds(), words

    one, other = both(script)
    assert one == other and one[2] < 99


def test_a_custom_objective_goes_on_from_a_file_and_a_margin_replaces_the_intercept(tmp_path):
    def script(xgb):
        def logistic(raw, rows):
            return special.expit(raw) - rows.get_label(), special.expit(raw) * special.expit(-raw)

        params = {"objective": "binary:logistic"}
        trained(xgb, params, "binary", obj=logistic).save_model(tmp_path / "first.ubj")
        booster = trained(xgb, params, "binary", 3, {"base_margin": X[:, 1] / 9}, xgb_model=str(tmp_path / "first.ubj"))
        rows = xgb.DMatrix(X, base_margin=X[:, 2] / 9)
        return booster.predict(rows), booster.inplace_predict(X, (2, 8), "margin"), booster[1:7:2].predict(rows)

    np.testing.assert_allclose(*both(script), atol=1e-4)


@pytest.mark.parametrize("density", [0.5, 0.05])
def test_unstored_entries_and_a_marker_are_missing(density, tmp_path):
    table = sparse.csr_array(sparse.random(1200, 4, density, random_state=0))
    table.data = np.ceil(table.data * 9)
    y = table @ [1, 2, 0, -1] + 4 * (table[:, [2]].toarray()[:, 0] > 0)
    dump_svmlight_file(table, y, str(tmp_path / "rows.txt"))
    booster = ours.train({}, ours.DMatrix(f"{tmp_path / 'rows.txt'}?format=libsvm"), 60)
    ours.DMatrix(table).save_binary(tmp_path / "rows.buffer")
    predicted = booster.predict(ours.DMatrix(tmp_path / "rows.buffer"))
    assert np.abs(predicted - y).mean() < 0.1
    np.testing.assert_array_equal(booster.inplace_predict(table.toarray(), missing=0), predicted)
    loaded = xgboost.Booster(model_file=booster.save_raw())
    np.testing.assert_allclose(loaded.predict(xgboost.DMatrix(table)), predicted, atol=1e-4)


def test_xgboost_reads_our_file_of_categories(tmp_path):
    codes = RANDOM.integers(50, size=1200)
    table = pd.DataFrame({"x": X[:, 0], "shop": pd.Categorical(np.where(codes == 7, None, codes.astype(str)))})
    table["kind"] = pd.Categorical(X[:, 1].astype(int))
    with pytest.raises(ValueError, match="enable_categorical"):
        ours.XGBRegressor().fit(table, Z)
    model = ours.XGBRegressor(n_estimators=20, enable_categorical=True).fit(table, Z + codes % 3)
    new = table[:40].assign(shop=table.shop[:40].cat.remove_unused_categories())
    for name in ("model.json", "model.ubj"):
        model.save_model(tmp_path / name)
        for xgb in (ours, xgboost):
            (loaded := xgb.XGBRegressor(enable_categorical=True)).load_model(tmp_path / name)
            np.testing.assert_allclose(loaded.predict(new), model.predict(table)[:40], atol=1e-5)
    with pytest.raises(ValueError, match="feature_names mismatch"):
        model.predict(table[["shop", "x", "kind"]])


@pytest.mark.parametrize("label", ["real", "classes"])
def test_leaves_contributions_and_dumps_are_those_of_its_file(label):
    booster = trained(ours, {"objective": "multi:softprob", "num_class": 3} if label == "classes" else {}, label)
    loaded = xgboost.Booster(model_file=booster.save_raw("json"))
    for option in ("pred_leaf", "pred_contribs", "pred_interactions", "output_margin"):
        for is_strict in (False, True):
            options = {option: True, "strict_shape": is_strict}
            one, other = (
                booster.predict(ours.DMatrix(X[:9]), **options),
                loaded.predict(xgboost.DMatrix(X[:9]), **options),
            )
            np.testing.assert_allclose(one, other, atol=1e-5, strict=True)
    assert booster.get_dump() == loaded.get_dump() and json.loads(booster.get_dump(dump_format="json")[0])["yes"] == 1
    for kind in ("gain", "cover", "total_gain"):
        assert booster.get_score(importance_type=kind) == pytest.approx(loaded.get_score(importance_type=kind), 1e-4)
    shared = ["Tree", "Node", "ID", "Feature", "Split", "Yes", "No", "Missing", "Gain", "Cover"]
    tables = (each.trees_to_dataframe()[shared].convert_dtypes() for each in (booster, loaded))
    pd.testing.assert_frame_equal(*tables, check_dtype=False)


@pytest.mark.parametrize("options", [{}, {"stratified": True, "seed": 3}, {"early_stopping_rounds": 2}], ids=str)
def test_cross_validation_has_the_same_folds_and_results(options):
    params = SMALL | {"objective": "binary:logistic", "eta": 1, "max_depth": 2}
    n_rounds = 40 if "early_stopping_rounds" in options else 5
    script = lambda xgb: xgb.cv(params, xgb.DMatrix(X, LABELS["binary"]), n_rounds, metrics="auc", **options)  # noqa: E731
    pd.testing.assert_frame_equal(*both(script), atol=3e-3)


def test_estimators_predict_with_the_best_round():
    def script(xgb):
        model = clone(xgb.XGBRegressor(early_stopping_rounds=2, eval_metric=mean_absolute_error, eta=0.8, **SMALL))
        model = pickle.loads(pickle.dumps(model.fit(X[:300], Z[:300], eval_set=[(X[300:], Z[300:])], verbose=False)))
        assert list(model.evals_result()["validation_0"]) == ["rmse", "mean_absolute_error"]
        return [
            model.best_iteration,
            len(model.get_params()),
            *model.intercept_,
            *model.feature_importances_,
            *model.predict(X),
        ]

    np.testing.assert_allclose(*both(script), atol=1e-3)


@pytest.mark.parametrize("label", ["binary", "classes", "labels"])
def test_classifiers_agree(label):
    one, other = both(lambda xgb: xgb.XGBClassifier(n_estimators=4, **SMALL).fit(X, LABELS[label]))
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(one.predict(X), other.predict(X))


def test_a_ranker_a_checkpoint_and_the_plot(tmp_path):
    table, saver = pd.DataFrame(X).assign(qid=QID), ours.callback.TrainingCheckPoint(tmp_path, interval=4)
    model = ours.XGBRanker(n_estimators=9, callbacks=[saver]).fit(table, LABELS["classes"])
    assert model.score(table, LABELS["classes"]) > 0.95 and len(ours.plot_importance(model).patches) == 4
    assert ours.Booster(model_file=tmp_path / "model_8.ubj").num_boosted_rounds() == 9


@pytest.mark.parametrize(
    "params",
    [{"booster": "gblinear"}, {"device": "cuda"}, {"num_parallel_tree": 3}, {"objective": "survival:aft"}],
    ids=str,
)
def test_what_is_not_supported_is_refused_by_name(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        trained(ours, params)


def test_a_table_keeps_what_it_was_given():
    def script(xgb):
        buffer = X.astype(np.float32)
        rows = xgb.DMatrix(buffer, Z, weight=xgb.DMatrix(X).get_weight())
        buffer[:], rows.get_label()[:] = 0, 0
        return xgb.train(SMALL, rows, 3).predict(rows)

    np.testing.assert_allclose(*both(script), atol=1e-4)


def test_categories_keep_their_names_in_a_slice_and_in_a_file():
    towns = pd.Categorical.from_codes(LABELS["classes"], ["Köln", "Lyon", "Zürich"])
    booster = ours.train({}, ours.DMatrix(pd.DataFrame({"town": towns}), Z, enable_categorical=True))
    rows = ours.DMatrix(
        pd.DataFrame({"town": towns.reorder_categories(towns.categories[::-1])}), enable_categorical=True
    )
    loaded = ours.Booster(model_file=booster.save_raw())
    np.testing.assert_allclose(loaded.predict(rows.slice(range(50))), booster.predict(rows)[:50], atol=1e-6)


@pytest.mark.skipif(Version(xgboost.__version__) < Version("3.4"), reason="it garbles such names")
def test_xgboost_finds_names_beyond_ascii_in_our_file():
    table = pd.DataFrame({"word": pd.Categorical.from_codes(LABELS["classes"], ["a", "é", "y"])})
    booster = ours.train({}, ours.DMatrix(table, Z, enable_categorical=True))
    loaded = xgboost.Booster(model_file=booster.save_raw())
    np.testing.assert_allclose(loaded.inplace_predict(table), booster.inplace_predict(table), atol=1e-5)


def test_a_custom_objective_sees_the_scores_after_darts_drop():
    dart = {"booster": "dart", "rate_drop": 0.5, "base_score": 0}
    own = trained(ours, dart, n_rounds=20, obj=lambda raw, rows: (raw - rows.get_label(), np.ones(len(raw))))
    np.testing.assert_allclose(own.inplace_predict(X), trained(ours, dart, n_rounds=20).inplace_predict(X), atol=1e-3)


def test_a_stored_zero_is_not_missing_in_a_thin_matrix():
    table = sparse.random(600, 40, 0.08, "csr", random_state=0)
    is_stored, table.data[:] = table[:, 0].toarray() > 0, 0
    predicted = ours.train({"eta": 1, "lambda": 0}, ours.DMatrix(table, is_stored), 1).inplace_predict(table)
    np.testing.assert_allclose(predicted, is_stored.ravel(), atol=1e-5)


def test_one_hot_splits_are_those_of_dummy_columns():
    frame = pd.DataFrame(X[:, :2].astype(int) // 4).astype("category").set_axis(["a", "b"], axis=1)
    model = ours.XGBRegressor(n_estimators=5, max_depth=2, max_cat_to_onehot=6, enable_categorical=True)
    dummies = pd.get_dummies(frame)
    np.testing.assert_allclose(model.fit(frame, Z).predict(frame), model.fit(dummies, Z).predict(dummies), atol=1e-5)


def test_a_change_that_float32_cannot_hold_does_not_put_off_stopping():
    rows, values = ours.DMatrix(X, Z), iter(1 - 1e-12 * np.arange(20))
    booster = ours.train(
        {}, rows, 20, [(rows, "all")], early_stopping_rounds=3, custom_metric=lambda *_: ("own", next(values))
    )
    assert (booster.best_iteration, booster.num_boosted_rounds()) == (0, 4)


def test_raw_logits_start_from_the_mean_label():
    one, other = both(lambda xgb: xgb.train({"objective": "binary:logitraw"}, xgb.DMatrix(X, Z > 1), 2))
    np.testing.assert_allclose(one.predict(ours.DMatrix(X)), other.predict(xgboost.DMatrix(X)), atol=1e-3)
