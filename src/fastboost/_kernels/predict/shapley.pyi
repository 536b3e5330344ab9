from numpy import dtype, ndarray, void

from fastboost.explain.paths import Paths

EDGE: dtype[void]
SHARE: dtype[void]

class Explainer:
    def __init__(self, paths: Paths) -> None: ...
    def explain(self, matrix: ndarray, out: ndarray, by_pairs: bool, n_threads: int) -> None: ...
    def explain_columns(self, matrix: ndarray, columns: ndarray | None, out: ndarray, n_threads: int) -> None: ...
