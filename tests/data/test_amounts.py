"""Numbers that are written with a unit or a currency."""

import pickle

import numpy as np
import pytest
from helpers import fingerprint_but, regressor
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost.data.read.amounts import Unit
from fastboost.model.model import model_data, scorer_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
AMOUNTS = np.random.default_rng(0).lognormal(8, 2, 300).round(2)


def find_unit(labels):
    return model_data(regressor(1).fit({"c": labels}, np.arange(len(labels)))).schema[0].unit


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


FORMS = {
    "suffix": "{:.2f} km".format,
    "grouped": "{:,.2f} USD".format,
    "sign": "${:,.2f}".format,
    "letters and sign": "R$ {:.2f}".format,
    "code": "EUR {:,.2f}".format,
    "percent": "{}%".format,
    "two words": "{} sq ft".format,
    "squared": "{}m2".format,
    "decimal comma": lambda amount: german(f"{amount:,.2f} €"),
    "spaces": lambda amount: f"{amount:,.2f} zł".replace(",", "\u202f").replace(".", ","),
    "apostrophes": lambda amount: f"CHF {amount:,.2f}".replace(",", "'"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_amounts_give_the_model_of_the_clean_numbers(form):
    table, y = {"c": ["", *map(form, AMOUNTS[1:].tolist())]}, np.log(AMOUNTS)
    clean = {"c": [None, *AMOUNTS[1:]]}
    model, expected = pickle.loads(pickle.dumps(regressor().fit(table, y))), regressor().fit(clean, y)
    assert fingerprint_but(model, "schema") == fingerprint_but(expected, "schema") and "number in " in model.describe()
    for rows in (table, clean, [{"c": value} for value in table["c"][:50]]):
        np.testing.assert_array_equal(model.predict(rows)[:50], expected.predict(clean)[:50])
    assert "without its unit" in fb.to_c(model)


@pytest.mark.parametrize(
    ("labels", "numbers"),
    [
        (["-$5", "$-6.5", "($1,200)", "−$.5", "$0"], [-5, -6.5, -1200, -0.5, 0]),
        (["₹1,23,456", "₹999"], [123456, 999]),
        (["Rs. 500", "Rs. 1,500.25"], [500, 1500.25]),
        (["$1,200", "$45,000"], [1200, 45000]),
        (["1,234 kg", "0,5 kg"], [1.234, 0.5]),
        (["1.250 kg", "850 kg"], [1250, 850]),
        (["1.234 kg", "9.876 kg"], [1.234, 9.876]),
        (["75 bhp", "0", "88.5 bhp"], [75, 0, 88.5]),
        (["$5", "12", "$7"], [5, 12, 7]),
        (["1.234.567 €", "2.500 €"], [1234567, 2500]),
        (["850 km", *(f"{n}.250 km" for n in range(1, 21))], [850, *range(1250, 21000, 1000)]),
    ],
)
def test_a_column_shows_what_its_separators_mean(labels, numbers):
    assert list(map(find_unit(labels).parse, labels)) == numbers


@pytest.mark.parametrize(
    "labels",
    [
        ["5 km", "6 mi"],
        ["5 km", "6"],
        ["1,5 kg", "1.5 kg"],
        ["1,234 kg", "9,876 kg"],
        ["007A", "012A"],
        ["SKU 4711", "SKU 4712"],
        ["1001.jpg", "1002.jpg"],
    ],
)
def test_what_is_not_clearly_one_unit_has_none(labels):
    assert find_unit(labels) is None


@pytest.mark.parametrize("value", ["5 mi", "1,200 km", "far"])
def test_another_unit_or_a_doubtful_mark_is_missing_with_a_warning(value):
    scorer = scorer_of(regressor().fit({"c": ["5 km", "70 km"]}, [1, 2]))
    assert scorer.features({"c": ["1,5 km", "1.5km", "1,200.5 km"]}).ravel().tolist() == [1.5, 1.5, 1200.5]
    with pytest.warns(UserWarning, match=f"column 'c' has values such as '{value}' that are no clear amounts in km"):
        assert np.isnan(scorer.features({"c": value})).all()


def test_a_bare_number_is_read_by_the_column_s_marks_or_not_at_all():
    assert [Unit("", "€", ",").parse(text) for text in ("12", "1,5", "1.5", "1e3", "10.000")] == [
        12,
        1.5,
        1.5,
        1000,
        None,
    ]
    assert Unit("$", "", ".").parse("10,000") == find_unit(["$12", "$900"]).parse("$10,000") == 10_000


@given(st.text("0123456789.,' -−($€k)٣\xa0", max_size=12), st.sampled_from(["", ".", ","]))
def test_any_text_is_a_finite_amount_or_none(text, mark):
    number = Unit("", "€", mark).parse(text + "€")
    assert number is None or np.isfinite(number)
