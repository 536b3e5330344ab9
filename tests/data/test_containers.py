"""Any container of the same table gives the same model and the same predictions."""

import datetime as dt
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fingerprint, fingerprint_but, frame, memoriser, numbers, regressor
from hypothesis import given
from hypothesis import strategies as st

from fastboost.data.examples import read_examples
from fastboost.data.read.tables import Batch, Batches
from fastboost.model.model import model_data

FRAMES = {
    "pandas": lambda X: X,
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: pa.Table.from_pandas(X).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda X: X.astype(object),
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).with_columns(pl.col("city").cast(pl.Categorical)),
    "arrow": pa.Table.from_pandas,
    "arrow in chunks": lambda X: pa.concat_tables(
        [pa.Table.from_pandas(X).slice(0, 99), pa.Table.from_pandas(X).slice(99)]
    ),
    "record batch": pa.RecordBatch.from_pandas,
    "columns": lambda X: pa.Table.from_pandas(X).to_pydict(),
    "records": lambda X: pa.Table.from_pandas(X).to_pylist(),
    "rows": lambda X: [tuple(row.values()) for row in pa.Table.from_pandas(X).to_pylist()],
    "array": lambda X: X.to_numpy(),
}


@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_frames(convert):
    X, y = frame()
    model = regressor().fit(X, y)
    np.testing.assert_array_equal(model.predict(convert(X)), model.predict(X))
    converted = regressor().fit(convert(X), y)
    assert fingerprint_but(converted, "schema") == fingerprint_but(model, "schema")  # some containers have no names
    np.testing.assert_array_equal(converted.predict(convert(X)), model.predict(X))


def read_only(X):
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"?" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


ARRAYS = [
    np.asfortranarray,
    read_only,
    unaligned,
    np.ndarray.tolist,
    np.ma.array,
    lambda X: X.repeat(2, axis=1)[:, ::2],
]
ARRAYS += [lambda X: X[::-1].copy()[::-1], lambda X: np.rec.fromarrays(X.T)]
ARRAYS += [lambda X, dtype=dtype: X.astype(dtype) for dtype in (">f8", ">i2", "f2", "f4", "g", "i1", "u8", "O")]


@pytest.mark.parametrize("convert", ARRAYS)
def test_arrays(convert):
    X, y = numbers(300)
    X = np.abs(X * 10).round()
    model = regressor().fit(X, y)
    np.testing.assert_array_equal(model.predict(convert(X.copy())), model.predict(X))
    assert fingerprint_but(regressor().fit(convert(X.copy()), y), "schema") == fingerprint_but(model, "schema")


def test_a_mask_means_missing():
    X, y = numbers(missing=0.2)
    masked = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    assert fingerprint(regressor().fit(masked, y)) == fingerprint(regressor().fit(X, y))


@pytest.mark.parametrize("array", [np.zeros((9, 2)), np.zeros((9, 2), np.float32, order="F")])
def test_floats_are_not_copied(array):
    assert np.shares_memory(read_examples(Batches.whole(Batch(array, np.zeros(9)))).encoded.matrix, array)


Colour = enum.Enum("Colour", ["RED", "GREEN", "BLUE"])
COLUMNS = {
    "decimals": [Decimal("1.10"), Decimal("1.11"), None],
    "dates": [dt.date(1500, 1, 1), dt.date(9999, 12, 31), None],
    "times": [dt.time(1, 2), dt.time(1, 2, 3), None],
    "durations": [dt.timedelta(seconds=1), dt.timedelta(days=-3), None],
    "instants": [dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime(2020, 1, 1, 0, 0, 0, 1000, tzinfo=dt.UTC), None],
    "bytes": [b"\xff", b"a", None],
    "booleans": [True, False, None],
    "huge integers": [2**62 + 1, 2**62 + 2, 2**62 + 3],
    "epoch seconds": [1_800_000_000, 1_800_000_001, 1_800_000_060],
    "infinities": [-np.inf, 0.0, np.inf],
    "extremes": [-1.7e308, 5e-324, 1.7e308],
    "awkward text": ["", " ", "nan"],
}


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_each_type_is_told_apart_and_read_alike(values):
    table = pa.table({"x": values})
    model = memoriser().fit({"x": values}, [1.0, 2.0, 3.0])
    for X in (
        table,
        pl.from_arrow(table),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame({"x": values}, dtype=object),
    ):
        np.testing.assert_allclose(model.predict(X), [1, 2, 3])


@pytest.mark.parametrize(
    "values",
    [
        list(Colour),
        [uuid.UUID(int=index) for index in range(3)],
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.cut([1, 2, 3], 3),
        pd.arrays.SparseArray([0, 1, 2]),
        pd.array([1, None, 3], "Int8"),
        pd.Categorical([1.5, 2, "a"]),
    ],
)
def test_other_pandas_columns(values):
    X = pd.DataFrame({"x": values})
    np.testing.assert_allclose(memoriser().fit(X, [1.0, 2.0, 3.0]).predict(X), [1, 2, 3])


@given(
    st.one_of(
        st.lists(st.none() | kind, min_size=1, max_size=30)
        for kind in (
            st.floats(),
            st.integers(-(2**40), 2**40),
            st.booleans(),
            st.text(max_size=3),
            st.dates(),
            st.datetimes(),
        )
    )
)
def test_any_column_is_read_alike_from_any_library(values):
    y, table = np.arange(len(values)), pa.table({"x": values})
    model = memoriser().fit(table, y)
    for X in ({"x": values}, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)):
        np.testing.assert_array_equal(model.predict(X), model.predict(table))
        np.testing.assert_array_equal(memoriser().fit(X, y).predict(table), model.predict(table))


@pytest.mark.parametrize("values", [[["a", 1], ["b"]], [{"a": 1}, {"a": 2}], [1j, 2j], [object(), object()]])
def test_what_cannot_be_read_is_named(values):
    with pytest.raises((TypeError, ValueError), match="column 'odd'"):
        regressor().fit(pd.DataFrame({"fine": [1, 2], "odd": values}), [0, 1])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros(2), "Reshape"),
        (pd.Series({"columns": 1.0, "collect": 2.0}), "Reshape"),
        (np.zeros((2, 2, 2)), "rows and columns"),
        (np.zeros((2, 0)), "0 feature"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "named 'a'"),
        (pl.LazyFrame({"a": [1, 2]}), "collect"),
        (np.broadcast_to(np.float32(0), (2**31, 1)), "limit"),
        (np.broadcast_to(np.float32(0), (2, 2**24 + 1)), "limit"),
    ],
)
def test_what_is_no_table_is_refused(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        regressor().fit(X, [0, 1])


def test_no_rows_give_no_predictions():
    X, y = frame()
    model = regressor().fit(X, y)
    assert model.predict(X[:0]).shape == (0,)
    assert model_data(model).schema.n_columns == 6
