from numpy import ndarray

from fastboost._kernels.grow.feature_set import FeatureSet
from fastboost._kernels.grow.search.base import SplitSearch

class ExactSearch(SplitSearch):
    def __init__(self, features: FeatureSet, ranked: ndarray, n_threads: int) -> None: ...
