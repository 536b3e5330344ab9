"""`Rows`, the base of LightGBM's `Dataset` and XGBoost's `DMatrix`: a table, read by those libraries' rules."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.rows import WeightedRows
from fastboost._core.warn import handling_warnings
from fastboost.data.matrix import Matrix, by_rows, in_memory, to_dense
from fastboost.data.read.columns import LabelColumn, NumberColumn, is_blank
from fastboost.data.read.tables import RawTable, open_table
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Queries, Target

_COMPUTED = ("_shape", "_encoded", "_bins", "_checked_target")  # A copy or a pickle of `Rows` leaves these out.


def table_of(data: Any) -> RawTable:
    """Open a table, or a pandas series as one column."""
    return open_table(data.to_frame() if hasattr(type(data), "to_frame") else data)


def encode(data: Any, schema: Schema, n_threads: int = 1) -> Matrix:
    """Return `data` as numbers. Columns match by position, an array has its categories as codes, and nothing warns."""
    table = replace(table_of(data), labels=None)
    if table.is_sparse and schema.special:
        table = open_table(to_dense(table.numbers(), schema.absent))  # type: ignore[arg-type]
    with handling_warnings(lambda _: None):
        own = schema if table.blocks else schema.of_codes
        return by_rows(in_memory(own.encode(table, is_new=True, n_threads=n_threads).matrix))


def declared_categories(data: Any, unordered: Collection[int] | None) -> dict[int, ColumnSpec]:
    """Return the columns of a frame that have a categorical type. Raise ValueError for any other that is no number.

    Those outside `unordered` are split by their codes' order. With None, each column's own type decides.
    """
    table, found = table_of(data), {}
    for index, name in enumerate(table.blocks.types if table.blocks else ()):
        column = None if name else table.read(index)
        if isinstance(column, LabelColumn) and column.declared:
            labels = list(dict.fromkeys(label for label in column.values if label is not None))
            if column.positions is not None:  # pandas' own order gives the codes, and has the unused categories too.
                labels = list(LabelColumn.of(column.codes, data.dtypes.iloc[index].categories.tolist()).values)  # type: ignore[arg-type]
            is_ordered = column.is_ordered if unordered is None else index not in unordered
            found[index] = ColumnSpec("ordinal" if is_ordered else "category", tuple(labels))
        elif not (column is None or isinstance(column, NumberColumn) or is_blank(column)):
            raise ValueError(
                f"{table.title(index)} has a bad type: dtypes must be int, float, bool or category. Convert it, or use "
                "fastboost's own estimators, which read raw columns"
            )
    return found


def numbers(values: Any, name: str, n_rows: int) -> np.ndarray:
    """Return an argument with a value or more for each row as (columns, rows), and check that all are finite."""
    array = np.asarray(values, np.float64)
    if not array.size or array.size % n_rows or (array.ndim > 1 and len(array) != n_rows):
        raise ValueError(f"{name} has the shape {array.shape}, and the data has {n_rows:,} rows")
    if not np.all(np.abs(array) < limits.MAX_MAGNITUDE):
        raise ValueError(f"{name} contains NaN, infinity or a value too large")
    return np.ascontiguousarray(array.reshape(n_rows, -1).T)


class Rows(ABC):
    """A table with its fields: "label", "weight", "margin" and "group", which has the sizes of the queries."""

    # These are computed on first use. The first item of each tuple is what the rest depends on.
    _encoded: tuple[Any, Matrix] | None = None
    _bins: tuple[Any, Any, Any] | None = None
    _checked_target: Target | None = None

    def __init__(self, data: Any, **fields: Any) -> None:
        self.data = data
        self._fields: dict[str, np.ndarray] = {}
        self._parent: tuple[Rows, np.ndarray] | None = None  # A subset is these rows of that table.
        self._version = 0  # It counts the changes of the fields.
        for name, values in fields.items():
            self._set(name, values)

    @abstractmethod
    def _infer_schema(self, settings: dict[str, Any]) -> Schema:
        """Return how a booster with these settings reads the table."""

    def _schema(self, settings: dict[str, Any]) -> Schema:
        return self._parent[0]._schema(settings) if self._parent else self._infer_schema(settings)

    def _set(self, name: str, values: Any) -> None:
        self._version, self._checked_target = self._version + 1, None
        self._fields.pop(name, None)
        if name in ("weight", "group"):
            self._bins = None
        if values is not None and np.size(values):
            self._fields[name] = np.array(values, np.int64 if name == "group" else np.float64)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        table = table_of(self.data)
        return table.n_rows, table.n_columns

    def _matrix(self, schema: Schema, n_threads: int = 1) -> Matrix:
        key = tuple(schema.special.items()), schema.missing_range, schema.n_columns
        if not self._encoded or self._encoded[0] != key:
            parent, indices = self._parent or (None, None)
            matrix = parent._matrix(schema, n_threads)[indices] if parent else self._encode(schema, n_threads)
            self._encoded, self._bins = (key, matrix), None
        return self._encoded[1]

    def _encode(self, schema: Schema, n_threads: int) -> Matrix:
        return encode(self.data, schema, n_threads)

    def _field(self, name: str) -> np.ndarray | None:
        """Return a copy of a field, if it is set."""
        return copy.copy(self._fields.get(name))

    def _margin(self) -> np.ndarray | None:
        """Return the starting scores as (outputs, rows), if there are any."""
        return numbers(self._fields["margin"], "the margin", self._shape[0]) if "margin" in self._fields else None

    def _row_weights(self) -> np.ndarray | None:
        return self._fields.get("weight")

    def _target(self, n_threads: int = 1) -> Target:
        """Return the validated labels, weights and queries."""
        target = self._checked_target = self._checked_target or self._read_target()
        return target if n_threads == 1 else replace(target, rows=replace(target.rows, n_threads=n_threads))

    def _read_target(self) -> Target:
        n_rows, queries, weights = self._shape[0], None, self._row_weights()
        if not n_rows or "label" not in self._fields:
            raise ValueError("training and evaluation need at least one row, and a label")
        if weights is not None:
            weights = numbers(weights, "weight", n_rows).ravel()
            if len(weights) != n_rows or weights.min() < 0 or not weights.any():
                raise ValueError("weight must be one number for each row, with none negative and not all zero")
        if (sizes := self._fields.get("group")) is not None:
            if sizes.ndim != 1 or sizes.sum() != n_rows or sizes.min() < 0:
                raise ValueError(f"the sizes in group must add up to the number of rows, {n_rows:,}")
            queries = Queries.of(np.arange(len(sizes)).repeat(sizes))
        target = Target(numbers(self._fields["label"], "label", n_rows), WeightedRows.of(n_rows), queries=queries)
        return target if weights is None else weighted(target, weights)

    def _take(self, chosen: Sequence[int], settings: dict[str, Any]) -> Self:
        """Return the rows at the indices `chosen`, with their categories as codes."""
        part, indices = copy.copy(self), np.asarray(chosen, np.intp)
        if np.any((indices < 0) | (indices >= self._shape[0])):
            raise ValueError(f"the indices of a subset must be from 0 to {self._shape[0] - 1}")
        part._parent = self, indices
        part.data = part._matrix(self._schema(settings))
        margin, weights = self._margin(), self._row_weights()
        by_row = {"label": self._fields.get("label"), "weight": weights}
        by_row["margin"] = None if margin is None else margin[0] if len(margin) == 1 else margin.T
        part._fields = {name: values[indices] for name, values in by_row.items() if values is not None}
        if (sizes := self._fields.get("group")) is not None:
            queries = np.arange(len(sizes)).repeat(sizes)[indices]
            part._fields["group"] = np.diff(np.flatnonzero(np.diff(queries, prepend=-1, append=-1)))
        return part

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _COMPUTED}


def weighted(target: Target, weights: np.ndarray) -> Target:
    """Return `target` with `weights`. Even whole ones do not count as copies, since the rivals count each row once."""
    return replace(target, rows=replace(target.rows, weights=weights, repeats=False))
