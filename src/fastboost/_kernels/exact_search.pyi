from types import SimpleNamespace

from numpy import ndarray

from fastboost._kernels.features import Features
from fastboost._kernels.search import SplitSearch

class ExactSearch(SplitSearch):
    def __init__(self, features: Features, ranked: ndarray, n_threads: int, loops: SimpleNamespace) -> None: ...
