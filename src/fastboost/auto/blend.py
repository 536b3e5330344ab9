"""Blending: weights for the shapes, and one forest for their weighted sum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastboost.data.targets import Target
from fastboost.metrics import Metric
from fastboost.model.forest import Forest


def choose_weights(
    scores: Sequence[np.ndarray], target: Target, metric: Metric, n_picks: int
) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, and the blend's metric. Each pick adds the candidate that helps most, perhaps again."""
    counts, total, value = np.zeros(len(scores)), np.zeros_like(scores[0]), np.nan
    for pick in range(1, n_picks + 1):
        values = [metric.score(target, (total + candidate) / pick) for candidate in scores]
        best = int(np.argmin([metric.badness(value) for value in values]))
        counts[best] += 1
        total, value = total + scores[best], values[best]
    return counts / n_picks, value


def blend(forests: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """The forest whose raw scores are the weighted sum of theirs."""
    trees, baseline = [], np.zeros_like(forests[0].baseline)
    for forest, weight in zip(forests, weights, strict=True):
        nodes = forest.nodes.copy()
        nodes["value"] *= weight
        nodes["gain"] *= weight
        trees += list(replace(forest, nodes=nodes))
        baseline = baseline + weight * forest.baseline
    return Forest.of(baseline, trees)
