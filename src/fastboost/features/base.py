"""The protocols of a kind of derived feature: a `Deriver` fits it, and the resulting `Derived` is kept in the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from fastboost._core.threads import map_jobs
from fastboost._kernels.predict.requests import Step
from fastboost.data.matrix import EncodedRows, Matrix, side_by_side
from fastboost.data.schema.schema import Schema
from fastboost.features.signal import TargetSignal

NextArray = Callable[[str], np.ndarray]  # reads a model file's next array, given its dtype, such as "f8"


class Source(NamedTuple):
    """The input columns that a derived feature is attributed to, and each column's share. The shares sum to 1."""

    columns: tuple[int, ...]
    shares: tuple[float, ...]

    @classmethod
    def equally(cls, columns: tuple[int, ...]) -> "Source":
        """Give each of the columns the same share."""
        return cls(columns, (1 / len(columns),) * len(columns))


class Derived(Protocol):
    """A fitted group of features, called its parts, that are computed from the same input columns.

    In a model's feature matrix, the derived features come after all input columns, in order.
    """

    kind: ClassVar[str]  # the name of this kind in a model file

    @property
    def columns(self) -> tuple[int, ...]:
        """The indices of the input columns that the features are computed from."""

    @property
    def parts(self) -> tuple[str, ...]:
        """The name of each feature, such as "hour"."""

    def sources(self) -> list[Source]:
        """Return, for each feature, the input columns that share its SHAP values and its importance."""

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return the features of encoded rows, as (parts, rows) of float32."""

    def row_step(self) -> Step | None:
        """Return the compiled equivalent of `compute` for single-row prediction, or None if there is none."""

    def only(self, kept: np.ndarray) -> Self:
        """Return a copy with only the features where the mask `kept` is true."""

    def arrays(self) -> list[np.ndarray]:
        """Return the flat arrays to save in a model file, in the order that `load` reads them."""

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Rebuild the features named `parts`, of the input `columns`, from a model file.

        `next_array` reads the file's arrays in turn. The file is untrusted: raise `ValueError` for any content that
        could make `compute` fail.
        """


class Deriver(Protocol):
    """Fits one `Derived`, a group of derived features, to the training rows.

    Its methods take `signal`, a function that returns the loss's gradients and Hessians as a `TargetSignal`, so that
    only a deriver that uses the target pays for them.
    """

    def fit(self, signal: Callable[[], TargetSignal]) -> Derived:
        """Return the `Derived` to use on new rows, fitted on all training rows of positive weight.

        `signal()` returns the target, in the form of the loss's gradients and Hessians.
        """

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return the training rows' features as (features, rows), each computed without that row's own target.

        `signal()` returns the target, in the form of the loss's gradients and Hessians.
        """


@dataclass(frozen=True, eq=False)
class Unlearned:
    """The `Deriver` for features that need no fitting, such as calendar parts. It wraps a ready `Derived`."""

    derived: Derived
    rows: EncodedRows
    n_threads: int = 1

    def fit(self, signal: Callable[[], TargetSignal]) -> Derived:
        """Return the wrapped `Derived` features unchanged. They need no target, so `signal` is not called."""
        return self.derived

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return the training rows' features, as (features, rows). They need no target, so `signal` is not called."""
        return self.derived.compute(self.rows, self.n_threads)


def with_derived(rows: EncodedRows, derived: Sequence[Derived], n_threads: int = 1) -> Matrix:
    """Return the rows' matrix with the derived features after its own columns."""
    blocks = map_jobs(lambda each: each.compute(rows, n_threads), derived, n_threads)
    return side_by_side(rows.matrix, blocks, n_threads)


def expect(holds: object, complaint: str) -> None:
    """Validate a model file: raise `ValueError(complaint)` unless `holds` is true."""
    if not holds:
        raise ValueError(complaint)
