"""What a kind of derived feature implements: a `Deriver` while a model is fitted, and a `Derived` inside the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from fastboost._kernels.predict.requests import Step
from fastboost.data.encoded import EncodedRows
from fastboost.data.matrix import Matrix, side_by_side
from fastboost.data.schema.schema import Schema
from fastboost.features.signal import TargetSignal

NextArray = Callable[[str], np.ndarray]  # reads a model file's next array, of that dtype


class Source(NamedTuple):
    """The input columns that a feature comes from, and their shares in it, which sum to 1."""

    columns: tuple[int, ...]
    shares: tuple[float, ...]

    @classmethod
    def equally(cls, columns: tuple[int, ...]) -> "Source":
        """Give each of the columns the same share."""
        return cls(columns, (1 / len(columns),) * len(columns))


class Derived(Protocol):
    """Some fitted features that come from the same input columns. In a model they follow those columns, in order."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def columns(self) -> tuple[int, ...]:
        """The input columns that it reads."""

    @property
    def parts(self) -> tuple[str, ...]:
        """A name for each of its features, such as "hour"."""

    def sources(self) -> list[Source]:
        """Return, for each part, the input columns that share its SHAP values and its importance."""

    def compute(self, rows: EncodedRows) -> np.ndarray:
        """Return the features of encoded rows, as (parts, rows) of float32."""

    def row_step(self) -> Step | None:
        """Return the kernel that computes the same for one row at a time, if there is one."""

    def only(self, kept: np.ndarray) -> Self:
        """Return the same with only the parts of that mask."""

    def arrays(self) -> list[np.ndarray]:
        """Return the flat arrays that a model file holds for it."""

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Read it back. A file is untrusted, so raise `ValueError` at anything that `compute` could trip on."""


class Deriver(Protocol):
    """Fits one `Derived` to the training rows. It asks for the `signal` only if it learns from the target."""

    def fit(self, signal: Callable[[], TargetSignal]) -> Derived:
        """Return the features for new rows, learned from all rows that weigh something."""

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return the same features of the training rows, (parts, rows), none of which has seen its own target."""


@dataclass(frozen=True, eq=False)
class Unlearned:
    """The deriver of features that learn nothing from the rows."""

    derived: Derived
    rows: EncodedRows

    def fit(self, signal: Callable[[], TargetSignal]) -> Derived:
        """Return the features as they are."""
        return self.derived

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return their values for the training rows."""
        return self.derived.compute(self.rows)


def with_derived(rows: EncodedRows, derived: Sequence[Derived]) -> Matrix:
    """Return the rows' matrix with the derived features after its own columns."""
    return side_by_side(rows.matrix, [each.compute(rows) for each in derived])


def expect(holds: object, complaint: str) -> None:
    """Refuse a model file for which the condition does not hold."""
    if not holds:
        raise ValueError(complaint)
