"""Updating a model with new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_exports_agree,
    classifier,
    durations,
    fingerprint,
    frame,
    numbers,
    regressor,
    sales,
    thirds,
    wide_categories,
)
from sklearn.metrics import log_loss, root_mean_squared_error

import fastboost as fb
from fastboost.model.extension import with_categories
from fastboost.model.model import model_data

pytestmark = pytest.mark.filterwarnings("ignore::fastboost.warnings.UnseenCategoryWarning")


def moved_on(n_rows, seed):
    """Rows with a new job and new cities, whose target has risen where `visits` is high."""
    X, y = frame(n_rows, seed)
    is_new = np.arange(n_rows) % 4 == 0
    X = X.assign(job=np.where(is_new, "poet", X.job), city=X.city.mask(X.visits == 0, "new town"))
    return X, y + 3 * is_new + (X.visits > 5).to_numpy()


@pytest.fixture(scope="module")
def old():
    return fb.FastBoostRegressor(learning_rate=0.3).fit(*frame(2500)).model_


@pytest.mark.slow
def test_an_update_learns_what_is_new_and_is_a_whole_model(old, tmp_path):
    (X, y), (later, truth) = moved_on(400, 1), moved_on(1000, 2)
    updated, alone = (fb.FastBoostRegressor().fit(X, y, init_model=each) for each in (old, None))
    errors = [root_mean_squared_error(truth, model.predict(later)) for model in (updated, alone, old)]
    assert errors[0] < 0.8 * min(errors[1:])
    assert updated.members_[0]["learner"] == "earlier" and "offset" not in updated.describe()
    saved, explanation = pickle.loads(pickle.dumps(updated)), fb.shap_values(updated, later[:50])
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, saved.predict(later[:50]))
    assert saved.predict(later.iloc[0].to_dict()) == pytest.approx(saved.predict(later[:1]))
    assert_exports_agree(saved, later[:50], tmp_path)
    again = fb.FastBoostRegressor().fit(later, truth + 9, init_model=updated)
    assert again.predict(X).mean() == pytest.approx(y.mean() + 9, abs=0.2)


def test_rows_that_bring_nothing_change_next_to_nothing(old):
    later = frame(500, seed=9)[0]
    X = frame(300, seed=3)[0]
    updated = fb.FastBoostRegressor().fit(X, old.predict(X) + np.random.default_rng(0).normal(size=300), init_model=old)
    assert np.abs(updated.predict(later) - old.predict(later)).mean() < 0.08


def fitted_with_categories():
    (X, y), (shops, units), (pairs, goal) = frame(900), sales(600), wide_categories(3000)
    yield "few, with and without gaps", regressor(20).fit(X.assign(job=X.job.mask(X.visits == 1)), y), X
    yield "statistics of pairs", fb.FastBoostRegressor(effort="fast").fit(pairs, goal), pairs
    yield (
        "many",
        regressor(derive_features=True).fit(pairs.assign(shop=pairs.shop + pairs.item.astype(str).str[0]), goal),
        pairs,
    )
    yield "trends", fb.FastBoostRegressor(effort="fast").fit(shops, units, time=shops.day), shops


def test_new_codes_change_no_prediction():
    for name, model, table in fitted_with_categories():
        data = model_data(model)
        additions = {
            index: ("new", "newer") for index, column in data.schema.special.items() if column.kind == "category"
        }
        extended = pickle.loads(pickle.dumps(fb.Model(with_categories(data, additions))))
        np.testing.assert_array_equal(extended.predict(table), model.predict(table), name)
        for index in additions if not data.derived else ():
            changed = table.assign(**{data.schema.name(index): "newer"})
            np.testing.assert_array_equal(extended.predict(changed), model.predict(changed), name)


def test_a_plain_fit_learns_new_categories_from_any_source():
    first, (X, y) = regressor(20).fit(*frame()), moved_on(600, 1)
    batches = fb.Dataset.from_batches(lambda: [(X[:250], y[:250]), (X[250:], y[250:])])
    model, *others = (regressor(60).fit(*each, init_model=first) for each in ((X, y), (fb.Dataset(X, y),), (batches,)))
    assert model.score(X, y) > 0.9 and all(fingerprint(other) == fingerprint(model) for other in others)
    assert fingerprint(fb.FastBoostRegressor().fit(batches, init_model=first)) == fingerprint(
        fb.FastBoostRegressor().fit(X, y, init_model=first)
    )


def test_no_rounds_left_for_new_rows_is_refused():
    X, y = numbers()
    first = regressor(5).fit(X, y)
    for rows in (numbers(seed=1), (X, y + 1), (X + 1, y), (X[:400], y[:400])):
        with pytest.raises(ValueError, match="these rows are new.*n_estimators is the total"):
            regressor(5).fit(*rows, init_model=first)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "gaussian", "log_loss", "ordinal"])
def test_no_rounds_left_for_the_same_rows_is_not_silent(loss):
    X, y = numbers()
    kind = fb.FastBoostClassifier if loss in ("log_loss", "ordinal") else fb.FastBoostRegressor
    model = kind(n_estimators=5, loss=loss, warm_start=True).fit(X, thirds(y))
    with pytest.warns(fb.warnings.NoRoundsLeftWarning, match="n_estimators is the total"):
        model.fit(X, thirds(y))


def test_errors_in_runs_are_validated_on_the_last_rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=3000), "drifting": random.normal(size=3000).cumsum()})
    y = X.x + np.convolve(random.normal(size=3000), np.ones(30) / 5, "same")
    first = regressor(30).fit(X[:2000].assign(drifting=0), y[:2000])
    with pytest.warns(fb.warnings.ValidationWarning, match="time order"):
        assert "latest rows" in fb.FastBoostRegressor().fit(X[2000:], y[2000:], init_model=first).describe()
    assert "random rows" in fb.FastBoostRegressor(cv=2).fit(X[2000:], y[2000:], init_model=first).describe()


@pytest.mark.filterwarnings("error::fastboost.warnings.ValidationWarning")
def test_rows_that_are_sorted_by_a_category_are_not_in_time_order():
    (X, y), shop = numbers(1200), np.arange(40).repeat(30)
    table, later = pd.DataFrame(X).assign(shop=pd.Categorical(shop)), y + 3 * np.sin(7 * shop)
    first = regressor(40).fit(table, y)
    assert fb.FastBoostRegressor().fit(table, later, init_model=first).score(table, later) > 0.9


def test_an_update_keeps_the_loss_the_constraints_and_the_class_weights():
    (X, y), (later, truth) = numbers(800), numbers(800, seed=1)
    first = regressor(30, loss="quantile", quantile=0.9, monotone_constraints={4: 1}).fit(X, y)
    updated = fb.FastBoostRegressor().fit(later, truth - 3 * later[:, 4].clip(1) + 4, init_model=first)
    along = np.column_stack([np.zeros((50, 4)), np.linspace(-3, 3, 50)])
    assert np.diff(updated.predict(along)).min() >= 0 and model_data(updated).record.quantiles == [0.9]
    weighted = classifier(class_weight={True: 9}, interaction_constraints=[[0, 1]]).fit(X, y > 2)
    record = model_data(fb.FastBoostClassifier().fit(later, truth > 2, init_model=weighted)).record
    assert (record.class_weights, record.interaction_constraints) == ([1, 9], [["x0", "x1"]])


def test_an_update_keeps_the_horizon_and_empty_columns_and_repeats_no_feature():
    X, y = sales(900)
    X = X.assign(note=None)
    first = regressor(20, learners=["trees", "trend"], cv=2, derive_features=True).fit(X, y, time=X.day)
    updated = fb.FastBoostRegressor(cv=2).fit(X, y + 50 * (X.day.dt.day_of_week > 4), init_model=first)
    data = model_data(updated)
    assert data.horizon == model_data(first).horizon is not None and data.feature_names.count("weekday(day)") == 1
    assert (updated.predict(X.assign(note="new")) - first.predict(X))[X.day.dt.day_of_week > 4].mean() > 40
    with pytest.raises(ValueError, match='learners lacks "trend"'):
        fb.FastBoostRegressor(learners=["trees"]).fit(X, y, init_model=first)
    with pytest.raises(ValueError, match="ignored_features has 'price'"):
        fb.FastBoostRegressor(ignored_features=["price"]).fit(X, y, init_model=first)


def test_classes_keep_their_threshold_and_survive_a_month_without_them():
    (X, y), (later, truth) = numbers(1500), numbers(1500, seed=1)
    first, has_two = classifier(40).fit(X, thirds(y)), thirds(truth) > 0
    updated = fb.FastBoostClassifier().fit(later[has_two][:60], thirds(truth)[has_two][:60], init_model=first)
    assert log_loss(thirds(truth), updated.predict_proba(later)) < 2
    binary = classifier(threshold=0.2).fit(X, y > 1)
    assert fb.FastBoostClassifier().fit(later, truth > 1, init_model=binary).threshold_ == 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["quantile", "gaussian", "poisson", "ordinal", "cox", "aft", "ranking", "xgboost", "lightgbm"]
)
def test_every_task_gains_from_more_rows(kind):
    import lightgbm
    import xgboost

    X, months, has_event, risks = durations(3000)
    grades = thirds(risks + np.random.default_rng(0).normal(size=3000) / 2)
    estimator, arguments = {
        "ordinal": (fb.FastBoostClassifier(loss=kind), {"y": grades}),
        "ranking": (fb.FastBoostRanker(), {"y": grades, "qid": np.arange(3000) // 10}),
        "poisson": (fb.FastBoostRegressor(loss=kind), {"y": grades, "offset": X[:, 4] / 9}),
        **{
            name: (fb.FastBoostSurvival(loss=name), {"y": months, "event": has_event})
            for name in ("cox", "aft")
            if name == kind
        },
    }.get(kind) or (fb.FastBoostRegressor(loss=kind if kind in ("quantile", "gaussian") else "auto"), {"y": risks})
    few, more, rest = (
        {name: each[rows] for name, each in (arguments | {"X": X}).items()}
        for rows in (slice(60), slice(60, 2000), slice(2000, None))
    )
    if kind == "xgboost":
        first = fb.from_xgboost(xgboost.XGBRegressor(n_estimators=3).fit(few["X"], few["y"]))
    elif kind == "lightgbm":
        first = fb.from_lightgbm(lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(few["X"], few["y"]))
    else:
        first = type(estimator)(loss=estimator.loss, n_estimators=3).fit(**few).model_
    updated = pickle.loads(pickle.dumps(estimator.fit(**more, init_model=first).model_))
    y = np.rec.fromarrays([rest["event"], rest["y"]]) if "event" in rest else rest["y"]
    others = {name: rest[name] for name in ("qid", "offset") if name in rest}
    before, after = (fb.report(model, rest["X"], y, **others).metrics for model in (first, updated))
    name = next(name for name in ("concordance", "ndcg", "loss") if name in after)
    assert after[name] < before[name] if name == "loss" else after[name] > before[name]


def test_a_checkpoint_of_an_update_has_the_earlier_model(old, tmp_path):
    X, y = moved_on(300, 1)
    fb.FastBoostRegressor(callbacks=[fb.Checkpoint(tmp_path / "now.fb", every=5), lambda at: at.round > 5]).fit(
        X, y, init_model=old
    )
    assert np.corrcoef(fb.load(tmp_path / "now.fb").predict(X), old.predict(X))[0, 1] > 0.7


def test_refusals(old):
    X, y = moved_on(300, 1)
    with pytest.raises(ValueError, match="set its loss, 'squared_error'"):
        fb.FastBoostRegressor(loss="poisson").fit(X, np.abs(y), init_model=old)
    with pytest.raises(ValueError, match="too few"):
        fb.FastBoostRegressor().fit(X[:1], y[:1], init_model=old)
    with pytest.raises(ValueError, match='n_estimators="auto"'):
        regressor().fit(X, y, init_model=old)


@pytest.mark.filterwarnings("error::fastboost.warnings.ValidationWarning")
def test_a_few_rows_leave_bands_and_curves_calibrated_and_ignored_columns_ignored():
    (X, y), (later, truth) = numbers(1500), numbers(2000, seed=1)
    bands = fb.FastBoostRegressor(loss="quantile", quantile=[0.05, 0.95], effort="fast", ignored_features=[3]).fit(X, y)
    for rows in (slice(8), slice(8, 16), slice(300)):
        updated = fb.FastBoostRegressor().fit(later[rows], truth[rows], init_model=bands)
        low, high = updated.predict(later).T
        assert 0.85 < np.mean((low < truth) & (truth < high)) < 0.96 and model_data(updated).record.ignored == ["x3"]
    X, months, has_event, _ = durations()
    first = fb.FastBoostSurvival(n_estimators=20).fit(X, months, event=has_event)
    updated = fb.FastBoostSurvival().fit(X[:20], months[:20], event=has_event[:20], init_model=first)
    np.testing.assert_array_equal(model_data(updated).hazard_curve, model_data(first).hazard_curve)


def test_late_entry_must_be_passed_again():
    X, y = numbers(400)
    durations, event = np.exp(y / 4), np.ones(400, bool)
    old = fb.FastBoostSurvival(n_estimators=3).fit(X, durations, event=event, entry=durations / 2)
    for n_estimators in (4, "auto"):
        model = fb.FastBoostSurvival(n_estimators=n_estimators)
        with pytest.raises(ValueError, match="fitted with entry"):
            model.fit(X, durations, event=event, init_model=old)
        model.fit(X, durations, event=event, entry=np.zeros(400), init_model=old)


def test_a_loss_that_cannot_be_taken_over_must_be_set():
    import lightgbm

    X, y = numbers()
    imported = fb.from_lightgbm(lightgbm.LGBMRegressor(objective="quantile", n_estimators=2, verbose=-1).fit(X, y))
    for first in (imported, classifier(2).fit(X, y > 0)):
        with pytest.raises(ValueError, match="same kind of estimator, and set loss"):
            fb.FastBoostRegressor().fit(X, y, init_model=first)


@pytest.mark.parametrize("n_rows", [10, 60])
def test_a_quiet_day_moves_a_classifier_little(n_rows):
    X, y = numbers(2000)
    old = fb.FastBoostClassifier(effort="fast").fit(X[:, 3:], y > 2)
    new = fb.FastBoostClassifier().fit(X[:n_rows, 3:], np.zeros(n_rows, bool), init_model=old)
    assert new.predict_proba(X[:, 3:])[:, 1].mean() > 0.6 * np.mean(y > 2)


@pytest.mark.parametrize(("factor", "tolerance"), [(1, 0.07), (2, 0.15)])
def test_weekly_updates_follow_a_change_and_not_the_noise(factor, tolerance):
    X, y = sales(1050)
    y[900:] *= factor
    model = fb.FastBoostRegressor(effort="fast").fit(X[:900], y[:900], time=X.day[:900])
    for week in (slice(start, start + 21) for start in range(900, 1005, 21)):
        model = fb.FastBoostRegressor().fit(X[week], y[week], time=X.day[week], init_model=model)
    assert np.abs(model.predict(X[1005:1026]) / y[1005:1026] - 1).mean() < tolerance


@pytest.mark.filterwarnings("ignore::fastboost.FastBoostWarning")
def test_a_few_rows_of_a_rare_class_that_happen_to_be_alike_are_no_change():
    random = np.random.default_rng(0)
    table, y = random.normal(size=(5700, 4)), random.random(5700) < 0.05
    y[600:700] = False
    y[600 + np.argsort(table[600:700, 0])[-12::3]] = True
    old = fb.FastBoostClassifier(effort="fast").fit(table[:600], y[:600])
    new = fb.FastBoostClassifier().fit(table[600:700], y[600:700], init_model=old)
    before, after = (log_loss(y[700:], each.predict_proba(table[700:])) for each in (old, new))
    assert after < 1.03 * before
