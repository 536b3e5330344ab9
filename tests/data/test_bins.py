import numpy as np
import pytest
from helpers import classifier, fingerprint, frame, numbers, regressor

import fastboost as fb
from fastboost._core.rows import WeightedRows
from fastboost.data.bins import find_bins


def edges_of(column, max_bins, weights=None):
    return find_bins(column[:, None], {}, WeightedRows.of(len(column), weights), max_bins).edges_of(0)


@pytest.mark.parametrize("max_bins", [2, 10, 100, 255, 1000])
def test_bins_hold_equal_weight(max_bins):
    random = np.random.default_rng(0)
    column = random.lognormal(size=50_000)
    weights = 1 / (1 + column)
    shares = np.bincount(np.searchsorted(edges_of(column, max_bins, weights), column), weights) / weights.sum()
    np.testing.assert_allclose(shares, np.full(max_bins, 1 / max_bins), rtol=0.05)


def test_few_values_get_a_bin_each_however_rare():
    column = np.zeros(1_000_000)
    column[[5, 77_777, 999_999]] = 1, 2, 3
    np.testing.assert_array_equal(edges_of(column, 255), [0.5, 1.5, 2.5, np.inf])


def test_a_dataset_gives_the_same_model_for_many_fits():
    X, y = frame()
    weights, labels = np.linspace(0.5, 2, len(y)), y > y.mean()
    dataset = fb.Dataset(X, labels, sample_weight=weights, max_bins=30)
    for make in (regressor, classifier):
        assert fingerprint(make().fit(dataset)) == fingerprint(make(max_bins=30).fit(X, labels, weights))


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [({"tree_method": "exact"}, (), "exact"), ({"max_bins": 9}, (), "max_bins"), ({}, (np.zeros(500),), "own y")],
)
def test_a_dataset_refuses_what_it_would_silence(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(fb.Dataset(*numbers()), *arguments)
