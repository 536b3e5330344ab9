from numpy import ndarray

from fastboost.explain.paths import Paths

class Explainer:
    def __init__(self, paths: Paths) -> None: ...
    def explain(self, matrix: ndarray, out: ndarray, n_threads: int) -> None: ...
