"""Which features a fit derives from its input columns, and which of them each learner may see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.threads import run_jobs
from fastboost.auto.screening.arithmetic import find_arithmetic, numeric_columns
from fastboost.auto.screening.codes import MAX_PLAIN_LEVELS
from fastboost.auto.screening.combinations import MAX_NATIVE_LEVELS, Combination, bounds_of, find_combinations
from fastboost.boosting.training_data import TrainingData
from fastboost.data.read.zones import DAY
from fastboost.data.target import Target
from fastboost.features.base import Derived, Deriver, Unlearned
from fastboost.features.directions import Directions, DirectionsDeriver
from fastboost.features.formulas import DAYS_OF_THE_YEAR, MIN_SEASONAL_SECONDS, Arithmetic, Calendar, Digits
from fastboost.features.statistics import Bounds, Lookup, StatisticsDeriver
from fastboost.features.text.scores import TextDeriver, TextEffort
from fastboost.features.vectors import Coordinates, Projections, ProjectionsDeriver
from fastboost.fit.clock import Clock
from fastboost.fit.features import TrainingFeatures, coordinate_derivers

SCREENING_SHARE = 0.15  # Screening for features ends after this share of a time budget.
CALENDAR_ROWS = 3000  # So many rows show how fine a column of times is.
MAX_PLAIN_COORDINATES = 32  # Most presets see a longer vector only through its projections.


@dataclass(frozen=True)
class FeatureChoice:
    """The features that screening has chosen for a fit to derive. Arithmetic and directions are called *oblique*."""

    combinations: Sequence[Combination]  # These pairs of columns get target statistics.
    codes: Bounds  # So do these numeric columns.
    arithmetic: Sequence[Arithmetic] | None  # Unless it is None, the numeric columns get learned directions too.
    noise: Sequence[int]  # Oblique features leave these columns out.

    def derivers(self, data: TrainingData, text_effort: TextEffort) -> list[Deriver]:
        """Return derivers for `data`: of these features, and of those that single columns get without screening."""
        schema, rows = data.schema, data.target.rows
        # A derived feature could not keep its column's monotone constraint.
        free = {index: column for index, column in data.special.items() if not data.constraints.direction[index]}
        calendars = [_calendar(data, index) for index, column in free.items() if column.kind == "datetime"]
        digits = [Digits((index,)) for index, column in free.items() if column.reading == "digits"]
        singles = [(index,) for index, column in free.items() if len(column.categories) > MAX_PLAIN_LEVELS]
        n_threads, statistics = data.n_job_threads, (*singles, *((index,) for index in self.codes), *self.combinations)
        related, identities = (data.groups or data.copies, data.identities) if statistics else (None, None)
        vectors = [index for index, width in data.vector_widths.items() if width > 1]
        encoded, texts = data.encoded, text_columns(data)
        statistics_of, bounds = partial(StatisticsDeriver, data.matrix), bounds_of(data, self.combinations, self.codes)
        jobs: list[Callable[[], Deriver]] = [
            *(partial(Unlearned, each, encoded, n_threads) for each in calendars),
            *(partial(Unlearned, each, encoded) for each in digits),
            *(partial(statistics_of, each, schema, bounds, rows, related, identities) for each in statistics),
            *(partial(TextDeriver, encoded, index, schema, rows, data.is_original, text_effort) for index in texts),
            *(partial(Unlearned, each, encoded) for each in self.arithmetic or ()),
            *(partial(ProjectionsDeriver, encoded, index, rows) for index in vectors),
        ]
        numeric = () if self.arithmetic is None else numeric_columns(data, self.noise)
        if len(numeric) > 1 and data.constraints.allow(numeric):
            jobs.append(partial(DirectionsDeriver, encoded, numeric, rows))
        return coordinate_derivers(data) + run_jobs(jobs, n_threads)


def _calendar(data: TrainingData, index: int) -> Calendar:
    """Return the calendar of a datetime column, with the finer parts only where they can tell more than the others."""
    calendar = Calendar.of(index, data.schema[index])
    sample = data.target.rows.sample(CALENDAR_ROWS, key_for(0, Purpose.SCREEN))
    times = np.unique(sample.of(data.column(index)))
    times = times[np.isfinite(times)]
    span = np.ptp(times) if len(times) else 0
    is_daily = len(np.unique(times // DAY)) > min(span / DAY, CALENDAR_ROWS) / 3
    is_telling = {
        "month": span > 335 * DAY,  # Until a month has come round again, it only repeats the time.
        "minute of the day": np.any(np.diff(times) % 3600),
        **dict.fromkeys(DAYS_OF_THE_YEAR, is_daily and span >= MIN_SEASONAL_SECONDS),
    }
    return replace(calendar, parts=tuple(part for part in calendar.parts if is_telling.get(part, True)))


def text_columns(data: TrainingData) -> list[int]:
    """Return the indices of the text columns, but for those with a monotone constraint, which no score could keep."""
    direction = data.constraints.direction
    return [index for index, each in data.special.items() if each.reading == "text" and not direction[index]]


def choose_features(
    data: TrainingData,
    training: Target,
    codes: Bounds,
    seed: int,
    clock: Clock,
    max_combinations: int,
    wants_oblique: Callable[[], bool],
    noise: Sequence[int] = (),
) -> FeatureChoice:
    """Screen candidate features on the targets of `training`, in which the first fold's held-out rows weigh nothing.

    `wants_oblique` is asked only when that screening is about to start, since it may depend on the time that is left.
    """

    def screen() -> FeatureChoice:
        jobs: list[Callable[[], Any]] = [
            lambda: find_combinations(data, training, codes, max_combinations, seed, clock.deadline(SCREENING_SHARE)),
            lambda: find_arithmetic(data, training, seed, noise) if wants_oblique() else None,
        ]
        combinations, arithmetic = run_jobs(jobs, data.n_job_threads)
        return FeatureChoice(combinations, codes, arithmetic, noise)

    return clock.decide_once("features", screen)


@dataclass(frozen=True, kw_only=True)
class FeatureView:
    """Which features a learner's trees may split on. Learners that see different ones make a better blend."""

    oblique: bool = False  # It sees the directions and the arithmetic of numeric columns.
    native: bool = False  # It sees every categorical column itself, and no target statistics.
    noise: bool = False  # It also sees the columns that seem to be noise.
    coordinates: bool = False  # It also sees the coordinates of long vectors.

    def hidden(self, features: TrainingFeatures) -> set[int]:
        """Return the indices of the features, input or derived, that are ignored or out of this view.

        Unless `native`, a column of over `MAX_NATIVE_LEVELS` levels is seen only through its target statistics.
        """
        projected = {each.columns for each in features.derived if isinstance(each, Projections)}

        def hides(each: Derived, part: str) -> bool:
            if isinstance(each, Coordinates):
                return not self.coordinates and each.columns in projected and len(each.places) > MAX_PLAIN_COORDINATES
            if isinstance(each, Lookup):
                return self.native
            return isinstance(each, Arithmetic | Directions) and not self.oblique

        levels = {} if self.native else features.data.schema.n_categories()
        encoded = {each.columns for each in features.derived if isinstance(each, Lookup)}
        replaced = {index for index, count in levels.items() if count > MAX_NATIVE_LEVELS and (index,) in encoded}
        return {*features.data.ignored, *features.layout.select(hides), *replaced}
