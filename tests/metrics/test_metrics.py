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


@pytest.mark.parametrize(
    ("name", "twin"), [("mape", "mean_absolute_percentage_error"), ("rmsle", "root_mean_squared_log_error")]
)
def test_relative_errors_are_those_of_scikit_learn(name, twin):
    X, y = numbers()
    y, weights = np.exp(y / 3), np.linspace(1, 2, len(y))
    model = regressor(3, eval_metric=name).fit(X, y, weights)
    expected = getattr(metrics, twin)(y, model.predict(X), sample_weight=weights)
    assert model.history_["train"][name][-1] == pytest.approx(expected)
    weighing_nothing = regressor(3, eval_metric=name).fit(np.vstack([X, X[:1]]), [*y, -5], [*weights, 0])
    assert weighing_nothing.history_["train"][name][-1] == pytest.approx(expected)


def test_the_loss_mape_finds_the_best_constant_of_each_leaf():
    y = np.random.default_rng(0).lognormal(size=(2, 201)) * [[1], [-50]]
    model = regressor(1, loss="mape", learning_rate=1, reg_lambda=0).fit(np.arange(2).repeat(201)[:, None], y.ravel())
    best = [own[np.abs(own[:, None] / own - 1).sum(axis=1).argmin()] for own in y]
    np.testing.assert_allclose(model.predict([[0], [1]]), best, rtol=0.02)
    with pytest.raises(ValueError, match="above or below 0, and 1 row is not"):
        model.fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_the_loss_mape_is_the_absolute_error_of_weighted_rows(unit):
    X, y = numbers(300)
    y = unit * np.exp(y / y.std())
    ours = regressor(5, loss="mape", reg_lambda=1).fit(X, y)
    twin = regressor(5, loss="absolute_error", reg_lambda=1).fit(X, y, sample_weight=1 / y / np.mean(1 / y))
    assert np.isclose(ours.predict(X), twin.predict(X), rtol=1e-6, atol=0).mean() > 0.99  # Rounding may break a tie.


@pytest.mark.filterwarnings("ignore::fastboost.warnings.LeakageWarning")
def test_the_loss_mape_takes_smooth_members_and_missing_targets():
    X, y = numbers(300)
    y = np.column_stack([50 + X[:, 0], np.where(y > 0, np.nan, 9 + X[:, 1])])
    model = fb.FastBoostRegressor(loss="mape", effort="fast").fit(X, y)
    assert "smooth" in [member["learner"] for member in model.members_]
    assert np.nanmean(np.abs(model.predict(X) / y - 1)) < 0.005


def test_map_and_mrr_match_a_function_that_takes_the_queries():
    X, y = numbers(300)
    qid, relevant = np.random.default_rng(0).integers(40, size=300), 1 * (y > 1)

    def by_query(y, predicted, qid):
        for query in np.unique(qid):
            own = y[qid == query]
            yield np.flatnonzero(own[np.lexsort((own, -predicted[qid == query]))]) + 1

    def precision(y, predicted, qid):
        ranks = by_query(y, predicted, qid)
        return np.mean(
            [
                sum((1 + k) / r for k, r in enumerate(own) if r <= 3) / min(len(own), 3) if len(own) else 1
                for own in ranks
            ]
        )

    def reciprocal(y, predicted, qid):
        return np.mean([1 / own[0] if len(own) else 1 for own in by_query(y, predicted, qid)])

    precision.higher_is_better = reciprocal.higher_is_better = True
    model = fb.FastBoostRanker(n_estimators=3, max_depth=2, eval_metric=["map@3", "mrr", precision, reciprocal])
    history = model.fit(X, relevant, qid=qid).history_["train"]
    assert history["map@3"] == pytest.approx(history["precision"]) and history["mrr"] == pytest.approx(
        history["reciprocal"]
    )
