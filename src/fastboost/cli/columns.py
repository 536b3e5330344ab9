"""Handing a file's columns to the library, which finds out what their text means, and telling the target's task.

Plain numbers are too many to look at one by one. Where the library's reading of them is sure, Arrow casts them at once.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastboost.data.read.amounts import Amount, Mark, Unit
from fastboost.data.read.columns import LabelColumn, NumberColumn, as_labels
from fastboost.data.read.dates import TimeStyle, order_of
from fastboost.data.read.spellings import Notation, find_spellings
from fastboost.data.read.strings import GAP_MARKERS, MISSING_MARKERS, is_gap, parse_number
from fastboost.data.read.tables import read_column
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema

Task = Literal["classes", "numbers"]
MAX_WHOLE_CLASSES = 30  # Up to so many whole numbers may be classes as well as amounts.
MAX_WORD_CLASSES = 10  # With more values, text that mostly looks like numbers is not taken for classes.
SAMPLE_VALUES = 50  # The library is shown so many of a column's values that have a point or a comma.


def stated_notation(given: Namespace) -> Notation:
    """Return what the command's options say about how the file is written."""
    thousands, formats = given.thousands or "", tuple(filter(None, [given.date_format]))
    if given.thousands is not None and (len(thousands) != 1 or thousands in f"0123456789{given.decimal or ''}"):
        raise ValueError("--thousands must be one character, and not the decimal mark")
    decimal: Mark = given.decimal or ("." if thousands == "," else "," if thousands == "." else "")
    missing = [each.strip() for each in given.missing or ()]
    missing += [f"{each}{decimal or '.'}{'0' * n}" for each in missing if each.lstrip("-").isdigit() for n in (1, 2, 3)]
    return Notation(decimal, thousands.strip(".,"), order_of(formats), formats, tuple(missing), is_of_file=True)


def cast_sure_numbers(table: pa.Table, stated: Notation, left: Collection[str]) -> tuple[pa.Table, dict[str, Mark]]:
    """Return a table of text with its plain numbers cast, apart from the columns `left`, and their decimal marks."""
    columns, marks = dict(zip(table.column_names, table.columns, strict=True)), dict[str, Mark]()
    for name in columns.keys() - left:
        text = _without_gaps(columns[name], stated)
        present, style = text.drop_null(), TimeStyle(formats=stated.date_formats)
        first = present.unique()[:SAMPLE_VALUES].to_pylist() if style.formats else []
        if not len(present) or 2 * sum(map(bool, map(style.parse_by_format, first))) > len(first):
            continue
        marked = present.filter(pc.or_(pc.match_substring(present, "."), pc.match_substring(present, ",")))
        found = find_spellings(Counter(marked[:SAMPLE_VALUES].to_pylist()), stated).fitting
        mark: Mark = found[0].decimal_mark if len(found) == 1 and isinstance(found[0], Unit) else ""
        if (len(marked) and not mark) or (numbers := _cast(text, mark, as_integers=not mark)) is None:
            continue
        # Leading zeros, or two spellings of one number, may mean codes.
        has_zeros = not mark and pc.any(pc.match_substring_regex(present, r"^0[\dxX]")).as_py()
        if not has_zeros and pc.count_distinct(numbers) == pc.count_distinct(present):
            columns[name] = numbers
            marks |= {name: mark} if mark else {}
    return pa.table(columns), marks


def cast_known_numbers(table: pa.Table, schema: Schema) -> pa.Table:
    """Return a table of text, which has the columns of `schema`, with those cast that are plainly its numbers."""

    def cast(text: pa.ChunkedArray, column: ColumnSpec) -> pa.ChunkedArray:
        if not (column.kind == "number" or column.serial) or column.origin or str(column.unit or ""):
            return text
        mark = column.unit.decimal_mark if column.unit else "."
        if column.markers or (numbers := _cast(text, mark)) is None:
            numbers = _cast(_without_gaps(text, Notation(missing=column.markers)), mark)
        return text if numbers is None else numbers

    return pa.table([cast(text, schema[index]) for index, text in enumerate(table.columns)], table.column_names)


def _without_gaps(text: pa.ChunkedArray, notation: Notation) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    is_marker = pc.is_in(pc.ascii_lower(text), pa.array(sorted(GAP_MARKERS), text.type))
    return pc.if_else(pc.or_(is_marker, pc.is_in(text, pa.array(notation.missing, text.type))), None, text)


def _cast(text: pa.ChunkedArray, mark: str, *, as_integers: bool = False) -> pa.ChunkedArray | None:
    """Return the numbers that `text` writes with that decimal `mark` and no other, or None if it has anything else."""
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    for kind in [pa.int64()] * as_integers + [pa.float64()]:
        try:
            return text[:100].cast(kind) and text.cast(kind)  # A cast that fails is slow, since it goes on to the end.
        except pa.ArrowInvalid:
            continue
    return None


def with_marks(schema: Schema, marks: Mapping[str, Mark], notation: Notation) -> Schema:
    """Return `schema` with the decimal `marks` of the columns that were cast, if any in the table is a comma."""
    if "," not in (notation.decimal, *marks.values()):
        return schema
    spelt = {
        index: ColumnSpec(unit=Unit("", "", marks[name], notation.thousands))
        for index, name in enumerate(schema.names or ())
        if name in marks and index not in schema.ignored and index not in schema.special
    }
    return replace(schema, special={**schema.special, **spelt})


def for_file(schema: Schema, remembered: Notation, stated: Notation) -> tuple[Schema, Notation]:
    """Return the schema and the notation for a new file: as `stated` where that differs from training, else as then."""
    before = remembered if remembered.is_of_file else Notation()
    changes = {name: value for name, value in vars(stated).items() if value and value != getattr(before, name)}
    known = replace(before, **changes)

    def respelt(column: ColumnSpec) -> ColumnSpec:
        markers = (*column.markers, *known.missing)
        if column.kind in ("datetime", "duration"):
            style = column.style or TimeStyle("hm")
            if column.kind == "datetime" and (not column.style or "date_formats" in changes):
                style = replace(style, order=known.order, formats=known.date_formats)
            return replace(column, style=style, markers=markers)
        if column.kind != "number":
            return column
        unit, has_own_mark = column.unit, column.unit or column.reading
        if "decimal" in changes or known.thousands or (known.decimal and not has_own_mark):
            own = unit or Unit("", "", ".")
            mark = own.decimal_mark if has_own_mark and "decimal" not in changes else known.decimal or "."
            unit = replace(own, decimal_mark=mark, thousands=known.thousands)
        return replace(column, unit=unit, markers=markers)

    columns = {index: respelt(schema[index]) for index in range(schema.n_columns) if index not in schema.empty}
    special = {index: column for index, column in columns.items() if column != schema[index]}
    changes |= {"target_decimal": ""} if "decimal" in changes else {}
    return replace(schema, special={**schema.special, **special}), replace(remembered, **changes)


def guess_task(column: pa.ChunkedArray, name: str, notation: Notation) -> Task:
    """Return the kind of a target. Raise ValueError if it may be either kind, or seems to be neither."""
    raw = read_column(column)
    if isinstance(raw, NumberColumn):
        return _task_of_numbers(np.unique(raw.floats().astype(np.float64)), name)
    if not isinstance(raw, LabelColumn):
        raise ValueError(f"the target {name!r} holds times or lists: it must be numbers or classes")
    found = find_spellings(counts := raw.counts(), notation)
    texts = [text for text in map(str, counts) if not is_gap(text) and text.strip() not in notation.missing]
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
