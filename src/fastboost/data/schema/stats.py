"""What has been seen of a column, in one batch of rows or many, and how such a column is to be read."""

from dataclasses import dataclass, replace

import numpy as np

from fastboost.data.read.columns import (
    Label,
    NumberColumn,
    RawColumn,
    TimeColumn,
    UnreadableColumn,
    is_blank,
)
from fastboost.data.schema.column import ColumnSpec, sort_labels


@dataclass(frozen=True)
class ColumnStats:
    """What some consecutive rows show of one column. Those of adjacent rows merge."""

    column: ColumnSpec  # as yet without its categories
    is_blank: bool = False  # every value was missing, so the type says little
    labels: frozenset[Label | None] = frozenset()
    is_declared: bool = False
    small: tuple[int, ...] = ()  # the least and the greatest of the integers that a float can hold

    @classmethod
    def of(cls, raw: RawColumn, counted: np.ndarray | None = None) -> "ColumnStats":
        """Survey one batch's column. Categories come from the `counted` rows alone, if that mask is given."""
        if isinstance(raw, TimeColumn):
            return cls(ColumnSpec(raw.kind, zone=raw.zone if raw.kind == "datetime" else None), is_blank(raw))
        if isinstance(raw, NumberColumn):
            origin, small = _survey_integers(raw)
            return cls(ColumnSpec(origin=origin), is_blank(raw), small=small)
        used = np.bincount((raw.codes if counted is None else raw.codes[counted]) + 1, minlength=len(raw.values) + 1)
        labels = frozenset(raw.values[place] for place in np.flatnonzero(used[1:]).tolist())
        return cls(ColumnSpec("category"), is_blank(raw), labels, raw.declared)

    def merge(self, later: "ColumnStats") -> "ColumnStats":
        """Return the statistics of these rows and the later ones together."""
        if self.is_blank or later.is_blank:
            return self if later.is_blank else later
        if self.contents != later.contents:
            raise UnreadableColumn(f"it holds {later.contents} here, and {self.contents} in earlier rows: convert one")
        column = self.column if self.column.origin or self.column.zone else later.column
        ends = sorted(self.small + later.small)
        small = (*ends[:1], *ends[-1:])
        return ColumnStats(column, False, self.labels | later.labels, self.is_declared or later.is_declared, small)

    @property
    def contents(self) -> str:
        """What the column holds, in words for a message."""
        if self.column.kind == "datetime":
            return "times with a zone" if self.column.zone else "local times"
        return {"category": "categories"}.get(self.column.kind, f"{self.column.kind}s")

    def conclude(self, title: str) -> ColumnSpec:
        """Decide how the column is read, now that all rows have been seen."""
        categories = sort_labels(set(self.labels), title)
        if categories and not self.is_declared and isinstance(categories[0], str) != isinstance(categories[-1], str):
            raise UnreadableColumn(
                f"{title} mixes numbers such as {categories[0]!r} with text such as {categories[-1]!r}: "
                "convert it to numbers, or list it in categorical_features"
            )
        would_merge = len(set(self.small)) > 1 and any(abs(end - self.column.origin) > 2**53 for end in self.small)
        return replace(self.column, categories=categories, origin=0 if would_merge else self.column.origin)


def _survey_integers(raw: NumberColumn) -> tuple[int, tuple[int, ...]]:
    # The first that a float cannot hold, or 0; and the ends of those that it can. The type's own limits are markers.
    if raw.values.dtype.kind not in "iu":
        return 0, ()
    values, extremes = raw.values if raw.missing is None else raw.values[~raw.missing], np.iinfo(raw.values.dtype)
    is_huge = (values > 2**53) | (values < -(2**53))
    huge, small = values[is_huge], values[~is_huge] if is_huge.any() else values
    huge = huge[(huge > extremes.min) & (huge < extremes.max)]
    return int(huge[0]) if len(huge) else 0, (int(small.min()), int(small.max())) if len(small) else ()
