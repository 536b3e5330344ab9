"""Batches from Parquet files, or from the user's own iterator."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastboost._core.extras import need
from fastboost._core.rules import is_sequence
from fastboost.data.read.batches import FIELDS, Batch, blaming
from fastboost.data.read.parquet import Part, find_parts
from fastboost.data.read.tables import open_table

BATCH_CELLS = 2**21  # about how many values (rows * columns) are read from a file at a time
Roles = Mapping[str, Any]  # from an argument of `fit`, such as "y" or "sample_weight", to its column name or names


def parquet_reader(source: Any, roles: Roles, columns: list[str] | None) -> Callable[[], Iterator[Batch]]:
    """Return a function that yields the batches of `source`, which is Parquet paths or a PyArrow dataset.

    `columns` lists the features. If it is None, all columns are read except a stored pandas index.

    `roles` maps arguments of `fit`, such as "y", to the names of the columns that hold them.
    """
    is_dataset = isinstance(source, need("pyarrow.dataset", "parquet").Dataset)
    parts, others = [] if is_dataset else find_parts(source), _role_columns(roles)
    split = partial(_split, roles=roles, is_time_a_feature=columns is None or roles.get("time") in columns)

    def read_dataset() -> Iterator[Batch]:
        wanted = _wanted_columns(source.schema, {}, columns, others)
        for rows in source.to_batches(
            columns=wanted, batch_size=_batch_rows(wanted), batch_readahead=0, fragment_readahead=0
        ):
            yield split("the dataset", rows)

    def read_parts() -> Iterator[Batch]:
        for part in parts:
            with blaming(title := str(part.path)):
                yield from (split(title, rows) for rows in _read_part(part, columns, others))

    return read_dataset if is_dataset else read_parts


def read_iterator(make_iterator: Callable[[], Iterable[Any]], roles: Roles) -> Iterator[Batch]:
    """Yield each item of `make_iterator()` as a `Batch`.

    `roles` maps arguments of `fit`, such as "y", to column names, and the items are frames with those columns. If
    `roles` is empty, the items are tuples or dicts of the arguments of `fit`.
    """
    for number, item in enumerate(make_iterator()):
        title = f"batch {number}"
        if roles:
            with blaming(title):
                batch = _split(title, item, roles, is_time_a_feature=True)
            yield batch
        elif isinstance(item, tuple | list) and len(item) in (2, 3):
            yield replace(Batch(*item), title=title)
        elif isinstance(item, Mapping) and {"X", "y"} <= set(item) <= set(FIELDS):
            yield Batch(**item, title=title)
        else:
            raise TypeError(
                f"{title} must be (X, y), (X, y, sample_weight), a dict of {FIELDS}, or a frame with target="
            )


def _wanted_columns(
    schema: Any, constants: Mapping[str, Any], columns: list[str] | None, others: list[str]
) -> list[str]:
    index, present = (schema.pandas_metadata or {}).get("index_columns", []), [*schema.names, *constants]
    wanted = list(
        dict.fromkeys([*([name for name in present if name not in index] if columns is None else columns), *others])
    )
    if absent := [name for name in wanted if name not in present]:
        raise ValueError(f"it has no column {absent[0]!r}")
    return wanted


def _batch_rows(columns: list[str]) -> int:
    return max(BATCH_CELLS // len(columns), 256)


def _read_part(part: Part, columns: list[str] | None, others: list[str]) -> Iterator[Any]:
    arrow, parquet = need("pyarrow", "parquet"), need("pyarrow.parquet", "parquet")
    with part.filesystem.open_input_file(str(part.path)) as file:
        opened = parquet.ParquetFile(file, buffer_size=2**14, pre_buffer=False)
        wanted, stored = (
            _wanted_columns(opened.schema_arrow, part.constants, columns, others),
            opened.schema_arrow.names,
        )
        added, read = [name for name in wanted if name not in stored], [name for name in wanted if name in stored]
        for rows in opened.iter_batches(_batch_rows(wanted), columns=read, use_threads=False):
            for name in added:
                rows = rows.append_column(name, arrow.repeat(part.constants[name], len(rows)))
            yield rows.select(wanted) if added else rows


def _role_columns(roles: Roles) -> list[str]:
    return [name for names in roles.values() for name in (names if is_sequence(names) else [names])]


def _split(title: str, frame: Any, roles: Roles, *, is_time_a_feature: bool) -> Batch:
    """Split `frame` into a `Batch`: the columns in `roles` become per-row arguments, and the others features.

    `roles` maps arguments of `fit`, such as "y", to column names. If `is_time_a_feature`, the "time" column is a
    feature too. `title` names the batch in messages.
    """
    hidden = tuple(
        _role_columns({role: names for role, names in roles.items() if not (role == "time" and is_time_a_feature)})
    )
    labels = open_table(frame).labels or ()
    if absent := [name for name in _role_columns(roles) if name not in labels]:
        raise ValueError(f"it has no column {absent[0]!r}")
    vectors = {
        role: np.column_stack([frame[name] for name in names]) if is_sequence(names) else frame[names]
        for role, names in roles.items()
    }
    return Batch(frame, title=title, hidden=hidden, **vectors)
