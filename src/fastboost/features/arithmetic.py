"""Sums, differences, products and ratios of two numeric columns, which trees need many splits to approximate."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboost._kernels.predict.requests import ArithmeticStep
from fastboost.data.matrix import EncodedRows, map_columns
from fastboost.data.schema.schema import Schema
from fastboost.features.base import NextArray, Source, expect

OPERATIONS = {"sum": np.add, "difference": np.subtract, "product": np.multiply, "ratio": np.divide}


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """Features that combine two numeric columns, by each of the `OPERATIONS` named in `parts`.

    An undefined result, such as 0 / 0, is missing.
    """

    kind: ClassVar[str] = "arithmetic"
    columns: tuple[int, ...]
    parts: tuple[str, ...] = tuple(OPERATIONS)

    def sources(self) -> list[Source]:
        """Attribute each feature to the two input columns in equal shares."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return each operation's result on the two columns, such as their ratio, as (features, rows) of float32."""
        return rows.map_blocks(self._compute_block, n_threads)

    def _compute_block(self, rows: EncodedRows) -> np.ndarray:
        # Adding 0 turns -0 into 0, so that a ratio's sign does not depend on how a zero was stored.
        return map_columns(
            rows.matrix, self.columns, lambda pair: np.array([OPERATIONS[part](*pair + 0.0) for part in self.parts])
        )

    def row_step(self) -> ArithmeticStep:
        """Return the compiled equivalent of `compute` for single-row prediction."""
        return ArithmeticStep(self.columns, list(map(list(OPERATIONS).index, self.parts)))

    def only(self, kept: np.ndarray) -> Self:
        """Return a copy with only the features where the mask `kept` is true."""
        return replace(self, parts=tuple(itertools.compress(self.parts, kept)))

    def arrays(self) -> list[np.ndarray]:
        """Return no arrays for the model file, as `columns` and `parts` define the features."""
        return []

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Rebuild and validate a model file's features: the operations named in `parts`, on the two `columns`."""
        is_pair = len(set(columns)) == len(columns) == 2 and all(0 <= index < schema.n_columns for index in columns)
        expect(is_pair and set(parts) <= set(OPERATIONS), "arithmetic is not of two columns")
        return cls(columns, parts)
