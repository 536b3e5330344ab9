"""Statistics of one column that merge across batches, and from which the column's encoding is inferred."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from fastboost._core import limits
from fastboost.data.read.columns import (
    Label,
    LabelColumn,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    VectorColumn,
    as_labels,
    is_blank,
)
from fastboost.data.read.strings import parse_numbers, parse_times
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.offsets import MixedOffsets, sightings
from fastboost.data.schema.strings import read_as_categories, read_as_text, read_strings, stand_in


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """Statistics of one column over consecutive rows. `merge` combines those of adjacent batches.

    `column` is the provisional encoding, and `counts` has the number of rows with each label.
    """

    column: ColumnSpec  # the provisional encoding, without its categories
    is_blank: bool = False  # every value was missing, so the type says little
    counts: Counter[Label] = field(default_factory=Counter)  # the number of rows with each label
    declared: str = ""  # "category" or "text", if the dtype or an option says so
    order: tuple[Label, ...] = ()  # the categories of an ordered categorical
    small: tuple[int, ...] = ()  # the minimum and maximum of the integers within ±2**53, which a float64 holds exactly
    has_gaps: bool = False  # some value is missing
    zones: frozenset[str] = frozenset()  # of the batches' datetimes, with "" for a batch that has several
    offsets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # their `sightings`
    needs_labels: bool = False  # some batches are numbers and others words, so all must be counted again as labels

    @classmethod
    def of(
        cls, raw: RawColumn, counted: np.ndarray | None = None, *, is_text: bool = False, is_whole: bool = False
    ) -> "ColumnStats":
        """Collect the statistics of `raw`, one column of one batch. Labels count only in the mask `counted`.

        `is_text` says that the column was declared as text, and `is_whole` that there is no other batch.
        """
        if is_text:
            raw = as_labels(raw)
        if isinstance(raw, VectorColumn):
            if raw.width > limits.MAX_VECTOR_WIDTH:
                raise UnreadableColumn(
                    f"a column has vectors of {raw.width:,} numbers, and the limit is {limits.MAX_VECTOR_WIDTH:,}"
                )
            return cls(ColumnSpec("vector", width=raw.width) if raw.width else ColumnSpec(), is_blank(raw))
        if isinstance(raw, TimeColumn):
            spec = ColumnSpec("datetime", zone=raw.zone) if raw.kind == "datetime" else ColumnSpec("duration")
            stats = cls(spec, is_blank(raw))
            if not stats.column.zone or (is_whole and raw.offsets is None):
                return stats
            zone = stats.column.zone if raw.offsets is None else ""
            return replace(stats, zones=frozenset([zone]), offsets=sightings(raw.seconds, raw.utc_offsets()))
        if isinstance(raw, NumberColumn):
            origin, small = _survey_integers(raw)
            return cls(ColumnSpec(origin=origin), is_blank(raw), small=small)
        used = np.bincount((raw.codes if counted is None else raw.codes[counted]) + 1, minlength=len(raw.values) + 1)
        counts: Counter[Label] = Counter()
        for label, count in zip(raw.values, used[1:].tolist(), strict=True):
            if count and label is not None:
                counts[label] += count
        order = tuple(label for label in dict.fromkeys(raw.values) if label is not None) if raw.is_ordered else ()
        declared = "category" if raw.declared else ""
        if is_text:
            declared = "text"
        has_gaps = bool(counts.total() < used.sum())
        return cls(ColumnSpec("category"), is_blank(raw), counts, declared, order, has_gaps=has_gaps)

    def merge(self, later: "ColumnStats") -> "ColumnStats":
        """Return the combined statistics of these rows and the `later` rows. Changes `self.counts` in place."""
        if self.needs_labels or later.needs_labels:
            return replace(self, needs_labels=True)
        if self.is_blank or later.is_blank:
            return replace(self if later.is_blank else later, has_gaps=True)
        if self.contents != later.contents:
            return self._merge_with_text(later)
        column = self.column if self.column.origin or self.column.zone else later.column
        ends, (shorter, longer) = sorted(self.small + later.small), sorted([self.order, later.order], key=len)
        is_ordered = shorter and tuple(filter(set(shorter).__contains__, longer)) == shorter
        self.counts.update(later.counts)
        return ColumnStats(
            replace(column, reading=self.column.reading or later.column.reading),
            counts=self.counts,
            declared=self.declared or later.declared,
            order=longer if is_ordered else (),
            small=(*ends[:1], *ends[-1:]),
            has_gaps=self.has_gaps or later.has_gaps,
            zones=self.zones | later.zones,
            offsets=np.union1d(self.offsets, later.offsets),
        )

    @property
    def contents(self) -> str:
        """What the column holds, in words for a message."""
        if self.column.kind == "vector":
            return f"vectors of {self.column.width:,} numbers"
        if self.column.kind == "datetime":
            return "times with a zone" if self.column.zone else "local times"
        return {"category": "categories"}.get(self.column.kind, f"{self.column.kind}s")

    def conclude(self, title: str) -> ColumnSpec:
        """Infer the column's encoding, once all batches are merged. `title` names the column in messages."""
        if len(self.zones) > 1 or "" in self.zones:
            return replace(self.column, zone="UTC", offsets=MixedOffsets.of(self.offsets))
        if self.column.kind != "category":
            would_merge = len(set(self.small)) > 1 and any(abs(end - self.column.origin) > 2**53 for end in self.small)
            return replace(self.column, origin=0) if would_merge else self.column
        if self.declared == "text":
            return read_as_text(self.counts, self.has_gaps, title)
        if self.order:
            return ColumnSpec("ordinal", self.order, unseen=stand_in(self.order, self.counts, self.has_gaps))
        return (read_as_categories if self.declared else read_strings)(self.counts, self.has_gaps, title)

    def _merge_with_text(self, later: "ColumnStats") -> "ColumnStats":
        """Merge batches of strings with batches that a CSV reader has typed as numbers or datetimes.

        If all the strings parse as such, that is the column's type. If numbers meet words, the result `needs_labels`.
        """
        text, typed = (self, later) if self.column.kind == "category" else (later, self)
        if text.column.kind == "category" and not text.declared and typed.column.kind in ("number", "datetime"):
            labels = LabelColumn(np.arange(len(text.counts)), list(text.counts))
            parsed, failed = parse_numbers(labels) if typed.column.kind == "number" else parse_times(labels)
            if not failed:
                merged = typed.merge(ColumnStats.of(parsed))
                return replace(merged, column=replace(merged.column, reading="parsed"))
            if typed.column.kind == "number":
                return replace(text, needs_labels=True)
        raise UnreadableColumn(f"it holds {later.contents} here, and {self.contents} in earlier rows: convert one")


def _survey_integers(raw: NumberColumn) -> tuple[int, tuple[int, ...]]:
    """Return the column's first integer beyond ±2**53 (or 0), and the (min, max) of those within that range (or ()).

    The dtype's own minimum and maximum are taken for sentinels, and are never returned as the first.
    """
    if raw.values.dtype.kind not in "iu":
        return 0, ()
    values, extremes = raw.values if raw.missing is None else raw.values[~raw.missing], np.iinfo(raw.values.dtype)
    is_huge = (values > 2**53) | (values < -(2**53))
    huge, small = values[is_huge], values[~is_huge] if is_huge.any() else values
    huge = huge[(huge > extremes.min) & (huge < extremes.max)]
    return int(huge[0]) if len(huge) else 0, (int(small.min()), int(small.max())) if len(small) else ()
