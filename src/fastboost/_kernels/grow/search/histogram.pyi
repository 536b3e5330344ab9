from collections.abc import Sequence

from fastboost._core.rows import Communicator
from fastboost._kernels.grow.grid import Grid
from fastboost._kernels.grow.histograms.pool import HistogramPool
from fastboost._kernels.grow.search.base import SplitSearch
from fastboost.data.pages import Page

class HistogramSearch(SplitSearch):
    def __init__(
        self, grid: Grid, pages: Sequence[Page], pool: HistogramPool, communicator: Communicator, n_threads: int
    ) -> None: ...
