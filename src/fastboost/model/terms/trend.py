"""Trends: a level and a slope in time for each series, on the scale of the raw scores or on the log scale."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._kernels import gradients as kernels
from fastboost._kernels.predict.lines import MAX_SERIES_COLUMNS, LineRunner
from fastboost.data.matrix import Matrix, dense_blocks
from fastboost.data.schema.schema import Schema
from fastboost.features.base import FeatureLayout, NextArray, as_type, expect
from fastboost.features.statistics import radices_of, rekeyed
from fastboost.links.base import elementwise
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, add_by_round
from fastboost.model.storage import packing
from fastboost.model.terms import Term
from fastboost.model.terms.base import next_finite

MAX_EXPONENT = 300.0  # This keeps predictions on the log scale from overflowing. Saved models depend on it.


@dataclass(frozen=True, eq=False)
class Lines(Term):
    """A line in time for each *series*, which is a combination of the categories in the columns `series`.

    A row's *age* is (time - end) * scale: -1 at the first training time, 0 at the last, and 0 if its time is missing.
    With ahead = max(age, 0), its value for an output is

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

    @property
    def features(self) -> list[int]:
        return [*self.series, self.time]

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int = 1) -> None:
        if isinstance(matrix, np.ndarray):
            self._runner.add_scores(matrix, scores)
            return
        for rows, block in dense_blocks(matrix, self.features):
            own = np.ascontiguousarray(scores[:, rows])
            self._compact_runner.add_scores(block, own)
            scores[:, rows] = own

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
        return replace(self, radices=radices_of(new, self.series), keys=rekeyed(self.keys, self.series, old, new))

    def entry(self) -> dict[str, Any]:
        return {"time": self.time, "series": self.series}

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
class LogTrend(Term):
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

    def with_forest(self, change: Callable[[Forest], Forest]) -> Self:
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


def _load_lines(entry: dict[str, Any], next_array: NextArray, schema: Schema, n_outputs: int) -> tuple[Lines, float]:
    """Validate and rebuild a model file's lines, and return them with the weight that is stored among them."""
    time, series, keys = as_type(entry["time"], int), as_type(entry["series"], tuple[int, ...]), next_array("i8")
    expect(all(0 <= index < schema.n_columns for index in (time, *series)), "a trend reads a column that is not there")
    expect(all(schema[index].kind == "category" for index in series), "a trend's series are not of categories")
    expect(len(set(series)) == len(series) <= MAX_SERIES_COLUMNS, "a trend's series have too many columns")
    radices, is_sorted = radices_of(schema, series), np.all(keys[1:] > keys[:-1])
    expect(math.prod(radices) < limits.MAX_KEYS and len(keys) and is_sorted, "a trend's series are wrong")
    end, scale, damping, typical_age, weight = next_finite(next_array).tolist()
    expect(scale > 0 and damping >= 0, "a trend's scale or damping is negative")
    levels, slopes, widening = (next_finite(next_array).reshape(n_outputs, len(keys) + 1) for _ in range(3))
    return Lines(time, series, radices, keys, levels, slopes, widening, end, scale, damping, typical_age), weight
