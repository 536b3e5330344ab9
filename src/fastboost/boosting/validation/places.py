"""A stratified random order of the rows, in which related rows stay together. Random folds are cut from it."""

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling
from fastboost.data.groups import Groups
from fastboost.data.target import Target


def holdout_places(target: Target, groups: Groups | None, seed: int) -> np.ndarray:
    """Return each row's random position in [0, 1), such that the rows in any interval are a sample stratified by class.

    The rows of a group or a query share one position. A row that must never be held out gets NaN: one with a weight of
    zero, or one without which a class would be missing from training.
    """
    key = key_for(seed, Purpose.HOLDOUT)
    return _row_places(target, key) if groups is None else _group_places(target, groups, key)


def _row_places(target: Target, key: int) -> np.ndarray:
    """Return `holdout_places` without groups. The units that are shuffled are the queries if any, and else the rows."""
    if target.queries is not None:
        units = target.query_rows
        strata = np.zeros(units.count, np.int32)
    else:
        units = target.rows
        strata = target.y[0].astype(np.int32) if target.n_classes else np.zeros(units.count, np.int32)
    n_strata = max(target.n_classes, 1)
    strata = strata if units.weights is None else np.where(units.weights > 0, strata, n_strata)

    # A unit's number within its stratum, over all workers.
    spans = units.layout.slices
    counts = [np.bincount(strata[span], minlength=n_strata + 1) for span in spans]
    earlier, totals = units.layout.sums_before(counts)
    numbers, sizes = np.empty(units.count, np.int64), totals[strata]
    for span, own, before in zip(spans, counts, earlier, strict=True):
        numbers[span][np.argsort(strata[span], kind="stable")] = np.arange(span.stop - span.start)
        numbers[span] += (before - (np.cumsum(own) - own))[strata[span]]

    places = (sampling.shuffle(key, numbers, sizes) + 0.5) / sizes
    places[(sizes < 2) | (strata == n_strata)] = np.nan  # the only row of a class is needed for training
    return places if target.queries is None else places[target.queries.of_row]


def _group_places(target: Target, groups: Groups, key: int) -> np.ndarray:
    """Return `holdout_places` for whole `groups`, stratified by each group's rarest class.

    Every worker computes the positions of all groups.
    """
    rows, ranks = target.rows, np.zeros(target.rows.count)
    is_counted = np.ones(rows.count, bool) if rows.weights is None else rows.weights > 0
    is_needed = np.zeros(groups.count, bool)
    if target.n_classes:
        labels = target.y[0].astype(np.int64)
        sizes = rows.comm.sum(np.bincount(labels[is_counted], minlength=target.n_classes))
        ranks = np.argsort(np.argsort(sizes, kind="stable"))[labels].astype(np.float64)
        classes = Groups(labels[is_counted], target.n_classes, rows.comm)
        first, last = (find(groups.of_row[is_counted] * 1.0) for find in (classes.least, classes.greatest))
        is_needed[first[first == last].astype(np.intp)] = True  # a class's only group is needed for training
    strata = groups.least(np.where(is_counted, ranks, np.inf))
    free = np.flatnonzero(np.isfinite(strata) & ~is_needed)
    free = free[np.lexsort((sampling.uniforms(key, free), strata[free]))]
    _, firsts, stratum, sizes = np.unique(strata[free], return_index=True, return_inverse=True, return_counts=True)
    places = np.full(groups.count, np.nan)
    places[free] = (np.arange(len(free)) - firsts[stratum] + 0.5) / sizes[stratum]
    places -= np.nanmin(places, initial=1) * 0.999  # so that even a small share holds out one of a few groups
    return np.where(is_counted, places[groups.of_row], np.nan)
