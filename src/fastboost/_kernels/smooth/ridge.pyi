from numpy import ndarray

class RidgeSolver:
    def __init__(
        self, design: ndarray, weights: ndarray, start: ndarray, formulas: list[tuple[int, float, ndarray, int]]
    ) -> None: ...
    def solve(self, penalties: ndarray, max_steps: int, max_move: float) -> ndarray: ...
