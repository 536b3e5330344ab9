"""`Novelty`, the feature that tells a row of a new group or series from one that training had."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.rows import WeightedRows
from fastboost._kernels.ingest.hashing import factorise
from fastboost._kernels.predict.features import NoveltyStep
from fastboost.data.matrix import AnyMatrix, column_of
from fastboost.data.pooling import RowIdentities
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived, NextArray, expect
from fastboost.features.statistics import combine_codes

RADICES = {1: 2**52, 2: 2**31}  # These are the bases of the keys, by the number of columns.


@dataclass(frozen=True, eq=False)
class Novelty(Derived):
    """Is 1 if training had no row with the same values in one or two `columns`, and else 0.

    The columns may hold any numbers. `scales` spread their values over the digits of a key: see `novelty.h`.
    """

    kind: ClassVar[str] = "novelty"
    columns: tuple[int, ...]
    scales: np.ndarray  # (columns,) of powers of two
    keys: np.ndarray  # int64, ascending
    parts: tuple[str, ...] = ("new",)

    @classmethod
    def of(
        cls,
        matrix: AnyMatrix,
        columns: tuple[int, ...],
        schema: Schema,
        rows: WeightedRows,
        identities: RowIdentities | None = None,
    ) -> tuple[Self, np.ndarray]:
        """Return the feature for a training table, and each row's key, which is negative if it counts as new.

        Given `identities`, so do the values that only one row and its copies have, which a model must not hold.
        """
        radix, values = RADICES[len(columns)], np.array([column_of(matrix, index) for index in columns], np.float64)
        is_known = rows.has_weight
        for index, codes in zip(columns, values, strict=True):
            is_known &= codes != schema[index].unseen if schema[index].has_unseen_code else True
        with np.errstate(over="ignore"):
            sizes = np.abs(np.where(np.floor(values) == values, values, values.astype(np.float32)))
            peaks = [rows.comm.max(each[is_known & np.isfinite(each)].max(initial=1e-30)) for each in sizes]
            scales = np.ldexp(radix / 2, -np.frexp(peaks)[1])
            digits = np.minimum(sizes * scales[:, None], radix - 2)
        codes = combine_codes(digits.T, range(len(columns)), [radix] * len(columns))
        own, places = factorise(np.where(is_known, codes, -1))
        keys = np.unique(rows.comm.join(own[own >= 0]))
        if identities:
            keys = keys[identities.are_shared(np.where(own < 0, len(keys), keys.searchsorted(own))[places], len(keys))]
            own = np.where(np.isin(own, keys), own, -1)
        return cls(columns, scales, keys if len(keys) else np.array([-1])), own[places]

    @property
    def radix(self) -> int:
        """The base of the keys' digits."""
        return RADICES[len(self.columns)]

    @cached_property
    def step(self) -> NoveltyStep:
        return NoveltyStep(self.columns, self.scales, self.radix, self.keys)

    def arrays(self) -> list[np.ndarray]:
        return [self.scales, self.keys]

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        scales, keys = next_array("f8"), next_array("i8")
        expect(len(scales) == len(columns) in RADICES and len(parts) == 1, "a novelty has the wrong columns")
        are_sound = np.all((scales > 0) & (scales < np.inf)) and len(keys) and np.all(keys[1:] > keys[:-1])
        expect(are_sound, "a novelty's scales or keys are wrong")
        return cls(columns, scales, keys, parts)
