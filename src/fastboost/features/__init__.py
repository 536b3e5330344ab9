"""Features that a model derives from its input columns: one module for each kind, behind the protocols of `base.py`.

To add a kind, write its module, list it in `KINDS`, and decide in `auto/features.py` when a fit uses it.
"""

from fastboost.features.arithmetic import Arithmetic
from fastboost.features.base import Derived
from fastboost.features.calendar import Calendar
from fastboost.features.digits import Digits
from fastboost.features.directions import Directions
from fastboost.features.statistics import Lookup
from fastboost.features.text.scores import TextScores
from fastboost.features.vectors import Coordinates, Projections

KINDS: dict[str, type[Derived]] = {
    each.kind: each for each in (Arithmetic, Calendar, Coordinates, Digits, Directions, Lookup, Projections, TextScores)
}
