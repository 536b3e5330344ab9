"""Cheap heuristics that suspect rows of not being independent, for `checks/independence.py` to confirm.

Each returns a `Suspicion`, with rows to hold out that would have no related row in training. The argument `columns` is
(columns, rows) of float64, with the rows in the table's order.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling

HELD_SHARE = 0.2  # the fraction of the groups, or of the latest rows, to hold out
MIN_VALUES = 10  # a column with effectively fewer distinct values cannot identify groups
MIN_GROUPS = 20  # nor can a pair of columns with effectively fewer distinct combinations
MAX_KEY_COLUMNS = 6  # the number of candidate columns whose pairs are examined
MIN_EXCESS = 3  # two rows must match in both columns of a pair this many times as often as under independence
# How much less often adjacent rows must fall on opposite sides of a column's median than distant rows do, as a fraction
# of how often independent rows would.
MIN_LIKENESS = 0.3


class Suspicion(NamedTuple):
    """Evidence that rows are not independent: `sign` describes it, and `held` masks the rows to hold out to test it."""

    sign: str  # what was observed, in words for the warning
    held: np.ndarray  # (rows,) mask of the rows to hold out


def repeating_columns(columns: np.ndarray, names: Sequence[str]) -> Suspicion | None:
    """Suspect groups if the values of two `columns` repeat together far more often than by chance; else return None.

    The suspicion holds out whole groups, where a group is a combination of the two values. `names` names the columns.
    """
    n_rows = columns.shape[1]
    chances = {index: _collision_chance(column) for index, column in enumerate(columns)}
    keys = sorted(
        (index for index, chance in chances.items() if 1 / n_rows < chance < 1 / MIN_VALUES), key=chances.__getitem__
    )
    codes = {index: np.unique(columns[index], return_inverse=True)[1] for index in keys[:MAX_KEY_COLUMNS]}
    joint = {(a, b): _collision_chance(codes[a] * n_rows + codes[b]) for a, b in combinations(codes, 2)}
    excess = {
        (a, b): chance / (chances[a] * chances[b])
        for (a, b), chance in joint.items()
        if 1 / n_rows < chance < 1 / MIN_GROUPS
    }
    if max(excess.values(), default=0) < MIN_EXCESS:
        return None
    a, b = max(excess, key=excess.__getitem__)
    held = sampling.uniforms(key_for(0, Purpose.DIAGNOSIS), codes[a] * n_rows + codes[b]) < HELD_SHARE
    return Suspicion(f"the values of {names[a]!r} and {names[b]!r} repeat together", held)


def alike_neighbours(columns: np.ndarray, y: np.ndarray, n_compared: int) -> Suspicion | None:
    """Suspect groups or time order if adjacent rows are more alike than distant ones, beyond what sorting explains.

    The likeness must show in the target `y`, or in two of the first `n_compared` columns. Any column by which the table
    is sorted may explain it away. The suspicion holds out blocks of consecutive rows. Return None if there is no sign.
    """
    n_rows = columns.shape[1]
    runs = [numbers for column in (*columns, y) if (numbers := _runs_if_sorted(column)) is not None]
    # Adjacent rows are compared with rows `lag` apart. Sorting also makes nearby rows alike, so the lag is short, and
    # both rows must be in the same run of equal values of each sorted column that has many ties.
    tied = [numbers for numbers in runs if numbers[-1] < n_rows / 2]
    lag = min([n_rows // (40 if runs else 3), *(n_rows // (2 * numbers[-1] + 2) for numbers in tied)])
    compared = np.all(
        [np.ones(n_rows - lag, bool), *(numbers[lag:] == numbers[: n_rows - lag] for numbers in tied)], axis=0
    )
    if lag < 4 or compared.sum() < 100:
        return None
    columns = np.vstack([columns[:n_compared], y])
    spaced = np.sort(columns[:, :: 1 + n_rows // 500], axis=1)
    is_high = columns > spaced[:, [spaced.shape[1] // 2]]
    near, far = (
        (is_high[:, step : n_rows - lag + step] != is_high[:, :-lag])[:, compared].mean(axis=1) for step in (1, lag)
    )
    chance = 2 * is_high.mean(axis=1) * (1 - is_high.mean(axis=1))
    is_alike = far - near > np.maximum(MIN_LIKENESS * chance, 5 * np.sqrt(2 * chance / compared.sum()))
    if not (is_alike[-1] or is_alike.sum() >= 2):
        return None
    block = np.arange(n_rows) * 20 // n_rows
    return Suspicion("neighbouring rows are alike", np.isin(block, (5, 12, 18, 19)))


def latest_rows(seconds: np.ndarray, name: str) -> Suspicion:
    """Return a `Suspicion` that the rows form a time series, which holds out the latest rows to test for leakage.

    `seconds` is the values of the datetime column called `name`.
    """
    return Suspicion(
        f"{name!r} holds dates", seconds > np.sort(seconds)[int((1 - HELD_SHARE) * np.isfinite(seconds).sum())]
    )


def _collision_chance(column: np.ndarray) -> float:
    """Return the probability that two random rows have the same value in `column`."""
    counts = np.unique(column, return_counts=True)[1]
    return int(counts @ (counts - 1)) / len(column) ** 2


def _runs_if_sorted(column: np.ndarray) -> np.ndarray | None:
    """If the table looks sorted or grouped by `column`, return the number of each row's run of equal values.

    That is so if the column is monotone, or if its values repeat and each forms a single run. Return None otherwise,
    and for a constant column.
    """
    filled = np.nan_to_num(column, nan=np.inf)
    numbers, present = np.append(0, np.cumsum(filled[1:] != filled[:-1])), column[~np.isnan(column)]
    is_monotone = np.all(present[1:] >= present[:-1]) or np.all(present[1:] <= present[:-1])
    is_sorted = is_monotone or (numbers[-1] < len(column) / 2 and numbers[-1] + 1 == len(np.unique(filled)))
    return numbers if is_sorted and numbers[-1] else None
