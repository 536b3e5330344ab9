"""Clipping wild values, such as typing errors, before a least-squares fit that they would rule."""

import numpy as np

from fastboost._core.rows import WeightedRows

TAIL = 0.1
REACH = 2.0  # A fence lies beyond its quantile by this many times the distance between the two quantiles.


def within_fences(values: np.ndarray, rows: WeightedRows, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return `values` clipped to far outside the bulk of their group. `groups` is each row's, as int32.

    A group whose bulk is one value, such as counts that are nearly all 0, is left as it is.
    """
    values = np.ascontiguousarray(values)
    low, high = (rows.group_quantiles(values, level, groups, n_groups) for level in (TAIL, 1 - TAIL))
    reach = np.where(high > low, REACH * (high - low), np.inf)
    return values.clip((low - reach)[groups], (high + reach)[groups])
