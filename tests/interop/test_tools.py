"""The tools that people keep and explain their models with."""

import numpy as np
import pytest
import skops.io
from helpers import frame, numbers, regressor

import fastboost as fb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
TRUSTED = ["fastboost.estimators.boosters.FastBoostClassifier", "fastboost.model.model.Model"]
X, Y = frame()


@pytest.fixture(scope="module")
def model():
    return fb.FastBoostClassifier(effort="fast", learning_rate=0.3).fit(X, np.where(Y > 3, "high", "low"))


def test_skops(model):
    content = skops.io.dumps(model)
    assert skops.io.get_untrusted_types(data=content) == TRUSTED
    loaded = skops.io.loads(content, trusted=TRUSTED)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.validation_predictions_, model.validation_predictions_)


def test_mlflow(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    import mlflow.sklearn

    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(model, name="model", skops_trusted_types=TRUSTED, pip_requirements=[])
    np.testing.assert_array_equal(mlflow.sklearn.load_model(logged.model_uri).predict(X), model.predict(X))


def test_the_shap_packages_own_explainer():
    import shap

    table, y = numbers(60, 2)
    model = regressor().fit(table, y)
    explanation = shap.Explainer(model.predict_raw, table, algorithm="permutation")(table[:3], silent=True)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(table[:3]))
