"""The schema in the model decides how a column is read at predict."""

import numpy as np
import pandas as pd
import pytest
from helpers import frame, memoriser, regressor

import fastboost as fb


@pytest.fixture(scope="module")
def fitted():
    X, y = frame()
    return regressor().fit(X, y), X


def test_an_unseen_category_is_missing(fitted):
    model, X = fitted
    np.testing.assert_array_equal(model.predict(X.assign(city="Atlantis")), model.predict(X.assign(city=None)))
    np.testing.assert_array_equal(model.predict(X.assign(city=np.nan)), model.predict(X.assign(city=None)))


def test_categories_are_matched_by_value(fitted):
    model, X = fitted
    recoded = X.assign(job=X["job"].cat.set_categories(["smith", "extra", "pilot", "nurse", "cook"]))
    np.testing.assert_array_equal(model.predict(recoded), model.predict(X))


def test_columns_are_aligned_by_name(fitted):
    model, X = fitted
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1].assign(extra=[[]] * len(X))), model.predict(X))
    with pytest.raises(ValueError, match="lacks.*'age'"):
        model.predict(X.drop(columns="age"))


@pytest.mark.parametrize(
    ("name", "value"), [("age", "old"), ("city", 3), ("joined", 5.0), ("joined", pd.Timestamp("2020-01-01"))]
)
def test_a_column_of_another_kind_is_named(fitted, name, value):
    model, X = fitted
    with pytest.raises(ValueError, match=f"column '{name}'"):
        model.predict(X.assign(**{name: value}))


def test_datetimes_are_instants_in_any_zone_and_unit(fitted):
    model, X = fitted
    moved = X.assign(joined=X["joined"].dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))
    np.testing.assert_array_equal(model.predict(moved), model.predict(X))


@pytest.mark.parametrize("copies", [3, 20])
def test_300_categories_are_each_learned(copies):
    X = pd.DataFrame({"id": [f"c{index}" for index in range(300)] * copies})
    y = np.tile(np.random.default_rng(0).normal(size=300), copies)
    assert regressor(100).fit(X, y).score(X, y) > 0.99


def test_integer_categories_survive_to_numpy():
    X = pd.DataFrame({"grade": pd.Categorical([10, 20, 30] * 5), "x": np.arange(15.0)})
    model = regressor().fit(X, [5, -3, 1] * 5)
    np.testing.assert_array_equal(model.predict(X.to_numpy(float)), model.predict(X))


def test_any_column_name_survives_saving(tmp_path):
    names = ["mass [kg]", "age<30", "a:b,c", '"\n\0', "名前", "\ud800", ""]
    X = pd.DataFrame(np.eye(7), columns=pd.Index(names, dtype=object))
    memoriser().fit(X, np.arange(7)).save(tmp_path / "model.fb")
    model = fb.load(tmp_path / "model.fb")
    assert model.feature_names == names
    np.testing.assert_allclose(model.predict(X.iloc[:, ::-1]), np.arange(7), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"tree_method": "exact"}, {"grow_policy": "symmetric"}])
@pytest.mark.parametrize("n_low", [3, 7])
def test_a_first_nan_follows_the_heavier_child(n_low, options):
    model = memoriser(max_depth=1, **options).fit(np.arange(10.0)[:, None], np.arange(10) < n_low)
    assert model.predict([[np.nan]])[0] == pytest.approx(float(n_low > 5))


def test_infinities_are_the_extremes():
    model = memoriser().fit([[1.0], [2.0], [3.0]], [1, 2, 3])
    np.testing.assert_allclose(model.predict([[-np.inf], [np.inf]]), [1, 3])
