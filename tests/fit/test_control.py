import pickle
import time
from fractions import Fraction

import numpy as np
import pytest
from helpers import classifier, fingerprint, frame, numbers, regressor, thirds

import fastboost as fb
from fastboost._core.options import Options
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import MIN_JOB_ROWS
from fastboost.boosting.sampling import GradientPair, draw_sample
from fastboost.data.read.tables import Batch, Batches
from fastboost.data.target import Queries, Target
from fastboost.fit.folds import holdout_places
from fastboost.fit.inputs import FitRequest, read_training_data

X, Y = numbers(600)


def test_early_stopping_keeps_the_best_round():
    model = regressor(500, learning_rate=0.5, early_stopping_rounds=7).fit(
        X[:300], Y[:300], eval_set=[(X[300:], Y[300:])]
    )
    history = model.history_["eval_0"]["rmse"]
    assert model.n_estimators_ == np.argmin(history) + 1 == len(history) - 7
    assert fingerprint(model) == fingerprint(regressor(model.n_estimators_, learning_rate=0.5).fit(X[:300], Y[:300]))


def test_held_out_rows_are_not_trained_on():
    noise = np.random.default_rng(1).normal(size=600)
    model = regressor(300, learning_rate=0.5, early_stopping_rounds=20, validation_fraction=0.3).fit(X, noise)
    assert model.n_estimators_ < 5
    assert model.history_["validation"]["rmse"][-1] > 1


def test_held_out_rows_are_stratified_or_whole_queries():
    y = np.repeat([0.0, 1, 2, 3], [900, 89, 10, 1])
    held = holdout_places(Target(y[None], WeightedRows.of(1000), n_classes=4), None, 0) < 0.2
    assert np.bincount(y[held].astype(int), minlength=4).tolist() == [180, 18, 2, 0]
    qid = np.arange(1000) % 50
    held = holdout_places(Target(y[None], WeightedRows.of(1000), queries=Queries.of(qid)), None, 0) < 0.2
    assert sorted(np.bincount(qid, held)) == [0] * 40 + [20] * 10


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subsample": 0.5, "sampling": "mvs", "colsample_bytree": 0.6},
        {"tree_method": "exact"},
        {"tree_method": "grid"},
    ],
)
def test_10_rounds_and_15_more_are_25(options, tmp_path):
    table, y = frame()
    whole = classifier(25, **options).fit(table, thirds(y))
    model = classifier(10, warm_start=True, **options).fit(table, thirds(y))
    model.save(tmp_path / "model.fb")
    assert fingerprint(model.set_params(n_estimators=25).fit(table, thirds(y))) == fingerprint(whole)
    assert fingerprint(
        classifier(25, **options).fit(table, thirds(y), init_model=tmp_path / "model.fb")
    ) == fingerprint(whole)


def test_a_callback_stops_the_fit_and_a_checkpoint_saves_it(tmp_path):
    seen = []
    callbacks = [fb.Checkpoint(tmp_path / "model.fb", every=3), seen.append, lambda progress: progress.round == 7]
    model = regressor(50, callbacks=callbacks).fit(X, Y, eval_set=[(X, Y)])
    assert model.n_estimators_ == 7
    assert [progress.metrics["eval_0"]["rmse"] for progress in seen] == model.history_["eval_0"]["rmse"]
    assert fingerprint(fb.load(tmp_path / "model.fb")) == fingerprint(regressor(6).fit(X, Y))


def test_a_time_budget_ends_the_fit():
    assert regressor(10**6, time_budget=0.2, callbacks=lambda progress: time.sleep(0.05)).fit(X, Y).n_estimators_ <= 4


@pytest.mark.parametrize("n_estimators", [5, "auto"])
def test_a_fit_is_silent_and_writes_nothing_unless_asked(n_estimators, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    regressor(n_estimators).fit(X[:100], Y[:100])
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    regressor(n_estimators, verbose=True).fit(X[:100], Y[:100])
    shown = capfd.readouterr().err
    assert "rmse=" in shown and "100%" in shown and shown.count("\n") == 1


@pytest.mark.parametrize("method", ["uniform", "goss", "mvs"])
def test_a_sample_has_its_share_of_rows_and_no_bias(method):
    gradients = np.random.default_rng(0).lognormal(size=200_000)
    weights = draw_sample(method, GradientPair(gradients, None, WeightedRows.of(200_000)), 0.2, 5).weights
    assert np.mean(weights > 0) == pytest.approx(0.2, abs=0.015)
    assert weights @ gradients == pytest.approx(gradients.sum() * (0.2 if method == "uniform" else 1), rel=0.02)
    assert np.all(weights[gradients > 20] == 1) == (method != "uniform")


@pytest.mark.parametrize("method", ["uniform", "goss", "mvs"])
def test_rows_left_out_of_a_sample_are_still_scored(method):
    model = regressor(5, subsample=0.3, sampling=method, eval_metric="mae").fit(X, Y)
    assert model.history_["train"]["mae"][-1] == pytest.approx(np.abs(model.predict(X) - Y).mean())


@pytest.mark.parametrize(
    "option", [{"monotone_constraints": {0: 1}}, {"interaction_constraints": [[0, 1]]}, {"categorical_features": [0]}]
)
def test_going_on_cannot_add_what_the_earlier_trees_lack(option):
    X, y = numbers()
    X = X.round()
    with pytest.raises(ValueError, match=next(iter(option))):
        regressor(4, **option).fit(X, y, init_model=regressor(2).fit(X, y))
    resumed = regressor(4, **option).fit(X, y, init_model=regressor(2, **option).fit(X, y))
    assert fingerprint(resumed) == fingerprint(regressor(4, **option).fit(X, y))


def test_a_model_remembers_that_it_had_an_offset():
    X, y = numbers()
    model = regressor(2).fit(X, y, offset=0.5)
    assert "offset" in model.describe()
    with pytest.raises(ValueError, match="offset"):
        regressor(4).fit(X, y, init_model=model)


def test_no_depth_that_was_not_set_silences_max_leaves():
    X, y = numbers()
    with pytest.raises(ValueError, match="max_leaves has no effect"):
        regressor(max_leaves=255).fit(X, y)
    model = fb.FastBoostRegressor(effort="fast", grow_policy="depthwise", max_leaves=200).fit(X, y)
    assert model.settings_[0]["max_depth"] == 8


def test_the_automatic_mode_refuses_a_share_that_holds_nothing_out():
    with pytest.raises(ValueError, match="validation_fraction"):
        fb.FastBoostRegressor(validation_fraction=1e-4).fit(*numbers())


@pytest.mark.parametrize(("name", "meant"), [("objective", "loss"), ("learning_rat", "learning_rate")])
def test_an_unknown_option_is_given_its_name(name, meant):
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
        regressor(**{name: 1})


def test_an_error_names_its_evaluation_set():
    X, y = numbers()
    with pytest.raises(ValueError, match=r"eval_set\[1\]: X has 2 features"):
        regressor().fit(X, y, eval_set=[(X, y), (X[:, :2], y)])


@pytest.mark.parametrize(("answer", "n_rounds"), [([1], 5), ("stop", 5), (1, 5), (np.ones(3), 5), (np.True_, 1)])
def test_only_a_true_boolean_stops_the_fit(answer, n_rounds):
    assert regressor(5, callbacks=lambda progress: answer).fit(X, Y).n_estimators_ == n_rounds


def test_a_warm_start_does_not_validate_on_rows_that_it_has_seen():
    model = regressor(5, warm_start=True, cv=2).fit(*numbers())
    with pytest.raises(ValueError, match="have seen the rows"):
        model.set_params(n_estimators=6).fit(*numbers())


@pytest.mark.parametrize("earlier", [{}, {"early_stopping_rounds": 9, "random_state": 1}])
def test_going_on_with_other_held_out_rows_gets_a_warning(earlier):
    model = regressor(5, **earlier).fit(*numbers())
    with pytest.warns(UserWarning, match="did not hold out the same rows"):
        regressor(9, early_stopping_rounds=9).fit(*numbers(), init_model=model)


@pytest.mark.filterwarnings("error::UserWarning")
def test_going_on_with_the_same_held_out_rows_gets_none():
    model = regressor(5, early_stopping_rounds=9, random_state=1, warm_start=True).fit(*numbers())
    assert model.set_params(n_estimators=9).fit(*numbers()).n_estimators_ == 9


@pytest.mark.parametrize("change", [{"quantile": 0.9}, {"loss": "huber", "quantile": "auto"}])
def test_a_warm_start_does_not_pass_off_old_trees_as_those_of_another_loss(change):
    model = regressor(5, loss="quantile", quantile=0.1, warm_start=True).fit(*numbers())
    with pytest.raises(ValueError, match="another loss or other quantile levels"):
        model.set_params(**change).fit(*numbers())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", [Fraction(1, 4), np.float32(0.25), np.longdouble(0.25)])
def test_an_option_may_be_any_kind_of_number(rate):
    model = pickle.loads(pickle.dumps(regressor(learning_rate=rate).fit(*numbers())))
    assert fingerprint(model) == fingerprint(regressor(learning_rate=0.25).fit(*numbers()))


def test_a_fit_whose_values_overflow_is_refused():
    X, y = numbers()
    with pytest.raises(ValueError, match="lower learning_rate"):
        regressor(1, learning_rate=1e299).fit(X, y * 1e20)


def test_a_used_up_generator_of_folds_is_named():
    model = regressor(cv=iter([(np.arange(400), np.arange(400, 500))])).fit(*numbers())
    with pytest.raises(ValueError, match="generator is used up"):
        model.fit(*numbers())


@pytest.mark.parametrize("cv", ["auto", 3])
def test_without_early_stopping_a_worsening_score_ends_nothing(cv):
    noise = np.random.default_rng(1).normal(size=600)
    eval_set = [(X[400:], noise[400:])] if cv == "auto" else None
    model = regressor(200, cv=cv).fit(X[:400], noise[:400], eval_set=eval_set)
    (history,) = (each["rmse"] for each in model.history_.values())
    assert model.n_estimators_ == len(history) == 200 and history[79] > 1.01 * history[39]


def test_only_a_users_loss_keeps_the_features_on_one_thread():
    class Squared(fb.Loss):
        def gradients(self, y, raw):
            return raw - y, 1.0

    sources = [Batches.whole(Batch(*numbers(MIN_JOB_ROWS)))]
    requests = (FitRequest("regression", Options(loss=loss), None, sources, 3) for loss in ("huber", Squared()))
    assert [read_training_data(request).n_job_threads for request in requests] == [3, 1]
