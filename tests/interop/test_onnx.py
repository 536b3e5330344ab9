import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import classifier, frame, memoriser, numbers, regressor, thirds, wide_categories

import fastboost as fb
from fastboost.model.model import model_data

X, Y = numbers(missing=0.1)


def run(model, table):
    exported = fb.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    if isinstance(table, np.ndarray):
        return session.run(None, {"X": table})
    feeds = {}
    for given in session.get_inputs():
        column = table[given.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0, tz=column.dt.tz and "UTC")) / pd.Timedelta(seconds=1)
        if given.type == "tensor(string)":
            column = column.astype(object).fillna("")
        feeds[given.name] = column.to_numpy({"tensor(string)": object, "tensor(int64)": int}.get(given.type, float))[
            :, None
        ]
    return session.run(None, feeds)


def assert_alike(model, table):
    outputs = run(model, table)
    np.testing.assert_allclose(outputs[-1], model.predict_raw(table), atol=1e-10)
    if len(outputs) == 3:
        np.testing.assert_array_equal(outputs[0], model.predict(table))
        np.testing.assert_allclose(outputs[1], model.predict_proba(table), atol=1e-10)
    else:
        np.testing.assert_allclose(outputs[0], model.predict(table), atol=1e-10)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (regressor(tree_method="exact"), Y),
        (regressor(gamma=1e9), Y),
        (regressor(30, gamma=20, learning_rate=0.5), Y),
        (regressor(grow_policy="symmetric"), np.column_stack([Y, -Y])),
        (regressor(loss="tweedie"), np.exp(Y)),
        (regressor(50, loss="quantile", quantile=[0.4, 0.5, 0.6]), Y),
        (classifier(), Y > 0),
        (classifier(), np.array(["x", "y", "z"])[thirds(Y)]),
    ],
)
def test_models_of_arrays(model, y):
    assert_alike(model.fit(X, y), numbers(seed=1, missing=0.1)[0])


def test_categories_in_an_array():
    coded = np.column_stack([X[:, 0], np.where(np.isnan(X[:, 1]), np.nan, np.arange(500) % 12 * 10.0)])
    model = regressor(categorical_features=[1]).fit(coded, Y + np.isnan(X[:, 1]) * 3)
    assert_alike(model, coded * [1, 1.5])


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
    assert len(model_data(model).derived[0].parts) == 4
    assert_alike(model, times.to_frame("at"))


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
