"""The warnings of `predict` about rows that lie too far ahead, and about a column that has changed."""

import math
from dataclasses import dataclass

import numpy as np

from fastboost._core.warn import warn
from fastboost._core.wording import format_number as show
from fastboost._kernels.predict.ranges import Screen, find_ranges
from fastboost.data.matrix import Matrix, column_of
from fastboost.data.schema.schema import Schema
from fastboost.data.target import is_all_nines, is_far
from fastboost.model.profile import MISSING, Profile, typical_magnitudes
from fastboost.warnings import DriftWarning, HorizonWarning

MAX_REACHES = 2  # A row may lie this many times as far ahead as validation looked, without a warning.

MIN_ROWS = 200  # A smaller batch is not checked.
MAX_ROWS = 1000  # At most this many rows of a suspect column are examined.
MIN_GAIN_SHARE = 0.01  # A column with less of the model's gain is not watched.
MAX_COLUMNS = 32
# A batch may be any slice of a table, such as one month or the top of a sorted file, so the limits are wide.
MIN_GROWTH = 4  # A typical magnitude may grow by this factor before values beyond the training range cause a warning.
MIN_SHRINKAGE = 8  # A typical magnitude that shrinks by this factor causes a warning, even within the training range.
# A repeated value is taken for a code if it lies so many times the column's range outside it; less, if it is all nines.
CODE_REACH, NINES_REACH = 10, 1


@dataclass(frozen=True)
class Horizon:
    """Training ended at `end`, in the units of the time `column`, and validation looked up to `reach` ahead."""

    column: int
    end: float
    reach: float

    def warn_if_beyond(self, matrix: Matrix, schema: Schema) -> None:
        """Warn if a row of `matrix` is later than the last training time by over `MAX_REACHES` times the reach."""
        times = column_of(matrix, self.column)
        latest = float(times[0] if len(times) == 1 else np.fmax.reduce(times, initial=-math.inf))
        if latest - self.end > MAX_REACHES * self.reach:
            warn(
                HorizonWarning(
                    f"column {schema.name(self.column)!r} has times that lie over {MAX_REACHES} times as far ahead "
                    "of the training rows as validation looked, so the validation score and any quantiles say little "
                    "about those rows: fit again with later rows"
                )
            )


class ColumnWatch:
    """Compares batches with a model's `Profile`. A kernel reads a few values, and NumPy judges its suspects."""

    def __init__(self, profile: Profile, schema: Schema) -> None:
        self.profile, self.schema = profile, schema
        by_gain = np.argsort(-profile.gains, kind="stable")[:MAX_COLUMNS]
        self.places = by_gain[profile.gains[by_gain] >= MIN_GAIN_SHARE]
        limits = np.array([self._limits(place) for place in self.places]).reshape(-1, 6)
        self.columns = profile.columns[self.places]
        self.screen = Screen(self.columns, limits)
        self.lows, self.highs = limits[:, 0], limits[:, 1]
        with np.errstate(all="ignore"):  # No value between these bounds is far enough out to be a code.
            reach = NINES_REACH * (self.highs - self.lows)
            self.floors = np.maximum(self.lows - reach, np.where(self.lows < 0, -np.inf, 0))
            self.ceilings = self.highs + reach

    def warn_if_changed(self, matrix: np.ndarray) -> None:
        """Warn once about all the watched columns that have changed in the feature `matrix`."""
        changes, sample, suspects = [], matrix[:: -(-len(matrix) // MAX_ROWS)], self.screen.suspects(matrix)
        # The screen looks at too few values to find a code in a small share of the rows.
        lows, highs, _ = find_ranges(sample, self.columns)
        outside = np.flatnonzero((lows < self.floors) | (highs > self.ceilings)).tolist()
        for number in sorted({*suspects, *outside}):
            place, index, change = self.places[number], int(self.columns[number]), ""
            values = sample[:, index].astype(np.float64)
            if number in suspects:
                change = self._loss(place, values) or self._rescaling(place, values[~np.isnan(values)])
            for extreme in (lows[number], highs[number]):
                change = change or self._code(number, values, float(extreme))
            if change:
                changes.append(f"column {self.schema.name(index)!r} {change}")
        if changes:
            more = f"; and {len(changes) - 4} more have changed" if len(changes) > 4 else ""
            warn(
                DriftWarning(
                    f"{'; '.join(changes[:4])}{more}. The model relies on this, so check the units and the source. "
                    "fastboost.drift(model, X) compares every column with training"
                )
            )

    def _limits(self, place: int) -> list[float]:
        """Return the screen's limits for a column, which let through all that `_loss` and `_rescaling` would find."""
        profile, max_missing = self.profile, 0.8 * self._lost_share(place)
        if not (magnitude := float(profile.magnitudes[place])):
            return [-np.inf, np.inf, 0, np.inf, max_missing, 0]
        sizes, min_values = (magnitude / MIN_SHRINKAGE, magnitude * MIN_GROWTH), 10 * self._is_seldom_zero(place)
        return [profile.lows[place], profile.highs[place], *sizes, max_missing, min_values]

    def _is_seldom_zero(self, place: int) -> bool:
        """Return whether a batch of zeros is odd for a column. Of a few whole numbers, such as hours, it is not."""
        profile = self.profile
        is_few = profile.is_whole[place] and profile.highs[place] - profile.lows[place] < 100
        return bool(profile.zeros[place] <= (0.02 if is_few else 0.2) and profile.shares[place, MISSING] < 0.5)

    def _lost_share(self, place: int) -> float:
        """Return the missing share from which a column counts as lost. One that was mostly missing never does."""
        usual = self.profile.shares[place, MISSING]
        return 0.5 if usual <= 0.05 and not self._hides_unseen(place) else 0.98 if usual <= 0.4 else np.inf

    def _hides_unseen(self, place: int) -> bool:
        """Return whether a column's new categories, such as next year's months, are encoded as missing."""
        column = self.schema[int(self.profile.columns[place])]
        return column.has_categories and column.unseen is None

    def _loss(self, place: int, values: np.ndarray) -> str:
        """Describe how a column has been lost, or return ""."""
        profile, missing = self.profile, np.isnan(values).mean()
        if missing >= self._lost_share(place):
            what, usual = "missing or new" if self._hides_unseen(place) else "missing", profile.shares[place, MISSING]
            return f"is {what} in {missing:.0%} of the rows, and was in {usual:.0%} in training"
        if not profile.magnitudes[place]:
            return ""
        was_finite = np.isfinite([profile.lows[place], profile.highs[place]]).all()
        if (infinite := np.isinf(values).mean()) >= 0.5 and was_finite:
            return f"is infinite in {infinite:.0%} of the rows"
        zeros, had_zero = np.mean(values == 0), profile.lows[place] <= 0 <= profile.highs[place]
        is_filled = (zeros >= 0.98 and self._is_seldom_zero(place)) or (zeros >= 0.5 and not had_zero)
        usual = profile.zeros[place]
        return f"is 0 in {zeros:.0%} of the rows, and was in {usual:.0%} in training" if is_filled else ""

    def _code(self, number: int, values: np.ndarray, value: float) -> str:
        """Describe how `value` seems to mark the missing `values` of the watched column `number`, or return ""."""
        if not math.isfinite(value) or not (value < self.floors[number] or value > self.ceilings[number]):
            return ""
        is_code = values == value
        if np.count_nonzero(is_code) < 2:
            return ""
        # A heavy tail has other values between the training range and its end.
        others = values[(np.abs(values) != abs(value)) & np.isfinite(values)]
        low, high = float(np.min(others, initial=self.lows[number])), float(np.max(others, initial=self.highs[number]))
        is_remote = max(low - value, value - high) >= CODE_REACH * (high - low) > 0
        if not is_remote and not (is_all_nines(value) and is_far(value, low, high, NINES_REACH)):
            return ""
        return f"has the far value {value:.7g} in {is_code.mean():.1%} of the rows (if that means missing, pass NaN)"

    def _rescaling(self, place: int, values: np.ndarray) -> str:
        """Describe how a column's `values`, none of them missing, are on another scale, or return ""."""
        profile = self.profile
        low, high, usual = (float(each[place]) for each in (profile.lows, profile.highs, profile.magnitudes))
        if not usual or np.count_nonzero(values) < 5 or not (magnitude := float(typical_magnitudes(values[None])[0])):
            return ""
        ratio = magnitude / usual
        is_outside = np.sum((values < low) | (values > high)) >= max(0.05 * np.count_nonzero(values), 4)
        # Small whole numbers may be a slice, such as January.
        is_whole = profile.is_whole[place] and np.all(values == np.floor(values))
        has_shrunk = ratio <= 1 / MIN_SHRINKAGE and not is_whole and np.count_nonzero(values) >= 20
        if has_shrunk or (is_outside and not 1 / MIN_GROWTH < ratio < MIN_GROWTH):
            return f"is on another scale: its typical size is {show(magnitude)}, and was {show(usual)} in training"
        median = float(np.partition(values, len(values) // 2)[len(values) // 2])
        is_beyond = max(low - median, median - high) > (high - low) / 2 and not 2 / 3 < ratio < 3 / 2
        if is_beyond or (median < 0 <= low and median < -usual / 2):
            return f"is on another scale: its median is {show(median)}, and training had {show(low)} to {show(high)}"
        return ""
