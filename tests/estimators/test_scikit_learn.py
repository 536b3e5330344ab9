import inspect

import numpy as np
import pytest
import sklearn
from helpers import classifier, frame, numbers, regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastboost as fb
from fastboost._core.options import DECLARED, Options

pytestmark = pytest.mark.slow


def excused(estimator):
    names = ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"]
    return dict.fromkeys(
        names if getattr(estimator, "n_estimators", 0) == "auto" else [], "rows are held out at random"
    )


@parametrize_with_checks(
    [
        regressor(20),
        classifier(20),
        fb.GradientDescentRegressor(),
        fb.GradientDescentRegressor(solver="newton"),
        fb.FastBoostRegressor(effort="fast", learning_rate=0.3),
        fb.FastBoostClassifier(effort="fast", learning_rate=0.3),
    ],
    expected_failed_checks=excused,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_signatures_match_the_declared_options():
    parameters = inspect.signature(fb.FastBoostRegressor).parameters
    assert {name: each.default for name, each in parameters.items()} == {
        name: getattr(Options, name) for name in DECLARED
    }
    assert all(each.kind == each.KEYWORD_ONLY for each in parameters.values())


def test_searches_and_calibration_take_raw_frames():
    X, y = frame()
    assert cross_val_score(regressor(50, categorical_features=["visits"]), X, y, cv=3).min() > 0.4
    search = GridSearchCV(regressor(), {"learning_rate": [0.001, 0.3]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"learning_rate": 0.3}
    assert CalibratedClassifierCV(classifier(), cv=2).fit(X, y > y.mean()).score(X, y > y.mean()) > 0.8


def test_pipelines_route_metadata():
    X, y = numbers()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), regressor().set_fit_request(offset=True))
        result = cross_validate(pipeline, X, y, params={"offset": y}, cv=2, return_estimator=True)
        np.testing.assert_array_equal(result["estimator"][0].predict(X, offset=0), 0)


def test_partial_dependence_and_importances():
    X, _ = numbers()
    model = regressor(60).fit(X, 2 * X[:, 1])
    result = partial_dependence(model, X, [1])
    np.testing.assert_allclose(result["average"][0], 2 * result["grid_values"][0], atol=0.2)
    assert model.feature_importances_[1] > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "best"}, "effort"),
        ({"grow_policy": "lossguide"}, "'depthwise', 'leafwise', 'symmetric'"),
        ({"loss": "l2"}, "'squared_error'"),
        ({"loss": "log_loss"}, "for regression"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"max_depth": 2.5}, "max_depth"),
        ({"max_depth": True}, "max_depth"),
        ({"max_bins": 70_000}, "65,535"),
        ({"max_bins": 10, "tree_method": "exact"}, "no effect"),
        ({"sampling": "goss"}, "subsample"),
        ({"quantile": 0.9}, "no effect"),
        ({"validation_fraction": 0.3}, "early_stopping_rounds"),
        ({"grow_policy": "symmetric", "max_leaves": 8}, "max_depth"),
        ({"grow_policy": "symmetric", "max_depth": 30}, "1 to 16"),
        ({"class_weight": "balanced"}, "Classifier"),
        ({"eval_metric": "auc"}, "'rmse'"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_wrong_or_silenced_option_is_an_error(options, message):
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(*numbers())


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="max_dept"):
        regressor(max_dept=3)
