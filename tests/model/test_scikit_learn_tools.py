"""A loaded model serves scikit-learn's scorers and inspection tools, as its estimator does."""

import numpy as np
import pytest
from helpers import classifier, numbers, regressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer

import fastboost as fb

X, Y = numbers(300)


@pytest.mark.parametrize(
    ("make", "y", "scorers"),
    [
        (regressor, Y, ["r2", "neg_mean_absolute_error"]),
        (classifier, np.where(Y > 0, "a", "b"), ["roc_auc", "accuracy"]),
    ],
)
def test_the_tools_agree_on_both(make, y, scorers, tmp_path):
    (estimator := make().fit(X, y)).save(tmp_path / "model.fb")

    def results(model):
        found = [get_scorer(name)(model, X, y) for name in scorers]
        shuffled = permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean
        return [*found, *shuffled, *partial_dependence(model, X, [0]).average.ravel(), *model.feature_importances_]

    np.testing.assert_allclose(results(model := fb.load(tmp_path / "model.fb")), results(estimator))
    assert hasattr(model, "classes_") == (make is classifier)
    with pytest.raises(TypeError, match="init_model"):
        model.fit(X, y)
