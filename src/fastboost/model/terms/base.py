"""`Term`, the base class of what a model adds to its forest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fastboost._core.caching import PickledByFields
from fastboost.data.matrix import Matrix
from fastboost.data.schema.schema import Schema
from fastboost.features.base import FeatureLayout, NextArray, expect
from fastboost.model.forest import Forest


class Term(ABC, PickledByFields):
    """A function of a row's features that is added to the raw scores. Each kind is a frozen dataclass.

    Its values are `transform` of a sum: its own function, plus its `forest` if it has one. A kind without a forest
    keeps the identity as its `transform`.
    """

    kind: ClassVar[str]  # The name of this kind in a model file.
    learner: ClassVar[Literal["smooth", "trend"]]  # The item of the option `learners` that trains it.
    forest: Forest | None = None

    @property
    @abstractmethod
    def features(self) -> Sequence[int]:
        """The indices of the features that its own function reads."""

    @abstractmethod
    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the values for the rows of the feature `matrix` to `scores`, which is (outputs, rows) and contiguous."""

    def transform(self, sums: np.ndarray) -> np.ndarray:
        """Return the term's values, given the sums of its own function and its forest."""
        return sums

    def stages(self, matrix: Matrix, n_threads: int) -> Iterator[np.ndarray]:
        """Yield its values, (outputs, rows), after each round of its forest."""
        return iter(())

    @abstractmethod
    def typical_values(self) -> np.ndarray:
        """Return its own function, (outputs,), for the typical row from which SHAP values are measured."""

    @abstractmethod
    def add_attributions(self, matrix: Matrix, layout: FeatureLayout, values: np.ndarray) -> None:
        """Add its own function's SHAP values for the rows of `matrix` to `values`: (rows, input columns, outputs)."""

    def with_forest(self, change: Callable[[Forest], Forest]) -> Self:
        """Return a copy in which `change` has been applied to its forest, if it has one."""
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


def next_finite(next_array: NextArray) -> np.ndarray:
    """Read a model file's next array as contiguous float64, and check that its numbers are finite."""
    values = np.ascontiguousarray(next_array("f8"))
    expect(np.isfinite(values).all(), "a term has a number that is not finite")
    return values


def secants(runs: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Return rises / runs, and 0 where a run is 0."""
    return np.divide(rises, runs, out=np.zeros(rises.shape), where=runs != 0)
