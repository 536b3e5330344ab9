import numpy as np
import pytest
from helpers import classifier, fingerprint, numbers, regressor, run_python, thirds
from scipy.optimize import minimize_scalar
from sklearn.base import clone

import fastboost as fb
from fastboost import losses
from fastboost._core.rows import WeightedRows
from fastboost.data.target import Queries, Target

X, Y = numbers(1000)
SMOOTH = [
    losses.SquaredError(),
    losses.Poisson(),
    losses.Gamma(),
    losses.Tweedie(),
    losses.Tweedie(1.9),
    losses.LogLoss(),
]
KINKED = [losses.AbsoluteError(), losses.Quantile(0.8), losses.Huber(0.7)]


def slopes(loss, target, raw):
    gradients, hessians = np.empty((2, *raw.shape))
    loss.fill(target, raw, gradients, hessians)
    return gradients, hessians


def numerical(function, raw):
    steps = 1e-5 * np.eye(raw.size).reshape(-1, *raw.shape)
    return np.array([function(raw + step) - function(raw - step) for step in steps]) / 2e-5


@pytest.mark.parametrize(
    ("loss", "n_classes"), [(loss, 2 * (loss.name == "log_loss")) for loss in SMOOTH + KINKED] + [(losses.LogLoss(), 4)]
)
def test_slopes_are_the_numerical_derivatives(loss, n_classes):
    random = np.random.default_rng(0)
    y = np.arange(12.0) % n_classes if n_classes else random.gamma(2, size=12)
    target = Target(y[None], WeightedRows.of(12), n_classes=n_classes)
    raw = random.normal(size=(loss.n_outputs(target), 12))
    gradients, hessians = slopes(loss, target, raw)
    np.testing.assert_allclose(gradients.ravel(), 12 * numerical(lambda raw: loss.mean(target, raw), raw), atol=1e-6)
    if loss not in KINKED:
        damping = 4 / 3 if n_classes == 4 else 1
        curves = np.diag(numerical(lambda raw: slopes(loss, target, raw)[0].ravel(), raw))
        np.testing.assert_allclose(hessians.ravel(), damping * curves, atol=1e-6)


@pytest.mark.parametrize("loss", [losses.Pairwise(), losses.LambdaRank()])
def test_ranking_slopes_are_those_of_weighted_pairs(loss):
    random = np.random.default_rng(0)
    y, raw = random.integers(4, size=9) * 1.0, random.normal(size=(1, 9))
    better, weights = y[:, None] > y, np.ones((9, 9))
    if loss.name == "lambdarank":
        gains, discounts = 2**y - 1, 1 / np.log2(2 + (-raw[0]).argsort().argsort())
        ideal = np.sort(gains) @ np.sort(discounts)
        weights = abs((gains[:, None] - gains) * (discounts[:, None] - discounts)) / ideal / (0.01 + abs(raw.T - raw))

    def total(raw):
        return (weights * np.logaddexp(0, raw - raw.T))[better].sum()

    pull = 2 * (weights / (1 + np.exp(raw.T - raw)))[better].sum()
    gradients, hessians = slopes(loss, Target(y[None], WeightedRows.of(9), queries=Queries.of(np.zeros(9))), raw)
    curves = [(total(raw + step) + total(raw - step) - 2 * total(raw)) / 1e-8 for step in 1e-4 * np.eye(9)]
    np.testing.assert_allclose(gradients[0], numerical(total, raw) * np.log2(1 + pull) / pull, atol=1e-7)
    np.testing.assert_allclose(hessians[0], np.array(curves) * np.log2(1 + pull) / pull, atol=1e-5)


@pytest.mark.parametrize("loss", KINKED)
def test_leaves_are_refitted_to_the_optimum(loss):
    weights = np.random.default_rng(0).uniform(0.5, 2, 1000)
    model = regressor(1, loss=loss, learning_rate=1, max_depth=2).fit(X, Y, weights)
    predicted = model.predict(X)
    for value in np.unique(predicted):
        rows = predicted == value
        target = Target(Y[None, rows].copy(), WeightedRows.of(int(rows.sum()), weights[rows]))

        def mean(score, target=target):
            return loss.mean(target, np.full(target.y.shape, float(score)))

        assert mean(value) <= minimize_scalar(mean, (-5, 5)).fun + 1e-12


def test_quantiles_cover_and_never_cross():
    levels = [0.1, 0.4, 0.5, 0.6, 0.9]
    model = regressor(100, loss="quantile", quantile=levels, max_depth=3).fit(X, Y)
    np.testing.assert_allclose((Y[:, None] <= model.predict(X)).mean(axis=0), levels, atol=0.06)
    fresh = numbers(5000, seed=1)[0] * 2
    assert np.any(np.diff(model.predict_raw(fresh)) < 0)
    assert np.all(np.diff(model.predict(fresh)) >= 0)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("n_high", [1, 500, 990])
def test_rates_of_1_beside_5000_converge(loss, n_high):
    is_high = np.arange(1000) < n_high
    y = np.where(is_high, 5000.0, 1.0)
    np.testing.assert_allclose(
        regressor(250, loss=loss).fit(is_high[:, None], y).predict(is_high[:, None]), y, rtol=0.02
    )


@pytest.mark.parametrize(("loss", "y"), [("poisson", Y), ("tweedie", Y), ("gamma", Y.clip(0)), ("poisson", 0 * Y)])
def test_a_target_outside_the_domain_is_refused(loss, y):
    with pytest.raises(ValueError, match=f'loss="{loss}" needs'):
        regressor(loss=loss).fit(X, y)


def test_several_targets_are_fitted_as_each_alone():
    both = regressor().fit(X, np.column_stack([Y, 1e6 * X[:, 0]])).predict(X)
    np.testing.assert_array_equal(both, np.column_stack([regressor().fit(X, y).predict(X) for y in (Y, 1e6 * X[:, 0])]))


def test_an_offset_is_exposure():
    random = np.random.default_rng(0)
    is_risky, exposure = random.random((20_000, 1)) < 0.5, random.uniform(0.1, 1, 20_000)
    claims = random.poisson(exposure * np.where(is_risky[:, 0], 3, 1))
    model = regressor(60, loss="poisson").fit(is_risky, claims, offset=np.log(exposure))
    np.testing.assert_allclose(model.predict([[0], [1]], offset=0), [1, 3], rtol=0.03)
    np.testing.assert_allclose(
        model.predict([[0], [1]], offset=np.log([2, 2])), 2 * model.predict([[0], [1]], offset=0)
    )


def test_class_weights_are_sample_weights():
    y = thirds(Y)
    weighted = classifier().fit(X, y, np.array([1, 5, 1])[y])
    assert fingerprint(classifier(class_weight={1: 5}).fit(X, y)) == fingerprint(weighted)
    balanced = classifier(1, class_weight="balanced", gamma=1e9).fit(X, Y > 2)
    np.testing.assert_allclose(balanced.predict_proba(X), 0.5)


class OwnSquares(fb.Loss):
    def gradients(self, y, raw):
        return raw - y, np.ones_like(raw)

    def loss(self, y, raw):
        return (raw - y) ** 2 / 2


def test_a_users_loss_fits_and_loads_without_its_code(tmp_path):
    model = regressor(loss=OwnSquares()).fit(X, Y)
    np.testing.assert_allclose(model.predict(X), regressor().fit(X, Y).predict(X), atol=1e-9)
    model.save(tmp_path / "model.fb")
    code = f"import fastboost; print(fastboost.load({str(tmp_path / 'model.fb')!r}).predict([[0.0] * 5])[0])"
    assert float(run_python(code)) == model.predict_raw(np.zeros((1, 5)))[0]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda raw: (raw[1:], 1), "shape"),
        (lambda raw: (raw, -1), "negative Hessian"),
        (lambda raw: (raw * np.nan, 1), "finite"),
    ],
)
def test_a_faulty_loss_is_caught(result, message):
    class Faulty(fb.Loss):
        def gradients(self, y, raw):
            return result(raw)

    with pytest.raises((ValueError, FloatingPointError), match=message):
        regressor(loss=Faulty()).fit(X, Y)


@pytest.mark.parametrize("loss", ["lambdarank", "pairwise"])
def test_a_ranker_learns_from_scattered_queries(loss):
    qid, grades = np.array([f"q{index % 50}" for index in range(1000)]), thirds(Y)
    model = fb.FastBoostRanker(n_estimators=30, loss=loss).fit(X, grades, qid=qid)
    fresh, truth = numbers(1000, seed=1)
    assert model.score(fresh, thirds(truth), qid) > 0.93
    order = np.argsort(qid, kind="stable")
    assert fingerprint(clone(model).fit(X[order], grades[order], qid=qid[order])) == fingerprint(model)


def test_pairs_need_no_grades():
    X, y = numbers()
    model = fb.FastBoostRanker(loss="pairwise", effort="fast").fit(X, y, qid=np.arange(500) // 10)
    assert list(model.history_["validation"]) == ["pairwise"]
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.8


def test_a_compiled_loss_cannot_be_overridden():
    with pytest.raises(TypeError, match="subclass fb.Loss"):
        type("Mine", (fb.losses.SquaredError,), {"gradients": lambda self, y, raw: (raw - y, 1)})


@pytest.mark.parametrize("loss", ["tweedie", "gamma"])
def test_the_automatic_mode_balances_the_total_of_heavy_tailed_amounts(loss):
    random = np.random.default_rng(0)
    X, exposure = random.normal(size=(4000, 4)), random.uniform(0.5, 1, 4000)
    counts = random.poisson(np.exp(-2 + 0.5 * X[:, 0])) if loss == "tweedie" else 1
    y = counts * exposure * np.exp(0.3 * X[:, 2]) * random.lognormal(0, 1.5, 4000)
    model = fb.FastBoostRegressor(loss=loss, derive_features=False).fit(X, y, 1 / exposure, offset=np.log(exposure))
    assert np.sum(model.predict(X, offset=np.log(exposure)) / exposure) == pytest.approx(np.sum(y / exposure), rel=1e-4)


def test_huber_explains_an_offset_of_the_wrong_width():
    with pytest.raises(ValueError, match="offset has 3 columns"):
        fb.FastBoostRegressor(n_estimators=1, loss="huber").fit(np.eye(4), np.eye(4, 2), offset=np.eye(4, 3))
