"""Finding the categories that new training rows have, and that an earlier model's schema lacks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from fastboost._core.rows import Communicator
from fastboost.data.read.columns import Label, UnreadableColumn, as_labels
from fastboost.data.read.strings import is_gap
from fastboost.data.read.tables import RawTable
from fastboost.data.schema.column import UNSEEN, ColumnSpec, sort_labels
from fastboost.data.schema.matching import spelt_as_text
from fastboost.data.schema.new_values import is_mistyped
from fastboost.data.schema.schema import Schema

Additions = Mapping[int, tuple[Label, ...]]  # by column index


def find_additions(schema: Schema, tables: Iterable[RawTable], comm: Communicator) -> Additions:
    """Return the new categories in all workers' `tables`, in the order of the codes that they are to get.

    Ids and free text get none, and nor do ordered categories, since a new one's place is unknown.
    """
    columns = {
        index: column
        for index, column in schema.special.items()
        if column.kind == "category" and column.reading not in ("id", "text", "hashed") and column.categories
    }
    found: dict[int, set[Label]] = defaultdict(set)
    for table in tables if columns else ():
        places = schema.places_in(table) if table.n_rows else ()
        for index in (index for index in columns if places):
            with suppress(UnreadableColumn):  # encoding will say so, and name the batch
                found[index] |= _new_labels(columns[index], table, places[index])
    everyone, additions = comm.gather(dict(found)), {}
    for index in columns:
        if labels := set[Label]().union(*(each.get(index, ()) for each in everyone)):
            additions[index] = sort_labels(spelt_as_text(dict.fromkeys(labels, 1))[0], f"column {schema.name(index)!r}")
    return additions


def _new_labels(column: ColumnSpec, table: RawTable, place: int) -> set[Label]:
    raw = as_labels(table.read(place))
    used = (raw.values[code] for code in np.unique(raw.codes).tolist() if code >= 0)
    unseen = (label for label in used if label is not None and column.code_of(label) == UNSEEN)
    return {label for label in unseen if not is_gap(label) and not is_mistyped(column, label)}
