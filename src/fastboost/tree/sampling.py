"""Row sampling: which rows a tree sees, and with what weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastboost._core.random import key_for
from fastboost._core.sums import WeightedRows
from fastboost._kernels import sampling

PROBE_ROWS = 4096  # the thresholds are estimated from these; whatever they come to, the sample is unbiased

Chances = dict[str, float]  # as in `sampling.pyx`


@dataclass(frozen=True, eq=False)
class GradientPair:
    """One output's derivatives, and the weighted rows that a tree is to see. Hessians of None are ones."""

    gradients: np.ndarray
    hessians: np.ndarray | None
    rows: WeightedRows


def _uniform(pair: GradientPair, rate: float, key: int) -> Chances:
    return {"g_factor": 0, "h_factor": 0, "flat": rate, "slope": 0}


def _goss(pair: GradientPair, rate: float, key: int) -> Chances:
    # Half of the sample is the rows with the largest gradients, and half is drawn evenly from the others.
    sizes = np.sort(_probe(pair, key)[0])
    cutoff = sizes[min(int(len(sizes) * (1 - rate / 2)), len(sizes) - 1)] * (1 + 1e-12)
    large = np.count_nonzero(sizes > cutoff) / len(sizes)
    return {
        "g_factor": 1 / max(cutoff, 1e-140),
        "h_factor": 0,
        "flat": max(rate - large, rate / 4) / (1 - large),
        "slope": 0,
    }


def _mvs(pair: GradientPair, rate: float, key: int) -> Chances:
    # A row is kept with p = min(1, sqrt(g^2 + (c h)^2) / mu), where c is a typical step and mu makes p average `rate`.
    gradients, hessians = _probe(pair, key)
    unit, curve = (np.cumsum(np.sort(each))[-1] for each in (gradients, hessians))  # in order, so that all round alike
    if not (1e-140 < unit < 1e140 and curve > 1e-140):
        return {"g_factor": 1e-300, "h_factor": 0, "flat": rate, "slope": 0}
    g_factor, h_factor = 1 / unit, 0.5 / curve
    sizes = np.sort(np.sqrt((g_factor * gradients) ** 2 + (h_factor * hessians) ** 2))
    room = rate * len(sizes) - np.arange(len(sizes))[::-1]  # what is left to share once the larger rows are certain
    mu = max(np.min(np.cumsum(sizes)[room > 0] / room[room > 0]), 1e-6 / len(sizes))
    return {"g_factor": g_factor / mu, "h_factor": h_factor / mu, "flat": 0, "slope": 1}


def _probe(pair: GradientPair, key: int) -> tuple[np.ndarray, np.ndarray]:
    # The weighted |g| and h of a few rows of positive weight.
    rows = pair.rows
    chosen = rows.layout.spread_sample(key_for(key, 0), PROBE_ROWS)
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    hessians = weights if pair.hessians is None else weights * pair.hessians[chosen]
    probe = rows.comm.join(np.stack([weights * np.abs(pair.gradients[chosen]), hessians], axis=1)[weights > 0])
    return (probe[:, 0], probe[:, 1]) if len(probe) else (np.zeros(1), np.zeros(1))


_METHODS: dict[str, Callable[[GradientPair, float, int], Chances]] = {"uniform": _uniform, "goss": _goss, "mvs": _mvs}


def sampling_rule(method: str, pair: GradientPair, rate: float, key: int) -> Chances:
    """Return the chances that keep a share `rate` of the rows."""
    return _METHODS[method](pair, rate, key)


def draw_sample(method: str, pair: GradientPair, rate: float, key: int) -> WeightedRows:
    """Return the rows with the weights of a sample, as the compiled round draws one for a tree."""
    rows, rule, drawn = pair.rows, sampling_rule(method, pair, rate, key), np.empty(pair.rows.count)
    for part, first in zip(rows.layout.slices, rows.layout.firsts.tolist(), strict=True):
        hessians, weights = (None if each is None else each[part] for each in (pair.hessians, rows.weights))
        sampling.reweigh(
            pair.gradients[part], hessians, weights, rule, key_for(key, 1), first, drawn[part], rows.n_threads
        )
    return rows.sampled(drawn, rescaled=method != "uniform")
