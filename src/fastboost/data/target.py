"""The target of a fit, with the weight, offset and query of each row."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.rows import WeightedRows


@dataclass(frozen=True, eq=False)
class Queries:
    """The grouping of rows into queries, for ranking.

    `of_row` is each row's query number, and query q has the rows `order[starts[q]:starts[q + 1]]`.
    """

    of_row: np.ndarray  # (rows,) of int32: each row's query, numbered in order of first appearance
    order: np.ndarray  # (rows,): the row indices, sorted by query
    starts: np.ndarray  # (queries + 1,): query q has the rows order[starts[q]:starts[q + 1]]

    @classmethod
    def of(cls, ids: np.ndarray) -> "Queries":
        """Group rows by `ids`, which has each row's query id."""
        _, first_rows, codes = np.unique(ids, return_index=True, return_inverse=True)
        of_row = np.argsort(np.argsort(first_rows))[codes].astype(np.int32)
        sizes = np.bincount(of_row)
        if sizes.max(initial=0) > limits.MAX_QUERY_ROWS:
            raise ValueError(f"qid has a query of {sizes.max():,} rows, and the limit is {limits.MAX_QUERY_ROWS:,}")
        return cls(of_row, np.argsort(of_row, kind="stable"), np.append(0, np.cumsum(sizes)))

    @property
    def count(self) -> int:
        """How many queries there are."""
        return len(self.starts) - 1

    def without(self, dropped: np.ndarray) -> "Queries":
        """Return a copy in which each row of the mask `dropped` is a query of its own, and so is in no ranked pair."""
        return Queries.of(np.where(dropped, -1 - np.arange(len(dropped)), self.of_row)) if dropped.any() else self


@dataclass(frozen=True, eq=False)
class Target:
    """What a loss is computed from: `y`, and the rows' weights, offsets and queries.

    `y` is (columns, rows), and `rows` holds the weights. `kind` is "labels" for multilabel classification, "durations"
    for survival, and else "values". `n_classes` is 0 unless `y` is one column of class codes.
    """

    y: (
        np.ndarray
    )  # (columns, rows) of float64: values, class codes, or for survival durations, events and any entry times
    rows: WeightedRows  # the rows' sample weights, and sums over them
    offset: np.ndarray | None = None  # (outputs or 1, rows): added to the raw scores
    queries: Queries | None = None  # for ranking only
    n_classes: int = 0  # 0 unless `y` is one column of class codes
    kind: str = "values"  # or "labels" for multilabel classification, or "durations" for survival
    known: np.ndarray | None = None  # (columns, rows): false where a target is unknown and `y` has a stand-in

    @property
    def values_per_row(self) -> int:
        """How many rows of regression one row is worth in validation: its classes if there are over two, or else 1."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def entries(self) -> np.ndarray | None:
        """For survival, the time at which each row came under observation; None if all were observed from 0."""
        return self.y[2] if self.kind == "durations" and len(self.y) > 2 else None

    def take(self, chosen: np.ndarray) -> "Target":
        """Return the target of the rows at the ascending indices `chosen`."""
        offset = None if self.offset is None else self.offset.take(chosen, axis=1)
        queries = self.queries and Queries.of(self.queries.of_row[chosen])
        y, known = self.y.take(chosen, axis=1), None if self.known is None else self.known.take(chosen, axis=1)
        return replace(self, y=y, rows=self.rows.take(chosen), offset=offset, queries=queries, known=known)

    def rows_of(self, output: int) -> WeightedRows:
        """Return the rows that count for `output`: those whose target is unknown have a weight of 0."""
        return self.rows if self.known is None else self._known_rows[output]

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of each output's `values`, (outputs, rows), over the rows that count for it.

        An output with no known target in these rows takes the mean over all of them, and so of its stand-ins.
        """
        counted = (self.rows_of(output) for output in range(len(values)))
        return np.array(
            [(rows if rows.total_weight else self.rows).mean(each) for rows, each in zip(counted, values, strict=True)]
        )

    @cached_property
    def y_with_gaps(self) -> np.ndarray:
        """`y` with NaN where it is unknown."""
        return self.y if self.known is None else np.where(self.known, self.y, np.nan)

    @cached_property
    def _known_rows(self) -> list[WeightedRows]:
        assert self.known is not None
        return [
            self.rows.weighted(each * (1.0 if self.rows.weights is None else self.rows.weights)) for each in self.known
        ]

    def weighted(self, weights: np.ndarray | None) -> "Target":
        """Return the same target with other weights."""
        return replace(self, rows=self.rows.weighted(weights))

    def start_scores(self, baseline: np.ndarray) -> np.ndarray:
        """Return the raw scores before the first tree, (outputs, rows): `baseline`, (outputs,), plus the offset."""
        return start_scores(baseline, self.rows.count, self.offset)

    @cached_property
    def query_rows(self) -> WeightedRows:
        """A `WeightedRows` with one entry per query, whose weight is the mean weight of the query's rows."""
        assert self.queries is not None
        weights = self.rows.weights
        if weights is not None:
            weights = np.bincount(self.queries.of_row, weights) / np.diff(self.queries.starts)
        return WeightedRows.of(self.rows.layout.take(self.queries.order[self.queries.starts[:-1]]), weights)


def start_scores(baseline: np.ndarray, n_rows: int, offset: np.ndarray | None) -> np.ndarray:
    """Return the raw scores before the first tree, (outputs, rows): `baseline`, (outputs,), plus any `offset`."""
    scores = baseline[:, None].repeat(n_rows, axis=1)
    if offset is not None:
        if len(offset) not in (1, len(baseline)):
            raise ValueError(f"offset has {len(offset)} columns: give one, or one for each of {len(baseline)} outputs")
        scores += offset
    return scores
