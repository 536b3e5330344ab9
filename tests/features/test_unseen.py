"""A category that training did not have is not a gap, and validation knows as little of it as prediction does."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_exports_agree, memoriser, regressor
from sklearn.metrics import roc_auc_score

import fastboost as fb
from fastboost.model.model import model_data

pytestmark = pytest.mark.filterwarnings("ignore:in column")


def referrals(n_levels, n_rows=1200, form="r{}"):
    """Two thirds of the rows have no referrer, and only that matters."""
    random = np.random.default_rng(n_levels)
    is_referred = np.arange(n_rows) % 3 == 0
    referrers = [form.format(code) for code in random.integers(n_levels, size=n_rows)]
    table = pd.DataFrame({"referrer": np.where(is_referred, referrers, None), "x": random.normal(size=n_rows)})
    return table, is_referred + random.normal(size=n_rows) / 10


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"n_estimators": 40}, {"n_estimators": 40, "tree_method": "exact"}, {}], ids=str)
@pytest.mark.parametrize("n_levels", [3, 20, 40, 400, 10**6])
def test_a_new_category_is_not_a_gap(n_levels, options, tmp_path):
    model = fb.FastBoostRegressor(learning_rate=0.3, **options).fit(*referrals(n_levels))
    table = pd.DataFrame({"referrer": ["new", None, "", "N/A"], "x": 0.0})
    np.testing.assert_allclose(model.predict(table), [1, 0, 0, 0], atol=0.2)
    np.testing.assert_array_equal([model.predict(row)[0] for row in table.to_dict("records")], model.predict(table))
    explanation = fb.shap_values(model, table)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(table))
    assert [model_data(model).schema[0].show(code) for code in explanation.data[:2, 0]] == ["(unseen)", "missing"]
    if "tree_method" not in options:
        assert_exports_agree(model, table, tmp_path)


def test_new_text_and_a_new_grade_are_no_gaps():
    text = regressor(40, learning_rate=0.3).fit(*referrals(10**6, 4000, "it came late on day {}"))
    assert model_data(text).schema[0].reading == "text"
    np.testing.assert_allclose(text.predict({"referrer": ["all was well", None], "x": [0, 0]}), [1, 0], atol=0.1)
    grades = pd.Categorical(["low", "high", "high", None, None, None], ["low", "high"], ordered=True)
    assert memoriser().fit({"c": grades}, [1, 2, 2, 9, 9, 9]).predict({"c": "other"}) == pytest.approx(2)


def test_a_new_category_is_predicted_like_the_rare_ones():
    random = np.random.default_rng(0)
    codes = np.r_[random.integers(30, size=3000), np.arange(100, 400)]
    table, y = {"c": np.char.add("c", codes.astype(str))}, (codes >= 100) + random.normal(size=3300) / 10
    for options in ({"n_estimators": 40}, {"effort": "fast"}):
        assert fb.FastBoostRegressor(learning_rate=0.3, **options).fit(table, y).predict({"c": "new"}) > 0.8


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_held_out_row_with_a_new_level_is_predicted_as_a_fit_without_it_would(has_gaps):
    levels = ["a"] * 30 + ["b"] * 10 + ["c"] * 10 + [None] * 45 * has_gaps + ["new"] * 5
    table = pd.DataFrame({"c": levels})
    y, trained, held = (
        table["c"].map({"a": 5, "b": 0, "c": 1, "new": 3}).fillna(-4),
        *np.split(np.arange(len(levels)), [-5]),
    )
    model = regressor(cv=[(trained, held)]).fit(table, y)
    np.testing.assert_allclose(
        model.validation_predictions_[held], regressor().fit(table[:-5], y[:-5]).predict(table[-5:])
    )
    assert model.predict({"c": "new"}) < model.predict({"c": "a"}) - 0.5  # the refit has learned it


@pytest.mark.parametrize("form", ["shop {}", "a note about the shop number {} and its {} staff"])
@pytest.mark.parametrize("is_timed", [False, True])
def test_copies_of_a_rare_class_do_not_give_it_away(form, is_timed):
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(8000, 2)), columns=["a", "b"])
    table["shop"] = [form.format(code, code % 7) for code in random.integers(3000, size=8000)]
    table["item"] = np.char.add("i", random.integers(40, size=8000).astype(str))
    y = random.random(8000) < 1 / (1 + np.exp(3 - table["a"].to_numpy()))
    rows = np.sort(np.r_[np.arange(4000), np.flatnonzero(y[:4000]).repeat(7)])
    model = fb.FastBoostClassifier(effort="fast").fit(table.iloc[rows], y[rows], time=rows if is_timed else None)
    is_held, best = ~np.isnan(model.validation_predictions_[:, 1]), roc_auc_score(y[4000:], table["a"][4000:])
    assert roc_auc_score(y[rows][is_held], model.validation_predictions_[is_held, 1]) < best + 0.06
    assert roc_auc_score(y[4000:], model.predict_proba(table[4000:])[:, 1]) > best - 0.05
