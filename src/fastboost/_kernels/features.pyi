from numpy import ndarray

from fastboost.data.bins import Bins

class Features:
    def __init__(
        self, bins: Bins, direction: ndarray, groups: ndarray, tree_share: float, node_share: float
    ) -> None: ...
