"""The target column of a file: whether it is classes or numbers, and which rows have one."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from fastboost.data.read.columns import LabelColumn, NumberColumn, as_labels
from fastboost.data.read.strings import MISSING_MARKERS, parse_number
from fastboost.data.read.tables import read_column
from fastboost.data.schema.column import ColumnSpec

MAX_WHOLE_CLASSES = 10  # Whole numbers with more distinct values are taken for amounts.
_AMOUNT = re.compile(r"\W{0,3}\d[\d.,' \xa0]*\W{0,3}")  # This matches "1,5", "$1,200" and "12 %".


def has_target(column: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of the rows whose target is not missing."""
    labels = as_labels(read_column(column))
    texts = ["" if label is None else str(label).strip() for label in labels.values]
    # Beside two classes, "NA" is a missing value. Beside more, it may be a region.
    missing = {"", "#N/A", *(MISSING_MARKERS - {"None"} if len(set(texts) - MISSING_MARKERS - {""}) == 2 else ())}
    is_known = [text not in missing for text in texts]
    return np.array([*is_known, False])[labels.codes]


def guess_task(column: pa.ChunkedArray, name: str) -> Literal["classes", "numbers"]:
    """Return the kind of a target without missing values. Raise ValueError for text that seems to be neither kind."""
    raw = read_column(column)
    if isinstance(raw, NumberColumn):
        distinct = np.unique(raw.values).astype(np.float64)
        is_few = len(distinct) <= min(MAX_WHOLE_CLASSES, max(len(column) // 2, 2))
        return "classes" if is_few and np.all(distinct == np.floor(distinct)) else "numbers"
    if not isinstance(raw, LabelColumn):
        raise ValueError(f"the target {name!r} holds times: it must be numbers or classes")
    texts = [str(label).strip() for label in raw.values if label is not None]
    if len(texts) > MAX_WHOLE_CLASSES and 2 * sum(bool(_AMOUNT.fullmatch(text)) for text in texts) > len(texts):
        odd = next((text for text in texts if parse_number(text) is None), texts[0])
        raise ValueError(
            f"the target {name!r} looks like numbers, but has text such as {odd!r:.40}. Pass --thousands ',' for "
            "1,200.5, or --decimal ',' for 1.200,5, or --missing for a marker of missing values; else mend it, or "
            "pass --task classes"
        )
    if len(texts) > max(len(column) // 2, MAX_WHOLE_CLASSES):
        raise ValueError(
            f"the target {name!r} is text that seldom repeats, so it has no classes: is it the right column?"
        )
    return "classes"


def as_known_classes(column: pa.ChunkedArray, classes: np.ndarray, name: str) -> np.ndarray:
    """Return a target without missing values as a model's own `classes`, however the file has typed them."""
    codes = ColumnSpec("category", tuple(classes.tolist())).encode(read_column(column))
    if len(unknown := np.flatnonzero(np.isnan(codes))):
        label = column[int(unknown[0])].as_py()
        raise ValueError(f"the target {name!r} has the class {label!r:.40}, which the model was not fitted on")
    return classes[codes.astype(np.intp)]
