"""Each kernel against a slow NumPy twin. Growth is tested in `tests/boosting/`, and prediction in `tests/model/`."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, special

from fastboost._core.rows import WeightedRows
from fastboost._kernels import binning, gradients, sampling
from fastboost._kernels.ingest import grids, hashing


@given(
    edges=arrays(np.float64, st.integers(0, 300), elements=st.floats(allow_nan=False, max_value=1e308), unique=True),
    values=arrays(np.float64, st.integers(1, 600), elements=st.floats()),
)
def test_binning_is_a_sorted_search(edges, values):
    edges = np.append(np.sort(edges), np.inf)
    values = np.concatenate([values, edges, np.nextafter(edges, np.inf)])
    twin = np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)
    starts, counts, found = (
        np.zeros(1, np.int64),
        np.array([len(edges)], np.int32),
        np.empty((1, len(values)), np.uint16),
    )
    binning.bin_columns(values[:, None], np.zeros(1, np.int32), grids.Grids(edges, starts, counts), found, 2)
    np.testing.assert_array_equal(found[0], twin)
    np.testing.assert_array_equal(binning.bin_entries(values, np.array([0, len(values)]), edges, starts, counts), twin)


def test_elementary_functions():
    x = np.linspace(-690, 690, 100_001)
    np.testing.assert_allclose(gradients.exps(x), np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(gradients.logs(np.exp(x)), x, rtol=1e-15, atol=1e-15)
    np.testing.assert_allclose(gradients.logistic(x), special.expit(np.column_stack([-x, x])), rtol=2e-15)
    raw = np.random.default_rng(0).normal(size=(4, 1000)) * 50
    gradients.softmax(raw, found := np.empty_like(raw), 2)
    np.testing.assert_allclose(found, special.softmax(raw, axis=0), rtol=1e-14)


@given(seed=st.integers(0, 10**6), count=st.integers(1, 3000), kind=st.sampled_from(["none", "whole", "any"]))
def test_sums_are_close_and_free_of_order(seed, count, kind):
    random = np.random.default_rng(seed)
    values, order = random.normal(size=count) * 10.0 ** random.integers(-30, 30), random.permutation(count)
    weights = {"none": np.ones(count), "whole": random.integers(1, 5, count) * 1.0, "any": random.random(count)}[kind]
    rows = WeightedRows.of(count, None if kind == "none" else weights)
    total = rows.total(values)
    assert total == pytest.approx(math.fsum(values * weights), abs=1e-11 * np.abs(values).max(), rel=0)
    assert total == rows.take(order).total(values[order])
    groups = random.integers(5, size=count, dtype=np.int32)
    sums, group_weights = rows.group_totals(values, groups, 5)
    np.testing.assert_allclose(sums, np.bincount(groups, values * weights, 5), atol=1e-11 * np.abs(values).max())
    np.testing.assert_allclose(group_weights, np.bincount(groups, weights, 5))


@given(seed=st.integers(0, 10**6), count=st.integers(1, 500), level=st.sampled_from([0.03, 0.5, 0.875]))
def test_group_quantiles(seed, count, level):
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=count).round(1), random.integers(1, 4, count)
    groups = random.integers(4, size=count, dtype=np.int32)
    found = WeightedRows.of(count, weights * 1.0).group_quantiles(values, level, groups, 4)
    for group in np.unique(groups):
        assert found[group] == np.quantile(values.repeat(weights * (groups == group)), level, method="inverted_cdf")


@given(key=st.integers(0, 2**64 - 1), size=st.integers(1, 2000))
def test_shuffle_is_a_permutation(key, size):
    np.testing.assert_array_equal(np.sort(sampling.shuffle(key, np.arange(size), np.full(size, size))), np.arange(size))


def test_rows_hash_alike_just_when_they_are_equal():
    matrix = np.random.default_rng(0).choice([0.0, -0.0, 1.0, 2.5, np.nan, -np.nan], size=(3000, 4))
    hashes = hashing.hash_dense(matrix, 2)
    kinds = np.unique(np.nan_to_num(matrix, nan=9) + 0.0, axis=0, return_inverse=True)[1].ravel()
    assert len(set(zip(kinds, hashes, strict=True))) == len(set(kinds)) == len(set(hashes))
    rows = sparse.csr_array(matrix.astype(np.float32))
    np.testing.assert_array_equal(
        hashing.hash_sparse(rows.data, rows.indices.astype(int), rows.indptr.astype(int)), hashes
    )


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)))
def test_keys_are_numbered_in_order_of_appearance(keys):
    distinct, places = hashing.factorise(np.array(keys, np.int64))
    assert distinct.tolist() == list(dict.fromkeys(keys))
    assert distinct[places].tolist() == keys
