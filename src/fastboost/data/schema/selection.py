"""Resolving an option's column names, positions or mask to column indices."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np


def find_columns(chosen: Iterable[Any] | None, n_columns: int, names: Sequence[str] | None, option: str) -> list[int]:
    """Return the indices of the columns in `chosen`, which holds names, positions or a mask.

    `n_columns` and `names` describe the table, and `option` is the option's name for error messages.
    """
    items = [] if chosen is None else list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"{option} is a mask of {len(items)} values, but X has {n_columns} columns")
        return np.flatnonzero(items).tolist()
    places = {name: place for place, name in enumerate(names or ())}
    for item in items:
        if isinstance(item, str) and item not in places:
            reason = "which is not a column of X" if names else "but X has no column names: use positions"
            raise ValueError(f"{option} names {item!r}, {reason}")
        if not isinstance(item, str) and not (isinstance(item, Integral) and 0 <= int(item) < n_columns):
            raise ValueError(f"{option} takes column names, or positions from 0 to {n_columns - 1}; got {item!r}")
    return [places[item] if isinstance(item, str) else int(item) for item in items]
