"""Batches from Parquet files, or from the user's own iterator."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastboost._extras import need
from fastboost._params import is_sequence
from fastboost.data.batches import Batch
from fastboost.data.tables import open_table

BATCH_CELLS = 2**21  # read from a file at a time
FIELDS = ("X", "y", "sample_weight", "offset", "qid")
Roles = Mapping[str, Any]  # the columns that are y, sample_weight, offset and qid


def find_files(paths: Any) -> list[Path]:
    """A list keeps its order. A folder or a pattern stands for its files, sorted by name."""
    found: list[Path] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if Path(path).is_dir():
            matches = [each for each in Path(path).rglob("*.parquet") if each.is_file()]
        else:
            matches = [Path(path)] if Path(path).exists() else list(map(Path, glob.glob(os.fspath(path))))
        if not matches:
            raise FileNotFoundError(f"no Parquet file matches {os.fspath(path)!r}")
        found += sorted(each.resolve() for each in matches)
    return found


def read_files(files: list[Path], roles: Roles, columns: list[str] | None) -> Iterator[Batch]:
    """Each file's rows, a few at a time. A stored pandas index is left out."""
    parquet = need("pyarrow.parquet", "parquet")
    for path in files:
        with Batch(str(path), None).blamed(), parquet.ParquetFile(path, buffer_size=2**14, pre_buffer=False) as file:
            stored = file.schema_arrow
            index = (stored.pandas_metadata or {}).get("index_columns", [])
            features = [name for name in stored.names if name not in index] if columns is None else columns
            wanted = list(dict.fromkeys([*features, *_role_columns(roles)]))
            if absent := [name for name in wanted if name not in stored.names]:
                raise ValueError(f"it has no column {absent[0]!r}")
            for rows in file.iter_batches(max(BATCH_CELLS // len(wanted), 256), columns=wanted, use_threads=False):
                yield _split(str(path), rows, roles)


def read_iterator(make_iterator: Callable[[], Iterable[Any]], roles: Roles) -> Iterator[Batch]:
    """Frames if there are roles for their columns, and else tuples or dicts of the arguments of `fit`."""
    for number, item in enumerate(make_iterator()):
        title = f"batch {number}"
        if roles:
            with Batch(title, None).blamed():
                batch = _split(title, item, roles)
            yield batch
        elif isinstance(item, tuple | list) and len(item) in (2, 3):
            yield Batch(title, *item)
        elif isinstance(item, Mapping) and {"X", "y"} <= set(item) <= set(FIELDS):
            yield Batch(title, **item)
        else:
            raise TypeError(
                f"{title} must be (X, y), (X, y, sample_weight), a dict of {FIELDS}, or a frame with target="
            )


def _role_columns(roles: Roles) -> list[str]:
    return [name for names in roles.values() for name in (names if is_sequence(names) else [names])]


def _split(title: str, frame: Any, roles: Roles) -> Batch:
    hidden, labels = tuple(_role_columns(roles)), open_table(frame).labels or ()
    if absent := [name for name in hidden if name not in labels]:
        raise ValueError(f"it has no column {absent[0]!r}")
    vectors = {
        role: np.column_stack([frame[name] for name in names]) if is_sequence(names) else frame[names]
        for role, names in roles.items()
    }
    return Batch(title, frame, hidden=hidden, **vectors)
