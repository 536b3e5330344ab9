"""pandas' periods are the same dates in whatever holds them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import regressor

import fastboost as fb


def sales(frequency="M"):
    random = np.random.default_rng(0)
    steps = random.integers(60, size=300)
    X = pd.DataFrame({"when": pd.period_range("2015-01-01", periods=60, freq=frequency)[steps]})
    X = X.assign(when=X.when.mask(X.index == 1), units=random.integers(9, size=300))
    return X, (steps % 12 + X.units).to_numpy(float)


def unregistered(X):
    """Return `X` as PyArrow reads it in a process that has not heard of pandas' periods."""
    table = pa.table(X)
    notes = {"ARROW:extension:name": "pandas.period"}
    notes["ARROW:extension:metadata"] = table["when"].type.__arrow_ext_serialize__()
    return table.set_column(0, pa.field("when", pa.int64(), metadata=notes), table["when"].cast("int64"))


HOLDERS = {
    "table": pa.table,
    "unregistered": unregistered,
    "batch": lambda X: unregistered(X).to_batches()[0],
    "wrapped": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True),
    "polars": pl.from_pandas,
}


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W-WED", "D"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_periods_are_dates_in_arrow_and_polars(holder, frequency):
    if holder == "polars" and not hasattr(pl, "Extension"):
        pytest.skip("this Polars drops the type of periods")
    X, y = sales(frequency)
    held, model = HOLDERS[holder](X), regressor().fit(X, y)
    np.testing.assert_array_equal(model.predict(held), model.predict(X))
    np.testing.assert_array_equal(regressor().fit(held, y).predict(X), model.predict(X))


def test_a_new_process_reads_and_keeps_the_periods_and_durations_of_a_file(tmp_path):
    def python(*arguments):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)

    X, y = sales()
    waits = pd.to_timedelta(X.units * 90, "min")
    (tmp_path / "folder").mkdir()
    X.assign(wait=waits).to_parquet(tmp_path / "folder" / "rows.parquet")
    (model := regressor().fit(X, y)).save(tmp_path / "model.fb")
    options = "--keep when --keep wait --reasons 2"
    for rest in ("folder/rows.parquet -o out.csv", "folder -o out.parquet"):
        python(*f"-m fastboost predict model.fb {rest} {options}".split())
    text, stored = pd.read_csv(tmp_path / "out.csv", dtype=str), pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_array_equal(stored.prediction, model.predict(X))
    pd.testing.assert_series_equal(stored.when, X.when)
    assert text.when.fillna("").tolist() == X.when.dt.strftime("%Y-%m").fillna("").tolist()
    assert pd.to_timedelta(text.wait).tolist() == waits.tolist()
    explained = text[text.reason_1 == "when"].dropna(subset="when")
    assert len(explained) and explained.reason_1_value.tolist() == explained.when.tolist()


def test_streamed_periods_are_dates_as_the_time_too():
    def forecast(table):
        rows = fb.Dataset.from_batches(lambda: [table], target="y", time="when")
        return fb.FastBoostRegressor(effort="fast").fit(rows).predict(X)

    X, y = sales()
    X = X.assign(when=X.when.ffill())
    np.testing.assert_array_equal(forecast(unregistered(X.assign(y=y))), forecast(X.assign(y=y)))
