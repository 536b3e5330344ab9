"""Finding a forecast's time column, and the categorical columns that tell its series apart."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core import limits
from fastboost._kernels.predict.lines import MAX_SERIES_COLUMNS
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import EncodedRows, chunks, column_of
from fastboost.features.formulas import Calendar
from fastboost.features.statistics import combine_codes, have_unseen

MIN_SERIES_ROWS = 8  # The series must have so many rows on average.
MIN_RECURRING_SHARE = 0.7  # This share of the latest fifth of the rows must belong to series that appeared before.
MAX_TRIED_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Series:
    """The rows of a fit as series in time. `columns`, `radices` and `keys` are as in `Lines`."""

    time: int  # The times are in this column.
    times: np.ndarray  # (rows,)
    columns: tuple[int, ...]
    radices: tuple[int, ...]
    keys: np.ndarray
    of_row: np.ndarray  # int32. Each row's series has this place in `keys`.
    months: np.ndarray | None  # int32. If the times are datetimes, each row has its month of the year, from 0.
    is_monthly: bool  # The times are all on one day of their month, or at its end, so a weekday tells nothing.
    are_pooled: np.ndarray  # The series at these places in `keys` are of unseen values, and take the shared line.


def find_time_column(data: TrainingData) -> int | None:
    """Return the first column that has the values of the argument `time`, or None. Every worker must call this."""
    if data.time is None:
        return None
    schema, is_equal = data.schema, np.ones(data.schema.n_columns, bool)
    for index, column in schema.special.items():
        is_equal[index] = not column.has_categories
    is_equal[list(data.ignored)] = False
    origins = {index: float(column.origin) for index, column in schema.special.items()}
    for rows, chunk in chunks(data.matrix):
        if not chunk.shape[0]:
            continue
        times, firsts = data.time[rows], column_of(chunk[[chunk.shape[0] - 1]].T, 0).astype(np.float64)
        for index in np.flatnonzero(is_equal).tolist():
            origin = origins.get(index, 0.0)
            is_equal[index] = firsts[index] + origin == times[-1] and np.array_equal(
                column_of(chunk, index).astype(np.float64) + origin, times
            )
    found = np.flatnonzero(data.target.rows.comm.sum((~is_equal).astype(np.int64)) == 0)
    return int(found[0]) if len(found) else None


def find_series(data: TrainingData, time: int) -> Series:
    """Return the finest series that recur. Categorical columns join them one at a time, those of most levels first."""
    schema, rows, times = data.schema, data.target.rows, data.column(time)
    is_counted, is_late = rows.has_weight, times > rows.unweighted().quantile(times, 0.8)
    months, is_monthly = None, False
    if schema[time].kind == "datetime":
        calendar = replace(Calendar.of(0, schema[time]), parts=("month", "day"))
        month, day = np.nan_to_num(calendar.compute(EncodedRows(times[:, None])), nan=1).astype(np.int32)
        months, days = month - 1, rows.comm.sum(np.bincount(day.clip(0, 28), minlength=29))
        is_monthly = np.count_nonzero(days) == 1

    def series_of(columns: tuple[int, ...]) -> Series:
        radices = tuple(schema[index].n_codes + 1 for index in columns)
        own = combine_codes(data.matrix, columns, radices)
        keys = np.unique(rows.comm.join(np.unique(own[is_counted])))
        of_row = keys.searchsorted(own).clip(0, len(keys) - 1).astype(np.int32)
        are_pooled = np.flatnonzero(have_unseen(keys, columns, schema))
        return Series(time, times, columns, radices, keys, of_row, months, is_monthly, are_pooled)

    def recur(series: Series) -> bool:
        counts = [
            np.bincount(series.of_row[is_counted & part], minlength=len(series.keys)) for part in (~is_late, is_late)
        ]
        early, late = rows.comm.sum(np.array(counts))
        are_long = early.sum() + late.sum() >= MIN_SERIES_ROWS * len(series.keys)
        return bool(are_long and late[early > 0].sum() >= MIN_RECURRING_SHARE * late.sum())

    candidates = [index for index, column in data.special.items() if column.kind == "category"]
    candidates = [index for index in candidates if schema[index].reading not in ("id", "text")]
    found = series_of(())
    for index in sorted(candidates, key=lambda index: (-schema[index].n_codes, index))[:MAX_TRIED_COLUMNS]:
        if (
            len(found.columns) == MAX_SERIES_COLUMNS
            or math.prod(found.radices) * (schema[index].n_codes + 1) >= limits.MAX_KEYS
        ):
            break
        if recur(finer := series_of((*found.columns, index))):
            found = finer
    return found
