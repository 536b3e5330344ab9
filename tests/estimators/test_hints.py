"""The rivals' habits are answered with ours."""

import pytest
from helpers import regressor
from lightgbm.basic import _ConfigAliases
from sklearn.exceptions import NotFittedError

import fastboost as fb
from fastboost._core import hints
from fastboost._core.options import DECLARED

MODEL = regressor().fit([[1], [2]], [1, 2])


def test_every_alias_of_a_lightgbm_option_that_we_have_leads_to_ours():
    for names in _ConfigAliases._get_all_param_aliases().values():
        for ours in set(names) & set(DECLARED):
            assert all(f"mean {ours!r}" in hints.option_hint(name) for name in names if name != ours), names


def test_hints_name_things_that_exist():
    assert {ours for ours, _, _ in hints._OPTIONS} <= set(DECLARED)
    fitted = fb.FastBoostClassifier(n_estimators=1).fit({"a": [1, 2]}, [1, 2])
    assert all(hasattr(fb if "." in ours else fitted, ours.split(".")[-1]) for ours, _, _ in hints._ATTRIBUTES)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: regressor(border_count=9), TypeError, "mean 'max_bins'.*one more"),
        (lambda: regressor(device="cuda"), TypeError, "CPUs alone"),
        (lambda: regressor().set_params(lambda_l1=1), ValueError, "mean 'reg_alpha'"),
        (lambda: regressor(max_depth=-1).fit([[1]], [1]), ValueError, "got -1. For no limit, pass None"),
        (lambda: regressor(max_leaves=0).fit([[1]], [1]), ValueError, "got 0. For no limit, pass None"),
        (lambda: regressor(verbose=-1).fit([[1]], [1]), ValueError, "For silence, pass False"),
        (lambda: regressor(n_jobs=0).fit([[1]], [1]), ValueError, "other than 0.*For every core"),
        (lambda: regressor(grow_policy="Lossguide").fit([[1]], [1]), ValueError, "Pass 'leafwise'"),
        (lambda: regressor(max_depth=1.5).fit([[1]], [1]), ValueError, "got 1.5$"),
        (lambda: regressor(interaction_cst=[[0]]), TypeError, "Unlisted columns interact with none"),
        (lambda: regressor(min_data_in_leaf=9), TypeError, "mean 'min_samples_leaf'.*CatBoost's differs"),
        (lambda: MODEL.best_iteration_, AttributeError, "mean 'n_estimators_'"),
        (lambda: MODEL.save_model("x"), AttributeError, "mean 'save'"),
        (lambda: MODEL.model_.save_model("x"), AttributeError, "mean 'save'"),
        (lambda: MODEL.model_.best_iteration, AttributeError, r"See describe\(\)"),
        (lambda: MODEL.model_.predict([[1]], raw_score=True), TypeError, "Model.predict.*mean 'predict_raw'"),
        (lambda: fb.Dataset([[1]], label=[1]), TypeError, "mean 'y'"),
        (lambda: fb.Dataset([[1]], [1], cat_features=[0]), TypeError, "mean 'categorical_features'.*no listing.$"),
        (lambda: regressor(linear_lambda=1), TypeError, "The options are"),
        (lambda: MODEL.predict([[1]], num_iteration=1), TypeError, "mean 'staged_predict'"),
        (lambda: regressor().fit([[1]], [1], base_margin=[1]), TypeError, "mean 'offset'"),
        (lambda: regressor().fit([[1]], [1], verbose=0), TypeError, "option of the estimator"),
        (lambda: regressor().feature_importances_, NotFittedError, "not fitted"),
    ],
)
def test_a_habit_is_answered(call, error, message):
    with pytest.raises(error, match=message):
        call()
