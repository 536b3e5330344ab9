from numpy import ndarray

from fastboost.model.predictor import Plan

class Slicer:
    def __init__(self, plan: Plan) -> None: ...
    def add_scores(self, matrix: ndarray, scores: ndarray, n_threads: int) -> None: ...

AHEAD: int
