"""From a user's table to raw scores: read the columns, add the derived features, and run the terms and the forest.

Rows of Python values, as a service receives them, take a short path to the same features.
"""

import datetime as dt
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.threads import MIN_JOB_ROWS, count_threads
from fastboost._kernels.predict.features import RowEncoder
from fastboost.data.arguments import check_index_order, read_offset
from fastboost.data.matrix import EncodedRows, Matrix, by_rows
from fastboost.data.read.columns import Label, as_labels, is_missing, object_offset, read_objects
from fastboost.data.read.tables import RawTable
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.matching import MIN_NEW_ROWS, MIN_NEW_SHARE
from fastboost.data.schema.schema import Schema
from fastboost.data.target import start_scores
from fastboost.features.base import with_derived
from fastboost.features.formulas import Calendar
from fastboost.model import watch
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import Predictor

_MIN_THREADED_WORK = 200_000  # Below this many rows times trees, counting the cores costs more than threads save.
_TERM_WORK = 200  # A term costs about as much as this many trees.

# Dates, ids and text are read faster by column. Unless a table has MIN_WIDTH columns for each of those, the short path
# takes only ROWS_BY_WIDTH rows for each.
MIN_WIDTH, ROWS_BY_WIDTH = 50, 12
MAX_FRAME_VALUES = 2000  # It takes so many values of a pandas frame, and as many for each column that is no number.
MAX_REQUEST_COLUMNS = 10_000  # A wider model has no short path.
_CELL_TYPES = (str, int, float, np.number, np.bool_, dt.date, dt.timedelta)


class TableScorer:
    """Computes one model's features and raw scores for any in-memory table. Safe to share between threads."""

    def __init__(self, data: ModelData) -> None:
        schema = self.schema = data.schema
        self.data, self.root = data, data.root
        self.predictor, self.add_scores = self.root.predictor, self.root.add_scores
        self.requests = RequestReader(data) if RequestReader.suits(schema) else None
        needs_encoding = schema.special or schema.missing_range or data.derived
        # A float array whose rows have this shape needs no encoding.
        self._ready_row_shape = None if needs_encoding else (schema.n_columns,)
        self._row_work = sum(map(len, data.forests)) + _TERM_WORK * len(data.terms)

    def features(self, X: Any, n_jobs: int | None = 1, *, skips_ids: bool = False) -> Matrix:
        """Return the matrix that the trees split on: the encoded columns of `X`, then the derived features.

        With `skips_ids`, a column of ids that the model does not use may be left unread.
        """
        is_ready = type(X) is np.ndarray and X.shape[1:] == self._ready_row_shape
        if is_ready and X.dtype.char in "fd" and X.dtype.isnative and X.flags.aligned:  # The kernels can read it.
            return X
        if self.requests and (matrix := self.requests.features(X)) is not None:
            return matrix
        table = self.schema.open(X)
        n_threads = count_threads(n_jobs) if table.n_rows >= MIN_JOB_ROWS else 1
        schema = self._schema_without_ids if skips_ids and not self.data.record.source else self.schema_for(table)
        encoded = schema.encode(table, is_new=True, n_threads=n_threads)
        return with_derived(encoded, self.data.derived, n_threads)

    def schema_for(self, table: RawTable) -> Schema:
        """Return the schema that reads `table`. XGBoost and LightGBM take an array's numbers for category codes."""
        is_array = self.data.record.source and table.labels is None and table.numbers() is not None
        return self.schema.of_codes if is_array else self.schema

    @cached_property
    def _schema_without_ids(self) -> Schema:
        ids = {index for index, column in self.schema.special.items() if column.keeps_strings}
        idle = ids and ids.difference(self.data.used_columns())
        return self.schema.ignoring(self.schema.ignored | idle) if idle else self.schema

    def scores(self, X: Any, offset: Any, n_jobs: int | None) -> np.ndarray:
        """Return the raw scores of `X`, offset included, with shape (outputs, rows)."""
        if offset is not None:
            check_index_order(X, offset=offset)
        matrix = self.features(X, n_jobs, skips_ids=True)
        n_rows = matrix.shape[0]
        if self.data.horizon or n_rows >= watch.MIN_ROWS:  # A request is spared even the call.
            self.check_rows(matrix)
        if n_rows == 1 and type(matrix) is np.ndarray and offset is None and n_jobs in (None, 1):
            return self.root.row_scores(matrix)
        scores = self._start_scores(n_rows, offset)
        is_small = n_jobs is None and n_rows * self._row_work < _MIN_THREADED_WORK
        self.add_scores(matrix, scores, 1 if is_small else count_threads(n_jobs))
        return scores

    def staged_scores(self, X: Any, offset: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        """Yield the raw scores of `X` after each boosting round, with shape (outputs, rows).

        Terms count from the first round. The rounds of a trend's own trees come before those of the model's forest.
        """
        matrix = by_rows(self.features(X, n_jobs, skips_ids=True))
        yield from self.root.stages(matrix, self._start_scores(matrix.shape[0], offset), count_threads(n_jobs))

    def leaves(self, X: Any, n_jobs: int | None) -> np.ndarray:
        """Return the number of the leaf that each row of `X` reaches in each tree, with shape (rows, trees)."""
        matrix, n_threads = self.features(X, n_jobs, skips_ids=True), count_threads(n_jobs)
        leaves = [predictor.leaves(matrix, n_threads) for predictor in self._all_predictors]
        return (np.vstack(leaves) if len(leaves) > 1 else leaves[0]).T

    @cached_property
    def _all_predictors(self) -> list[Predictor]:
        return [self.predictor, *map(Predictor, self.data.forests[1:])]

    @cached_property
    def _watch(self) -> watch.ColumnWatch | None:
        return watch.ColumnWatch(self.data.profile, self.schema) if self.data.profile else None

    def check_rows(self, matrix: Matrix) -> None:
        """Warn if the encoded rows `matrix` lie too far ahead, or are a batch in which a column has changed."""
        if self.data.horizon:
            self.data.horizon.warn_if_beyond(matrix, self.schema)
        # Picking values from a sparse matrix costs too much.
        if matrix.shape[0] >= watch.MIN_ROWS and self._watch and isinstance(matrix, np.ndarray):
            self._watch.warn_if_changed(matrix)

    def _start_scores(self, n_rows: int, offset: Any) -> np.ndarray:
        offset = self.data.link.expand_offset(read_offset(offset, n_rows))
        return start_scores(self.data.forest.baseline, n_rows, offset)


class RequestReader:
    """A fast path that encodes a dict, rows of Python values or a short pandas frame as one model's features.

    Input that would need an error or a warning is declined, so that the general path, `Schema.encode`, reports it.
    """

    def __init__(self, data: ModelData) -> None:
        schema = self.schema = data.schema
        self.names = list(schema.names or ())
        self.takes_lists = not data.record.source  # An imported model may take a list's numbers for category codes.
        self.values_of = itemgetter(*self.names, self.names[0])  # With the extra key, even one column gives a tuple.
        self.categorical = {i: each for i, each in schema.special.items() if each.has_categories and not each.reading}
        width = schema.n_columns / max(len(schema.special) - len(self.categorical), 1e-9)
        self.max_rows = np.inf if width >= MIN_WIDTH else ROWS_BY_WIDTH * width
        self.max_frame_rows = min(self.max_rows, MAX_FRAME_VALUES * (1 + len(schema.special)) / schema.n_columns)
        columns = [schema[index] for index in range(schema.n_columns)]
        readings = list(map(_known_codes, columns))
        steps = [(each.step, indices.start) for each, indices in data.layout.groups if each.step]
        self.uncompiled = [(each, indices.start) for each, indices in data.layout.groups if not each.step]
        self.local_calendars = [
            (each.step, indices.start, each.columns[0], mixed)
            for each, indices in data.layout.groups
            if isinstance(each, Calendar) and (mixed := columns[each.columns[0]].offsets)
        ]

        def encode_item(index: int, item: Any) -> float:
            return np.nan if index in schema.ignored else columns[index].encode_item(item)

        def encode_cell(index: int, item: Any) -> float:
            # A frame hands over a value of any other type, such as an Arrow UUID, unlike its column would.
            if not isinstance(item, _CELL_TYPES) and not is_missing(item) and index not in schema.ignored:
                raise TypeError("it must be read with its column")
            return encode_item(index, item)

        self.encoder = RowEncoder(readings, encode_item, steps, data.n_features)
        self.frame_encoder = RowEncoder(readings, encode_cell, steps, data.n_features)

    @staticmethod
    def suits(schema: Schema) -> bool:
        """Return whether the fast reader of a few rows can serve a model with `schema`.

        It needs named columns, not too many, no vectors, and no imported model's rules for codes or missing values.
        """
        is_plain = not schema.has_foreign_rules and not schema.vector_columns
        return schema.named and schema.n_columns <= MAX_REQUEST_COLUMNS and is_plain

    def features(self, X: Any) -> np.ndarray | None:
        """Return the features of `X`, derived ones included, as (rows, features); None if it needs the general path."""
        try:
            rows = [self.values_of(X)] if type(X) is dict else self._rows_of(X)
            encoder = self.encoder if type(X) in (dict, list, np.ndarray) else self.frame_encoder
            matrix = encoder.encode(rows) if rows else None
        except (KeyError, TypeError, ValueError, OverflowError, NotImplementedError):
            return None
        if matrix is None or (len(rows) >= MIN_NEW_ROWS and self._may_deserve_a_warning(matrix)):
            return None
        for step, first, index, mixed in self.local_calendars:
            for number, row in enumerate(rows):
                offset = object_offset(self.schema[index].parse(row[index]) or row[index])
                if offset == offset and (offset or mixed.trusts_zero(is_text=type(row[index]) is str)):
                    step.redo_at_offset(matrix, number, first, offset)
        for derived, first in self.uncompiled:
            strings = {index: as_labels(read_objects([row[index] for row in rows])) for index in derived.columns}
            matrix[:, first : first + len(derived.parts)] = derived.compute(EncodedRows(matrix, strings)).T
        return matrix

    def _rows_of(self, X: Any) -> list[Any]:
        """Return the values of each row of `X`, in the schema's column order; an empty list if `X` is not supported."""
        if type(X) is np.ndarray and X.dtype == object and X.ndim == 2 and len(X) <= self.max_rows:
            X = X.tolist()
        if type(X) is list and len(X) <= self.max_rows:
            if (types := set(map(type, X))) == {dict}:
                return list(map(self.values_of, X))
            return X if self.takes_lists and types <= {list, tuple} and set(map(len, X)) == {len(self.names)} else []
        if type(X).__name__ != "DataFrame" or not hasattr(type(X), "iloc") or len(X) > self.max_frame_rows:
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
