from functools import partial

import numpy as np
import pytest
from helpers import classifier, numbers, regressor, thirds
from sklearn import metrics

from fastboost.metrics.scorers import takes_labels

X, Y = numbers()
WEIGHTS = np.linspace(0, 2, len(X))
WORDS = np.where(Y > 1, "high", "low")


@pytest.mark.parametrize(
    ("make", "y", "scorer"),
    [
        (regressor, Y, "neg_median_absolute_error"),
        (regressor, Y, metrics.make_scorer(metrics.mean_squared_error, greater_is_better=False)),
        (classifier, WORDS, metrics.make_scorer(metrics.f1_score, pos_label="high")),
        (classifier, WORDS, metrics.get_scorer("roc_auc")),
        (classifier, Y > 1, "average_precision"),
        (classifier, thirds(Y), "neg_log_loss"),
        (classifier, thirds(Y), "balanced_accuracy"),
    ],
)
def test_a_scorer_gives_its_own_value_and_direction(make, y, scorer):
    held = {"X": X[300:], "y": y[300:], "sample_weight": WEIGHTS[300:]}
    model = make(40, learning_rate=0.3, eval_metric=scorer, early_stopping_rounds=5).fit(
        X[:300], y[:300], eval_set=[held]
    )
    (values,) = model.history_["eval_0"].values()
    assert model.validation_score_ == max(values) > values[0]
    assert max(values) == pytest.approx(
        metrics.get_scorer(scorer)(model, X[300:], y[300:], sample_weight=WEIGHTS[300:])
    )


def test_a_scorer_of_class_scores_gets_one_for_each_ordered_class():
    y = np.digitize(Y, [-1, 0, 0.5, 1, 2])
    model = classifier(10, loss="ordinal", early_stopping_rounds=5, eval_metric="top_k_accuracy")
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])])
    assert model.validation_score_ == metrics.top_k_accuracy_score(y[300:], model.predict_proba(X[300:]))


@pytest.mark.parametrize(
    ("scorer", "name"),
    [
        (metrics.make_scorer(metrics.f1_score), "f1_score"),
        (metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False), "neg_zero_one_loss"),
        (metrics.make_scorer(partial(metrics.fbeta_score, beta=2)), "fbeta_score"),
        (metrics.make_scorer(lambda y, predicted, note: 0.0, note="greater_is_better=False"), "<lambda>"),
    ],
)
def test_a_scorer_object_is_named_after_its_function(scorer, name):
    model = classifier(2, eval_metric=scorer).fit(X, Y > 1, eval_set=[(X, Y > 1)])
    assert list(model.history_["eval_0"]) == [name]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("predict", True),
        (["predict", "predict_proba"], True),
        (["predict_proba", "predict"], False),
        (["decision_function", "predict"], False),
        ("predict_proba", False),
    ],
)
def test_a_scorer_takes_labels_if_it_asks_for_them_first(method, expected):
    def never_called(y, predicted, pos_label):
        pytest.fail("the scorer's function was called")

    assert takes_labels(metrics.make_scorer(never_called, response_method=method, pos_label="high")) is expected
