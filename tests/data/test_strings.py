"""Columns as a CSV file or a JSON request gives them."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import claims, cut, fingerprint_but, memoriser, regressor

import fastboost as fb
from fastboost.model.model import model_data

RANDOM = np.random.default_rng(0)
AMOUNT, DAY = (
    RANDOM.gamma(2, 40, 400).round(2),
    pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(9000, size=400), "h"),
)
Y = np.log(AMOUNT) + DAY.month.to_numpy()
CONTAINERS = {
    "pandas": lambda columns: {"X": pd.DataFrame(columns), "y": Y},
    "polars": lambda columns: {"X": pl.DataFrame(columns), "y": Y},
    "arrow": lambda columns: {"X": pa.table(columns), "y": Y},
    "streamed": lambda columns: {
        "X": fb.Dataset.from_batches(lambda: cut({"X": pd.DataFrame(columns), "y": Y}, [7, 150]))
    },
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def spec(values, **options):
    return model_data(regressor(1, **options).fit({"c": values}, np.arange(len(values)))).schema[0]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("zone", [None, "+05:30"])
def test_numbers_and_dates_as_text_give_the_model_of_the_clean_columns(container, zone):
    days = DAY.tz_localize(zone)
    clean = pd.DataFrame({"amount": [np.nan, *AMOUNT[1:]], "day": [pd.NaT, *days[1:]]})
    typed = {"amount": [" ", *map(str, AMOUNT[1:])], "day": ["", *(day.isoformat() for day in days[1:])]}
    model, expected = (
        regressor(derive_features=True).fit(**CONTAINERS[container](typed)),
        regressor(derive_features=True).fit(clean, Y),
    )
    assert fingerprint_but(model, "schema") == fingerprint_but(expected, "schema") and "from text" in model.describe()
    for each in (model, expected):
        np.testing.assert_array_equal(each.predict(typed), expected.predict(clean))


def test_a_blank_cell_that_turns_one_batch_or_some_cells_to_text():
    expected = fingerprint_but(regressor().fit({"amount": [np.nan, *AMOUNT[1:]]}, Y), "schema")
    mixed = [" ", *map(str, AMOUNT[1:100]), *AMOUNT[100:]]
    assert fingerprint_but(regressor().fit({"amount": mixed}, Y), "schema") == expected
    batches = [({"amount": mixed[:100]}, Y[:100]), ({"amount": mixed[100:]}, Y[100:])]
    assert fingerprint_but(regressor().fit(fb.Dataset.from_batches(lambda: batches)), "schema") == expected


@pytest.mark.parametrize(
    ("values", "kind", "reading"),
    [
        (["1.5", "2", "-3e2", "inf"], "number", "parsed"),
        (["007", "7", "12"], "category", "digits"),
        (["1.10", "1.1", "1.2"], "category", "digits"),
        (["20240101", "20240102"], "category", "digits"),
        (["2024-01-01", "2024-01-02T10:00"], "datetime", "parsed"),
        (["2022-01", "2022-12"], "datetime", "parsed"),
        (["2012-13", "0001-02", "18-25"] * 2, "category", ""),
        (["18-25", "26-35", "65+"] * 2, "category", ""),
        *(
            ([form.format(n * 7919) for n in range(1, 99)], "category", "id")
            for form in ("INV-{:06}", "2019-{:06}", "SKU{}", "A{}/B", "555-{:07}", "{:09}Z", "{}-VHVEG")
        ),
        *(
            ([form.format(n, n % 7, "ABCDEF"[n % 6]) for n in range(10, 99)] * 4, "category", "")
            for form in (
                "shop {}",
                "M{} {}{}Y",
                "K{}.{}",
                "v1.{}.{}",
                "1.{}.{}",
                "{}-30{}",
                "06 {} 44 57 12",
                "{}.jpg",
                "{0}{2}",
            )
        ),
        (["2009-10", "2010-11", "2011-12"] * 2, "category", ""),
        (["2", "3", "4", "5more"] * 2, "category", ""),
        (["1.5", "NA", "2"], "number", "parsed"),
        (["-0.0", "0.0", "0.5"], "number", "parsed"),
        (["1", "?", "2"], "number", "parsed"),
        (["01", "?", "02"], "category", "digits"),
        (["nan", "Infinity"] * 2, "category", ""),
        (["1_0.5", "2_0.5"] * 2, "category", ""),
        ([f"10.0.{each}.1" for each in range(40)] * 2, "category", ""),
        ([f"{each:x}-{each * 7919:x}z" for each in range(99)], "category", "id"),
        ([f"the {each}th order came very late" for each in range(99)], "category", "text"),
        ([f"配送很快第{each}次" for each in range(99)], "category", "text"),
        (["midwest"] * 50 + [f"mid{a}{b}est" for a in "wvuqex" for b in "abcdefg"], "category", "text"),
        ([f"New Town{each}" for each in range(50)] * 9, "category", ""),
    ],
)
def test_how_strings_are_read(values, kind, reading):
    assert (spec(values).kind, spec(values).reading) == (kind, reading)
    twice = [*values, *values]  # of many levels, only those that repeat are kept
    for declared in (spec(pd.Categorical(twice)), spec(twice, categorical_features=["c"])):
        assert declared.kind == "category" and len(declared.categories) == len(set(values))


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-01T00:00Z", *DAY.astype(str)],
        [f"{n / 8} {'kg' if n % 2 else 'lb'}" for n in range(60)],
        list(DAY.strftime("%G-W%V %Hh")),
        [f"{n / 7:.2f},{n / 3:.2f}" for n in range(60)],
        [f"Ksh {round(1000 * each)}" for each in AMOUNT],
        [f"{year}-{year - 1999:02}" for year in range(2003, 2012)],
        [*["1.5", "2.5"] * 50, "lost", "late", "none taken", "see note"],
        [f"{90 + n}/{60 + n // 2}" for n in range(60)],
    ],
    ids=lambda values: values[0],
)
def test_what_no_spelling_fits_is_categories_with_a_warning(values):
    with pytest.warns(UserWarning, match="column 'c' looks like .* such as '.*': convert it"):
        assert len(spec([*values, *values]).categories) == len(set(values))


def test_a_string_that_does_not_parse_is_missing_only_if_the_column_was_text():
    model = regressor().fit({"amount": AMOUNT.astype(str)}, Y)
    with pytest.warns(UserWarning, match="'amount' has values such as 'lots'"):
        assert model.predict({"amount": "lots"}) == model.predict({"amount": None})
    with pytest.raises(ValueError, match="'amount'.*'lots'"):
        regressor().fit({"amount": AMOUNT}, Y).predict({"amount": "lots"})


def test_codes_serve_as_numbers_and_may_come_back_as_integers():
    metres = RANDOM.integers(100, 90_000, 600)
    model = regressor(40, derive_features=True).fit({"metres": metres[:400].astype(str)}, np.log(metres[:400]))
    assert model.score({"metres": metres[400:].astype(str)}, np.log(metres[400:])) > 0.95
    np.testing.assert_array_equal(model.predict({"metres": metres}), model.predict({"metres": metres.astype(str)}))


def test_a_batch_of_new_categories_gets_a_warning_unless_that_is_their_nature():
    cities, orders = np.array(["Oslo", "Lima"] * 200), np.arange(400) // np.repeat([1, 50], [300, 100])
    model = regressor().fit({"city": cities, "order": pd.Categorical(orders)}, Y)
    model.predict({"city": cities, "order": orders + 1000})
    model.predict({"city": "Pune", "order": 1})
    with pytest.warns(fb.warnings.DriftWarning), pytest.warns(UserWarning, match="column 'city'.*'Oslo city'"):
        model.predict({"city": np.char.add(cities, " city"), "order": orders})


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pa.Table.from_pandas,
        lambda table: pl.DataFrame({"grade": list(table.grade)}, {"grade": pl.Enum(list(table.grade.cat.categories))}),
    ],
)
def test_an_ordered_categorical_is_split_by_its_order(convert):
    grades, codes = ["poor", "fair", "unseen", "good", "best"], RANDOM.choice([0, 1, 3, 4], 400)
    table = convert(pd.DataFrame({"grade": pd.Categorical.from_codes(codes, grades, ordered=True)}))
    model = regressor(30, monotone_constraints={"grade": 1}).fit(table, np.array([0, 2, 0, 1, 4])[codes])
    predicted = model.predict({"grade": grades})
    assert np.all(np.diff(predicted) >= 0) and predicted[0] + 1 < predicted[2] < predicted[4] - 1


def test_an_id_still_tells_whether_it_is_missing_or_a_marker():
    model = memoriser().fit(*claims(2000))
    assert model_data(model).schema[0].categories == ("n/a",)
    values, expected = [None, np.nan, "", "n/a", "c2", "new"], [0, 0, 0, 1, 2, 2]
    for rows in ({"claim": values}, [{"claim": each} for each in values]):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6)


def test_an_id_is_named_and_not_stored_and_a_dataset_keeps_it_for_another_schema():
    ids = [f"u{each}" for each in range(400)]
    model = regressor().fit({"user": ids, "amount": AMOUNT}, Y)
    assert b"u399" not in pickle.dumps(model) and re.search(r"user .* id: nearly all unique", model.describe())
    twice = {"X": {"user": ids * 4}, "y": np.tile(Y, 4)}
    found = [
        regressor().fit(**twice, eval_set=[each]).history_
        for each in (fb.Dataset({"user": ids}, Y), ({"user": ids}, Y))
    ]
    assert found[0] == found[1]
