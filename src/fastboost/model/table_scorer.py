"""From a user's table to raw scores: read the columns, add the derived features, and run the forest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.threads import MIN_JOB_ROWS, count_threads
from fastboost._core.warn import warn
from fastboost.data.arguments import read_offset
from fastboost.data.matrix import Matrix, by_rows
from fastboost.data.schema.new_values import warn_if_codes
from fastboost.data.target import start_scores
from fastboost.features.base import with_derived
from fastboost.model import watch
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import Predictor, add_by_round
from fastboost.model.requests import RequestReader
from fastboost.warnings import OffsetWarning

_MIN_THREADED_WORK = 200_000  # rows times trees; below this, counting the cores costs more than threads would save
_TERM_WORK = 200  # a term costs about as much as this many trees


class TableScorer:
    """Computes one model's features and raw scores for any in-memory table. Safe to share between threads."""

    def __init__(self, data: ModelData) -> None:
        schema = self.schema = data.schema
        self.data, self.predictor = data, Predictor(data.forest, schema.absent)
        self.requests = RequestReader(data) if RequestReader.suits(schema) else None
        needs_encoding = schema.special or schema.missing_range or data.derived
        # A float array whose rows have this shape needs no encoding.
        self._ready_row_shape = None if needs_encoding else (schema.n_columns,)
        self._one_row_baseline = data.forest.baseline[:, None]
        self._row_work = sum(map(len, data.forests)) + _TERM_WORK * len(data.terms)

    def features(self, X: Any, n_jobs: int | None = 1) -> Matrix:
        """Return the matrix that the trees split on: the encoded columns of `X`, then the derived features."""
        is_ready = type(X) is np.ndarray and X.shape[1:] == self._ready_row_shape
        if is_ready and X.dtype.char in "fd" and X.dtype.isnative and X.flags.aligned:  # as the kernels read it
            return X
        if self.requests and (matrix := self.requests.features(X)) is not None:
            return matrix
        table = self.schema.open(X)
        if self.data.record.source and table.labels is None:
            warn_if_codes(self.schema, table, self.data.record.source)
        n_threads = count_threads(n_jobs) if table.n_rows >= MIN_JOB_ROWS else 1
        return with_derived(self.schema.encode(table, is_new=True, n_threads=n_threads), self.data.derived, n_threads)

    def scores(self, X: Any, offset: Any, n_jobs: int | None) -> np.ndarray:
        """Return the raw scores of `X`, offset included, with shape (outputs, rows)."""
        matrix = self.features(X, n_jobs)
        n_rows = matrix.shape[0]
        if self.data.horizon or n_rows >= watch.MIN_ROWS:  # a request is spared even the call
            self.check_rows(matrix, offset)
        if n_rows == 1 and type(matrix) is np.ndarray and offset is None and n_jobs in (None, 1):
            scores = self._one_row_baseline.copy()
            for term in self.data.terms:
                term.add_scores(matrix, scores, 1)
            self.predictor.walker.walk_row(matrix, scores)
            return scores
        scores = self._start_scores(n_rows, offset)
        is_small = n_jobs is None and n_rows * self._row_work < _MIN_THREADED_WORK
        self.add_scores(matrix, scores, 1 if is_small else count_threads(n_jobs))
        return scores

    def add_scores(self, matrix: Matrix, scores: np.ndarray, n_threads: int) -> None:
        """Add the terms and the trees for the rows of the feature `matrix` to `scores`, (outputs, rows)."""
        for term in self.data.terms:
            term.add_scores(matrix, scores, n_threads)
        self.predictor.add_scores(matrix, scores, n_threads)

    def staged_scores(self, X: Any, offset: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        """Yield the raw scores of `X` after each boosting round, with shape (outputs, rows).

        Terms count from the first round. The rounds of a trend's own trees come before those of the model's forest.
        """
        matrix, n_threads = by_rows(self.features(X, n_jobs)), count_threads(n_jobs)
        scores = self._start_scores(matrix.shape[0], offset)
        for term in self.data.terms:
            yield from (scores + values for values in term.stages(matrix, n_threads))
            term.add_scores(matrix, scores, n_threads)
        yield from add_by_round(self.data.forest, matrix, scores, n_threads, self.predictor.absent)

    def leaves(self, X: Any, n_jobs: int | None) -> np.ndarray:
        """Return the number of the leaf that each row of `X` reaches in each tree, with shape (rows, trees)."""
        matrix, n_threads = self.features(X, n_jobs), count_threads(n_jobs)
        leaves = [predictor.leaves(matrix, n_threads) for predictor in self._all_predictors]
        return (np.vstack(leaves) if len(leaves) > 1 else leaves[0]).T

    @cached_property
    def _all_predictors(self) -> list[Predictor]:
        return [self.predictor, *map(Predictor, self.data.forests[1:])]

    @cached_property
    def _watch(self) -> watch.ColumnWatch | None:
        return watch.ColumnWatch(self.data.profile, self.schema) if self.data.profile else None

    def check_rows(self, matrix: Matrix, offset: Any) -> None:
        """Warn if the encoded rows `matrix` lie too far ahead, or are a batch that lacks something the model needs."""
        if self.data.horizon:
            self.data.horizon.warn_if_beyond(matrix, self.schema)
        if matrix.shape[0] < watch.MIN_ROWS:
            return
        if offset is None and self.data.record.offset:
            warn(
                OffsetWarning(
                    "the model was fitted with an offset, and got none: pass offset=, or offset=0 to do without"
                )
            )
        if self._watch and isinstance(matrix, np.ndarray):  # picking values from a sparse one would cost too much
            self._watch.warn_if_changed(matrix)

    def _start_scores(self, n_rows: int, offset: Any) -> np.ndarray:
        offset = self.data.link.expand_offset(read_offset(offset, n_rows))
        return start_scores(self.data.forest.baseline, n_rows, offset)
