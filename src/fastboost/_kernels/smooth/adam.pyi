from collections.abc import Sequence

import numpy as np

from fastboost._kernels import TreeLoops

BATCH: int

class NetworkTrainer:
    def __init__(
        self,
        layers: Sequence[np.ndarray],
        scales: np.ndarray,
        inputs: np.ndarray,
        weights: np.ndarray,
        start: np.ndarray,
        formulas: list[tuple[int, float, np.ndarray, int]],
        units: np.ndarray,
        gradient_scales: np.ndarray,
        key: int,
        n_threads: int,
        loops: TreeLoops,
    ) -> None: ...
    def run(self, rates: np.ndarray, dropouts: np.ndarray, weight_decay: float) -> None: ...
