"""Inferring a schema from a table's batches."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.options import Columns
from fastboost.data.read.columns import NumberColumn, RawColumn, UnreadableColumn, as_labels
from fastboost.data.read.tables import RawTable
from fastboost.data.schema.column import PLAIN
from fastboost.data.schema.schema import Schema
from fastboost.data.schema.selection import find_columns
from fastboost.data.schema.stats import ColumnStats


@dataclass(frozen=True)
class Survey:
    """The column labels and column statistics of some consecutive batches, from which a schema is inferred.

    `title` names the first batch in messages, and `header` is an empty table with the same column labels.
    """

    title: str  # the first batch's name in messages
    header: RawTable  # an empty table with the same column labels
    columns: list[ColumnStats]  # empty if the table is known to be plain numbers, or the schema is given
    conflict: str = ""  # names the first batch and column in which numbers met words

    @classmethod
    def of(cls, title: str, table: RawTable, columns: list[ColumnStats]) -> "Survey":
        """Return the survey of one batch, given its `title`, its `table` and the statistics of its `columns`."""
        return cls(title, RawTable(0, table.n_columns, table.labels, _no_rows), columns)

    def merge(self, later: "Survey") -> "Survey":
        """Combine this survey with that of the `later` batches, whose named columns may come in another order."""
        names, others = self.header.names, later.header.names
        if odd := sorted(set(names or ()) ^ set(others or ())):
            raise ValueError(f"{later.title} and {self.title} differ in their columns: only one has {odd[0]!r}")
        if self.header.n_columns != later.header.n_columns:
            raise ValueError(f"{later.title} and {self.title} differ in the columns of X")
        places = {name: place for place, name in enumerate(others or ())}
        columns = []
        for index, stats in enumerate(self.columns):
            try:
                columns.append(stats.merge(later.columns[places[names[index]] if names and others else index]))
            except UnreadableColumn as error:
                raise UnreadableColumn(f"{later.title}: {self.header.title(index)} cannot be read: {error}") from None
        mixed = next((index for index, stats in enumerate(columns) if stats.needs_labels), None)
        conflict = "" if mixed is None else f"{later.title}: {self.header.title(mixed)}"
        return replace(self, columns=columns, conflict=self.conflict or later.conflict or conflict)

    def conclude(self) -> Schema:
        """Infer each column's encoding from its statistics, and return the schema."""
        header = self.header
        columns = {index: stats.conclude(header.title(index)) for index, stats in enumerate(self.columns)}
        is_named = header.labels is not None and all(isinstance(label, str) for label in header.labels)
        special = {index: column for index, column in columns.items() if column != PLAIN}
        empty = frozenset(index for index, stats in enumerate(self.columns) if stats.is_blank)
        return Schema(header.n_columns, header.names, special, is_named, empty=empty)


@dataclass(frozen=True)
class Declarations:
    """The columns that the options `categorical_features` and `text_features` list."""

    categorical: Columns | None = None
    text: Columns | None = None
    labelled: Columns | None = None  # not the user's: columns whose numbers are counted as labels, like their words

    def by_name(self, table: RawTable) -> "Declarations":
        """Validate the declarations against `table`, and return them as column names if it has any.

        Names are needed because later batches may have their columns in another order.
        """
        categorical = _by_name(table, self.categorical, "categorical_features")
        text = _by_name(table, self.text, "text_features")
        if both := [column for column in text if column in categorical]:
            raise ValueError(f"categorical_features and text_features both have {both[0]!r}: remove it from one")
        if text and table.is_sparse:
            raise ValueError("text_features cannot be used with sparse X: pass a frame")
        return Declarations(categorical, text, self.labelled)


def declare_categories(table: RawTable, categorical: Columns | None) -> RawTable:
    """Return the table with the columns that `categorical_features` lists read as categories."""
    declared = set(find_columns(categorical, table.n_columns, table.names, "categorical_features"))
    if not declared:
        return table
    if table.is_sparse:
        raise ValueError("categorical_features cannot be used with sparse X: pass a frame or a dense array")

    def read(index: int) -> RawColumn:
        return as_labels(table.reader(index), declared=True) if index in declared else table.reader(index)

    return RawTable(table.n_rows, table.n_columns, table.labels, read)


def _by_name(table: RawTable, chosen: Columns | None, option: str) -> Columns:
    names = table.names
    return [names[index] if names else index for index in find_columns(chosen, table.n_columns, names, option)]


def _no_rows(index: int) -> RawColumn:
    return NumberColumn(np.empty(0))
