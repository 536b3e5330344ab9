"""Warnings that a fit, or its validation score, will mislead."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, durations, numbers, regressor, thirds
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastboost as fb
from fastboost import warnings as kinds

X, Y = numbers(3000)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fit(X, y, **arguments):
    warnings.simplefilter("ignore", kinds.NoSkillWarning)  # after two rounds
    return regressor(2, early_stopping_rounds=1).fit(X, y, **arguments)


def test_an_eval_set_that_a_pipeline_left_raw_is_refused():
    warnings.simplefilter("ignore", kinds.NoSkillWarning)
    raw = 30 * X + 200
    with pytest.raises(ValueError, match=r"eval_set\[0\] looks nothing like"):
        make_pipeline(StandardScaler(), regressor(2)).fit(raw, Y, fastboostregressor__eval_set=[(raw, Y)])
    with pytest.warns(kinds.EvalSetWarning):  # Columns may all grow with time.
        regressor(2).fit(X, Y, eval_set=[(X + 6, Y)])
    later = np.column_stack([X, np.arange(3000)])
    fit(later[:2000], Y[:2000], eval_set=[(later[2000:], Y[2000:])])


LEAKS = {
    "a copy in other units": (regressor, Y, 3 * Y + 7),
    "a curved one with an outlier": (regressor, Y, np.where(Y.max() == Y, 1e9, np.exp(Y))),
    "a copy with gaps": (regressor, Y, np.where(X[:, 3] > 1.7, np.nan, Y)),
    "a category": (classifier, thirds(Y), np.array(["low", "middle", "high"])[thirds(Y)]),
    "gaps": (classifier, Y > 1, np.where(Y > 1, X[:, 3], np.nan)),
    "a rare class": (classifier, Y > 4, np.where(Y > 4, X[:, 3] ** 2, 0)),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leaked_target_is_named_and_recorded(name):
    estimator, y, leak = LEAKS[name]
    with pytest.warns(kinds.LeakageWarning, match="column 'leak' alone"):
        model = estimator().fit(pd.DataFrame(X, columns=[*"abcde"]).assign(leak=leak), y)
    assert "column 'leak' alone" in model.describe()


def test_a_second_leak_that_the_trees_had_no_need_of():
    with pytest.warns(kinds.LeakageWarning, match="columns 'first', 'second'"):
        classifier().fit({"x": X[:, 0], "first": Y > 0, "second": Y > 0}, Y > 0)


def test_what_only_looks_like_a_leak():
    regressor().fit(X, X[:, 0] + X[:, 1] / 4)  # a strong column
    order = np.argsort(Y)
    classifier().fit({"few": X[order, 4] > 0, "x": X[order, 0] > 0}, Y[order] > 0)  # ties in a sorted file
    patient = np.arange(3000) // 200
    regressor().fit({"height": X[patient, 0], "x": X[:, 1]}, Y[patient], groups=patient)
    days = np.arange(3000)
    regressor().fit({"day": days, "x": X[:, 0]}, days + X[:, 0], time=days)


def test_separable_classes_end_the_automatic_mode_early():
    with pytest.warns(kinds.LeakageWarning):
        model = fb.FastBoostClassifier().fit(np.column_stack([X, Y > 0]), Y > 0)
    losses = model.history_["validation"]["log_loss"]
    assert 1e-5 < model.validation_score_ < 1e-3 and len(losses) < 600


@pytest.mark.parametrize("wild", [{1234: 2000.0}, {7: -500.0, 2999: 900.0}])
def test_wild_targets_are_named(wild):
    y = Y.copy()
    y[list(wild)] = list(wild.values())
    rows = ", ".join(rf"{row} \({value:g}\)" for row, value in wild.items())
    with pytest.warns(kinds.WildTargetWarning, match=f"{rows}.*huber"):
        model = regressor().fit(X, y)
    assert "wild values" in model.describe()
    assert not any(f"({value:g})" in model.describe() for value in wild.values())
    regressor(loss="huber").fit(X, y)
    regressor().fit(X, y, sample_weight=y == Y)


@pytest.mark.parametrize("seed", range(5))
def test_a_heavy_tail_or_a_rare_event_is_not_wild(seed):
    regressor().fit(X, np.random.default_rng(seed).lognormal(size=3000))
    regressor().fit(X, np.random.default_rng(seed).random(3000) < 0.003)


def test_a_wild_amount():
    y = np.random.default_rng(0).lognormal(0, 1.5, 3000)
    regressor(loss="gamma").fit(X, y)
    with pytest.warns(kinds.WildTargetWarning, match="of the total, in row 3000"):
        regressor(loss="gamma").fit(np.vstack([X, X[:1]]), np.append(y, 0.9 * y.sum()))


def test_a_target_near_0_may_not_rule_the_percentage_error():
    y = np.random.default_rng(0).lognormal(0, 2, 3000)
    regressor(loss="mape").fit(X, y)
    y[[3, 8]] = 0.1 + 0.2 - 0.3
    with pytest.raises(ValueError, match=r"under 0.0018 outweigh"):
        regressor(loss="mape").fit(X, y)
    regressor(loss="mape").fit(X, y, sample_weight=y > 1e-9)


@pytest.mark.parametrize("code", [0, -999])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "mape", "cross_entropy"])
def test_a_row_without_weight_may_have_any_target(loss, code):
    y, weights = 1 / (1 + np.exp(X[:, 0] + X[:, 1])), np.arange(3000) % 40 > 0
    one, other = (
        regressor(loss=loss, cv=2).fit(X, each, sample_weight=weights) for each in (y, np.where(weights, y, code))
    )
    np.testing.assert_array_equal(one.predict(X), other.predict(X))
    assert one.validation_score_ == other.validation_score_


def tasks(is_shuffled):
    table, months, has_event, _ = durations(3000)
    order = np.random.default_rng(0).permutation(3000) if is_shuffled else np.arange(3000)
    fast = {"effort": "fast"}
    return {
        "values": (fb.FastBoostRegressor(**fast), (X, Y[order]), {}),
        "classes": (fb.FastBoostClassifier(**fast), (X, thirds(Y)[order]), {}),
        "ranking": (fb.FastBoostRanker(**fast), (X, thirds(Y)[order]), {"qid": np.arange(3000) // 10}),
        "survival": (fb.FastBoostSurvival(**fast), (table, months[order]), {"event": has_event[order]}),
    }


@pytest.mark.parametrize("task", ["values", "classes", "ranking", "survival"])
def test_a_model_that_is_no_better_than_a_constant(task):
    model, arguments, more = tasks(is_shuffled=False)[task]
    model.fit(*arguments, **more)
    model, arguments, more = tasks(is_shuffled=True)[task]
    with pytest.warns(kinds.NoSkillWarning):
        model.fit(*arguments, **more)


def test_every_kind_of_warning_is_public_and_one_of_ours():
    assert all(issubclass(getattr(kinds, name), fb.FastBoostWarning) for name in kinds.__all__)
    assert {each.__name__ for each in fb.FastBoostWarning.__subclasses__()} < set(kinds.__all__)
