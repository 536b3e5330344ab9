"""Finding a forecast's time column, and the columns that tell its series apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastboost._core import limits
from fastboost._core.random import Purpose, key_for
from fastboost._kernels.predict.lines import MAX_SERIES_COLUMNS
from fastboost.auto.screening.arithmetic import numeric_columns
from fastboost.auto.screening.codes import bound_of, count_pairs, find_panel_ids
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import EncodedRows, is_sparse
from fastboost.data.read.serials import SERIALS
from fastboost.features.formulas import Calendar
from fastboost.features.statistics import Bounds, combine_codes, have_unseen, radices_of

MIN_SERIES_ROWS = 4  # The series must have so many rows on average.
MIN_RECURRING_SHARE = 0.7  # This share of the latest fifth of the rows must belong to series that appeared before.
MAX_TRIED_COLUMNS = 16
MAX_NUMBERS = 32  # So many numeric columns are tried as an id.
SAMPLE_ROWS = 5000
MAX_KEPT_PAIRS = 0.8  # An id leaves under this share of the pairs of rows that have the same series and time.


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
    ids: tuple[int, ...] = ()  # These of `columns` tell the rows of one time apart. The others are attributes.
    n_levels: Mapping[int, int] = field(default_factory=dict)  # Each of `columns` has about so many values.


def find_time_column(data: TrainingData) -> int | None:
    """Return the first column that has the values of the argument `time`, or None. Every worker must call this."""
    if (time := data.time) is None:
        return None
    schema, rows = data.schema, data.target.rows

    def differs(index: int, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        is_same = values + float(schema[index].origin) == times
        return ~(is_same | (values == SERIALS[serial].read(times)) if (serial := schema[index].serial) else is_same)

    sample = rows.sample(2, key_for(0, Purpose.RELATIVES))
    glance, times = data.table_of(sample, data.usable)[0].astype(np.float64), sample.of(time)
    for index, values, is_equal in zip(data.usable, glance.T, np.all(glance == times[:, None], axis=0), strict=True):
        may_be = (is_equal or index in data.special) and not schema[index].has_categories
        if not may_be or differs(index, values, times).any():
            continue
        if not rows.count_where(rows.has_weight & differs(index, data.column(index), time)):
            return index
    return None


def with_time_in(data: TrainingData, column: int) -> TrainingData | None:
    """Return `data` as if `column` had been passed as `time`, less the rows that lack it; None if it hardly varies."""
    times, rows = data.column(column) + float(data.schema[column].origin), data.target.rows
    is_known = np.isfinite(times)
    first, last = rows.comm.range(times[is_known & rows.has_weight])
    if not rows.count_where(rows.has_weight & (first < times) & (times < last)):
        return None
    data = data.only(is_known) if rows.count_where(~is_known) else data
    return replace(data, time=np.where(is_known, times, first))


def find_series(data: TrainingData, time: int, codes: Bounds) -> Series:
    """Return the finest series that recur. Columns join them one at a time, those of most levels first.

    They are the categorical columns and the numeric `codes`, and then any numbers that tell a time's rows apart.
    """
    schema, rows, times = data.schema, data.target.rows, data.column(time)
    is_counted, bounds = rows.has_weight, dict(codes)
    times = np.where(is_counted, times, rows.comm.range(times[is_counted])[0])
    is_late = times > rows.unweighted().quantile(times, 0.8)
    months, is_monthly = None, False
    if schema[time].kind == "datetime":
        calendar = replace(Calendar.of(0, schema[time]), parts=("month", "day"))
        month, day = np.nan_to_num(calendar.compute(EncodedRows(times[:, None])), nan=1).astype(np.int32)
        months, days = month - 1, rows.comm.sum(np.bincount(day.clip(0, 28), minlength=29))
        is_monthly = np.count_nonzero(days) == 1

    def series_of(columns: tuple[int, ...]) -> Series:
        radices = radices_of(schema, columns, bounds)
        own = combine_codes(data.matrix, columns, radices)
        keys = np.unique(rows.comm.join(np.unique(own[is_counted])))
        is_pooled = have_unseen(keys, columns, schema, bounds)
        if not bounds.keys().isdisjoint(columns):  # A number that only one row has was not pooled, as a category was.
            is_shared = data.identities.are_shared(np.where(is_counted, keys.searchsorted(own), len(keys)), len(keys))
            if not is_shared.all():
                own = np.where(np.isin(own, keys[is_shared]), own, math.prod(radices) - 1)
                keys = np.union1d(keys[is_shared], math.prod(radices) - 1)
                is_pooled = have_unseen(keys, columns, schema, bounds) | (keys == keys[-1])
        of_row, are_pooled = keys.searchsorted(own).clip(0, len(keys) - 1).astype(np.int32), np.flatnonzero(is_pooled)
        return Series(time, times, columns, radices, keys, of_row, months, is_monthly, are_pooled)

    def recur(series: Series) -> bool:
        parts = series.of_row[is_counted & ~is_late], series.of_row[is_counted & is_late]
        counts = [np.bincount(part, minlength=len(series.keys)) for part in parts]
        early, late = rows.comm.sum(np.array(counts))
        are_long = early.sum() + late.sum() >= MIN_SERIES_ROWS * len(series.keys)
        return bool(are_long and late[early > 0].sum() >= MIN_RECURRING_SHARE * late.sum())

    def joined(series: Series, columns: Sequence[int]) -> Series:
        """Return the series with more `columns`, if they still recur. One that parts the rows of a time is an id."""
        together = (*series.columns, *columns)
        if len(together) > MAX_SERIES_COLUMNS or math.prod(radices_of(schema, together, bounds)) >= limits.MAX_KEYS:
            return series
        if not recur(finer := series_of(together)):
            return series
        before, after = (count_pairs(steps, sample.of(each.of_row)) for each in (series, finer))
        return replace(finer, ids=(*series.ids, *columns) if after < MAX_KEPT_PAIRS * before else series.ids)

    sample = rows.sample(SAMPLE_ROWS, key_for(0, Purpose.RELATIVES))
    steps, numbers = sample.of(times), [] if is_sparse(data.matrix) else numeric_columns(data, [time])[:MAX_NUMBERS]
    named = [i for i, each in data.special.items() if each.kind == "category" and each.reading not in ("id", "text")]
    examined = sorted({*named, *numbers, *bounds} - {time})
    table = dict(zip(examined, data.table_of(sample, examined)[0].T, strict=True))
    n_levels = {i: schema[i].n_codes if i in named else len(np.unique(table[i])) for i in examined}
    found = series_of(())
    for index in sorted({*named, *bounds} - {time}, key=lambda i: (-n_levels[i], i in bounds, i))[:MAX_TRIED_COLUMNS]:
        found = joined(found, [index])
    if ids := find_panel_ids(steps, sample.of(found.of_row), {index: table[index] for index in numbers}):
        bounds |= {index: bound_of(data, index) for index in ids}
        found = joined(found, sorted(ids, key=lambda index: -n_levels[index]))
    return replace(found, n_levels={index: n_levels[index] for index in found.columns})
