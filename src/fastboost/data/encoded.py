"""A table's rows after a schema has encoded them as numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fastboost.data.matrix import AnyMatrix
from fastboost.data.read.columns import LabelColumn


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """An encoded table: a (rows, columns) numeric matrix, plus the raw strings of text, id and digit columns."""

    matrix: AnyMatrix
    strings: Mapping[int, LabelColumn] = field(default_factory=dict)  # by column index, where `keeps_strings` is true

    def take(self, chosen: np.ndarray) -> "EncodedRows":
        """Return the subset of rows at the ascending indices `chosen`."""
        return EncodedRows(self.matrix[chosen], {index: each.take(chosen) for index, each in self.strings.items()})
