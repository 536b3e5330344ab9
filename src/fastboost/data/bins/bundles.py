"""Packing several features into one byte column: mutually exclusive sparse features, or dense ones with few bins.

Both packings are lossless, so they change the speed of a fit and never its result.
"""

import math

import numpy as np

MAX_BUNDLES = 64  # a row's bundles are tracked as the bits of one uint64
# The rows that a page needs for each possible value of a packed byte. With fewer, unpacking the byte's histogram
# costs more than packing saves.
ROWS_A_SHARED_VALUE = 64
MIN_FILL = 0.3  # a bundle that fills a smaller fraction of the rows is slower than sparse entries


def find_bundles(starts: np.ndarray, rows: np.ndarray, n_cells: np.ndarray, n_rows: int) -> list[list[int]]:
    """Greedy exclusive feature bundling: return lists of sparse features that never have an entry in the same row.

    `starts` and `rows` are the CSC index arrays of the features' entries, and `n_cells` is each feature's number of
    histogram cells. A bundle has at most 255 cells, as the byte 0 means that no member has an entry.
    """
    counts = np.diff(starts)
    is_dense_enough = (counts * 255 * 4 >= MIN_FILL * n_rows * n_cells) & (counts > 0) & (n_cells < 128)
    taken = np.zeros(n_rows, np.uint64)  # for each row, a bit mask of the bundles in which it has an entry
    bundles: list[list[int]] = []
    room: list[int] = []
    for feature in np.flatnonzero(is_dense_enough).tolist():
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
    """Pack features with few bins as the mixed-radix digits of one byte, so one histogram update serves them all.

    `columns` is (columns, rows) of bins. Its first `len(n_cells)` columns hold one feature each, with `n_cells` cells,
    and only they may be packed. Return the columns to store, and a (columns, 5) table that locates each input column:
    (stored column, lowest bin, radix, step, number of values of the byte). The bin is `lowest + byte // step % radix`,
    and a radix of 0 means that the column is not packed.
    """
    room = min(columns.shape[1] // ROWS_A_SHARED_VALUE, 256)
    few = [index for index, count in enumerate(n_cells.tolist()) if 2 * (count - 1) <= room]
    lowest = {index: int(columns[index].min() > 0) for index in few}  # skip bin 0 if no value is missing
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
