"""Gradients and Hessians as integers.

Scales come from the sums of |g| and h, so no sum over any rows can overflow. In one *narrow* word g and h have 32 bits
each, and those sums are at most 2^30 plus half a unit a row. Where that leaves too many rows under one unit, each
gets a *wide* word, and the sums are at most 2^61.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastboost._core.sums import WeightedRows
from fastboost._kernels import fixed_point
from fastboost.tree.builder import GradientPair

NARROW_BITS, WIDE_BITS = 30, 61
MAX_NARROW_TERMS = 2**28
MAX_LOST_SHARE = 1 / 16


@dataclass(frozen=True, eq=False)
class QuantizedGradients:
    """One tree's gradients and Hessians, scaled and rounded to integers."""

    pair: GradientPair
    words: np.ndarray  # (rows, 1 to 3)
    totals: np.ndarray  # of g, h and the counts, over all workers
    g_scale: float
    h_scale: float
    wide: bool

    def leaf_sums(self, leaves: np.ndarray, n_nodes: int) -> tuple[np.ndarray, float, float]:
        """Return each leaf's (G, H) in wide words, and their scales."""
        pair, rows = self.pair, self.pair.rows
        finer = 1 if self.wide else 2.0 ** (WIDE_BITS - NARROW_BITS)
        scales = self.g_scale * finer, self.h_scale * finer
        sums = fixed_point.group_sums(
            pair.gradients, pair.hessians, rows.weights, *scales, rows.repeats, leaves, n_nodes, rows.n_threads
        )
        return rows.comm.sum(sums), *scales


class Quantizer:
    """Quantizes each tree's gradients in turn, into the same buffer."""

    def __init__(self, rows: WeightedRows, negligible: float, *, always_wide: bool) -> None:
        self.copies = rows.weights if rows.repeats else None
        self.negligible = negligible
        self.always_wide = always_wide or rows.terms > MAX_NARROW_TERMS
        self.buffer = np.empty(3 * rows.count, np.int64)  # what is never written takes no memory

    def quantize(self, pair: GradientPair, *, counted: bool) -> QuantizedGradients:
        """Round the pair into narrow words if they will do. If `counted`, one more word holds the number of rows."""
        rows = pair.rows
        masses = rows.mass(pair.gradients), rows.mass(pair.hessians)
        if not all(mass < 1e280 for mass in masses):
            raise FloatingPointError(
                "the loss's gradients are no longer finite: lower learning_rate, or check the loss and the offset"
            )
        quantized = self._quantize(pair, masses, self.always_wide, counted)
        if max(quantized.totals[3], quantized.totals[4]) > MAX_LOST_SHARE * rows.terms:
            return self._quantize(pair, masses, True, counted)
        return quantized

    def _quantize(
        self, pair: GradientPair, masses: tuple[float, float], wide: bool, counted: bool
    ) -> QuantizedGradients:
        # The gradients' scale follows the target's exactly. The Hessians' is a power of two, so that ones stay whole.
        rows, bits = pair.rows, WIDE_BITS if wide else NARROW_BITS
        g_scale = 2.0**bits / (masses[0] or 1)
        h_scale = math.ldexp(1, bits - math.frexp(masses[1] or 1)[1])
        n_words = 1 + wide + counted
        words = self.buffer[: n_words * rows.count].reshape(rows.count, n_words)
        totals = fixed_point.pack(
            pair.gradients,
            pair.hessians,
            rows.weights,
            self.copies,
            g_scale,
            h_scale,
            rows.repeats,
            self.negligible,
            wide,
            words,
            rows.n_threads,
        )
        return QuantizedGradients(pair, words, rows.comm.sum(totals), g_scale, h_scale, wide)
