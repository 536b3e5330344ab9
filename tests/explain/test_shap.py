import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from helpers import classifier, forest_of, frame, numbers, regressor, thirds, wide_categories
from scipy import sparse

import fastboost as fb
from fastboost.explain import attribution, paths
from fastboost.explain.attribution import explainer_of
from fastboost.model.forest import Forest
from fastboost.model.model import Model, model_data, scorer_of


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
        known = {
            feature for feature, source in enumerate(parts.layout.sources) if set(source.columns) <= set(coalition)
        }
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
    X = X.drop(columns="job")  # Its pair with the city would be a player of its own.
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


def with_forest(model, forest):
    return Model(replace(model_data(model), forest=forest))


@pytest.mark.parametrize("n_outputs", [3, 11])
def test_vector_leaves_are_explained_as_one_tree_for_each_output(n_outputs):
    X, y = numbers(300, 12, missing=0.1)
    X[:, 1] = np.arange(300) % 6
    Y = y[:, None] + np.nan_to_num(X[:, :n_outputs]) ** 2
    models = [
        regressor(3, vector_leaves=vector_leaves, categorical_features=[1], **shape).fit(X, Y)
        for vector_leaves, shape in [(True, {"max_depth": 9}), (False, {}), (True, {"gamma": 1e9}), (True, {})]
    ]
    forest = Forest.concatenate([forest_of(model) for model in models])
    mixed, twin = with_forest(models[0], forest), with_forest(models[0], forest.with_scalar_leaves())
    assert len(explainer_of(mixed).trees.paths.edges) == len(forest.nodes) - len(forest)
    for explain in (fb.shap_values, fb.shap_interaction_values):
        found, expected = explain(mixed, X[:70], n_jobs=1), explain(twin, X[:70])
        np.testing.assert_allclose(found.values, expected.values, atol=1e-12)
        np.testing.assert_allclose(found.base_values, expected.base_values, atol=1e-12)
        np.testing.assert_array_equal(explain(mixed, X[:2]).values, found.values[:2])
        np.testing.assert_array_equal(explain(mixed, X[:70], n_jobs=3).values, found.values)


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_the_tables_are_the_same_when_built_in_parts(vector_leaves, monkeypatch):
    X, y = frame()
    data = model_data(classifier(vector_leaves=vector_leaves).fit(X, thirds(y)))
    whole = paths.trace_paths(data.forest, data.layout)
    monkeypatch.setattr(paths, "PART_NODES", 100)
    parted = paths.trace_paths(data.forest, data.layout)
    assert len(data.forest.categories) and len(list(data.forest.parts(100))) > 2
    for name in ("edges", "trees", "costs"):
        assert getattr(parted, name).tobytes() == getattr(whole, name).tobytes()
    np.testing.assert_allclose(parted.expected, whole.expected, atol=1e-12)


def test_sparse_rows_are_explained_in_chunks_as_dense_rows_are(monkeypatch):
    X, y = numbers(200, 30)
    X = np.where(X > 0.5, X, 0)
    model = regressor(2, max_depth=3).fit(X, y)
    monkeypatch.setattr(attribution, "CHUNK_CELLS", 100)
    found = fb.shap_values(model, sparse.csr_array(X), n_jobs=1)
    np.testing.assert_array_equal(found.values, fb.shap_values(model, X).values)


def test_a_direction_is_shared_by_each_rows_own_contributions():
    random = np.random.default_rng(0)
    table = np.column_stack([random.normal(size=(3000, 6)), random.random(3000) < 0.03])
    model = fb.FastBoostRegressor(n_estimators=60, max_depth=3, derive_features="all")
    model.fit(table, table[:, :6].sum(axis=1) + 6 * table[:, 6] + random.normal(size=3000) / 4)
    values, truth = fb.shap_values(model, table).values, (table - table.mean(axis=0)) * [1, 1, 1, 1, 1, 1, 6]
    assert values[table[:, 6] == 0, 6].max() < 0.1 and np.abs(values - truth).mean() < 0.2
