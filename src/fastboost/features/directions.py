"""Linear projections of the numeric columns, called *directions*, which let trees make oblique splits.

The directions are a ridge regression for each output and, if the columns are correlated, the leading principal
components. They are fitted on a sample of which every worker has a full copy, with sums in a fixed order, so all
workers get the same bits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import TINY, WeightedRows
from fastboost._core.threads import map_jobs
from fastboost._kernels import linear
from fastboost._kernels.predict.features import DirectionsStep
from fastboost.data.matrix import EncodedRows, columns_of
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, NextArray, Source, expect
from fastboost.features.signal import TargetSignal

MAX_SAMPLE_ROWS = 30_000
MIN_SAMPLE_ROWS = 3000
ROWS_PER_COLUMN, WIDE_SAMPLE_ROWS = 12, 6000  # A wide table gets this many rows, whatever the work.
SAMPLE_WORK = 3e7  # This limits the sample's rows * columns², which is the cost of a Gram matrix.
CLIPPED_SHARE = 0.001  # This share is clipped at each end, so that no outlier or infinity decides a direction.
PENALTY = 0.05  # The ridge penalty per column, for rows of mean weight 1 and columns of variance 1.
N_FOLDS = 5
MAX_COMPONENTS = 3
# A component is kept if its variance is this many times the largest that independent columns give by chance.
MIN_VARIANCE = 1.3
POWER_STEPS = 40


@dataclass(frozen=True, eq=False)
class Directions(Derived):
    """Features that are each a weighted sum of the clipped, standardised columns. A missing value is the mean."""

    kind: ClassVar[str] = "directions"
    columns: tuple[int, ...]
    parts: tuple[str, ...]
    scaling: np.ndarray  # The lower and upper clipping bounds, the mean, and 1 / standard deviation: (4, columns).
    weights: np.ndarray  # (parts, columns)

    def sources(self) -> list[Source]:
        """Share each feature's importance by the columns' squared weights, so that noise gets almost none."""
        squares = self.weights**2 + TINY
        return [Source(self.columns, tuple((row / math.fsum(row)).tolist())) for row in squares]

    @cached_property
    def step(self) -> DirectionsStep:
        return DirectionsStep(self.columns, self.scaling, self.weights)

    def only(self, kept: np.ndarray) -> Self:
        return replace(super().only(kept), weights=self.weights[kept])

    def arrays(self) -> list[np.ndarray]:
        return [self.scaling.ravel(), self.weights.ravel()]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        scaling, weights = next_array("f8"), next_array("f8")
        expect(len(columns) > 1, "directions are of one column")
        expect(np.isfinite(scaling).all() and np.all(np.abs(weights) < 1e100), "a direction is not finite")
        return cls(columns, parts, scaling.reshape(4, len(columns)), weights.reshape(len(parts), len(columns)))


class DirectionsDeriver:
    """Fits `Directions` to the numeric `columns`. Their scaling and principal components do not use the target."""

    def __init__(
        self, encoded: EncodedRows, columns: tuple[int, ...], rows: WeightedRows, max_components: int = MAX_COMPONENTS
    ) -> None:
        wanted = max(SAMPLE_WORK / len(columns) ** 2, min(ROWS_PER_COLUMN * len(columns), WIDE_SAMPLE_ROWS))
        size = int(np.clip(wanted, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
        self.encoded, self.columns, self.drawn = encoded, columns, rows.sample(size, key_for(0, Purpose.DIRECTIONS))
        sample = self.drawn.join(columns_of(encoded.matrix[self.drawn.chosen], columns).T).T
        self.n_threads = rows.n_job_threads
        self.scaling = np.column_stack(map_jobs(_scaling_of, sample, self.n_threads))
        self.sample = standardise(sample, self.scaling)
        covariance = linear.gram(self.sample, np.ones(len(self.sample))) / max(len(self.sample), 1)
        self.components = _leading_components(covariance, len(self.sample), max_components)

    def fit(self, signal: Callable[[], TargetSignal]) -> Directions:
        """Return the features for new rows, fitted on the whole sample with no fold held out."""
        return self._directions(signal(), [signal().cross_folds(N_FOLDS)[-1][0]])[0]

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return (components + outputs, rows): the training rows' principal components and out-of-fold ridge scores."""
        folds = signal().cross_folds(N_FOLDS)
        each = self._directions(signal(), [trained for trained, _ in folds])
        weights = np.vstack([*(fold.weights[len(self.components) :] for fold in each), self.components])
        together = replace(each[0], weights=weights)
        values, n_outputs = together.compute(self.encoded, self.n_threads), len(signal().residuals)
        scores = np.full((n_outputs, values.shape[1]), np.nan, np.float32)
        for number, (_, predicted) in enumerate(folds):
            np.copyto(scores, values[number * n_outputs : (number + 1) * n_outputs], where=predicted)
        return np.vstack([values[len(folds) * n_outputs :], scores])

    def _directions(self, signal: TargetSignal, folds: list[np.ndarray]) -> list[Directions]:
        """Return, for each mask in `folds`, the principal components and ridge directions fitted on its sampled rows.

        Each output's Newton step is regressed on the columns. All outputs use the first output's Hessians as row
        weights, so that they share one Gram matrix. Rows that are in the same folds are multiplied out only once.
        """
        masks = np.array([self.drawn.of(trained) for trained in folds])
        hessians = self.drawn.of(signal.hessians[0]) * (signal.n_rows / signal.total_hessian[0])
        residuals = self.drawn.of(signal.residuals) * np.reshape(signal.n_rows / signal.total_abs_residual, (-1, 1))
        kinds = (masks << np.arange(len(folds))[:, None]).sum(axis=0)
        found = [kind for kind in np.unique(kinds).tolist() if kind]
        grams = map_jobs(
            lambda kind: linear.gram(self.sample[kinds == kind], hessians[kinds == kind]), found, self.n_threads
        )
        names = [f"component {number}" for number in range(len(self.components))]
        names += ["direction"] if len(residuals) == 1 else [f"direction {output}" for output in range(len(residuals))]

        def solve(fold: int) -> Directions:
            own = (gram for kind, gram in zip(found, grams, strict=True) if kind >> fold & 1)
            matrix = sum(own, PENALTY * len(self.columns) * np.eye(len(self.columns)))
            weights = linear.solve(matrix, linear.multiply(np.where(masks[fold], residuals, 0), self.sample))
            return Directions(self.columns, tuple(names), self.scaling, np.vstack([self.components, weights]))

        return map_jobs(solve, range(len(folds)), self.n_threads)


def clipped_moments(ordered: np.ndarray, n_clipped: int) -> tuple[float, float, float, float]:
    """Return the bounds that clip `n_clipped` of the `ordered` values at each end, and then their mean and deviation.

    The standard deviation is 0 if they are all but constant. Every CPU gives the same bits.
    """
    low, high = ordered[n_clipped], ordered[-1 - n_clipped]
    values = ordered.clip(low, high) - low
    mean = np.cumsum(values)[-1] / len(values)
    spread = math.sqrt(np.cumsum((values - mean) ** 2)[-1] / len(values))
    return low, high, low + mean, spread if spread > 1 / limits.MAX_MAGNITUDE else 0.0


def _scaling_of(column: np.ndarray) -> np.ndarray:
    """Return a column's lower and upper clipping bounds, its mean, and 1 / standard deviation (0 if it is constant)."""
    if not len(values := np.sort(column[np.abs(column) < limits.MAX_MAGNITUDE])):
        return np.zeros(4)
    low, high, mean, spread = clipped_moments(values, int(CLIPPED_SHARE * len(values)))
    return np.array([low, high, mean, spread and 1 / spread]) + 0.0


def standardise(block: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Return `block`, (columns, rows), clipped and standardised by a `Directions.scaling`, as (rows, columns)."""
    low, high, mean, factor = scaling[:, :, None]
    with np.errstate(all="ignore"):
        values = (np.minimum(np.maximum(block, low), high) - mean) * factor
    return np.ascontiguousarray(np.where(np.isnan(values), 0, values).T)


def _leading_components(covariance: np.ndarray, n_rows: int, count: int) -> np.ndarray:
    """Return (components, columns): the top eigenvectors of `covariance`, by power iteration with deflation.

    Only components whose variance clearly exceeds what chance gives in a sample of `n_rows` are returned.
    """
    size, found = len(covariance), []
    by_chance = (1 + math.sqrt(size / max(n_rows, 1))) ** 2
    for _ in range(count):
        vector, variance = np.sqrt(np.arange(1.0, size + 1))[None] * covariance[[np.diag(covariance).argmax()]], 0.0
        for _ in range(POWER_STEPS):
            vector = linear.multiply(vector, covariance)
            variance = math.sqrt(math.fsum(vector[0] ** 2))
            vector /= variance or 1
        if variance < MIN_VARIANCE * by_chance:
            break
        found.append(vector[0])
        covariance = covariance - variance * vector * vector.T
    return np.array(found).reshape(len(found), size)
