"""The features that a fit trains on: its input columns, and then those that it derives."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastboost._core.caching import Once, cached_property
from fastboost._core.options import BoosterParams
from fastboost._core.random import Purpose, key_for
from fastboost._core.threads import map_jobs
from fastboost.boosting.training_data import TrainingData
from fastboost.data.bins import Binned, Ranked, prepare
from fastboost.data.matrix import Recoding, capped, column_of, is_sparse, recoded, side_by_side
from fastboost.data.target import Target
from fastboost.features.base import Deriver, FeatureLayout, Unlearned, with_derived
from fastboost.features.signal import TargetSignal, random_places, time_places
from fastboost.features.text.scores import TextEffort, TextScores
from fastboost.features.text.tfidf import texts_of
from fastboost.features.vectors import Coordinates
from fastboost.fit.clock import Deadline
from fastboost.model.record import TrainingRecord

MAX_SIGNAL_OUTPUTS = 10  # Derived features learn from this many outputs at most.
TIME_SAMPLE_ROWS = 10_000  # The quantiles of time are estimated from so many rows.
END_SHARE = 0.03  # Trees cannot tell apart the times of this share of the rows, the latest.

TEXT_SHARE = 0.6  # Text scores may take this share of the time that a budget leaves for training.
# For each character of a text, an effort takes about so many seconds on one thread: to read it, and to fit one score.
TEXT_SECONDS = {
    TextEffort(): (50e-9, 170e-9),
    TextEffort(3, 10): (50e-9, 50e-9),
    TextEffort(3, 10, True): (16e-9, 12e-9),
}
MIN_TEXT_ROWS = 250  # Text scores learn from so many rows, however short the time.


class TrainingFeatures:
    """A fit's data with its derived features.

    `derived` is what goes into the model, fitted on all rows. For training, `bin` cross-fits the features on each fold,
    so that no row's features have seen its own target or a held-out one.
    """

    def __init__(self, data: TrainingData, derivers: Sequence[Deriver]) -> None:
        self.data, self.derivers = data, derivers
        signal = Once(partial(target_signal, data, data.target, 0))
        self.derived = tuple(map_jobs(lambda deriver: deriver.fit(signal), derivers, data.n_job_threads))
        self.layout = FeatureLayout(data.schema, self.derived)
        self.constraints = data.constraints.extended([each.columns for each in self.derived for _ in each.parts])
        self.eval_sets = [
            (with_derived(each.encoded, self.derived, each.target.rows.n_job_threads), each.target)
            for each in data.eval_sets
        ]
        self._last: tuple[Target, int, Binned | Ranked] | None = None
        self._shared: Binned | Ranked | None = None if derivers or data.time_column is not None else data.binned

    @cached_property
    def record(self) -> TrainingRecord:
        """What a model's record says about its data and its derived features."""
        texts = [each for each in self.derived if isinstance(each, TextScores)]
        words = {self.data.schema.name(each.columns[0]): list(each.telling_words) for each in texts}
        return replace(self.data.record(), telling_words=words)

    def new_levels(self, training: Target) -> Recoding:
        """Return how `bin` recodes the categories that only rows held out from `training` have, to count as unseen.

        A column of many categories needs no help: no split lists a category without training rows, or an unseen one,
        so both go the same way. Among few categories, an unseen value is NaN or takes a stand-in's code.
        """
        data, rows, recoding = self.data, training.rows, dict[int, np.ndarray]()
        for index, column in data.special.items() if training is not data.target else ():
            if column.kind != "category" or column.has_unseen_code:
                continue
            codes = np.fmin(column_of(data.matrix, index), column.n_codes).astype(np.intp)
            counts = [np.bincount(each, minlength=column.n_codes + 1) for each in (codes, codes[rows.has_weight])]
            n_rows, n_trained = rows.comm.sum(np.array(counts))[:, :-1]
            if (is_new := (n_rows > 0) & (n_trained == 0)).any():
                recoding[index] = np.append(np.where(is_new, column.unseen_code, np.arange(column.n_codes)), np.nan)
        return recoding

    def bin(self, training: Target, params: BoosterParams) -> Binned | Ranked:
        """Return every row's input and derived features, binned or ranked as `params` asks. The result may be cached.

        Derived features learn only from the rows with a positive weight in `training`.
        """
        data = self.data
        # Under a time budget, a probe has just binned the first fold.
        if (last := self._last) and last[:2] == (training, params.random_state):
            return last[2]
        recoding = self.new_levels(training)
        if self._shared and not recoding:
            return self._shared
        signal = Once(partial(target_signal, data, training, params.random_state))
        # The last derivers, of text and of directions, take longest, and so start first.
        blocks = map_jobs(lambda deriver: deriver.cross_fit(signal), self.derivers[::-1], data.n_job_threads)[::-1]
        seen = matrix = side_by_side(recoded(data.matrix, recoding), blocks, data.n_job_threads)
        if (column := data.time_column) is not None and not is_sparse(matrix):
            # A forecast's last times are made equal, so that the leaf for the future spans many.
            seen = capped(matrix, column, training.rows.unweighted().quantile(data.column(column), 1 - END_SHARE))
        binned = replace(prepare(seen, data.schema.n_categories(), data.target.rows, params), matrix=matrix)
        if seen is matrix and not (recoding or signal.was_called):  # Then every fold has the same bins.
            self._shared = binned
        self._last = training, params.random_state, binned
        return binned


def target_signal(data: TrainingData, training: Target, seed: int) -> TargetSignal:
    """Return what derived features learn from: the gradients and Hessians of `training` at the baseline.

    For ranking, those of squared error stand in. Only `MAX_SIGNAL_OUTPUTS` outputs are kept: the commonest classes, or
    else the first outputs. The rows are ordered by time if there is one, and else at random by `seed`.
    """
    rows = training.rows
    if training.queries is None:
        gradients, hessians = data.loss.gradients_at_baseline(training, with_hessians=not data.is_first_order)
    else:  # Pairs have no gradients until the rows have an order.
        gradients, hessians = rows.mean(training.y[0]) - training.y, np.ones_like(training.y)
    chosen = np.arange(min(len(gradients), MAX_SIGNAL_OUTPUTS))
    if training.n_classes and len(gradients) > MAX_SIGNAL_OUTPUTS:
        chosen = np.sort(np.argsort(-data.loss.first_guess(data.target), kind="stable")[:MAX_SIGNAL_OUTPUTS])
    places = _stage_places(data, training, seed)
    return TargetSignal(gradients[chosen], hessians[chosen], rows, *places, is_timed=data.time is not None)


def _stage_places(data: TrainingData, training: Target, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two positions in [0, 1) for each row: where it reads ordered statistics, and where it adds its target.

    They follow the time if there is one, and are otherwise random and equal. A row never learns from its own group,
    from a copy of itself, or from a later time.
    """
    rows, key = training.rows, key_for(seed, Purpose.STATISTICS)
    if data.time is not None:
        known = np.sort(rows.sample(TIME_SAMPLE_ROWS, key).of(data.time))
        ends = data.time if data.groups is None else data.groups.greatest(data.time)[data.groups.of_row]
        return time_places(data.time, known), time_places(ends, known)
    if data.relatives:
        units = data.relatives.of_row
    elif training.queries:
        units = training.query_rows.layout.numbers[training.queries.of_row]
    else:
        units = rows.layout.numbers
    places = random_places(key, units)
    return places, places


def coordinate_derivers(data: TrainingData) -> list[Deriver]:
    """Return the derivers that spread out each column of vectors. They are how it is read, so every fit has them."""
    widths = data.vector_widths
    return [Unlearned(Coordinates((index,), np.arange(width)), data.encoded) for index, width in widths.items()]


def sample_signal(
    data: TrainingData, training: Target, size: int, seed: int
) -> tuple[np.ndarray, dict[int, int], np.ndarray]:
    """Return what screening learns from: `table_of` the usable columns, and the residuals, for a sample of `training`.

    The residuals are (outputs, rows), and all outputs have the same scale.
    """
    sample, signal = training.rows.sample(size, key_for(seed, Purpose.SCREEN)), target_signal(data, training, seed)
    return *data.table_of(sample, data.usable), sample.of(signal.residuals) / signal.total_abs_residual[:, None]


def choose_text_effort(data: TrainingData, columns: Sequence[int], n_fits: int, deadline: Deadline) -> TextEffort:
    """Return the greatest effort at which the scores of text `columns`, fitted `n_fits` times, leave time to train.

    A deadline for the solver would not do: scores that it cut short on one fold would have another scale than the rest.
    """
    clock, rows = deadline.clock, data.target.rows

    def choose() -> TextEffort:
        n_characters = sum(sum(map(len, texts_of(data.encoded.strings[index]))) for index in columns)
        n_scores = n_fits * min(data.loss.n_outputs(data.target), MAX_SIGNAL_OUTPUTS)
        allowed = TEXT_SHARE * deadline.remaining() / (rows.comm.max(n_characters / math.sqrt(rows.n_threads)) or 1)
        for effort, (reading, fitting) in TEXT_SECONDS.items():
            if (share := (allowed - reading) / (n_scores * fitting)) >= 1:
                return effort
        return effort._replace(max_rows=max(int(share * rows.n_global_rows), MIN_TEXT_ROWS))

    return clock.decide_once("text", choose) if columns and clock.budget is not None else TextEffort()
