"""Estimates of the time that text scores take, from which a time budget chooses their `TextEffort`.

Times are those of a reference machine, on which `run_benchmark` takes `BENCHMARK_SECONDS`.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastboost._core import limits
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._kernels.ingest.tokens import TermKind
from fastboost.data.read.columns import LabelColumn
from fastboost.features.text.effort import TextEffort
from fastboost.features.text.tfidf import kinds_of, text_of, tokenise

BENCHMARK_SECONDS = 4.5e-4
SAMPLE_ROWS = 200  # that are tokenised to measure a column
VOCABULARY_GROWTH = 0.4  # the number of distinct terms grows as this power of the number of texts (Heaps' law)

# Seconds of tokenising, with the counting or the look-up of the terms:
PER_CHARACTER = 8e-9
PER_TERM = 28e-9
# Seconds of one step of conjugate gradients, for one output:
PER_STEP = 1.5e-4
# and besides, for each of its cross-fitting folds:
PER_ENTRY = 1.3e-9  # of the term matrix
PER_ROW = 40e-9
PER_VOCABULARY_TERM = 25e-9


def run_benchmark() -> None:
    """Do a fixed amount of work, whose duration tells how fast this machine is."""
    next(tokenise(["A short sentence, with words of several different lengths. " * 4] * 100, TermKind.CHARACTERS))


@dataclass(frozen=True)
class TextSize:
    """How much text a column has, as estimated from a sample of its rows. It is the same on all workers."""

    n_global_rows: int
    n_rows: float  # on the worker that has most
    n_texts: float  # distinct ones, likewise
    n_characters: float  # of the mean text
    n_terms: np.ndarray  # of the mean text, by the last `TermKind` that counts
    n_distinct_terms: np.ndarray  # in the whole sample, likewise
    n_workers: int
    n_threads: int  # on the worker that has fewest

    @classmethod
    def of(cls, column: LabelColumn, rows: WeightedRows) -> "TextSize":
        """Measure `column`, which has a text for each of `rows`. All workers must call this."""
        comm, chosen = rows.comm, rows.layout.spread_sample(key_for(0, Purpose.VOCABULARY), SAMPLE_ROWS)
        own = [text_of(column.values[code]) if code >= 0 else "" for code in column.codes[chosen].tolist()]
        texts = [text for each in comm.gather(own) for text in each]
        terms = np.concatenate([terms for terms, _ in tokenise(texts, TermKind.CHARACTERS)])
        return cls(
            n_global_rows=rows.n_global_rows,
            n_rows=comm.max(rows.count),
            n_texts=comm.max(len(column.values)),
            n_characters=sum(map(len, texts)) / len(texts),
            n_terms=_count_up_to_kind(terms) / len(texts),
            n_distinct_terms=_count_up_to_kind(np.unique(terms)),
            n_workers=comm.size,
            n_threads=min(comm.gather(rows.n_threads)),
        )

    def seconds(self, effort: TextEffort, n_outputs: int, n_fits: float, n_new_rows: int) -> float:
        """Return how long it takes to fit `n_outputs` models `n_fits` times, and to score `n_new_rows` more rows.

        The solver is taken to need all its steps, which it often does not.
        """
        n_terms, speedup = self.n_terms[effort.last_kind], math.sqrt(self.n_threads)  # memory limits the kernels
        per_text = PER_CHARACTER * self.n_characters + PER_TERM * n_terms
        tokenising = per_text * (self._own_share(effort.vocabulary_rows) + self.n_texts + n_new_rows)

        def product(n_rows: float) -> float:
            return PER_ENTRY * n_terms * min(n_rows, self.n_texts) / speedup + PER_ROW * n_rows

        exchanges = PER_VOCABULARY_TERM * self._vocabulary_size(effort) * math.sqrt(self.n_workers)
        step = PER_STEP + (effort.n_folds + 1) * (product(self._own_share(effort.max_rows)) + exchanges)
        scoring = 2 * product(self.n_rows)
        return tokenising + n_fits * n_outputs * ((effort.max_steps + 0.5) * step + scoring)

    def _own_share(self, n_sampled: float) -> float:
        """Return how many rows the busiest worker has of a sample of `n_sampled` rows of the whole table."""
        return self.n_rows * min(n_sampled / self.n_global_rows, 1)

    def _vocabulary_size(self, effort: TextEffort) -> float:
        n_texts = min(effort.vocabulary_rows, self.n_texts * self.n_workers)
        growth = max(n_texts / SAMPLE_ROWS, 1) ** VOCABULARY_GROWTH
        return min(self.n_distinct_terms[effort.last_kind] * growth, limits.MAX_TERMS)


def _count_up_to_kind(terms: np.ndarray) -> np.ndarray:
    """Return an array that has, at each `TermKind`, the number of `terms` of that kind or an earlier one."""
    return np.bincount(kinds_of(terms), minlength=max(TermKind) + 1).cumsum()
