"""The grower, with its histogram, scan and partition kernels, against a slow and obvious twin."""

from itertools import combinations

import numpy as np
import pytest
from helpers import fingerprint, forest_of, numbers, regressor
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost.boosting import builder


def score(residuals, weights, l2, l1):
    total = (weights * residuals).sum()
    return max(abs(total) - l1, 0) ** 2 / (weights.sum() + l2)


def cuts(column, is_category):
    """Every way to send rows left."""
    missing, values = np.isnan(column), np.unique(column[~np.isnan(column)])
    if is_category:
        sides = [np.isin(column, chosen) for size in range(len(values) + 1) for chosen in combinations(values, size)]
    else:
        sides = [column <= value for value in values]
    return sides + [side | missing for side in sides]


def twin_tree(X, y, weights, *, depth, leaves=None, l2=1.0, l1=0.0, gamma=0.0, min_rows=1, categorical=()):
    """Each row's prediction after one tree, grown best leaf first."""
    residuals = y - np.average(y, weights=weights)

    def best_split(rows, level):
        def worth(chosen):
            return score(residuals[chosen], weights[chosen], l2, l1)

        options = [
            (worth(rows[left]) + worth(rows[~left]) - worth(rows), rows[left], rows[~left])
            for feature in range(X.shape[1] if level < depth else 0)
            for left in cuts(X[rows, feature], feature in categorical)
            if min_rows <= left.sum() <= len(rows) - min_rows
        ]
        return (*max(options, key=lambda option: option[0], default=(0, None, None)), rows, level)

    nodes = [best_split(np.arange(len(y)), 0)]
    while len(nodes) != leaves and max(node[0] for node in nodes) > gamma + 1e-9:
        _, left, right, _, level = nodes.pop(int(np.argmax([node[0] for node in nodes])))
        nodes += [best_split(left, level + 1), best_split(right, level + 1)]
    predicted = y - residuals
    for *_, rows, _ in nodes:
        total = (weights * residuals)[rows].sum()
        predicted[rows] += np.sign(total) * max(abs(total) - l1, 0) / (weights[rows].sum() + l2)
    return predicted


@given(
    seed=st.integers(0, 10**6),
    method=st.sampled_from(["hist", "exact"]),
    depth=st.integers(1, 4),
    leaves=st.none() | st.integers(2, 7),
    l2=st.sampled_from([0.0, 1.0, 20.0]),
    l1=st.sampled_from([0.0, 0.7]),
    gamma=st.sampled_from([0.0, 1.5]),
    min_rows=st.sampled_from([1, 9]),
    missing=st.sampled_from([0.0, 0.2]),
    weighted=st.booleans(),
)
def test_a_tree_matches_its_twin(seed, method, depth, leaves, l2, l1, gamma, min_rows, missing, weighted):
    X, y = numbers(150, 3, seed, missing)
    X, weights = X.round(1), np.random.default_rng(seed).uniform(0.2, 3, 150) if weighted else np.ones(150)
    model = regressor(
        1,
        learning_rate=1,
        tree_method=method,
        grow_policy="leafwise" if leaves else "depthwise",
        max_depth=depth,
        max_leaves=leaves,
        reg_lambda=l2,
        reg_alpha=l1,
        gamma=gamma,
        min_samples_leaf=min_rows,
    ).fit(X, y, weights)
    twin = twin_tree(X, y, weights, depth=depth, leaves=leaves, l2=l2, l1=l1, gamma=gamma, min_rows=min_rows)
    np.testing.assert_allclose(model.predict(X), twin, atol=1e-9)


@given(seed=st.integers(0, 10**6), method=st.sampled_from(["hist", "exact"]), missing=st.sampled_from([0.0, 0.2]))
def test_a_categorical_stump_finds_the_best_of_all_sets(seed, method, missing):
    random = np.random.default_rng(seed)
    X = random.integers(7, size=(200, 2)).astype(float)
    y = random.normal(size=7)[X[:, 0].astype(int)] + random.normal(size=200)
    X[random.random(X.shape) < missing] = np.nan
    model = regressor(1, learning_rate=1, max_depth=1, reg_lambda=0, tree_method=method, categorical_features=[0, 1])
    twin = twin_tree(X, y, np.ones(200), depth=1, l2=0, categorical=(0, 1))
    np.testing.assert_allclose(model.fit(X, y).predict(X), twin, atol=1e-9)


@pytest.mark.parametrize("n_columns", [1, 7, 17, 33, 70])
@pytest.mark.parametrize("n_values", [12, 400])
def test_histograms_of_any_width_agree_with_exact_search(n_columns, n_values):
    X, y = numbers(5000, n_columns)
    X = (X.argsort(axis=0).argsort(axis=0) * n_values // 5000).astype(float)
    binned, exact = regressor(2, max_depth=4, max_bins=400), regressor(2, max_depth=4, tree_method="exact")
    np.testing.assert_allclose(binned.fit(X, y).predict(X), exact.fit(X, y).predict(X), atol=1e-9)


def test_a_symmetric_tree_takes_the_cut_with_the_best_sum_of_gains():
    X, y = numbers(300, 3)
    X, residuals, groups = X.round(1), y - y.mean(), np.zeros(300, int)

    def worth(groups):
        return (np.bincount(groups, residuals) ** 2 / np.bincount(groups).clip(1)).sum()

    for _ in range(3):
        groups = max((2 * groups + left for column in X.T for left in cuts(column, False)), key=worth)
    twin = y.mean() + (np.bincount(groups, residuals) / np.bincount(groups).clip(1))[groups]
    model = regressor(1, learning_rate=1, reg_lambda=0, max_depth=3, grow_policy="symmetric").fit(X, y)
    np.testing.assert_allclose(model.predict(X), twin, atol=1e-9)
    forest = forest_of(model)
    assert [len(set(forest.nodes[["feature", "threshold"]][level].tolist())) for level in forest.levels()] == [1, 1, 1]


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
def test_a_pool_of_two_histograms_gives_the_same_model(policy, monkeypatch):
    X, y = numbers(2000, 6, missing=0.1)
    roomy = regressor(4, grow_policy=policy).fit(X, y)
    monkeypatch.setattr(builder, "POOL_BYTES", 1)
    assert fingerprint(regressor(4, grow_policy=policy).fit(X, y)) == fingerprint(roomy)


@pytest.mark.parametrize(
    "options", [{}, {"colsample_bynode": 0.5}, {"subsample": 0.5}, {"interaction_constraints": [[0, 1, 2], [2, 3, 4]]}]
)
@pytest.mark.parametrize("max_leaves", [3, 40, 300])
def test_splitting_ahead_of_turn_gives_the_same_leafwise_trees(max_leaves, options):
    X, y = numbers(20_000, 6, missing=0.1)
    fits = [regressor(5, grow_policy="leafwise", max_leaves=max_leaves, n_jobs=n, **options) for n in (1, 2, 8)]
    assert len({repr(fingerprint(each.fit(X, y))) for each in fits}) == 1


def test_column_sampling_limits_each_tree():
    model = regressor(20, colsample_bytree=0.3).fit(*numbers(500, 10))
    used = [set(tree.nodes["feature"].tolist()) - {-1} for tree in forest_of(model)]
    assert max(map(len, used)) == 3
    assert len(set().union(*used)) > 7


@given(
    seed=st.integers(0, 10**6),
    options=st.fixed_dictionaries(
        {},
        optional={
            "grow_policy": st.sampled_from(["leafwise", "symmetric"]),
            "subsample": st.just(0.3),
            "subsample_freq": st.just(2),
            "colsample_bynode": st.just(0.5),
            "monotone_constraints": st.just([1, -1, 0, 0, 0]),
            "reg_lambda": st.sampled_from([0, 30]),
            "loss": st.just("poisson"),
        },
    ),
)
def test_the_shortcuts_for_one_page_grow_the_trees_of_many_pages(seed, options):
    """Direct histograms of small nodes, and sweeps for the rows' leaves, need all rows on one page."""
    X, y = numbers(400, seed=seed, missing=0.2 * (seed % 2))
    X[:, 3] = np.arange(400) % 13
    y = np.abs(y + np.isnan(X[:, 0]) - 2 * np.isnan(X[:, 1]) + X[:, 3] % 3)
    options |= {"subsample": 0.5} if "subsample_freq" in options else {}
    paged = fb.Dataset.from_batches(lambda: [(X, y)], categorical_features=[3], page_bytes=1500)
    whole = regressor(4, categorical_features=[3], **options).fit(X, y)
    assert fingerprint(whole) == fingerprint(regressor(4, **options).fit(paged))


@given(seed=st.integers(0, 10**6), l2=st.sampled_from([1e-9, 1, 1e4]), shift=st.sampled_from([0, 30]))
def test_no_feature_is_ruled_out_that_wins_by_a_hair(seed, l2, shift):
    X, y = numbers(200, 1, seed=seed, missing=0.1)
    X = X + np.random.default_rng(seed).normal(size=(200, 12)) / 50

    class Shifted(fb.Loss):  # a large mean gradient, from which the bound must subtract without losing the rest
        def gradients(self, y, raw):
            return raw - y - shift, 1.0

        def baseline(self, target):
            return np.zeros(1)

    stump = regressor(1, max_depth=1, reg_lambda=l2, loss=Shifted())
    alone = [forest_of(stump.fit(X[:, [index]], y)).nodes["gain"][0] for index in range(12)]
    assert forest_of(stump.fit(X, y)).nodes["gain"][0] == max(alone)
