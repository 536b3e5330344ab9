from collections.abc import Sequence

from fastboost._core.rows import Communicator
from fastboost._kernels import TreeLoops
from fastboost._kernels.grow.feature_set import FeatureSet
from fastboost._kernels.grow.histograms.pool import HistogramPool
from fastboost._kernels.grow.search.base import SplitSearch
from fastboost.data.bins.pages import Page

class HistogramSearch(SplitSearch):
    def __init__(
        self,
        features: FeatureSet,
        pages: Sequence[Page],
        pool: HistogramPool,
        communicator: Communicator,
        n_threads: int,
        loops: TreeLoops,
    ) -> None: ...
