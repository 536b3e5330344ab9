"""What a model keeps of single rows and of ignored columns."""

import pickle
import zlib

import numpy as np
import pandas as pd
import pytest
from helpers import assert_exports_agree, cut, fingerprint, regressor, sales, staff, wide_categories

import fastboost as fb
from fastboost.features.statistics import Lookup, combine_codes
from fastboost.model.model import model_data

X, Y = staff()
SHARED = tuple(f"team{n:02}@example.org" for n in range(40))
TABLES = {
    "frame": lambda X, y: {"X": X, "y": y},
    "dataset": lambda X, y: {"X": fb.Dataset(X, y)},
    "streamed": lambda X, y: {"X": fb.Dataset.from_batches(lambda: cut({"X": X, "y": y}, [7, 300]))},
}
pytestmark = pytest.mark.filterwarnings("ignore::fastboost.warnings.ValidationWarning")


def contents(model, folder):
    model.save(folder / "model.fb")
    return zlib.decompress((folder / "model.fb").read_bytes()[24:-4]) + model.describe().encode()


def categories(model, index=0):
    return model_data(model).schema[index].categories


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("options", [{"n_estimators": 10}, {"effort": "fast"}], ids=["plain", "automatic"])
def test_a_value_of_one_row_and_its_copies_is_unseen(table, options, tmp_path):
    model = fb.FastBoostRegressor(**options).fit(**TABLES[table](X, Y))
    assert categories(model) == SHARED
    assert b"person" not in contents(model, tmp_path) + fb.to_c(model).encode()
    own = X[X["email"].str.startswith("person")][:9]
    np.testing.assert_array_equal(model.predict(own), model.predict(own.assign(email="new")))
    assert fingerprint(model) == fingerprint(fb.FastBoostRegressor(**options).fit(X, Y))


def test_copies_may_differ_in_a_row_number_or_an_ignored_column():
    assert categories(regressor().fit(X.assign(row=range(len(X))), Y)) == SHARED
    for table in TABLES.values():
        noted = table(X.assign(note=np.linspace(0, 1, len(X))), Y)
        assert categories(regressor(ignored_features=["note"]).fit(**noted)) == SHARED
        assert len(categories(regressor().fit(**noted))) > len(SHARED)


def test_rows_without_weight_do_not_make_a_value_shared():
    weights = np.where((X["email"] == SHARED[0]) & X["email"].duplicated(), 0, 1)
    assert categories(regressor().fit(X, Y, sample_weight=weights)) == SHARED[1:]


def test_rows_whose_classes_agree_by_chance_are_no_copies():
    random, shop = np.random.default_rng(0), np.arange(300).repeat(2)
    table = {"shop": pd.Categorical(shop), "size": random.normal(size=300)[shop]}
    assert len(categories(regressor().fit(pd.DataFrame(table), random.integers(2, size=600)))) == 300


def test_an_update_takes_no_category_from_rows_without_weight():
    old = regressor().fit({"c": ["a", "b"]}, [1, 2])
    model = regressor(20).fit({"c": ["a", "c", "d"]}, [1, 2, 3], sample_weight=[1, 0, 1], init_model=old)
    assert categories(model) == ("a", "b", "d")


def test_few_levels_are_all_kept():
    assert len(categories(regressor().fit({"c": [f"c{n}" for n in range(32)]}, np.arange(32)))) == 32


@pytest.mark.filterwarnings("ignore")
def test_statistics_hold_no_pair_of_one_row():
    table, y = wide_categories(3000)
    data = model_data(regressor(30, derive_features=True).fit(table, y))
    (pair,) = (each for each in data.derived if isinstance(each, Lookup) and len(each.columns) == 2)
    matrix = data.schema.encode(data.schema.open(table)).matrix
    keys, counts = np.unique(combine_codes(matrix, pair.columns, pair.radices), return_counts=True)
    assert (counts == 1).any() and pair.keys.tolist() == keys[counts > 1].tolist()


@pytest.mark.filterwarnings("ignore")
def test_text_holds_no_word_of_one_row_and_its_copies(tmp_path):
    notes = [f"the pain is {'worse' if n % 3 else 'gone'} for case {n}" for n in range(400)] + ["Zebedee"] * 3
    y = [n % 3 == 0 for n in range(400)] + [50] * 3
    model = regressor(text_features=["note"]).fit({"note": notes}, y)
    assert "gone" in model.describe() and not categories(model)
    assert b"zebedee" not in contents(model, tmp_path).lower()
    assert not len(model_data(model).derived[0].vocabulary.find(["Zebedee"]).places)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("n_known", [5, 38])
def test_an_update_adds_only_shared_values(table, n_known, tmp_path):
    is_early = X["email"].isin(SHARED[:n_known]) | X["email"].between("person10", "person2")
    old = regressor(20).fit(X[is_early], Y[is_early])
    model = regressor(30).fit(**TABLES[table](X, Y), init_model=old)
    assert categories(old) == SHARED[:n_known] and categories(model) == SHARED
    assert b"person" not in contents(model, tmp_path)
    new = X[:9].assign(email="new")
    np.testing.assert_array_equal(list(model.staged_predict(new))[19], old.predict(new))
    assert_exports_agree(fb.load(tmp_path / "model.fb"), X[:200], tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_a_new_series_takes_no_line_from_a_pooled_row():
    table, y = sales(1200)
    table["shop"] += (np.arange(1200) // 3 % 12).astype(str)
    table.loc[600, "shop"] = "kiosk"
    (trend,) = model_data(regressor(learners=["trees", "trend"]).fit(table, y, time=table["day"])).terms
    assert len(trend.keys) == 37 and trend.levels[0, 36] == trend.levels[0, 37]


def test_a_finding_quotes_no_value(tmp_path):
    with pytest.warns(fb.warnings.ReadingWarning, match="'Ann Lee'"):
        model = regressor().fit(X.assign(amount=["Ann Lee", *(f"{n}.5" for n in range(len(X) - 1))]), Y)
    assert b"count as missing" in contents(model, tmp_path) and b"ann lee" not in contents(model, tmp_path).lower()


@pytest.mark.parametrize("table", TABLES)
def test_nothing_is_kept_of_an_ignored_column(table, tmp_path):
    full = X.assign(pay=Y + 1e6)
    model = fb.FastBoostRegressor(effort="fast", ignored_features=["email", "pay"]).fit(**TABLES[table](full, Y))
    updated = fb.FastBoostRegressor().fit(**TABLES[table](full, Y + full["age"]), init_model=model)
    for each in (model, updated):
        assert b"@example" not in contents(each, tmp_path) and "ignored" in each.describe()
        assert model_data(each).profile.columns.tolist() == [1] and not model_data(each).schema.special
    blank = fb.FastBoostRegressor(effort="fast", ignored_features=["email", "pay"]).fit(full.assign(email=0, pay=0), Y)
    assert contents(model, tmp_path) == contents(blank, tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("odd", [{"a": 1}, [1, "x"], "31/12/2029", 1j, pd.Timestamp(0)])
def test_an_ignored_column_takes_anything(odd):
    dates = pd.date_range("2020-01-01", periods=len(X)).strftime("%d/%m/%Y")
    model = regressor(ignored_features=["odd", "date"]).fit(X.assign(odd=[odd] * len(X), date=dates), Y)
    expected = model.predict(X.assign(odd=0, date=0))
    for each in (model, pickle.loads(pickle.dumps(model))):
        rows = X.assign(odd="text", date=[odd] * len(X))
        np.testing.assert_array_equal(each.predict(rows), expected)
        np.testing.assert_array_equal(each.predict(rows[:3].to_dict("records")), expected[:3])


def test_an_update_reads_a_column_that_is_no_longer_ignored():
    old = regressor(ignored_features=["email"]).fit(X, Y)
    model = regressor(40).fit(X[["age", "email"]], Y, init_model=old)
    assert categories(model) == SHARED and model.score(X, Y) > old.score(X, Y) + 0.1
