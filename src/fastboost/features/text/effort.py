"""How thoroughly a text column's linear models are fitted: fully, or in one of the ways that a time budget allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fastboost._kernels.ingest.tokens import TermKind

VOCABULARY_ROWS = 50_000  # the size of the row sample that the vocabulary is built from
MIN_ROWS = 250  # that the models learn from, however short the time
SAMPLE_STEP = 0.7  # the ratio between the sizes of successive samples


@dataclass(frozen=True)
class TextEffort:
    """The settings that decide what text scores cost. They hold for a whole fit, so that all its folds score alike."""

    last_kind: TermKind = TermKind.CHARACTERS  # the terms are of the kinds up to this: words, pairs, character n-grams
    n_folds: int = 5  # for cross-fitting
    max_steps: int = 30  # of conjugate gradients
    max_rows: float = math.inf  # that the models learn from; every row is scored

    @property
    def vocabulary_rows(self) -> int:
        """The size of the row sample that the vocabulary is built from."""
        return int(min(self.max_rows, VOCABULARY_ROWS))


FULL_EFFORT = TextEffort()


def efforts_for(n_rows: int) -> Iterator[TextEffort]:
    """Yield ever cheaper efforts for a table of `n_rows`, from the full one. What matters least is given up first."""
    yield FULL_EFFORT
    yield TextEffort(max_steps=15)
    yield TextEffort(n_folds=3, max_steps=10)
    yield TextEffort(TermKind.PAIR, n_folds=3, max_steps=10)
    yield TextEffort(TermKind.WORD, n_folds=3, max_steps=10)
    yield (least := TextEffort(TermKind.WORD, n_folds=3, max_steps=6))
    while (n_rows := int(SAMPLE_STEP * n_rows)) >= MIN_ROWS:
        yield replace(least, max_rows=n_rows)
