"""`Rows`: a table that a model has read, with its target if there is one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost._core.lazy import is_lazy
from fastboost._core.random import Purpose, key_for
from fastboost._core.threads import count_threads
from fastboost._kernels import sampling
from fastboost.data.arguments import read_offset
from fastboost.data.encoded import EncodedRows
from fastboost.data.examples import read_examples
from fastboost.data.matrix import Matrix, by_rows, in_memory, to_dense
from fastboost.data.read.batches import Batch, Batches
from fastboost.data.target import Target, start_scores
from fastboost.data.task_targets import read_target
from fastboost.features.base import with_derived
from fastboost.losses.objective import Objective
from fastboost.model.model import scorer_of
from fastboost.model.model_data import ModelData
from fastboost.model.table_scorer import TableScorer
from fastboost.review.task import Task

BLOCK_ROWS = 2**17  # scored at a time, which bounds the memory of the derived features


@dataclass(frozen=True, eq=False)
class Rows:
    """A table as a model reads it, with its target if `y` was given."""

    scorer: TableScorer
    task: Task
    loss: Objective  # the task's, bound to the target if there is one
    encoded: EncodedRows
    offset: np.ndarray | None  # (outputs or 1, rows)
    target: Target | None
    n_threads: int

    @classmethod
    def read(cls, model: Any, given: Batch) -> "Rows":
        """Read the table and the per-row arguments in `given`, as the model or fitted estimator `model` would."""
        if is_lazy(given.X):
            raise ValueError(
                "X must be in memory, and is a Dask collection: pass a sample, as X.sample(frac=0.1).compute()"
            )
        scorer = scorer_of(model._as_model() if hasattr(model, "_as_model") else model)
        data, n_threads = scorer.data, count_threads(getattr(model, "n_jobs", None))
        task = Task.of(data, getattr(model, "loss", None), has_queries=given.qid is not None)
        if given.y is None:
            encoded = data.schema.encode(given.table(), is_new=True, n_threads=n_threads)
            if not encoded.matrix.shape[0]:
                raise ValueError("X has no rows")
            offset = data.link.expand_offset(read_offset(given.offset, encoded.matrix.shape[0]))
            return cls(scorer, task, task.loss, _by_rows(encoded), offset, None, n_threads)
        examples = read_examples(Batches.whole(given), None, data.schema, n_threads)
        if task.name == "survival" and examples.values.event is None:
            raise ValueError(
                "y of a survival model must be structured, as np.rec.fromarrays([has_event, durations]) gives"
            )
        target = read_target(task.name, examples, data.classes, n_threads, "y")
        target = replace(target, offset=data.link.expand_offset(target.offset))
        loss = task.loss.bind(target)
        n_outputs = len(task.adapt(np.zeros((len(data.forest.baseline), 1))))
        if loss.n_outputs(target) != n_outputs:
            raise ValueError(
                f"y has {len(target.y)} column(s), which does not suit this model of {n_outputs} output(s)"
            )
        return cls(scorer, task, loss, _by_rows(examples.encoded), target.offset, target, n_threads)

    @property
    def data(self) -> ModelData:
        """The model's contents."""
        return self.scorer.data

    @property
    def count(self) -> int:
        """The number of rows."""
        return self.encoded.matrix.shape[0]

    def column(self, index: int) -> np.ndarray:
        """Return the encoded values of the input column `index`, as float64."""
        return to_dense(in_memory(self.encoded.matrix)[:, [index]], self.data.schema.absent)[:, 0].astype(np.float64)

    def take(self, chosen: np.ndarray) -> "Rows":
        """Return the rows at the ascending indices `chosen`."""
        offset = None if self.offset is None else self.offset[:, chosen]
        return replace(
            self, encoded=self.encoded.take(chosen), offset=offset, target=self.target and self.target.take(chosen)
        )

    def sample(self, size: int) -> np.ndarray:
        """Return the ascending indices of about `size` random rows of positive weight. Queries stay whole."""
        queries, weights = (self.target.queries, self.target.rows.weights) if self.target else (None, None)
        draws = sampling.uniforms(key_for(6, Purpose.DIAGNOSIS), np.arange(self.count))
        draws = draws[queries.of_row] if queries else draws
        counted = np.arange(self.count) if weights is None else np.flatnonzero(weights)
        if len(counted) <= size:
            return counted
        return counted[draws[counted] <= np.partition(draws[counted], size - 1)[size - 1]]

    def features(self) -> Matrix:
        """Return the encoded columns with the derived features after them."""
        return with_derived(self.encoded, self.data.derived, self.n_threads)

    def scores_of(self, features: Matrix) -> np.ndarray:
        """Return the scores, (outputs, rows), that the task judges, for these rows with the given `features`."""
        scores = start_scores(self.data.forest.baseline, self.count, self.offset)
        self.scorer.add_scores(features, scores, self.n_threads)
        return np.ascontiguousarray(self.task.adapt(scores))

    def scores(self) -> np.ndarray:
        """Return the scores, (outputs, rows), that the task judges."""
        bare = replace(self, target=None)
        blocks = (bare.take(each) for each in np.array_split(np.arange(self.count), 1 + self.count // BLOCK_ROWS))
        return np.hstack([block.scores_of(block.features()) for block in blocks])


def _by_rows(encoded: EncodedRows) -> EncodedRows:
    return replace(encoded, matrix=by_rows(in_memory(encoded.matrix)))
