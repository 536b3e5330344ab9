"""Exclusive feature bundling: sparse features that never meet in a row share one dense column of bytes.

Only true exclusion counts, so a bundle changes the speed of a fit and never its result.
"""

import numpy as np

MAX_BUNDLES = 64  # one bit each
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
