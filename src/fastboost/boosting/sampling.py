"""Sampling: which rows a tree sees, and with what weight; and on a wide table, which features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fastboost._core.options import Sampling
from fastboost._core.random import key_for
from fastboost._core.rows import WeightedRows
from fastboost._kernels import sampling
from fastboost.model.forest import Tree

PROBE_ROWS = 4096  # GOSS and MVS estimate their thresholds from so many rows. An inexact one does not bias the sample.

PERIOD = 12  # The first of every so many rounds sees all features, so that one that was left out can come back.
N_OPEN_PERIODS = 2  # In so many periods at the start, every round sees all features.
DECAY = 0.5  # Past gains halve in each period. A longer memory fails where all features matter, and must take turns.
N_TURNS = 4  # A rare feature has few chances to gain, so each sparse one is also listed in one of so many periods.


class SamplingRule(TypedDict):
    """The chance that a row is kept, as the fields of the struct in `_kernels/round/loops.pxd`.

    A row's size is weight * sqrt((g_factor * gradient)^2 + (h_factor * Hessian)^2). The row is kept for certain if its
    size is above 1, and else with probability flat + slope * size. Its weight is divided by that probability, unless
    g_factor is 0.
    """

    g_factor: float
    h_factor: float
    flat: float
    slope: float


@dataclass(frozen=True, eq=False)
class GradientPair:
    """One output's gradients and Hessians, each (rows,), and the rows' weights. `hessians=None` means all ones."""

    gradients: np.ndarray
    hessians: np.ndarray | None
    rows: WeightedRows


def _goss(gradients: np.ndarray, rate: float) -> SamplingRule:
    """Gradient-based one-side sampling: half the sample is the largest gradients, and half is drawn from the rest."""
    sizes = np.sort(gradients)
    cutoff = sizes[min(int(len(sizes) * (1 - rate / 2)), len(sizes) - 1)] * (1 + 1e-12)
    large = np.count_nonzero(sizes > cutoff) / len(sizes)
    flat = max(rate - large, rate / 4) / (1 - large)
    return SamplingRule(g_factor=1 / max(cutoff, 1e-140), h_factor=0, flat=flat, slope=0)


def _mvs(gradients: np.ndarray, hessians: np.ndarray, rate: float) -> SamplingRule:
    """Minimal variance sampling: keep a row with probability p = min(1, sqrt(g^2 + (c h)^2) / mu).

    c is half of a typical leaf value, sum |g| / sum h, and mu is chosen so that p averages `rate`.
    """
    # The values are added one by one in sorted order, so that they round alike on any CPU and any number of workers.
    g_sum, h_sum = (np.cumsum(np.sort(each))[-1] for each in (gradients, hessians))
    if not (1e-140 < g_sum < 1e140 and h_sum > 1e-140):
        return SamplingRule(g_factor=1e-300, h_factor=0, flat=rate, slope=0)
    g_factor, h_factor = 1 / g_sum, 0.5 / h_sum
    sizes = np.sort(np.sqrt((g_factor * gradients) ** 2 + (h_factor * hessians) ** 2))
    # For each row, the expected sample size that remains if all larger rows are kept for certain.
    remaining = rate * len(sizes) - np.arange(len(sizes))[::-1]
    mu = max(np.min(np.cumsum(sizes)[remaining > 0] / remaining[remaining > 0]), 1e-6 / len(sizes))
    return SamplingRule(g_factor=g_factor / mu, h_factor=h_factor / mu, flat=0, slope=1)


def sampling_rule(method: Sampling, pair: GradientPair, rate: float, key: int) -> SamplingRule:
    """Return the rule by which `method` keeps about a fraction `rate` of the rows.

    Its thresholds come from the weighted |gradient| and Hessian of `PROBE_ROWS` rows, drawn by the random `key`.
    """
    if method == "uniform":
        return SamplingRule(g_factor=0, h_factor=0, flat=rate, slope=0)
    rows = pair.rows
    chosen = rows.sample(PROBE_ROWS, key_for(key, 0)).chosen
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    hessians = weights if pair.hessians is None else weights * pair.hessians[chosen]
    probe = rows.comm.join(np.stack([weights * np.abs(pair.gradients[chosen]), hessians], axis=1))
    return _goss(probe[:, 0], rate) if method == "goss" else _mvs(probe[:, 0], probe[:, 1], rate)


def draw_sample(method: Sampling, pair: GradientPair, rate: float, key: int) -> WeightedRows:
    """Draw about a fraction `rate` of the rows by `method`, from the random `key`.

    The draw is the one that the compiled round makes for a tree. The result has all of `pair.rows`, with the sample's
    weights: 0 for a row that is left out.
    """
    rows, rule, drawn = pair.rows, sampling_rule(method, pair, rate, key), np.empty(pair.rows.count)
    sampling.reweigh(
        pair.gradients, pair.hessians, rows.weights, rule, key_for(key, 1), rows.layout, drawn, rows.n_threads
    )
    return rows.subsampled(drawn, rescaled=method != "uniform")


class FeatureShortlist:
    """Limits most of a wide table's trees to the `n_kept` columns that have lately gained the most.

    `is_sparse` marks the columns that are mostly one value. The choice depends only on that and on the earlier trees,
    so it is the same on every worker, and after a restart.
    """

    def __init__(self, is_sparse: np.ndarray, n_kept: int, trees_per_round: int) -> None:
        self.n_kept, self.trees_per_period = n_kept, PERIOD * trees_per_round
        self._sparse, self._gains = np.flatnonzero(is_sparse), np.zeros(len(is_sparse))
        self._n_periods = 0  # `_gains` has counted the trees of so many periods.

    def choose(self, trees: Sequence[Tree], number: int) -> tuple[np.ndarray | None, int]:
        """Given all earlier `trees`, return round `number`'s mask of features, or None for all, and where that ends."""
        period, place = divmod(number, PERIOD)
        if period < N_OPEN_PERIODS:
            return None, N_OPEN_PERIODS * PERIOD
        if place == 0:
            return None, number + 1
        while self._n_periods < period:
            self._count(trees[self._n_periods * self.trees_per_period : (self._n_periods + 1) * self.trees_per_period])
        return self._kept(), (period + 1) * PERIOD

    def _kept(self) -> np.ndarray:
        is_kept = np.zeros(len(self._gains), bool)
        is_kept[np.argsort(-self._gains, kind="stable")[: self.n_kept]] = True
        is_kept[self._sparse[self._n_periods % N_TURNS :: N_TURNS]] = True
        return is_kept

    def _count(self, trees: Sequence[Tree]) -> None:
        """Add the gains of one period's trees to the running gains."""
        features, gains = (np.concatenate([tree.nodes[name] for tree in trees]) for name in ("feature", "gain"))
        is_split = features >= 0
        gained = np.bincount(features[is_split], gains[is_split], len(self._gains))
        if self._n_periods >= N_OPEN_PERIODS:  # A feature that was left out had only one round to show its worth.
            gained[~self._kept()] *= PERIOD
        self._gains = DECAY * self._gains + gained
        self._n_periods += 1
