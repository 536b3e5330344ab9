"""Numbers and users' text, as they are shown to people."""

import math
from typing import Any


def format_number(value: float, digits: int = 4) -> str:
    """Return `value` to `digits` significant digits, as in 0.0123 or 189,432. Only extremes get an exponent.

    No digit before the point is rounded away. Thousands are separated from 10,000 on, so that years stay years.
    """
    if not math.isfinite(value := float(value)) or not 1e-6 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    n_decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:{',' * (abs(value) >= 10_000)}.{n_decimals}f}"
    return text.rstrip("0").rstrip(".") if n_decimals else text


def shortened(item: Any, length: int = 60) -> str:
    """Return `item` as text of at most `length` characters, which ends in an ellipsis if it was cut."""
    return text if len(text := str(item)) <= length else text[: length - 1] + "…"


def printable(text: str) -> str:
    """Return `text` with any control characters, such as line ends, written as Python's escapes."""
    return text if text.isprintable() else repr(text)[1:-1]
