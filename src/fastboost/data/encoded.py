"""A table's rows after a schema has encoded them as numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fastboost.data.matrix import AnyMatrix
from fastboost.data.read.columns import LabelColumn


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """An encoded table: a (rows, columns) numeric matrix, and what derived features need that it does not hold.

    By column index, `strings` has the raw values of text, id and digit columns. `offsets` has each row's own offset
    from UTC in seconds, or NaN, for the datetime columns whose offsets were mixed in training.
    """

    matrix: AnyMatrix
    strings: Mapping[int, LabelColumn] = field(default_factory=dict)
    offsets: Mapping[int, np.ndarray] = field(default_factory=dict)

    def take(self, chosen: np.ndarray) -> "EncodedRows":
        """Return the subset of rows at the ascending indices `chosen`."""
        return self.for_chunk(self.matrix[chosen], chosen)

    def for_chunk(self, chunk: AnyMatrix, chosen: np.ndarray) -> "EncodedRows":
        """Return the rows at the indices `chosen`, whose part of the matrix the caller has at hand as `chunk`."""
        strings = {index: each.take(chosen) for index, each in self.strings.items()}
        return EncodedRows(chunk, strings, {index: each[chosen] for index, each in self.offsets.items()})
