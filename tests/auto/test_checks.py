"""Warnings that a validation score will mislead."""

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, numbers, patients, regressor, thirds
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, Y = numbers(3000)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fit(X, y, **arguments):
    return regressor(2, early_stopping_rounds=1).fit(X, y, **arguments)


def related_tables():
    visits, cost, patient = patients(400)
    order, random = np.random.default_rng(0).permutation(len(cost)), np.random.default_rng(1)
    yield "shuffled visits", (visits[order], cost[order])
    yield "noisy visits in order", (visits + random.normal(size=visits.shape) / 20, cost)
    walks = random.normal(size=(3000, 4)).cumsum(axis=0)
    yield "random walks", (walks[:, :3], walks[:, 3])
    days = random.integers(900, size=3000)
    yield "a trend by date", ({"day": days.astype("M8[D]"), "x": X[:, 0]}, days / 100 + X[:, 0])


@pytest.mark.parametrize("name", dict(related_tables()))
def test_undeclared_groups_and_time_get_a_warning_at_the_callers_line(name):
    table, y = dict(related_tables())[name]
    with pytest.warns(UserWarning, match="groups= or time=") as caught:
        fit(table, y)
    assert caught[0].filename == __file__
    fit(table, y, time=np.arange(len(y)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("key", ["nothing", "target", "classes", "column", "rounded column", "category"])
def test_independent_rows_get_none_however_they_are_sorted(key, seed):
    table, y = numbers(1500, seed=seed)
    shop = np.random.default_rng(seed).integers(30, size=1500)
    table = pd.DataFrame(table).assign(
        shop=pd.Categorical(shop), coarse=table[:, 4].round(1), twin=(2 * table[:, 4]).round(1)
    )
    y = thirds(y) if key == "classes" else y + np.sin(7 * shop)
    keys = {"nothing": 0 * y, "column": table[4], "rounded column": table.coarse, "category": np.sin(shop)}
    order = np.argsort(np.asarray(keys.get(key, y)), kind="stable")
    assert fit(table.iloc[order], y[order]).n_estimators_


def test_an_eval_set_that_a_pipeline_left_raw_gets_a_warning():
    raw = 30 * X + 200
    with pytest.warns(UserWarning, match=r"eval_set\[0\] looks nothing like"):
        make_pipeline(StandardScaler(), regressor(2)).fit(raw, Y, fastboostregressor__eval_set=[(raw, Y)])
    later = np.column_stack([X, np.arange(3000)])
    fit(later[:2000], Y[:2000], eval_set=[(later[2000:], Y[2000:])])


def test_a_metric_that_runs_the_other_way_gets_a_warning():
    def area(y, predicted):
        return roc_auc_score(y, predicted)

    with pytest.warns(UserWarning, match="area.higher_is_better = True"):
        classifier(eval_metric=area, early_stopping_rounds=2).fit(X, Y > 0)
    area.higher_is_better = True
    assert classifier(eval_metric=area, early_stopping_rounds=2).fit(X, Y > 0).n_estimators_ > 5


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "customer_id", "PassengerId"])
def test_a_row_number_that_gives_the_target_away(name):
    order = np.argsort(Y)
    table = pd.DataFrame(X[order], columns=[*"abcde"]).assign(**{name: range(3000)})
    with pytest.warns(UserWarning, match=f"{name!r} seems to number the rows"):
        classifier().fit(table.sample(frac=0.8, random_state=0).sort_index(), np.arange(2400) > 1200)
    regressor().fit(table.assign(**{name: np.random.default_rng(0).permutation(3000)}), Y[order])
    regressor().fit(table.assign(**{name: np.arange(3000) // 100}), Y[order])
    regressor().fit(table.rename(columns={name: "paid"}), Y[order])
