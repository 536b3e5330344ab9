"""Choosing rows to hold out: by class in proportion, and by whole queries."""

import numpy as np

from fastboost._kernels import sampling
from fastboost._random import Purpose, key_for
from fastboost.data.targets import Target


def positions(target: Target, seed: int) -> np.ndarray:
    """A random place in [0, 1) for each row, so that any range of places is a fair sample. NaN is never held out."""
    key = key_for(seed, Purpose.HOLDOUT)
    if target.queries is not None:
        units = target.query_rows
        strata = np.zeros(units.count, np.int32)
    else:
        units = target.rows
        strata = target.y[0].astype(np.int32) if target.n_classes else np.zeros(units.count, np.int32)
    n_strata = max(target.n_classes, 1)
    strata = strata if units.weights is None else np.where(units.weights > 0, strata, n_strata)

    # A unit's number within its stratum, over all workers.
    spans = units.spans.slices()
    counts = [np.bincount(strata[span], minlength=n_strata + 1) for span in spans]
    earlier, totals = units.spans.before(counts)
    numbers, sizes = np.empty(units.count, np.int64), totals[strata]
    for span, own, before in zip(spans, counts, earlier, strict=True):
        numbers[span][np.argsort(strata[span], kind="stable")] = np.arange(span.stop - span.start)
        numbers[span] += (before - (np.cumsum(own) - own))[strata[span]]

    places = (sampling.shuffle(key, numbers, sizes) + 0.5) / sizes
    places[(sizes < 2) | (strata == n_strata)] = np.nan  # a lone row of its class is needed for training
    return places if target.queries is None else places[target.queries.of_row]


def can_stand_for(training: Target, whole: Target) -> bool:
    """Whether some rows are left to train on, and in each column of y a value other than 0 if the whole has one."""
    rows, sizes = training.rows, np.abs(whole.y)
    return rows.total_weight > 0 and all(rows.total(size) or not whole.rows.total(size) for size in sizes)


def hold_out(target: Target, held: np.ndarray) -> tuple[Target, np.ndarray]:
    """The target with the held rows, a mask, weighing nothing; and their positions."""
    weights = target.rows.weights
    return target.weighted(np.where(held, 0.0, 1.0 if weights is None else weights)), np.flatnonzero(held)
