"""Updating the models of releases that did not save a loss's parameters."""

import pickle
from functools import partial

import pytest
from golden.test_frozen import FROZEN
from golden.test_pickles import ARGUMENTS, load
from helpers import fits_of_every_kind

import fastboost as fb
from fastboost.model.model import model_data

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore::fastboost.FastBoostWarning"
)
FITS = fits_of_every_kind(300)


def sample(version, name):
    """A model of that format, a function that makes an automatic estimator of its kind, and the arguments to fit."""
    if version == 1:
        estimator, arguments = load(name)[0], ARGUMENTS[name]
        model = estimator.model_
    else:
        model, (estimator, arguments) = FROZEN["format2"]["models"][name][0], FITS[name]
    return model, partial(type(estimator), learning_rate=0.5), arguments


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize(
    ("version", "name", "asked", "given", "field", "expected"),
    [
        (1, "regressor", "loss=.*Tweedie", {"loss": fb.losses.Tweedie(1.3)}, "loss_parameters", {"power": 1.3}),
        (1, "quantiles", "quantile=", {"loss": "quantile", "quantile": [0.1, 0.9]}, "quantiles", [0.1, 0.9]),
        (1, "quantiles", "quantile=", {"loss": fb.losses.Quantile([0.1, 0.9])}, "quantiles", [0.1, 0.9]),
        (2, "huber", "loss=.*Huber", {"loss": fb.losses.Huber(2.0)}, "loss_parameters", {"delta": 2.0}),
        (2, "aft", "loss=", {"loss": fb.losses.AcceleratedFailureTime(0.3)}, "loss_parameters", {"scale": 0.3}),
    ],
)
def test_an_update_asks_for_unknown_parameters(version, name, asked, given, field, expected, is_saved_again):
    model, make, arguments = sample(version, name)
    model = pickle.loads(pickle.dumps(model)) if is_saved_again else model
    with pytest.raises(ValueError, match=asked):
        make().fit(**arguments, init_model=model)
    updated = make(**given).fit(**arguments, init_model=model)
    assert getattr(model_data(updated).record, field) == expected
    again = make().fit(**arguments, init_model=pickle.loads(pickle.dumps(updated)))
    assert getattr(model_data(again).record, field) == expected


def test_the_name_of_the_quantile_loss_does_not_say_its_levels():
    model, make, arguments = sample(1, "quantiles")
    with pytest.raises(ValueError, match="quantile="):
        make(loss="quantile").fit(**arguments, init_model=model)


@pytest.mark.parametrize(("version", "name"), [(1, "classifier"), (1, "ranker"), (2, "offset"), (2, "quantiles")])
def test_an_update_needs_nothing_if_the_file_says_all(version, name):
    model, make, arguments = sample(version, name)
    before, after = (model_data(each).record for each in (model, make().fit(**arguments, init_model=model)))
    assert (after.loss, after.quantiles, after.members[0].learner) == (before.loss, before.quantiles, "earlier")
