import json
import locale
import os
import shutil
import subprocess

import lightgbm
import numpy as np
import pandas as pd
import pytest
from helpers import (
    claims,
    classifier,
    frame,
    memoriser,
    numbers,
    onnx_feeds,
    regressor,
    run_onnx,
    thirds,
    wide_categories,
)

import fastboost as fb
from fastboost.interop.onnx.features import add_parsed
from fastboost.interop.onnx.graph import Graph
from fastboost.model.model import model_data

X, Y = numbers(missing=0.1)


def assert_alike(model, table):
    for options, atol in (({}, 1e-10), ({"ml_opset": 3}, 2e-6)):
        outputs = run_onnx(model, table, **options)
        np.testing.assert_allclose(outputs[-1], model.predict_raw(table), atol=atol)
        if model_data(model).classes is not None:
            np.testing.assert_array_equal(outputs[0], model.predict(table))
            np.testing.assert_allclose(outputs[1], model.predict_proba(table), atol=atol)
        elif len(outputs) == 3:
            np.testing.assert_allclose(outputs[:2], model.predict(table, return_std=True), atol=atol)
        else:
            np.testing.assert_allclose(outputs[0], model.predict(table), atol=10 * atol)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (regressor(tree_method="exact"), Y),
        (regressor(gamma=1e9), Y),
        (regressor(30, gamma=20, learning_rate=0.5), Y),
        (regressor(grow_policy="symmetric"), np.column_stack([Y, -Y])),
        (regressor(loss="tweedie"), np.exp(Y)),
        (regressor(50, loss="quantile", quantile=[0.4, 0.5, 0.6]), Y),
        (regressor(loss="gaussian"), Y),
        (classifier(), np.column_stack([Y > 0, Y < 1])),
        (classifier(vector_leaves=True), thirds(Y)),
        (classifier(), Y > 0),
        (classifier(), np.array(["x", "y", "z"])[thirds(Y)]),
    ],
)
def test_models_of_arrays(model, y):
    assert_alike(model.fit(X, y), numbers(seed=1, missing=0.1)[0])


@pytest.mark.parametrize("step", [10.0, 0.25])
def test_categories_in_an_array(step):
    coded = np.column_stack([X[:, 0], np.where(np.isnan(X[:, 1]), np.nan, np.arange(500) % 12 * step)])
    model = regressor(categorical_features=[1]).fit(coded, Y + np.isnan(X[:, 1]) * 3)
    assert_alike(model, coded * [1, 1.05])
    assert_alike(model, coded * [1, 1.5])


@pytest.mark.parametrize("opset", [3, 5])
def test_a_graph_beyond_protobufs_limit_is_refused(opset, monkeypatch):
    model = regressor().fit(X, Y)
    size = fb.to_onnx(model, ml_opset=opset).ByteSize()
    monkeypatch.setattr("fastboost.interop.onnx.graph.MAX_BYTES", size * 1.05)
    assert fb.to_onnx(model, ml_opset=opset)
    monkeypatch.setattr("fastboost.interop.onnx.graph.MAX_BYTES", size - 1)
    with pytest.raises(ValueError, match="2 GB"):
        fb.to_onnx(model, ml_opset=opset)


@pytest.mark.skipif("FASTBOOST_OLD_RUNTIME" not in os.environ, reason="`make old-onnx` runs it")
def test_the_older_opset_on_an_older_runtime(tmp_path):
    table, y = frame()
    table = table.assign(size=pd.Categorical(table.visits % 3), x=X[:300, :2].ravel())
    for model in (
        fb.FastBoostClassifier(learning_rate=0.3).fit(table, thirds(y + table.x.fillna(0))),
        regressor(loss="quantile", quantile=[0.2, 0.8]).fit(table, y),
    ):
        exported = fb.to_onnx(model, ml_opset=3)
        (tmp_path / "model.onnx").write_bytes(exported.SerializeToString())
        feeds = {name: values.tolist() for name, values in onnx_feeds(exported, table).items()}
        code = f"import json, sys, onnxruntime as o; s = o.InferenceSession({str(tmp_path / 'model.onnx')!r}); "
        code += "print(json.dumps(s.run(['raw'], json.load(sys.stdin))[0].tolist()))"
        command = [os.environ["FASTBOOST_OLD_RUNTIME"], "-c", code]
        printed = subprocess.check_output(command, input=json.dumps(feeds), text=True)
        np.testing.assert_allclose(json.loads(printed), model.predict_raw(table), atol=2e-6)


def test_deeply_nested_sets_of_categories():
    table, y = wide_categories()
    assert_alike(regressor(20, max_depth=10).fit(table, y), table)


@pytest.mark.parametrize("make", [frame, wide_categories])
def test_default_models_of_frames(make):
    table, y = make()
    model = fb.FastBoostClassifier(learning_rate=0.3).fit(table.rename(columns={"x": "prediction"}), y > y.mean())
    assert model_data(model).derived
    fresh = make(seed=1)[0].rename(columns={"x": "prediction"})
    fresh.iloc[::7, 2] = None
    assert_alike(model, fresh.replace({"s3": "unseen", "city 3": "unseen"}))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_calendar_parts_over_centuries(zone):
    seconds = np.random.default_rng(0).integers(-5 * 10**9, 9 * 10**9, 4000)
    times = pd.Series(pd.to_datetime(seconds, unit="s", utc=bool(zone))).mask(seconds % 50 == 0)
    times = times.dt.tz_convert(zone) if zone else times
    y = (times.dt.day / 4 + times.dt.month + times.dt.day_of_week + times.dt.hour / 3).fillna(0)
    model = fb.FastBoostRegressor(effort="fast", learning_rate=0.5).fit(times.to_frame("at"), y)
    assert len(model_data(model).derived[0].parts) == 7
    assert_alike(model, times.to_frame("at"))


def test_a_missing_id_is_not_a_new_one():
    assert_alike(memoriser().fit(*claims(2000)), claims(2100)[0])


def test_huge_integers_and_an_imported_model():
    table = pd.DataFrame({"id": 2**62 + np.arange(5), "code": pd.Categorical(2**60 + np.arange(5) % 2)})
    assert_alike(memoriser().fit(table, [0.0, 9, 1, 8, 2]), table)
    rows = np.column_stack([np.arange(500) % 7, X.round()])
    source = lightgbm.LGBMRegressor(n_estimators=5, zero_as_missing=True, verbose=-1).fit(
        rows, Y + rows[:, 0] % 2, categorical_feature=[0]
    )
    assert_alike(fb.from_lightgbm(source), rows)


def test_integers_beyond_int64_are_refused_by_name():
    with pytest.raises(ValueError, match="column 'id'"):
        fb.to_onnx(regressor().fit({"id": np.uint64(2**63) + np.arange(3, dtype=np.uint64)}, [1, 2, 3]))


@pytest.mark.parametrize("opset", [3, 5])
def test_a_ratio_over_minus_zero_keeps_its_sign(opset):
    rows = np.random.default_rng(1).normal(size=(2000, 2)).round(1)
    y = np.arctan(rows[:, 0] / np.where(rows[:, 1] == 0, 0.01, rows[:, 1]))
    model, zeros = regressor(30, derive_features="all").fit(rows, y), np.array([[1, 0.0], [1, -0.0], [-1, -0.0]])
    assert "ratio" in [part for each in model_data(model).derived for part in each.parts]
    np.testing.assert_allclose(run_onnx(model, zeros, ml_opset=opset)[-1], model.predict(zeros), atol=1e-5)


@pytest.fixture(params=["C", "de_DE"])
def numeric_locale(request, tmp_path, monkeypatch):
    if request.param != "C":
        command = ["localedef", "-i", request.param, "-f", "ISO-8859-1", tmp_path / request.param]
        if not shutil.which("localedef") or subprocess.run(command, capture_output=True, check=False).returncode:
            pytest.skip("needs localedef, and the sources of locales")
        monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, request.param)
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


@pytest.mark.usefixtures("numeric_locale")
@pytest.mark.parametrize("opset", [5, 3])
def test_numbers_in_text_are_read_alike_in_any_locale(opset):
    import onnxruntime

    texts = [
        "7.5",
        " +40.25 ",
        "\t1.5\n",
        "-.5e2",
        "61.",
        "8 ",
        "2.5e1 ",
        "725e-1",
        "0.0095E+4",
        "-0",
        "0.1",
        "0." + "9" * 64,
        "1e99",
    ]
    texts += [f"3.{'0' * count}" for count in range(65)]
    others = ["1,5", "1.2.3", "5e", ".", "", "e5"]
    graph = Graph([], opset)
    graph.output("number", add_parsed(graph, graph.input("text", object, 1)), 1)
    session = onnxruntime.InferenceSession(graph.model().SerializeToString())
    for given, expected in ((texts + others, [*map(float, texts), *[np.nan] * 6]), (["2"], [2.0]), ([], [])):
        (found,) = session.run(None, {"text": np.array(given, object).reshape(-1, 1)})
        np.testing.assert_array_equal(found, expected)
