from numpy import ndarray

from fastboost.data.matrix import Matrix
from fastboost.model.predictor import Plan

class Slicer:
    block_cost: float
    row_cost: float
    def __init__(self, plan: Plan, in_float32: bool) -> None: ...
    def add_scores(self, matrix: Matrix, scores: ndarray, n_threads: int) -> None: ...
    def write_leaves(self, matrix: Matrix, leaves: ndarray, n_threads: int) -> None: ...

AHEAD: int
