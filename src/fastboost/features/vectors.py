"""The features of a column of vectors, such as embeddings: its coordinates, and linear projections of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost.data.matrix import EncodedRows
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, NextArray, expect
from fastboost.features.directions import Directions, DirectionsDeriver
from fastboost.features.signal import TargetSignal

MAX_COMPONENTS = 12  # An embedding has many more leading components than a table's own columns have.
MAX_PROJECTED = 2048  # Projections read only this many coordinates. Saved models depend on it.


@dataclass(frozen=True, eq=False)
class Coordinates(Derived):
    """The numbers at the positions `places` of each vector in one column."""

    kind: ClassVar[str] = "coordinates"
    columns: tuple[int, ...]
    places: np.ndarray  # int64

    @property
    def parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"item {place}" for place in self.places.tolist())

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        return rows.vectors[self.columns[0]].T[self.places]

    def only(self, kept: np.ndarray) -> Self:
        return replace(self, places=self.places[kept])

    def arrays(self) -> list[np.ndarray]:
        return [self.places]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        places, width = next_array("i8"), _width(columns, schema)
        expect(len(places) == len(parts) and np.all((places >= 0) & (places < width)), "a coordinate is out of range")
        return cls(columns, places)


@dataclass(frozen=True, eq=False)
class Projections(Derived):
    """`directions` whose columns are the first coordinates of the vectors in one column."""

    kind: ClassVar[str] = "projections"
    columns: tuple[int, ...]
    directions: Directions

    @property
    def parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.directions.parts

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return the features as (features, rows) of float32. A missing vector gives those of the mean."""
        return self.directions.compute(EncodedRows(rows.vectors[self.columns[0]]), n_threads)

    def only(self, kept: np.ndarray) -> Self:
        return replace(self, directions=self.directions.only(kept))

    def arrays(self) -> list[np.ndarray]:
        return self.directions.arrays()

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        width = min(_width(columns, schema), MAX_PROJECTED)
        return cls(columns, Directions.load(tuple(range(width)), parts, Schema(width), next_array))


class ProjectionsDeriver:
    """Fits `Projections` to the column of vectors `index`: principal components, and ridge regressions."""

    def __init__(self, encoded: EncodedRows, index: int, rows: WeightedRows) -> None:
        vectors, self.index = encoded.vectors[index], index
        coordinates = tuple(range(min(vectors.shape[1], MAX_PROJECTED)))
        self.deriver = DirectionsDeriver(EncodedRows(vectors), coordinates, rows, MAX_COMPONENTS)

    def fit(self, signal: Callable[[], TargetSignal]) -> Projections:
        return Projections((self.index,), self.deriver.fit(signal))

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        return self.deriver.cross_fit(signal)


def _width(columns: tuple[int, ...], schema: Schema) -> int:
    expect(len(columns) == 1 and schema[columns[0]].kind == "vector", "a feature of vectors is of another column")
    return schema[columns[0]].width
