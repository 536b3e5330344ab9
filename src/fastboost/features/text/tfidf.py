"""Texts as TF-IDF vectors of hashed tokens: words, word bigrams and character n-grams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import PickledByFields, cached_property
from fastboost._core.rows import Communicator
from fastboost._kernels import gradients
from fastboost._kernels.ingest import incidence
from fastboost._kernels.ingest.tokens import TokenIndex, TokenKind
from fastboost._kernels.ingest.tokens import tokenise as tokenise_chunk
from fastboost.data.read.columns import LabelColumn

CHARACTER_WEIGHT = 0.5  # A character n-gram weighs less than a word, since each word has many.
CHUNK_TEXTS = 2000  # This many texts are tokenised at a time.


def texts_of(column: LabelColumn) -> list[str]:
    """Return a column's distinct values as truncated strings, followed by "" for the missing code -1."""
    return ["" if label is None else str(label)[: limits.MAX_TEXT_LENGTH] for label in (*column.values, None)]


def code_points(text: str) -> np.ndarray:
    """Return the Unicode code points of `text` as uint32, which is the tokeniser's input."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint32)


def kinds_of(tokens: np.ndarray) -> np.ndarray:
    """Return the `TokenKind` of each of the hashed `tokens`, as integers."""
    return (tokens & np.uint64(3)).astype(np.int8)


def tokenise(
    texts: Sequence[str], n_threads: int = 1, *, words_only: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each chunk of `texts`, their distinct tokens, and where each text's start."""
    for first in range(0, len(texts), CHUNK_TEXTS):
        chunk = texts[first : first + CHUNK_TEXTS]
        starts = np.cumsum([0, *map(len, chunk)], dtype=np.int64)
        yield tokenise_chunk(code_points("".join(chunk)), starts, words_only, n_threads)


@dataclass(frozen=True, eq=False)
class TfidfMatrix:
    """The TF-IDF matrix of some texts, stored as the sparse pattern of which tokens each text contains.

    A text's vector has the IDF weight of each of its tokens, and is scaled to unit L2 norm. Text i has the vocabulary
    indices `places[starts[i]:ends[i]]`.
    """

    places: np.ndarray  # int32
    starts: np.ndarray  # int64, (texts,)
    ends: np.ndarray  # int64, (texts,)
    idf: np.ndarray  # (tokens, 1)
    n_threads: int = 1

    @cached_property
    def text_scales(self) -> np.ndarray:
        """(texts, 1): 1 / the L2 norm of each text's unscaled vector, or 0 if the text has no known token."""
        squares = self.sum_by_text(self.idf**2)
        return np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Multiply the TF-IDF matrix by `coefficients`, (tokens, k), and return (texts, k)."""
        return self.text_scales * self.sum_by_text(np.multiply(self.idf, coefficients, order="C"))

    def sum_by_text(self, values: np.ndarray) -> np.ndarray:
        """Return (texts, k): for each text, the sum of `values`, (tokens, k), over its tokens."""
        return incidence.sum_by_row(self.places, self.starts, self.ends, values, self.n_threads)

    def sum_by_token(self, values: np.ndarray) -> np.ndarray:
        """Return (tokens, k): for each token, the sum of the whole numbers `values`, (texts, k), over its texts."""
        n_tokens = len(self.idf)
        return incidence.sum_by_column(self.places, self.starts, self.ends, values, n_tokens, self.n_threads)

    def take(self, codes: np.ndarray) -> tuple["TfidfMatrix", np.ndarray]:
        """Return the matrix of the distinct texts among the indices `codes`, and the index of each code in it."""
        distinct, new_codes = np.unique(codes, return_inverse=True)
        return replace(self, starts=self.starts[distinct], ends=self.ends[distinct]), new_codes


@dataclass(frozen=True, eq=False)
class Vocabulary(PickledByFields):
    """The words and character n-grams that a model knows: sorted hashes in `tokens`, and their IDF `weights`."""

    tokens: np.ndarray  # uint64, ascending
    weights: np.ndarray  # The IDF as float32, times `CHARACTER_WEIGHT` for a character n-gram.

    @classmethod
    def of(cls, texts: Sequence[str], comm: Communicator, n_threads: int = 1, *, words_only: bool = False) -> Self:
        """Build it from the most frequent tokens that occur in at least two of all workers' `texts`."""
        chunks = (tokens for tokens, _ in tokenise(texts, n_threads, words_only=words_only))
        tokens, counts = np.unique(np.concatenate([np.empty(0, np.uint64), *chunks]), return_counts=True)
        if comm.size > 1:
            tokens, places = np.unique(comm.join(tokens), return_inverse=True)
            counts = np.bincount(places, comm.join(counts), len(tokens)).astype(np.int64)
        repeated = np.flatnonzero(counts > 1)
        kept = np.sort(repeated[np.argsort(-counts[repeated], kind="stable")[: limits.MAX_TOKENS]])
        weights = 1 + gradients.logs((1.0 + sum(comm.gather(len(texts)))) / (1 + counts[kept]))
        is_characters = kinds_of(tokens[kept]) == TokenKind.CHARACTERS
        return cls(tokens[kept], (weights * np.where(is_characters, CHARACTER_WEIGHT, 1)).astype(np.float32))

    @cached_property
    def _index(self) -> TokenIndex:
        return TokenIndex(self.tokens)

    @cached_property
    def _idf(self) -> np.ndarray:
        return self.weights.astype(np.float64)[:, None]

    @cached_property
    def _has_only_words(self) -> bool:
        """Whether texts need not be searched for character n-grams, which take most of the time."""
        return bool(np.all(kinds_of(self.tokens) != TokenKind.CHARACTERS))

    def find(self, texts: Sequence[str], n_threads: int = 1) -> TfidfMatrix:
        """Return the TF-IDF matrix of `texts`. A token counts once in a text, and only if it is in the vocabulary."""
        chunks = tokenise(texts, n_threads, words_only=self._has_only_words)
        places, bounds = zip(*(self._index.find(*chunk, n_threads) for chunk in chunks), strict=True)
        starts = np.cumsum(np.concatenate([[0], *map(np.diff, bounds)]), dtype=np.int64)
        return TfidfMatrix(np.concatenate(places), starts[:-1], starts[1:], self._idf, n_threads)
