"""Cheap signs that rows are not independent. Each proposes rows to hold out that would have no relative in training.

Columns are (columns, rows) of float64, in the table's order.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling

HELD_SHARE = 0.2
MIN_VALUES = 10  # a column with fewer cannot tell groups apart
MIN_GROUPS = 20
MAX_KEY_COLUMNS = 6
MIN_EXCESS = 3  # times as often as by chance, that two columns repeat together
MIN_LIKENESS = 0.3  # of neighbours, beyond that of rows further apart, as a share of all the variation


class Suspicion(NamedTuple):
    """What was seen, in words, and a mask of the rows that would put it to the test."""

    sign: str
    held: np.ndarray


def repeating_columns(columns: np.ndarray, names: Sequence[str]) -> Suspicion | None:
    """Suspect groups where two numeric columns repeat together far more than chance allows."""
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
    """Suspect groups or time where adjacent rows are alike in a way that no sorting explains.

    Any column may explain it, and the first `n_compared` may show it, as may the target.
    """
    n_rows = columns.shape[1]
    runs = [numbers for column in (*columns, y) if (numbers := _runs_if_sorted(column)) is not None]
    # Sorting makes near rows alike too, but over longer stretches than this, or within a run of equal values.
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
    """Suspect time wherever there is a datetime column."""
    return Suspicion(
        f"{name!r} holds dates", seconds > np.sort(seconds)[int((1 - HELD_SHARE) * np.isfinite(seconds).sum())]
    )


def _collision_chance(column: np.ndarray) -> float:
    # That two rows have the same value.
    counts = np.unique(column, return_counts=True)[1]
    return int(counts @ (counts - 1)) / len(column) ** 2


def _runs_if_sorted(column: np.ndarray) -> np.ndarray | None:
    # Each row's run of equal values, if the column is monotone or no value has two runs.
    filled = np.nan_to_num(column, nan=np.inf)
    numbers, present = np.append(0, np.cumsum(filled[1:] != filled[:-1])), column[~np.isnan(column)]
    is_monotone = np.all(present[1:] >= present[:-1]) or np.all(present[1:] <= present[:-1])
    is_sorted = is_monotone or (numbers[-1] < len(column) / 2 and numbers[-1] + 1 == len(np.unique(filled)))
    return numbers if is_sorted and numbers[-1] else None
