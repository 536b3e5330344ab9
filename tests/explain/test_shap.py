import math
from itertools import combinations

import numpy as np
import pytest
from helpers import classifier, frame, numbers, regressor, thirds, wide_categories
from scipy import sparse

import fastboost as fb
from fastboost.model.access import model_data, scorer_of


def expected_value(tree, row, known, index=0):
    """Where a split's feature is not known, both ways are taken, weighted by cover."""
    node = tree.nodes[index]
    if node["feature"] < 0:
        return node["value"]
    if node["feature"] not in known:
        covers = tree.nodes["cover"][node["left"] : node["left"] + 2]
        values = [expected_value(tree, row, known, node["left"] + side) for side in (0, 1)]
        return np.average(values, weights=covers if covers.any() else None)
    value, first = row[node["feature"]], tree.nodes["set_size"][:index].clip(0).sum()
    left = (
        value in tree.categories[first : first + node["set_size"]]
        if node["set_size"] >= 0
        else value <= node["threshold"]
    )
    return expected_value(tree, row, known, node["left"] + (not (node["missing_left"] if np.isnan(value) else left)))


def brute_force(model, row):
    parts = model_data(model)
    n_columns = parts.schema.n_columns
    worth = {}
    for coalition in (chosen for size in range(n_columns + 1) for chosen in combinations(range(n_columns), size)):
        known = {feature for feature, source in enumerate(parts.sources) if set(source.columns) <= set(coalition)}
        worth[frozenset(coalition)] = sum(expected_value(tree, row, known) for tree in parts.forest)
    return [
        sum(
            (worth[others | {column}] - worth[others]) / n_columns / math.comb(n_columns - 1, len(others))
            for others in worth
            if column not in others
        )
        for column in range(n_columns)
    ]


@pytest.mark.parametrize(
    "shape",
    [{"max_depth": 1}, {"max_depth": 5}, {"grow_policy": "leafwise"}, {"grow_policy": "symmetric", "max_depth": 7}],
)
def test_values_are_the_shapley_values(shape):
    X, y = numbers(200, missing=0.1)
    X[:, 1] = np.arange(200) % 6
    model = regressor(2, categorical_features=[1], **shape).fit(X, y + X[:, 1] % 2)
    twin = [brute_force(model, row) for row in X[:6]]
    np.testing.assert_allclose(fb.shap_values(model, X).values[:6], twin, atol=1e-12)
    np.testing.assert_allclose(fb.shap_values(model, X[:2]).values, twin[:2], atol=1e-12)


def test_a_column_and_what_is_derived_from_it_are_one_player():
    X, y = frame(1500)
    model = regressor(4, derive_features=True, max_depth=4).fit(X, y).model_
    assert len(model_data(model).derived) == 2
    np.testing.assert_allclose(
        fb.shap_values(model, X[:1]).values[0], brute_force(model, scorer_of(model).features(X)[0]), atol=1e-12
    )


def models():
    (X, y), (table, target), (wide, goal) = numbers(1000, 30, missing=0.1), frame(), wide_categories()
    thin = sparse.csc_array(np.where(X > 1, X, 0))
    yield regressor(3, max_depth=None, reg_lambda=0).fit(X, y**5), X
    yield regressor(gamma=1e9).fit(X, y), X
    yield regressor(loss="quantile", quantile=[0.2, 0.7]).fit(thin, y), thin
    yield classifier().fit(table, thirds(target)), table
    yield fb.FastBoostRegressor(effort="fast", learning_rate=0.3).fit(wide, goal), wide


def test_values_sum_to_the_raw_score_on_any_number_of_threads():
    for model, X in models():
        explanation = fb.shap_values(model, X, n_jobs=3)
        assert explanation.values.shape[:2] == X.shape
        np.testing.assert_allclose(
            explanation.values.sum(axis=1) + explanation.base_values, model.predict_raw(X), atol=1e-8
        )
        np.testing.assert_array_equal(fb.shap_values(model, X, n_jobs=1).values, explanation.values)
        assert fb.shap_values(model, X[:0]).values.shape[0] == 0


@pytest.mark.filterwarnings("ignore")
def test_the_result_converts_for_the_shap_package():
    import shap

    X, y = frame()
    converted = fb.shap_values(regressor().fit(X, y), X).to_shap()
    assert converted.display_data[3, 3] == X["job"][3]
    assert shap.plots.waterfall(converted[0], show=False) and shap.plots.beeswarm(converted, show=False)


def test_interactions_are_symmetric_and_sum_to_the_shap_values():
    oblique = fb.FastBoostRegressor(learning_rate=0.5).fit(*numbers(400))
    for model, X in [*models(), (oblique, numbers(400)[0])]:
        found, plain = fb.shap_interaction_values(model, X[:70], n_jobs=3), fb.shap_values(model, X[:70])
        np.testing.assert_allclose(found.values.sum(axis=2), plain.values, atol=1e-8)
        np.testing.assert_allclose(found.values, found.values.swapaxes(1, 2), atol=1e-12)
        np.testing.assert_array_equal(found.base_values, plain.base_values)
        np.testing.assert_array_equal(fb.shap_interaction_values(model, X[:70], n_jobs=1).values, found.values)


def test_too_many_interactions_are_refused_at_once():
    wide = sparse.eye_array(50, 10_000, format="csr")
    with pytest.raises(ValueError, match="fewer rows"):
        fb.shap_interaction_values(regressor(1).fit(wide, np.arange(50)), wide)
