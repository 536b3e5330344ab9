import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import classifier, numbers, regressor, thirds

import fastboost as fb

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


@pytest.mark.parametrize("y", [np.array([b"no", b"yes"] * 2), pd.cut(np.arange(4), 2)])
def test_labels_that_could_not_be_returned_are_refused(y):
    with pytest.raises(ValueError, match="convert them to text"):
        classifier().fit(np.eye(4), y)


def test_rows_of_no_weight_are_in_no_pair():
    (X, y), queries, kept = numbers(), np.arange(500) // 10, np.arange(500) % 3 > 0
    ranker, grades = fb.FastBoostRanker(n_estimators=30, early_stopping_rounds=3), thirds(y)
    expected = ranker.fit(X[kept], grades[kept], qid=queries[kept]).predict(X)
    np.testing.assert_array_equal(ranker.fit(X, grades, kept * 1, qid=queries).predict(X), expected)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_rates_in_small_units_are_learned(loss):
    X = numbers()[0]
    y = np.exp(X[:, 0] / 2) * 1e-9
    assert fb.FastBoostRegressor(effort="fast", loss=loss).fit(X, y).score(X, y) > 0.95
    assert regressor(60, loss=loss).fit(X, y).score(X, y) > 0.95


def test_light_weights_are_not_under_min_child_weight():
    X, y = numbers()
    assert classifier(reg_lambda=0).fit(X, y > 0, np.full(500, 1e-6)).score(X, y > 0) > 0.9


@pytest.mark.parametrize("place", range(12))
def test_the_only_event_is_never_held_out(place):
    X = numbers(12)[0]
    assert np.all(fb.FastBoostRegressor(loss="poisson", effort="fast").fit(X, np.eye(12)[place]).predict(X) > 0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_named_targets_that_have_moved_are_refused(frame, tmp_path):
    y = frame({"price": Y, "demand": -Y})
    swapped, renamed = y[["demand", "price"]], frame({"PRICE": Y, "demand": -Y})
    regressor(2).fit(X, y).save(path := tmp_path / "old.fb")
    regressor(3).fit(X, y.to_numpy(), init_model=path).save(path)  # an array keeps the names
    for fit in (
        lambda later: regressor(2).fit(X, y, eval_set=[(X, later)]),
        lambda later: regressor(2).fit(fb.Dataset.from_batches(lambda: [(X, y), (X, later)])),
        lambda later: regressor(4).fit(X, later, init_model=path),
        lambda later: fb.FastBoostRegressor().fit(X, later, init_model=path),
    ):
        fit(renamed)
        with pytest.raises(ValueError, match=r"'demand' in another place.* as \['price', 'demand'\]"):
            fit(swapped)


def test_a_series_with_a_row_called_columns_is_no_frame():
    y = pd.Series(Y, index=["columns", *map(str, range(1, len(Y)))])
    np.testing.assert_array_equal(regressor(2).fit(X, y).predict(X), regressor(2).fit(X, Y).predict(X))
