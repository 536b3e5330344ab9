"""The shifting grid."""

import numpy as np
import pytest
from helpers import classifier, fingerprint, forest_of, numbers, regressor, thirds
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost.boosting import builder

POLICIES = ["depthwise", "leafwise", "symmetric"]


def mixed(n_rows, seed=0):
    """Coarse columns beside every kind that is not: a category, few values, and mostly zeros. The target has steps."""
    X, y = numbers(n_rows, 16, seed, missing=0.1)
    X[:, 3], X[:, 4], X[:, 5] = np.arange(n_rows) % 40, X[:, 4].round(), (4 * X[:, 5]).round()
    X[:, 8:] = np.where(X[:, 8:] > 1.5, X[:, 8:], 0)
    return X, y + 5 * (X[:, 6] > 0.37) - 3 * np.isnan(X[:, 6]) + 2 * (X[:, 5] > 2) + X[:, 3] % 3


def rows_by_node(tree, X):
    """Each node with the mask of its rows. Categorical splits are not followed."""
    masks = {0: np.ones(len(X), bool)}
    for index, node in enumerate(tree.nodes):
        if node["left"]:
            values = X[:, node["feature"]]
            left = np.where(np.isnan(values), bool(node["missing_left"]), values <= node["threshold"])
            masks[node["left"]], masks[node["left"] + 1] = masks[index] & left, masks[index] & ~left
    return masks


@given(
    seed=st.integers(0, 10**6),
    policy=st.sampled_from(POLICIES),
    min_rows=st.sampled_from([1, 40]),
    is_weighted=st.booleans(),
)
def test_each_split_has_the_gain_of_its_own_rows_and_nearly_the_best(seed, policy, min_rows, is_weighted):
    X, y = numbers(1500, 4, seed, missing=0.1)
    y += 4 * (X[:, 1] > 0.37)
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) if is_weighted else np.ones(len(y))
    options = {
        "grow_policy": policy,
        "max_depth": 3,
        "min_samples_leaf": min_rows,
        "reg_lambda": 1,
        "random_state": seed,
    }
    tree, exact = (
        next(iter(forest_of(regressor(1, tree_method=method, **options).fit(X, y, weights))))
        for method in ("grid", "hist")
    )
    residuals, masks = weights * (y - np.average(y, weights=weights)), rows_by_node(tree, X)
    worth = {index: residuals[rows].sum() ** 2 / (weights[rows].sum() + 1) for index, rows in masks.items()}
    for index in np.flatnonzero(tree.nodes["gain"]):
        left = tree.nodes["left"][index]
        assert tree.nodes["gain"][index] == pytest.approx(worth[left] + worth[left + 1] - worth[index], 1e-3, 1e-3)
        assert min(masks[left].sum(), masks[left + 1].sum()) >= min_rows
    assert 0.9 < tree.nodes["gain"][0] / exact.nodes["gain"][0] < 1.0001


@pytest.mark.parametrize("policy", POLICIES)
@given(seed=st.integers(0, 10**6), step=st.integers(2, 197), missing=st.sampled_from([0, 0.2]))
def test_a_sharp_threshold_is_found_exactly(policy, seed, step, missing):
    random = np.random.default_rng(seed)
    X = np.where(random.random((4000, 2)) < missing, np.nan, random.integers(200, size=(4000, 2)))
    y = 1.0 * (X[:, 1] > step)
    options = {"learning_rate": 1, "reg_lambda": 0, "max_depth": 2, "grow_policy": policy, "random_state": seed}
    np.testing.assert_allclose(regressor(1, tree_method="grid", **options).fit(X, y).predict(X), y, atol=1e-6)


def test_the_cuts_shift_from_tree_to_tree():
    x = np.arange(2000.0)[:, None] % 250
    options = {"learning_rate": 1e-6, "max_depth": 1}
    grid, hist = (forest_of(regressor(60, tree_method=m, **options).fit(x, x[:, 0])) for m in ("grid", "hist"))
    cuts = {tree.nodes["threshold"][0] for tree in grid}
    assert len({tree.nodes["threshold"][0] for tree in hist}) == 1
    assert len(cuts) > 12 and max(cuts) - min(cuts) < 20


def test_features_that_do_not_suit_it_keep_their_exact_histograms():
    X, y = mixed(3000)
    X = np.column_stack([X[:, [3, 4]], X[:, 8:], np.random.default_rng(0).normal(size=len(y))])
    grid, hist = (
        regressor(5, tree_method=m, max_bins=600, categorical_features=[0]).fit(X, y) for m in ("grid", "hist")
    )
    assert fingerprint(grid) == fingerprint(hist)


@pytest.mark.parametrize("policy", POLICIES)
def test_it_learns_as_well_as_all_bins(policy):
    (X, y), (fresh, truth) = mixed(6000), mixed(6000, seed=1)
    options = {"grow_policy": policy, "max_depth": 5, "categorical_features": [3]}
    grid, hist = (regressor(100, tree_method=m, **options).fit(X, y).predict(fresh) for m in ("grid", "hist"))
    assert np.std(grid - truth) < 1.02 * np.std(hist - truth)


@given(
    seed=st.integers(0, 10**6),
    options=st.fixed_dictionaries(
        {"grow_policy": st.sampled_from(POLICIES)},
        optional={
            "subsample": st.just(0.5),
            "colsample_bytree": st.just(0.6),
            "colsample_bynode": st.just(0.5),
            "min_samples_leaf": st.just(7),
            "monotone_constraints": st.just({6: 1, 0: -1}),
        },
    ),
)
def test_threads_and_pages_give_the_same_trees(seed, options):
    X, y = mixed(5000, seed)
    options |= {"tree_method": "grid"}
    paged = fb.Dataset.from_batches(lambda: [(X, y)], categorical_features=[3], page_bytes=20_000)
    alone, shared = (regressor(3, categorical_features=[3], n_jobs=n, **options).fit(X, y) for n in (1, 3))
    assert fingerprint(alone) == fingerprint(shared) == fingerprint(regressor(3, **options).fit(paged))


@pytest.mark.parametrize("policy", POLICIES)
def test_a_pool_of_two_histograms_gives_the_same_vector_leaves(policy, monkeypatch):
    X, y = mixed(3000)
    model = classifier(4, tree_method="grid", grow_policy=policy, vector_leaves=True)
    roomy = fingerprint(model.fit(X, thirds(y)))
    monkeypatch.setattr(builder, "POOL_BYTES", 1)
    assert fingerprint(model.fit(X, thirds(y))) == roomy
