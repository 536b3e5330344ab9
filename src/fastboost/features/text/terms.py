"""Texts as TF-IDF vectors of hashed terms: words, word bigrams and character n-grams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastboost._core import limits
from fastboost._core.comm import Communicator
from fastboost._kernels import gradients
from fastboost._kernels.ingest import incidence, tokens
from fastboost.data.read.columns import LabelColumn

VOCABULARY_ROWS = 50_000  # the size of the row sample that the vocabulary is built from
CHARACTER_WEIGHT = 0.5  # the weight of a character n-gram relative to a word, since each word has many n-grams
CHUNK_TEXTS = 2000  # the number of texts tokenised at a time


def texts_of(column: LabelColumn) -> list[str]:
    """Return a column's distinct values as truncated strings, followed by "" for the missing code -1."""
    return [*("" if label is None else str(label)[: limits.MAX_TEXT_LENGTH] for label in column.values), ""]


def code_points(text: str) -> np.ndarray:
    """Return the Unicode code points of `text` as uint32, which is the tokeniser's input."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint32)


def _tokenise(texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(texts), CHUNK_TEXTS):
        chunk = texts[first : first + CHUNK_TEXTS]
        yield tokens.tokenise(code_points("".join(chunk)), np.cumsum([0, *map(len, chunk)], dtype=np.int64))


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """The TF-IDF matrix of some texts, stored as the CSR pattern of which terms each text contains.

    A text's vector has the IDF weight of each of its terms, and is scaled to unit L2 norm.

    Text i has the vocabulary indices `places[starts[i]:starts[i + 1]]`, and `term_weights` is the IDF weights.
    """

    places: np.ndarray  # int32: the vocabulary indices of each text's terms, concatenated
    starts: np.ndarray  # int64, (texts + 1,): text i has the terms places[starts[i]:starts[i + 1]]
    term_weights: np.ndarray  # (terms, 1): the IDF weights

    @cached_property
    def text_scales(self) -> np.ndarray:
        """(texts, 1): 1 / the L2 norm of each text's unscaled vector, or 0 if the text has no known term."""
        squares = incidence.sum_by_row(self.places, self.starts, self.term_weights**2)
        return np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Multiply the TF-IDF matrix by `coefficients`, (terms, k), and return (texts, k)."""
        return self.text_scales * incidence.sum_by_row(self.places, self.starts, self.term_weights * coefficients)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words and character n-grams that a model knows: sorted hashes in `terms`, and their IDF `weights`."""

    terms: np.ndarray  # uint64, ascending: the terms' hashes
    weights: np.ndarray  # float32: the IDF, times `CHARACTER_WEIGHT` for a character n-gram

    @classmethod
    def of(cls, texts: Sequence[str], comm: Communicator) -> "Vocabulary":
        """Build the vocabulary from the most frequent terms that occur in at least two of all workers' `texts`."""
        own = np.unique(
            np.concatenate([np.empty(0, np.uint64), *(terms for terms, _ in _tokenise(texts))]), return_counts=True
        )
        terms, counts = own
        if comm.size > 1:
            terms, places = np.unique(comm.join(own[0]), return_inverse=True)
            counts = np.bincount(places, comm.join(own[1]), len(terms)).astype(np.int64)
        repeated = np.flatnonzero(counts > 1)
        kept = np.sort(repeated[np.argsort(-counts[repeated], kind="stable")[: limits.MAX_TERMS]])
        weights = 1 + gradients.logs((1.0 + sum(comm.gather(len(texts)))) / (1 + counts[kept]))
        is_characters = terms[kept] & np.uint64(3) == int(tokens.TermKind.CHARACTERS)
        return cls(terms[kept], (weights * np.where(is_characters, CHARACTER_WEIGHT, 1)).astype(np.float32))

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return Vocabulary, (
            self.terms,
            self.weights,
        )  # workers pickle models, and the compiled `_index` cannot be pickled

    @cached_property
    def _index(self) -> tokens.TermIndex:
        return tokens.TermIndex(self.terms)

    @cached_property
    def _term_weights(self) -> np.ndarray:
        return self.weights.astype(np.float64)[:, None]

    def find(self, texts: Sequence[str]) -> TermMatrix:
        """Tokenise `texts` and return their TF-IDF matrix, in which a term counts once per text, even if it recurs.

        Terms outside the vocabulary are ignored.
        """
        places, bounds = zip(*(self._index.find(*pair) for pair in _tokenise(texts)), strict=True)
        starts = np.cumsum(np.concatenate([[0], *map(np.diff, bounds)]), dtype=np.int64)
        return TermMatrix(np.concatenate(places), starts, self._term_weights)
