"""No bin edge lies between values that differ only by rounding."""

import numpy as np
import pytest
from helpers import memoriser
from scipy import sparse

import fastboost as fb

HOURS = np.arange(24 * 90)


def n_told_apart(values, hold=np.asarray):
    column = hold(np.array(values)[:, None])
    return len(np.unique(memoriser().fit(column, np.random.default_rng(0).random(len(values))).predict(column)))


@pytest.mark.parametrize(
    ("values", "n_values"),
    [
        ([0.1 + 0.2, 0.3, 0.5, 2.9999999999999996, 3], 3),
        ([0.1 + 0.2, 0.3], 1),
        (np.sin(2 * np.pi * HOURS / 24), 13),
        (np.sin(2 * np.pi * (np.arange(24, dtype=np.float32) / 24)), 13),
        ([-2e-16, 0, 1e-16, 1, -1], 3),
    ],
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_roundings_of_one_value_share_a_bin(values, n_values, hold):
    assert n_told_apart(values, hold) == n_values


@pytest.mark.parametrize(
    "values",
    [
        np.arange(50) * 1e-20,
        [*np.arange(50) * 1e-20, -999],
        10.0 ** np.arange(-30, 1),
        [*10.0 ** np.arange(-40, -12, 3), *np.linspace(0.1, 1, 30)],
        np.float32([0, 1e-8, 5e-8, 1e-7, -1]),
        [0, 1e6, 1e6 + 0.25, 2e6],
        [0, *2.0**52 + np.arange(9)],
        [0, *1e6 + np.arange(9) / 1000],
        1.7e9 + np.arange(50) / 1e6,
    ],
    ids=[
        "tiny units",
        "tiny units and a marker",
        "many decades",
        "p-values",
        "doses",
        "quarters",
        "large integers",
        "ten digits",
        "microseconds",
    ],
)
def test_real_differences_are_kept_however_small(values):
    assert n_told_apart(values) == len(values)


def test_the_automatic_mode_predicts_alike_from_a_file_with_fewer_digits():
    X = np.column_stack(
        [wave(2 * np.pi * turn) for turn in (HOURS % 24 / 24, HOURS // 24 % 7 / 7) for wave in (np.sin, np.cos)]
    )
    y = np.isin(HOURS % 24, (7, 12, 18)) * (HOURS // 24 % 7 < 5) + np.random.default_rng(0).normal(0, 0.02, len(X))
    model = fb.FastBoostRegressor(learning_rate=0.2, cv=2).fit(X, y, groups=HOURS // 168)
    np.testing.assert_allclose(model.predict(X.round(10)), model.predict(X), atol=0.01)
