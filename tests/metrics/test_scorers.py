import numpy as np
import pytest
from helpers import classifier, numbers, regressor, thirds
from sklearn import metrics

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
