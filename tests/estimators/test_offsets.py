"""A model that was fitted with an offset needs one, or `with_offset`."""

import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn
from helpers import assert_exports_agree, classifier, numbers, regressor, thirds
from sklearn.model_selection import KFold, cross_val_score

import fastboost as fb

X, Y = numbers(300)
OFFSET = X[:, 0] / 3


def test_every_prediction_needs_the_offset():
    values, classes = regressor(loss="gaussian").fit(X, Y, offset=OFFSET), classifier().fit(X, Y > 0, offset=OFFSET)
    ranker = fb.FastBoostRanker(n_estimators=3).fit(X, thirds(Y), qid=np.arange(300) // 10, offset=OFFSET)
    survival = fb.FastBoostSurvival(n_estimators=3).fit(X, np.exp(Y), event=Y < 1, offset=OFFSET)
    for use in (
        lambda **given: values.predict(X[:1], **given),
        lambda **given: values.predict(da.from_array(X), **given),
        lambda **given: values.model_.predict(X, return_std=True, **given),
        lambda **given: values.staged_predict(X, **given),
        lambda **given: values.score(X, Y, **given),
        lambda **given: fb.report(values, X, Y, **given),
        lambda **given: classes.predict_proba(X, **given),
        lambda **given: classes.staged_predict_proba(X, **given),
        lambda **given: classes.score(X, Y > 0, **given),
        lambda **given: ranker.score(X, thirds(Y), np.arange(300) // 10, **given),
        lambda **given: survival.predict_survival(X, [1], **given),
        lambda **given: survival.score(X, np.exp(Y), Y < 1, **given),
    ):
        with pytest.raises(ValueError, match="offset=0.*with_offset"):
            use()
        use(offset=0)
    np.testing.assert_array_equal(classes.predict_raw(X), classes.predict_raw(X, offset=0))
    fb.shap_values(classes, X)
    fb.plot.partial_dependence(classes, X, 0)
    fb.plot.survival_curves(survival, X[:2], [1, 2])


@pytest.mark.parametrize(
    ("model", "y", "value"),
    [
        (regressor(loss="poisson"), np.exp(Y), 0.7),
        (regressor(loss="gaussian"), Y, 2),
        (classifier(), thirds(Y), [0.5, 0, -1]),
    ],
)
def test_with_offset_adds_the_constant(model, y, value, tmp_path):
    model.fit(X, y, offset=OFFSET)
    before, shifted = model.predict_raw(X), model.with_offset(value)
    offset = np.tile(value, (300, 1))
    shifted.save(tmp_path / "model.fb")
    for each in (shifted, pickle.loads(pickle.dumps(shifted)), fb.load(tmp_path / "model.fb")):
        np.testing.assert_array_equal(each.predict_raw(X), model.predict_raw(X, offset=offset))
        np.testing.assert_array_equal(each.predict(X), model.predict(X, offset=offset))
    np.testing.assert_array_equal(model.predict_raw(X), before)
    with pytest.raises(ValueError, match="offset"):
        model.predict(X)


@pytest.mark.parametrize("value", [None, np.nan, OFFSET, "one", [[1.0]]])
def test_with_offset_takes_only_a_constant(value):
    with pytest.raises(ValueError, match="offset"):
        regressor().fit(X, Y, offset=OFFSET).with_offset(value)


def test_the_exports_need_with_offset(tmp_path):
    model = regressor().fit(X, Y, offset=OFFSET)
    for export in (fb.to_c, fb.to_onnx):
        with pytest.raises(ValueError, match="with_offset"):
            export(model)
    assert_exports_agree(model.with_offset(3), X, tmp_path)


@pytest.mark.parametrize("model", [regressor(), fb.GradientDescentRegressor()])
def test_weights_are_routed_without_a_request(model):
    weights = np.exp(X[:, 1])
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, Y, params={"sample_weight": weights}, cv=2)
    for score, (seen, new) in zip(scores, KFold(2).split(X), strict=True):
        assert score == model.fit(X[seen], Y[seen], weights[seen]).score(X[new], Y[new], weights[new])
