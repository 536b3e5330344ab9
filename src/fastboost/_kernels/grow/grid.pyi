from numpy import ndarray

from fastboost._kernels.grow.feature_set import FeatureSet

class Grid:
    def __init__(self, features: FeatureSet, is_coarse: ndarray, n_cells: ndarray, first_cell: ndarray) -> None: ...
