"""What all derived features share: a `Deriver` fits them, the model keeps a `Derived`, and a layout numbers them."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from fastboost._core.caching import PickledByFields, cached_property, import_late
from fastboost._core.threads import map_jobs, map_row_blocks
from fastboost._kernels.predict.features import Step
from fastboost.data.matrix import AnyMatrix, EncodedRows, Matrix, StreamedMatrix, chunks, dense_blocks, side_by_side
from fastboost.data.schema.schema import Schema
from fastboost.features.signal import TargetSignal

BLOCK_VALUES = 2**16  # A sparse matrix is made dense about this many values at a time.
NextArray = Callable[[str], np.ndarray]  # Reads a model file's next array, given its dtype, such as "f8".


class Source(NamedTuple):
    """The input columns that a derived feature is attributed to, and each column's share. The shares sum to 1."""

    columns: tuple[int, ...]
    shares: tuple[float, ...]


class Derived(ABC, PickledByFields):
    """A fitted group of features, called its parts, that are computed from the same input columns.

    Each kind is a frozen dataclass. It has either a compiled `step`, or a `compute` of its own.
    """

    kind: ClassVar[str]  # The name of this kind in a model file.
    columns: tuple[int, ...]  # The indices of the input columns.
    parts: tuple[str, ...]  # The name of each feature, such as "hour".

    @cached_property
    def step(self) -> Step | None:
        """The kernel that computes the features, if they need nothing but the encoded matrix."""
        return None

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return the features of encoded rows, as (parts, rows) of float32."""
        assert self.step
        return run_step(self.step, rows.matrix, self.columns, n_threads)

    def sources(self) -> list[Source]:
        """Return, for each feature, the input columns that share its SHAP values and importance: by default equally."""
        return [Source(self.columns, (1 / len(self.columns),) * len(self.columns))] * len(self.parts)

    def only(self, kept: np.ndarray) -> Self:
        """Return a copy with only the features where the mask `kept` is true."""
        return replace(self, parts=tuple(itertools.compress(self.parts, kept)))  # type: ignore[type-var]

    def with_schema(self, old: Schema, new: Schema) -> Self:
        """Return the same features for the schema `new`, whose columns have more categories than those of `old`."""
        return self

    def arrays(self) -> list[np.ndarray]:
        """Return the flat arrays to save in a model file, in the order that `load` reads them."""
        return []

    @classmethod
    @abstractmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Rebuild the features named `parts`, of the input `columns`, from a model file.

        The file is untrusted, so raise `ValueError` for any content that could make `compute` fail.
        """


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The order of the features in a feature matrix: the input columns, then the parts of each `Derived` in turn."""

    schema: Schema
    derived: tuple[Derived, ...] = ()

    @cached_property
    def groups(self) -> list[tuple[Derived, range]]:
        """Each group of derived features, with the indices of its parts."""
        starts = itertools.accumulate((len(each.parts) for each in self.derived), initial=self.schema.n_columns)
        return list(zip(self.derived, itertools.starmap(range, itertools.pairwise(starts)), strict=True))

    @property
    def n_features(self) -> int:
        """The number of input columns and derived features."""
        return self.groups[-1][1].stop if self.derived else self.schema.n_columns

    def select(self, is_wanted: Callable[[Derived, str], bool]) -> list[int]:
        """Return the ascending indices of the derived features for which `is_wanted(group, part)` is true."""
        return [
            index
            for each, indices in self.groups
            for part, index in zip(each.parts, indices, strict=True)
            if is_wanted(each, part)
        ]

    @cached_property
    def sources(self) -> list[Source]:
        """For each feature, the input columns that it is computed from, and their shares of its importance."""
        own = [Source((index,), (1.0,)) for index in range(self.schema.n_columns)]
        return own + [source for each in self.derived for source in each.sources()]

    @cached_property
    def names(self) -> list[str]:
        """For each feature, a name such as "age" or "mean(city, job)". Over three columns are only counted."""
        names = list(map(self.schema.name, range(self.schema.n_columns)))
        for each in self.derived:
            count = len(each.columns)
            listed = ", ".join(names[index] for index in each.columns) if count <= 3 else f"{count} columns"
            names += [f"{part}({listed})" for part in each.parts]
        return names


class Deriver(Protocol):
    """Fits one `Derived`, a group of derived features, to the training rows.

    `signal` is a function, so that only a deriver that uses the target pays for its gradients and Hessians.
    """

    def fit(self, signal: Callable[[], TargetSignal]) -> Derived:
        """Return the `Derived` to use on new rows, fitted on all training rows of positive weight."""

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return the training rows' features as (features, rows), each computed without that row's own target."""


@dataclass(frozen=True, eq=False)
class Unlearned:
    """The `Deriver` for features that need no fitting, such as calendar parts. It wraps a ready `Derived`."""

    derived: Derived
    rows: EncodedRows
    n_threads: int = 1

    def fit(self, signal: Callable[[], TargetSignal]) -> Derived:
        """Return the features unchanged."""
        return self.derived

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return the training rows' features, as (features, rows)."""
        return self.derived.compute(self.rows, self.n_threads)


def with_derived(rows: EncodedRows, derived: Sequence[Derived], n_threads: int = 1) -> Matrix:
    """Return the rows' matrix with the derived features after its own columns."""
    blocks = map_jobs(lambda each: each.compute(rows, n_threads), derived, n_threads)
    return side_by_side(rows.matrix, blocks, n_threads)


def run_step(step: Step, matrix: AnyMatrix, columns: Sequence[int], n_threads: int) -> np.ndarray:
    """Return the features that `step` computes from the `columns` of `matrix`, as (parts, rows) of float32."""
    out, in_order = np.empty((step.n_parts, matrix.shape[0]), np.float32), np.arange(len(columns), dtype=np.int64)
    if isinstance(matrix, np.ndarray):
        indices = np.array(columns, np.int64)
        map_row_blocks(lambda rows: step.compute(matrix[rows], indices, out[:, rows]), len(matrix), n_threads)
    elif isinstance(matrix, StreamedMatrix) and set(columns).issubset(matrix.kept):  # This spares a pass.
        step.compute(np.array([matrix[:, index] for index in columns]).T, in_order, out)
    else:
        for rows, chunk in chunks(matrix):
            for own, block in dense_blocks(chunk, list(columns), max(BLOCK_VALUES // len(columns), 256)):
                step.compute(block, in_order, out[:, rows][:, own])
    return out


def expect(holds: object, complaint: str) -> None:
    """Validate a model file: raise `ValueError(complaint)` unless `holds` is true."""
    if not holds:
        raise ValueError(complaint)


def as_type(value: Any, kind: Any) -> Any:
    """Convert part of a model file's JSON to the annotation `kind`, or raise `ValueError`. Unknown keys are ignored."""
    return import_late("msgspec").convert(value, kind)
