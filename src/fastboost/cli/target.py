"""The target column of a file: whether it is classes or numbers, and which rows have one."""

from typing import Literal

import numpy as np
import pyarrow as pa

from fastboost.data.read.amounts import Amount, Unit
from fastboost.data.read.columns import LabelColumn, NumberColumn, as_labels
from fastboost.data.read.spellings import Notation, find_spellings
from fastboost.data.read.strings import MISSING_MARKERS, is_gap, parse_number
from fastboost.data.read.tables import read_column
from fastboost.data.schema.column import ColumnSpec

Task = Literal["classes", "numbers"]
MAX_WHOLE_CLASSES = 30  # Up to so many whole numbers may be classes as well as amounts.
MAX_WORD_CLASSES = 10  # With more values, text that mostly looks like numbers is not taken for classes.


def guess_task(column: pa.ChunkedArray, name: str, notation: Notation) -> Task:
    """Return the kind of a target. Raise ValueError if it may be either kind, or seems to be neither."""
    raw = read_column(column)
    if isinstance(raw, NumberColumn):
        return _task_of_numbers(np.unique(raw.floats().astype(np.float64)), name)
    if not isinstance(raw, LabelColumn):
        raise ValueError(f"the target {name!r} holds times or lists: it must be numbers or classes")
    found = find_spellings(counts := raw.counts(), notation)
    texts = [str(label) for label in counts if not _is_gap(label, notation)]
    if found.fitting and isinstance(unit := found.fitting[0], Unit) and None not in map(unit.parse, texts):
        return _task_of_numbers(np.unique(np.array(list(map(unit.parse, texts)))), name)
    if len(texts) > MAX_WORD_CLASSES and 2 * sum(_is_amount(text) for text in texts) > len(texts):
        odd = next((text for text in texts if not _is_amount(text)), texts[0])
        raise ValueError(
            f"the target {name!r} looks like numbers, but has text such as {odd!r:.40}. Pass --missing if that marks "
            "a missing value; else mend it, or pass --task classes"
        )
    if len(texts) > max(len(column) // 2, MAX_WORD_CLASSES):
        raise ValueError(
            f"the target {name!r} is text that seldom repeats, so it has no classes: is it the right column?"
        )
    return "classes"


def _is_amount(text: str) -> bool:
    return parse_number(text) is not None or bool((amount := Amount.of(text)) and not amount.may_be_code)


def _is_gap(label: object, notation: Notation) -> bool:
    return label is None or is_gap(str(label)) or str(label).strip() in notation.missing


def _task_of_numbers(distinct: np.ndarray, name: str) -> Task:
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) > MAX_WHOLE_CLASSES or np.any(distinct != np.floor(distinct)):
        return "numbers"
    if len(distinct) > 2:
        raise ValueError(
            f"the target {name!r} is {len(distinct)} different whole numbers, which may be codes or amounts: pass "
            "--task classes or --task numbers"
        )
    return "classes"


def has_target(column: pa.ChunkedArray, task: Task, notation: Notation) -> np.ndarray:
    """Return a mask of the rows whose target is not missing."""
    if isinstance(raw := read_column(column), NumberColumn):
        return ~np.isnan(raw.floats())
    labels = as_labels(raw)
    texts = ["" if label is None else str(label).strip() for label in labels.values]
    # Beside two classes, "NA" is a missing value. Beside more, it may be a region.
    markers = MISSING_MARKERS - {"None"} if len(set(texts) - MISSING_MARKERS - {""}) == 2 else ()
    missing = {"", "#N/A", *markers, *notation.missing}
    is_known = [not (text in missing or (task == "numbers" and is_gap(text))) for text in texts]
    return np.array([*is_known, False])[labels.codes]


def as_known_classes(column: pa.ChunkedArray, classes: np.ndarray, name: str) -> np.ndarray:
    """Return a target without missing values as a model's own `classes`, however the file has typed them."""
    codes = ColumnSpec("category", tuple(classes.tolist())).encode(read_column(column))
    if len(unknown := np.flatnonzero(np.isnan(codes))):
        label = column[int(unknown[0])].as_py()
        raise ValueError(f"the target {name!r} has the class {label!r:.40}, which the model was not fitted on")
    return classes[codes.astype(np.intp)]
