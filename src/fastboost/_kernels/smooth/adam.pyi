from collections.abc import Sequence

from numpy import ndarray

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
    ) -> None: ...
    def run(self, rates: ndarray, dropouts: ndarray, weight_decay: float) -> None: ...
