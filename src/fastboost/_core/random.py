"""Keys for counter-based random draws.

A draw depends on the seed, its purpose and a global index such as a row's, and never on a thread or worker.
"""

import math
from enum import IntEnum

import numpy as np

from fastboost._kernels import sampling


class Purpose(IntEnum):
    """The uses of randomness. Each gets an independent stream from the seed."""

    BIN_SAMPLE = 0
    TREES = 1
    ROW_SAMPLE = 2
    HOLDOUT = 3
    STATISTICS = 4
    RESEEDING = 5
    COPIES = 6
    DIAGNOSIS = 7
    VOCABULARY = 8
    DIRECTIONS = 9
    SCREEN = 10
    SMOOTH = 11
    CUTPOINTS = 12
    EFFECTS = 13
    RELATIVES = 14
    DROPOUT = 15


def key_for(seed: int, *path: int) -> int:
    """Derive a 64-bit random key by hashing `seed` with each integer of `path`, such as (purpose, round, output)."""
    for step in path:
        seed = sampling.draw(seed, step)
    return seed


def uniforms(key: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return an array of uniform random numbers in [0, 1)."""
    return sampling.uniforms(key, np.arange(math.prod(shape), dtype=np.int64)).reshape(shape)


def normals(key: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return nearly normal random numbers of variance 1: sums of four uniform ones, which every CPU rounds alike."""
    a, b, c, d = uniforms(key, (4, *shape))
    return (a + b + c + d - 2) * math.sqrt(3)
