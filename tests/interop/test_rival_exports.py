"""The real libraries load what `to_lightgbm` and `to_xgboost` write, and predict as we do."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import treelite
import xgboost
from helpers import classifier, numbers, regressor, thirds

import fastboost as fb

X, Z = numbers(500, missing=0.1)
X = X.astype(np.float32)
FITS = {
    **{loss: (regressor, {"loss": loss}, Z) for loss in ("squared_error", "absolute_error", "huber", "quantile")},
    **{loss: (regressor, {"loss": loss}, np.exp(Z / 3)) for loss in ("poisson", "gamma", "tweedie", "mape")},
    "cross_entropy": (regressor, {"loss": "cross_entropy"}, 1 / (1 + np.exp(Z))),
    "targets": (regressor, {}, np.column_stack([Z, -Z])),
    "binary": (classifier, {"dropout": 0.2}, Z > 0),
    "rare": (classifier, {"class_weight": {False: 1e-5, True: 1}}, Z > 0),
    "classes": (classifier, {}, thirds(Z)),
    "vectors": (classifier, {"vector_leaves": True}, thirds(Z)),
    "labels": (classifier, {}, np.column_stack([Z > 0, Z > 1])),
    "stumps": (regressor, {"gamma": 1e9}, Z),
}


def in_lightgbm(model):
    return lightgbm.Booster(model_str=fb.to_lightgbm(model))


def in_xgboost(model):
    return xgboost.Booster(model_file=bytearray(fb.to_xgboost(model).encode()))


@pytest.mark.parametrize("name", FITS)
def test_both_libraries_and_treelite_give_our_predictions(name):
    make, options, y = FITS[name]
    model = make(8, **options).fit(X, y)
    expected = model.predict(X) if make is regressor else model.predict_proba(X)
    expected = expected[:, 1] if name in ("binary", "rare") else expected
    np.testing.assert_allclose(in_lightgbm(model).predict(X), expected, atol=1e-12)
    np.testing.assert_allclose(in_xgboost(model).inplace_predict(X), expected, atol=1e-5)
    compiled = [treelite.frontend.from_xgboost_json(fb.to_xgboost(model))]
    compiled += [] if name == "targets" else [treelite.frontend.from_lightgbm(in_lightgbm(model))]
    for each in compiled:
        np.testing.assert_allclose(treelite.gtil.predict(each, X).reshape(expected.shape), expected, atol=1e-5)


def test_a_ranker():
    model = fb.FastBoostRanker(n_estimators=5).fit(X, thirds(Z), qid=np.arange(500) // 10)
    np.testing.assert_allclose(in_lightgbm(model).predict(X), model.predict(X))
    np.testing.assert_allclose(in_xgboost(model).inplace_predict(X), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("load", [in_lightgbm, in_xgboost])
@pytest.mark.parametrize("name", ["squared_error", "binary", "classes"])
def test_shap_explains_the_file_as_we_explain_the_model(load, name):
    make, options, y = FITS[name]
    model = make(8, **options).fit(X, y)
    np.testing.assert_allclose(
        shap.TreeExplainer(load(model))(X[:50]).values, fb.shap_values(model, X[:50]).values, atol=1e-4
    )


def test_categories_of_every_kind():
    random = np.random.default_rng(0)
    codes = random.integers(60, size=2000)
    table = pd.DataFrame(
        {
            "the shop": pd.Categorical(np.where(codes % 7 == 0, None, [f"shop {code}" for code in codes])),
            "x": random.normal(size=2000).astype(np.float32),
            "size": pd.Categorical.from_codes(codes % 4 - 1, ["s", "m", "l"], ordered=True),
            "kind": pd.Categorical(codes % 5 * 10),
        }
    )
    model = regressor(30).fit(table, codes % 3 + table.x * (codes % 4) + codes % 5 + 3 * (codes % 7 == 0))
    new = table[:99].apply(lambda column: column if column.name == "x" else column.cat.remove_unused_categories())
    for load in (in_lightgbm, lambda _: fb.from_lightgbm(in_lightgbm(model))):
        np.testing.assert_allclose(load(model).predict(new), model.predict(new))
    np.testing.assert_allclose(in_xgboost(model).inplace_predict(new), model.predict(new), atol=1e-5)


@pytest.mark.parametrize("export", [fb.to_lightgbm, fb.to_xgboost])
@pytest.mark.parametrize(
    ("options", "arguments", "words"),
    [
        ({"loss": "gaussian"}, {}, "no objective"),
        ({"derive_features": "all"}, {}, "derives"),
        ({}, {"offset": Z / 2}, "offset"),
        ({"learners": ["trees", "trend"]}, {"time": np.arange(500)}, "trend term"),
    ],
)
def test_the_rest_is_refused_by_name(export, options, arguments, words):
    table = np.column_stack([np.nan_to_num(X), np.arange(500)])
    with pytest.raises(ValueError, match=words):
        export(regressor(9, **options).fit(table, Z + table[:, :5].sum(axis=1), **arguments))


@pytest.mark.parametrize("labels", [range(1, 13), range(100, 5000, 70)])
def test_whole_numbers_in_an_array_are_their_own_codes(labels):
    shops = np.random.default_rng(0).choice(labels, 500)
    table = np.column_stack([X[:, 0], shops])
    model = regressor(10, categorical_features=[1]).fit(table, Z + shops % 3)
    np.testing.assert_allclose(in_lightgbm(model).predict(table), model.predict(table))
    np.testing.assert_allclose(in_xgboost(model).inplace_predict(table), model.predict(table), atol=1e-5)
    with pytest.raises(ValueError, match="whole numbers from 0"):
        fb.to_lightgbm(regressor(2, categorical_features=[1]).fit(table - 200, Z + shops % 3))


def test_lightgbm_takes_the_categories_of_single_rows_as_we_do():
    shops = np.random.default_rng(0).zipf(1.5, 3000)
    table = pd.DataFrame({"shop": pd.Categorical([f"shop {each}" for each in shops])})
    model = regressor(20).fit(table, shops % 3 + 5 * (shops > 60))
    np.testing.assert_allclose(in_lightgbm(model).predict(table), model.predict(table))


def test_names_that_xgboost_would_garble_are_refused():
    with pytest.raises(ValueError, match="not ASCII, as in column 'town'"):
        fb.to_xgboost(regressor(2).fit({"town": ["Köln", "Paris"] * 5}, [0, 1.0] * 5))
