from collections.abc import Sequence
from enum import IntEnum

import numpy as np

class Activation(IntEnum):
    LINEAR = 0
    GATED = 1
    COSINE = 2

class Runner:
    def __init__(
        self, columns: np.ndarray, rules: np.ndarray, weights: Sequence[np.ndarray], activations: Sequence[int]
    ) -> None: ...
    def add_scores(self, matrix: np.ndarray, scores: np.ndarray, n_threads: int) -> None: ...

def encode(matrix: np.ndarray, columns: np.ndarray, rules: np.ndarray) -> np.ndarray: ...
def weighted_sums(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
def activate(sums: np.ndarray, activation: int) -> np.ndarray: ...
