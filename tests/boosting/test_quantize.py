"""Integer gradients must cost no accuracy. Exact search always has wide words, so it is the reference."""

import numpy as np
import pytest
from helpers import classifier, memoriser, numbers, regressor


@pytest.mark.parametrize("factor", [1e-6, 1e20, 1e-60, 1e60])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_a_scaled_target_gives_the_same_fit(factor, loss):
    X, y = numbers()
    plain, scaled = regressor(loss=loss).fit(X, y), regressor(loss=loss).fit(X, y * factor)
    np.testing.assert_allclose(scaled.predict(X) / factor, plain.predict(X), atol=1e-6)


def test_a_shifted_target_gives_the_same_fit():
    X, y = numbers()
    np.testing.assert_allclose(
        regressor().fit(X, y + 1e9).predict(X) - 1e9, regressor().fit(X, y).predict(X), atol=1e-5
    )


@pytest.mark.parametrize("value", [0.0, 0.1, -7e30])
def test_a_constant_target_is_predicted(value):
    X, _ = numbers()
    np.testing.assert_allclose(regressor().fit(X, np.full(len(X), value)).predict(X), value, rtol=1e-14)


def test_a_wild_outlier_does_not_hide_the_other_rows():
    X = np.arange(200.0)[:, None]
    y = np.append(X[:-1, 0] % 7, 1e12)
    np.testing.assert_allclose(memoriser().fit(X, y).predict(X), y, atol=1e-3)


def test_weights_over_twelve_orders_of_magnitude():
    X, y = np.arange(100.0)[:, None], np.sin(np.arange(100))
    model = memoriser(min_child_weight=0, n_estimators=6).fit(X, y, np.logspace(-6, 6, 100))
    np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


def test_a_class_and_a_feature_value_of_one_in_100_000():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    X[:, 1] = np.arange(300_000) % 100_000 == 7
    model = classifier(30, learning_rate=0.5, max_depth=2, min_child_weight=0, reg_lambda=0.01).fit(X, X[:, 1])
    np.testing.assert_array_equal(model.predict(X), X[:, 1])


@pytest.mark.parametrize(
    "options", [{}, {"max_bins": 10}, {"tree_method": "exact"}, {"loss": "quantile"}, {"min_samples_leaf": 5}]
)
def test_whole_weights_act_as_repeated_and_dropped_rows(options):
    X, y = numbers(400, missing=0.1)
    weights = np.random.default_rng(1).integers(4, size=400)
    weighted = regressor(**options).fit(X, y, weights)
    repeated = regressor(**options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-12)
