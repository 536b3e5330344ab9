"""The low-latency path from a few raw rows to their features. The result equals the general path's, via `RawTable`."""

import datetime as dt
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from fastboost._kernels.predict.features import RowEncoder
from fastboost.data.encoded import EncodedRows
from fastboost.data.read.columns import Label, as_labels, is_missing, object_offset, read_objects
from fastboost.data.read.strings import parse_datetime
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.new_values import MIN_NEW_ROWS, MIN_NEW_SHARE
from fastboost.data.schema.schema import Schema
from fastboost.features.formulas import Calendar
from fastboost.model.model_data import ModelData

MAX_ROWS = 128  # larger inputs take the general path
MAX_COLUMNS = 10_000  # and so does every input to a model with more columns
_CELL_TYPES = (str, int, float, np.number, np.bool_, dt.date, dt.timedelta)


class RequestReader:
    """A fast path that encodes a dict, a short list of dicts or a short pandas frame as one model's features.

    Input that would need an error or a warning is declined, so that the general path, `Schema.encode`, reports it.
    """

    def __init__(self, data: ModelData) -> None:
        schema, self.names = data.schema, list(data.schema.names or ())
        self.values_of = itemgetter(*self.names, self.names[0])  # the extra key makes even one column give a tuple
        self.categorical = {
            index: each for index, each in schema.special.items() if each.has_categories and not each.reading
        }
        columns = [schema[index] for index in range(schema.n_columns)]
        readings = list(map(_known_codes, columns))
        steps = [(each.step, indices.start) for each, indices in data.layout.groups if each.step]
        self.uncompiled = [(each, indices.start) for each, indices in data.layout.groups if not each.step]
        self.local_calendars = [
            (each.step, indices.start, each.columns[0], mixed)
            for each, indices in data.layout.groups
            if isinstance(each, Calendar) and (mixed := columns[each.columns[0]].offsets)
        ]

        def encode_cell(index: int, item: Any) -> float:
            # A frame hands over a value of any other type, such as an Arrow UUID, unlike its column would.
            if not isinstance(item, _CELL_TYPES) and not is_missing(item):
                raise TypeError("it must be read with its column")
            return columns[index].encode_item(item)

        self.encoder = RowEncoder(
            readings, lambda index, item: columns[index].encode_item(item), steps, data.n_features
        )
        self.frame_encoder = RowEncoder(readings, encode_cell, steps, data.n_features)

    @staticmethod
    def suits(schema: Schema) -> bool:
        """Return whether the fast reader of a few rows can serve a model with `schema`.

        It needs named columns, at most `MAX_COLUMNS`, no vectors, and no imported model's rules for codes or gaps.
        """
        is_plain = not schema.has_foreign_rules and not schema.vector_columns
        return schema.named and schema.n_columns <= MAX_COLUMNS and is_plain

    def features(self, X: Any) -> np.ndarray | None:
        """Return the features of `X`, derived ones included, as (rows, features); None if it needs the general path."""
        try:
            rows = [self.values_of(X)] if type(X) is dict else self._rows_of(X)
            encoder = self.encoder if type(X) in (dict, list) else self.frame_encoder
            matrix = encoder.encode(rows) if rows else None
        except (KeyError, TypeError, ValueError, OverflowError, NotImplementedError):
            return None
        if matrix is None or (len(rows) >= MIN_NEW_ROWS and self._may_deserve_a_warning(matrix)):
            return None
        for step, first, index, mixed in self.local_calendars:
            for number, row in enumerate(rows):
                offset = object_offset(parse_datetime(row[index]) or row[index])
                if offset == offset and (offset or mixed.trusts_zero(is_text=type(row[index]) is str)):
                    step.redo_at_offset(matrix, number, first, offset)
        for derived, first in self.uncompiled:
            strings = {index: as_labels(read_objects([row[index] for row in rows])) for index in derived.columns}
            matrix[:, first : first + len(derived.parts)] = derived.compute(EncodedRows(matrix, strings)).T
        return matrix

    def _rows_of(self, X: Any) -> list[Any]:
        """Return the values of each row of `X`, in the schema's column order; an empty list if `X` is not supported."""
        if type(X) is list and len(X) <= MAX_ROWS and all(type(row) is dict for row in X):
            return list(map(self.values_of, X))
        if type(X).__name__ != "DataFrame" or not hasattr(type(X), "iloc") or len(X) > MAX_ROWS:
            return []
        labels, rows = X.columns.tolist(), X.to_numpy(object).tolist()
        if labels == self.names:
            return rows
        has_unique_labels = len(set(labels)) == len(labels)
        return [self.values_of(dict(zip(labels, row, strict=True))) for row in rows] if has_unique_labels else []

    def _may_deserve_a_warning(self, matrix: np.ndarray) -> bool:
        """Return whether so many rows have a column's code for unseen categories that the general path might warn."""
        codes = matrix[:, list(self.categorical)]
        unseen = np.array([column.unseen_code for column in self.categorical.values()])
        n_missing = np.isnan(codes).sum(axis=0)
        n_new = np.where(np.isnan(unseen), n_missing, (codes == unseen).sum(axis=0))
        is_mostly_new = np.isnan(unseen) | (n_new >= MIN_NEW_SHARE * (len(codes) - n_missing))
        return bool(np.any(is_mostly_new & (n_new >= MIN_NEW_ROWS)))


def _known_codes(column: ColumnSpec) -> Mapping[Label | None, int] | None:
    """Return the codes that a `RowEncoder` may look up for `column`, or None if it takes numbers as they are."""
    if column.kind == "number" and not column.origin:
        return None
    return column.codes if column.missing is None else column.codes | {None: column.missing}
