"""The target of a fit, with the weight, offset and query of each row."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost._core import limits
from fastboost._core.comm import cached_exchange
from fastboost._core.sums import WeightedRows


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
        if sizes.max(initial=0) > limits.MAX_QUERY_ROWS:
            raise ValueError(f"qid has a query of {sizes.max():,} rows, and the limit is {limits.MAX_QUERY_ROWS:,}")
        return cls(of_row, np.argsort(of_row, kind="stable"), np.append(0, np.cumsum(sizes)))

    @property
    def count(self) -> int:
        """How many queries there are."""
        return len(self.starts) - 1

    def without(self, dropped: np.ndarray) -> "Queries":
        """Return the same queries, but with each row of that mask in a query of its own, and so in no pair."""
        return Queries.of(np.where(dropped, -1 - np.arange(len(dropped)), self.of_row)) if dropped.any() else self


@dataclass(frozen=True, eq=False)
class Target:
    """What a loss is computed from: `y`, and the rows' weights, offsets and queries."""

    y: np.ndarray  # (columns, rows) of float64; classes are their codes, and survival has durations, events
    rows: WeightedRows
    offset: np.ndarray | None = None  # (outputs or 1, rows)
    queries: Queries | None = None
    n_classes: int = 0
    kind: str = "values"  # or "labels", or "durations"

    def take(self, chosen: np.ndarray) -> "Target":
        """Return the target of the rows at those ascending positions."""
        offset = None if self.offset is None else self.offset.take(chosen, axis=1)
        queries = self.queries and Queries.of(self.queries.of_row[chosen])
        return replace(self, y=self.y.take(chosen, axis=1), rows=self.rows.take(chosen), offset=offset, queries=queries)

    def weighted(self, weights: np.ndarray | None) -> "Target":
        """Return the same target with other weights."""
        return replace(self, rows=self.rows.weighted(weights))

    def start_scores(self, baseline: np.ndarray) -> np.ndarray:
        """Return (outputs, rows): the scores before the first tree."""
        return start_scores(baseline, self.rows.count, self.offset)

    @cached_exchange
    def query_rows(self) -> WeightedRows:
        """The queries, as rows to sum over. Each has the mean weight of its own rows."""
        assert self.queries is not None
        weights = self.rows.weights
        if weights is not None:
            weights = np.bincount(self.queries.of_row, weights) / np.diff(self.queries.starts)
        return WeightedRows.of(self.rows.layout.take(self.queries.order[self.queries.starts[:-1]]), weights)


def start_scores(baseline: np.ndarray, n_rows: int, offset: np.ndarray | None) -> np.ndarray:
    """Return (outputs, rows): the baseline plus the offset."""
    scores = baseline[:, None].repeat(n_rows, axis=1)
    if offset is not None:
        if len(offset) not in (1, len(baseline)):
            raise ValueError(f"offset has {len(offset)} columns: give one, or one for each of {len(baseline)} outputs")
        scores += offset
    return scores
