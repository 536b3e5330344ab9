"""pandas' periods in Arrow and Polars, where each is a count since 1970 of a frequency that the column's type names."""

import json
import sys
from typing import Any

import numpy as np

from fastboost._core.extras import need
from fastboost.data.read.columns import UnreadableColumn

_NAME = "pandas.period"
_NOT_A_TIME = np.iinfo(np.int64).min


def with_period_types(table: Any) -> Any:
    """Return `table`, in which periods have their own type if it is a PyArrow table or batch.

    Until pandas has registered that type, PyArrow reads them as integers, and leaves the type in the field's metadata.
    """
    for place, field in enumerate(table.schema if hasattr(type(table), "set_column") else ()):
        if (notes := field.metadata) and notes.get(b"ARROW:extension:name") == _NAME.encode():
            own = sys.modules["pyarrow"].array(_periods(np.empty(0, np.int64), notes[b"ARROW:extension:metadata"])).type
            table = table.set_column(place, field.name, own.wrap_array(table.column(place)))
    return table


def as_periods(column: Any) -> Any:
    """Return a PyArrow chunked array or a Polars series of periods as a pandas array, and any other column as None."""
    if hasattr(type(column), "chunks"):
        if getattr(column.type, "extension_name", None) == _NAME:
            counts = column.cast("int64").fill_null(_NOT_A_TIME)
            return _periods(counts.to_numpy(), column.type.__arrow_ext_serialize__())
    elif hasattr(column.dtype, "ext_name") and column.dtype.ext_name() == _NAME:
        return _periods(column.ext.storage().fill_null(_NOT_A_TIME).to_numpy(), column.dtype.ext_metadata())
    return None


def _periods(counts: np.ndarray, description: str | bytes) -> Any:
    pandas, frequency = need("pandas", "pandas"), json.loads(description)["freq"]
    try:
        return pandas.arrays.PeriodArray(counts, dtype=pandas.PeriodDtype(frequency))
    except (ValueError, TypeError):
        raise UnreadableColumn(f"this pandas knows no periods of {frequency!r}: save them as dates") from None
