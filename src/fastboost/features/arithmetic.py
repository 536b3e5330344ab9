"""Sums, differences, products and ratios of two numeric columns, which trees would need many splits to trace."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboost._kernels.predict.requests import ArithmeticStep
from fastboost.data.encoded import EncodedRows
from fastboost.data.matrix import map_columns
from fastboost.data.schema.schema import Schema
from fastboost.features.base import NextArray, Source, expect

OPERATIONS = {"sum": np.add, "difference": np.subtract, "product": np.multiply, "ratio": np.divide}


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """Some operations on one pair of columns. A result that is undefined, such as 0 / 0, is missing."""

    kind: ClassVar[str] = "arithmetic"
    columns: tuple[int, ...]
    parts: tuple[str, ...] = tuple(OPERATIONS)

    def sources(self) -> list[Source]:
        """Return a half for each column, in each part."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows) -> np.ndarray:
        """Return (parts, rows) of float32."""
        # Adding 0 turns -0 into 0, so that a ratio's sign does not depend on how a zero was stored.
        return map_columns(
            rows.matrix, self.columns, lambda pair: np.array([OPERATIONS[part](*pair + 0.0) for part in self.parts])
        )

    def row_step(self) -> ArithmeticStep:
        """Return the kernel that computes the same for one row."""
        return ArithmeticStep(self.columns, list(map(list(OPERATIONS).index, self.parts)))

    def only(self, kept: np.ndarray) -> Self:
        """Return the same with only the parts of that mask."""
        return replace(self, parts=tuple(itertools.compress(self.parts, kept)))

    def arrays(self) -> list[np.ndarray]:
        """Return none."""
        return []

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Read it from a model file."""
        is_pair = len(set(columns)) == len(columns) == 2 and all(0 <= index < schema.n_columns for index in columns)
        expect(is_pair and set(parts) <= set(OPERATIONS), "arithmetic is not of two columns")
        return cls(columns, parts)
