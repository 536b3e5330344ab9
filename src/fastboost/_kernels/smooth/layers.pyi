from collections.abc import Sequence
from enum import IntEnum

from numpy import ndarray

class Activation(IntEnum):
    LINEAR = 0
    GATED = 1
    COSINE = 2

class Runner:
    def __init__(
        self, columns: ndarray, rules: ndarray, weights: Sequence[ndarray], activations: Sequence[int]
    ) -> None: ...
    def add_scores(self, matrix: ndarray, scores: ndarray, n_threads: int) -> None: ...

def encode(matrix: ndarray, columns: ndarray, rules: ndarray) -> ndarray: ...
def weighted_sums(inputs: ndarray, weights: ndarray) -> ndarray: ...
def activate(sums: ndarray, activation: int) -> ndarray: ...
