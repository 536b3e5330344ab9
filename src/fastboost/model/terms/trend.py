"""`Trend`: a level and a slope in time for each series, on the scale of the raw scores or on the log scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.caching import PickledByFields, cached_property
from fastboost._kernels import gradients as kernels
from fastboost._kernels.predict.lines import LineRunner
from fastboost.data.matrix import Matrix, dense_blocks
from fastboost.links.base import elementwise
from fastboost.model.forest import Forest
from fastboost.model.predictor import Predictor, add_by_round

MAX_EXPONENT = 300.0  # so that no prediction on the log scale overflows. Saved models depend on it


@dataclass(frozen=True, eq=False)
class Lines(PickledByFields):
    """A line in time for each *series*, which is a combination of the categories in the columns `series`.

    A row's *age* is (time - end) * scale: -1 at the first training time, 0 at the last, and 0 if its time is missing.
    With ahead = max(age, 0), its value for an output is

        level + slope * age / (1 + damping * ahead) + widening * ahead / (1 + ahead).
    """

    time: int  # the column
    series: tuple[int, ...]  # the columns; with none, all rows are one series
    radices: tuple[int, ...]  # each of those columns' number of codes, plus one for missing values
    keys: np.ndarray  # int64, ascending: the series seen in training, as mixed-radix numbers
    levels: np.ndarray  # (outputs, keys + 1): the last column is for a typical series, and serves unseen ones
    slopes: np.ndarray  # like `levels`
    widening: np.ndarray  # like `levels`: moves quantiles apart beyond the last training time
    end: float
    scale: float
    damping: float
    typical_age: float  # of the training rows, from which SHAP values are measured

    def add_scores(self, matrix: Matrix, scores: np.ndarray) -> None:
        """Add the values for the rows of `matrix` to `scores`, which is (outputs, rows) and contiguous."""
        if isinstance(matrix, np.ndarray):
            self._runner.add_scores(matrix, scores)
            return
        for rows, block in dense_blocks(matrix, self._columns):
            own = np.ascontiguousarray(scores[:, rows])
            self._compact_runner.add_scores(block, own)
            scores[:, rows] = own

    def locate(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row of `matrix`, its series' place in `levels` and `slopes`, and its age."""
        found = [self._compact_runner.locate(block) for _, block in dense_blocks(matrix, self._columns)]
        places, ages = zip(*found, strict=True)
        return np.concatenate(places), np.concatenate(ages)

    def scaled(self, factor: float) -> "Lines":
        """Return a copy whose values are `factor` times as large."""
        return replace(self, levels=factor * self.levels, slopes=factor * self.slopes, widening=factor * self.widening)

    @property
    def _columns(self) -> list[int]:
        return [*self.series, self.time]

    @cached_property
    def _runner(self) -> LineRunner:
        return LineRunner(self, self._columns)

    @cached_property
    def _compact_runner(self) -> LineRunner:
        return LineRunner(self, range(len(self._columns)))


@dataclass(frozen=True, eq=False)
class Trend(PickledByFields):
    """Adds its `lines` to the raw scores; or, if it has a `forest` of its own, weight * exp(lines + forest)."""

    lines: Lines
    forest: Forest | None = None  # on the log scale, and on the model's features
    weight: float = 1.0

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the values for the rows of the feature `matrix` to `scores`, which is (outputs, rows) and contiguous."""
        if self.forest is None:
            self.lines.add_scores(matrix, scores)
            return
        exponents = self._start(self.forest, matrix)
        self.predictor.add_scores(matrix, exponents, n_threads)
        scores += self.grow(exponents)

    def stages(self, matrix: Matrix, n_threads: int) -> Iterator[np.ndarray]:
        """Yield its values, (outputs, rows), after each round of its own forest, which it must have."""
        assert self.forest is not None
        return map(self.grow, add_by_round(self.forest, matrix, self._start(self.forest, matrix), n_threads))

    def grow(self, exponents: np.ndarray) -> np.ndarray:
        """Return its values for the sums of its lines and its forest."""
        return self.weight * elementwise(kernels.exps, np.minimum(exponents, MAX_EXPONENT))

    @cached_property
    def predictor(self) -> Predictor:
        """Runs its own forest, which it must have."""
        assert self.forest is not None
        return Predictor(self.forest)

    def _start(self, forest: Forest, matrix: Matrix) -> np.ndarray:
        exponents = forest.baseline[:, None].repeat(matrix.shape[0], axis=1)
        self.lines.add_scores(matrix, exponents)
        return exponents
