"""Dates that are stored as numbers."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_exports_agree, regressor

import fastboost as fb
from fastboost.data.read.serials import SERIALS
from fastboost.model.model import model_data, scorer_of

RANDOM = np.random.default_rng(0)
MOMENTS = pd.to_datetime(RANDOM.integers(4 * 10**8, 25 * 10**8, 400), unit="s")
Y = MOMENTS.day_of_week + MOMENTS.month + RANDOM.normal(size=400)


def written(name):
    """The moments in that form, and the seconds that it keeps of them."""
    seconds = MOMENTS.to_numpy("M8[s]").astype(np.int64)
    if name.startswith("yyyy"):
        unit = dict(zip((6, 8, 10, 12, 14), "MDhms", strict=True))[len(name)]
        digits = MOMENTS.strftime("%Y%m%d%H%M%S").str[: len(name)].astype(np.int64).to_numpy()
        return digits, MOMENTS.to_numpy().astype(f"M8[{unit}]").astype("M8[s]").astype(np.int64)
    return seconds / 86_400 + 25_569 if name == "Excel days" else seconds * SERIALS[name].per_second, seconds


def fast(X, **arguments):
    return fb.FastBoostRegressor(effort="fast", learning_rate=0.5).fit(X, Y, **arguments)


@pytest.mark.parametrize("name", SERIALS)
def test_every_form_gives_the_seconds_in_every_path(name, tmp_path):
    numbers, seconds = written(name)
    model = fast(X := pd.DataFrame({"order_date": numbers}))
    assert model_data(model).schema[0].serial == name and name in model.describe()
    for table in (X, X.astype(str), X.to_dict("records")[:9], pd.DataFrame({"order_date": seconds.astype("M8[s]")})):
        np.testing.assert_array_equal(scorer_of(model).features(table)[:, 0], seconds[: len(table)])
    assert_exports_agree(model, pd.concat([X[:50], pd.DataFrame({"order_date": [np.nan, 0, 20221399]})]), tmp_path)


def test_a_column_is_dates_only_by_its_name_by_its_digits_or_as_the_time():
    def serial(model):
        return model_data(model).schema[0].serial

    days, digits = written("Excel days")[0].round(), written("yyyymmdd")[0]
    assert serial(fast({"salary": days})) == serial(regressor().fit({"date": digits}, Y)) == ""
    assert serial(fast(days[:, None], time=days)) == "Excel days"
    assert serial(fast(digits[:, None])) == serial(fast({"code": digits.astype(str)})) == "yyyymmdd"
    assert serial(fast({"date": np.append(digits[1:], 20221301)})) == ""


def test_an_amount_for_a_year_is_no_date():
    table = pd.DataFrame({"salary_year": np.arange(30_000, 50_000, 100)})
    assert model_data(fb.FastBoostRegressor(n_estimators=1).fit(table, table.index)).schema[0].kind == "number"
