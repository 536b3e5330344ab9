"""Groups and time that nobody declared: each kind of row is served by its own branch, and the score is true."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import chain, cut, fingerprint, numbers, patients, run_c, run_onnx, sales, thirds
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse

import fastboost as fb
from fastboost._core.rows import WeightedRows
from fastboost.data.matrix import EncodedRows
from fastboost.data.schema.schema import Schema
from fastboost.features.novelty import Novelty
from fastboost.model.model import model_data

pytestmark = pytest.mark.filterwarnings("ignore::fastboost.warnings.HorizonWarning")
X, Y = chain(40, 50)
IS_LATER, IS_NEW = (X.date > 20221015).to_numpy(), (X.shop > 132).to_numpy()
IS_SIMILAR = ~IS_LATER & ~IS_NEW & (np.arange(len(X)) % 7 == 0)
IS_TRAINED = ~(IS_LATER | IS_NEW | IS_SIMILAR)


def fast(**options):
    return fb.FastBoostRegressor(effort="fast", **options)


@pytest.fixture(scope="module")
def model():
    return fast().fit(X[IS_TRAINED], Y[IS_TRAINED])


def test_each_kind_of_row_is_predicted_as_by_the_fit_that_is_made_for_it(model):
    known, y = X[IS_TRAINED], Y[IS_TRAINED]
    told = fast().fit(known, y, time=known.date)
    np.testing.assert_array_equal(model.predict(X[IS_LATER]), told.predict(X[IS_LATER]))
    grouped, rows = fast(ignored_features=["shop"]).fit(known, y, groups=known.shop), X[IS_NEW & ~IS_LATER]
    np.testing.assert_array_equal(model.predict(rows), grouped.predict(rows))
    assert [*told.validation_scores_, *grouped.validation_scores_] == ["later times", "new groups"]
    assert model.validation_scores_.items() >= (told.validation_scores_ | grouped.validation_scores_).items()

    errors = np.abs(model.predict(X) / Y - 1)
    assert errors[IS_SIMILAR].mean() < 0.06 and errors[IS_LATER & ~IS_NEW].mean() < 0.06
    assert errors[IS_LATER & IS_NEW].mean() < 0.3 < np.abs(Y[IS_LATER].mean() / Y[IS_LATER & IS_NEW] - 1).mean()


def test_the_score_is_the_worst_and_the_columns_are_named(model):
    scores = model.validation_scores_
    assert model.validation_score_ == scores["new groups"] > 2 * max(scores["similar rows"], scores["later times"])
    assert "new groups in shop" in model.describe() and "later times in date" in model.describe()
    assert "For new groups in shop" in fb.report(model, X[:200], Y[:200])._page

    table, y, _ = patients(200)
    scores = (own := fb.FastBoostClassifier(effort="fast", eval_metric="auc").fit(table, y > 0)).validation_scores_
    assert own.validation_score_ == scores["new groups"] < scores["similar rows"] - 0.1


@pytest.mark.slow
def test_a_model_with_branches_is_a_whole_model(model, tmp_path):
    rows = X[:300].astype(float)
    rows.iloc[0, 0] = rows.iloc[1, 1] = np.nan
    raw = model.predict_raw(rows)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_raw(rows), raw)
    np.testing.assert_array_equal([model.predict_raw(row)[0] for row in rows.to_dict("records")], raw)
    stages = list(model.staged_predict(rows))
    np.testing.assert_array_equal(stages[-1], model.predict(rows))
    assert len(stages) == model.n_estimators_ == model.apply(rows).shape[1] == fb.tree_table(model)["tree"].max() + 1
    np.testing.assert_array_equal(run_c(model, rows, tmp_path)[0, :, 0], raw)
    for opset, rtol in ((5, 1e-12), (3, 1e-5)):
        np.testing.assert_allclose(run_onnx(model, rows, ml_opset=opset)[-1], raw, rtol=rtol)

    explanation, pairs = fb.shap_values(model, rows), fb.shap_interaction_values(model, rows)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, raw, rtol=1e-9)
    np.testing.assert_allclose(pairs.values.sum(axis=2), explanation.values, atol=1e-8)
    assert np.all(explanation.values[2:][IS_LATER[2:300], 0] > 0) and np.abs(explanation.values[:, 3]).mean() < 10

    arguments = {"X": X[IS_TRAINED], "y": Y[IS_TRAINED]}
    streamed = fb.Dataset.from_batches(lambda: cut(arguments, [30, 700]), page_bytes=4096)
    assert fingerprint(fast().fit(streamed)) == fingerprint(model)


def test_an_update_follows_the_time_that_was_found(model):
    week = X.date.between(20221015, 20221115) & ~IS_NEW
    updated = fb.FastBoostRegressor().fit(X[week], 1.5 * Y[week], init_model=model)
    rows = (X.date > 20221115) & ~IS_NEW
    assert [*updated.validation_scores_] == ["later times"]
    assert np.abs(updated.predict(X[rows]) / (1.5 * Y[rows]) - 1).mean() < 0.15


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_that_repeat_together_are_groups(dtype):
    (table, y, patient), (new, truth, _) = patients(200), patients(500, seed=1)
    is_held = np.arange(len(y)) % 6 == patient % 6
    model = fast().fit(table[~is_held], y[~is_held])
    assert rmse(y[is_held], model.predict(table[is_held].astype(dtype))) < 0.6 * model.validation_score_
    assert rmse(truth, model.predict(new.astype(dtype))) == pytest.approx(model.validation_score_, rel=0.2)


def test_new_patients_get_no_confident_classes():
    (table, y, _), (new, truth, _) = patients(200), patients(500, seed=1)
    model = fb.FastBoostClassifier(effort="fast").fit(table, thirds(y))
    assert log_loss(thirds(truth), model.predict_proba(new)) < 1.1 * model.validation_score_ < 1.25


@pytest.mark.parametrize("name", ["year", "FiscalYear", "week_no", "t"])
def test_a_time_may_be_a_count_with_a_telling_name(name):
    step = np.arange(600) // 10
    table, y = pd.DataFrame({name: step, "x": numbers(600)[1]}), step + numbers(600)[1]
    assert rmse(y[500:], fast().fit(table[:500], y[:500]).predict(table[500:])) < 2
    assert [*fast().fit(table.rename(columns={name: "lead_time"}), y).validation_scores_] == ["similar rows"]


def test_rows_without_a_date_are_no_later_rows():
    table, y = sales(1080)
    table.loc[::10, "day"] = pd.NaT
    errors = np.abs(fast().fit(table[:900], y[:900]).predict(table) / y - 1)
    assert errors[900:][table.day[900:].notna()].mean() < 0.07 and errors[:900:10].mean() < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_an_idle_id_or_date_gets_no_branch(seed):
    (table, y), random = numbers(1500, seed=seed), np.random.default_rng(seed)
    table = pd.DataFrame(table).add_prefix("x")
    table = table.assign(
        shop_id=random.integers(60, size=1500),
        day=random.integers(900, size=1500).astype("M8[D]"),
        coarse=table.x4.round(1),
        twin=(2 * table.x4).round(1),
    )
    assert [*fast().fit(table, y).validation_scores_] == ["similar rows"]


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"cv": 3}, {}),
        ({}, {"eval_set": [(X[IS_SIMILAR], Y[IS_SIMILAR])]}),
        ({"n_estimators": 9, "effort": "auto", "early_stopping_rounds": 2}, {}),
        ({"interaction_constraints": [["date"], ["shop", "area"]]}, {}),
    ],
    ids=["cv", "eval_set", "plain", "interactions"],
)
def test_what_the_user_says_settles_the_matter(options, arguments):
    model = fast().set_params(**options).fit(X[IS_TRAINED], Y[IS_TRAINED], **arguments)
    assert [*model.validation_scores_] == ["similar rows"] and not model_data(model).record.branches


def test_a_gate_breaks_no_monotone_constraint():
    model = fast(monotone_constraints={"date": 1, "area": 1}).fit(X[IS_TRAINED], Y[IS_TRAINED])
    assert np.all(model.predict(X.assign(date=20230101)) >= model.predict(X))
    assert np.all(model.predict(X.assign(area=X.area + 1)) >= model.predict(X))


def test_callbacks_hear_of_the_first_fit_and_may_stop_all():
    heard = []
    with warnings.catch_warnings(action="ignore"):
        stopped = fast(callbacks=lambda progress: heard.append(progress.round) or progress.round == 20).fit(X, Y)
    assert heard == list(range(1, 21)) and [*stopped.validation_scores_] == ["similar rows"]


VALUES = st.floats(allow_nan=True, width=32) | st.integers(-(2**24), 2**24)


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=30), st.sampled_from([(0,), (1, 0)]))
def test_no_training_row_is_new(pairs, columns):
    matrix = np.array(pairs, float)
    novelty, _ = Novelty.of(matrix, columns, Schema(2), WeightedRows.of(len(matrix)))
    assert not novelty.compute(EncodedRows(matrix)).any()


def test_a_value_or_a_pair_that_training_lacked_is_new():
    seen = np.array([[10**9 + 1, 0.1], [10**9 + 3, 0.2], [np.nan, 0.1]])
    rows = np.array([*seen, [10**9 + 2, 0.1], [10**9 + 1, 0.2], [10**15, 0.1], [10**9 + 1, np.nan]])
    novelty, _ = Novelty.of(seen, (0, 1), Schema(2), WeightedRows.of(3))
    assert novelty.compute(EncodedRows(rows))[0].tolist() == [0, 0, 0, 1, 1, 1, 1]


def test_a_numeric_id_that_only_one_row_has_is_not_stored():
    table = X.assign(shop=X.shop.mask(X.index == 5, 777))
    data = model_data(fast().fit(table, Y))
    novelties = [each for each in data.derived if isinstance(each, Novelty)]
    assert novelties and all(each.compute(EncodedRows(table.to_numpy()))[0].sum() == 1 for each in novelties)
    (trend,) = data.terms[0].other.terms[0].usual.terms
    assert {101, 777} & set(trend.lines.keys.tolist()) == {101}


@pytest.mark.parametrize("stray", ["2099-12-31", "2022-04-10", "1970-01-01"])
@pytest.mark.parametrize("is_told", [True, False])
def test_one_stray_date_does_not_harm_a_forecast(stray, is_told):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2020", periods=600), "x": random.normal(size=600)})
    y = np.arange(600) / 10 + table.x + 0.3 * random.normal(size=600)
    known = table[:540].assign(date=table.date[:540].mask(table.index[:540] == 100, pd.Timestamp(stray)))
    model = fast().fit(known, y[:540], time=known.date if is_told else None)
    assert rmse(y[540:], model.predict(table[540:])) < 1 and model_data(model).record.n_unusual_rows == 1
    assert not model_data(model).record.findings


def test_an_unusual_end_stays_if_it_has_all_of_a_class_or_of_a_target():
    is_last = (X.date == X.date.max()).to_numpy()
    classes = np.where(is_last, 2, X.index % 2)
    model = fb.FastBoostClassifier(effort="fast").fit(X, classes, time=X.date)
    assert model.predict_proba(X[is_last])[:, 2].min() > 1e-3
    assert np.isfinite(fast().fit(X, np.c_[0 * Y, Y], time=X.date).predict(X)).all()


def test_ordinal_probabilities_hold_for_new_groups():
    def visits(seed):
        random = np.random.default_rng(seed)
        patient, x = random.integers(100, size=1500), random.normal(size=1500)
        score = 2 * random.normal(size=100)[patient] + x
        return pd.DataFrame({"patient_id": patient + 1000 * seed, "x": x}), np.digitize(score, [-2, -0.7, 0.7, 2])

    model, (table, y) = fb.FastBoostClassifier(loss="ordinal", effort="fast").fit(*visits(0)), visits(1)
    assert list(model.validation_scores_) == ["new groups"] and log_loss(y, model.predict_proba(table)) < np.log(5)


def test_an_update_still_describes_the_branches(model):
    updated = fast().fit(X[IS_LATER], Y[IS_LATER], init_model=model)
    assert "new groups" in str(updated.describe()) and "new groups" not in updated.validation_scores_


def test_the_words_of_a_new_text_still_count():
    random = np.random.default_rng(0)
    ranks, fields = ["junior", "senior", "chief", "trainee"], ["bus", "tax", "park", "fire", "water", "road"]
    rank, job = random.integers(4, size=300), np.arange(300).repeat(8)
    titles = [f"{ranks[own]} officer of the {random.choice(fields)} unit {each}" for each, own in enumerate(rank)]
    table = pd.DataFrame({"title": np.array(titles)[job], "age": random.normal(size=len(job))})
    pay = (3 * rank + random.normal(size=300))[job] + random.normal(size=len(job)) / 4
    model = fast().fit(table[job < 240], pay[job < 240])
    assert "new groups" in model.validation_scores_
    assert rmse(pay[job >= 240], model.predict(table[job >= 240])) < 1.6
