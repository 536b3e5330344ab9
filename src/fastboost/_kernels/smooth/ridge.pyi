from numpy import ndarray

from fastboost._kernels import TreeLoops

class RidgeSolver:
    def __init__(
        self,
        design: ndarray,
        weights: ndarray,
        start: ndarray,
        formulas: list[tuple[int, float, ndarray, int]],
        loops: TreeLoops,
    ) -> None: ...
    def solve(self, penalties: ndarray, max_steps: int, max_move: float) -> ndarray: ...
