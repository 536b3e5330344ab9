from collections.abc import Mapping, Sequence
from typing import Any

from numpy import ndarray

from fastboost._kernels.grow.grower import Grower
from fastboost._kernels.round.quantizer import Quantizer
from fastboost._kernels.round.tree_list import TreeList

class RoundLoop:
    gradients: ndarray
    hessians: ndarray | None
    projected: ndarray
    sample_weights: ndarray
    leaf_of_row: ndarray
    units: Any
    def __init__(
        self,
        grower: Grower,
        quantizer: Quantizer,
        rules: Mapping[str, Any],
        rows: Any,
        copies: ndarray | None,
        formulas: Sequence[tuple[int, float, ndarray, int]] | None,
        gradient_scales: ndarray,
        has_hessians: bool,
    ) -> None: ...
    def add_trees(self, scores: ndarray, given: TreeList, n_rounds: int) -> None: ...
    def allow_features(self, is_allowed: ndarray) -> None: ...
    def measure_units(self, scores: ndarray, hooks: Any) -> None: ...
    def run(
        self,
        scores: ndarray,
        first_round: int,
        rates: ndarray,
        watched: ndarray,
        hooks: Any,
        given: TreeList | None = None,
    ) -> tuple[TreeList, ndarray]: ...
