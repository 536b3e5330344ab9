"""Columns of tags."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import cut, fingerprint, regressor

import fastboost as fb

RANDOM = np.random.default_rng(0)
NAMES = np.array(["wifi", "pool", "sea view", "garage", "lift", "sauna"])
HAS = RANDOM.random((600, 6)) < np.linspace(0.5, 0.1, 6)
LISTS = [RANDOM.permutation(NAMES[row]).tolist() for row in HAS]
AREA = RANDOM.normal(size=600)
Y = HAS @ [3, -2, 5, 0, 1, 4] + AREA
TABLE = pd.DataFrame({"extras": LISTS, "area": AREA})
FORMS = {
    "lists": TABLE,
    "sets": TABLE.assign(extras=list(map(set, LISTS))),
    "arrays": pa.Table.from_pandas(TABLE).to_pandas(),
    "arrow": pa.Table.from_pandas(TABLE),
    "polars": pl.DataFrame({"extras": LISTS, "area": AREA}),
    "bars": TABLE.assign(extras=["|".join(each) or None for each in LISTS]),
    "semicolons": TABLE.assign(extras=["; ".join(each).title() for each in LISTS]),
    "lists as text": TABLE.assign(extras=list(map(str, LISTS))),
}
MODEL = regressor(40).fit(TABLE, Y)


@pytest.mark.parametrize("form", FORMS)
def test_tags_in_any_form_give_the_model_of_a_flag_for_each(form):
    flags = np.column_stack([HAS, AREA])
    assert fingerprint(regressor(40).fit(FORMS[form], Y)) == fingerprint(MODEL)
    expected = regressor(40).fit(flags, Y).predict(flags)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(MODEL)).predict(FORMS[form]), expected)


def test_a_request_may_have_any_form_and_unknown_tags():
    expected = MODEL.predict(pd.DataFrame({"extras": [["wifi", "pool"], []], "area": 0.5}))
    for extras in (["pool", "wifi"], {"wifi", "pool", "moat"}, "Pool | wifi"):
        assert MODEL.predict({"extras": extras, "area": 0.5}) == expected[0]
    for extras in ([], None, "", ["moat"]):
        assert MODEL.predict([{"extras": extras, "area": 0.5}]) == expected[1]


def test_tags_are_one_column_in_shap_values_and_are_refused_by_the_exports():
    model = fb.FastBoostRegressor(effort="fast").fit(TABLE, Y)
    explained = fb.shap_values(model, TABLE)
    assert explained.values.shape == (600, 2) and "tags: wifi, pool" in model.describe()
    assert np.corrcoef(explained.values[:, 0], Y - AREA)[0, 1] > 0.99
    for export in (fb.to_c, fb.to_onnx):
        with pytest.raises(ValueError, match="'extras' holds tags"):
            export(model)


def test_batches_and_datasets_need_not_have_the_same_tags():
    order = np.argsort(HAS.sum(axis=1), kind="stable")
    table, y = TABLE.iloc[order], Y[order]
    streamed = fb.Dataset.from_batches(lambda: cut({"X": table, "y": y}, [5, 200]))
    assert fingerprint(regressor().fit(streamed)) == fingerprint(regressor().fit(table, y))
    few = TABLE[~HAS[:, 0]], Y[~HAS[:, 0]]
    assert (
        regressor().fit(TABLE, Y, eval_set=[fb.Dataset(*few)]).history_
        == regressor().fit(TABLE, Y, eval_set=[few]).history_
    )


@pytest.mark.parametrize("form", ["{0}|{1}", "{0}|{0}{1}|shop"])
def test_routes_and_paths_are_categories(form):
    values = [form.format(a, b) for a in "ABCDE" for b in "ABCDE" if a != b] * 30
    assert "category: A|" in regressor().fit({"c": values}, Y).describe()


def test_a_tag_of_one_row_among_many_is_not_kept():
    lists = [[*each, f"owner {row}"] for row, each in enumerate(LISTS)]
    assert fingerprint(regressor(40).fit(TABLE.assign(extras=lists), Y)) == fingerprint(MODEL)


@pytest.mark.parametrize("n_legs", [2, 3])
def test_routes_keep_their_order(n_legs):
    random = np.random.default_rng(0)
    routes = ["other", *("|".join(random.choice(list("ABCDE"), n_legs, replace=False)) for _ in range(300))]
    assert "tags" not in regressor().fit({"route": routes}, random.normal(size=301)).describe()


def test_rows_without_any_known_tag_get_a_warning():
    model = regressor().fit({"has": [["a", "b"], ["b"], ["a", "c"]] * 9}, np.arange(27))
    with pytest.warns(fb.warnings.UnseenCategoryWarning, match="none of the 3 tags"):
        model.predict([{"has": "a, b"}] * 20)
