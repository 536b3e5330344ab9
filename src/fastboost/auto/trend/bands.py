"""Widening a trend's quantiles. Its trees learn them from the training rows, and errors grow beyond those."""

from itertools import product
from typing import NamedTuple

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.losses import Quantile

# The unit of these is the typical held-out error. The band always widens somewhat, since a line's error must grow.
SHIFTS = (-0.3, 0, 0.15, 0.3, 0.6, 1, 1.4)
WIDENINGS = (0.15, 0.3, 0.5, 0.7, 0.9, 1.15, 1.4, 1.8, 2.3)
# Scale the best widening down, since the final model blends a longer history, and errs less than a fold's member.
CONFIDENCE = 0.7
# A series' error, over that of all series, is raised to this power. A few periods give a noisy estimate, and on the
# log scale the series differ less to begin with.
TRUST, LOG_TRUST = 0.9, 0.6
# This is the strength of the shrinkage toward the pooled error, as a share of a typical series' rows.
PRIOR_ROWS = 0.02


class Position(NamedTuple):
    """Where the validation rows lie. Both arrays are (rows,)."""

    places: np.ndarray  # int32. Each row's series has this place in `Lines.levels`.
    reach: np.ndarray  # This is ahead / (1 + ahead), as in `Lines`.

    @classmethod
    def of(cls, places: np.ndarray, ages: np.ndarray) -> "Position":
        """Return the position of rows of these series and ages."""
        ahead = ages.clip(0)
        return cls(places.astype(np.int32), ahead / (1 + ahead))


class Band(NamedTuple):
    """Adds shift + widening * reach to a row's scores. Both arrays are (outputs, series + 1), like `Lines.levels`."""

    shift: np.ndarray
    widening: np.ndarray

    def at(self, position: Position) -> np.ndarray:
        """Return what it adds to rows at `position`, as (outputs, rows)."""
        return self.shift[:, position.places] + self.widening[:, position.places] * position.reach


def fit_band(
    loss: Quantile, target: Target, scores: np.ndarray, position: Position, n_places: int, *, is_log: bool
) -> Band:
    """Return the band that gives the held-out `scores` the lowest pinball loss on `target`.

    Each level moves outward by its logistic quantile, times its series' typical error. The band is symmetric, because
    the held-out periods are few: if they all fell below the trend, the next one need not.
    """
    levels, rows = np.array([loss.parameter(output) for output in range(len(scores))]), target.rows
    centres = scores if len(target.y) > 1 else (scores[:1] + scores[-1:]) / 2
    sizes = [_typical_errors(rows, errors, position.places, n_places, is_log) for errors in np.abs(target.y - centres)]
    unit = np.array(sizes) * (kernels.logs(levels) - kernels.logs(1 - levels))[:, None] / 2
    typical = rows.mean(position.reach)
    per_reach = 1 / typical if typical else 0.0
    bands = (Band(shift * unit, widening * per_reach * unit) for shift, widening in product(SHIFTS, WIDENINGS))
    best = min(bands, key=lambda band: loss.mean(target, scores + band.at(position)))
    return Band(best.shift, CONFIDENCE * best.widening)


def centre_error(target: Target, scores: np.ndarray) -> float:
    """Return the mean absolute error of the midpoint of the outermost quantiles in `scores`.

    A trend's trees stop on this. The pinball loss would stop them while they are still wide enough to cover the lines'
    errors, which is the band's job, and before they have learned the seasons.
    """
    return target.rows.mean(np.abs(target.y[0] - (scores[0] + scores[-1]) / 2))


def _typical_errors(rows: WeightedRows, errors: np.ndarray, places: np.ndarray, count: int, is_log: bool) -> np.ndarray:
    """Return the mean of `errors` in each of `count` series, shrunk toward that of all."""
    overall, (totals, weights) = rows.mean(errors), rows.group_totals(errors, places, count)
    if not overall:
        return np.zeros(count)
    prior = PRIOR_ROWS * rows.total_weight / np.count_nonzero(weights)
    ratios = (totals / overall + prior) / (weights + prior)
    return overall * kernels.exps((LOG_TRUST if is_log else TRUST) * kernels.logs(ratios))
