import numpy as np
import pytest
from helpers import frame, numbers

import fastboost as fb
from fastboost.model.model import model_data

RANDOM = np.random.default_rng(0)
X, ERRORS = RANDOM.normal(size=(4000, 30)), RANDOM.normal(size=4000) / 5


def fitted(y, columns=30):
    return fb.FastBoostRegressor(learners=["trees"], learning_rate=0.2).fit(X[:2000, :columns], y[:2000])


def test_columns_of_noise_cost_next_to_nothing_and_an_interaction_is_not_taken_for_them():
    y = np.sin(2 * X[:, 0]) + np.abs(X[:, 1]) + X[:, 3] * X[:, 2] / 2 + ERRORS
    model, clean = fitted(y), fitted(y, 4)
    noise = set(model_data(model).record.noise)
    assert len(noise) > 22 and not noise & {"x0", "x1", "x2", "x3"} and "taken for noise" in model.describe()
    assert 1 - model.score(X[2000:], y[2000:]) < 1.25 * (1 - clean.score(X[2000:, :4], y[2000:]))


@pytest.mark.parametrize("first", range(0, 3000, 600))
def test_an_interaction_is_not_taken_for_noise_in_few_rows(first):
    table, errors = X[first : first + 600], ERRORS[first : first + 600]
    y = np.sin(2 * table[:, 0]) + np.tanh(table[:, 1] * table[:, 2]) + 3 * errors
    noise = set(model_data(fb.FastBoostRegressor(learners=["trees"], learning_rate=1).fit(table, y)).record.noise)
    assert len(noise) > 20 and not noise & {"x0", "x1", "x2"}


def test_many_weak_effects_are_not_noise():
    assert not model_data(fitted(X[:, 0] + X[:, 1:].sum(axis=1) / 22 + 5 * ERRORS)).record.noise


def test_a_plain_fit_with_a_members_options_ignores_the_same_noise():
    table, y = numbers(800, 40)
    model = fb.FastBoostRegressor(learners=["trees"], learning_rate=0.3).fit(table, y)
    options = next(each["options"] for each in model.members_ if "ignored_features" in each["options"])
    plain = fb.FastBoostRegressor(**options).fit(table, y)
    assert len(options["ignored_features"]) > 25 and not plain.feature_importances_[options["ignored_features"]].any()


@pytest.mark.filterwarnings("error::fastboost.warnings.LeakageWarning")
@pytest.mark.parametrize("options", [{"learning_rate": 0.5}, {"n_estimators": 9, "derive_features": "all"}])
def test_an_ignored_column_moves_no_prediction(options):
    table, y = frame()
    table, ignored = table.assign(leak=y), ["leak", "city", "joined"]
    model = fb.FastBoostRegressor(ignored_features=ignored, **options).fit(table, y, time=table.joined)
    np.testing.assert_array_equal(
        model.predict(table.assign(**table[ignored][::-1].reset_index(drop=True))), model.predict(table)
    )


def test_copies_may_differ_in_an_ignored_column():
    table, y = numbers(200)
    table = np.column_stack([table.repeat(4, axis=0), np.random.default_rng(0).normal(size=800)])
    model = fb.FastBoostRegressor(effort="fast", ignored_features=[5]).fit(table, y.repeat(4))
    assert "with their copies" in model.describe()
