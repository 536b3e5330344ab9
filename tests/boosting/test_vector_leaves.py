"""One tree a round, with a value for every output in each leaf."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import classifier, fingerprint, numbers, regressor, thirds
from scipy import sparse
from sklearn.base import clone

import fastboost as fb

X, Y = numbers(800, missing=0.05)
TARGETS = np.column_stack([Y, np.nan_to_num(X[:, 3]), -100 * Y])
FITS = {
    "classes": (classifier(12, vector_leaves=True, subsample=0.6, sampling="mvs"), thirds(Y)),
    "targets": (regressor(12, vector_leaves=True, grow_policy="symmetric"), TARGETS),
    "quantiles": (regressor(12, vector_leaves=True, loss="quantile", quantile=[0.1, 0.5, 0.9], tree_method="exact"), Y),
}


def test_a_leaf_holds_each_outputs_own_step():
    model = regressor(1, vector_leaves=True, learning_rate=1, reg_lambda=0, max_depth=3).fit(X, TARGETS)
    (leaves,) = model.apply(X).T
    assert len(set(leaves)) == 8
    np.testing.assert_allclose(model.predict(X), pd.DataFrame(TARGETS).groupby(leaves).transform("mean"), atol=1e-9)


def test_every_output_is_learned():
    assert (
        regressor(150, vector_leaves=True).fit(X, TARGETS / TARGETS.std(axis=0)).score(X, TARGETS / TARGETS.std(axis=0))
        > 0.9
    )


@pytest.mark.parametrize("name", FITS)
def test_vector_leaves_are_evaluated_saved_explained_exported_and_continued(name, tmp_path):
    model, y = clone(FITS[name][0]).set_params(eval_metric="loss"), FITS[name][1]
    trained, evaluated = model.fit(X, y).history_["train"], model.fit(X, y, eval_set=[(X, y)]).history_["eval_0"]
    assert trained == evaluated and trained["loss"][-1] < 0.8 * trained["loss"][0]
    raw = model.predict_raw(X)
    assert model.apply(X).shape == (800, 12) and len(list(model.staged_predict(X))) == 12
    model.save(tmp_path / "model.fb")
    np.testing.assert_array_equal(fb.load(tmp_path / "model.fb").predict_raw(X[:1]), raw[:1])
    np.testing.assert_array_equal(model.predict_raw(sparse.csr_array(X)), raw)

    explanation = fb.shap_values(model, X)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, raw, atol=1e-9)
    session = onnxruntime.InferenceSession(fb.to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(["raw"], {"X": X})[0], raw, atol=1e-9)
    assert set(fb.tree_table(model)["tree"]) == set(range(12))
    assert any(text.get_text().startswith("output ") for text in fb.plot.tree(model, max_depth=8).texts)
    assert fingerprint(
        clone(model).fit(X, y, init_model=clone(model).set_params(n_estimators=5).fit(X, y))
    ) == fingerprint(model)


def test_what_vector_leaves_cannot_do_is_refused():
    with pytest.raises(ValueError, match="monotone_constraints cannot be used with vector_leaves"):
        regressor(vector_leaves=True, monotone_constraints={0: 1}).fit(X, TARGETS)
    with pytest.raises(ValueError, match="vector_leaves"):
        regressor(20, vector_leaves=True).fit(X, TARGETS, init_model=regressor(2).fit(X, TARGETS))
