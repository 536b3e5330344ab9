"""Rows as a schema encodes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fastboost.data.matrix import AnyMatrix
from fastboost.data.read.columns import LabelColumn


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """A matrix with a number for each column, and beside it the strings of which the numbers say too little."""

    matrix: AnyMatrix
    strings: Mapping[int, LabelColumn] = field(default_factory=dict)  # of each column that `keeps_strings`

    def take(self, chosen: np.ndarray) -> "EncodedRows":
        """Return the rows at those ascending positions."""
        return EncodedRows(self.matrix[chosen], {index: each.take(chosen) for index, each in self.strings.items()})
