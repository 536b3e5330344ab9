"""Screening for the numeric ids of a panel, in which each shop or patient has one row for each time."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from fastboost.features.statistics import MAX_BOUND

MAX_PAIRED = 5  # The pairs among so many columns are tried.
MIN_CHANCE_PAIRS = 10


def find_panel_ids(times: np.ndarray, series: np.ndarray, columns: Mapping[int, np.ndarray]) -> tuple[int, ...]:
    """Return one or two of the numeric `columns` whose values two rows of one series and time hardly ever share.

    The arrays are of a sample. Ids tend to fill their range, so such columns come before an attribute that differs
    between all series too.
    """
    if not (n_pairs := count_pairs(times, series)):
        return ()
    whole = [index for index, each in columns.items() if np.all((np.floor(each) == each) & (np.abs(each) < MAX_BOUND))]
    spacings = {index: np.ptp(columns[index]) / max(len(np.unique(columns[index])) - 1, 1) for index in whole}
    share, tried = n_pairs / count_pairs(series), sorted(filter(spacings.get, whole), key=spacings.__getitem__)
    for ids in (*combinations(tried, 1), *combinations(tried[:MAX_PAIRED], 2)):
        values = [columns[index] for index in ids]
        by_chance = share * count_pairs(series, *values)
        if by_chance >= MIN_CHANCE_PAIRS and 10 * count_pairs(times, series, *values) <= by_chance:
            return ids
    return ()


def count_pairs(*columns: np.ndarray) -> int:
    """Return the number of pairs of rows that agree in all `columns`, of which there are up to four."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = keys * len(keys) + np.unique(column, return_inverse=True)[1]
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2
