"""Estimators that a release pickled open whole, and can be fitted again."""

import gzip
import pickle

import numpy as np
import pytest
from golden.frozen import settled
from golden.release import FITS, FOLDER, answers
from sklearn.base import clone

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load(release):
    return pickle.loads(gzip.decompress((FOLDER / f"release-{release}.pickle.gz").read_bytes()))


each_estimator = pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release in ("0.2.0", "0.3.0", "0.3.0-members", "0.4.0") for name in load(release)],
)


@pytest.fixture(params=["0.2.0", "0.3.0", "0.4.0"])
def sample(request):
    return load(request.param)


@each_estimator
def test_an_estimator_answers_as_it_did(release, name):
    estimator, exact, close = load(release)[name]
    found_exact, found_close = answers(estimator, FITS[name][1]["X"])
    np.testing.assert_equal({what: found_exact[what] for what in exact}, exact)
    for what, expected in close.items():
        pair = (settled(estimator, what, each) for each in (found_close[what], expected))
        np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12, err_msg=what)


@pytest.mark.slow
@each_estimator
def test_an_estimator_prints_and_refits_like_a_new_one(release, name):
    (estimator, _, _), (new, arguments) = load(release)[name], FITS[name]
    assert repr(estimator) == repr(new)
    refitted, expected = (clone(each).fit(**arguments).predict_raw(arguments["X"]) for each in (estimator, new))
    np.testing.assert_array_equal(refitted, expected)


def test_the_sample_has_a_blend_and_a_text_model(sample):
    assert len(sample["blend"][0].settings_) > 1
    assert "telling words" in sample["text"][0].describe()


def test_the_sample_has_each_kind_of_member():
    fitted = {name: estimator for name, (estimator, _, _) in load("0.3.0-members").items()}
    assert any(member["method"].startswith("network") for member in fitted["network"].members_)
    assert "trend" in [member["learner"] for member in fitted["trend"].members_]
    assert fitted["update"].members_[0]["learner"] == "earlier" and fitted["update"].n_estimators_ > 4
    assert fitted["threshold"].threshold_ != 0.5
    assert "vector" in fitted["vectors"].describe()


def test_a_warm_start_goes_on_from_the_old_trees(sample):
    (estimator, _, _), (new, arguments) = sample["plain"], FITS["plain"]
    continued, whole = (each.set_params(n_estimators=7).fit(**arguments) for each in (estimator, clone(new)))
    np.testing.assert_array_equal(continued.predict(arguments["X"]), whole.predict(arguments["X"]))
