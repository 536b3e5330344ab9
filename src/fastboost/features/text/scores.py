"""The features of a text column: its length, and for each output the score of a linear model on its tokens."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import TINY, WeightedRows
from fastboost._kernels.ingest import incidence
from fastboost._kernels.ingest.tokens import TokenKind, words_of
from fastboost._kernels.runtime.threads import check_interrupts
from fastboost.data.groups import Groups, hash_strings
from fastboost.data.matrix import EncodedRows, column_of
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, NextArray, expect
from fastboost.features.signal import TargetSignal
from fastboost.features.text.tfidf import TfidfMatrix, Vocabulary, code_points, kinds_of, texts_of

N_TOP_WORDS = 8
VOCABULARY_ROWS = 50_000  # The vocabulary is built from a sample of so many rows.
PENALTY = 0.5  # The ridge penalty, for rows of mean weight 1 and TF-IDF vectors of unit norm.
PATIENCE = 3  # The solver stops after this many steps in which the out-of-fold error does not improve.

# Each is a (train, predict) pair of row masks, from `TargetSignal.cross_folds`.
Folds = Sequence[tuple[np.ndarray, np.ndarray]]


class TextEffort(NamedTuple):
    """How thoroughly text scores are fitted. One effort holds for a whole fit, so that all its folds score alike."""

    n_folds: int = 5  # The training rows are scored by cross-fitting on so many folds.
    max_steps: int = 30  # Conjugate gradients take at most so many steps.
    words_only: bool = False  # Words and their pairs are read, and no character n-grams.
    max_rows: int = sys.maxsize  # The models learn from a sample of so many rows, and score all.


@dataclass(frozen=True, eq=False)
class TextScores(Derived):
    """A text's length, and for each output the sum of its `vocabulary`'s TF-IDF values times `coefficients`."""

    kind: ClassVar[str] = "text"
    columns: tuple[int, ...]
    parts: tuple[str, ...]  # The first is "length", unless that was dropped. The others name the scores.
    vocabulary: Vocabulary
    coefficients: np.ndarray  # float32, (tokens, scores)
    telling_words: tuple[str, ...] = ()  # The words with the largest coefficients, which `describe()` shows.

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return each text's length and linear-model scores, as (features, rows) of float32. Missing counts as ""."""
        column = rows.strings[self.columns[0]]
        texts = texts_of(column)
        blocks = [np.array([list(map(len, texts))])] if self.parts[0] == "length" else []
        if self.coefficients.shape[1]:
            found = self.vocabulary.find(texts, n_threads)
            blocks.append((found.text_scales * found.sum_by_text(self._weighted)).T)
        return np.vstack(blocks).astype(np.float32)[:, column.codes]

    def only(self, kept: np.ndarray) -> Self:
        scores = kept[len(kept) - self.coefficients.shape[1] :]
        return replace(super().only(kept), coefficients=self.coefficients[:, scores])

    def arrays(self) -> list[np.ndarray]:
        return [self.vocabulary.tokens, self.vocabulary.weights, self.coefficients.ravel()]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        tokens, weights, coefficients = next_array("u8"), next_array("f4"), next_array("f4")
        expect([schema[index].reading for index in columns] == ["text"], "text scores are not of a text column")
        is_sorted = np.all(tokens[1:] > tokens[:-1])
        expect(len(tokens) == len(weights) <= limits.MAX_TOKENS and is_sorted, "a vocabulary is wrong")
        expect(np.isfinite(weights).all() and np.isfinite(coefficients).all(), "a text's weights are not finite")
        n_scores = len(parts) - (parts[0] == "length")
        return cls(columns, parts, Vocabulary(tokens, weights), coefficients.reshape(len(tokens), n_scores))

    @cached_property
    def _weighted(self) -> np.ndarray:
        return np.ascontiguousarray(self.vocabulary.weights.astype(np.float64)[:, None] * self.coefficients)


class TextDeriver:
    """Fits `TextScores` to the text column `index`, as thoroughly as `effort` says.

    The vocabulary comes from the rows in the mask `is_original`, and not from their copies: it would otherwise know
    more of the words of an oversampled class, and so give that class away. A text that is no category
    counts once, since its rows may be copies too, and so the vocabulary has no token that is one row's alone.

    Several threads may call `fit` and `cross_fit` at once, with different signals.
    """

    def __init__(
        self,
        encoded: EncodedRows,
        index: int,
        schema: Schema,
        rows: WeightedRows,
        is_original: np.ndarray,
        effort: TextEffort,
    ) -> None:
        self.index, self.effort, self.texts = index, effort, texts_of(encoded.strings[index])
        self.codes = encoded.strings[index].codes % len(self.texts)
        self.weighted, self.rows = rows, WeightedRows.of(rows.layout, None, rows.n_threads)
        chosen = rows.sample(min(effort.max_rows, VOCABULARY_ROWS), key_for(0, Purpose.VOCABULARY)).chosen
        chosen = chosen[is_original[chosen]]
        is_pooled = column_of(encoded.matrix, index)[chosen] == len(schema[index].categories)
        numbers, hashes = rows.layout.numbers[chosen], hash_strings(encoded.strings[index], index)[0][chosen]
        texts = Groups.of_keys(hashes.view(np.int64), rows.layout.take(chosen))
        chosen = chosen[~is_pooled | (numbers == texts.least(numbers.astype(np.float64))[texts.of_row])]
        sample = [self.texts[code] for code in self.codes[chosen].tolist()]
        self.vocabulary = Vocabulary.of(sample, rows.comm, rows.n_threads, words_only=effort.words_only)
        self.matrix = self.vocabulary.find(self.texts, rows.n_threads)
        self.solved: dict[WeightedRows, tuple[np.ndarray, np.ndarray]] = {}

    def fit(self, signal: Callable[[], TargetSignal]) -> TextScores:
        coefficients = self._solve(signal())[1].astype(np.float32)
        n_scores = coefficients.shape[1]
        names = ["score"] if n_scores == 1 else [f"score {output}" for output in range(n_scores)]
        words = self._top_words(coefficients)
        return TextScores((self.index,), ("length", *names), self.vocabulary, coefficients, words)

    def cross_fit(self, signal: Callable[[], TargetSignal]) -> np.ndarray:
        """Return (1 + outputs, rows): each training row's text length and its out-of-fold scores."""
        lengths = np.array(list(map(len, self.texts)))[self.codes]
        return np.vstack([lengths, self._solve(signal())[0]]).astype(np.float32)

    def _solve(self, signal: TargetSignal) -> tuple[np.ndarray, np.ndarray]:
        """Return the out-of-fold scores, (outputs, rows), and the coefficients fitted on all rows, (tokens, outputs).

        The result is cached per set of training rows, so that the members of a refit reuse the final model's solution.
        """
        if signal.rows not in self.solved:
            is_sampled = self.effort.max_rows < self.rows.n_global_rows
            solve = self._solve_on_sample if is_sampled else self._solve_on_all
            self.solved[signal.rows] = solve(signal, signal.cross_folds(self.effort.n_folds))
        return self.solved[signal.rows]

    def _solve_on_all(self, signal: TargetSignal, folds: Folds) -> tuple[np.ndarray, np.ndarray]:
        scores, coefficients = [], []
        for goal in _goals(signal):
            predicted, by_fold = fit_ridge(self.matrix, self.codes, *goal, folds, self.rows, self.effort.max_steps)
            scores.append(predicted)
            coefficients.append(by_fold[:, -1].copy())  # A view would keep the other folds in memory.
        return np.array(scores), np.column_stack(coefficients)

    def _solve_on_sample(self, signal: TargetSignal, folds: Folds) -> tuple[np.ndarray, np.ndarray]:
        """Fit each fold's model to a sample of its training rows, and then score all the rows that the fold predicts.

        A row outside the sample is scored by its own fold too, which has seen neither its group nor a later time.
        """
        chosen = self.weighted.sample(self.effort.max_rows, key_for(0, Purpose.VOCABULARY)).chosen
        rows, (matrix, codes) = self.rows.take(chosen), self.matrix.take(self.codes[chosen])
        sampled_folds = [(trained[chosen], predicted[chosen]) for trained, predicted in folds]
        by_output = [
            fit_ridge(matrix, codes, residuals[chosen], hessians[chosen], sampled_folds, rows, self.effort.max_steps)[1]
            for residuals, hessians in _goals(signal)
        ]
        coefficients = np.stack(by_output, axis=2)  # (tokens, folds, outputs)
        scores = np.full((len(by_output), self.rows.count), np.nan)
        for fold, (_, predicted) in enumerate(folds):
            matrix, codes = self.matrix.take(self.codes[predicted])
            scores[:, predicted] = matrix.times(coefficients[:, fold])[codes].T
        return scores, coefficients[:, -1].copy()

    def _top_words(self, coefficients: np.ndarray) -> tuple[str, ...]:
        """Return the words with the largest absolute coefficients."""
        tokens = self.vocabulary.tokens
        words = np.flatnonzero(kinds_of(tokens) == TokenKind.WORD)
        sizes = np.abs(coefficients[words]).max(axis=1, initial=0)
        best = words[np.argsort(-sizes, kind="stable")[:N_TOP_WORDS]]
        spellings: dict[int, str] = {}
        for place in best.tolist():  # A token is a hash, so its spelling comes from a local text that has it.
            if len(entries := np.flatnonzero(self.matrix.places == place)):
                text = self.texts[int(self.matrix.starts.searchsorted(entries[0], "right")) - 1]
                spellings |= dict(words_of(code_points(text)))
        everyone = {token: word for own in self.rows.comm.gather(spellings) for token, word in own.items()}
        return tuple(everyone[token] for token in tokens[best].tolist() if token in everyone)


def _goals(signal: TargetSignal) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each output's residuals and Hessians, both scaled to a mean magnitude of 1 over the training rows."""
    for output, (residuals, hessians) in enumerate(zip(signal.residuals, signal.hessians, strict=True)):
        yield (
            residuals * (signal.n_rows / signal.total_abs_residual[output]),
            hessians * (signal.n_rows / signal.total_hessian[output]),
        )


def fit_ridge(
    texts: TfidfMatrix,
    codes: np.ndarray,
    residuals: np.ndarray,
    hessians: np.ndarray,
    folds: Folds,
    rows: WeightedRows,
    max_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Regress each row's residual / Hessian on its TF-IDF vector, weighted by the Hessians, by conjugate gradients.

    `texts` holds the distinct texts, and `codes` each row's index among them. Return the rows' out-of-fold predictions
    (NaN where no fold predicts a row), and the coefficients, (tokens, folds). Both come from the step, of up to
    `max_steps`, with the lowest out-of-fold error: this early stopping adds as much shrinkage as the noise calls for.
    Sums over rows are in fixed point and sums over tokens have a fixed order, so all workers get the same bits.
    """
    is_trained = np.column_stack([trained for trained, _ in folds])
    fold_of_row = np.select([predicted for _, predicted in folds], range(len(folds)), -1)
    scales = texts.text_scales[codes]

    def by_token(values: np.ndarray) -> np.ndarray:
        """Return Xᵀ @ `values` as (tokens, folds), each fold summed over its training rows on all workers."""
        values = values * is_trained * scales
        unit = 2.0**52 / rows.n_global_rows / max(rows.comm.max(np.abs(values).max(initial=0)), TINY)
        by_text = [np.bincount(codes, each, len(texts.text_scales)) for each in np.rint(values * unit).T]
        sums = texts.sum_by_token(np.column_stack(by_text).astype(np.float64, copy=False))
        return rows.comm.sum(sums) * (texts.idf / unit)

    remainder = by_token(residuals[:, None])
    direction, squared_norm, coefficients = remainder, _dot(remainder, remainder), np.zeros_like(remainder)
    predictions = np.zeros(len(codes))
    best, least_error, n_idle = (predictions, coefficients), math.inf, 0
    for _ in range(max_steps):
        check_interrupts()
        moves = texts.times(direction)[codes]
        hessian_product = by_token(hessians[:, None] * moves) + PENALTY * direction
        steps = squared_norm / np.maximum(_dot(direction, hessian_product), TINY)
        coefficients, remainder = coefficients + steps * direction, remainder - steps * hessian_product
        predictions = predictions + np.append(steps, 0)[fold_of_row] * moves[np.arange(len(codes)), fold_of_row]
        previous_squared_norm, squared_norm = squared_norm, _dot(remainder, remainder)
        direction = remainder + squared_norm / np.maximum(previous_squared_norm, TINY) * direction
        error = rows.total(predictions * (hessians * predictions - 2 * residuals))
        n_idle = 0 if error < least_error - 1e-3 * abs(error) else n_idle + 1
        if error < least_error:
            best, least_error = (predictions, coefficients), error
        if n_idle == PATIENCE:
            break
    return np.where(fold_of_row < 0, np.nan, best[0]), best[1]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of columns of two (tokens, folds) arrays, summed in a fixed order."""
    everything = np.arange(len(first), dtype=np.int32)
    return incidence.sum_by_row(everything, np.array([0]), np.array([len(first)]), first * second)[0]
