"""Batches from Parquet files, or from the user's own iterator."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from fastboost._core.extras import need
from fastboost._core.rules import is_sequence
from fastboost.data.read.batches import FIELDS, Batch, blaming
from fastboost.data.read.tables import open_table

BATCH_CELLS = 2**21  # read from a file at a time
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
Roles = Mapping[str, Any]  # the columns that are y, sample_weight and the like


@dataclass(frozen=True)
class File:
    """One Parquet file."""

    path: Path
    constants: Mapping[str, Any]  # the columns that its folders give, as in year=2024/


def find_files(paths: Any) -> list[File]:
    """Return the Parquet files at some paths. A list keeps its order, and a folder or a pattern is sorted."""
    found: list[Path] = []
    roots: list[Path] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if Path(path).is_dir():
            matches = [each for each in Path(path).rglob("*.parquet") if each.is_file()]
        else:
            matches = [Path(path)] if Path(path).exists() else list(map(Path, glob.glob(os.fspath(path))))
        if not matches:
            raise FileNotFoundError(f"no Parquet file matches {os.fspath(path)!r}")
        found += sorted(Path(os.path.abspath(each)) for each in matches)
        roots += [Path(path)] if Path(path).is_dir() else [each.parent for each in matches]
    root = os.path.commonpath(list(map(os.path.abspath, roots)) or ["."])
    return list(map(File, found, _read_partitions([path.parent.relative_to(root) for path in found])))


def read_files(files: list[File], roles: Roles, columns: list[str] | None) -> Iterator[Batch]:
    """Yield each file's rows, a few at a time. A stored pandas index is left out."""
    parquet = need("pyarrow.parquet", "parquet")
    for file in files:
        title = str(file.path)
        with blaming(title), parquet.ParquetFile(file.path, buffer_size=2**14, pre_buffer=False) as opened:
            for rows in _read_file(opened, file.constants, columns, _role_columns(roles)):
                yield _split(title, rows, roles, is_time_a_feature=columns is None or roles.get("time") in columns)


def read_iterator(make_iterator: Callable[[], Iterable[Any]], roles: Roles) -> Iterator[Batch]:
    """Yield the user's batches: frames if `roles` names their columns, and else the arguments of `fit`."""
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


def _read_partitions(folders: list[Path]) -> list[dict[str, Any]]:
    # As Hive, Spark, pandas and Polars write them. A key holds integers if all of its values are.
    pairs = [[tuple(map(unquote, part.split("=", 1))) for part in folder.parts if "=" in part] for folder in folders]
    textual = {key for each in pairs for key, text in each if not re.fullmatch(rf"-?[0-9]{{1,18}}|{HIVE_NULL}", text)}
    return [
        {key: None if text == HIVE_NULL else text if key in textual else int(text) for key, text in each}
        for each in pairs
    ]


def _read_file(
    opened: Any, constants: Mapping[str, Any], columns: list[str] | None, others: list[str]
) -> Iterator[Any]:
    arrow, stored = need("pyarrow", "parquet"), opened.schema_arrow.names
    index = (opened.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    features = [name for name in [*stored, *constants] if name not in index] if columns is None else columns
    wanted = list(dict.fromkeys([*features, *others]))
    added = [name for name in wanted if name not in stored]
    if absent := [name for name in added if name not in constants]:
        raise ValueError(f"it has no column {absent[0]!r}")
    read = [name for name in wanted if name not in added]
    for rows in opened.iter_batches(max(BATCH_CELLS // len(wanted), 256), columns=read, use_threads=False):
        for name in added:
            rows = rows.append_column(name, arrow.repeat(constants[name], len(rows)))
        yield rows.select(wanted) if added else rows


def _role_columns(roles: Roles) -> list[str]:
    return [name for names in roles.values() for name in (names if is_sequence(names) else [names])]


def _split(title: str, frame: Any, roles: Roles, *, is_time_a_feature: bool) -> Batch:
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
