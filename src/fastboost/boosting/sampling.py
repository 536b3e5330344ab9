"""Row sampling: which rows a tree sees, and with what weight."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fastboost._core.options import Sampling
from fastboost._core.random import key_for
from fastboost._core.rows import WeightedRows
from fastboost._kernels import sampling

PROBE_ROWS = 4096  # GOSS and MVS estimate their thresholds from so many rows. An inexact one does not bias the sample.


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


def _goss(pair: GradientPair, rate: float, key: int) -> SamplingRule:
    """Return the rule for gradient-based one-side sampling (GOSS) of about a fraction `rate` of the rows.

    Half the sample is the largest gradients, and half is drawn from the rest. The random `key` picks the rows from
    which the cutoff is estimated.
    """
    sizes = np.sort(_probe(pair, key)[0])
    cutoff = sizes[min(int(len(sizes) * (1 - rate / 2)), len(sizes) - 1)] * (1 + 1e-12)
    large = np.count_nonzero(sizes > cutoff) / len(sizes)
    flat = max(rate - large, rate / 4) / (1 - large)
    return SamplingRule(g_factor=1 / max(cutoff, 1e-140), h_factor=0, flat=flat, slope=0)


def _mvs(pair: GradientPair, rate: float, key: int) -> SamplingRule:
    """Minimal variance sampling: keep a row with probability p = min(1, sqrt(g^2 + (c h)^2) / mu).

    c is half of a typical leaf value, sum |g| / sum h, and mu is chosen so that p averages `rate`. The random `key`
    picks the rows from which both are estimated.
    """
    gradients, hessians = _probe(pair, key)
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


def _probe(pair: GradientPair, key: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted |gradient| and Hessian of up to `PROBE_ROWS` rows of positive weight, from all workers.

    The rows are a sample, drawn by the random `key`, from which a sampling rule's thresholds are estimated.
    """
    rows = pair.rows
    chosen = rows.sample(PROBE_ROWS, key_for(key, 0)).chosen
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    hessians = weights if pair.hessians is None else weights * pair.hessians[chosen]
    probe = rows.comm.join(np.stack([weights * np.abs(pair.gradients[chosen]), hessians], axis=1))
    return probe[:, 0], probe[:, 1]


def sampling_rule(method: Sampling, pair: GradientPair, rate: float, key: int) -> SamplingRule:
    """Return the rule by which `method` keeps about a fraction `rate` of the rows.

    The rule gives a row's chance of being kept from its gradient and Hessian. `key` is a random seed.
    """
    if method == "uniform":
        return SamplingRule(g_factor=0, h_factor=0, flat=rate, slope=0)
    return _goss(pair, rate, key) if method == "goss" else _mvs(pair, rate, key)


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
