"""`Network`: dense layers on the input columns. Ridge regression, random features and a neural network are all one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.caching import PickledByFields, cached_property
from fastboost._kernels import layers
from fastboost.data.matrix import Matrix, dense_blocks

Activation = layers.Activation
IS_NUMBER, IS_MISSING = -1, -2  # the tests of an input that are no category's code


@dataclass(frozen=True, eq=False)
class Inputs:
    """How a network reads a table. Each input comes from one column, is bounded, and is 0 for a typical row.

    An input's rule is (test, centre, factor, low, high, softness). With a test of `IS_NUMBER` it starts from the
    column's value; with any other from 1 or 0, for whether the column is missing or has that code. Then
    z = clip((value - centre) * factor, low, high), or 0 for a missing number, and the input is z / √(1 + softness z²).
    """

    columns: np.ndarray  # (inputs,) of int64: each input's column, or feature that is a vector's coordinate
    rules: np.ndarray  # (inputs, 6)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def used_columns(self) -> np.ndarray:
        """The columns that any input reads, in ascending order."""
        return np.unique(self.columns)

    @cached_property
    def compact(self) -> "Inputs":
        """The same inputs, for a matrix that has only the `used_columns`."""
        return replace(self, columns=self.used_columns.searchsorted(self.columns).astype(np.int64))

    def encode(self, matrix: np.ndarray) -> np.ndarray:
        """Return the inputs of the rows of a dense `matrix`, as (rows, inputs)."""
        return layers.encode(matrix, self.columns, self.rules)


@dataclass(frozen=True, eq=False)
class Network(PickledByFields):
    """Dense layers, of which the last is linear and has a unit for each of the model's outputs."""

    inputs: Inputs
    weights: tuple[np.ndarray, ...]  # for each layer, (1 + its inputs, its units) of float64, with the bias first
    activations: tuple[int, ...]  # for each layer, an `Activation`

    def scaled(self, factor: float) -> "Network":
        """Return a copy whose outputs are `factor` times as large."""
        return replace(self, weights=(*self.weights[:-1], factor * self.weights[-1]))

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the outputs for the rows of `matrix` to `scores`, which is (outputs, rows) and contiguous."""
        if isinstance(matrix, np.ndarray):
            self._runner.add_scores(matrix, scores, n_threads)
            return
        for rows, block in dense_blocks(matrix, self.inputs.used_columns):
            own = np.ascontiguousarray(scores[:, rows])
            self._compact.add_scores(block, own, n_threads)
            scores[:, rows] = own

    def trace(self, inputs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each layer's weighted sums and its values, both (rows, units), for `inputs`: (rows, inputs)."""
        values = inputs
        for weights, activation in zip(self.weights, self.activations, strict=True):
            sums = layers.weighted_sums(values, weights)
            values = layers.activate(sums, activation)
            yield sums, values

    @cached_property
    def _runner(self) -> layers.Runner:
        return layers.Runner(self.inputs.columns, self.inputs.rules, self.weights, self.activations)

    @cached_property
    def _compact(self) -> "Network":
        return replace(self, inputs=self.inputs.compact)
