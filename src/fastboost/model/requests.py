"""A short way from a few raw rows to their features. It gives what the long way through `RawTable` would."""

from operator import itemgetter
from typing import Any

import numpy as np

from fastboost._kernels.predict.requests import RowEncoder
from fastboost.data.encoded import EncodedRows
from fastboost.data.read.columns import as_labels, read_objects
from fastboost.data.schema.column import MIN_NEW_ROWS
from fastboost.data.schema.schema import Schema
from fastboost.model.model_data import ModelData

MAX_ROWS = 128
MAX_COLUMNS = 10_000


class RequestReader:
    """Reads a dict, a short list of dicts, or a short pandas frame. It leaves every complaint to the long way."""

    def __init__(self, data: ModelData) -> None:
        schema, self.names = data.schema, list(data.schema.names or ())
        self.values_of = itemgetter(*self.names, self.names[0])  # one more, so that it always gives a tuple
        self.watched = [index for index, each in schema.special.items() if each.has_categories and not each.reading]
        columns = [schema[index] for index in range(schema.n_columns)]
        readings = [None if each.kind == "number" and not each.origin else each.codes for each in columns]
        steps, self.uncompiled, first = [], [], schema.n_columns
        for each in data.derived:
            if step := each.row_step():
                steps.append((step, first))
            else:
                self.uncompiled.append((each, first))
            first += len(each.parts)
        self.encoder = RowEncoder(list(readings), lambda index, item: columns[index].encode_item(item), steps, first)

    @staticmethod
    def suits(schema: Schema) -> bool:
        """Return whether a schema's rows can be read this way: by name, and by no rival's rules."""
        return schema.named and schema.n_columns <= MAX_COLUMNS and not schema.has_foreign_rules

    def features(self, X: Any) -> np.ndarray | None:
        """Return (rows, features), or None for anything that must go the long way."""
        try:
            rows = [self.values_of(X)] if type(X) is dict else self._rows_of(X)
            matrix = self.encoder.encode(rows) if rows else None
        except (KeyError, TypeError, ValueError):
            return None
        if matrix is None or (len(rows) >= MIN_NEW_ROWS and self._may_deserve_a_warning(matrix)):
            return None
        for derived, first in self.uncompiled:
            strings = {index: as_labels(read_objects([row[index] for row in rows])) for index in derived.columns}
            matrix[:, first : first + len(derived.parts)] = derived.compute(EncodedRows(matrix, strings)).T
        return matrix

    def _rows_of(self, X: Any) -> list[Any]:
        if type(X) is list and len(X) <= MAX_ROWS and all(type(row) is dict for row in X):
            return list(map(self.values_of, X))
        if type(X).__name__ != "DataFrame" or not hasattr(type(X), "iloc") or len(X) > MAX_ROWS:
            return []
        labels, rows = X.columns.tolist(), X.to_numpy(object).tolist()
        if labels == self.names:
            return rows
        is_clear = len(set(labels)) == len(labels)
        return [self.values_of(dict(zip(labels, row, strict=True))) for row in rows] if is_clear else []

    def _may_deserve_a_warning(self, matrix: np.ndarray) -> bool:
        # That nearly all of a column's categories are new.
        return bool(np.isnan(matrix[:, self.watched]).sum(axis=0).max(initial=0) >= MIN_NEW_ROWS)
