"""Reading the columns of pandas, Polars and PyArrow frames, through narwhals."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastboost._core.caching import FIRST_USE, import_late
from fastboost.data.read.columns import (
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    VectorColumn,
    as_label,
    factorise,
    read_array,
    read_distinct,
    read_objects,
)
from fastboost.data.read.periods import as_periods
from fastboost.data.read.tables import plain_name
from fastboost.data.read.zones import zone_name

MIN_QUERY_ROWS = 2000  # Polars takes longer to plan a query than Python takes to go through fewer rows.


def read_series(native: Any) -> RawColumn:
    """Read a pandas or Polars series, or a PyArrow chunked array, as a raw column."""
    if _is_plain_numbers(native):  # narwhals would take fifty times as long.
        return NumberColumn(native.to_numpy())
    if str(getattr(native, "dtype", "")).startswith("Sparse"):
        return read_array(np.asarray(native))
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):  # pandas fails on some Arrow types that it wraps.
        native = sys.modules["pyarrow"].chunked_array(native.array.__arrow_array__())
    if (periods := as_periods(native)) is not None:
        return read_objects(periods.tolist())
    series = nw.from_native(native, series_only=True)
    if series.implementation.is_polars():
        series = series.alias("values")  # Polars would treat a name such as "^a.*$" as a regular expression.
    dtype = series.dtype
    if isinstance(dtype, nw.List | nw.Array):
        is_flat = len(getattr(dtype, "shape", ())) < 2
        if is_flat and (dtype.inner.is_numeric() or dtype.inner in (nw.Boolean, nw.Unknown)):
            return _read_vectors(series)
        if dtype.inner in (nw.String, nw.Categorical, nw.Enum):
            return read_objects(series.to_list())
    if dtype.is_nested():
        raise UnreadableColumn(f"its type is {dtype}: expand it into plain columns, or drop it")
    if dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean:
        # For pandas these calls swap the process's filters of warnings, which two threads at once would leave changed.
        with FIRST_USE if series.implementation.is_pandas() else nullcontext():
            return _read_numbers(series)
    if dtype in (nw.Datetime, nw.Duration):
        return _read_times(series)
    if dtype in (nw.Categorical, nw.Enum):
        return _read_categorical(series)
    if dtype in (nw.String, nw.Date) and str(getattr(native, "dtype", "")) != "object":
        return read_distinct(*_factorise(series))
    return read_objects(series.to_list())


def _is_plain_numbers(native: Any) -> bool:
    """Return whether `native` has a NumPy type of numbers, or is Polars' or PyArrow's numbers without a null."""
    if hasattr(type(native), "iloc"):
        return isinstance(native.dtype, np.dtype) and native.dtype.kind in "biuf"
    if hasattr(type(native), "chunks"):
        return bool(plain_name(native.type)) and not native.null_count
    return bool(plain_name(native.dtype)) and not native.null_count()


def _read_numbers(series: nw.Series) -> NumberColumn:
    if series.dtype.is_float():
        return NumberColumn(series.cast(nw.Float32 if series.dtype == nw.Float32 else nw.Float64).to_numpy())
    missing = series.is_null().to_numpy() if series.null_count() else None
    return NumberColumn(series.fill_null(False if series.dtype == nw.Boolean else 0).to_numpy(), missing)


def _read_vectors(series: nw.Series) -> VectorColumn:
    """Read a Polars or PyArrow column of lists or arrays of numbers, without making a Python object of each."""
    native = series.to_native()
    if series.implementation.is_polars():
        native = native.arr.to_list() if isinstance(series.dtype, nw.Array) else native
        lengths = native.list.len().cast(int).fill_null(-1)
        return VectorColumn(native.filter(lengths > 0).explode().cast(float).to_numpy(), lengths.to_numpy())
    compute = import_late("pyarrow.compute")
    lengths = compute.list_value_length(native).cast("int64").fill_null(-1)
    return VectorColumn(compute.list_flatten(native).cast("float32", safe=False).to_numpy(), lengths.to_numpy())


def _read_categorical(series: nw.Series) -> LabelColumn:
    column, native = LabelColumn.of(*_factorise(series), declared=True), series.to_native()
    if series.implementation.is_pyarrow():
        return replace(column, is_ordered=native.type.ordered)  # `values` already has every category, in order.
    column = replace(column, positions=native.array.codes) if series.implementation.is_pandas() else column
    if not (series.dtype == nw.Enum if series.implementation.is_polars() else native.dtype.ordered):
        return column
    ordered = list(map(as_label, native.dtype.categories.to_list()))
    places = {label: place for place, label in enumerate(ordered)}
    codes = np.array([*(places[label] for label in column.values), -1])[column.codes]
    return replace(column, codes=codes, values=ordered, is_ordered=True)


def _read_times(series: nw.Series) -> RawColumn:
    if zone := getattr(series.dtype, "time_zone", None):
        own = getattr(getattr(series.to_native(), "dtype", None), "tz", None)
        zone = zone_name(own) if own else zone
        if series.implementation.is_pyarrow():  # A cast needs no database of zones, which PyArrow may lack on Windows.
            series = series.cast(nw.Datetime(series.dtype.time_unit))  # type: ignore[attr-defined]
        else:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    times = read_array(series.to_numpy())
    return replace(times, zone=zone) if isinstance(times, TimeColumn) else times


def _factorise(series: nw.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's code (-1 if missing), and the values that the codes index, which may repeat.

    narwhals has no factorize, and each library's own is many times faster than one built from narwhals' operations.
    """
    native = series.to_native()
    if series.implementation.is_polars() and len(native) < MIN_QUERY_ROWS:
        return factorise(native.to_list())
    if series.implementation.is_polars():
        distinct = native.drop_nulls().unique()
        codes = native.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=int)
        return codes.fill_null(-1).to_numpy(), distinct.to_list()
    if series.implementation.is_pyarrow():
        parts: list[np.ndarray] = [np.empty(0, np.int64)]
        values: list[Any] = []
        for chunk in native.chunks if hasattr(native.type, "value_type") else [native.combine_chunks()]:
            coded = chunk.dictionary_encode()
            own = coded.indices.cast("int64").fill_null(-1).to_numpy()
            parts.append(np.where(own < 0, -1, own + len(values)))
            values += coded.dictionary.to_pylist()
        return np.concatenate(parts), values
    codes, distinct = native.factorize()
    return codes, distinct.tolist()
