"""A few raw rows take a short way, which must end where the long one does."""

import datetime as dt
import decimal
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import frame, notes, regressor

import fastboost as fb
from fastboost.data.read.tables import open_table
from fastboost.features.base import with_derived
from fastboost.model.model import model_data, scorer_of

X, Y = frame(900)
TEXT, WORTH = notes(900)
X = X.assign(
    note=TEXT.note,
    code=TEXT.code,
    day=X.joined.dt.strftime("%Y-%m-%d"),
    wait=pd.to_timedelta(X.visits, "h"),
    size=pd.Categorical(X.visits % 3),
    local=X.joined.map(pd.Timestamp.isoformat),
    price=X.visits.map("{:.2f} €".format),
    big=2**62 + X.visits,
)
ODD = [None, np.nan, pd.NA, pd.NaT, "", " ", "nan", "cook", "city 3", "17", " 2.5", "2021-03-04", "2021-03-04T05:06Z"]
ODD += [" COOK", "017", "True", "NA", "3.50 €", "3 $", "2021-03", "2021-03-04T05:06-05:00", "2021-07-04T05:06+02:00"]
ODD += [0, 1, 17, -0.0, 2.0, 2.5, True, 2**62 + 3, 10**400, np.inf, np.float32(0.1), np.int8(2), decimal.Decimal("1.5")]
ODD += [dt.date(2021, 3, 4), dt.datetime(2021, 3, 4, 5), dt.datetime(1960, 3, 4, 5, 6, 7, 8, dt.UTC), b"cook", [1], {}]
ODD += [dt.timedelta(1), pd.Timestamp("2021-03-28 01:00:00.000000300", tz="Asia/Tokyo"), np.datetime64("2021-03-04")]


@pytest.fixture(scope="module")
def model():
    return fb.FastBoostRegressor(learning_rate=0.4).fit(X, Y + WORTH + X.age.fillna(9) * X.visits / 99).model_


def the_long_way(model, table):
    data = model_data(model)
    return with_derived(data.schema.encode(open_table(table), is_new=True), data.derived)


def outcome(read, table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return np.asarray(read(table), float), [str(each.message) for each in caught]
        except (TypeError, ValueError) as error:
            return str(error), []


def test_dicts_and_small_frames_take_the_short_way(model):
    assert {"calendar", "lookup", "text"} <= {each.kind for each in model_data(model).derived}
    expected, records = the_long_way(model, X), X.to_dict("records")
    for table, rows in ((records[7] | {"other": 1}, [7]), (records[:20], range(20)), (X[:20].iloc[:, ::-1], range(20))):
        np.testing.assert_array_equal(scorer_of(model).requests.features(table), expected[rows])


@pytest.mark.parametrize("column", X.columns)
def test_any_value_gives_the_same_features_warnings_and_errors(model, column):
    for value in ODD:
        row = X.iloc[3].to_dict() | {column: value}
        short, long = outcome(scorer_of(model).features, row), outcome(lambda table: the_long_way(model, table), row)
        np.testing.assert_equal(short, long, err_msg=repr(value))


def test_complaints_are_those_of_any_table():
    model = regressor().fit(X[["job", "age"]], Y)
    with pytest.raises(ValueError, match="lacks columns.*'age'"):
        model.predict({"job": "cook"})
    with pytest.warns(UserWarning, match="category that training did not"):
        model.predict([{"job": "baker", "age": 1}] * 20)
    assert model.predict({"job": ["cook", "nurse"], "age": [1, 2]}).shape == (2,)
