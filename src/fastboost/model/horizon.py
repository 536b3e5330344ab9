"""`Horizon`: how far ahead a forecast was validated, and the warning for rows that lie much further."""

import math
from dataclasses import dataclass

import numpy as np

from fastboost._core.warn import warn
from fastboost.data.matrix import Matrix, column_of
from fastboost.data.schema.schema import Schema
from fastboost.warnings import HorizonWarning

MAX_REACHES = 2  # a row may lie this many times as far ahead as validation looked, without a warning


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
