from enum import IntEnum

from fastboost._kernels.grow.search.base import SplitSearch

class GrowthOrder(IntEnum):
    DEEPEST_FIRST = 0
    LEVEL_BY_LEVEL = 1
    BEST_FIRST = 2

class Grower:
    def __init__(
        self,
        search: SplitSearch,
        order: GrowthOrder,
        batch_size: int,
        max_depth: int,
        max_leaves: int,
        leaf_limit: int,
        as_lightgbm: bool,
    ) -> None: ...
