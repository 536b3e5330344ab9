"""Folders as Spark, Hive, Dask and Polars write them."""

import datetime as dt
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from helpers import fingerprint, numbers, regressor

import fastboost as fb
from fastboost.data.read.parquet import parquet_reader

X, Y = numbers(240, 2)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(y=Y)


def write(folder, names, table=TABLE):
    for name, rows in zip(names, np.array_split(np.arange(len(table)), len(names)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.iloc[rows].to_parquet(folder / name)


def assert_reads(source, table=TABLE):
    # A sample makes the model depend on the rows' order.
    streamed, whole = regressor(3, subsample=0.7), regressor(3, subsample=0.7).fit(table.drop(columns="y"), table.y)
    assert fingerprint(streamed.fit(fb.Dataset.from_parquet(source, "y"))) == fingerprint(whole)
    np.testing.assert_array_equal(streamed.predict(table.drop(columns="y")), whole.predict(table.drop(columns="y")))


@pytest.mark.parametrize("form", ["{}", "{}/**/*", "{}/*", "a URI"])
def test_parts_are_known_by_content_and_come_in_natural_order(form, tmp_path):
    write(
        folder := tmp_path / "_my.table",
        ["2/deep/x.parq", "10/000000_0", "part.02.parquet", "part.2.parquet", "part.10"],
    )
    write(folder, ["_temporary/0/part.parquet", ".hidden.parquet", "2/.old/part.parquet", "_metadata"], TABLE * 9)
    (folder / "README.md").write_text("about")
    (folder / "SUCCESS").touch()
    assert_reads(folder.as_uri() if form == "a URI" else form.format(folder))


@pytest.mark.skipif(sys.platform == "win32", reason="making a link takes a privilege")
def test_linked_folders_are_followed_once(tmp_path):
    write(tmp_path, ["table/a/0.parquet", "elsewhere/0.parquet"])
    (tmp_path / "table" / "b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "table" / "latest").symlink_to(tmp_path / "table" / "a")
    assert_reads(tmp_path / "table")


def test_a_part_that_is_cut_short_is_an_error(tmp_path):
    write(tmp_path, ["0", "1"])
    (tmp_path / "1").write_bytes((tmp_path / "1").read_bytes()[:-99])
    with pytest.raises(ValueError, match="/1: "):
        fb.Dataset.from_parquet(tmp_path, "y")


@pytest.mark.parametrize(
    ("spellings", "values"),
    [
        (["02", "9", "10"], [2, 9, 10]),
        (["01234", "10115", "80331"], ["01234", "10115", "80331"]),
        (["007", "07", "7"], ["007", "07", "7"]),
        (["2024-01-31", "2024-02-01", "__HIVE_DEFAULT_PARTITION__"], [dt.date(2024, 1, 31), dt.date(2024, 2, 1), None]),
        (["1", "12345678901", "12345678902"], [1, 12345678901, 12345678902]),
        (["2024-01-31", "2024-02-31", "a%2Fb"], ["2024-01-31", "2024-02-31", "a/b"]),
    ],
)
def test_partition_keys(spellings, values, tmp_path):
    table = TABLE.assign(y=Y + np.repeat([0, 9, 3], 80))
    write(tmp_path, [f"_key={text}/part.parquet" for text in spellings], table)
    assert_reads(tmp_path, table.assign(_key=[value for value in values for _ in range(80)]))


def test_nested_partition_keys_come_outermost_first_and_may_all_be_null(tmp_path):
    write(tmp_path, [f"z%20one={n}/c=__HIVE_DEFAULT_PARTITION__/m={-n}/part=0.parquet" for n in (1, 2)])
    keys = np.repeat([1, 2], 120)
    assert_reads(tmp_path, TABLE.assign(**{"z one": keys, "c": np.nan, "m": -keys}))


def test_a_pyarrow_dataset_with_its_filter(tmp_path):
    write(tmp_path, ["0.parquet", "1.parquet"])
    assert_reads(ds.dataset(tmp_path))
    assert_reads(ds.dataset(tmp_path).filter(ds.field("a") > 0), TABLE[TABLE.a > 0])


def test_int96_timestamps_do_not_wrap_around(tmp_path):
    times = [dt.datetime(1, 1, 1), dt.datetime(2024, 5, 6, 7, 8, 9, 10), None, dt.datetime(9999, 12, 31)]
    pq.write_table(pa.table({"at": times}), tmp_path / "0.parquet", use_deprecated_int96_timestamps=True)
    ((_, rows),) = parquet_reader(tmp_path, None, [])()
    assert rows["at"].to_pylist() == times
