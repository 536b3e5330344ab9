"""The rows that smooth members learn from, and the `Inputs` that they make of them.

The rows are a sample of which every worker has a copy, so that all get the same bits. The inputs ignore the target.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core import limits
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import RowSample, WeightedRows, rank_shares
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import EncodedRows, take_columns
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.target import Target
from fastboost.features.directions import clipped_moments
from fastboost.fit.folds import ValidationPlan
from fastboost.links import EXP
from fastboost.losses import SquaredError
from fastboost.losses.base import Loss
from fastboost.model.terms import IS_MISSING, IS_NUMBER, Inputs, Network

MAX_SCALING_ROWS = 4000  # The inputs' scales are taken from so many rows.
MAX_LEVELS = 64  # So many of a column's commonest categories each get an input: enough for a panel of states.
MIN_FLAGGED_ROWS = 3  # A category, or being missing, gets an input if so many rows have it and as many do not.
CLIPPED_SHARE = 0.002  # This share of a column's values at each end sets neither its scale nor its bounds.
MIN_CLIPPED_ROWS = 50  # With so many values, one more is clipped at each end.
# A smooth member extrapolates to this multiple of the clipped range about the centre, and so further along a long tail.
# Under a log link its prediction grows exponentially there, and so it stops sooner.
REACH, LOG_REACH = 1.5, 1.15
SOFTNESS = 1 / 9  # A network's inputs then level off at 3 interquartile ranges.
TIME_SPAN = 3.5  # Evenly spread times span so many standard deviations.

Rule = tuple[float, float, float, float, float, float]  # `Inputs` describes these numbers.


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
        shares: dict[int, float],
        drawn: RowSample,
        scores: np.ndarray,
    ) -> "SmoothTable":
        """Gather the rows `drawn`, in the columns whose relevance `shares` gives. Every worker must call this.

        `scores` are those that the trees gave the validation rows.
        """
        target, columns = data.target, np.array(list(shares), np.int64)
        arrays = target.y, target.offset, target.known, target.rows.weights
        y, offset, known, weights = (None if each is None else drawn.of(each).copy() for each in arrays)
        assert y is not None
        if target.queries:  # Only the order of the grades may matter, and the trees' scores give them their unit.
            held = sets.validation_target.rows
            variance = held.mean((scores[0] - held.mean(scores[0])) ** 2)
            y = math.sqrt(12 * variance) * rank_shares(y[0])[None]  # Even shares have a variance of 1/12.
        rows = WeightedRows.of(y.shape[1], weights)
        sampled = replace(target, y=y, offset=offset, known=known, queries=None, rows=rows)
        sample = Rows(drawn.join(_take(data, data.encoded, columns, drawn.chosen)), sampled)
        trained = [np.flatnonzero(drawn.of(fold.training.rows.has_weight)) for fold in plan.folds]
        evaluated = [Rows(_take(data, each.encoded, columns, None), each.target) for each in data.eval_sets] or [
            Rows(_take(data, data.encoded, columns, fold.held_out), target.take(fold.held_out)) for fold in plan.folds
        ]
        return cls(data, columns, np.array(list(shares.values())), sample, trained, sets, evaluated)

    @property
    def loss(self) -> Loss:
        """What the smooth members minimise. For a ranker, whose queries a sample would cut, they learn the grades."""
        return SquaredError() if self.data.target.queries else self.data.loss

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

    def choose_inputs(self, *, is_soft: bool) -> Inputs:
        """Return the inputs for these columns. There may be none.

        Numbers are standardised, so that a linear target stays linear. If `is_soft`, they are scaled by their quartiles
        and squashed instead, so that the tail of a skewed column does not crowd the rest together.
        """
        specs = [self.data.schema[index] for index in self.columns.tolist()]
        are_time, reach = self.columns == self.data.time_column, LOG_REACH if self.data.link == EXP else REACH
        kept = self.sample.target.rows.sample(MAX_SCALING_ROWS, key_for(0, Purpose.SMOOTH)).chosen
        found = [
            (place, rule)
            for place, values in enumerate(np.asarray(self.sample.matrix[kept].T, np.float64))
            if not (is_soft and are_time[place])  # A network's forecast would level off soon.
            for rule in (_age(values) if are_time[place] else _rules_for(values, specs[place], is_soft, reach))
        ]
        rules = np.array([rule for _, rule in found], np.float64).reshape(len(found), 6) + 0.0
        return Inputs(np.array([place for place, _ in found], np.int64), rules)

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
        own = features[(features >= first) & (features < first + vectors.shape[1])]
        blocks.append(take_columns(vectors, own - first, chosen))
        first += vectors.shape[1]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _rules_for(values: np.ndarray, spec: ColumnSpec, is_soft: bool, reach: float) -> Iterator[Rule]:
    is_missing = np.isnan(values)
    yield from _flag(IS_MISSING, int(is_missing.sum()), len(values))
    if spec.has_categories:
        # Unseen values get no input, since an update gives their code to a new category.
        counts = np.bincount(values[values < len(spec.categories)].astype(np.intp))
        for code in np.argsort(-counts, kind="stable")[: MAX_LEVELS if len(counts) > 2 else 1].tolist():
            yield from _flag(code, counts[code], len(values))
    if spec.kind != "category":
        yield from _number(np.sort(values[np.abs(values) < limits.MAX_MAGNITUDE]), is_soft, reach)


def _flag(test: int, count: int, n_rows: int) -> Iterator[Rule]:
    if min(count, n_rows - count) >= MIN_FLAGGED_ROWS:
        yield test, count / n_rows, 1, -1, 1, 0


def _number(ordered: np.ndarray, is_soft: bool, reach: float) -> Iterator[Rule]:
    """Yield the rule for a column's finite values in ascending order, unless they are all but constant."""
    if not len(ordered):
        return
    n_clipped = int(CLIPPED_SHARE * len(ordered)) + (len(ordered) >= MIN_CLIPPED_ROWS)
    low, high, mean, spread = clipped_moments(ordered, n_clipped)
    if not spread:
        return
    centre, width = mean, spread
    if is_soft:
        first, centre, third = ordered[np.array([1, 2, 3]) * len(ordered) // 4].tolist()
        width = third - first if third - first > 1e-6 * spread else (high - low) / 2
    bounds = reach * (low - centre) / width, reach * (high - centre) / width
    yield IS_NUMBER, centre, 1 / width, *bounds, SOFTNESS if is_soft else 0


def _age(times: np.ndarray) -> Iterator[Rule]:
    """Yield the rule for a forecast's time. Like a trend's age, it is 0 at the end, and goes on as long again."""
    if 1 / limits.MAX_MAGNITUDE < (span := np.ptp(times)) < limits.MAX_MAGNITUDE:
        yield IS_NUMBER, times.max(), TIME_SPAN / span, -TIME_SPAN, TIME_SPAN, 0
