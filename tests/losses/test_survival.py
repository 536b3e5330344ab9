import numpy as np
import pytest
import sklearn
from helpers import durations, fingerprint, regressor
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sksurv.linear_model.coxph import BreslowEstimator, CoxPHOptimizer
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import fastboost as fb
from fastboost._core.rows import WeightedRows
from fastboost.data.target import Target
from fastboost.losses.survival import Timeline

X, T, EVENT, RISKS = durations()


def survival(n_estimators=10, **options):
    return fb.FastBoostSurvival(n_estimators=n_estimators, **options)


def small_target(seed, weights=None):
    random = np.random.default_rng(seed)
    y = np.array([random.integers(6, size=20), random.random(20) < 0.7], float)
    y[:, 0], y[0, 1] = (1, 1), 5
    return Target(y, WeightedRows.of(20, weights)), random.normal(size=(1, 20))


@pytest.mark.parametrize("loss", [fb.losses.Cox(), fb.losses.AcceleratedFailureTime()], ids=repr)
@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 3, 20), np.arange(1.0, 21) % 4])
def test_gradients_are_the_numerical_ones(loss, weights):
    target, raw = small_target(0, weights)
    loss, (gradients, hessians) = loss.bind(target), np.empty((2, 1, 20))
    loss.fill(target, raw, gradients, hessians)
    at = np.array([[loss.mean(target, raw + step * row) for row in np.eye(20)] for step in (-1e-3, 0, 1e-3)])
    at, scale = at * target.rows.total_weight, 1 if weights is None else weights
    np.testing.assert_allclose(gradients[0] * scale, (at[2] - at[0]) / 2e-3, atol=1e-5)
    excess = hessians[0] * scale - np.diff(at, 2, axis=0)[0] / 1e-6
    assert excess.min() > -1e-4 and (loss.name == "cox" or excess.max() < 1e-4)


@given(st.integers(0, 10**6))
def test_efrons_likelihood_and_concordance_are_scikit_survivals(seed):
    target, raw = small_target(seed)
    time, event = target.y[0], target.y[1] > 0
    theirs = CoxPHOptimizer(raw.T, event, time, np.zeros(1), "efron").nlog_likelihood(np.ones(1))
    assert fb.losses.Cox().mean(target, raw) == pytest.approx(theirs)
    tied = raw[0].round()
    assert Timeline.of(target).concordance(tied) == pytest.approx(concordance_index_censored(event, time, tied)[0])


def test_cox_curves_are_breslows():
    model, times = survival().fit(X, T, event=EVENT), np.linspace(0.5, 15, 9)
    theirs = BreslowEstimator().fit(model.predict(X), EVENT, T).get_survival_function(model.predict(X[:20]))
    np.testing.assert_allclose(model.predict_survival(X[:20], times), [curve(times) for curve in theirs])


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_the_automatic_mode_finds_the_true_curves(loss, tmp_path):
    table, ends, event, _ = durations(2500, seed=1)
    model, times = fb.FastBoostSurvival(loss=loss, effort="fast").fit(table, ends, event=event), np.array([0, 3, 6, 10])
    truth = np.exp(-np.exp(RISKS)[:, None] * (times / 10) ** 2)
    assert np.abs(model.predict_survival(X, times) - truth).mean() < 0.045
    assert model.score(X, T, event=EVENT) > concordance_index_censored(EVENT, T, RISKS)[0] - 0.02
    model.save(tmp_path / "model.fb")
    np.testing.assert_array_equal(
        fb.load(tmp_path / "model.fb").predict_survival(X, times), model.predict_survival(X, times)
    )


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_whole_weights_are_repeated_rows(loss):
    counts = np.arange(len(X)) % 3
    weighted = survival(loss=loss).fit(X, T, counts, event=EVENT)
    repeated = survival(loss=loss).fit(X.repeat(counts, axis=0), T.repeat(counts), event=EVENT.repeat(counts))
    np.testing.assert_allclose(weighted.predict_survival(X, [4, 9]), repeated.predict_survival(X, [4, 9]), atol=1e-6)


def test_every_way_to_give_the_events():
    expected, outcome = fingerprint(survival().fit(X, T, event=EVENT)), Surv.from_arrays(EVENT, T)
    assert (
        fingerprint(survival().fit(X, outcome))
        == fingerprint(survival().fit(fb.Dataset(X, T, event=EVENT * 1)))
        == expected
    )
    model = survival(eval_metric="concordance").fit(X, outcome, eval_set=[(X, T, EVENT), (X, outcome)])
    assert model.history_["eval_0"]["concordance"][-1] == model.score(X, outcome) == model.score(X, T, EVENT)
    assert cross_val_score(survival(), X, outcome, cv=2).min() > 0.65


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: survival().fit(X, T - 5, event=EVENT), "negative durations"),
        (lambda: survival(loss="aft").fit(X, T, event=EVENT * 0), "false in every row"),
        (lambda: survival().fit(X, T, event=EVENT + 1), "event must be"),
        (lambda: survival().fit(X, T), "event.*is needed"),
        (lambda: regressor().fit(fb.Dataset(X, T, event=EVENT)), "no other estimator"),
        (lambda: survival().fit(X, T, event=EVENT).predict_survival(X, [-1]), "times"),
        (lambda: regressor().fit(X, T).model_.predict_survival(X, [1]), "FastBoostSurvival"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_held_out_rows_without_an_event_judge_nothing():
    with pytest.warns(UserWarning, match="no event"):
        model = fb.FastBoostSurvival(effort="fast").fit(X, T, event=EVENT & (np.arange(600) < 300), time=np.arange(600))
    assert model.validation_score_ > 0


def test_events_are_routed_unasked():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(survival(), X, T, cv=2, params={"event": EVENT, "groups": np.arange(600) // 3})
    assert scores.min() > 0.65


def late_target(seed):
    target, raw = small_target(seed, np.linspace(0.5, 3, 20))
    durations = target.y[0] + np.arange(1, 21) / 50  # without ties, so that the likelihood is simple to write down
    entries = np.maximum(durations - np.random.default_rng(seed).uniform(0.1, 6, 20), 0)
    return Target(np.array([durations, target.y[1], entries]), target.rows, kind="durations"), raw


@given(st.integers(0, 10_000))
def test_late_entry_limits_the_risk_sets_and_the_comparable_pairs(seed):
    target, (risks,) = late_target(seed)
    (durations, events, entries), weights = target.y, target.rows.weights
    is_at_risk = (entries < durations[:, None]) & (durations[:, None] <= durations)
    likelihood = (weights * events) @ (risks - np.log(is_at_risk @ (weights * np.exp(risks))))
    assert fb.losses.Cox().mean(target, risks[None]) == pytest.approx(-likelihood / weights.sum())
    pairs = np.outer(weights * events, weights) * (is_at_risk & ~np.eye(20, dtype=bool))
    expected = (pairs * (risks[:, None] > risks)).sum() / pairs.sum()
    assert Timeline.of(target).concordance(risks) == pytest.approx(expected)


@pytest.mark.parametrize("loss", [fb.losses.Cox(), fb.losses.AcceleratedFailureTime()], ids=repr)
def test_gradients_with_late_entry_are_the_numerical_ones(loss):
    target, raw = late_target(1)
    loss, gradients = loss.bind(target), np.empty((1, 20))
    loss.fill(target, raw, gradients, None)
    low, high = np.array([[loss.mean(target, raw + step * row) for row in np.eye(20)] for step in (-1e-4, 1e-4)])
    np.testing.assert_allclose(
        gradients[0] * target.rows.weights, (high - low) / 2e-4 * target.rows.total_weight, atol=1e-5
    )


@pytest.mark.parametrize("loss", ["cox", "aft"])
@pytest.mark.parametrize("options", [{"n_estimators": 60, "max_depth": 2}, {"effort": "fast"}], ids=["plain", "auto"])
def test_survival_with_late_entry_is_the_true_one(loss, options):
    random = np.random.default_rng(0)
    table, entries = random.integers(2, size=(20_000, 2)), random.uniform(0, 2, 20_000)
    ends = random.exponential(size=20_000) / (1 + table[:, 0])
    table, ends, entries = (each[ends > entries] for each in (table, ends, entries))
    model = fb.FastBoostSurvival(loss=loss, **options).fit(table, ends, event=np.ones(len(ends)), entry=entries)
    np.testing.assert_allclose(model.predict_survival([[0, 0], [1, 0]], [1])[:, 0], np.exp([-1, -2]), atol=0.05)
    outcome = np.rec.fromarrays([ends > 0, ends, entries], names=["event", "time", "entry"])
    assert fb.report(model, table, outcome).metrics["concordance"] == model.score(table, ends, ends > 0, entry=entries)


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_entry_at_zero_changes_nothing_and_after_the_end_is_refused(loss):
    model = survival(loss=loss)
    assert fingerprint(model.fit(X, T, event=EVENT, entry=0 * T)) == fingerprint(model.fit(X, T, event=EVENT))
    with pytest.raises(ValueError, match="same origin"):
        model.fit(X, T, event=EVENT, entry=T + 1)
    with pytest.raises(ValueError, match="needs it too"):
        model.fit(X, T, event=EVENT, entry=T / 2, eval_set=[(X, T, EVENT)])


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_a_row_that_ends_as_it_enters_was_never_at_risk(loss):
    random = np.random.default_rng(0)
    ends, entries = np.ceil(10 * random.weibull(2, 4000)), random.integers(1, 9, 4000)
    ends, entries = ends[ends >= entries], entries[ends >= entries]
    model = fb.FastBoostSurvival(n_estimators=2, loss=loss).fit(0 * ends[:, None], ends, event=ends > 0, entry=entries)
    assert model.predict_survival([[0]], [3])[0, 0] == pytest.approx(np.exp(0.01 - 0.09), abs=0.03)
