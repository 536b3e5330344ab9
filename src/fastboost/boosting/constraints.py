"""Monotone and interaction constraints: parsing the user's options into the arrays that the grower takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastboost._core.rules import is_sequence
from fastboost.data.schema.schema import Schema, find_columns


@dataclass(frozen=True, eq=False)
class Constraints:
    """The monotone direction and the interaction groups of each feature."""

    direction: np.ndarray  # (features,) of int8. It is 1 for increasing, -1 for decreasing, and else 0.
    groups: np.ndarray  # (features, groups) of bool. If there are any groups, a path's features must share one.

    @classmethod
    def read(cls, schema: Schema, monotone: Any, interaction: Any) -> "Constraints":
        """Read the options `monotone_constraints` and `interaction_constraints`."""
        return cls(_read_directions(schema, monotone), _read_groups(schema, interaction))

    @property
    def has_groups(self) -> bool:
        """Whether there are interaction constraints."""
        return bool(self.groups.shape[1])

    def allow(self, columns: Sequence[int]) -> bool:
        """Return whether the interaction constraints let one derived feature combine the input `columns`."""
        return len(columns) == 1 or not self.has_groups or bool(self.groups[list(columns)].all(axis=0).any())

    def extended(self, sources: Sequence[Sequence[int]]) -> "Constraints":
        """Return the constraints with derived features appended. `sources` lists the input columns of each.

        A derived feature has no monotone constraint, and belongs to the groups that contain all of its columns.
        """
        groups = self.groups
        if self.has_groups:  # A column in no group gets its own, so that it may interact with its derived features.
            alone = sorted({columns[0] for columns in sources if not groups[columns[0]].any()})
            groups = np.hstack([groups, np.arange(len(groups))[:, None] == np.array(alone, int)])
        derived = [groups[list(columns)].all(axis=0) for columns in sources]
        return Constraints(np.pad(self.direction, (0, len(sources))), np.vstack([groups, *derived]))

    def group_bits(self, features: np.ndarray) -> np.ndarray:
        """Return the groups of each of `features` as a bit set, (features, words) of uint64."""
        padded = np.pad(self.groups[features], ((0, 0), (0, -self.groups.shape[1] % 64)))
        return np.packbits(padded, axis=1).view(np.uint64).reshape(len(padded), padded.shape[1] // 64)


def _read_directions(schema: Schema, given: Any) -> np.ndarray:
    """Parse `monotone_constraints`, a list or a mapping by column, into (columns,) of 1, -1 or 0."""
    direction = np.zeros(schema.n_columns, np.int8)
    if given is None:
        return direction
    if hasattr(given, "keys"):
        places = find_columns(given.keys(), schema.n_columns, schema.names, "monotone_constraints")
        signs = [sign for _, sign in given.items()]
    else:
        places, signs = list(range(schema.n_columns)), list(given)
    if len(signs) != len(places):
        raise ValueError(f"monotone_constraints has {len(signs)} values, but X has {schema.n_columns} columns")
    for place, sign in zip(places, signs, strict=True):
        if not isinstance(sign, Real | np.bool_) or sign not in (-1, 0, 1):
            raise ValueError(f"monotone_constraints must be 1, -1 or 0, but has {sign!r} for {schema.name(place)!r}")
        if sign and schema[place].kind == "category":
            raise ValueError(
                f"monotone_constraints cannot order the categories of {schema.name(place)!r}: "
                "make it numeric, or an ordered categorical"
            )
        direction[place] = float(sign)
    return direction


def _read_groups(schema: Schema, given: Any) -> np.ndarray:
    """Parse `interaction_constraints` into a membership mask, (columns, groups). None gives no groups."""
    listed = [] if given is None else list(given)
    groups = np.zeros((schema.n_columns, 0 if given is None else max(1, len(listed))), bool)
    for index, group in enumerate(listed):
        if not is_sequence(group):
            raise ValueError(f"interaction_constraints must be a list of lists of columns, but holds {group!r}")
        groups[find_columns(group, schema.n_columns, schema.names, "interaction_constraints"), index] = True
    return groups
