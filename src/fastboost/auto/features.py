"""Which features a fit derives from its input columns, and which of them each learner may see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastboost._core.threads import run_jobs
from fastboost.auto.arithmetic import find_arithmetic, numeric_columns
from fastboost.auto.combinations import Combination, find_combinations
from fastboost.auto.text import text_columns, text_deriver
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.planner import TimePlanner
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.features.base import Derived, Deriver, Unlearned
from fastboost.features.directions import Directions, DirectionsDeriver
from fastboost.features.formulas import Arithmetic, Calendar, Digits
from fastboost.features.statistics import Lookup, StatisticsDeriver
from fastboost.features.text.effort import TextEffort
from fastboost.features.vectors import Coordinates, Projections, ProjectionsDeriver

MAX_PLAIN_LEVELS = 16  # a categorical column with more levels also gets target statistics
MAX_PLAIN_COORDINATES = 32  # of longer vectors, most presets see only directions
MAX_NATIVE_LEVELS = 32  # with more, splits on its sets of categories overfit, so most presets see only its statistics


@dataclass(frozen=True)
class FeatureChoice:
    """The features of several columns that a fit derives.

    They are target statistics of the categorical `combinations`, the `arithmetic` of pairs of numeric columns and, if
    `has_directions`, learned weighted sums of all numeric columns. The last two kinds are called *oblique*.
    """

    combinations: Sequence[Combination]
    arithmetic: Sequence[Arithmetic] = ()
    has_directions: bool = False
    noise: Sequence[int] = ()  # the columns that oblique features leave out

    def derivers(self, data: TrainingData, text_effort: TextEffort) -> list[Deriver]:
        """Return derivers for `data`: of these features, and of those that single columns get without screening.

        The latter are calendar parts, digits, text scores and, above `MAX_PLAIN_LEVELS` levels, target statistics. A
        column with a monotone constraint gets none. Directions need two numeric columns, and constraints that let all
        numeric columns interact.
        """
        schema, rows = data.schema, data.target.rows
        # A derived feature could not keep its column's monotone constraint.
        free = {index: column for index, column in schema.special.items() if not data.constraints.direction[index]}
        calendars = [Calendar.of(index, column) for index, column in free.items() if column.kind == "datetime"]
        digits = [Digits((index,)) for index, column in free.items() if column.reading == "digits"]
        singles = [(index,) for index, column in free.items() if len(column.categories) > MAX_PLAIN_LEVELS]
        n_threads, statistics = data.n_job_threads, (*singles, *self.combinations)
        related = (data.groups or data.copies) if statistics else None
        jobs: list[Callable[[], Deriver]] = [
            *(partial(Unlearned, each, data.encoded, n_threads) for each in calendars),
            *(partial(Unlearned, each, data.encoded) for each in digits),
            *(partial(StatisticsDeriver, data.matrix, columns, schema, rows, related) for columns in statistics),
            *(partial(text_deriver, data, index, text_effort) for index in text_columns(data)),
            *(partial(Unlearned, each, data.encoded) for each in self.arithmetic),
            *(
                partial(ProjectionsDeriver, data.encoded, index, rows)
                for index in schema.vector_columns
                if schema[index].width > 1
            ),
        ]
        if (
            self.has_directions
            and len(numeric := numeric_columns(data, self.noise)) > 1
            and data.constraints.allow(numeric)
        ):
            jobs.append(partial(DirectionsDeriver, data.encoded, numeric, rows))
        return coordinate_derivers(data) + run_jobs(jobs, n_threads)


def coordinate_derivers(data: TrainingData) -> list[Deriver]:
    """Return the derivers that spread out each column of vectors. They are how it is read, so every fit has them."""
    widths = {index: data.schema[index].width for index in data.schema.vector_columns}
    return [Unlearned(Coordinates((index,), np.arange(width)), data.encoded) for index, width in widths.items()]


def choose_features(
    data: TrainingData,
    training: Target,
    seed: int,
    planner: TimePlanner,
    max_combinations: int,
    wants_oblique: Callable[[], bool] = lambda: False,
    noise: Sequence[int] = (),
) -> FeatureChoice:
    """Screen candidate features on the targets of `training`, in which the first fold's held-out rows weigh nothing.

    Arithmetic and directions are chosen only if `wants_oblique()` is true. It is asked only when their screening is
    about to start, since it may depend on the time that is left. They leave out the columns `noise`.
    """

    def screen() -> FeatureChoice:
        jobs: list[Callable[[], Any]] = [
            lambda: find_combinations(data, training, max_combinations, seed, planner.screening_deadline()),
            lambda: find_arithmetic(data, training, seed, noise) if wants_oblique() else None,
        ]
        combinations, arithmetic = run_jobs(jobs, data.n_job_threads)
        return FeatureChoice(combinations, arithmetic or (), has_directions=arithmetic is not None, noise=noise)

    return planner.decide_once("features", screen)


@dataclass(frozen=True, kw_only=True)
class FeatureView:
    """Which features a learner's trees may split on. Learners that see different ones make a better blend."""

    oblique: bool = False  # the directions and the arithmetic of numeric columns
    native: bool = False  # every categorical column itself, however many levels it has, and no target statistics
    noise: bool = False  # also the columns that screening took for noise
    coordinates: bool = False  # also the coordinates of long vectors, beside their directions

    @property
    def as_option(self) -> bool | str:
        """The value of `derive_features` that comes nearest to this view in a plain fit."""
        return "all" if self.oblique else not self.native

    def hides(self, derived: Derived) -> bool:
        """Return whether a derived feature is out of this view."""
        if isinstance(derived, Lookup):
            return self.native
        return isinstance(derived, Arithmetic | Directions) and not self.oblique


def hidden_features(features: TrainingFeatures, view: FeatureView) -> tuple[int, ...]:
    """Return the indices of the features, input or derived, that a learner with `view` may not split on.

    They include `ignored_features`, and what is derived from those. Unless `view.native`, they also include
    each column of over `MAX_NATIVE_LEVELS` levels that has target statistics.
    """
    schema, levels = features.data.schema, features.data.schema.n_categories()
    encoded = [each.columns[0] for each in features.derived if isinstance(each, Lookup) and len(each.columns) == 1]
    columns = [] if view.native else [index for index in encoded if levels.get(index, 0) > MAX_NATIVE_LEVELS]
    projected = {each.columns for each in features.derived if isinstance(each, Projections)}

    def hides(each: Derived) -> bool:
        is_long = isinstance(each, Coordinates) and len(each.places) > MAX_PLAIN_COORDINATES
        is_ignored = not set(features.data.ignored).isdisjoint(each.columns)
        return is_ignored or view.hides(each) or (is_long and each.columns in projected and not view.coordinates)

    is_hidden = np.repeat(list(map(hides, features.derived)), [len(each.parts) for each in features.derived])
    return (*features.data.ignored, *columns, *(schema.n_columns + np.flatnonzero(is_hidden)).tolist())


def calendar_features(features: TrainingFeatures, column: int, parts: Sequence[str]) -> tuple[int, ...]:
    """Return the indices of the features that are those calendar `parts` of `column`."""
    is_chosen = [
        isinstance(each, Calendar) and each.columns == (column,) and part in parts
        for each in features.derived
        for part in each.parts
    ]
    return tuple((features.data.schema.n_columns + np.flatnonzero(is_chosen)).tolist())
