"""Several labels, and shares."""

import lightgbm
import numpy as np
import pytest
from helpers import classifier, numbers, regressor
from sklearn import metrics

import fastboost as fb

X, Y = numbers()
LABELS = np.column_stack([Y > 0, X[:, 0] > 1, Y < 1]) * 1


def test_each_label_is_a_classifier_of_its_own():
    names = ["log_loss", "auc", "average_precision", "accuracy"]
    model = classifier(eval_metric=names).fit(X, LABELS, sample_weight=(weights := np.linspace(1, 2, len(X))))
    apart = np.column_stack([classifier().fit(X, y, weights).predict_proba(X)[:, 1] for y in LABELS.T])
    np.testing.assert_allclose(model.predict_proba(X), apart, atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), apart > 0.5)
    expected = [
        np.mean([metrics.log_loss(y, p, sample_weight=weights) for y, p in zip(LABELS.T, apart.T, strict=True)]),
        metrics.roc_auc_score(LABELS, apart, sample_weight=weights),
        metrics.average_precision_score(LABELS, apart, sample_weight=weights),
        model.score(X, LABELS, weights),
    ]
    assert [model.history_["train"][name][-1] for name in names] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_labels", [2, 12])
def test_the_automatic_mode_takes_labels_and_one_that_never_occurs(n_labels):
    labels = np.column_stack([X[:, 0] > cut for cut in np.linspace(-1, 1, n_labels - 1)] + [np.zeros(len(X), bool)])
    model = fb.FastBoostClassifier(effort="fast", learning_rate=0.3).fit(X, labels)
    assert model.score(X, labels) > 0.9 and model.validation_predictions_.shape == labels.shape


def test_shares_give_lightgbms_model():
    shares, rounded = 1 / (1 + np.exp(-Y)), X.round(1)
    model = regressor(loss="cross_entropy", max_depth=2, eval_metric="loss").fit(rounded, shares)
    options = {
        "objective": "cross_entropy",
        "max_depth": 2,
        "lambda_l2": 1,
        "min_data_in_leaf": 1,
        "min_data_in_bin": 1,
    }
    theirs = lightgbm.train(options | {"verbose": -1}, lightgbm.Dataset(rounded, shares), 10).predict(rounded)
    np.testing.assert_allclose(model.predict(rounded), theirs, atol=1e-5)
    loss = -np.mean(shares * np.log(theirs) + (1 - shares) * np.log(1 - theirs))
    assert model.history_["train"]["loss"][-1] == pytest.approx(loss)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (classifier(), LABELS * 2, "0 and 1"),
        (classifier(class_weight="balanced"), LABELS, "class_weight"),
        (regressor(loss="cross_entropy"), Y, "from 0 to 1"),
    ],
)
def test_mistakes_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_rare_labels_do_not_stand_in_the_way_of_validation():
    labels = np.column_stack([LABELS, np.eye(len(X), 8, -492)])
    model = fb.FastBoostClassifier(effort="fast", learning_rate=0.5).fit(X, labels, time=np.arange(len(X)))
    assert "3 folds that each hold out the latest rows" in model.describe()
