import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from helpers import assert_survives_damage, frame, numbers, thirds
from scipy import sparse

import fastboost as fb

X, Y = numbers(800, missing=0.1)
X[:, 0], X[::5, 2] = np.nan_to_num(X[:, 0]), 0
QUIET = {"verbose": -1, "num_threads": 1}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("options", "y"),
    [
        *(
            ({"objective": name}, np.exp(Y / 3))
            for name in ("l1", "huber", "quantile", "mape", "poisson", "gamma", "tweedie")
        ),
        *(({"objective": name}, Y > 0) for name in ("binary", "cross_entropy", "cross_entropy_lambda")),
        ({"objective": "binary", "sigmoid": 0.7}, Y > 0),
        ({"objective": "multiclass", "num_class": 3}, thirds(Y)),
        ({"objective": "multiclassova", "num_class": 3}, thirds(Y)),
        ({"objective": "binary", "boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1}, Y > 0),
        *(({name: True}, Y) for name in ("reg_sqrt", "zero_as_missing")),
        ({"use_missing": False}, Y),
        ({"boosting": "dart", "drop_rate": 0.5}, Y),
        ({"min_gain_to_split": 1e9}, Y),
    ],
)
def test_predictions_match(options, y, tmp_path):
    booster = lgb.train(QUIET | options, lgb.Dataset(X, y), 6)
    booster.save_model(tmp_path / "model.txt")
    lines = booster.model_to_string().splitlines()
    limits = np.array([each for line in lines if line.startswith("threshold=") for each in line[10:].split()], float)
    values = np.concatenate([limits, np.nextafter(limits, 9), [0, np.nan, 1e-36, -1e-36] * 20])
    rows = np.random.default_rng(0).choice(values, (3000, 5))
    fb.from_lightgbm(booster).save(tmp_path / "model.fb")
    for model, table in (
        (fb.from_lightgbm(tmp_path / "model.txt"), rows),
        (fb.load(tmp_path / "model.fb"), sparse.csr_matrix(rows * (np.abs(rows) > 1e-30))),
    ):
        found = model.predict(table) if model.classes is None else model.predict_proba(table)
        np.testing.assert_allclose(
            found[:, 1] if found.shape[1:] == (2,) else found, booster.predict(table), atol=1e-12
        )


@pytest.mark.parametrize("ordered", [False, True])
def test_categories_by_name_and_labels(ordered):
    table, y = frame(2000)
    table = (
        table.drop(columns=["joined", "member"]).astype({"city": "category"}).rename(columns={"age": "age in years"})
    )
    table["job"] = table["job"].cat.reorder_categories(["smith", "cook", "pilot", "nurse"], ordered=ordered)
    source = lgb.LGBMClassifier(n_estimators=10, min_data_per_group=5, **QUIET).fit(
        table, np.array(["a", "b", "c"])[thirds(y)]
    )
    table["job"] = table["job"].cat.rename_categories({"cook": "unseen"})
    model = fb.from_lightgbm(source)
    np.testing.assert_allclose(
        model.predict_proba(table.astype(object).iloc[:, ::-1]), source.predict_proba(table), atol=1e-12
    )
    np.testing.assert_array_equal(model.predict(table), source.predict(table))


def test_categories_by_code_and_shap_values():
    coded = np.column_stack([np.where(np.isnan(X[:, 1]), np.nan, np.arange(800) % 40), X[:, 0]])
    booster = lgb.train(
        QUIET | {"min_data_per_group": 5}, lgb.Dataset(coded, Y + np.arange(800) % 4, categorical_feature=[0]), 9
    )
    coded[:100, 0] = coded[:100, 0] * 1.5 - 3
    model = fb.from_lightgbm(booster)
    np.testing.assert_allclose(model.predict(coded), booster.predict(coded), atol=1e-12)
    np.testing.assert_allclose(
        fb.shap_values(model, coded).values, booster.predict(coded, pred_contrib=True)[:, :-1], atol=1e-9
    )


def test_a_model_that_stopped_early_uses_its_best_round():
    stopping = {"valid_sets": [lgb.Dataset(X[400:], Y[400:])], "callbacks": [lgb.early_stopping(3, verbose=False)]}
    booster = lgb.train(
        QUIET | {"learning_rate": 0.7}, lgb.Dataset(X[:400], Y[:400]), keep_training_booster=True, **stopping
    )
    assert booster.best_iteration < booster.num_trees()
    np.testing.assert_allclose(fb.from_lightgbm(booster).predict(X), booster.predict(X), atol=1e-12)


def test_linear_trees_are_refused_by_name():
    with pytest.raises(fb.ModelFileError, match="linear_tree"):
        fb.from_lightgbm(lgb.train(QUIET | {"linear_tree": True}, lgb.Dataset(X, Y), 3))


def test_damaged_files(tmp_path):
    booster = lgb.train(QUIET | {"num_leaves": 6}, lgb.Dataset(X, Y), 3)
    assert_survives_damage(fb.from_lightgbm, booster.model_to_string().encode(), X, tmp_path)


def test_numbered_categories_are_never_placed_by_a_guess():
    codes = np.arange(600)
    table = pd.DataFrame({"k": codes // 5 % 5, "c": pd.Categorical(codes % 5 + 1)})
    source = lgb.LGBMRegressor(n_estimators=3, **QUIET)
    np.testing.assert_allclose(fb.from_lightgbm(source.fit(table, codes % 30)).predict(table), source.predict(table))
    ordered = table.assign(c=table["c"].cat.as_ordered())
    undeclared = pd.DataFrame({"c": pd.Categorical(codes % 6 * 10), "k": codes % 4})
    for rows, declared in ((ordered, "auto"), (undeclared, ["k"])):
        with pytest.raises(fb.ModelFileError, match="pandas_categorical"):
            fb.from_lightgbm(source.fit(rows, codes % 30, categorical_feature=declared))


@pytest.mark.parametrize(("kind", "objective"), [(lgb.LGBMClassifier, "cross_entropy"), (lgb.LGBMRegressor, "binary")])
def test_predict_means_what_the_estimators_does(kind, objective):
    source = kind(objective=objective, n_estimators=5, **QUIET).fit(X, (Y > 0) * 1)
    np.testing.assert_allclose(fb.from_lightgbm(source).predict(X), source.predict(X))


@pytest.mark.filterwarnings("error::fastboost.warnings.ReadingWarning")
@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_an_array_holds_category_codes(labels, is_ordered):
    codes = np.arange(300) % 3
    table = pd.DataFrame({"kind": pd.Categorical.from_codes(codes, labels, is_ordered)})
    source = lgb.LGBMRegressor(n_estimators=2, **QUIET).fit(table, codes)
    model, array = fb.from_lightgbm(source), codes[:, None] * 1.0
    expected = source.booster_.predict(array)
    assert len(set(expected)) == 3
    for rows in (array, codes[:, None], table):
        np.testing.assert_allclose(model.predict(rows), expected)
    np.testing.assert_array_equal(fb.shap_values(model, array).values, fb.shap_values(model, table).values)
    assert fb.report(model, array, codes).metrics == fb.report(model, table, codes).metrics
