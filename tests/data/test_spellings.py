"""Numbers, dates and times of day in any spelling: one reading is taken, and several are an error."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import cut, fingerprint_but, regressor
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost.data.read.dates import TimeStyle
from fastboost.model.model import scorer_of

pytestmark = pytest.mark.filterwarnings("error::fastboost.warnings.ReadingWarning")
RANDOM = np.random.default_rng(0)
AMOUNT = RANDOM.lognormal(7, 2, 300).round(2)
WHOLE = RANDOM.integers(1, 5000, 300)
MOMENT = pd.Timestamp("2018-01-01") + pd.to_timedelta(RANDOM.integers(10**6, size=300), "min")
DAY, CLOCK = MOMENT.floor("D"), MOMENT - MOMENT.floor("D")
BIRTH = pd.Timestamp("1935-01-01") + pd.to_timedelta(RANDOM.integers(25_000, size=300), "D")
MONTH, QUARTER = DAY.to_period("M").to_timestamp(), DAY.to_period("Q").to_timestamp()
Y = RANDOM.normal(size=300)
DOUBTFUL_DAYS = [f"{day:02}/03/2021" for day in range(1, 13)] * 25
DOUBTFUL_NUMBERS = [f"{1 + row % 9},{123 + row}" for row in range(300)]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


SPELT = {
    "decimal comma": (AMOUNT, [german(f"{each}") for each in AMOUNT]),
    "thousands": (AMOUNT, [f"{each:,}" for each in AMOUNT]),
    "both, German": (AMOUNT, [german(f"{each:,}") for each in AMOUNT]),
    "spaces": (AMOUNT, [german(f"{each:,}".replace(",", "\xa0")) for each in AMOUNT]),
    "brackets": (-AMOUNT, [f"({each:,})" for each in AMOUNT]),
    "exponent": (AMOUNT, [german(f"{each:.12E}") for each in AMOUNT]),
    "whole, with points": (WHOLE, [german(f"{each:,}") for each in WHOLE]),
    "whole, with commas": (WHOLE, [f"{each:,}" for each in WHOLE]),
    "three decimals": ((1000 + WHOLE) / 1000, [f"{1 + each / 1000:.3f}" for each in WHOLE]),
    **{
        f"the marker {marker}": (np.where(WHOLE % 9, WHOLE, np.nan), np.where(WHOLE % 9, WHOLE.astype(str), marker))
        for marker in ("?", " - ", "#DIV/0!", "not asked")
    },
    **{
        form: (clean, clean.strftime(form))
        for clean, forms in [
            (
                DAY,
                ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%Y/%m/%d", "%b %d, %Y", "%d-%b-%y", "%A, %d %B %Y"],
            ),
            (MOMENT, ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S", "%Y.%m.%d %H:%M:%S.%f"]),
            (MOMENT.tz_localize("-03:30"), ["%a, %d %b %Y %H:%M:%S %z"]),
            (BIRTH, ["%d/%m/%y"]),
            (MONTH, ["%m/%Y", "%b-%Y", "%Y %B"]),
        ]
        for form in forms
    },
    "quarters": (QUARTER, [f"{each.year} Q{each.quarter}" for each in QUARTER]),
    **{form: (CLOCK, MOMENT.strftime(form)) for form in ("%H:%M", "%H:%M:%S", "%I:%M %p")},
    "race times": (
        pd.to_timedelta(WHOLE, "s"),
        [str(dt.timedelta(0, each)).removeprefix("0:") for each in WHOLE.tolist()],
    ),
}


@pytest.mark.parametrize("name", SPELT)
def test_a_column_with_one_reading_gets_it_and_the_model_remembers(name):
    clean, text = pd.Series(SPELT[name][0]), list(map(str, SPELT[name][1]))
    model, expected = regressor().fit({"c": text}, Y), regressor().fit({"c": clean}, Y)
    streamed = regressor().fit(fb.Dataset.from_batches(lambda: cut({"X": pd.DataFrame({"c": text}), "y": Y}, [3, 90])))
    assert fingerprint_but(model) == fingerprint_but(streamed)
    scorer, values = scorer_of(pickle.loads(pickle.dumps(model))), scorer_of(expected).features({"c": clean})
    for table in ({"c": text}, {"c": clean}):
        np.testing.assert_array_equal(scorer.features(table), values)
    np.testing.assert_array_equal([scorer.requests.features({"c": each})[0] for each in text], values)


@pytest.mark.parametrize(
    "text, words",
    [
        (DOUBTFUL_DAYS, "'01/03/2021', which may be 2021-03-01 or 2021-01-03.*to_datetime"),
        (DOUBTFUL_NUMBERS, "'1,123', which may be 1123 or 1.123.*decimal"),
        (DAY.strftime("%y/%m/%d").tolist(), "which may be"),
        ([*DAY[:150].strftime("%d/%m/%Y"), *DAY[150:].strftime("%m/%d/%Y")], "mixes two orders"),
        ([*map(str, AMOUNT[1:]), "1,5"], "mixes two decimal marks"),
    ],
)
def test_several_readings_are_an_error_that_names_the_cure(text, words):
    table = {"c": text, "other": Y}
    with pytest.raises(ValueError, match=f"column 'c' .*{words}.*categorical_features"):
        regressor().fit(table, Y)
    regressor(ignored_features=["c"]).fit(table, Y)
    regressor(categorical_features=["c"]).fit(table, Y)


@pytest.mark.parametrize(
    "text, other, first",
    [
        (DOUBTFUL_DAYS, "%d/%m/%Y", pd.Timestamp("2021-03-01").timestamp()),
        (DOUBTFUL_DAYS, "%m/%d/%Y", pd.Timestamp("2021-01-03").timestamp()),
        (DOUBTFUL_NUMBERS, "decimal comma", 1.123),
        (DOUBTFUL_NUMBERS, "thousands", 1123),
        (list(map(german, DOUBTFUL_NUMBERS)), "decimal comma", 1123),
        (list(map(german, DOUBTFUL_NUMBERS)), "%d/%m/%Y", 1.123),
    ],
)
def test_another_column_settles_a_doubt(text, other, first):
    table = {"c": text, "other": list(SPELT[other][1])}
    assert scorer_of(regressor().fit(table, Y)).features(table)[0, 0] == first


@pytest.mark.parametrize("trained, given", [("%d/%m/%Y", "%m/%d/%Y"), ("decimal comma", "thousands")])
def test_new_rows_in_the_other_spelling_are_refused(trained, given):
    with pytest.raises(ValueError, match="'c'.*training wrote"):
        regressor().fit({"c": list(SPELT[trained][1])}, Y).predict({"c": list(SPELT[given][1])})


def test_a_few_typing_errors_are_missing_and_named():
    text = ["31/02/2019", "soon?", *DAY[2:].strftime("%d/%m/%Y")]
    with pytest.warns(fb.warnings.ReadingWarning, match="count as missing"):
        model = regressor().fit({"c": text}, Y)
    assert "datetime, day first" in model.describe()


def test_the_target_and_the_time_are_read_as_any_column():
    def fit(y, time, **arguments):
        return regressor(early_stopping_rounds=3).fit({"x": Y, "day": time}, y, time=time, **arguments)

    text = fit(SPELT["both, German"][1], DAY.strftime("%d/%m/%Y"))
    assert fingerprint_but(text, "schema") == fingerprint_but(fit(AMOUNT, DAY), "schema")
    # Alone, these targets would be read as 4.0 and 5.0.
    assert fb.report(text, {"x": Y[:2], "day": DAY[:2]}, ["4.000", "5.000"]).metrics["rmse"] > 100
    for y, words in (
        (DOUBTFUL_NUMBERS, "y has values such as"),
        (["free", *map(str, AMOUNT[1:])], "must hold numbers"),
    ):
        with pytest.raises(ValueError, match=words):
            fit(y, DAY)


@given(st.datetimes(dt.datetime(1000, 1, 1)), st.sampled_from(["%d/%m/%Y %H:%M:%S.%f", "%d %B %Y, %I:%M:%S.%f %p"]))
def test_any_date_is_read_as_strptime_reads_it(moment, form):
    assert TimeStyle("dmy").parse(moment.strftime(form)) == moment


@given(st.text("0123456789/-.:+ ,apmTZjanq", max_size=30), st.sampled_from(["", "dmy", "mdy", "ymd", "hm", "ms"]))
def test_any_text_is_a_time_or_none(text, order):
    assert isinstance(TimeStyle(order).parse(text), dt.datetime | dt.timedelta | dt.time | None)


def test_later_targets_are_read_as_the_first_was():
    text = np.array([f"{each:,}".replace(",", ".") for each in WHOLE])
    X, large = pd.DataFrame({"whole": WHOLE, "rate": AMOUNT.astype(str)}), WHOLE >= 1000
    models = [regressor().fit(X, y, eval_set=[(X[large], y[large])]) for y in (text, WHOLE)]
    assert models[0].history_ == models[1].history_
    assert models[0].score(X[large], text[large]) == models[1].score(X[large], WHOLE[large])


def test_a_dataset_that_has_read_its_column_otherwise_is_refused():
    X, large = pd.DataFrame({"amount": [f"{each:,}".replace(",", ".") for each in WHOLE]}), WHOLE >= 1000
    with pytest.raises(ValueError, match="'amount' by its own rows"):
        regressor().fit(X, Y, eval_set=[fb.Dataset(X[large], Y[large])])


def test_codes_stay_codes_beside_a_word():
    assert "may be numbers" in regressor().fit({"zip": ["abroad"] * 9 + [f"{n:05}" for n in WHOLE[9:]]}, Y).describe()


def test_a_minus_may_follow_decimals():
    model = regressor().fit(X := {"sum": [f"{abs(each):.2f}{'-' * int(each < 0)}" for each in Y]}, Y)
    np.testing.assert_array_equal(scorer_of(model).features(X)[:, 0], Y.round(2))


def test_no_order_of_day_and_month_is_assumed():
    with pytest.raises(ValueError, match="which may be"):
        regressor().fit({"month": list(MONTH.strftime("%y/%m/01"))}, Y)
    with pytest.warns(fb.warnings.ReadingWarning):
        model = regressor().fit({"day": ["2021-13-45", *DAY[1:].strftime("%Y-%m-%d")]}, Y)
    with pytest.raises(ValueError, match="wrote its datetimes otherwise"):
        model.predict({"day": "03/04/2021"})
