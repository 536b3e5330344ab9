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
            message = (
                f"column {schema.name(self.column)!r} has times that lie over {MAX_REACHES} times as far ahead of the "
                "training rows as validation looked, so the validation score and any quantiles say little about those "
                "rows: fit again with later rows"
            )
            warn(HorizonWarning(message))


class ColumnWatch:
    """Compares batches with a model's `Profile`. A kernel reads a few values, and NumPy judges its suspects."""

    def __init__(self, profile: Profile, schema: Schema) -> None:
        by_gain = np.argsort(-profile.gains, kind="stable")[:MAX_COLUMNS]
        places = by_gain[profile.gains[by_gain] >= MIN_GAIN_SHARE]
        self.columns, self.watched = profile.columns[places], [_Watched(profile, place, schema) for place in places]
        self.screen = Screen(self.columns, np.array([each.limits() for each in self.watched]).reshape(-1, 6))
        self.floors, self.ceilings = np.array([(each.floor, each.ceiling) for each in self.watched]).reshape(-1, 2).T

    def warn_if_changed(self, matrix: np.ndarray) -> None:
        """Warn once about all the watched columns that have changed in the feature `matrix`."""
        changes, sample, suspects = [], matrix[:: -(-len(matrix) // MAX_ROWS)], self.screen.suspects(matrix)
        # The screen looks at too few values to find a code in a small share of the rows.
        lows, highs, _ = find_ranges(sample, self.columns)
        outside = np.flatnonzero((lows < self.floors) | (highs > self.ceilings)).tolist()
        for number in sorted({*suspects, *outside}):
            column, values = self.watched[number], sample[:, self.columns[number]].astype(np.float64)
            change = number in suspects and (column.loss(values) or column.rescaling(values[~np.isnan(values)]))
            if change := change or column.code(values, lows.item(number)) or column.code(values, highs.item(number)):
                changes.append(f"column {column.name!r} {change}")
        if changes:
            more = f"; and {len(changes) - 4} more have changed" if len(changes) > 4 else ""
            cure = "so check the units and the source. fastboost.drift(model, X) compares every column with training"
            warn(DriftWarning(f"{'; '.join(changes[:4])}{more}. The model relies on this, {cure}"))


class _Watched:
    """The column at `place` in a profile. Each of its tests describes a change in a batch's `values`, or returns ""."""

    def __init__(self, profile: Profile, place: int, schema: Schema) -> None:
        index = int(profile.columns[place])
        self.name, self.is_whole = schema.name(index), profile.is_whole[place]
        self.low, self.high = low, high = profile.lows.item(place), profile.highs.item(place)
        self.magnitude, self.zeros = profile.magnitudes.item(place), profile.zeros.item(place)
        self.missing = missing = profile.shares[place, MISSING]
        # New categories, such as next year's months, may be encoded as missing.
        self.hides_unseen = schema[index].has_categories and schema[index].unseen is None
        # The column counts as lost from this missing share on. One that was mostly missing never does.
        self.lost_share = 0.5 if missing <= 0.05 and not self.hides_unseen else 0.98 if missing <= 0.4 else np.inf
        # A batch of zeros is not odd for a few whole numbers, such as hours.
        self.is_seldom_zero = self.zeros <= (0.02 if self.is_whole and high - low < 100 else 0.2) and missing < 0.5
        reach = NINES_REACH * (high - low)  # No value between these bounds is far enough out to be a code.
        bounds: tuple[float, float] = max(low - reach, -np.inf if low < 0 else 0), high + reach
        self.floor, self.ceiling = bounds if self.magnitude else (-np.inf, np.inf)  # Times move on, and have no codes.

    def limits(self) -> list[float]:
        """Return the screen's limits, which let through all that `loss` and `rescaling` would find."""
        if not self.magnitude:
            return [-np.inf, np.inf, 0, np.inf, 0.8 * self.lost_share, 0]
        sizes = self.magnitude / MIN_SHRINKAGE, self.magnitude * MIN_GROWTH
        return [self.low, self.high, *sizes, 0.8 * self.lost_share, 10 * self.is_seldom_zero]

    def loss(self, values: np.ndarray) -> str:
        """Describe how the column has been lost."""
        if (missing := np.isnan(values).mean()) >= self.lost_share:
            what = "missing or new" if self.hides_unseen else "missing"
            return f"is {what} in {missing:.0%} of the rows, and was in {self.missing:.0%} in training"
        if not self.magnitude:
            return ""
        if (infinite := np.isinf(values).mean()) >= 0.5 and np.isfinite([self.low, self.high]).all():
            return f"is infinite in {infinite:.0%} of the rows"
        zeros = np.mean(values == 0)
        is_filled = (zeros >= 0.98 and self.is_seldom_zero) or (zeros >= 0.5 and not self.low <= 0 <= self.high)
        return f"is 0 in {zeros:.0%} of the rows, and was in {self.zeros:.0%} in training" if is_filled else ""

    def code(self, values: np.ndarray, value: float) -> str:
        """Describe how `value` seems to mark the missing ones."""
        is_outside = math.isfinite(value) and (value < self.floor or value > self.ceiling)
        if not is_outside or np.count_nonzero(is_code := values == value) < 2:
            return ""
        # A heavy tail has other values between the training range and its end.
        others = values[(np.abs(values) != abs(value)) & np.isfinite(values)]
        low, high = float(np.min(others, initial=self.low)), float(np.max(others, initial=self.high))
        is_remote = max(low - value, value - high) >= CODE_REACH * (high - low) > 0
        if not is_remote and not (is_all_nines(value) and is_far(value, low, high, NINES_REACH)):
            return ""
        return f"has the far value {value:.7g} in {is_code.mean():.1%} of the rows (if that means missing, pass NaN)"

    def rescaling(self, values: np.ndarray) -> str:
        """Describe how the `values`, none of them missing, are on another scale."""
        low, high, usual = self.low, self.high, self.magnitude
        if not usual or np.count_nonzero(values) < 5 or not (magnitude := float(typical_magnitudes(values[None])[0])):
            return ""
        ratio = magnitude / usual
        is_outside = np.sum((values < low) | (values > high)) >= max(0.05 * np.count_nonzero(values), 4)
        is_whole = self.is_whole and np.all(values == np.floor(values))  # Small ones may be a slice, such as January.
        has_shrunk = ratio <= 1 / MIN_SHRINKAGE and not is_whole and np.count_nonzero(values) >= 20
        if has_shrunk or (is_outside and not 1 / MIN_GROWTH < ratio < MIN_GROWTH):
            return f"is on another scale: its typical size is {show(magnitude)}, and was {show(usual)} in training"
        median = float(np.partition(values, len(values) // 2)[len(values) // 2])
        is_beyond = max(low - median, median - high) > (high - low) / 2 and not 2 / 3 < ratio < 3 / 2
        if is_beyond or (median < 0 <= low and median < -usual / 2):
            return f"is on another scale: its median is {show(median)}, and training had {show(low)} to {show(high)}"
        return ""
