"""Quantiles and spreads that mean what they say."""

import numpy as np
import pytest
from helpers import numbers, regressor
from scipy import stats
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

import fastboost as fb


def uneven(n_rows, seed):
    X = numbers(n_rows, 8, seed)[0]
    spread = 0.3 + (X[:, 1] > 0)
    return X, 3 * X[:, 0] + X[:, 2] ** 2 + spread * np.random.default_rng(seed + 9).normal(size=n_rows), spread


(X, Y, _), (FRESH, TRUTH, SPREAD) = uneven(1500, 0), uneven(5000, 1)


@pytest.mark.parametrize("levels", [[0.05, 0.1, 0.95], [0.9]])
def test_quantiles_cover_what_they_say(levels):
    model = fb.FastBoostRegressor(loss="quantile", quantile=levels, effort="fast").fit(X, Y)
    predicted, held = model.predict(FRESH).reshape(len(FRESH), -1), model.validation_predictions_.reshape(len(X), -1)
    np.testing.assert_allclose((TRUTH[:, None] <= predicted).mean(axis=0), levels, atol=0.03)
    is_held = ~np.isnan(held[:, 0])
    np.testing.assert_allclose((Y[:, None] <= held)[is_held].mean(axis=0), levels, atol=0.004)
    assert np.all(np.diff(predicted) >= 0)


def test_several_quantiles_have_a_score():
    model = regressor(loss="quantile", quantile=[0.2, 0.7]).fit(X, Y)
    each = [d2_pinball_score(Y, model.predict(X)[:, place], alpha=level) for place, level in enumerate([0.2, 0.7])]
    assert model.score(X, Y) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_gaussians_spread_is_learned_and_calibrated(unit):
    model = fb.FastBoostRegressor(loss="gaussian", effort="fast").fit(X, Y * unit)
    mean, spread = np.array(model.predict(FRESH, return_std=True)) / unit
    assert 0.85 < np.std((TRUTH - mean) / spread) < 1.15 and np.corrcoef(spread, SPREAD)[0, 1] > 0.5
    np.testing.assert_array_equal(model.predict(FRESH) / unit, mean)


def test_a_plain_gaussian_has_the_mean_of_squared_error_and_reports_its_likelihood():
    model = regressor(loss="gaussian", eval_metric=["gaussian", "rmse"]).fit(X, Y, offset=X[:, 3])
    mean, spread = model.predict(X, offset=X[:, 3], return_std=True)
    np.testing.assert_allclose(mean, regressor().fit(X, Y, offset=X[:, 3]).predict(X, offset=X[:, 3]), atol=1e-6)
    np.testing.assert_array_equal(spread, model.predict(X, offset=0, return_std=True)[1])
    assert model.history_["train"]["gaussian"][-1] == pytest.approx(-stats.norm.logpdf(Y, mean, spread).mean())
    assert model.history_["train"]["rmse"][-1] == pytest.approx(np.sqrt(np.mean((Y - mean) ** 2)))


def test_a_constant_target_has_no_spread_and_another_loss_has_none_to_return():
    mean, spread = fb.FastBoostRegressor(loss="gaussian").fit(X[:50], np.full(50, 3)).predict(X[:2], return_std=True)
    assert mean == pytest.approx(3) and spread.max() < 1e-9
    with pytest.raises(ValueError, match="gaussian"):
        regressor().fit(X, Y).predict(X, return_std=True)


@pytest.mark.parametrize("options", [{"effort": "fast"}, {"n_estimators": 150, "max_depth": 2}])
def test_a_monotone_constraint_binds_the_mean_and_not_the_spread(options):
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    model = fb.FastBoostRegressor(loss="gaussian", monotone_constraints=[1], **options)
    model.fit(x[:, None], x + noise * np.exp(-x / 2))
    mean, spread = model.predict(np.linspace(-1.5, 1.5, 99)[:, None], return_std=True)
    assert np.all(np.diff(mean) >= 0)
    np.testing.assert_allclose(spread[[0, -1]], np.exp([0.75, -0.75]), rtol=0.3)


@pytest.mark.parametrize("options", [{"effort": "fast"}, {"n_estimators": 100}], ids=["auto", "plain"])
def test_a_low_quantile_of_a_target_that_is_mostly_zero_beats_a_constant(options):
    random = np.random.default_rng(0)
    table = random.normal(size=(16_000, 6))
    y = np.exp(2 + 0.5 * table[:, 1] + 0.3 * random.normal(size=16_000)) * (
        random.logistic(size=16_000) < 4 * table[:, 0] - 3
    )
    model = fb.FastBoostRegressor(loss="quantile", quantile=0.1, **options).fit(table[:8000], y[:8000])
    assert mean_pinball_loss(y[8000:], model.predict(table[8000:]), alpha=0.1) < 0.92 * 0.1 * y[8000:].mean()
