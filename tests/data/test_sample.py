"""The one sampler of rows, and the columns and rows that must not affect a model."""

import numpy as np
import pytest
from helpers import fingerprint_but, frame, notes, numbers
from hypothesis import given
from hypothesis import strategies as st

import fastboost as fb
from fastboost._core.rows import WeightedRows


@given(st.lists(st.sampled_from([0, 0, 0.5, 1, 3]), min_size=1, max_size=200), st.integers(1, 60), st.integers(0, 99))
def test_a_sample_has_one_row_of_each_run_of_the_rows_with_weight(weights, size, key):
    rows, counted = WeightedRows.of(len(weights), np.array(weights, float)), np.flatnonzero(weights)
    sample, count = rows.sample(size, key), min(size, len(counted))
    places, bounds = counted.searchsorted(sample.chosen), np.arange(count + 1) * len(counted) // max(count, 1)
    assert counted[places].tolist() == sample.chosen.tolist() and len(places) == count
    assert np.all((bounds[:-1] <= places) & (places < bounds[1:]))
    assert sample.chosen.tolist() == counted[WeightedRows.of(len(counted)).sample(size, key).chosen].tolist()
    assert rows.last(size).chosen.tolist() == counted[-size:].tolist()


@pytest.mark.parametrize("options", [{"learning_rate": 0.5}, {"n_estimators": 9, "derive_features": "all"}])
def test_the_values_of_an_ignored_column_do_not_matter(options):
    X, y = frame(900)
    X, patient = X.join(notes()[0][["note"]]), np.arange(900) // 6
    X["vector"] = list(numbers(900, 3, seed=6)[0])
    X[[f"noise {index}" for index in range(12)]] = numbers(900, 12, seed=5)[0]
    fits = [
        fb.FastBoostRegressor(ignored_features=["a", "b"], **options).fit(X.assign(a=a, b=b)[["a", *X, "b"]], y)
        for a, b in (
            (0.0, 1.0),
            (y, [f"level {each}" for each in (y * 9).round()]),
            (patient, X["note"]),
            (list(X.filter(like="noise").to_numpy()), None),
        )
    ]
    assert len({repr((fingerprint_but(each, "schema"), each.model_._data.record.findings)) for each in fits}) == 1
