from functools import partial

import numpy as np
import pytest
from helpers import classifier, numbers, regressor, thirds
from sklearn import metrics

import fastboost as fb

X, Y = numbers(600)
WEIGHTS = np.linspace(0.5, 2, 600)


@pytest.mark.parametrize(
    ("options", "name", "oracle"),
    [
        ({}, "rmse", metrics.root_mean_squared_error),
        ({"loss": "poisson"}, "mae", metrics.mean_absolute_error),
        ({"loss": "poisson"}, "poisson", metrics.mean_poisson_deviance),
        ({"loss": "gamma"}, "gamma", metrics.mean_gamma_deviance),
        ({"loss": "tweedie"}, "tweedie", partial(metrics.mean_tweedie_deviance, power=1.5)),
        ({"loss": "quantile", "quantile": 0.2}, "quantile", partial(metrics.mean_pinball_loss, alpha=0.2)),
    ],
)
def test_regression_metrics_follow_each_round(options, name, oracle):
    y = np.exp(Y / 3)
    model = regressor(4, eval_metric=name, **options).fit(
        X[:300], y[:300], eval_set=[fb.Dataset(X, y, sample_weight=WEIGHTS)]
    )
    expected = [oracle(y, predicted, sample_weight=WEIGHTS) for predicted in model.staged_predict(X)]
    np.testing.assert_allclose(model.history_["eval_0"][name], expected)


@pytest.mark.parametrize("y", [Y > 0, thirds(Y)])
def test_classification_metrics(y):
    model = classifier(3, eval_metric=["log_loss", "auc", "accuracy"]).fit(X[:300], y[:300], eval_set=[(X, y)])
    chances = model.predict_proba(X)
    auc = metrics.roc_auc_score(y, chances[:, 1] if y.dtype == bool else chances, multi_class="ovr")
    found = [values[-1] for values in model.history_["eval_0"].values()]
    np.testing.assert_allclose(found, [metrics.log_loss(y, chances), auc, model.score(X, y)])


def test_ndcg():
    grades, qid = thirds(Y), np.arange(600) // 20
    model = fb.FastBoostRanker(n_estimators=30, eval_metric="ndcg@5").fit(
        X[:300], grades[:300], qid=qid[:300], eval_set=[(X, grades, qid)]
    )
    expected = metrics.ndcg_score((2.0**grades - 1).reshape(30, 20), model.predict(X).reshape(30, 20), k=5)
    assert model.history_["eval_0"]["ndcg@5"][-1] == pytest.approx(expected, abs=1e-3)


def test_a_callable_named_score_is_maximised():
    model = regressor(200, eval_metric=metrics.r2_score, early_stopping_rounds=5).fit(
        X[:300], Y[:300], eval_set=[(X[300:], Y[300:])]
    )
    assert model.validation_score_ == max(model.history_["eval_0"]["r2_score"]) == model.score(X[300:], Y[300:])
