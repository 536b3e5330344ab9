"""The rows that smooth members learn from: a sample of which every worker has a copy, so that all get the same bits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost.auto.smooth.inputs import choose_inputs
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import EncodedRows, take_columns
from fastboost.data.target import Target
from fastboost.fit.folds import ValidationPlan
from fastboost.model.terms import Inputs, Network

MAX_SCALING_ROWS = 4000  # The inputs' scales are taken from so many rows.
MAX_RAMPED_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows' values in the columns of a `SmoothTable`, and their target."""

    matrix: np.ndarray  # (rows, columns)
    target: Target

    def scores(self, networks: Sequence[Network]) -> np.ndarray:
        """Return the rows' raw scores, (outputs, rows): their offset plus the sum of `networks`."""
        scores = self.target.start_scores(np.zeros(networks[0].weights[-1].shape[1]))
        for network in networks:
            network.add_scores(self.matrix, scores, self.target.rows.n_threads)
        return scores


@dataclass(frozen=True, eq=False)
class SmoothTable:
    """What the smooth learners of a fit share. Their networks number only these `columns`, until they join a model."""

    data: TrainingData
    columns: np.ndarray  # An index beyond the table's columns is the feature of a vector's coordinate.
    relevance: np.ndarray  # Each of `columns` has one, from 0 to 1.
    sample: Rows  # These rows all have weight, and are the same on every worker.
    trained: Sequence[np.ndarray]  # Each fold trains on the rows at these positions in `sample`.
    sets: EvaluationSets
    evaluated: Sequence[Rows]  # These are this worker's held-out rows of each fold, or else each item of `eval_set`.

    @classmethod
    def of(
        cls,
        data: TrainingData,
        plan: ValidationPlan,
        sets: EvaluationSets,
        relevance: dict[int, float],
        n_rows: int,
        seed: int,
    ) -> "SmoothTable":
        """Sample up to `n_rows` rows of the columns that are the keys of `relevance`. Every worker must call this."""
        target, columns = data.target, np.array(list(relevance), np.int64)
        drawn = target.rows.sample(n_rows, key_for(seed, Purpose.SMOOTH))
        arrays = target.y, target.offset, target.known, target.rows.weights
        y, offset, known, weights = (None if each is None else drawn.of(each).copy() for each in arrays)
        assert y is not None
        sampled = replace(target, y=y, offset=offset, known=known, rows=WeightedRows.of(y.shape[1], weights))
        sample = Rows(drawn.join(_take(data, data.encoded, columns, drawn.chosen)), sampled)
        trained = [np.flatnonzero(drawn.of(fold.training.rows.has_weight)) for fold in plan.folds]
        evaluated = [Rows(_take(data, each.encoded, columns, None), each.target) for each in data.eval_sets] or [
            Rows(_take(data, data.encoded, columns, fold.held_out), target.take(fold.held_out)) for fold in plan.folds
        ]
        return cls(data, columns, np.array(list(relevance.values())), sample, trained, sets, evaluated)

    def whole(self) -> "SmoothTable":
        """Return the table for a refit: one fold that trains on the whole sample, and nothing to evaluate."""
        sets = EvaluationSets({}, self.sets.metrics)
        return replace(self, trained=[np.arange(len(self.sample.matrix))], sets=sets, evaluated=[])

    def thinned(self, n_rows: int) -> "SmoothTable":
        """Return the table with at most `n_rows` of its sampled rows."""
        if len(self.sample.matrix) <= n_rows:
            return self
        kept = self.sample.target.rows.sample(n_rows, key_for(0, Purpose.SMOOTH)).chosen
        trained = [np.flatnonzero(np.isin(kept, rows, kind="table")) for rows in self.trained]
        return replace(self, sample=Rows(self.sample.matrix[kept], self.sample.target.take(kept)), trained=trained)

    @property
    def can_train(self) -> bool:
        """Whether the sampled training rows of every fold have a target that varies."""
        return all(len(rows) and np.ptp(self.sample.target.y[:, rows], axis=1).all() for rows in self.trained)

    def choose_inputs(self, *, is_soft: bool, n_ramps: int = 0) -> Inputs:
        """Return the inputs that `choose_inputs` gives for these columns. Only the most relevant get `n_ramps`."""
        specs = [self.data.schema[index] for index in self.columns.tolist()]
        ranks = np.argsort(np.argsort(-self.relevance, kind="stable"))
        ramps = np.where(ranks < MAX_RAMPED_COLUMNS, n_ramps, 0).tolist()
        kept = self.sample.target.rows.sample(MAX_SCALING_ROWS, key_for(0, Purpose.SMOOTH)).chosen
        return choose_inputs(self.sample.matrix[kept], specs, ramps, is_soft=is_soft)

    def emphasis(self, inputs: Inputs) -> np.ndarray:
        """Return a factor for each of `inputs`: the fourth root of its column's relevance, to play noise down."""
        return np.sqrt(np.sqrt(self.relevance[inputs.columns]))

    def evaluate(self, by_fold: Sequence[Sequence[Network]]) -> dict[str, np.ndarray]:
        """Return each evaluation set's raw scores under each fold's networks, as one round for `Evaluation.record`."""
        if self.sets.held_out:
            stacks = [rows.scores(networks)[None] for rows, networks in zip(self.evaluated, by_fold, strict=True)]
            return dict(zip(self.sets.targets, [self.sets.held_out.pool(stacks)], strict=True))
        return dict(zip(self.sets.targets, (rows.scores(by_fold[0])[None] for rows in self.evaluated), strict=True))

    def on_all_columns(self, network: Network) -> Network:
        """Return `network` as a model holds it, reading the columns by their numbers in the whole table."""
        return replace(network, inputs=replace(network.inputs, columns=self.columns[network.inputs.columns]))


def _take(data: TrainingData, rows: EncodedRows, features: np.ndarray, chosen: np.ndarray | None) -> np.ndarray:
    """Return the ascending `features` of the rows `chosen`, or of all. The vectors' coordinates follow the columns."""
    first = rows.matrix.shape[1]
    blocks = [take_columns(rows.matrix, features[features < first], chosen)]
    for vectors in (rows.vectors[index] for index in data.vector_widths):
        blocks.append(
            take_columns(vectors, features[(features >= first) & (features < first + vectors.shape[1])] - first, chosen)
        )
        first += vectors.shape[1]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)
