"""Dates that are stored as numbers, such as 20221231, Excel's 44926 or Unix's 1672444800."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastboost.data.read.zones import DAY

Operate = Callable[..., Any]  # It applies one of the `_OPERATORS`, by its name, to operands and constants.
_OPERATORS: dict[str, Any] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_OPERATORS |= {"Floor": np.floor, "Clip": np.clip}


@dataclass(frozen=True)
class Serial:
    """A count of units since some day. Its values lie from `low` to `high`, and `origin` is that of 1 January 1970."""

    low: float
    high: float
    per_second: float = 1
    origin: float = 0

    def fits(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` that may be such dates."""
        return (self.low <= values) & (values < self.high)

    def seconds(self, value: Any, operate: Operate) -> Any:
        """Return the whole seconds since 1970. The exports pass an `operate` that writes the formula down."""
        since = operate("Div", operate("Sub", value, float(self.origin)), float(self.per_second))
        return operate("Floor", operate("Add", since, 0.5))

    def read(self, values: np.ndarray) -> np.ndarray:
        """Return `seconds` for an array."""
        with np.errstate(all="ignore"):
            return self.seconds(values.astype(np.float64), lambda name, *operands: _OPERATORS[name](*operands))


@dataclass(frozen=True)
class DigitsSerial(Serial):
    """The digits yyyymmddhhmmss, without the last ones: times `padding`, a value has them all."""

    padding: float = 1

    def fits(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` whose every field is in its range."""
        fits = super().fits(values) & (np.floor(values) == values)
        digits = np.where(fits, values, 0) * self.padding
        for unit, low, high in ((1e8, 1, 12), (1e6, 1, 31), (1e4, 0, 24), (1e2, 0, 59), (1, 0, 59)):
            field = digits // unit % 100
            fits &= (unit < self.padding) | ((low <= field) & (field <= high))
        return fits

    def seconds(self, value: Any, operate: Operate) -> Any:
        """Do as `Serial.seconds`. A month or day that is out of range counts as the nearest one."""
        plus, minus, times = (partial(operate, name) for name in ("Add", "Sub", "Mul"))

        def floor_div(number: Any, divisor: float) -> Any:
            return operate("Floor", operate("Div", number, float(divisor)))

        def field(unit: float, low: float, high: float) -> Any:
            number = minus(floor_div(digits, unit), times(floor_div(digits, 100 * unit), 100.0))
            return operate("Clip", number, low, high)

        digits = times(value, float(self.padding))
        # Years are counted from March, so that a leap day is the last of its year. Then five months have 153 days.
        months = minus(plus(times(floor_div(digits, 1e10), 12.0), field(1e8, 1.0, 12.0)), 3.0)
        year = floor_div(months, 12)
        days = plus(floor_div(plus(times(minus(months, times(year, 12.0)), 153.0), 2.0), 5), field(1e6, 1.0, 31.0))
        leap_days = plus(minus(floor_div(year, 4), floor_div(year, 100)), floor_div(year, 400))
        total = minus(plus(plus(times(year, 365.0), leap_days), days), 719_469.0)
        for unit, count in ((1e4, 24.0), (1e2, 60.0), (1, 60.0)):
            total = plus(times(total, count), field(unit, 0.0, count))
        return total


SERIALS: dict[str, Serial] = {
    **{
        "yyyymmddhhmmss"[:n]: DigitsSerial(1900 * 10.0 ** (n - 4), 2100 * 10.0 ** (n - 4), padding=10.0 ** (14 - n))
        for n in (6, 8, 10, 12, 14)
    },
    "Excel days": Serial(25_569, 60_000, 1 / DAY, 25_569),
    **{
        f"Unix {prefix}seconds": Serial(3e8 * 1000**power, 3e9 * 1000**power, 1000**power)
        for power, prefix in enumerate(["", "milli", "micro", "nano"])
    },
}
"""Every form, by the name that a model file stores. The first that fits a column is taken."""
