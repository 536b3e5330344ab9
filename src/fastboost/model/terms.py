"""What a model adds to its forest's raw scores: networks of dense layers, and trends in time.

To add a kind, subclass `Formula`, list it in the `TERMS` of `branches.py`, and give it a form in each export.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import PickledByFields, cached_property
from fastboost._kernels import gradients as kernels
from fastboost._kernels import layers
from fastboost._kernels.predict.lines import MAX_SERIES_COLUMNS, LineRunner
from fastboost.data.matrix import Matrix, dense_blocks
from fastboost.data.schema.schema import Schema
from fastboost.features.base import FeatureLayout, NextArray, as_type, expect
from fastboost.features.statistics import MAX_BOUND, radices_of, rekeyed
from fastboost.features.vectors import Coordinates
from fastboost.links.base import elementwise
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, add_by_round, run_on_blocks
from fastboost.model.storage import packing

Activation = layers.Activation
ACTIVATIONS = {"linear": Activation.LINEAR, "gated": Activation.GATED, "cosine": Activation.COSINE}  # by stored name
IS_NUMBER, IS_MISSING = -1, -2  # Any other test of an input is a category's code.
MAX_UNITS = 2**16  # This limit on a loaded layer bounds the memory that a prediction takes.
BLOCK_VALUES = 2**20  # SHAP values are computed for this many rows times outputs times units at a time.
MAX_EXPONENT = 300.0  # This keeps predictions on the log scale from overflowing. Saved models depend on it.


class Term(ABC, PickledByFields):
    """A function of a row's features that is added to the raw scores. Each kind is a frozen dataclass."""

    kind: ClassVar[str]  # The name of this kind in a model file.

    @property
    @abstractmethod
    def features(self) -> Sequence[int]:
        """The indices of the features that it reads, apart from those of its `forests`."""

    @property
    @abstractmethod
    def forests(self) -> list[Forest]:
        """All the trees that it has."""

    @property
    @abstractmethod
    def learners(self) -> set[Literal["smooth", "trend"]]:
        """The items of the option `learners`, beside "trees", that train such a term."""

    @abstractmethod
    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the values for the rows of the feature `matrix` to `scores`, which is (outputs, rows) and contiguous."""

    def stages(self, matrix: Matrix, n_threads: int) -> Iterator[np.ndarray]:
        """Yield its values, (outputs, rows), after each round of its forests."""
        return iter(())

    def with_forests(self, change: Callable[[Forest], Forest]) -> Self:
        """Return a copy in which `change` has been applied to each of its `forests`."""
        return self

    def renumbered(self, numbers: np.ndarray) -> Self:
        """Return a copy whose own function reads the feature `numbers[k]` for k. Input columns keep their numbers."""
        return self

    def with_schema(self, old: Schema, new: Schema) -> Self:
        """Return the same function for the schema `new`, whose columns have more categories than those of `old`."""
        return self

    @abstractmethod
    def entry(self) -> dict[str, Any]:
        """Return what a model file's header holds of the term, beside its kind."""

    @abstractmethod
    def arrays(self) -> list[np.ndarray]:
        """Return the flat arrays to save in a model file, in the order that `load` reads them."""

    @classmethod
    @abstractmethod
    def load(cls, entry: dict[str, Any], next_array: NextArray, layout: FeatureLayout, n_outputs: int) -> Self:
        """Rebuild the term from a model file. Raise `ValueError` for any content that is unsafe for a kernel."""


class Formula(Term):
    """A term whose values are `transform` of a sum: its own function, plus its `forest` if it has one."""

    learner: ClassVar[Literal["smooth", "trend"]]
    forest: Forest | None = None

    @property
    def forests(self) -> list[Forest]:
        return [self.forest] if self.forest else []

    @property
    def learners(self) -> set[Literal["smooth", "trend"]]:
        return {self.learner}

    def transform(self, sums: np.ndarray) -> np.ndarray:
        """Return the term's values, given the sums. A kind without a forest keeps the identity."""
        return sums

    @abstractmethod
    def typical_values(self) -> np.ndarray:
        """Return its own function, (outputs,), for the typical row from which SHAP values are measured."""

    @abstractmethod
    def add_attributions(self, matrix: Matrix, layout: FeatureLayout, values: np.ndarray) -> None:
        """Add its own function's SHAP values for the rows of `matrix` to `values`: (rows, input columns, outputs)."""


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
class Network(Formula):
    """Dense layers on the input columns: a ridge regression, perhaps on random features, or a neural network.

    The last layer is linear, and has a unit for each of the model's outputs.
    """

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
        else:
            run_on_blocks(self._compact.add_scores, dense_blocks(matrix, self.inputs.used_columns), scores, n_threads)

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
        rules = _next_finite(next_array).reshape(len(columns), 6)
        expect(np.all(rules[:, 2] > 0) and np.all(rules[:, 5] >= 0), "a network's input has a wrong rule")
        activations = tuple(ACTIVATIONS[name] for name in as_type(entry["layers"], list[str]))
        weights, width = [], len(columns)
        for _ in activations:
            weights.append(_next_finite(next_array).reshape(1 + width, -1))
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


@dataclass(frozen=True, eq=False)
class Lines(Formula):
    """A line in time for each *series*, which is a combination of the codes in the columns `series`.

    A row's *age* is (time - end) * scale: -1 at the first training time, 0 at the last, and 0 if its time is missing.
    It is clipped to ±`max_age`. With ahead = max(age, 0), its value for an output is

        level + slope * age / (1 + damping * ahead) + widening * ahead / (1 + ahead).
    """

    kind = "trend"
    learner = "trend"
    time: int  # The index of the time column.
    series: tuple[int, ...]  # Without such columns, all rows are one series.
    radices: tuple[int, ...]  # These are the bases of `keys`, as in a `Lookup`.
    keys: np.ndarray  # The series seen in training, as ascending mixed-radix numbers of int64.
    levels: np.ndarray  # (outputs, keys + 1). The last column is a typical series, and serves unseen ones.
    slopes: np.ndarray  # (outputs, keys + 1)
    widening: np.ndarray  # (outputs, keys + 1). It moves quantiles apart beyond the last training time.
    end: float
    scale: float
    damping: float
    typical_age: float  # SHAP values are measured from this age, which is typical of the training rows.
    max_age: float = 1.0  # A line is flat before training, and once it has gone on for as long as its history.

    @property
    def features(self) -> list[int]:
        return [*self.series, self.time]

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int = 1) -> None:
        if isinstance(matrix, np.ndarray):
            self._runner.add_scores(matrix, scores)
        else:
            run_on_blocks(self._compact_runner.add_scores, dense_blocks(matrix, self.features), scores)

    def locate(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row of `matrix`, its series' place in `levels` and `slopes`, and its age."""
        found = [self._compact_runner.locate(block) for _, block in dense_blocks(matrix, self.features)]
        places, ages = zip(*found, strict=True)
        return np.concatenate(places), np.concatenate(ages)

    def scaled(self, factor: float) -> "Lines":
        """Return a copy whose values are `factor` times as large."""
        return replace(self, levels=factor * self.levels, slopes=factor * self.slopes, widening=factor * self.widening)

    def typical_values(self) -> np.ndarray:
        return self.levels[:, -1] + self.slopes[:, -1] * self.typical_age

    def add_attributions(self, matrix: Matrix, layout: FeatureLayout, values: np.ndarray) -> None:
        """Add the Shapley values of two players, the time and the series. The series' columns share theirs equally."""
        places, ages = self.locate(matrix)
        ahead = ages.clip(0)[:, None]
        ages = ages[:, None] / (1 + self.damping * ahead)
        levels, slopes = self.levels.T[places], self.slopes.T[places]
        widening = self.widening.T[places] * (ahead / (1 + ahead))
        values[:, self.time] += (slopes + self.slopes[:, -1]) / 2 * (ages - self.typical_age) + widening
        of_series = levels - self.levels[:, -1] + (slopes - self.slopes[:, -1]) * (ages + self.typical_age) / 2
        sharers = self.series or (self.time,)
        values[:, sharers] += of_series[:, None] / len(sharers)

    def with_schema(self, old: Schema, new: Schema) -> Self:
        bounds = dict(zip(self.series, self.radices, strict=True))
        keys = rekeyed(self.keys, self.series, old, new, bounds)
        return replace(self, radices=radices_of(new, self.series, bounds), keys=keys)

    def entry(self) -> dict[str, Any]:
        return {"time": self.time, "series": self.series, "radices": self.radices, "max_age": self.max_age}

    def arrays(self, weight: float = 1.0) -> list[np.ndarray]:
        """Return the arrays for the model file, which have a place for the `weight` of a `LogTrend`."""
        numbers = np.array([self.end, self.scale, self.damping, self.typical_age, weight])
        return [self.keys, numbers, self.levels.ravel(), self.slopes.ravel(), self.widening.ravel()]

    @classmethod
    def load(cls, entry: dict[str, Any], next_array: NextArray, layout: FeatureLayout, n_outputs: int) -> "Lines":
        return _load_lines(entry, next_array, layout.schema, n_outputs)[0]

    @cached_property
    def _runner(self) -> LineRunner:
        return LineRunner(self, self.features)

    @cached_property
    def _compact_runner(self) -> LineRunner:
        return LineRunner(self, range(len(self.features)))


@dataclass(frozen=True, eq=False)
class LogTrend(Formula):
    """A trend on the log scale, with trees of its own. It adds weight * exp(lines + forest) to the raw scores."""

    kind = "log trend"
    learner = "trend"
    lines: Lines
    forest: Forest
    weight: float = 1.0

    @property
    def features(self) -> list[int]:
        return self.lines.features

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        sums = self._start(matrix)
        self._predictor.add_scores(matrix, sums, n_threads)
        scores += self.transform(sums)

    def transform(self, sums: np.ndarray) -> np.ndarray:
        return self.weight * elementwise(kernels.exps, np.minimum(sums, MAX_EXPONENT))

    def stages(self, matrix: Matrix, n_threads: int) -> Iterator[np.ndarray]:
        return map(self.transform, add_by_round(self.forest, matrix, self._start(matrix), n_threads))

    def typical_values(self) -> np.ndarray:
        return self.lines.typical_values()

    def add_attributions(self, matrix: Matrix, layout: FeatureLayout, values: np.ndarray) -> None:
        self.lines.add_attributions(matrix, layout, values)

    def with_forests(self, change: Callable[[Forest], Forest]) -> Self:
        return replace(self, forest=change(self.forest))

    def with_schema(self, old: Schema, new: Schema) -> Self:
        return replace(self, lines=self.lines.with_schema(old, new))

    def entry(self) -> dict[str, Any]:
        return self.lines.entry()

    def arrays(self) -> list[np.ndarray]:
        return [*self.lines.arrays(self.weight), *packing.pack(self.forest)]

    @classmethod
    def load(cls, entry: dict[str, Any], next_array: NextArray, layout: FeatureLayout, n_outputs: int) -> Self:
        lines, weight = _load_lines(entry, next_array, layout.schema, n_outputs)
        forest = packing.unpack(packing.read_packed(next_array), layout)
        expect(len(forest) and len(forest.baseline) == n_outputs, "a trend has no trees, or they have other outputs")
        return cls(lines, forest, weight)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest)

    def _start(self, matrix: Matrix) -> np.ndarray:
        sums = self.forest.baseline[:, None].repeat(matrix.shape[0], axis=1)
        self.lines.add_scores(matrix, sums)
        return sums


def secants(runs: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Return rises / runs, and 0 where a run is 0."""
    return np.divide(rises, runs, out=np.zeros(rises.shape), where=runs != 0)


def _load_lines(entry: dict[str, Any], next_array: NextArray, schema: Schema, n_outputs: int) -> tuple[Lines, float]:
    """Validate and rebuild a model file's lines, and return them with the weight that is stored among them."""
    time, series, keys = as_type(entry["time"], int), as_type(entry["series"], tuple[int, ...]), next_array("i8")
    expect(all(0 <= index < schema.n_columns for index in (time, *series)), "a trend reads a column that is not there")
    bounds = dict(zip(series, as_type(entry["radices"], list[int]), strict=False))
    expect(all(schema[i].has_categories or 0 < bounds.get(i, 0) <= MAX_BOUND for i in series), "a trend has no codes")
    expect(len(set(series)) == len(series) <= MAX_SERIES_COLUMNS, "a trend's series have too many columns")
    radices, is_sorted = radices_of(schema, series, bounds), np.all(keys[1:] > keys[:-1])
    expect(math.prod(radices) < limits.MAX_KEYS and len(keys) and is_sorted, "a trend's series are wrong")
    end, scale, damping, typical_age, weight = _next_finite(next_array).tolist()
    max_age = as_type(entry["max_age"], float)
    expect(scale > 0 and damping >= 0 and 0 < max_age < math.inf, "a trend's scale, damping or reach is wrong")
    levels, slopes, widening = (_next_finite(next_array).reshape(n_outputs, len(keys) + 1) for _ in range(3))
    timing = end, scale, damping, typical_age, max_age
    return Lines(time, series, radices, keys, levels, slopes, widening, *timing), weight


def _next_finite(next_array: NextArray) -> np.ndarray:
    """Read a model file's next array as contiguous float64, and check that its numbers are finite."""
    values = np.ascontiguousarray(next_array("f8"))
    expect(np.isfinite(values).all(), "a term has a number that is not finite")
    return values
