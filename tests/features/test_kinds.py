"""Every kind of derived feature, through saving, SHAP and export."""

import numpy as np
import pandas as pd
import pytest
from helpers import cut, fingerprint, frame, notes, numbers, regressor, run_c, run_onnx
from sklearn.base import clone

import fastboost as fb
from fastboost.features import KINDS
from fastboost.model.model import model_data

TEXT, WORTH = notes(600)
X, Y = frame(600)
NUMBERS = pd.DataFrame({"a": numbers(600)[0][:, 0], "age": X.age})
VECTORS = pd.DataFrame({"vector": list(numbers(600, 8)[0].astype(np.float32)), "age": X.age})
TABLES = {
    "calendar": (X[["joined", "age"]], X.joined.dt.hour),
    "lookup": (X[["city", "age"]], X.city.str[5:].astype(float).fillna(0) % 7),
    "digits": (pd.DataFrame({"code": TEXT.code, "age": X.age}), TEXT.code.astype(int)),
    "arithmetic": (NUMBERS, NUMBERS.a / NUMBERS.age.fillna(50) * 99),
    "directions": (NUMBERS, 2 * NUMBERS.a + NUMBERS.age.fillna(50) / 20),
    "text": (pd.DataFrame({"note": TEXT.note, "age": X.age}), WORTH),
    "coordinates": (VECTORS, np.stack(VECTORS.vector)[:, 3] > 0),
    "projections": (VECTORS, np.stack(VECTORS.vector).sum(axis=1)),
}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "novelty"])  # The tests of strangers have that.
def test_a_kind_is_saved_explained_streamed_and_exported(kind, tmp_path):
    table, y = TABLES[kind]
    model = regressor(40, derive_features="all" if kind in ("arithmetic", "directions", "projections") else True)
    model.fit(table[:400], y[:400])
    assert kind in [each.kind for each in model_data(model).derived]
    expected = model.predict(table)
    model.save(tmp_path / "model.fb")
    np.testing.assert_array_equal(fb.load(tmp_path / "model.fb").predict(table), expected)
    np.testing.assert_array_equal(model.predict(table.to_dict("records")[500]), expected[500])

    explanation = fb.shap_values(model, table)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, expected)
    assert np.abs(explanation.values).mean(axis=0).argmax() == 0

    streamed = fb.Dataset.from_batches(lambda: cut({"X": table[:400], "y": y[:400]}, [30, 250]), page_bytes=1024)
    assert fingerprint(clone(model).fit(streamed)) == fingerprint(model)

    if kind in ("text", "coordinates", "projections"):
        with pytest.raises(ValueError, match=f"column '{table.columns[0]}'"):
            fb.to_onnx(model)
        return
    np.testing.assert_array_equal(run_c(model, table, tmp_path)[0, :, 0], expected)
    np.testing.assert_allclose(run_onnx(model, table, ml_opset=3)[-1], expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(run_onnx(model, table)[-1], expected)


def test_the_automatic_mode_derives_nothing_if_told_so():
    model = fb.FastBoostRegressor(derive_features=False, effort="fast", learning_rate=0.5).fit(X, Y)
    assert {each.kind for each in model_data(model).derived} <= {"novelty"} and model.feature_importances_[2] > 0.05
