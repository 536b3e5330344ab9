"""The kernels of the smooth members, against NumPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from fastboost._kernels import adam, layers, ridge
from fastboost._kernels import gradients as kernels
from fastboost.model.terms import IS_MISSING, IS_NUMBER, Activation, Inputs, Network

Formula = kernels.Formula


def gated(x):
    return x * (1 + x / np.sqrt(1 + x * x)) / 2


@given(st.integers(0, 11), st.integers(1, 20), st.integers(1, 90))
def test_a_layer_adds_its_terms_in_order(n_rows, n_inputs, n_units):
    random = np.random.default_rng(n_units)
    inputs, weights = random.normal(size=(n_rows, n_inputs)), random.normal(size=(1 + n_inputs, n_units))
    expected = np.tile(weights[0], (n_rows, 1))
    for index in range(n_inputs):
        expected += inputs[:, [index]] * weights[1 + index]
    np.testing.assert_array_equal(layers.weighted_sums(inputs, weights), expected)


def test_activations():
    x = np.linspace(-40, 40, 4001) * 1.001
    np.testing.assert_array_equal(layers.activate(x, Activation.GATED), gated(x))
    np.testing.assert_allclose(layers.activate(x, Activation.COSINE), np.cos(2 * np.pi * x), atol=1e-9)
    assert np.all(np.abs(layers.activate([1e17, -3e15, 1e300], Activation.COSINE)) < 1 + 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_network_against_numpy(dtype):
    random = np.random.default_rng(0)
    X = np.asfortranarray(random.choice([0, 1, 2.5, -7, np.nan, np.inf], (77, 2)).astype(dtype))
    rules = np.array([[IS_NUMBER, 1, 0.5, -3, 3, 0.1], [IS_MISSING, 0.2, 1, -1, 1, 0], [1, 0.3, 1, -1, 1, 0]])
    first, last = random.normal(size=(4, 19)), random.normal(size=(20, 3))
    network = Network(Inputs(np.array([1, 1, 0]), rules), (first, last), (Activation.GATED, Activation.LINEAR))
    z = np.nan_to_num((X[:, 1].astype(float) - 1) * 0.5).clip(-3, 3)
    inputs = np.column_stack([z / np.sqrt(1 + 0.1 * z * z), np.isnan(X[:, 1]) - 0.2, (X[:, 0] == 1) - 0.3])
    network.add_scores(X, scores := np.ones((3, 77)), 2)
    np.testing.assert_allclose(scores.T, 1 + gated(inputs @ first[1:] + first[0]) @ last[1:] + last[0], atol=1e-12)


@pytest.mark.parametrize("size", [1, 7, 8, 37])
def test_ridge_is_exact_for_squared_error_at_each_penalty(size):
    random = np.random.default_rng(size)
    design, y, weights = random.normal(size=(300, size)), random.normal(size=300), random.uniform(0, 2, 300)
    solver = ridge.RidgeSolver(design, weights, np.zeros((1, 300)), [(Formula.SQUARED, 0, y, 1)])
    for penalty in (100, 1e-3):
        expected = Ridge(penalty, fit_intercept=False).fit(design, y, weights).coef_
        np.testing.assert_allclose(solver.solve(np.full(size, penalty * 1.0), 1, np.inf)[0], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("formula", "n_outputs", "oracle"),
    [
        (Formula.LOGISTIC, 1, LogisticRegression(C=0.5, fit_intercept=False, tol=1e-9)),
        (Formula.SOFTMAX, 3, LogisticRegression(C=0.5, fit_intercept=False, tol=1e-9)),
        (Formula.POISSON, 1, PoissonRegressor(alpha=2 / 400, fit_intercept=False, tol=1e-9)),
    ],
)
def test_ridge_under_other_losses(formula, n_outputs, oracle):
    random = np.random.default_rng(0)
    design = random.normal(size=(400, 9))
    y = (design[:, : max(n_outputs, 2)] + random.gumbel(size=(400, max(n_outputs, 2)))).argmax(axis=1) * 1.0
    solver = ridge.RidgeSolver(design, np.ones(400), np.zeros((n_outputs, 400)), [(formula, 1.5, y, n_outputs)])
    np.testing.assert_allclose(
        solver.solve(np.full(9, 2.0), 30, 4), np.atleast_2d(oracle.fit(design, y).coef_), atol=0.02
    )


def start_training(n_threads, widths=(21, 40, 17, 3)):
    random = np.random.default_rng(0)
    inputs, y = (
        random.normal(size=(adam.BATCH, widths[0])).astype(np.float32),
        random.integers(3, size=adam.BATCH) * 1.0,
    )
    weights = [random.normal(0, 0.3, (1 + a, b)).astype(np.float32) for a, b in zip(widths, widths[1:], strict=False)]
    scales, row_weights = random.uniform(0.5, 1.5, widths[0]).astype(np.float32), random.uniform(0, 2, adam.BATCH)
    arguments = np.zeros((3, adam.BATCH)), [(Formula.SOFTMAX, 1, y, 3)], np.ones(3), np.ones(3)
    trainer = adam.NetworkTrainer(weights, scales, inputs, row_weights, *arguments, 5, n_threads)
    return trainer, [*weights, scales], (inputs, y.astype(int), row_weights)


def gradients_of(values, inputs, y, row_weights):
    *weights, scales = values
    units, slopes = [inputs * scales], []
    for each in weights[:-1]:
        sums = units[-1] @ each[1:] + each[0]
        units.append(gated(sums))
        slopes.append((gated(sums + 1e-6) - gated(sums - 1e-6)) / 2e-6)
    errors = (softmax(units[-1] @ weights[-1][1:] + weights[-1][0], axis=1) - np.eye(3)[y]) * row_weights[:, None]
    found = []
    for each, below, slope in zip(weights[::-1], units[::-1], [*slopes[::-1], inputs], strict=True):
        found.insert(0, np.vstack([errors.sum(axis=0), below.T @ errors]))
        errors = errors @ each[1:].T * slope
    return [*found, errors.sum(axis=0)]


def test_training_follows_adamw():
    trainer, trained, rows = start_training(1)  # a batch is all the rows, so their order does not matter
    values = [each.astype(float) for each in trained]
    means, squares = ([np.zeros_like(each) for each in values] for _ in range(2))
    for step in range(1, 6):
        for value, mean, square, gradient in zip(values, means, squares, gradients_of(values, *rows), strict=True):
            mean[:], square[:] = 0.9 * mean + 0.1 * gradient, 0.95 * square + 0.05 * gradient**2
            rate = 0.1 / np.sqrt(len(value) - 1 if value.ndim == 2 else 1) * np.sqrt(1 - 0.95**step) / (1 - 0.9**step)
            value[:] = value * (1 - 0.1 * 0.2) - rate * mean / (np.sqrt(square) + 1e-6)
    trainer.run(np.full(5, 0.1), np.zeros(5), 0.2)
    for found, expected in zip(trained, values, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_training_depends_on_dropout_but_not_on_threads_or_strides():
    results = []
    for n_threads, strides, dropout in ((1, [12], 0.2), (3, [5, 7], 0.2), (1, [12], 0.0)):
        trainer, trained, _ = start_training(n_threads, (50, 96, 96, 3))
        for count in strides:
            trainer.run(np.full(count, 0.1), np.full(count, dropout), 0.02)
        results.append(b"".join(each.tobytes() for each in trained))
    assert results[0] == results[1] != results[2]
