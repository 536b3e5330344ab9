"""Estimators that release 43e65b3 pickled, each beside its predictions for the first 20 rows."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from golden.fits import GRADES, N_ROWS, TABLE, TABLE_Y, X
from sklearn.base import clone

import fastboost as fb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

ARGUMENTS = {
    "regressor": {"X": TABLE, "y": np.abs(TABLE_Y)},
    "quantiles": {"X": X, "y": TABLE_Y},
    "classifier": {"X": TABLE, "y": np.array(["a", "b", "c", "d"])[GRADES]},
    "ranker": {"X": X, "y": GRADES, "qid": np.arange(N_ROWS) // 15},
    "linear": {"X": np.nan_to_num(X), "y": TABLE_Y},
}


def load(name):
    return pickle.loads(Path(__file__).with_name("pickles").joinpath(f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_old_estimator_predicts_prints_and_refits(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (estimator, expected), arguments = load(name), ARGUMENTS[name]
    check = np.testing.assert_allclose if name == "linear" else np.testing.assert_array_equal  # it uses BLAS
    check(estimator.predict(arguments["X"])[:20], expected)
    assert repr(estimator).startswith(type(estimator).__name__) and "<" in estimator._repr_html_()
    assert set(estimator.get_params()) == set(type(estimator)().get_params())
    refitted = clone(estimator).fit(**arguments).predict(arguments["X"])
    np.testing.assert_array_equal(estimator.fit(**arguments).predict(arguments["X"]), refitted)


def test_an_old_estimator_keeps_its_loss_its_checkpoint_and_its_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator, _ = load("regressor")
    assert "Tweedie(power=1.3)" in repr(estimator) and "tweedie" in estimator.describe()
    assert estimator.set_params(n_estimators=6).fit(**ARGUMENTS["regressor"]).n_estimators_ == 6  # a warm start
    assert len(fb.load("checkpoint.fb").apply(TABLE)[0]) == 6
    assert "validation log_loss" in load("classifier")[0].describe()
