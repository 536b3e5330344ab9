"""`Rows`: a table that a fitted model has read, with the task and the loss by which the model is judged on it."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastboost import links, losses
from fastboost._core.caching import cached_property
from fastboost._core.lazy import is_lazy
from fastboost._core.options import Task
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import ALONE
from fastboost._core.threads import count_threads
from fastboost._kernels import sampling
from fastboost.data.arguments import as_numbers, check_target_order, read_argument, read_offset, read_text, target_names
from fastboost.data.examples import Declarations, read_examples
from fastboost.data.matrix import EncodedRows, Matrix, by_rows, in_memory, to_dense
from fastboost.data.read.columns import as_labels
from fastboost.data.read.tables import Batch, Batches
from fastboost.data.target import Target, read_target, start_scores
from fastboost.features.base import with_derived
from fastboost.links import Link
from fastboost.losses.names import losses_for
from fastboost.model.model import scorer_of
from fastboost.model.model_data import ModelData
from fastboost.model.table_scorer import TableScorer

BLOCK_ROWS = 2**17  # Rows are scored in blocks, to bound the memory of the derived features.

# These find the tasks of other libraries' objectives.
_SURVIVAL, _RANKING = re.compile(r"cox|aft"), re.compile(r"rank|pair|^query|lambdamart")
_LOG_LINK_LOSSES = {"poisson": losses.Poisson, "gamma": losses.Gamma, "tweedie": losses.Tweedie}

Adapter = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Rows:
    """A table as a model reads it, with its target if `y` was given.

    The model is judged by `loss` and `link`. For an imported model these are the nearest of ours, and `adapt` turns
    its raw scores into the ones that they expect.
    """

    scorer: TableScorer
    task: Task
    loss: losses.Loss  # It is bound to the target, if there is one.
    link: Link
    adapt: Adapter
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
        task = task_of(data, has_queries=given.qid is not None)
        loss, link, adapt = _scoring_of(data, task, getattr(model, "loss", None))
        table = given.table()
        schema = scorer.schema_for(table)
        if given.y is None:
            encoded, target = schema.encode(table, is_new=True, n_threads=n_threads), None
            if not table.n_rows:
                raise ValueError("X has no rows")
            offset = data.link.expand_offset(read_offset(given.offset, table.n_rows))
        else:
            declared = Declarations(notation=data.record.notation)
            examples = read_examples(Batches.whole(given), declared, schema, n_threads)
            check_target_order(examples.targets, data.record.targets, "y")
            if task == "survival" and examples.values.event is None:
                raise ValueError(
                    "y of a survival model must be structured, as np.rec.fromarrays([has_event, durations]) gives"
                )
            target = read_target(task, examples, data.classes, n_threads, "y")
            encoded, offset = examples.encoded, data.link.expand_offset(target.offset)
            target = replace(target, offset=offset)
            loss, n_outputs = loss.bind(target), len(adapt(np.zeros((len(data.forest.baseline), 1))))
            if loss.n_outputs(target) != n_outputs:
                raise ValueError(
                    f"y has {len(target.y)} column(s), which does not suit this model of {n_outputs} output(s)"
                )
        encoded = replace(encoded, matrix=by_rows(in_memory(encoded.matrix)))  # Rows can be taken from this form.
        return cls(scorer, task, loss, link, adapt, encoded, offset, target, n_threads)

    @property
    def data(self) -> ModelData:
        """The model's contents."""
        return self.scorer.data

    @property
    def count(self) -> int:
        """The number of rows."""
        return self.encoded.matrix.shape[0]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight."""
        return self.target.rows.dense_weights if self.target else np.ones(self.count)

    def take(self, chosen: np.ndarray) -> "Rows":
        """Return the rows at the ascending indices `chosen`."""
        offset = None if self.offset is None else self.offset[:, chosen]
        target = self.target and self.target.take(chosen)
        return replace(self, encoded=self.encoded.take(chosen), offset=offset, target=target)

    def sample(self, size: int) -> np.ndarray:
        """Return the ascending indices of about `size` random rows of positive weight. Queries stay whole."""
        draws = sampling.uniforms(key_for(6, Purpose.DIAGNOSIS), np.arange(self.count))
        draws = draws[self.target.queries.of_row] if self.target and self.target.queries else draws
        counted = np.flatnonzero(self.weights)
        if len(counted) <= size:
            return counted
        return counted[draws[counted] <= np.partition(draws[counted], size - 1)[size - 1]]

    def features(self) -> Matrix:
        """Return the encoded columns with the derived features after them."""
        return with_derived(self.encoded, self.data.derived, self.n_threads)

    def scores_of(self, features: Matrix) -> np.ndarray:
        """Return the scores, (outputs, rows), that `loss` judges, for these rows with the given `features`."""
        scores = start_scores(self.data.forest.baseline, self.count, self.offset)
        self.scorer.add_scores(features, scores, self.n_threads)
        return np.ascontiguousarray(self.adapt(scores))

    def scores(self) -> np.ndarray:
        """Return the scores, (outputs, rows), that `loss` judges."""
        bare = replace(self, target=None)
        blocks = (bare.take(each) for each in np.array_split(np.arange(self.count), 1 + self.count // BLOCK_ROWS))
        return np.hstack([block.scores_of(block.features()) for block in blocks])

    def partial_dependence(
        self, indices: list[int], grids: Sequence[np.ndarray], predict: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the mean prediction with the columns `indices` set to each point of the product of `grids`.

        `predict` turns scores into predictions with the rows first. The result is (points,) or (points, outputs).
        """
        schema, strings, means = self.data.schema, dict(self.encoded.strings), []
        matrix = to_dense(in_memory(self.encoded.matrix), schema.absent).astype(np.float64)
        changed = replace(self, encoded=replace(self.encoded, matrix=matrix, strings=strings), n_threads=1)
        for point in itertools.product(*grids):
            matrix[:, indices] = point  # The rows `changed` share `matrix` and `strings`.
            for index in strings.keys() & indices:
                strings[index] = as_labels(schema[index].decode(matrix[:, index]))
            means.append(predict(changed.scores_of(changed.features())).mean(axis=0))
        return np.array(means)


class _Scoring(NamedTuple):
    loss: losses.Loss
    link: Link
    adapt: Adapter = np.asarray


def task_of(data: ModelData, *, has_queries: bool = False) -> Task:
    """Return the task of the model `data`. A custom loss, whatever its name, ranks if the rows have queries."""
    record, objective = data.record, data.record.loss.lower()
    if data.classes is not None:
        return "classification"
    if record.source and objective != "custom":
        return "survival" if _SURVIVAL.search(objective) else "ranking" if _RANKING.search(objective) else "regression"
    if isinstance(data.link, links.SurvivalLink):
        return "survival"
    is_ranker = record.loss in losses_for("ranking") or (has_queries and record.loss not in losses_for("regression"))
    return "ranking" if is_ranker else "regression"


def read_numbers(data: ModelData, y: Any, n_rows: int) -> np.ndarray:
    """Return the values or labels `y`, (columns, rows), as the fit of `data` read its own. NaN means unknown."""
    check_target_order(target_names(y), data.record.targets, "y")
    columns = read_text(read_argument(y, n_rows, "y"), data.record.notation.for_target(), ALONE, "y")
    return as_numbers(columns, "y", allows_nan=len(columns) > 1)


def _scoring_of(data: ModelData, task: Task, given: object) -> _Scoring:
    """Return how to judge the model `data`. `given` is its estimator's option `loss`, or None for a `Model`."""
    record, link = data.record, data.link
    if isinstance(given, losses.Loss) and not given.task and type(given).loss is not losses.Loss.loss:
        return _Scoring(given, link)  # This is a custom loss that can compute its own value.
    if isinstance(link, links.OrdinalLink):
        return _Scoring(losses.Ordinal.of(link), link)
    lacks_levels = record.loss == "quantile" and not record.quantiles  # Format 1 did not save them.
    if not (record.source or lacks_levels) and (kind := losses_for(task).get(record.loss)):
        loss = losses.Quantile(record.quantiles) if record.quantiles else kind(**record.loss_parameters or {})
        return _Scoring(loss, link, link.floored)
    if link == links.SOFTMAX and len(data.forest.baseline) == 2:  # Our log loss takes one score for two classes.
        return _Scoring(losses.LogLoss(), links.LOGISTIC, lambda raw: raw[1:] - raw[:1])
    return _nearest_scoring(task, record.loss.lower(), link)


def _nearest_scoring(task: Task, objective: str, link: Link) -> _Scoring:
    """Return the built-in loss that best suits a model whose own `objective` is not one of ours."""
    if task == "classification":
        if link == links.SIGMOID:  # The classes were fitted one against the rest, so normalise them to sum to 1.
            return _Scoring(losses.LogLoss(), links.SOFTMAX, lambda raw: -np.logaddexp(0, -raw))
        return _Scoring(losses.LogLoss(), link)
    if task == "ranking":
        return _Scoring(losses.Pairwise(), links.IDENTITY)
    if task == "survival":
        if "aft" in objective:  # Other libraries predict the logarithm of the duration, and we predict its negative.
            return _Scoring(losses.AcceleratedFailureTime(), links.AFT, np.negative)
        return _Scoring(losses.Cox(), links.COX)
    if link == links.EXP and (kinds := [kind for word, kind in _LOG_LINK_LOSSES.items() if word in objective]):
        return _Scoring(kinds[0](), link)
    if link == links.SIGMOID or objective == "binary:logitraw":
        return _Scoring(losses.CrossEntropy(), links.SIGMOID)
    if link == links.GAUSSIAN:
        return _Scoring(losses.Gaussian(), link)
    if "quantile" in objective or "expectile" in objective:  # The levels are unknown, so judge the middle output.
        return _Scoring(losses.AbsoluteError(), links.IDENTITY, lambda raw: link.transform(raw)[len(raw) // 2][None])
    is_absolute = re.search("absolute|l1|^mae", objective)
    return _Scoring(losses.AbsoluteError() if is_absolute else losses.SquaredError(), links.IDENTITY, link.transform)
