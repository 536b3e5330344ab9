"""Both prediction kernels against a walk in Python."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import classifier, forest_of, numbers, regressor, thirds
from scipy import sparse

from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor
from fastboost.model.table_scorer import TableScorer


def twin_leaves(forest, row):
    for tree in forest:
        index = 0
        while (node := tree.nodes[index])["feature"] >= 0:
            value = row[node["feature"]]
            first = tree.nodes["set_size"][:index].clip(0).sum()
            members = tree.categories[first : first + node["set_size"]]
            left = value in members if node["set_size"] >= 0 else value <= node["threshold"]
            index = node["left"] + (not (node["missing_left"] if np.isnan(value) else left))
        yield index


SHAPES = [
    {"max_depth": 1},
    {"max_depth": 8},
    {"max_depth": 14, "reg_lambda": 0},
    {"grow_policy": "leafwise", "max_leaves": 257, "max_bins": 3000},
    {"grow_policy": "symmetric", "max_depth": 9},
    {"tree_method": "exact"},
    {"gamma": 1e9},
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_batches_and_single_rows_match_the_twin(shape, dtype):
    X, y = numbers(3000, missing=0.1)
    X[:, 2] = np.arange(3000) % 50
    model = regressor(6, categorical_features=[2], **shape).fit(X, y + X[:, 2] % 3)
    forest = forest_of(model)
    splits = forest.nodes[(forest.nodes["feature"] >= 0) & (forest.nodes["set_size"] < 0)][:500]
    X[np.arange(len(splits)), splits["feature"]] = splits["threshold"]
    X[500:510, 0], X[510:520, 1], X[520:530, 2] = np.inf, -np.inf, np.nan
    with np.errstate(over="ignore"):
        X = X[:700].astype(dtype)

    leaves = np.array([list(twin_leaves(forest, row)) for row in X.astype(float)])
    twin = sum(forest.nodes["value"][forest.starts[:-1] + leaves].T, forest.baseline[0])
    np.testing.assert_array_equal(model.apply(X), leaves)
    np.testing.assert_array_equal(model.predict(X), twin)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in X[::20]], twin[::20])


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize(("n_rounds", "max_depth"), [(130, 2), (3, 12)])
def test_vector_leaves_in_batches_and_single_rows_match_the_twin(n_rounds, max_depth, is_rounded):
    X, y = numbers(1500, missing=0.1)
    forest = forest_of(classifier(n_rounds, max_depth=max_depth, vector_leaves=True, reg_lambda=0).fit(X, thirds(y)))
    predictor = Predictor(forest := forest.rounded() if is_rounded else forest)
    twin = np.zeros((600, 3))
    for tree, leaves in zip(forest, predictor.leaves(X[:600], 1), strict=True):
        twin += tree.vectors[np.cumsum(tree.nodes["feature"] < 0)[leaves] - 1]
    for n_rows in (1, 7, 600):
        predictor.add_scores(X[:n_rows], scores := np.zeros((3, n_rows)), 2)
        np.testing.assert_array_equal(scores.T, twin[:n_rows])
    assert predictor.slicer


@pytest.mark.parametrize("options", [{}, {"max_depth": 11}, {"vector_leaves": True}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sums_in_float32_match_the_twin(options, n_classes):
    X, y = numbers(1500, missing=0.1)
    forest = forest_of(classifier(9, **options).fit(X, thirds(y) % n_classes)).rounded()
    predictor, twin = Predictor(forest, in_float32=True), np.zeros((len(forest.baseline), 600), np.float32)
    for tree in forest:
        Predictor(Forest.of(forest.baseline, [tree])).add_scores(X[:600], values := np.zeros(twin.shape), 1)
        twin += values.astype(np.float32)
    for n_rows in (1, 7, 600):
        predictor.add_scores(X[:n_rows], scores := np.zeros((len(twin), n_rows)), 2)
        np.testing.assert_array_equal(scores, twin[:, :n_rows])


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
def test_both_kernels_find_the_same_leaves(policy, monkeypatch):
    X, y = numbers(1500, missing=0.1)
    predictor = Predictor(forest_of(regressor(9, max_depth=10, grow_policy=policy).fit(X, y)))
    expected = np.hstack([predictor.leaves(row[None], 1) for row in X])
    monkeypatch.setattr("fastboost.model.predictor.DENSE_VALUES", 1)
    np.testing.assert_array_equal(predictor.leaves(sparse.csc_array(X), 1), expected)
    for n_rows in (1500, 100, 8):
        np.testing.assert_array_equal(predictor.leaves(X[:n_rows], 2), expected[:, :n_rows])


def test_small_batches_get_the_sliced_kernel_once_they_have_paid_for_its_plan():
    X, y = numbers()
    predictor = Predictor(forest_of(regressor(100).fit(X, y)))
    assert [bool(predictor._count_and_choose(X[:100])) for _ in range(4)] == [False, False, True, True]


def test_stages_are_the_shorter_fits(monkeypatch):
    monkeypatch.setattr("fastboost.model.predictor.STAGED_LEAVES", 2000)
    X, y = numbers()
    stages = list(classifier(5).fit(X, thirds(y)).staged_predict_proba(sparse.csr_array(X)))
    assert len(stages) == 5
    np.testing.assert_array_equal(stages[2], classifier(3).fit(X, thirds(y)).predict_proba(X))


def test_the_wrong_width_is_refused():
    with pytest.raises(ValueError, match="4 features.*expecting 5"):
        regressor().fit(*numbers()).model_.predict(np.zeros((1, 4)))


def test_threads_that_first_predict_together_share_one_plan(monkeypatch):
    X, y = numbers()
    model, plans = regressor().fit(X, y), []
    monkeypatch.setattr("fastboost.model.predictor.make_plan", lambda forest: plans.append(time.sleep(0.05)))
    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(model.predict, [X] * 8))) == 8
    assert len(plans) == 1


def test_a_fit_builds_no_scorer_and_threads_that_first_predict_together_share_one(monkeypatch):
    built = []

    def slow_scorer(data):
        built.append(time.sleep(0.05))
        return TableScorer(data)

    monkeypatch.setattr("fastboost.model.model.TableScorer", slow_scorer)
    X, y = numbers()
    model = regressor().fit(X, y)
    assert not built
    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(model.predict, [X[:1]] * 8))) == 8
    assert len(built) == 1
    pickle.loads(pickle.dumps(model))
    assert len(built) == 2
