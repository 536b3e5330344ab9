"""The decision threshold of a binary classifier."""

import ctypes
import pickle
import re

import numpy as np
import pytest
from helpers import classifier, regressor, run_c, run_onnx
from sklearn.metrics import balanced_accuracy_score, f1_score, make_scorer

import fastboost as fb


def rare(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, random.random(n_rows) < 1 / (1 + np.exp(4 - X[:, 0] - 0.7 * X[:, 1]))


X, Y = rare(6000)
LATER, TRUTH = rare(30_000, seed=1)


def fast(**options):
    return fb.FastBoostClassifier(effort="fast", **options)


def cost(y, predicted):
    return np.sum(9 * (y & ~predicted) + (~y & predicted))


def test_a_fixed_threshold_decides_everywhere(tmp_path):
    model, rows = classifier(30, threshold=0.07).fit(X, Y), LATER[:300]
    expected = model.predict_proba(rows)[:, 1] > 0.07
    assert model.threshold_ == 0.07 and 10 < expected.sum() < 100
    model.save(tmp_path / "model.fb")
    for same in (model, fb.load(tmp_path / "model.fb"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict(rows), expected)
    np.testing.assert_array_equal(list(model.staged_predict(rows))[-1], expected)
    for opset in (5, 3):
        np.testing.assert_array_equal(run_onnx(model, rows, ml_opset=opset)[0], expected)
    run_c(model, rows[:1], tmp_path)
    decide = ctypes.CDLL(str(next(tmp_path.glob("*.so")))).my_predict_class
    assert [decide(row.ctypes, None) for row in rows] == expected.tolist()
    assert re.search("threshold +0.07", model.describe())


@pytest.mark.parametrize("name, metric", [("f1", f1_score), ("balanced_accuracy", balanced_accuracy_score)])
def test_a_metric_of_labels_stops_on_the_loss_and_tunes_the_threshold(name, metric):
    model, usual = fast(eval_metric=name).fit(X, Y), fast().fit(X, Y)
    assert usual.threshold_ == 0.5
    np.testing.assert_array_equal(model.predict_raw(LATER), usual.predict_raw(LATER))
    probabilities = model.predict_proba(LATER)[:, 1]
    best = max(metric(TRUTH, probabilities > each) for each in np.geomspace(0.01, 0.5, 20))
    assert metric(TRUTH, model.predict(LATER)) > best - 0.04
    held_out = model.validation_predictions_[:, 1]
    known = ~np.isnan(held_out)
    assert model.validation_score_ == pytest.approx(metric(Y[known], held_out[known] > model.threshold_))


def test_costs_give_about_the_threshold_of_theory():
    scorers = make_scorer(cost, greater_is_better=False), lambda model, X, y: -cost(y, model.predict(X))
    first, second = (classifier(40, max_depth=2, cv=3, threshold=scorer).fit(X, Y) for scorer in scorers)
    assert 0.06 < first.threshold_ == second.threshold_ < 0.16
    assert first.validation_score_ == classifier(40, max_depth=2, cv=3).fit(X, Y).validation_score_


def test_the_second_class_is_the_positive_one_whatever_its_label():
    words = fast(eval_metric="f1").fit(X, np.where(Y, "yes", "no"))
    assert words.threshold_ == fast(threshold="f1").fit(X, Y).threshold_


def test_a_rare_first_word_is_the_positive_class(tmp_path):
    words = fast(eval_metric="f1").fit(X, np.where(Y, "default", "paid"))
    assert f1_score(TRUTH, words.predict(LATER) == "default") > 0.15 and words.validation_score_ < 0.5
    fb.report(words, LATER, np.where(TRUTH, "default", "paid")).save(tmp_path / "report.html")
    assert f"flags {np.mean(words.predict(LATER) == 'default'):.1%} of the rows as “default”" in (
        tmp_path / "report.html"
    ).read_text("utf-8")


def test_class_weights_do_not_count_in_the_tuning():
    model = fast(threshold="f1", class_weight="balanced").fit(X, Y)
    assert model.threshold_ > 0.6 and re.search("class_weight +False: 0.5", model.describe())


def test_sample_weights_do():
    light, heavy = (fast(threshold="accuracy").fit(X, Y, np.where(Y, each, 1)) for each in (10, 200))
    assert 2 * light.predict(LATER).mean() < heavy.predict(LATER).mean()


def test_a_plain_fit_tunes_only_when_asked():
    assert classifier(eval_metric="f1", cv=2).fit(X, Y).threshold_ == 0.5
    assert classifier(threshold="f1").fit(X, Y, eval_set=[(LATER, TRUTH)]).threshold_ < 0.3


def test_a_metric_that_one_class_satisfies_gets_a_warning():
    with pytest.warns(fb.warnings.ThresholdWarning, match="gets the class False"):
        fast(threshold=make_scorer(lambda y, predicted: -predicted.sum())).fit(X, Y)


@pytest.mark.parametrize(
    "model, y, message",
    [
        (classifier(threshold="f1"), Y, "held-out rows"),
        (classifier(threshold=0.2), np.arange(6000) % 3, "two classes"),
        (regressor(threshold=0.2), 1.0 * Y, "two classes"),
        (fast(threshold="roc_auc"), Y, "predicted labels"),
        (fast(threshold=cost), Y, "make_scorer"),
        (fast(threshold=1.0), Y, "between 0 and 1"),
        (fast(threshold=lambda model, X, y: X[:, 0].sum()), Y, "only the true and the predicted"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
