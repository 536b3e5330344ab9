import numpy as np

from fastboost._kernels import TreeLoops

class RidgeSolver:
    def __init__(
        self,
        design: np.ndarray,
        weights: np.ndarray,
        start: np.ndarray,
        formulas: list[tuple[int, float, np.ndarray, int]],
        loops: TreeLoops,
    ) -> None: ...
    def solve(self, penalties: np.ndarray, max_steps: int, max_move: float) -> np.ndarray: ...
