"""What goes with each row besides its features: target, weight, offset and query."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost import _limits
from fastboost._comm import cached_exchange
from fastboost._sums import Rows
from fastboost.data.columns import Labels, Numbers, UnreadableColumn
from fastboost.data.schema import PLAIN, Column, as_labels, sort_labels
from fastboost.data.tables import is_series, is_sparse, open_table, read_column


@dataclass(frozen=True, eq=False)
class Queries:
    """Rows grouped for ranking."""

    of_row: np.ndarray  # int32, numbered in order of first appearance
    order: np.ndarray  # the rows, query by query
    starts: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray) -> "Queries":
        """Group rows by any ids."""
        _, first_rows, codes = np.unique(ids, return_index=True, return_inverse=True)
        of_row = np.argsort(np.argsort(first_rows))[codes].astype(np.int32)
        sizes = np.bincount(of_row)
        if sizes.max(initial=0) > _limits.MAX_QUERY_ROWS:
            raise ValueError(f"qid has a query of {sizes.max():,} rows, and the limit is {_limits.MAX_QUERY_ROWS:,}")
        return cls(of_row, np.argsort(of_row, kind="stable"), np.append(0, np.cumsum(sizes)))

    @property
    def count(self) -> int:
        """How many queries there are."""
        return len(self.starts) - 1

    def without(self, dropped: np.ndarray) -> "Queries":
        """The same, where each row of that mask is a query of its own, and so in no pair."""
        return Queries.of(np.where(dropped, -1 - np.arange(len(dropped)), self.of_row)) if dropped.any() else self


@dataclass(frozen=True, eq=False)
class Target:
    """What a loss is computed from."""

    y: np.ndarray  # (columns, rows) of float64; classes are their codes
    rows: Rows
    offset: np.ndarray | None = None  # (outputs or 1, rows)
    queries: Queries | None = None
    n_classes: int = 0

    def take(self, chosen: np.ndarray) -> "Target":
        """Some of the rows, by position."""
        offset = None if self.offset is None else self.offset.take(chosen, axis=1)
        queries = self.queries and Queries.of(self.queries.of_row[chosen])
        return Target(self.y.take(chosen, axis=1), self.rows.take(chosen), offset, queries, self.n_classes)

    def weighted(self, weights: np.ndarray | None) -> "Target":
        """The same with other weights."""
        return replace(self, rows=self.rows.weighted(weights))

    def start_scores(self, baseline: np.ndarray) -> np.ndarray:
        """(outputs, rows): the scores before the first tree."""
        return start_scores(baseline, self.rows.count, self.offset)

    @cached_exchange
    def query_rows(self) -> Rows:
        """The queries, as rows to sum over. Each has the mean weight of its own rows."""
        assert self.queries is not None
        weights = self.rows.weights
        if weights is not None:
            weights = np.bincount(self.queries.of_row, weights) / np.diff(self.queries.starts)
        return Rows.of(self.queries.count, weights, self.rows.spans.among(self.queries.order[self.queries.starts[:-1]]))


def start_scores(baseline: np.ndarray, n_rows: int, offset: np.ndarray | None) -> np.ndarray:
    """(outputs, rows): the baseline plus the offset."""
    scores = baseline[:, None].repeat(n_rows, axis=1)
    if offset is not None:
        if len(offset) not in (1, len(baseline)):
            raise ValueError(f"offset has {len(offset)} columns: give one, or one for each of {len(baseline)} outputs")
        scores += offset
    return scores


def read_vectors(values: Any, n_rows: int, name: str) -> list[Any]:
    """The columns of a 1-D or 2-D container, which must have a value for every row."""
    if is_sparse(values):
        raise TypeError(f"{name} is sparse: pass a dense array")
    if not (hasattr(values, "columns") or is_series(values) or hasattr(values, "to_pylist")):
        values = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if getattr(values, "ndim", 1) == 0:
        raise ValueError(f"{name} must have a value for each of the {n_rows:,} rows of X, but is a single one")
    if len(values) != n_rows:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {n_rows:,} and {len(values):,}")
    try:
        if len(getattr(values, "shape", ())) < 2:
            return [read_column(values)]
        if len(values.shape) > 2 or not 0 < values.shape[1] <= _limits.MAX_CLASSES:
            raise ValueError(f"{name} has shape {values.shape}: give it 1 to {_limits.MAX_CLASSES:,} columns")
        table = open_table(values)
        return [table.read(index) for index in range(table.n_columns)]
    except UnreadableColumn as error:
        raise UnreadableColumn(f"Unknown label type: {name} cannot be read: {error}") from None


def as_numbers(columns: list[Any], name: str) -> np.ndarray:
    """(columns, rows) of finite float64."""
    try:
        numbers = np.array([PLAIN.encode(column) for column in columns], np.float64)
    except UnreadableColumn:
        raise ValueError(f"{name} must hold numbers, but holds text or times: convert it") from None
    if not np.abs(numbers).max(initial=0) <= _limits.MAX_MAGNITUDE:
        n_bad = np.count_nonzero(~np.isfinite(numbers).all(axis=0))
        if n_bad:
            raise ValueError(
                f"{name} contains NaN or infinity in {n_bad:,} of {numbers.shape[1]:,} rows: drop or fill them"
            )
        raise ValueError(f"{name} has values beyond {_limits.MAX_MAGNITUDE:g}: rescale it")
    return numbers


def read_offset(offset: Any, n_rows: int) -> np.ndarray | None:
    """(columns, rows), or None."""
    if isinstance(offset, int | float | np.number):
        offset = np.full(n_rows, offset)
    return None if offset is None else as_numbers(read_vectors(offset, n_rows, "offset"), "offset")


def read_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    """(rows,), or None."""
    if weights is None:
        return None
    if isinstance(weights, int | float | np.number):
        weights = np.full(n_rows, weights)
    columns = as_numbers(read_vectors(weights, n_rows, "sample_weight"), "sample_weight")
    if len(columns) != 1:
        raise ValueError(f"sample_weight must have one value a row, but has {len(columns)}")
    if np.any(columns < 0):
        raise ValueError(f"sample_weight is negative in {np.count_nonzero(columns < 0):,} rows: weights are 0 or more")
    return columns[0]


def read_queries(qid: Any, n_rows: int) -> Queries | None:
    """Rows grouped by query id, or None."""
    return None if qid is None else Queries.of(read_query_ids(qid, n_rows).codes)


def read_query_ids(qid: Any, n_rows: int) -> Labels:
    """Each row's query, with one code for each id."""
    first, *others = read_vectors(qid, n_rows, "qid")
    labels = as_labels(first)
    places: dict[Any, int] = {}
    known = [-1 if label is None else places.setdefault(label, len(places)) for label in labels.values]
    codes = np.array([*known, -1])[labels.codes]
    if others or np.any(codes < 0):
        raise ValueError("qid must have one id for every row, with none missing")
    return Labels(codes, list(places))


def as_classes(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of a target column, and each row's place among them."""
    if isinstance(column, Numbers):
        as_numbers([column], "y")
        classes, codes = np.unique(column.values, return_inverse=True)
    elif isinstance(column, Labels):
        if column.converted:
            raise ValueError(f"y holds {column.converted} labels, which a model cannot return: convert them to text")
        used = np.flatnonzero(np.bincount(column.codes + 1, minlength=1)[1:]).tolist()
        labels = sort_labels({column.values[place] for place in used}, "y")
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"y mixes numbers and text, such as {labels[0]!r} and {labels[-1]!r}: convert it to one")
        codes = Column("category", labels).encode(column)
        if np.isnan(codes).any():
            raise ValueError(
                f"y is missing (None or NaN) in {np.isnan(codes).sum():,} of {len(codes):,} rows: drop them"
            )
        classes = np.array(labels, object if labels and isinstance(labels[0], str) else None)
    else:
        raise ValueError("Unknown label type: y holds times; convert them to text or numbers")
    if classes.dtype.kind == "f" and np.any(classes != np.floor(classes)):
        raise ValueError("Unknown label type: y is continuous. Use FastBoostRegressor, or convert the classes to text")
    if len(classes) > _limits.MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {_limits.MAX_CLASSES:,}: use a regressor")
    return classes, codes.astype(np.intp)
