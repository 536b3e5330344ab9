"""Keys for random draws. A draw depends on the seed, its purpose and a global number, never on a thread or worker."""

from enum import IntEnum

import numpy as np

from fastboost._kernels import sampling


class Purpose(IntEnum):
    """Each use of randomness has a stream of its own."""

    BIN_SAMPLE = 0
    TREES = 1
    ROW_SAMPLE = 2
    HOLDOUT = 3
    STATISTICS = 4
    RECIPE = 5


def key_for(seed: int, *path: int) -> int:
    """The key at the end of a path such as (purpose, round, output)."""
    for step in path:
        seed = sampling.draw(seed, step)
    return seed


def spread_sample(key: int, first: int, count: int, everywhere: int, size: int) -> np.ndarray:
    """Positions among `count` rows from global number `first`: their part of one random row in each of `size` spans."""
    if everywhere <= size:
        return np.arange(count)
    spans = np.arange(first * size // everywhere, min(size, (first + count) * size // everywhere + 2), dtype=np.int64)
    starts, ends = spans * everywhere // size, (spans + 1) * everywhere // size
    chosen = starts + (sampling.uniforms(key, spans) * (ends - starts)).astype(np.int64) - first
    return chosen[(chosen >= 0) & (chosen < count)]
