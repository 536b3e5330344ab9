import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import classifier, numbers, regressor, thirds

X, Y = numbers(300)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-5, 100], [3, 7, 900], ["a", "b", "c"], [0.0, 2.0]])
@pytest.mark.parametrize("container", [np.array, list, pd.Series, pl.Series, lambda y: pd.Series(y, dtype="category")])
def test_predict_returns_the_labels(labels, container):
    y = [labels[code % len(labels)] for code in thirds(Y)]
    model = classifier(40, learning_rate=0.5).fit(X, container(y))
    assert model.classes_.tolist() == labels
    assert model.predict(X).tolist() == y
    assert type(model.predict(X).tolist()[0]) is type(labels[0]) or labels == [0.0, 2.0]


def test_bad_targets_are_counted():
    with pytest.raises(ValueError, match="NaN or infinity in 3 of 300 rows"):
        regressor().fit(X, np.append(Y[3:], [np.nan, np.inf, -np.inf]))
    with pytest.raises(ValueError, match="in 2 of 300 rows"):
        classifier().fit(X, ["a", "b"] * 149 + [None, None])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": -np.ones(300)}, "negative"),
        ({"sample_weight": np.zeros(300)}, "all zero"),
        ({"sample_weight": np.full(300, np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": np.ones(7)}, "inconsistent"),
        ({"offset": np.ones((300, 2))}, "offset has 2 columns"),
        ({"y": Y * 1e200}, "rescale"),
        ({"y": ["a"] * 300}, "must hold numbers"),
        ({"eval_set": (X, Y)}, "list of"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        regressor().fit(X, **{"y": Y} | arguments)


@pytest.mark.parametrize(
    ("y", "message"),
    [(np.zeros(20_000), "one class"), (np.arange(20_000), "limit"), (np.arange(20_000) / 3, "continuous")],
)
def test_what_is_no_classification_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        classifier().fit(np.zeros((20_000, 1)), y)
