"""Warnings about the values that new rows bring to a categorical column."""

from typing import TYPE_CHECKING

import numpy as np

from fastboost._core.warn import warn
from fastboost.data.read.columns import Label, LabelColumn
from fastboost.data.read.strings import is_blank_label
from fastboost.data.read.tables import RawTable
from fastboost.warnings import ReadingWarning, UnseenCategoryWarning

if TYPE_CHECKING:
    from fastboost.data.schema.column import ColumnSpec
    from fastboost.data.schema.schema import Schema

MIN_NEW_ROWS = 10  # a warning about unseen categories needs this many rows with one in a batch
MIN_NEW_SHARE = 0.9  # and they must be this fraction of the batch's non-missing rows


def is_ambiguous(column: "ColumnSpec", label: Label) -> bool:
    """Return whether `label` is a number or a boolean that may stand for several of the column's categories."""
    if isinstance(label, str) or label in column.codes or column.reading == "hashed":
        return False
    return len(column.matcher.candidates(label)) > 1


def is_mistyped(column: "ColumnSpec", label: Label) -> bool:
    """Return whether `label` is a number where the column's categories are all words, or the reverse."""
    if column.matcher.has_type_of(label) or not column.categories:
        return False
    return not (column.keeps_strings or column.reading == "hashed" or is_blank_label(label))


def warn_if_ambiguous(column: "ColumnSpec", raw: LabelColumn, title: str) -> None:
    """Warn if the reader of `raw` has lost a difference, as between "007" and "7". `title` names the column."""
    for label in raw.values:
        if type(label) is not str and label is not None and is_ambiguous(column, label):
            *_, other, chosen = (column.categories[code] for code in column.matcher.candidates(label))
            warn(
                ReadingWarning(
                    f"{title} has the value {label!r}, which in training was either {other!r:.40} or {chosen!r:.40}, "
                    "and is taken for the latter: read the column as text, as with dtype=str"
                )
            )
            return


def warn_if_codes(schema: "Schema", array: RawTable, library: str) -> None:
    """Warn if `library`, which the model was imported from, would read the numbers of `array` as other categories."""
    for index, column in sorted(schema.special.items()):
        if not column.has_categories or column.reading == "hashed":
            continue
        code = next((code for code, label in enumerate(column.categories) if label != code), None)
        if code is not None and array.numbers() is not None:
            warn(
                ReadingWarning(
                    f"{library} reads an array's numbers in column {schema.name(index)!r} as category codes, where "
                    f"{code} stands for {column.categories[code]!r:.40}, but fastboost reads them as the categories "
                    "themselves: pass a frame or a dict of the categories"
                )
            )
            return


def warn_if_unseen(column: "ColumnSpec", raw: LabelColumn, is_unseen: np.ndarray, title: str) -> None:
    """Warn if nearly all rows of `raw` are unseen, unless that is the column's nature, or if all are of another type.

    `is_unseen` has an item for each of `raw.values`, and a last one for missing values. `title` names the column.
    """
    if column.keeps_strings or not column.categories:
        return
    new = np.flatnonzero(is_unseen[raw.codes])
    if not len(new) or (example := raw.values[raw.codes[new[0]]]) is None:
        return
    n_present = np.count_nonzero(np.array([*(each is not None for each in raw.values), False])[raw.codes])
    is_mostly_new = not column.reading and len(new) >= max(MIN_NEW_ROWS, MIN_NEW_SHARE * n_present)
    if is_mostly_new or (len(new) == n_present and is_mistyped(column, example)):
        warn(
            UnseenCategoryWarning(
                f"in {title}, {len(new):,} of {len(raw.codes):,} rows have a category that training did not: they "
                f"have {example!r:.40} where it had {column.categories[0]!r:.40}. Check their type and spelling, or "
                "fit again"
            )
        )
