"""`Network`: dense layers on the input columns. Ridge regression, random features and a neural network are all one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._kernels import layers
from fastboost.data.matrix import Matrix, dense_blocks
from fastboost.features.base import FeatureLayout, NextArray, as_type, expect
from fastboost.features.vectors import Coordinates
from fastboost.model.terms import Term
from fastboost.model.terms.base import next_finite, secants

Activation = layers.Activation
ACTIVATIONS = {"linear": Activation.LINEAR, "gated": Activation.GATED, "cosine": Activation.COSINE}  # by stored name
IS_NUMBER, IS_MISSING = -1, -2  # Any other test of an input is a category's code.
MAX_UNITS = 2**16  # This limit on a loaded layer bounds the memory that a prediction takes.
BLOCK_VALUES = 2**20  # SHAP values are computed for this many rows times outputs times units at a time.


@dataclass(frozen=True, eq=False)
class Inputs:
    """How a network reads a table. Each input comes from one column, is bounded, and is 0 for a typical row.

    An input's rule is (test, centre, factor, low, high, softness). With a test of `IS_NUMBER` it starts from the
    column's value; with any other from 1 or 0, for whether the column is missing or has that code. Then
    z = clip((value - centre) * factor, low, high), or 0 for a missing number, and the input is z / √(1 + softness z²).
    """

    columns: np.ndarray  # (inputs,) of int64. Each is an input column, or a feature that is a vector's coordinate.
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
class Network(Term):
    """Dense layers, of which the last is linear and has a unit for each of the model's outputs."""

    kind = "network"
    learner = "smooth"
    inputs: Inputs
    weights: tuple[np.ndarray, ...]  # Each layer's are (1 + its inputs, its units) of float64, with the biases first.
    activations: tuple[int, ...]  # Each layer has an `Activation`.

    @property
    def features(self) -> list[int]:
        return self.inputs.used_columns.tolist()

    def scaled(self, factor: float) -> "Network":
        """Return a copy whose outputs are `factor` times as large."""
        return replace(self, weights=(*self.weights[:-1], factor * self.weights[-1]))

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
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

    def typical_values(self) -> np.ndarray:
        *_, (_, outputs) = self.trace(np.zeros((1, len(self.inputs))))
        return outputs[0]

    def add_attributions(self, matrix: Matrix, layout: FeatureLayout, values: np.ndarray) -> None:
        """Add attributions by DeepLIFT's rescale rule, from the typical row, whose inputs are all 0.

        Each activation is replaced by its secant between the typical row and this one. The network is then linear for
        this row, so the values sum exactly to its change. For ridge regression they are exact SHAP values, with the
        columns taken as independent; otherwise they approximate them.
        """
        inputs, n_outputs = self.inputs, values.shape[2]
        owners = np.array([layout.sources[feature].columns[0] for feature in inputs.columns.tolist()])
        typical = list(self.trace(np.zeros((1, len(inputs)))))
        backward = [np.pad(each[1:].T.copy(), ((1, 0), (0, 0))) for each in self.weights]  # The biases are 0.
        order = np.argsort(owners, kind="stable")
        columns, firsts = np.unique(owners[order], return_index=True)
        size = max(BLOCK_VALUES // (n_outputs * max(map(len, self.weights))), 1)
        for rows, block in dense_blocks(matrix, inputs.used_columns, size):
            encoded = inputs.compact.encode(block)
            # Each output's slopes by the units of one layer are carried from the last hidden layer back to the inputs.
            slopes = np.broadcast_to(backward[-1][1:], (len(block), *backward[-1][1:].shape))
            hidden = list(zip(self.trace(encoded), typical, backward, strict=True))[:-1]
            for (sums, units), (typical_sums, typical_units), weights in reversed(hidden):
                slopes = slopes * secants(sums - typical_sums, units - typical_units)[:, None]
                slopes = layers.weighted_sums(np.ascontiguousarray(slopes).reshape(-1, len(weights) - 1), weights)
                slopes = slopes.reshape(len(block), n_outputs, weights.shape[1])
            by_input = (slopes * encoded[:, None])[..., order]
            values[rows, columns] += np.add.reduceat(by_input, firsts, axis=2).swapaxes(1, 2)

    def renumbered(self, numbers: np.ndarray) -> Self:
        return replace(self, inputs=replace(self.inputs, columns=numbers[self.inputs.columns].astype(np.int64)))

    def entry(self) -> dict[str, Any]:
        names = {int(activation): name for name, activation in ACTIVATIONS.items()}
        return {"layers": [names[each] for each in self.activations]}

    def arrays(self) -> list[np.ndarray]:
        return [self.inputs.columns, self.inputs.rules.ravel(), *(each.ravel() for each in self.weights)]

    @classmethod
    def load(cls, entry: dict[str, Any], next_array: NextArray, layout: FeatureLayout, n_outputs: int) -> Self:
        columns, coordinates = next_array("i8"), layout.select(lambda each, _: isinstance(each, Coordinates))
        is_column = (columns >= 0) & (columns < layout.schema.n_columns)
        expect(len(columns) and np.all(is_column | np.isin(columns, coordinates)), "a network reads no column")
        rules = next_finite(next_array).reshape(len(columns), 6)
        expect(np.all(rules[:, 2] > 0) and np.all(rules[:, 5] >= 0), "a network's input has a wrong rule")
        activations = tuple(ACTIVATIONS[name] for name in as_type(entry["layers"], list[str]))
        weights, width = [], len(columns)
        for _ in activations:
            weights.append(next_finite(next_array).reshape(1 + width, -1))
            width = weights[-1].shape[1]
            expect(0 < width <= MAX_UNITS, "a layer has no units, or too many")
        expect(activations[-1] == Activation.LINEAR and width == n_outputs, "a network has other outputs")
        return cls(Inputs(columns, rules), tuple(weights), activations)

    @cached_property
    def _runner(self) -> layers.Runner:
        return layers.Runner(self.inputs.columns, self.inputs.rules, self.weights, self.activations)

    @cached_property
    def _compact(self) -> "Network":
        return replace(self, inputs=self.inputs.compact)
