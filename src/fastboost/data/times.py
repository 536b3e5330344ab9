"""Finding the columns of numbers that are dates, or that count the time in some other way."""

import re
from dataclasses import replace

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost.data.examples import Examples
from fastboost.data.matrix import column_of, is_sparse, take_columns
from fastboost.data.read.amounts import Unit
from fastboost.data.read.serials import SERIALS, DigitsSerial
from fastboost.data.read.strings import parse_numbers
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema

GLANCE_ROWS = 16  # So many rows rule out nearly all columns.
MIN_UNNAMED_DATES = 12  # Without a telling name, a column needs so many different values to be dates by its digits.

_DATE_WORDS = {"date", "datetime", "timestamp", "epoch", "dt", "ds", "ts", "at", "yyyymm", "yyyymmdd"}
# Each unit of time has the highest values at which it is rather a place in a cycle, such as the month of the year.
_UNITS = {"quarter": (4,), "month": (11, 12), "week": (52, 53), "day": (6, 7, 30, 31, 365, 366), "season": (4,)}
_UNITS |= dict.fromkeys(["year", "yr", "period", "wave", "time", "t", *_DATE_WORDS], ())
_COUNTING_WORDS = {"id", "no", "nr", "num", "number", "index", "idx", "step", "key", "unix", "utc"}


def time_unit(name: str) -> str:
    """Return the unit of time that a column is named for, such as "year" in "FiscalYear"; "" for "lead_time"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    *others, last = [word for word in words if word not in _COUNTING_WORDS] or [""]
    may_be_qualified = last in {"year", "yr", "period", *_DATE_WORDS} and not {"of", "per", "last"} & set(others)
    return last if last in _UNITS and (may_be_qualified or not others) else ""


def may_count_time(schema: Schema, index: int, values: np.ndarray) -> bool:
    """Return whether a column of numbers, with these finite `values`, counts years, weeks or other steps of time."""
    if not schema.named:
        return bool(np.all((values >= 1900) & (values < 2100) & (np.floor(values) == values)))
    return bool(word := time_unit(schema.name(index))) and values.max() not in _UNITS[word]


def with_serial_dates(examples: Examples) -> Examples:
    """Return `examples` with those columns of numbers read as dates that are such, by their digits or by their name.

    A column that has the values of `time` needs no name. All workers must call this.
    """
    schema, encoded, rows = examples.schema, examples.encoded, examples.rows(1)
    if is_sparse(encoded.matrix):
        return examples
    sample, special = rows.sample(GLANCE_ROWS, key_for(7, Purpose.DIAGNOSIS)), dict(schema.special)
    glance = sample.join(take_columns(encoded.matrix, np.arange(schema.n_columns), sample.chosen))
    suspects = np.flatnonzero(np.fmin.reduce(glance, axis=0) >= SERIALS["Excel days"].low).tolist()
    for index in sorted({*suspects, *schema.special} - schema.ignored):
        column = schema[index]
        if column.reading == "digits":
            numbers, words = parse_numbers(encoded.strings[index])
            values = np.full(rows.count, -np.inf) if rows.comm.max(len(words)) else numbers.floats()
        elif column.kind == "number" and (column.origin or index in suspects) and not str(column.unit or ""):
            values = column_of(encoded.matrix, index).astype(np.float64) + float(column.origin)
        else:
            continue
        is_time = examples.time is not None and not rows.count_where(rows.has_weight & (values != examples.time))
        has_date = re.search(r"(?i)(?<![a-z])date|Date", schema.name(index))
        is_named = is_time or has_date or time_unit(schema.name(index)) not in ("", "year", "yr")
        values = values[rows.has_weight & ~np.isnan(values)]
        for name, serial in SERIALS.items():
            is_telling = isinstance(serial, DigitsSerial) and len(name) > 6
            if (is_named or is_telling) and not rows.count_where(~serial.fits(values[:99])):
                is_sure = is_named or len(np.unique(rows.comm.join(np.unique(values)[:99]))) >= MIN_UNNAMED_DATES
                if is_sure and not rows.count_where(~serial.fits(values)):
                    dates = ColumnSpec("datetime", markers=column.markers, serial=name)
                    special[index] = replace(dates, reading="parsed") if column.reading else dates
                    break
        if is_time and special.get(index, column).reading == "digits":
            special[index] = ColumnSpec.spelt(Unit("", "", "."))
    return examples if special == schema.special else examples.under(replace(schema, special=special)).spooled()
