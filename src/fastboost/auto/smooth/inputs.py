"""Choosing a smooth member's `Inputs` from a sample of the rows. The target plays no part."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from fastboost._core import limits
from fastboost.data.schema.column import ColumnSpec
from fastboost.features.directions import clipped_moments
from fastboost.model.terms import IS_MISSING, IS_NUMBER, Inputs

MAX_LEVELS = 24  # So many of a column's commonest categories each get an input.
MIN_FLAGGED_ROWS = 3  # A category, or being missing, gets an input if so many rows have it and as many do not.
CLIPPED_SHARE = 0.002  # This share of a column's values at each end sets neither its scale nor its bounds.
MIN_CLIPPED_ROWS = 50  # With so many values, one more is clipped at each end.
# A smooth member extrapolates to this multiple of the clipped range about the centre, and so further along a long tail.
REACH = 1.5
SOFTNESS = 1 / 9  # A network's inputs then level off at 3 interquartile ranges.
RAMP_HEIGHT = 0.6

Rule = tuple[float, float, float, float, float, float]  # `Inputs` describes these numbers.


def choose_inputs(sample: np.ndarray, specs: Sequence[ColumnSpec], n_ramps: Sequence[int], *, is_soft: bool) -> Inputs:
    """Return the inputs for the columns of `sample`, (rows, columns), which `specs` describe. There may be none.

    Numbers are standardised, so that a linear target stays linear. If `is_soft`, they are scaled by their quartiles and
    squashed instead, so that the tail of a skewed column does not crowd the rest together. `n_ramps` gives each column
    so many more inputs, with which a network can bend sharply along it.
    """
    found = [
        (index, rule)
        for index, (values, spec) in enumerate(zip(np.asarray(sample.T, np.float64), specs, strict=True))
        for rule in _rules_for(values, spec, n_ramps[index], is_soft)
    ]
    rules = np.array([rule for _, rule in found], np.float64).reshape(len(found), 6) + 0.0
    return Inputs(np.array([index for index, _ in found], np.int64), rules)


def _rules_for(values: np.ndarray, spec: ColumnSpec, n_ramps: int, is_soft: bool) -> Iterator[Rule]:
    is_missing = np.isnan(values)
    yield from _flag(IS_MISSING, int(is_missing.sum()), len(values))
    if spec.has_categories:
        # Unseen values get no input, since an update gives their code to a new category.
        counts = np.bincount(values[values < len(spec.categories)].astype(np.intp))
        for code in np.argsort(-counts, kind="stable")[: MAX_LEVELS if len(counts) > 2 else 1].tolist():
            yield from _flag(code, counts[code], len(values))
    if spec.kind != "category":
        ordered = np.sort(values[np.abs(values) < limits.MAX_MAGNITUDE])
        yield from _number(ordered, is_soft)
        yield from _ramps(ordered, n_ramps) if n_ramps else ()


def _flag(test: int, count: int, n_rows: int) -> Iterator[Rule]:
    if min(count, n_rows - count) >= MIN_FLAGGED_ROWS:
        yield test, count / n_rows, 1, -1, 1, 0


def _number(ordered: np.ndarray, is_soft: bool) -> Iterator[Rule]:
    """Yield the rule for a column's finite values in ascending order, unless they are all but constant."""
    if not len(ordered):
        return
    n_clipped = int(CLIPPED_SHARE * len(ordered)) + (len(ordered) >= MIN_CLIPPED_ROWS)
    low, high, mean, spread = clipped_moments(ordered, n_clipped)
    if not spread:
        return
    centre, width = mean, spread
    if is_soft:
        first, centre, third = ordered[np.array([1, 2, 3]) * len(ordered) // 4].tolist()
        width = third - first if third - first > 1e-6 * spread else (high - low) / 2
    bounds = REACH * (low - centre) / width, REACH * (high - centre) / width
    yield IS_NUMBER, centre, 1 / width, *bounds, SOFTNESS if is_soft else 0


def _ramps(ordered: np.ndarray, count: int) -> Iterator[Rule]:
    """Yield inputs that each rise across one of `count` equal shares of a column's `ordered` finite values."""
    knots = np.unique(ordered[np.arange(1, count + 2) * len(ordered) // (count + 2)]) if len(ordered) else ordered
    for low, high in pairwise(knots.tolist() if len(knots) > 3 else ()):
        if high - low > 1 / limits.MAX_MAGNITUDE:
            yield IS_NUMBER, (low + high) / 2, RAMP_HEIGHT / (high - low), -RAMP_HEIGHT / 2, RAMP_HEIGHT / 2, 0
