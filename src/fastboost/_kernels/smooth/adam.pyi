from collections.abc import Sequence

from numpy import ndarray

from fastboost._kernels import TreeLoops

BATCH: int

class NetworkTrainer:
    def __init__(
        self,
        layers: Sequence[ndarray],
        scales: ndarray,
        inputs: ndarray,
        weights: ndarray,
        start: ndarray,
        formulas: list[tuple[int, float, ndarray, int]],
        units: ndarray,
        gradient_scales: ndarray,
        key: int,
        n_threads: int,
        loops: TreeLoops,
    ) -> None: ...
    def run(self, rates: ndarray, dropouts: ndarray, weight_decay: float) -> None: ...
