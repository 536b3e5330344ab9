from collections.abc import Sequence
from types import SimpleNamespace

from numpy import ndarray

from fastboost._comm import Communicator
from fastboost._kernels.features import Features
from fastboost._kernels.histogram_pool import HistogramPool
from fastboost._kernels.search import SplitSearch
from fastboost.data.pages import Page

class HistogramSearch(SplitSearch):
    def __init__(
        self,
        features: Features,
        pages: Sequence[Page],
        pool: HistogramPool,
        communicator: Communicator,
        n_threads: int,
        loops: SimpleNamespace,
    ) -> None: ...
    def label(self, leaf_of_row: ndarray) -> None: ...
