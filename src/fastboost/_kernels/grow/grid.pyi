import numpy as np

from fastboost._kernels.grow.feature_set import FeatureSet

class Grid:
    def __init__(
        self, features: FeatureSet, is_coarse: np.ndarray, n_cells: np.ndarray, first_cell: np.ndarray
    ) -> None: ...
