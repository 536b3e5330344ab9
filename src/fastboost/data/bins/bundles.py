"""Features that share a column of bytes: sparse ones that never meet in a row, and dense ones with few bins.

Both are exact, so they change the speed of a fit and never its result.
"""

import math

import numpy as np

MAX_BUNDLES = 64  # one bit each
ROWS_A_SHARED_VALUE = 64  # of a page; with fewer, taking the digits apart costs more than sharing saves
MIN_FILL = 0.3  # an emptier column is slower than its stored entries


def find_bundles(starts: np.ndarray, rows: np.ndarray, n_cells: np.ndarray, n_rows: int) -> list[list[int]]:
    """Groups of features, given as compressed columns, whose cells fit a byte beside the 0 that means none of them."""
    counts = np.diff(starts)
    earns_its_cells = (counts * 255 * 4 >= MIN_FILL * n_rows * n_cells) & (counts > 0) & (n_cells < 128)
    taken = np.zeros(n_rows, np.uint64)  # for each row, the bundles in which it has a value
    bundles: list[list[int]] = []
    room: list[int] = []
    for feature in np.flatnonzero(earns_its_cells).tolist():
        own = rows[starts[feature] : starts[feature + 1]]
        free = ~int(np.bitwise_or.reduce(taken[own])) % 2**MAX_BUNDLES
        while free and (place := (free & -free).bit_length() - 1) < len(room) and room[place] < n_cells[feature]:
            free &= free - 1
        if not free:
            continue
        if place == len(bundles):
            bundles.append([])
            room.append(255)
        bundles[place].append(feature)
        room[place] -= int(n_cells[feature])
        taken[own] |= np.uint64(1 << place)
    return [bundle for bundle in bundles if counts[bundle].sum() >= MIN_FILL * n_rows]


def share_bytes(columns: np.ndarray, n_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Store features with few bins as the digits of one byte, so that one update of a histogram serves them all.

    `n_cells` is of the first columns, which hold one feature each. Return the columns to store, and for each given one
    (stored column, lowest bin, radix, step, values of the byte), where a radix of 0 means that it is stored as it is.
    """
    room = min(columns.shape[1] // ROWS_A_SHARED_VALUE, 256)
    few = [index for index, count in enumerate(n_cells.tolist()) if 2 * (count - 1) <= room]
    lowest = {index: int(columns[index].min() > 0) for index in few}  # no digit is spent on absent missing values
    radices = {index: int(n_cells[index]) - lowest[index] for index in few}
    groups: list[list[int]] = []
    for index in sorted(few, key=lambda index: -radices[index]):
        fits = (group for group in groups if math.prod(radices[each] for each in group) * radices[index] <= room)
        if group := next(fits, None):
            group.append(index)
        else:
            groups.append([index])
    groups = [group for group in groups if len(group) > 1]
    alone = sorted(set(range(len(columns))).difference(*groups))
    places = np.tile(np.array([0, 0, 0, 1, 1], np.int32), (len(columns), 1))
    places[alone, 0] = range(len(alone))
    if not groups:
        return columns, places
    shared = np.zeros((len(groups), columns.shape[1]), np.uint8)
    for number, group in enumerate(groups):
        step, n_values = 1, math.prod(radices[index] for index in group)
        for index in group:
            places[index] = len(alone) + number, lowest[index], radices[index], step, n_values
            shared[number] += (columns[index] - np.uint8(lowest[index])) * np.uint8(step % 256)
            step *= radices[index]
    return np.concatenate([columns[alone], shared]), places
