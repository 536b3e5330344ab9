"""Each link's four forms agree: NumPy, its inverse, C and ONNX."""

import pickle

import numpy as np
import pytest
from helpers import numbers, regressor, run_c, run_onnx
from scipy import special

import fastboost as fb
from fastboost.links import LINKS
from fastboost.model.model import model_data
from fastboost.model.model_data import ModelData

X, Y = numbers(40)
TWINS = {
    **dict.fromkeys(["identity", "cox", "aft"], lambda raw: raw),
    **dict.fromkeys(["sigmoid", "logistic", "labels"], special.expit),
    "sorted": lambda raw: np.array([sorted(row) for row in raw.T]).T,
    "exp": np.exp,
    "gaussian": lambda raw: [raw[0], np.exp(raw[1])],
    "softmax": lambda raw: special.softmax(raw, axis=0),
    "ordinal": lambda raw: np.diff(special.expit(np.array([[-np.inf], [-1], [1], [np.inf]]) - raw), axis=0),
    "softplus": lambda raw: np.log1p(np.exp(raw)),
    "stacked": lambda raw: raw[0] + np.cumsum([0 * raw[0], *(np.log1p(np.exp(raw[1:])) + 1e-6)], axis=0),
    "square": lambda raw: np.sign(raw) * raw**2,
    "step": lambda raw: np.where(raw > 0, 1, 0),
}


def model_with(link):
    n_outputs = link.n_outputs or 3
    data = model_data(regressor(5, learning_rate=0.5).fit(X, np.column_stack([Y, -Y, X[:, 0]])[:, :n_outputs]))
    n_classes = next(count for count in (0, 2, 3) if link.allows_classes(count, n_outputs))
    return fb.Model(ModelData(data.schema, data.forest, link, np.arange(n_classes) if n_classes else None))


@pytest.mark.parametrize("name", LINKS)
def test_the_function_matches_its_twin_and_the_inverse_undoes_it(name):
    link = LINKS[name]
    raw = np.random.default_rng(0).normal(size=(link.n_outputs or 3, 50)) * 3
    values = link.transform(raw)
    np.testing.assert_allclose(values, TWINS[name](raw), rtol=1e-11)
    np.testing.assert_allclose(link.transform(link.inverse(values)), values, rtol=1e-9, atol=2e-6)
    assert pickle.loads(pickle.dumps(link)) == link and sum(other == link for other in LINKS.values()) == 1


@pytest.mark.parametrize("name", LINKS)
def test_both_exports_and_a_saved_file_apply_the_same_function(name, tmp_path):
    model = pickle.loads(pickle.dumps(model_with(LINKS[name])))
    raw = model.predict_raw(X).reshape(len(X), -1)
    np.testing.assert_allclose(run_c(model, X, tmp_path)[1].T, TWINS[name](raw.T), rtol=1e-12)
    outputs = run_onnx(model, X)
    np.testing.assert_allclose(outputs[0], model.predict(X), rtol=1e-9)
    if model.classes is not None:
        np.testing.assert_allclose(outputs[1], model.predict_proba(X), rtol=1e-9)


def test_a_value_outside_the_range_has_no_finite_inverse():
    assert not np.isfinite(LINKS["exp"].inverse(np.array([0, -1, np.inf]))).any()
    assert not np.isfinite(LINKS["sigmoid"].inverse(np.array([0.0, 1, 2]))).any()
