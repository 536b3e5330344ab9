"""Validation plans, through the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import classifier, fingerprint, numbers, patients, regressor, thirds
from scipy import sparse
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastboost as fb
from fastboost._core.options import Options
from fastboost.data.read.tables import Batch, Batches
from fastboost.fit.features import target_signal
from fastboost.fit.inputs import FitRequest, read_training_data

X, Y = numbers(600)
GROUP, TIME = np.random.default_rng(0).permutation(600) // 10, np.random.default_rng(1).permutation(600) // 3
STOP = {"n_estimators": 60, "learning_rate": 0.4, "early_stopping_rounds": 3}
QUICK = {"effort": "fast", "learning_rate": 0.3}
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::fastboost.warnings.NoSkillWarning")


def held(model):
    return ~np.isnan(model.validation_predictions_.reshape(len(model.validation_predictions_), -1)[:, 0])


def is_whole(mask, groups):
    return mask.any() and not set(groups[mask]) & set(groups[~mask])


@pytest.mark.parametrize("y", [Y, thirds(Y)], ids=["regression", "classes"])
def test_a_plain_fit_holds_out_whole_groups_however_they_are_spelt(y):
    kind = regressor if y is Y else classifier
    model = kind(**STOP).fit(X, y, groups=GROUP)
    assert is_whole(held(model), GROUP) and 0.04 < held(model).mean() < 0.16 and "whole groups" in model.describe()
    assert fingerprint(kind(**STOP).fit(X, y, groups=[f"g{-each}" for each in GROUP])) == fingerprint(model)


def test_groups_give_a_score_that_holds_for_new_groups():
    (X, y, patient), (fresh, truth, _) = patients(250), patients(1500, seed=1)
    model = fb.FastBoostRegressor(**QUICK).fit(X, y, groups=patient)
    assert model.validation_score_ == pytest.approx(root_mean_squared_error(truth, model.predict(fresh)), rel=0.15)
    assert model.validation_score_ == pytest.approx(root_mean_squared_error(y, model.validation_predictions_))


@pytest.mark.parametrize("options", [STOP, QUICK], ids=["plain", "automatic"])
def test_time_holds_out_the_latest_rows_and_then_learns_from_them(options):
    table, y = np.column_stack([X, TIME]), 2 * X[:, 0] + 5 * (TIME > 188)
    model = fb.FastBoostRegressor(**options).fit(table, y, time=pd.to_datetime(TIME, unit="D"))
    assert TIME[held(model)].min() > TIME[~held(model)].max() and "latest rows" in model.describe()
    assert np.abs(model.predict(table) - y)[TIME > 188].mean() < 1


def test_with_groups_and_time_the_groups_that_start_last_are_held_out():
    mask, starts = (
        held(regressor(**STOP).fit(X, Y, groups=GROUP, time=TIME)),
        pd.Series(TIME).groupby(GROUP).transform("min"),
    )
    assert is_whole(mask, GROUP) and starts[mask].min() > starts[~mask].max()
    assert "whole groups" in regressor(**STOP).fit(X, Y, groups=GROUP, time=TIME - starts).describe()


def test_a_ranker_keeps_queries_and_groups_whole():
    for arguments, units in (({"groups": GROUP // 3}, GROUP // 3), ({"time": TIME}, GROUP)):
        assert is_whole(held(fb.FastBoostRanker(**STOP).fit(X, thirds(Y), qid=GROUP, **arguments)), units)
    with pytest.raises(ValueError, match="cuts a query"):
        fb.FastBoostRanker(cv=KFold(3)).fit(X, thirds(Y), qid=GROUP)


@pytest.mark.parametrize(
    "cv", [GroupKFold(3), list(TimeSeriesSplit(2).split(X)), ShuffleSplit(3, test_size=0.4, random_state=0)]
)
def test_each_validation_prediction_is_that_of_a_fit_without_the_row(cv):
    options, groups = (
        {"learning_rate": 0.4, "tree_method": "hist", "max_depth": 2},
        GROUP if isinstance(cv, GroupKFold) else None,
    )
    table = X.round().clip(-1, 1)  # so that all folds have the same bins
    model = regressor(**STOP | options, cv=cv).fit(table, Y, groups=groups)
    sums, counts = np.zeros((2, 600))
    for train, test in cv if isinstance(cv, list) else cv.split(X, Y, groups):
        sums[test] += regressor(model.n_estimators_, **options).fit(table[train], Y[train]).predict(table[test])
        counts[test] += 1
    np.testing.assert_allclose(model.validation_predictions_, sums / np.where(counts, counts, np.nan), atol=1e-9)
    assert fingerprint(model) == fingerprint(regressor(model.n_estimators_, **options).fit(table, Y))


def test_cv_without_early_stopping_scores_the_last_round_and_changes_no_tree():
    model = regressor(30, learning_rate=1.5, cv=3).fit(X, Y)
    assert (
        model.validation_score_
        == model.history_["validation"]["rmse"][-1]
        == pytest.approx(root_mean_squared_error(Y, model.validation_predictions_))
    )
    assert fingerprint(model) == fingerprint(regressor(30, learning_rate=1.5).fit(X, Y))


def test_validation_predictions_are_probabilities_and_survive_a_pickle():
    model = pickle.loads(pickle.dumps(classifier(**STOP, cv=3).fit(X, thirds(Y))))
    assert log_loss(thirds(Y), model.validation_predictions_) == pytest.approx(model.validation_score_)
    assert np.isnan(classifier().fit(X, Y > 0).validation_predictions_).sum() == 1200


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"cv": 3}, {"eval_set": [(X, Y)]}, "cv has no effect with an eval_set"),
        ({"cv": 3, "validation_fraction": 0.2}, {}, "validation_fraction has no effect"),
        ({"cv": 1}, {}, "cv must be"),
        ({"cv": []}, {}, "cv gives no fold"),
        ({"cv": [([0, 1], [1, 2])]}, {}, "trains on rows that it holds out"),
        ({"cv": [([0, 1], [600])]}, {}, "positions from 0 to 599"),
        ({}, {"groups": GROUP[1:]}, "X and groups"),
        ({}, {"groups": np.where(GROUP, GROUP, np.nan)}, "groups must have one id"),
        ({}, {"time": np.where(TIME, TIME, np.nan)}, "time must have one"),
        ({}, {"time": ["noon"] * 600}, "time must hold numbers or datetimes"),
    ],
)
def test_what_cannot_be_planned_is_refused(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        fb.FastBoostRegressor(**options).fit(X, Y, **arguments)


@pytest.mark.parametrize("name", ["groups", "time"])
def test_one_group_or_one_time_gets_a_warning(name):
    with pytest.warns(UserWarning, match=f"{name} has too few"):
        regressor(**STOP).fit(X, Y, **{name: np.zeros(600)})


def test_a_streamed_table_takes_no_splitter_and_keeps_its_time_as_a_feature():
    table = pd.DataFrame(X).add_prefix("x").assign(y=Y, day=TIME, shop=GROUP)
    rows = fb.Dataset.from_batches(lambda: [table[:200], table[200:]], "y", groups="shop", time="day")
    expected = regressor(**STOP).fit(table.drop(columns=["y", "shop"]), Y, groups=GROUP, time=TIME)
    assert fingerprint(regressor(**STOP).fit(rows)) == fingerprint(expected)
    with pytest.raises(ValueError, match="in memory"):
        fb.FastBoostRegressor(cv=KFold(3)).fit(rows)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_copies_stay_on_one_side(form):
    rows = np.random.default_rng(0).permutation(1800) // 3
    model = regressor(**STOP).fit(form(X[rows]), Y[rows])
    assert is_whole(held(model), rows) and "copies" in model.describe()


@pytest.mark.parametrize("serial", [np.arange(1800) * 7, pd.date_range("2024-01-01", periods=1800, freq="s")])
def test_a_row_number_or_a_load_time_does_not_hide_copies(serial):
    rows = np.random.default_rng(0).permutation(1800) // 3
    model = regressor(**STOP).fit(pd.DataFrame(X[rows], columns=[*"abcde"]).assign(serial=serial), Y[rows])
    assert is_whole(held(model), rows) and "copies" in model.describe()


def test_an_oversampled_class_stays_on_one_side():
    rows = np.append(np.arange(600), np.flatnonzero(Y > 2.5).repeat(20))
    assert is_whole(held(classifier(**STOP).fit(X[rows], Y[rows] > 2.5))[600:], rows[600:])


@pytest.mark.parametrize(
    "table",
    [
        X.round().clip(0, 1),
        {"item": GROUP.astype(str), "name": [f"n{each}" for each in GROUP]},
        {"item": GROUP.astype(str), "week": np.arange(600)},
        {"week": np.arange(600)},
    ],
)
def test_rows_that_are_equal_by_nature_are_no_copies(table):
    assert "copies" not in regressor(**STOP).fit(table, GROUP % 2).describe()


@pytest.mark.parametrize("declared", ["groups", "time", "both", "copies"])
def test_a_statistic_never_comes_from_a_relative_or_a_later_row(declared):
    rows = np.arange(600) // (3 if declared == "copies" else 1)
    table, y = {"kind": [f"k{each % 3}" for each in rows], "a": X[rows, 0], "b": X[rows, 1]}, Y[rows]
    time = GROUP * 3 + TIME % 7 if declared in ("time", "both") else None
    groups = GROUP if declared in ("groups", "both") else None
    request = FitRequest("regression", Options(), None, [Batches.whole(Batch(table, y, groups=groups, time=time))])
    data = read_training_data(request)
    signal, stages = target_signal(data, data.target, 0), np.empty((2, 600))
    for own, dealt in zip(stages, (signal.readers, signal.writers), strict=True):
        own[np.concatenate(dealt)] = np.arange(len(dealt)).repeat(list(map(len, dealt)))
    sees, units = stages[1] < stages[0][:, None], rows if groups is None else groups
    assert sees.mean() > 0.3 and not sees[units == units[:, None]].any()
    assert time is None or not sees[time >= time[:, None]].any()


def test_groups_time_and_the_offset_are_routed_without_being_asked_for():
    offset = 10 * X[:, 3]
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), regressor(**STOP)).fit(X, Y, time=TIME)
        assert "latest rows" in pipeline[-1].describe()
        model = regressor(**STOP).set_fit_request(offset=True)
        found = cross_validate(
            model, X, Y + offset, cv=GroupKFold(2), params={"groups": GROUP, "offset": offset}, return_estimator=True
        )
    assert found["test_score"].min() > 0.98 and "whole groups" in found["estimator"][0].describe()
    fitted = found["estimator"][0]
    assert fitted.score(X, Y, offset=offset) == r2_score(Y, fitted.predict(X, offset=offset))
    with pytest.raises(ValueError, match="offset"):
        fitted.score(X, Y)


def test_errors_name_the_public_class():
    for call in (
        lambda: regressor().fit(X, Y, group=GROUP),
        lambda: regressor().predict(),
        lambda: fb.FastBoostRegressor(3),
    ):
        with pytest.raises(TypeError, match=r"^FastBoostRegressor\."):
            call()
