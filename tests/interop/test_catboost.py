import catboost
import numpy as np
import pandas as pd
import pytest
from helpers import assert_survives_damage, numbers, run_c, thirds

import fastboost as fb

X, Y = numbers(400, missing=0.1)
QUIET = {"iterations": 6, "depth": 4, "verbose": False, "allow_writing_files": False, "thread_count": 1}


def regressor(**options):
    return catboost.CatBoostRegressor(**QUIET | options)


def classifier(**options):
    return catboost.CatBoostClassifier(**QUIET | options)


@pytest.mark.parametrize(
    ("source", "y"),
    [
        (regressor(), Y),
        (regressor(nan_mode="Max", grow_policy="Lossguide"), Y),
        (regressor(loss_function="Poisson"), np.exp(Y / 3)),
        (regressor(loss_function="MultiRMSE"), np.column_stack([Y, -Y])),
        (classifier(), Y > 0),
        (classifier(), np.where(Y > 0, 7, -3)),
        (classifier(loss_function="CrossEntropy"), 1 / (1 + np.exp(Y))),
        (classifier(grow_policy="Depthwise"), np.array(["z", "x", "y"])[thirds(Y)]),
        (classifier(loss_function="MultiClassOneVsAll"), thirds(Y)),
        (classifier(loss_function="MultiLogloss"), np.column_stack([Y > 0, Y < 1]) * 1),
    ],
)
def test_predictions_match(source, y, tmp_path):
    source.fit(X, y).save_model(str(tmp_path / "model.json"), format="json")
    borders = np.float32([each for borders in source.get_borders().values() for each in borders if abs(each) < 9])
    middles = (borders.astype(float) + np.nextafter(borders, np.float32(9))) / 2
    values = np.concatenate([borders, middles, np.nextafter(middles, 9), [np.nan] * 9])
    rows = np.random.default_rng(0).choice(values, (2000, 5))
    for model in (fb.from_catboost(source), fb.from_catboost(tmp_path / "model.json")):
        np.testing.assert_allclose(model.predict_raw(rows), source.predict(rows, "RawFormulaVal"), atol=1e-9)
        if model.classes is None:
            np.testing.assert_allclose(model.predict(rows), source.predict(rows), atol=1e-6)
        else:
            np.testing.assert_allclose(model.predict_proba(rows), source.predict_proba(rows), atol=1e-6)
            assert model.predict(rows).ravel().tolist() == source.predict(rows).ravel().tolist()


def test_shap_values_match():
    source = regressor().fit(X, Y)
    theirs = source.get_feature_importance(catboost.Pool(X), type="ShapValues")
    np.testing.assert_allclose(fb.shap_values(fb.from_catboost(source), X).values, theirs[:, :-1], atol=1e-6)


def test_one_hot_features_of_any_length(tmp_path):
    lengths = [0, 1, 2, 3, 4, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 300]
    names, codes = np.array([*(("é-abcdefghijk" * 30)[1:][:n] for n in lengths), "東京"]), np.arange(400) % 17
    table = pd.DataFrame({"name": names[codes], "x": X[:, 0], "code": codes % 5 - 1, "flag": codes % 2 == 0})
    source = regressor(iterations=60, one_hot_max_size=20, cat_features=["name", "code", "flag"])
    source.fit(table, 3 * np.sin(codes) + table.code + 3 * table.flag)
    fb.from_catboost(source).save(tmp_path / "model.fb")
    model, table.loc[:9, "name"] = fb.load(tmp_path / "model.fb"), "unseen"
    np.testing.assert_allclose(model.predict(table), source.predict(table), atol=1e-9)
    np.testing.assert_array_equal(model.predict(table[:40].to_dict("records")), model.predict(table)[:40])
    np.testing.assert_array_equal(run_c(model, table, tmp_path)[0, :, 0], model.predict(table))
    with pytest.raises(ValueError, match="'name'"):
        fb.to_onnx(model)


def test_the_rest_is_refused_by_name(tmp_path):
    table = pd.DataFrame({"name": (np.arange(400) % 30).astype(str)})
    source = regressor(cat_features=["name"]).fit(table, np.arange(400) % 30)
    with pytest.raises(fb.ModelFileError, match="CTRs"):
        fb.from_catboost(source)
    (moved := classifier().fit(X, Y > 0)).set_probability_threshold(0.7)
    with pytest.raises(fb.ModelFileError, match="threshold"):
        fb.from_catboost(moved)
    source.save_model(str(tmp_path / "model.cbm"))
    with pytest.raises(fb.ModelFileError, match="binary format"):
        fb.from_catboost(tmp_path / "model.cbm")


def test_damaged_files(tmp_path):
    regressor(iterations=2).fit(X, Y).save_model(str(tmp_path / "model.json"), format="json")
    assert_survives_damage(fb.from_catboost, (tmp_path / "model.json").read_bytes(), X, tmp_path)


class OwnLoss:
    def calc_ders_range(self, scores, targets, weights):
        return [(targets[row] - 1 / (1 + np.exp(-scores[row])), -0.25) for row in range(len(targets))]

    def calc_ders_multi(self, scores, target, weight):
        return [float(target == k) - 0.3 for k in range(len(scores))], (-np.eye(len(scores))).tolist()


def summed(y):
    parts = [classifier(random_seed=seed).fit(X, y) for seed in (0, 1)]
    return catboost.to_classifier(catboost.sum_models(parts, [0.5, 0.5]))


def with_own_loss(y):
    metric = "Logloss" if len(set(y)) == 2 else "MultiClass"
    return classifier(loss_function=OwnLoss(), eval_metric=metric).fit(X, y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(?s).*(numba|optimize)")
@pytest.mark.parametrize("fit", [summed, with_own_loss])
@pytest.mark.parametrize("y", [np.where(Y > 0, "yes", "no"), (Y > 0) * 1, np.array([7, 3, 5])[thirds(Y)]])
def test_a_classifier_stays_one_whatever_its_loss(fit, y, tmp_path):
    (source := fit(y)).save_model(str(tmp_path / "model.json"), format="json")
    for model in (fb.from_catboost(source), fb.from_catboost(tmp_path / "model.json")):
        np.testing.assert_allclose(model.predict_proba(X), source.predict_proba(X), atol=1e-6)
        assert model.predict(X).tolist() == source.predict(X).ravel().tolist()


def test_a_sum_of_count_models_predicts_what_catboost_does():
    part = catboost.CatBoostRegressor(loss_function="Poisson", **QUIET).fit(X, thirds(Y))
    source = catboost.to_regressor(catboost.sum_models([part, part]))
    np.testing.assert_allclose(fb.from_catboost(source).predict(X), source.predict(X), atol=1e-6)
