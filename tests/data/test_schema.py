"""The schema in the model decides how a column is read at predict."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fingerprint, frame, memoriser, regressor

import fastboost as fb


@pytest.fixture(scope="module")
def fitted():
    X, y = frame()
    return regressor().fit(X, y), X


def test_a_column_of_nothing_but_gaps_has_any_type(fitted):
    model, X = fitted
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


@pytest.mark.parametrize(("name", "value"), [("age", "old"), ("joined", 5.0), ("joined", pd.Timestamp("2020-01-01"))])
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


@pytest.mark.parametrize("labels", [["a", "b", 0], [10, 20, 30]])
def test_edges_of_any_type_must_match(labels):
    model = regressor().fit(pd.DataFrame(np.eye(3), columns=labels), [1, 2, 3])
    with pytest.raises(ValueError, match="lacks"):
        model.predict(pd.DataFrame(np.eye(3), columns=[labels[1], labels[0], "other"]))


def test_rows_that_carry_names_are_aligned(fitted):
    model, X = fitted
    turned = X.iloc[:20, ::-1]
    for rows in (list(turned.itertuples()), [row for _, row in turned.iterrows()]):
        np.testing.assert_array_equal(model.predict(rows), model.predict(X[:20]))


def test_names_that_are_the_same_text_are_refused():
    with pytest.raises(ValueError, match="more than one column named '1'"):
        regressor().fit({1: [1, 2], "1": [3, 4]}, [1, 2])


@pytest.mark.parametrize("types", [(np.float32, np.float64), (np.float64, np.float32)])
def test_fractional_categories_match_in_either_precision(types):
    first, second = (np.array([[0.1], [0.2], [0.3]], each) for each in types)
    model = memoriser(categorical_features=[0]).fit(first.repeat(20, axis=0), np.repeat([3, 1, 2], 20))
    np.testing.assert_allclose(model.predict(second), [3, 1, 2])


@pytest.mark.parametrize(
    "values",
    [[10**18 - 1, 0, 1, 2], [2**62, 2**62 + 1, 2**62 + 2, 0], [2**53 - 2, 2**53 - 1, 2**53 + 1, 2**53 + 2]],
    ids=["a huge marker", "a small marker", "astride the limit"],
)
def test_huge_and_small_integers_stay_apart(values):
    X, y = np.array(values)[:, None], np.arange(4)
    streamed = fb.Dataset.from_batches(lambda: zip(X[:, None], y[:, None], strict=True))
    for model in (memoriser().fit(X, y), memoriser().fit(streamed)):
        np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize(
    "hold", [pd.Categorical, lambda items: list(map(Decimal, items)), lambda items: [*items, np.nan]]
)
def test_huge_integers_are_exact_in_any_type(hold):
    values = [2**62 + 1, 2**62 + 2, 2**62 + 3]
    model = memoriser().fit({"id": values}, [3, 1, 2])
    np.testing.assert_allclose(model.predict({"id": hold(values)})[:3], [3, 1, 2])


def test_arrow_dictionaries_may_differ_by_chunk(fitted):
    model, X = fitted
    parts = [pa.table(pl.from_pandas(part).cast({"city": pl.Categorical})) for part in (X[:7], X[7:])]
    np.testing.assert_array_equal(model.predict(pa.concat_tables(parts)), model.predict(X))


def test_a_polars_name_is_no_pattern():
    X = pl.DataFrame({"^a.*$": [1, None, 3], "^b$": ["x", "y", "x"]})
    np.testing.assert_allclose(memoriser().fit(X, [3, 1, 2]).predict(X), [3, 1, 2])


def test_an_offset_from_utc_needs_no_colon():
    seconds = np.arange(200) * 7 * 3600
    models = [
        fb.FastBoostRegressor(effort="fast").fit(
            pa.table({"at": pa.array(seconds, pa.timestamp("s", zone))}), seconds % 86400
        )
        for zone in ("+0530", "+05:30")
    ]
    assert fingerprint(models[0])["forest"] == fingerprint(models[1])["forest"]
