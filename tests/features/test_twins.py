from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fastboost._core.rows import WeightedRows
from fastboost.data.matrix import EncodedRows
from fastboost.data.read.zones import zone_rules
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features.calendar import CALENDAR_PARTS, Calendar
from fastboost.features.signal import TargetSignal, random_places
from fastboost.features.statistics import StatisticsDeriver


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Australia/Lord_Howe", "-03:30"])
def test_calendar_parts_are_in_local_time(zone):
    changes, offsets = zone_rules(zone)
    seconds = np.concatenate(
        [np.random.default_rng(0).integers(0, 2 * 10**9, 5000), changes[-200:-130], changes[-200:-130] - 1]
    )
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    found = Calendar((0,), CALENDAR_PARTS, changes, offsets).compute(EncodedRows(np.append(seconds, np.nan)[:, None]))
    np.testing.assert_array_equal(found[:, :-1], [times.hour, times.day_of_week, times.day, times.month])
    assert np.isnan(found[:, -1]).all()


def test_a_statistic_is_the_smoothed_mean_of_earlier_rows_that_weigh_something():
    random = np.random.default_rng(0)
    codes, y, weights = random.integers(9, size=400) * 1.0, random.normal(size=400), 1.0 * (np.arange(400) % 5 > 0)
    rows = WeightedRows.of(400, weights)
    schema = Schema(1, special={0: ColumnSpec("category", tuple(range(9)))})
    deriver = StatisticsDeriver(codes[:, None], (0,), schema, replace(rows, weights=None))
    signal = TargetSignal(-y[None], np.ones((1, 400)), rows, *[random_places(7, rows.layout.numbers)] * 2)
    stage = np.empty(400)
    for number, members in enumerate(signal.readers):
        stage[members] = number
    seen = (stage < stage[:, None]) & (codes == codes[:, None]) & (weights > 0)
    unit = np.abs(y[weights > 0]).mean()
    np.testing.assert_allclose(deriver.ordered(signal)[0], seen @ y / (seen.sum(axis=1) + 2) / unit, atol=1e-6)

    looked_up = deriver.fit(lambda: signal).compute(EncodedRows(np.array([[codes[0]], [np.nan]])))
    np.testing.assert_allclose(looked_up, [[np.sum(codes == codes[0]), 1], [deriver.ordered(signal)[0, 0], 0]])
