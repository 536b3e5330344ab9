"""Feature screening on wide tables."""

import numpy as np
import pytest
from helpers import cut, fingerprint, forest_of
from sklearn.base import clone

import fastboost as fb
from fastboost._kernels.runtime.nodes import NODE
from fastboost.auto import params
from fastboost.boosting.sampling import N_OPEN_PERIODS, PERIOD, FeatureShortlist
from fastboost.model.forest import Tree


def stump(feature, gain):
    nodes = np.zeros(3, NODE)
    nodes["feature"], nodes["gain"] = [feature, -1, -1], [gain, 0, 0]
    return Tree(nodes, np.empty(0, np.int32), 0)


def linear(n_rows, n_useful, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 160)).round(1)
    return X, X[:, :n_useful].sum(axis=1) / n_useful**0.5 + random.normal(size=n_rows) / 2


def test_the_strongest_are_kept_and_one_good_tree_brings_another_back():
    start, screen = N_OPEN_PERIODS * PERIOD, FeatureShortlist(np.zeros(4, bool), 2, 1)
    trees = [stump(1, 2), stump(3, 1)] * (start // 2)
    assert screen.choose(trees[:5], 5) == (None, start) and screen.choose(trees, start) == (None, start + 1)
    trees += [stump(0, 3)] + [stump(1, 2)] * PERIOD
    for each in (screen, FeatureShortlist(np.zeros(4, bool), 2, 1)):  # a restarted fit has a new one
        is_kept, end = each.choose(trees[: start + 1], start + 1)
        assert is_kept.tolist() == [False, True, False, True] and end == start + PERIOD
        assert each.choose(trees, len(trees))[0].tolist() == [True, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("n_useful", [8, 160])
def test_screening_costs_no_accuracy_whether_few_columns_matter_or_all(n_useful, monkeypatch):
    model, new = fb.FastBoostRegressor(effort="fast", cv=2), linear(3000, n_useful, seed=1)
    screened = clone(model).fit(*linear(3000, n_useful))
    used = np.concatenate([tree.nodes["feature"] for tree in list(forest_of(screened))[2 * PERIOD + 1 : 3 * PERIOD]])
    assert len(np.unique(used[used >= 0])) <= params.MIN_SHORTLIST
    monkeypatch.setattr(params, "MIN_SHORTLIST", 1000)
    assert screened.score(*new) > model.fit(*linear(3000, n_useful)).score(*new) - 0.02


@pytest.mark.slow
def test_a_screened_model_is_the_same_on_threads_and_streamed():
    arguments = dict(zip("Xy", linear(600, 30), strict=True))
    model = fb.FastBoostRegressor(effort="fast", learning_rate=0.15, subsample_freq=5)
    expected = fingerprint(clone(model).set_params(n_jobs=1).fit(**arguments))
    assert fingerprint(model.fit(fb.Dataset.from_batches(lambda: cut(arguments, [250]), page_bytes=99_000))) == expected


def test_sparse_features_take_turns_on_the_shortlist():
    screen, trees = FeatureShortlist(np.arange(10) >= 2, 1, 1), [stump(0, 1)] * 8 * PERIOD
    listed = np.array([screen.choose(trees, period * PERIOD + 1)[0] for period in range(2, 6)])
    assert listed.sum(axis=0).tolist() == [4, 0, *[1] * 8]
