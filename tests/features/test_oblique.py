"""Directions and arithmetic."""

import numpy as np
import pytest
from helpers import classifier, numbers
from scipy import sparse

import fastboost as fb
from fastboost._kernels import linear
from fastboost.model.model import model_data

X = numbers(2500, 8)[0]
QUICK = {"learning_rate": 0.3}


def kinds(model):
    return {each.kind for each in model_data(model).derived}


@pytest.mark.parametrize(("n_rows", "size"), [(0, 3), (1, 1), (5, 9), (129, 8), (300, 37)])
def test_the_kernels_agree_with_numpy(n_rows, size):
    random = np.random.default_rng(size)
    rows, weights, goals = random.normal(size=(n_rows, size)), random.random(n_rows), random.normal(size=(3, size))
    square = rows.T * weights @ rows
    np.testing.assert_allclose(linear.gram(rows, weights), square)
    np.testing.assert_allclose(linear.multiply(rows.T * weights, rows), square)
    square += np.eye(size)
    np.testing.assert_allclose(linear.solve(square, goals), np.linalg.solve(square, goals.T).T)


def test_an_oblique_boundary_is_found_and_noise_gets_no_credit():
    y = X[:, :6].sum(axis=1) > 0
    model = fb.FastBoostClassifier(**QUICK).fit(X[:1500], y[:1500])
    assert (
        model.score(X[1500:], y[1500:])
        > 0.97
        > 0.95
        > classifier(150).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
    )
    credit = np.abs(fb.shap_values(model, X[:300]).values).mean(axis=0)
    assert credit[6:].max() < 0.15 * credit[:6].min() and model.feature_importances_[6:].sum() < 0.02


def test_a_ratio_is_found():
    trees = QUICK | {"learners": ["trees"]}
    table = np.exp(X)
    model = fb.FastBoostRegressor(**trees).fit(table, np.sin(3 * (X[:, 0] - X[:, 1])))
    plain = fb.FastBoostRegressor(**trees, derive_features=False).fit(table, np.sin(3 * (X[:, 0] - X[:, 1])))
    assert "ratio(x0, x1)" in model_data(model).feature_names
    assert model.validation_score_ < 0.7 * plain.validation_score_


def test_gaps_infinities_and_sparse_rows_are_handled():
    table, y = X[:800].copy(), X[:800, :3].sum(axis=1)
    table[::7, 0], table[::50, 1], table[::9, 2], table[:, 7] = np.nan, np.inf, 0, np.nan
    model = fb.FastBoostRegressor(**QUICK).fit(table, y)
    assert "directions" in kinds(model) and model.score(table, y) > 0.9
    np.testing.assert_array_equal(model.predict(sparse.csr_array(table)), model.predict(table))
    np.testing.assert_array_equal(model.predict(table[:1]), model.predict(table)[:1])


def test_constraints_bind_them():
    y = X[:800, :4].sum(axis=1) + 3 * X[:800, 2] * X[:800, 3]
    monotone = fb.FastBoostRegressor(**QUICK, monotone_constraints={0: 1}).fit(X[:800], y)
    assert kinds(monotone) and all(0 not in each.columns for each in model_data(monotone).derived)
    apart = fb.FastBoostRegressor(**QUICK, interaction_constraints=[[0, 1], [2, 3]]).fit(X[:800], y)
    assert kinds(apart) and {each.columns for each in model_data(apart).derived} <= {(0, 1), (2, 3)}
