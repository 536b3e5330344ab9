import json

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from helpers import assert_survives_damage, forest_of, frame, numbers, thirds
from scipy import sparse

import fastboost as fb

X, Y = numbers(800, missing=0.1)
POSITIVE = np.exp(Y / 3)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def around_thresholds(booster):
    """Rows on each threshold, and a float32 and a float64 step to either side of where it rounds."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    limits = np.float32(
        [each for tree in trees.get("gbtree", trees)["model"]["trees"] for each in tree["split_conditions"]]
    )
    middles = (limits.astype(float) + np.nextafter(limits, np.float32(-9))) / 2
    values = np.concatenate([limits, middles, np.nextafter(middles, 9), np.nextafter(middles, -9), [0, np.nan] * 99])
    return np.random.default_rng(0).choice(values, (3000, 5))


@pytest.mark.parametrize(
    ("options", "y"),
    [
        *(
            ({"objective": name}, POSITIVE)
            for name in ("reg:squaredlogerror", "reg:gamma", "reg:tweedie", "count:poisson", "survival:cox")
        ),
        *(
            ({"objective": name}, Y > 0.5)
            for name in ("reg:logistic", "binary:logistic", "binary:logitraw", "binary:hinge")
        ),
        ({"objective": "multi:softprob", "num_class": 3}, thirds(Y)),
        ({"objective": "binary:logistic"}, np.column_stack([Y > 0, Y > 1])),
        ({"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])}, Y),
        ({"booster": "dart", "rate_drop": 0.5}, Y),
        ({"num_parallel_tree": 3, "subsample": 0.5}, Y),
        ({"tree_method": "exact", "gamma": 3}, Y),
        ({"multi_strategy": "multi_output_tree"}, np.column_stack([Y, POSITIVE])),
    ],
)
def test_predictions_match(options, y, tmp_path):
    booster = xgb.train({"max_depth": 4, "nthread": 1} | options, xgb.DMatrix(X, y), 6)
    rows = around_thresholds(booster)
    for name in ("model.json", "model.ubj"):
        booster.save_model(tmp_path / name)
    fb.from_xgboost(booster).save(tmp_path / "model.fb")
    for model in (
        fb.from_xgboost(tmp_path / "model.json"),
        fb.from_xgboost(tmp_path / "model.ubj"),
        fb.load(tmp_path / "model.fb"),
    ):
        found = model.predict(rows) if model.classes is None else model.predict_proba(rows)
        found = found[:, 1] if found.shape[1:] == (2,) and model.classes is not None else found
        np.testing.assert_allclose(found, booster.predict(xgb.DMatrix(rows)), rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("y", [Y > 0, thirds(Y)])
def test_shap_values_match_pred_contribs(y):
    booster = xgb.XGBClassifier(n_estimators=10, n_jobs=1).fit(X, y).get_booster()
    theirs, ours = booster.predict(xgb.DMatrix(X), pred_contribs=True), fb.shap_values(fb.from_xgboost(booster), X)
    theirs = theirs.swapaxes(1, -1)
    np.testing.assert_allclose(ours.values, theirs[:, :-1], atol=1e-5)
    np.testing.assert_allclose(ours.base_values, theirs[:, -1], atol=1e-5)


def test_categories_by_name_and_by_code():
    table, y = frame()
    table = table.drop(columns="joined").astype({"city": "category", "visits": "category"})
    table["job"] = table["job"].cat.reorder_categories(["smith", "cook", "pilot", "nurse"])
    source = xgb.XGBRegressor(n_estimators=10, enable_categorical=True, n_jobs=1).fit(table, y)
    np.testing.assert_allclose(
        fb.from_xgboost(source).predict(table.astype(object).iloc[:, ::-1]), source.predict(table), atol=1e-5
    )

    coded = np.column_stack([np.where(np.isnan(X[:, 1]), np.nan, np.arange(800) % 9), X[:, 0]])
    source = xgb.XGBRegressor(n_estimators=10, enable_categorical=True, feature_types=["c", "q"]).fit(
        coded, Y + np.arange(800) % 3
    )
    coded[:50, 0] += 7.5
    np.testing.assert_allclose(fb.from_xgboost(source).predict(coded), source.predict(coded), atol=1e-5)


def test_names_beyond_ascii_match_unless_xgboost_garbled_them():
    table = pd.DataFrame({"city": pd.Categorical.from_codes(np.arange(90) % 3, ["São Paulo", "東京", "Zürich"])})
    source = xgb.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1).fit(table, np.arange(90) % 3)
    if json.loads(source.get_booster().save_raw("json"))["version"] < [3, 4]:
        with pytest.raises(fb.ModelFileError, match="not ASCII"):
            fb.from_xgboost(source)
    else:
        np.testing.assert_allclose(fb.from_xgboost(source).predict(table.astype(str)), source.predict(table), atol=1e-5)


@pytest.mark.parametrize("missing", [np.nan, 0.0, -999.1])
def test_absent_entries_and_a_marker_are_missing(missing):
    marked, thin = np.where(np.isnan(X), missing, X), sparse.csr_matrix(np.where(X > 0, X, 0))
    source = xgb.XGBRegressor(n_estimators=10, missing=missing, n_jobs=1).fit(marked, Y)
    for rows in (marked, thin):
        model = fb.from_xgboost(source)
        np.testing.assert_allclose(model.predict(rows), source.predict(rows), atol=1e-5)
        explanation = fb.shap_values(model, rows)
        np.testing.assert_allclose(
            explanation.values.sum(axis=1) + explanation.base_values, source.predict(rows), atol=1e-5
        )


def test_an_estimator_that_stopped_early_uses_its_best_round(tmp_path):
    source = xgb.XGBRegressor(early_stopping_rounds=3, n_jobs=1).fit(
        X[:400], Y[:400], eval_set=[(X[400:], Y[400:])], verbose=0
    )
    source.save_model(tmp_path / "model.json")
    for model in (fb.from_xgboost(source), fb.from_xgboost(tmp_path / "model.json")):
        np.testing.assert_allclose(model.predict(X), source.predict(X), atol=1e-5)
    assert len(forest_of(fb.from_xgboost(source.get_booster()))) == source.best_iteration + 4


def test_a_linear_booster_is_refused_by_name():
    with pytest.raises(fb.ModelFileError, match="gblinear"):
        fb.from_xgboost(xgb.XGBRegressor(booster="gblinear", n_estimators=2).fit(X, Y))


@pytest.mark.parametrize("kind", ["json", "ubj"])
def test_damaged_files(kind, tmp_path):
    assert_survives_damage(
        fb.from_xgboost, bytes(xgb.train({"max_depth": 3}, xgb.DMatrix(X, Y), 2).save_raw(kind)), X, tmp_path
    )


@pytest.mark.parametrize(
    "source",
    [
        xgb.XGBClassifier(objective="reg:logistic"),
        xgb.XGBRegressor(objective="binary:logistic"),
        xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]),
        *(xgb.XGBRegressor(missing=code, feature_types=["c", "q"], enable_categorical=True) for code in (0, 9)),
    ],
)
def test_predict_gives_what_the_estimators_does(source):
    table = pd.DataFrame({("a", "code"): np.arange(800) % 10, ("a", "x"): X[:, 0]})
    y = Y + table["a", "code"] % 3
    source.set_params(n_estimators=20, n_jobs=1).fit(table, (y > 1) * 1 if "logistic" in source.objective else y)
    np.testing.assert_allclose(fb.from_xgboost(source).predict(table), source.predict(table), atol=1e-5)


@pytest.mark.parametrize("y", [Y > 0, thirds(Y)])
def test_interaction_values_match_pred_interactions(y):
    booster = xgb.XGBClassifier(n_estimators=6, n_jobs=1).fit(X, y).get_booster()
    theirs = booster.predict(xgb.DMatrix(X[:70]), pred_interactions=True)[..., :-1, :-1]
    theirs, model = np.moveaxis(theirs, 1, -1) if theirs.ndim == 4 else theirs, fb.from_xgboost(booster)
    for n_rows in (1, 70):
        np.testing.assert_allclose(fb.shap_interaction_values(model, X[:n_rows]).values, theirs[:n_rows], atol=1e-5)


def test_a_margin_takes_the_place_of_the_intercept():
    margin = np.linspace(-1, 1, len(X))
    source = xgb.XGBRegressor(n_estimators=4, objective="count:poisson").fit(X, 9 * POSITIVE, base_margin=margin)
    found = fb.from_xgboost(source, base_margin=True).predict(X, offset=margin)
    np.testing.assert_allclose(found, source.predict(X, base_margin=margin), rtol=1e-5)
    with pytest.raises(ValueError, match="offset"):
        fb.from_xgboost(source, base_margin=True).predict(X)


@pytest.mark.parametrize(("code", "dtype"), [(12, np.uint16), (14, np.uint32)])
def test_unsigned_categories_that_are_stored_as_signed(code, dtype, tmp_path):
    labels, kind = np.array([1, 2, np.iinfo(dtype).max - 9], dtype), np.arange(300) % 3
    source = xgb.XGBRegressor(n_estimators=3, enable_categorical=True)
    expected = source.fit(small := pd.DataFrame({"kind": pd.Categorical(kind)}), kind).predict(small)
    document = json.loads(source.get_booster().save_raw("json"))  # edited, since XGBoost 3.2 cannot save such a model
    stored = {"type": code, "values": labels.view(f"i{labels.itemsize}").tolist()}
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"] = [stored]
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = fb.from_xgboost(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict({"kind": labels[kind]}), expected, atol=1e-6)


def test_a_base_score_of_0_or_1():
    source = xgb.XGBClassifier(n_estimators=2).fit(X, np.column_stack([Y > 0, 0 * Y, 0 * Y + 1]))
    np.testing.assert_allclose(fb.from_xgboost(source).predict_raw(X), source.predict(X, output_margin=True), atol=1e-5)
    source = xgb.XGBRegressor(n_estimators=2, objective="count:poisson").fit(X, 0 * Y)
    np.testing.assert_allclose(fb.from_xgboost(source).predict(X), source.predict(X), atol=1e-6)
