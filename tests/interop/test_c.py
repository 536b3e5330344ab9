import platform
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from helpers import (
    claims,
    classifier,
    fits_of_every_kind,
    frame,
    memoriser,
    notes,
    numbers,
    regressor,
    run_c,
    thirds,
    wide_categories,
)

import fastboost as fb
from fastboost.model.model import model_data
from fastboost.model.table_scorer import TableScorer

X, Y = numbers(200, missing=0.1)


def assert_alike(model, table, folder):
    raw, linked = run_c(model, table, folder)
    np.testing.assert_array_equal(raw, model.predict_raw(table).reshape(raw.shape))
    return linked


@pytest.mark.parametrize(
    ("model", "y", "predict"),
    [
        (regressor(gamma=1e9), Y, lambda model: model.predict(X)),
        (regressor(loss="poisson"), np.exp(Y), lambda model: model.predict(X)),
        (regressor(50, loss="quantile", quantile=[0.4, 0.5, 0.6]), Y, lambda model: model.predict(X)),
        (regressor(loss="gaussian"), Y, lambda model: np.column_stack(model.predict(X, return_std=True))),
        (classifier(), Y > 0, lambda model: model.predict_proba(X)[:, 1]),
        (classifier(), np.column_stack([Y > 0, Y < 1]), lambda model: model.predict_proba(X)),
        (classifier(vector_leaves=True), thirds(Y), lambda model: model.predict_proba(X)),
    ],
)
def test_every_link(model, y, predict, tmp_path):
    linked = assert_alike(model.fit(X, y), X, tmp_path)
    np.testing.assert_allclose(linked, predict(model).reshape(linked.shape), rtol=1e-12)


@pytest.mark.parametrize("make", [frame, wide_categories])
def test_default_models_of_frames(make, tmp_path):
    model, fresh = fb.FastBoostRegressor(learning_rate=0.5).fit(*make()), make(300, seed=1)[0]
    fresh.iloc[::7, 2] = None
    assert_alike(model, fresh.replace({"s3": "unseen", "city 3": "unseen"}), tmp_path)


def test_any_text_stays_text(tmp_path):
    labels = ['"); exit(1); /*', "*/ #error", "a\\", "??/", "two\nlines", "東京", "$prefix %s", "", "x" * 5000, "\x017"]
    table = pd.DataFrame({name[:20]: np.roll(labels, shift) for shift, name in enumerate(labels)})
    model = classifier(5, min_child_weight=0, categorical_features=list(table)).fit(pd.concat([table] * 3), labels * 3)
    assert len(np.unique(assert_alike(model, table, tmp_path), axis=0)) == len(labels)


def test_numbers_as_categories_and_ordered_ones(tmp_path):
    sizes = pd.Categorical(["S", "L", "M", "S"], ["S", "M", "L"], ordered=True)
    table = pd.DataFrame({"code": pd.Categorical([2.5, -1, 7, 2.5]), "size": sizes, "mixed": ["a", 3, "b", 4]})
    assert_alike(
        memoriser(colsample_bytree=0.4, n_estimators=9, categorical_features=["mixed"]).fit(table, [0.0, 5, 1, 9]),
        table,
        tmp_path,
    )


def test_a_missing_id_is_not_a_new_one(tmp_path):
    assert_alike(memoriser().fit(*claims(2000)), claims(2100)[0], tmp_path)


@pytest.mark.parametrize("export", [fb.to_c, fb.to_onnx])
@pytest.mark.parametrize("odd", ["\uff15\uff19", "59\u00a0", "inf"])
def test_digits_that_only_python_reads_are_refused(export, odd):
    model = regressor(derive_features=True).fit({"size": [*map(str, range(198)), odd, odd]}, np.arange(200))
    with pytest.raises(ValueError, match="in column 'size' as a number"):
        export(model)


def test_imported_models(tmp_path):
    rows = np.column_stack([np.arange(200) % 7, X.round()])
    source = lightgbm.LGBMRegressor(n_estimators=5, zero_as_missing=True, verbose=-1, min_data_per_group=5)
    assert_alike(fb.from_lightgbm(source.fit(rows, Y + rows[:, 0] % 2, categorical_feature=[0])), rows, tmp_path)
    assert_alike(fb.from_xgboost(xgboost.XGBRegressor(n_estimators=5, missing=1.0).fit(rows, Y)), rows, tmp_path)
    table = pd.DataFrame({"c": pd.Categorical(rows[:, 0].astype(int) - 3)})
    source = xgboost.XGBRegressor(n_estimators=5, missing=1, enable_categorical=True).fit(table, rows[:, 0] ** 2)
    assert_alike(fb.from_xgboost(source), table, tmp_path)


def test_what_cannot_be_exported_is_named():
    with pytest.raises(ValueError, match="column 'note'"):
        fb.to_c(regressor(derive_features=True).fit(*notes(300)))
    with pytest.raises(ValueError, match="prefix"):
        fb.to_c(regressor().fit(X, Y), prefix="a; b")


@pytest.fixture(scope="module")
def delicate_models():
    """Models, each with a table, whose scores show any change of rounding: in derived features, networks and trends."""
    rows = np.random.default_rng(0).uniform(1, 2, (1500, 4)).round(1)
    a, b, c, d = rows.T
    y = np.sin(9 * (a + b)) + np.sin(9 * (a - b)) + np.sin(5 * c * d) + np.sin(9 * c / d)
    data = model_data(regressor(30, derive_features="all").fit(rows, y))
    assert sum(len(each.parts) for each in data.derived if each.kind == "arithmetic") > 1
    nodes, features = data.forest.nodes.copy(), TableScorer(data).features(rows)
    for node in np.flatnonzero(nodes["feature"] >= 4):  # move each derived feature's thresholds onto its values
        values = features[:, nodes["feature"][node]]
        nodes["threshold"][node] = values[np.abs(values - nodes["threshold"][node]).argmin()]
    models = [(fb.Model(replace(data, forest=replace(data.forest, nodes=nodes))), rows[:300])]
    for model, arguments in map(fits_of_every_kind().get, ("smooth", "log trend")):
        assert model_data(model.fit(**arguments)).terms
        models.append((model, arguments["X"][:100]))
    return models


@pytest.mark.xdist_group("compilers")
@pytest.mark.parametrize("flags", ["-O2", "-O3 -march=native"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_optimising_compilers_keep_every_bit(delicate_models, compiler, flags, tmp_path):
    for model, table in delicate_models:
        scores = run_c(model, table, tmp_path, [compiler, *flags.split()])[0, :, 0]
        np.testing.assert_array_equal(scores, model.predict_raw(table))


@pytest.mark.xdist_group("compilers")
@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="needs GCC for x86")
@pytest.mark.parametrize("standard", ["c99", "gnu99"])
def test_excess_precision_changes_only_the_last_digits(delicate_models, standard, tmp_path):
    for model, table in delicate_models:
        scores = run_c(model, table, tmp_path, ["gcc", f"-std={standard}", "-O2", "-mfpmath=387"])[0, :, 0]
        np.testing.assert_allclose(scores, model.predict_raw(table), rtol=1e-12)


WITH_A_DECIMAL_COMMA = """
#include <stdlib.h>
#include <string.h>
static double with_comma(const char *text, char **end) {
    char cut[128] = {0}, *stop;
    const double number = strtod(memcpy(cut, text, strcspn(text, ".")), &stop);
    if (end) *end = (char *)text + (stop - cut);
    return number;
}
#define strtod with_comma
"""


def test_numbers_in_text_are_read_alike_in_any_locale(tmp_path):
    (tmp_path / "comma.h").write_text(WITH_A_DECIMAL_COMMA)
    codes = np.arange(400) % 100
    model = memoriser(derive_features=True).fit({"code": codes.astype(str)}, codes)
    texts = [
        "7.5",
        " +40.25 ",
        "-1.5",
        ".5e2",
        "61.",
        "725e-1",
        "0.0095E+4",
        "1e99999999999999999999",
        "inf",
        "-Infinity",
    ]
    texts += ["0" * 50 + "33.3", "1,5", "1.2.3", "5e", "5e+", "5e 1", ".", "-", "e5", "0x10", "nan", "infant", "1 2"]
    table = pd.DataFrame({"code": texts})
    scores = run_c(model, table, tmp_path, ["cc", "-include", tmp_path / "comma.h"])[0, :, 0]
    np.testing.assert_array_equal(scores, model.predict_raw(table))
    assert len(set(scores)) > 8
