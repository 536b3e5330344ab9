"""Integer gradients must cost no accuracy. Exact search always has wide words, so it is the reference."""

import numpy as np
import pytest
from helpers import classifier, fingerprint, forest_of, memoriser, numbers, regressor, thirds
from scipy import special

import fastboost as fb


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


def test_a_probability_keeps_falling_among_ten_million_rows():
    X, y = (np.arange(1000.0) % 2)[:, None], np.arange(1000) % 4 == 1
    assert classifier(200).fit(X, y, np.full(1000, 10_000)).predict_proba([[0]])[0, 1] < 1e-5


def test_the_gradient_of_a_row_without_weight_is_never_read():
    class Spoiled(fb.Loss):
        def gradients(self, y, raw):
            return np.where(y == 99, np.nan, raw - y), 1.0

    X, y = numbers()
    y[0] = 99
    fits = [regressor(loss=loss).fit(X, y, 1.0 * (y != 99)).predict(X) for loss in (Spoiled(), "squared_error")]
    np.testing.assert_allclose(*fits, atol=1e-3)


def test_a_class_and_a_feature_value_of_one_in_100_000():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    X[:, 1] = np.arange(300_000) % 100_000 == 7
    model = classifier(30, learning_rate=0.5, max_depth=2, min_child_weight=0, reg_lambda=0.01).fit(X, X[:, 1])
    np.testing.assert_array_equal(model.predict(X), X[:, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_bins": 10},
        {"tree_method": "grid"},
        {"tree_method": "exact"},
        {"loss": "quantile"},
        {"min_samples_leaf": 5},
    ],
)
def test_whole_weights_act_as_repeated_and_dropped_rows(options):
    X, y = numbers(400, missing=0.1)
    weights = np.random.default_rng(1).integers(4, size=400)
    weighted = regressor(**options).fit(X, y, weights)
    repeated = regressor(**options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-12)


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
@pytest.mark.parametrize("spread", [1, 12], ids=["mild", "saturated"])
def test_the_leaves_of_a_large_table_take_newton_steps(policy, spread):
    """Most come from the sums of rounded words, and those of tiny Hessians from another pass."""
    X, y = numbers(30_000, missing=0.1)
    offset, labels = np.where(X[:, 0] > 1.8, spread, 0.0), (y > 0) | (X[:, 0] > 1.8)
    options = {"learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0, "max_depth": 4, "grow_policy": policy}
    model = classifier(1, **options).fit(X, labels, offset=offset)
    leaves, start = model.apply(X)[:, 0], forest_of(model).baseline[0]
    p = special.expit(start + offset)
    steps = np.bincount(leaves, labels - p)[leaves] / np.bincount(leaves, p * (1 - p))[leaves]
    np.testing.assert_allclose(model.predict_raw(X, offset=0) - start, steps.clip(-20, 20), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"subsample": 0.6}, {"vector_leaves": True}], ids=str)
def test_a_guessed_scale_changes_nothing(options):
    """A fit that goes on has no earlier scale to guess from. The gradients halve several times."""
    X, _ = numbers(12_000)
    y, options = thirds(X[:, 0] + X[:, 1]), options | {"learning_rate": 0.7}
    model = classifier(1, **options).fit(X, y)
    for n_rounds in range(2, 9):
        model = classifier(n_rounds, **options).fit(X, y, init_model=model)
    assert fingerprint(model) == fingerprint(classifier(8, **options).fit(X, y))


@pytest.mark.parametrize("tail", [1, 5], ids=["even", "heavy"])
def test_counts_that_share_a_word_are_those_of_their_own_word(tail):
    """Weights of 1 are stored as counts. Without them, rows are counted in the gradients' word while that has room."""
    X, y = numbers(120_000, 9)
    y = np.abs(y) * np.where(np.arange(len(y)) // 1000 == 50, 10**tail / 100, 1)
    weights = np.append(np.ones(len(y) - 1), 0)
    model = regressor(3, loss="poisson", min_samples_leaf=700, max_depth=9)
    implied = fingerprint(model.fit(X[:-1], y[:-1]))
    assert min(np.unique(leaves, return_counts=True)[1].min() for leaves in model.apply(X[:-1]).T) in range(700, 720)
    assert fingerprint(model.fit(X, y, weights)) == implied
