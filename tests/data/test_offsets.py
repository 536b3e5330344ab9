"""Local hours in a column whose timestamps have different offsets from UTC."""

import datetime as dt
import pickle
import time
import zoneinfo
from importlib import resources

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from helpers import cut, fingerprint, regressor, run_c, run_onnx

import fastboost as fb
from fastboost.model.model import model_data

HOURS = np.random.default_rng(0).integers(500 * 24, size=1500)


def local(zone, hours=HOURS):
    return pd.Series(pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(hours, "h")).dt.tz_convert(zone)


def as_text(times):
    return pd.DataFrame({"at": [each.isoformat() for each in times]})


def hour_teller(table, hours):
    return regressor(5, learning_rate=1, reg_lambda=0, derive_features=True).fit(table, hours)


@pytest.fixture(scope="module")
def berlin():
    times = local("Europe/Berlin")
    return pickle.loads(pickle.dumps(hour_teller(as_text(times), times.dt.hour)))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "Australia/Adelaide"])
def test_text_objects_and_batches_give_the_model_of_the_zoned_column(zone):
    times = local(zone, np.sort(HOURS))
    y, objects = times.dt.hour.to_numpy(), list(map(dt.datetime.fromisoformat, as_text(times)["at"]))
    models = [hour_teller(table, y) for table in (as_text(times), {"at": objects})]
    for table in (as_text(times), pd.DataFrame({"at": pd.Series(objects, dtype=object)})):
        batches = cut({"X": table, "y": y}, [100, 400, 800])
        models.append(hour_teller(fb.Dataset.from_batches(lambda batches=batches: batches), None))
    for model in models:
        assert fingerprint(model)["forest"] == fingerprint(hour_teller(times.to_frame("at"), y))["forest"]
        assert model_data(model).schema[0].offsets == model_data(models[0]).schema[0].offsets is not None


def test_a_timestamp_s_own_offset_gives_its_hour(berlin):
    times = local("America/New_York")
    one_instant = ["2023-06-01T12:00+02:00", "2023-06-01T05:00-05:00"]
    for rows in (as_text(times), times.to_frame("at"), as_text(times)[:9], as_text(times)[:9].to_dict("records")):
        np.testing.assert_allclose(berlin.predict(rows)[:9], times.dt.hour[:9], atol=1e-6)
    for values in (one_instant, list(map(dt.datetime.fromisoformat, one_instant))):
        np.testing.assert_allclose(berlin.predict({"at": values}), [12, 5], atol=1e-6)


def test_times_without_an_offset_get_those_of_training_also_in_later_years(berlin, tmp_path):
    times = local("Europe/Berlin", np.r_[HOURS[:200], 24 * np.array([600, 720, 900, 1100])])
    table = times.dt.tz_convert("UTC").to_frame("at")
    found = (
        berlin.predict(table),
        berlin.predict(table[-9:]),
        run_c(berlin, table, tmp_path)[0, :, 0],
        run_onnx(berlin, table)[0],
    )
    for hours in found:
        np.testing.assert_allclose(hours, times.dt.hour[-len(hours) :], atol=1e-6)


@pytest.mark.filterwarnings("error::fastboost.warnings.ReadingWarning")
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "Australia/Sydney"])
def test_half_a_year_gives_the_later_changes_of_its_zone_to_the_hour(zone):
    times, later = local(zone, np.arange(180 * 24)), local(zone, np.arange(180 * 24, 4 * 365 * 24))
    model = hour_teller(as_text(times), times.dt.hour)
    np.testing.assert_allclose(model.predict(later.dt.tz_convert("UTC").to_frame("at")), later.dt.hour, atol=1e-6)


def test_offsets_that_no_zone_has_had_get_a_warning_and_the_last_one_holds():
    times = [*local("+01:00", np.arange(500)), *local("+04:15", np.arange(500, 1000))]
    with pytest.warns(fb.warnings.ReadingWarning, match="column 'at' has offsets from UTC that do not show"):
        model = hour_teller(as_text(times), [time.hour for time in times])
    assert model.predict({"at": "2030-06-01T00:00Z"}) == pytest.approx(4)


@pytest.mark.filterwarnings("error::fastboost.warnings.ReadingWarning")
@pytest.mark.parametrize("extra", [[], ["0001-01-02T00:00-08:00"]])
def test_of_the_zones_that_fit_and_later_part_most_decide(extra):
    times = local("America/Los_Angeles", np.arange(-4 * 365 * 24, -3 * 365 * 24, 5))  # Yukon's too, until 2020
    model = hour_teller({"at": [*extra, *as_text(times)["at"]]}, [0] * len(extra) + list(times.dt.hour))
    assert model.predict({"at": "2023-01-01T20:00Z"}) == pytest.approx(12)


def test_rows_from_several_places_keep_their_own_hours_and_others_get_the_commonest():
    times = [*local("Asia/Tokyo")[:900], *local("America/Lima")[900:]]
    model = hour_teller(as_text(times), [time.hour for time in times])
    np.testing.assert_allclose(model.predict(as_text(times)), [time.hour for time in times], atol=1e-6)
    assert model.predict({"at": "2023-06-01T00:00Z"}) == pytest.approx(9)


def test_with_one_offset_in_training_any_other_is_converted():
    times = local("+01:00")
    assert hour_teller(as_text(times), times.dt.hour).predict({"at": "2023-06-01T05:00-05:00"}) == pytest.approx(11)


def test_a_dataset_as_eval_set_keeps_its_own_offsets():
    times, others = local("Europe/Berlin"), local("America/New_York")
    model = regressor(5, learning_rate=1, reg_lambda=0, derive_features=True)
    model.fit(as_text(times), times.dt.hour, eval_set=[fb.Dataset(as_text(others), others.dt.hour)])
    assert model.history_["eval_0"]["rmse"][-1] < 1e-6


def test_london_keeps_its_summer_hours_through_a_reader_that_converts_to_utc():
    times = local("Europe/London")
    model, converted = hour_teller(as_text(times), times.dt.hour), times.dt.tz_convert("UTC").to_frame("at")
    for rows in (converted, converted[:20], as_text(times)):
        np.testing.assert_allclose(model.predict(rows)[:20], times.dt.hour[:20], atol=1e-6)
    assert model.predict({"at": "2023-07-01T05:00+00:00"}) == pytest.approx(5)


@pytest.mark.parametrize("open_zone", [tz.tzfile, zoneinfo.ZoneInfo.from_file])
@pytest.mark.parametrize("name", ["America/New_York", "Asia/Tokyo", "Australia/Adelaide"])
def test_a_zone_without_a_key_gives_the_hours_of_a_season_that_training_lacked(name, open_zone):
    with resources.files("tzdata").joinpath("zoneinfo", name).open("rb") as file:
        zone = open_zone(file)
    january, later = local(name, np.arange(720)), local(name)
    model = hour_teller({"at": [each.to_pydatetime().astimezone(zone) for each in january]}, january.dt.hour)
    np.testing.assert_allclose(model.predict({"at": later.dt.tz_convert("UTC")}), later.dt.hour, atol=0.1)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs POSIX")
@pytest.mark.parametrize("name", ["Europe/London", "America/Chicago"])
def test_the_machine_s_own_zone(monkeypatch, name):
    times = local(name)
    try:
        monkeypatch.setenv("TZ", name)
        time.tzset()
        model = hour_teller({"at": times.dt.tz_convert(tz.tzlocal())}, times.dt.hour)
    finally:
        monkeypatch.undo()
        time.tzset()
    np.testing.assert_allclose(model.predict({"at": times}), times.dt.hour, atol=0.1)


@pytest.mark.filterwarnings("ignore::fastboost.warnings.ReadingWarning")
def test_a_zone_with_rules_of_its_own_keeps_its_offsets():
    times = [each.to_pydatetime().astimezone(tz.tzstr("AAA3BBB,M2.1.0,M8.1.0")) for each in local("UTC")]
    hours = [each.hour for each in times]
    np.testing.assert_allclose(hour_teller({"at": times}, hours).predict({"at": times}), hours, atol=0.1)
