from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastboost._core.rows import WeightedRows
from fastboost._kernels.predict.features import RowEncoder
from fastboost.data.matrix import EncodedRows, StreamedMatrix
from fastboost.data.read.zones import zone_rules
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features.base import FeatureLayout
from fastboost.features.directions import Directions
from fastboost.features.formulas import CALENDAR_PARTS, Arithmetic, Calendar
from fastboost.features.signal import TargetSignal, random_places
from fastboost.features.statistics import Lookup, StatisticsDeriver


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Australia/Lord_Howe", "-03:30"])
def test_calendar_parts_are_in_local_time(zone):
    changes, offsets = zone_rules(zone)
    seconds = np.concatenate(
        [np.random.default_rng(0).integers(0, 2 * 10**9, 5000), changes[-200:-130], changes[-200:-130] - 1]
    )
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    found = Calendar((0,), CALENDAR_PARTS, changes, offsets).compute(EncodedRows(np.append(seconds, np.nan)[:, None]))
    minutes, days = 60 * times.hour + times.minute, times.day_of_year + ((times.month > 2) & ~times.is_leap_year)
    expected = [
        times.hour,
        times.day_of_week,
        times.day,
        times.month,
        minutes,
        np.minimum(days, 183),
        np.maximum(days, 182),
    ]
    np.testing.assert_array_equal(found[:, :-1], expected)
    assert np.isnan(found[:, -1]).all()


def test_a_statistic_is_the_smoothed_mean_of_earlier_rows_that_weigh_something():
    random = np.random.default_rng(0)
    codes, y, weights = random.integers(9, size=400) * 1.0, random.normal(size=400), 1.0 * (np.arange(400) % 5 > 0)
    rows = WeightedRows.of(400, weights)
    schema = Schema(1, special={0: ColumnSpec("category", tuple(range(9)))})
    deriver = StatisticsDeriver(codes[:, None], (0,), schema, {}, replace(rows, weights=None))
    signal = TargetSignal(-y[None], np.ones((1, 400)), rows, *[random_places(7, rows.layout.numbers)] * 2)
    stage = np.empty(400)
    for number, members in enumerate(signal.readers):
        stage[members] = number
    seen = (stage < stage[:, None]) & (codes == codes[:, None]) & (weights > 0)
    unit = np.abs(y[weights > 0]).mean()
    np.testing.assert_allclose(deriver.ordered(signal)[0], seen @ y / (seen.sum(axis=1) + 2) / unit, atol=1e-6)

    looked_up = deriver.fit(lambda: signal).compute(EncodedRows(np.array([[codes[0]], [np.nan]])))
    np.testing.assert_allclose(looked_up, [[np.sum(codes == codes[0]), 1], [deriver.ordered(signal)[0, 0], 0]])


def calendar_twin(calendar, seconds, own):
    is_known = np.abs(seconds) < 1e14
    seconds = np.where(is_known, seconds, 0)
    offsets = np.where(np.isnan(own), calendar.offsets[calendar.changes.searchsorted(seconds, "right")], own)
    days, time = np.divmod(np.floor(seconds + offsets).astype(np.int64), 86_400)
    months = days.astype("M8[D]").astype("M8[M]")
    day = days - months.astype("M8[D]").astype(np.int64) + 1
    month = months.astype(np.int64) % 12
    of_year = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])[month] + day
    parts = [time // 3600, (days + 3) % 7, day, month + 1, time // 60, of_year.clip(max=183), of_year.clip(182)]
    return np.where(is_known, parts, np.nan)


@given(st.lists(st.floats(-2e14, 2e14) | st.integers(-(10**10), 10**10), min_size=1, max_size=30))
def test_the_calendar_kernel_agrees_with_numpy(seconds):
    calendar, column = Calendar.of(0, ColumnSpec("datetime", zone="America/New_York")), np.array(seconds, float)
    expected = calendar_twin(calendar, column, np.nan)
    np.testing.assert_array_equal(calendar.compute(EncodedRows(column[:, None])), expected)
    requests = RowEncoder([None], None, [(calendar.step, 1)], 8).encode([[each] for each in seconds])
    np.testing.assert_array_equal(requests[:, 1:].T, expected)
    own = np.resize([19_800, np.nan, 0], len(column))
    found = calendar.compute(EncodedRows(column[:, None], offsets={0: own}))
    np.testing.assert_array_equal(found, calendar_twin(calendar, column, own))


def arithmetic_twin(random, matrix):
    first, second = matrix[:, [3, 1]].T + 0.0
    return Arithmetic((3, 1)), [first + second, first - second, first * second, first / second]


def directions_twin(random, matrix):
    scaling = np.array([[-1, -2, 0], [1, 2, 9], [0.1, 0.2, 0.3], [0.7, 1.3, 0]])
    directions, sums = Directions((3, 0, 1), tuple("abcde"), scaling, random.normal(size=(5, 3))), 0
    for index, (low, high, mean, factor), weights in zip((3, 0, 1), scaling.T, directions.weights.T, strict=True):
        sums = sums + weights[:, None] * np.nan_to_num((matrix[:, index].clip(low, high) - mean) * factor)
    return directions, sums


def lookup_twin(random, matrix, radices=(6, 7)):
    digits = np.where(np.isnan(matrix[:, [4, 2]]), np.array(radices) - 1, matrix[:, [4, 2]]).astype(int)
    keys = (digits[:, 0] * radices[1] + digits[:, 1]).tolist()
    known = sorted(set(keys))[1::2]
    values = random.normal(size=(2, len(known) + 1)).astype(np.float32)
    places = [known.index(key) if key in known else -1 for key in keys]
    return Lookup((4, 2), ("count", "mean"), radices, np.array(known), values), values[:, places]


STORAGES = {
    "by rows": np.ascontiguousarray,
    "by columns": lambda matrix: np.asfortranarray(matrix, np.float32),
    "sparse": sparse.csc_array,
    "streamed": lambda matrix: StreamedMatrix(matrix.shape, lambda: iter(np.split(matrix, [7, 900])), [2, 4], None),
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "twin", [arithmetic_twin, directions_twin, lookup_twin, partial(lookup_twin, radices=(600, 700))]
)
def test_a_kernel_has_the_bits_of_its_numpy_twin(twin, storage):
    random = np.random.default_rng(0)
    matrix = random.choice([0, -0.0, np.inf, np.nan, *random.normal(size=30).astype(np.float32)], (70_001, 5))
    matrix[:, [2, 4]] = random.choice([0, 1, 2, 3, 4, np.nan], (len(matrix), 2))
    with np.errstate(all="ignore"):
        derived, expected = twin(random, matrix)
    found = derived.compute(EncodedRows(STORAGES[storage](matrix)), n_threads=2)
    np.testing.assert_array_equal(found, np.array(expected, np.float32), strict=True)


def test_a_layout_numbers_the_derived_features_after_the_columns():
    pair, calendar = Arithmetic((0, 2), ("sum", "ratio")), Calendar.of(1, ColumnSpec("datetime"))
    layout = FeatureLayout(Schema(3, ("a", "at", "b")), (pair, calendar))
    assert layout.n_features == 12 and layout.groups == [(pair, range(3, 5)), (calendar, range(5, 12))]
    chosen = layout.select(lambda each, part: part in ("ratio", "day"))
    assert [layout.names[index] for index in chosen] == ["ratio(a, b)", "day(at)"]
