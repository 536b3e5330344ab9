import numpy as np
import pytest
from helpers import classifier, fingerprint, numbers, regressor
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

import fastboost as fb
from fastboost.data import bins
from fastboost.data.dataset import unpack


def thin_table(seed=0, n_rows=800):
    """Flags, one-hot groups, scattered numbers with NaN, and columns that are mostly not zero."""
    random = np.random.default_rng(seed)
    flags, one_hot = random.random((n_rows, 15)) < 0.05, np.eye(12)[random.integers(12, size=n_rows)]
    scattered = np.where(random.random((n_rows, 10)) < 0.1, random.normal(size=(n_rows, 10)).round(1), 0)
    scattered[random.random((n_rows, 10)) < 0.01] = np.nan
    gappy = np.where(random.random((n_rows, 2)) < 0.03, np.nan, flags[:, :2])
    X = np.hstack(
        [flags, one_hot, scattered, gappy, 1.0 * (random.random((n_rows, 2)) < 0.95), random.normal(size=(n_rows, 1))]
    )
    return X, np.nan_to_num(X) @ random.normal(size=X.shape[1]) + random.normal(size=n_rows) / 4


@pytest.mark.parametrize(
    "kind",
    [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix, sparse.dok_array, sparse.bsr_array],
)
def test_an_absent_entry_is_zero_in_every_format(kind):
    X, y = thin_table()
    model = regressor().fit(kind(X), y)
    assert fingerprint(model) == fingerprint(regressor().fit(X, y))
    np.testing.assert_array_equal(model.predict(kind(X)), model.predict(X))


@given(
    seed=st.integers(0, 10**6),
    options=st.sampled_from(
        [
            {},
            {"grow_policy": "leafwise"},
            {"grow_policy": "symmetric"},
            {"min_samples_leaf": 4},
            {"reg_alpha": 0.5, "reg_lambda": 0},
            {"subsample": 0.6, "colsample_bytree": 0.7, "colsample_bynode": 0.7},
        ]
    ),
)
def test_entries_and_bundles_give_the_model_of_dense_columns(seed, options):
    X, y = thin_table(seed)
    compact = classifier(5, **options).fit(sparse.csr_array(X), y > np.median(y))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bins, "SPARSE_SHARE", 2)
        assert fingerprint(classifier(5, **options).fit(X, y > np.median(y))) == fingerprint(compact)


def test_one_hot_columns_share_a_bundle():
    X = sparse.csr_array(np.eye(40)[np.arange(2000) % 40])
    (page,) = unpack(fb.Dataset(X, np.zeros(2000)))[1].pages
    assert [tile.by_row.shape for tile in page.tiles] == [(2000, 1)]
    assert not len(page.by_row.bins)


def test_sparse_input_is_never_made_dense():
    rows = np.arange(200_000)  # dense, this would take 320 GB
    X, y = sparse.coo_array((np.ones(200_000), (rows, rows**2 % 200_003))).tocsr(), np.zeros(200_000)
    y[0] = 1
    assert regressor(2, max_depth=2).fit(X, y).predict(X).argmax() == 0


def test_duplicate_entries_are_summed_and_bad_indices_refused():
    X = sparse.csr_array((np.ones(3), [0, 0, 0], [0, 2, 3, 3]), shape=(3, 1))
    model = regressor(learning_rate=1, reg_lambda=0).fit(X, [2.0, 1.0, 0.0])
    np.testing.assert_allclose(model.predict([[2.0], [1.0], [0.0]]), [2, 1, 0], atol=1e-9)
    X.indices[2] = 99
    with pytest.raises(ValueError, match="ind"):
        model.predict(X)


@pytest.mark.parametrize(
    "options", [{"n_estimators": 4, "colsample_bynode": 0.5, "monotone_constraints": {7: 1}}, {"learning_rate": 0.6}]
)
def test_empty_columns_get_no_bins_and_change_nothing(options):
    values, y = numbers(300)
    dense = np.zeros((300, 20))
    dense[:, [1, 7, 8, 12, 18]] = values
    assert unpack(fb.Dataset(sparse.csr_array(dense), y))[1].features.tolist() == [1, 7, 8, 12, 18]
    model = fb.FastBoostRegressor(**options)
    assert fingerprint(clone(model).fit(sparse.csr_array(dense), y)) == fingerprint(model.fit(dense, y))
