"""Features that a model derives from its input columns: each kind is a `Derived` of `base.py`.

To add a kind, write its class, list it in `KINDS`, and decide in `auto/features.py` when a fit uses it.
"""

from fastboost.features.base import Derived
from fastboost.features.directions import Directions
from fastboost.features.formulas import Arithmetic, Calendar, Digits
from fastboost.features.novelty import Novelty
from fastboost.features.statistics import Lookup
from fastboost.features.text.scores import TextScores
from fastboost.features.vectors import Coordinates, Projections

KINDS: dict[str, type[Derived]] = {
    each.kind: each
    for each in (Arithmetic, Calendar, Coordinates, Digits, Directions, Lookup, Novelty, Projections, TextScores)
}
