"""Whole numbers that are codes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_exports_agree, cut, fingerprint, regressor

import fastboost as fb
from fastboost.model.model import model_data


def shops(n_rows, seed=0):
    effects, random = 3 * np.random.default_rng(9).normal(size=300), np.random.default_rng(seed)
    shop, age = random.integers(300, size=n_rows), random.integers(18, 90, n_rows)
    X = pd.DataFrame({"shop": 10_000 + 7 * shop, "age": age, "rare": np.round(random.lognormal(2, 2, n_rows))})
    return X, effects[shop] + np.sin(age / 8) + random.normal(size=n_rows) * np.log(3 + X["rare"].to_numpy()) / 3


X, Y = shops(3000)
MODEL = regressor(60, derive_features=True).fit(X, Y)


def test_codes_are_learned_as_well_as_categories_and_quantities_are_left_alone():
    new, truth = shops(3000, seed=1)
    model, declared = (
        fb.FastBoostRegressor(effort="fast", categorical_features=each).fit(X, Y) for each in (None, ["shop"])
    )
    assert 1 - model.score(new, truth) < 1.1 * (1 - declared.score(new, truth))
    assert {each.columns for each in model_data(model).derived if each.kind == "lookup"} == {(0,)}


def test_a_code_that_acts_only_together_with_a_flag_is_found():
    random = np.random.default_rng(0)
    shop, is_online = random.integers(100, size=4000), random.integers(2, size=4000)
    table = pd.DataFrame({"shop": 1000 + shop, "is_online": is_online, "age": random.integers(18, 90, 4000)})
    y = (
        2 * random.normal(size=100)[shop] * (2 * is_online - 1)
        + table["age"] * is_online / 20
        + random.normal(size=4000)
    )
    model = fb.FastBoostRegressor(effort="fast").fit(table[:3000], y[:3000])
    found = {each.columns for each in model_data(model).derived if each.kind == "lookup"}
    assert (0, 1) in found and not any(2 in columns for columns in found)
    assert np.mean((model.predict(table[3000:]) - y[3000:]) ** 2) < 1.35


def test_a_code_that_only_scales_another_effect_is_found():
    random = np.random.default_rng(0)
    shop, discount = random.integers(100, size=6000), random.normal(size=6000)
    table = pd.DataFrame({"shop": 1000 + shop, "discount": discount, "age": random.integers(18, 90, 6000)})
    y = 3 * random.integers(2, size=100)[shop] * np.sign(discount) + random.normal(size=6000)
    model = fb.FastBoostRegressor().fit(table[:3000], y[:3000])
    assert np.mean((model.predict(table[3000:]) - y[3000:]) ** 2) < 1.5  # As a quantity, the shop leaves 1.76.


def test_odd_codes_are_alike_in_a_request_a_batch_a_file_and_the_exports(tmp_path):
    table = X[:200].astype(float)
    table.loc[:7, "shop"] = [np.nan, 3, -10_007, 10_007.5, 1e9, 1e300, -np.inf, 10_001]
    expected = pickle.loads(pickle.dumps(MODEL)).predict(table)
    np.testing.assert_array_equal([MODEL.predict(row)[0] for row in table.to_dict("records")], expected)
    assert_exports_agree(MODEL, table, tmp_path)
    assert np.abs(fb.shap_values(MODEL, X).values).mean(axis=0).argmax() == 0


def test_a_stream_gives_the_same_model():
    rows = fb.Dataset.from_batches(lambda: cut({"X": X, "y": Y}, [100, 1700]))
    assert fingerprint(regressor(60, derive_features=True).fit(rows)) == fingerprint(MODEL)


def test_a_code_of_one_row_is_not_kept():
    (lookup,) = model_data(regressor(derive_features=True).fit(X.assign(shop=[77_777, *X["shop"][1:]]), Y)).derived
    assert 10_007 in lookup.keys and 77_777 not in lookup.keys


@pytest.mark.filterwarnings("ignore::fastboost.FastBoostWarning")
def test_a_pair_with_a_category_survives_an_update_that_brings_new_ones():
    random = np.random.default_rng(0)
    shop, kind = random.integers(60, size=6000), random.integers(20, size=6000)
    table = pd.DataFrame({"shop": 100 + shop, "kind": [f"k{each}" for each in kind]})
    y = 2 * random.normal(size=60)[shop] + 2 * random.normal(size=(60, 20))[shop, kind] + random.normal(size=6000) / 2
    model = fb.FastBoostRegressor().fit(table[:5000], y[:5000])
    assert any(set(each.columns) == {0, 1} for each in model_data(model).derived)
    updated = fb.FastBoostRegressor().fit(table[5000:5500].replace("k0", "new"), y[5000:5500], init_model=model)
    assert pickle.loads(pickle.dumps(updated)).score(table[5500:], y[5500:]) > 0.8


@pytest.mark.parametrize("spell", [lambda flag: flag, lambda flag: np.where(flag, "yes", "no")], ids=["flag", "words"])
def test_a_shop_s_effect_may_depend_on_a_flag(spell, tmp_path):
    """Neither column has an effect alone, so the statistics of the shop, which hide it from the trees, tell nothing."""
    random = np.random.default_rng(0)
    shop, is_sale = random.integers(60, size=4000), random.random(4000) < 0.5
    X = pd.DataFrame({"shop": [f"s{each}" for each in shop], "sale": spell(is_sale), "age": random.normal(size=4000)})
    truth = random.normal(size=60)[shop] * np.where(is_sale, 1, -1)
    model = fb.FastBoostRegressor(effort="fast").fit(X[:3000], truth[:3000] + random.normal(size=3000))
    assert (0, 1) in [each.columns for each in model_data(model).derived]
    assert np.mean((model.predict(X[3000:]) - truth[3000:]) ** 2) < 0.12
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert_exports_agree(model, X[:50], tmp_path)
