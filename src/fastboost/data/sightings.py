"""What has been seen of a column, in one batch of rows or many, and how such a column is to be read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost.data.columns import Label, Numbers, RawColumn, Times, UnreadableColumn
from fastboost.data.schema import PLAIN, Column, Schema, as_labels, find_columns, is_blank, sort_labels, stack
from fastboost.data.tables import Matrix, Table


@dataclass(frozen=True)
class Sighting:
    """Sightings of consecutive rows merge into that of them all."""

    column: Column  # as yet without its categories
    is_blank: bool = False  # every value was missing, so the type says little
    labels: frozenset[Label | None] = frozenset()
    is_declared: bool = False
    small: tuple[int, ...] = ()  # the least and the greatest of the integers that a float can hold

    @classmethod
    def of(cls, raw: RawColumn, counted: np.ndarray | None = None) -> "Sighting":
        """Categories come from the `counted` rows alone, if given."""
        if isinstance(raw, Times):
            return cls(Column(raw.kind, zone=raw.zone if raw.kind == "datetime" else None), is_blank(raw))
        if isinstance(raw, Numbers):
            origin, small = _survey_integers(raw)
            return cls(Column(origin=origin), is_blank(raw), small=small)
        used = np.bincount((raw.codes if counted is None else raw.codes[counted]) + 1, minlength=len(raw.values) + 1)
        labels = frozenset(raw.values[place] for place in np.flatnonzero(used[1:]).tolist())
        return cls(Column("category"), is_blank(raw), labels, raw.declared)

    def merge(self, later: "Sighting") -> "Sighting":
        """With the rows that follow."""
        if self.is_blank or later.is_blank:
            return self if later.is_blank else later
        if self.contents != later.contents:
            raise UnreadableColumn(f"it holds {later.contents} here, and {self.contents} in earlier rows: convert one")
        column = self.column if self.column.origin or self.column.zone else later.column
        ends = sorted(self.small + later.small)
        small = (*ends[:1], *ends[-1:])
        return Sighting(column, False, self.labels | later.labels, self.is_declared or later.is_declared, small)

    @property
    def contents(self) -> str:
        """In words."""
        if self.column.kind == "datetime":
            return "times with a zone" if self.column.zone else "local times"
        return {"category": "categories"}.get(self.column.kind, f"{self.column.kind}s")

    def conclude(self, title: str) -> Column:
        """How to read the column."""
        categories = sort_labels(set(self.labels), title)
        if categories and not self.is_declared and isinstance(categories[0], str) != isinstance(categories[-1], str):
            raise UnreadableColumn(
                f"{title} mixes numbers such as {categories[0]!r} with text such as {categories[-1]!r}: "
                "convert it to numbers, or list it in categorical_features"
            )
        would_merge = len(set(self.small)) > 1 and any(abs(end - self.column.origin) > 2**53 for end in self.small)
        return replace(self.column, categories=categories, origin=0 if would_merge else self.column.origin)


def learn_schema(table: Table, categorical: Any = None, counted: np.ndarray | None = None) -> tuple[Schema, Matrix]:
    """The table's schema, and the table encoded by it. Categories come from the `counted` rows alone, if given."""
    declared = find_declared(table, categorical)
    matrix, columns = None if declared else table.numbers(), []
    if matrix is None:
        encoded = []
        for index in range(table.n_columns):
            raw = read_declared(table, index, index in declared)
            columns.append(Sighting.of(raw, counted).conclude(table.title(index)))
            encoded.append(columns[-1].encode_titled(raw, table.title(index)))
        matrix = stack(encoded)
    return schema_of(table, columns), matrix


def schema_of(table: Table, columns: list[Column]) -> Schema:
    """Of a table whose columns are read so."""
    is_named = table.labels is not None and all(isinstance(label, str) for label in table.labels)
    return Schema(
        table.n_columns, table.names, {index: each for index, each in enumerate(columns) if each != PLAIN}, is_named
    )


def find_declared(table: Table, categorical: Any) -> set[int]:
    """The columns that `categorical_features` lists."""
    declared = set(find_columns(categorical, table.n_columns, table.names, "categorical_features"))
    if declared and table.is_sparse:
        raise ValueError("categorical_features cannot be used with sparse X: pass a frame or a dense array")
    return declared


def read_declared(table: Table, index: int, is_declared: bool) -> RawColumn:
    """One column, as categories if it is declared to hold them."""
    return as_labels(table.read(index), declared=True) if is_declared else table.read(index)


def _survey_integers(raw: Numbers) -> tuple[int, tuple[int, ...]]:
    # The first that a float cannot hold, or 0; and the ends of those that it can. The type's own limits are markers.
    if raw.values.dtype.kind not in "iu":
        return 0, ()
    values, limits = raw.values if raw.missing is None else raw.values[~raw.missing], np.iinfo(raw.values.dtype)
    is_huge = (values > 2**53) | (values < -(2**53))
    huge, small = values[is_huge], values[~is_huge] if is_huge.any() else values
    huge = huge[(huge > limits.min) & (huge < limits.max)]
    return int(huge[0]) if len(huge) else 0, (int(small.min()), int(small.max())) if len(small) else ()
