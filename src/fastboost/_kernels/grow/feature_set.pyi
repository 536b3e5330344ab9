from numpy import ndarray

from fastboost.data.bins import Bins

class FeatureSet:
    def __init__(
        self,
        bins: Bins,
        numbers: ndarray,
        direction: ndarray,
        interaction_sets: ndarray,
        tree_share: float,
        level_share: float,
        node_share: float,
    ) -> None: ...
