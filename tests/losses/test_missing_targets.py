"""NaN among several targets or labels means unknown."""

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, numbers, regressor
from sklearn import metrics

import fastboost as fb

X, Y = numbers(800)
X = X.round(1)  # so that a subset of the rows has the same cuts
KNOWN = np.random.default_rng(1).random((800, 2)) < [[0.4, 0.7]]
AMOUNTS, LABELS = np.exp(np.column_stack([Y, X[:, 0]]) / 3), np.column_stack([Y > 0.5, X[:, 0] + Y > 0]) * 1.0


class Squared(fb.Loss):
    def gradients(self, y, raw):
        return raw - y, 1.0

    def loss(self, y, raw):
        return (raw - y) ** 2


@pytest.mark.parametrize(
    "loss", ["squared_error", "poisson", "gamma", "huber", "quantile", Squared(), "log_loss"], ids=str
)
def test_each_target_is_learned_as_from_its_known_rows_alone(loss):
    estimator, y = (classifier, LABELS) if loss == "log_loss" else (regressor, AMOUNTS)
    options = {"loss": loss, "max_depth": 2, "min_child_weight": 5}
    together = estimator(**options).fit(X, np.where(KNOWN, y, np.nan)).predict_raw(X)
    for output, known in enumerate(KNOWN.T):
        alone = estimator(**options).fit(X, y[:, output], sample_weight=known).predict_raw(X)
        np.testing.assert_allclose(together[known, output], alone[known], atol=1e-6)


def test_gaps_count_in_no_metric():
    y = np.where(KNOWN, LABELS, np.nan)
    model = classifier(eval_metric=["log_loss", "auc", "accuracy"]).fit(X, y, eval_set=[(X, y)])
    found, chances = {name: values[-1] for name, values in model.history_["eval_0"].items()}, model.predict_proba(X)
    for name, metric in (("log_loss", metrics.log_loss), ("auc", metrics.roc_auc_score)):
        expected = np.mean([metric(y[known, k], chances[known, k]) for k, known in enumerate(KNOWN.T)])
        assert found[name] == pytest.approx(expected)
    is_right = ((chances > 0.5) == y) | ~KNOWN
    assert found["accuracy"] == pytest.approx(is_right[KNOWN.any(axis=1)].all(axis=1).mean()) == model.score(X, y)

    y = pd.DataFrame(np.where(KNOWN, AMOUNTS, np.nan)).astype("Float64")
    model = regressor().fit(X, y)
    errors = (y - model.predict(X)).astype(float)
    assert fb.report(model, X, y).metrics["mae"] == pytest.approx(errors.abs().mean().mean())
    assert model.score(X, y) == pytest.approx(1 - ((errors**2).mean() / y.var(ddof=0)).mean())


@pytest.mark.parametrize("loss", ["squared_error", "tweedie", "quantile"])
def test_the_automatic_mode_with_a_target_that_is_seldom_known(loss):
    y = np.column_stack([AMOUNTS, np.where(np.arange(800) == 5, 1000.0, np.nan)])
    y[:, :2][~KNOWN] = np.nan
    predicted = fb.FastBoostRegressor(loss=loss, effort="fast").fit(X, y).predict(X)
    assert metrics.r2_score(AMOUNTS[:, 1], predicted[:, 1]) > 0.8
    np.testing.assert_allclose(predicted[:, 2], 1000, rtol=0.05)


def test_refusals():
    with pytest.raises(ValueError, match="NaN"):
        regressor().fit(X, np.where(KNOWN[:, 0], Y, np.nan))
    with pytest.raises(ValueError, match="column 1 of y"):
        regressor().fit(X, np.column_stack([Y, np.nan * Y]))
    with pytest.raises(ValueError, match="NaN in y"):
        classifier(eval_metric="f1_macro").fit(X, np.where(KNOWN, LABELS, np.nan))
