"""Whole fits against other libraries."""

import lightgbm
import numpy as np
import pytest
import xgboost
from helpers import classifier, numbers, regressor, thirds
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance


def test_exact_first_order_fits_reproduce_scikit_learn():
    X, y = numbers(400)
    X = X.astype(np.float32)
    ours = regressor(30, update="gradient", tree_method="exact", reg_lambda=0, max_depth=3).fit(X, y)
    np.testing.assert_allclose(
        ours.predict(X), GradientBoostingRegressor(n_estimators=30).fit(X, y).predict(X), atol=1e-9
    )


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_newton_fits_reproduce_xgboost(method, task):
    X, y = numbers(2000, missing=0.1)
    X = (X * 3).round()
    options = {
        "max_depth": 4,
        "learning_rate": 0.3,
        "reg_lambda": 3,
        "reg_alpha": 0.5,
        "gamma": 0.8,
        "min_child_weight": 5,
    }
    ours, theirs = (regressor, xgboost.XGBRegressor) if task == "regression" else (classifier, xgboost.XGBClassifier)
    y = y if task == "regression" else y > 0
    theirs = theirs(n_estimators=15, base_score=y.mean(), n_jobs=1, **options).fit(X, y)
    ours = ours(15, tree_method=method, **options).fit(X, y)
    np.testing.assert_allclose(ours.predict_raw(X), theirs.predict(X, output_margin=True), atol=2e-5)


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson", "gamma", "tweedie", "binary", "multiclass"])
def test_test_loss_is_on_a_par_with_lightgbm(loss):
    X, y = numbers(8000)
    y += X[:, 0] + X[:, 1]  # a bare product is found sooner or later by luck, which would decide the test
    X[::20, 2] = np.nan
    options = {"n_estimators": 100, "max_depth": 4, "reg_lambda": 1, "n_jobs": 1}
    theirs = {"min_child_samples": 1, "verbose": -1, **options}
    if loss in ("binary", "multiclass"):
        y = y > 0 if loss == "binary" else thirds(y)
        models = classifier(**options), lightgbm.LGBMClassifier(**theirs)
        losses = [log_loss(y[4000:], model.fit(X[:4000], y[:4000]).predict_proba(X[4000:])) for model in models]
    else:
        y, power = np.exp(y / 6), {"poisson": 1, "gamma": 2, "tweedie": 1.5}.get(loss, 0)
        models = (
            regressor(loss=loss, **options),
            lightgbm.LGBMRegressor(objective=loss.replace("squared_error", "l2"), alpha=0.5, **theirs),
        )
        metric = mean_pinball_loss if loss == "quantile" else lambda *pair: mean_tweedie_deviance(*pair, power=power)
        losses = [metric(y[4000:], model.fit(X[:4000], y[:4000]).predict(X[4000:])) for model in models]
    assert losses[0] < 1.04 * losses[1]
