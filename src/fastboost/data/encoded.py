"""A table's rows after a schema has encoded them as numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from fastboost._core.threads import map_row_blocks
from fastboost.data.matrix import AnyMatrix
from fastboost.data.read.columns import LabelColumn


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """An encoded table: a (rows, columns) numeric matrix, and what derived features need that it does not hold.

    By column index, `strings` has the raw values of text, id and digit columns. `offsets` has each row's own offset
    from UTC in seconds, or NaN, for the datetime columns whose offsets were mixed in training. `vectors` has each
    column of vectors in full, as (rows, width) of float32.
    """

    matrix: AnyMatrix
    strings: Mapping[int, LabelColumn] = field(default_factory=dict)
    offsets: Mapping[int, np.ndarray] = field(default_factory=dict)
    vectors: Mapping[int, np.ndarray] = field(default_factory=dict)

    def take(self, chosen: np.ndarray) -> "EncodedRows":
        """Return the subset of rows at the ascending indices `chosen`."""
        return self.for_chunk(self.matrix[chosen], chosen)

    def map_blocks(self, function: Callable[["EncodedRows"], np.ndarray], n_threads: int) -> np.ndarray:
        """Return `function(self)`, (features, rows), computed on several threads if the matrix is dense.

        `function` must treat each row by itself, and may be given blocks of rows without `strings` or `vectors`.
        """
        matrix = self.matrix
        if n_threads == 1 or not isinstance(matrix, np.ndarray):
            return function(self)

        def of_block(rows: slice) -> np.ndarray:
            return function(EncodedRows(matrix[rows], {}, {index: each[rows] for index, each in self.offsets.items()}))

        blocks = map_row_blocks(of_block, len(matrix), n_threads)
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def for_chunk(self, chunk: AnyMatrix, chosen: np.ndarray) -> "EncodedRows":
        """Return the rows at the indices `chosen`, whose part of the matrix the caller has at hand as `chunk`."""
        strings = {index: each.take(chosen) for index, each in self.strings.items()}
        offsets, vectors = (
            {index: each[chosen] for index, each in kept.items()} for kept in (self.offsets, self.vectors)
        )
        return EncodedRows(chunk, strings, offsets, vectors)
