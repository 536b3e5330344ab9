"""Rows to learn from or to evaluate on, read and checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost._comm import Spans
from fastboost._sums import Rows
from fastboost.data.columns import RawColumn
from fastboost.data.schema import Schema, recode
from fastboost.data.sightings import learn_schema
from fastboost.data.tables import Matrix, open_table
from fastboost.data.targets import Queries, read_offset, read_queries, read_vectors, read_weights


@dataclass(frozen=True, eq=False)
class Examples:
    """A table, encoded, with what goes with its rows. The task decides how `y` is read."""

    schema: Schema
    matrix: Matrix
    y: list[RawColumn]
    weights: np.ndarray | None
    offset: np.ndarray | None
    queries: Queries | None
    spans: Spans | None = None  # on a cluster

    @property
    def n_rows(self) -> int:
        """How many there are."""
        return int(self.matrix.shape[0])

    def rows(self, n_threads: int) -> Rows:
        """Their weights and places."""
        return Rows.of(self.n_rows, self.weights, self.spans, n_threads)

    def under(self, schema: Schema) -> "Examples":
        """The same rows, encoded by another schema."""
        return replace(self, schema=schema, matrix=recode(self.matrix, self.schema, schema))


def read_examples(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
    *,
    categorical: Any = None,
    schema: Schema | None = None,
) -> Examples:
    """Read the user's containers, by the given schema or else by one learned from them."""
    table = open_table(X)
    for count, unit in ((table.n_rows, "sample"), (table.n_columns, "feature")):
        if count == 0:
            shape = table.n_rows, table.n_columns
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    columns, weights = read_vectors(y, table.n_rows, "y"), read_weights(sample_weight, table.n_rows)
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is all zero: give some row a weight above zero")
    if schema is None:
        schema, matrix = learn_schema(table, categorical, None if weights is None else weights > 0)
    else:
        matrix = schema.encode(table)
    return Examples(
        schema, matrix, columns, weights, read_offset(offset, table.n_rows), read_queries(qid, table.n_rows)
    )
