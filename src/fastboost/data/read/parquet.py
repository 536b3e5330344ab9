"""Reading a table from Parquet files in batches, with the Hive partition columns that their folders name."""

import datetime as dt
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from fastboost._core.extras import need
from fastboost.data.read.table_formats import Scan, open_table_format, refuse_parts_of_tables
from fastboost.data.read.tables import blaming

BATCH_CELLS = 2**21  # About this many values (rows * columns) are read from a file at a time.

TitledRows = tuple[str, Any]  # A PyArrow record batch comes after the name that messages give it.
Choose = Callable[[Any, Iterable[str]], tuple[list[str], int]]  # It picks the columns to read, and a batch's length.


@dataclass(frozen=True)
class _Part:
    """One Parquet file, at `path` in a PyArrow `filesystem`, that was found under the folder `root`.

    `constants` maps each Hive partition column to its value in this file, from folders such as year=2024/.
    """

    filesystem: Any
    path: PurePosixPath
    root: PurePosixPath
    constants: Mapping[str, Any]


def parquet_reader(source: Any, columns: list[str] | None, others: list[str]) -> Callable[[], Iterator[TitledRows]]:
    """Return a function that yields the record batches of `source`, the same ones on every call.

    `source` is a PyArrow dataset, or one or more paths of Parquet files, folders, and Delta or Iceberg tables.
    `columns` lists the features, and `others` the columns to read besides. If `columns` is None, all are read except a
    stored pandas index.
    """
    is_dataset = isinstance(source, need("pyarrow.dataset", "parquet").Dataset)
    parts = [Scan("the dataset", source.schema, partial(_scan_dataset, source))] if is_dataset else _find_parts(source)

    def choose(schema: Any, constants: Iterable[str]) -> tuple[list[str], int]:
        # A Delta table keeps pandas' column for the index, but not the note of what it is.
        index = [*(schema.pandas_metadata or {}).get("index_columns", []), "__index_level_0__"]
        present = [*schema.names, *constants]
        features = [name for name in present if name not in index] if columns is None else columns
        wanted = list(dict.fromkeys([*features, *others]))
        if absent := [name for name in wanted if name not in present]:
            raise ValueError(f"it has no column {absent[0]!r}")
        return wanted, max(BATCH_CELLS // len(wanted), 256)

    def read() -> Iterator[TitledRows]:
        for part in parts:
            yield from _read_scan(part, choose) if isinstance(part, Scan) else _read_part(part, choose)

    return read


def parquet_columns(path: str) -> list[str]:
    """Return the names of the columns that any file at `path` has, with those of a stored pandas index."""
    names = []
    for part in _find_parts(path):
        if isinstance(part, Scan):
            names += part.schema.names
        else:
            with _opened(part) as opened:
                names += [*opened.schema_arrow.names, *part.constants] if opened.metadata.num_rows else []
    return list(dict.fromkeys(names))


def _scan_dataset(dataset: Any, columns: list[str], n_rows: int) -> Iterator[Any]:
    return dataset.to_batches(columns=columns, batch_size=n_rows, batch_readahead=0, fragment_readahead=0)


def _read_scan(scan: Scan, choose: Choose) -> Iterator[TitledRows]:
    with blaming(scan.title):
        wanted, n_rows = choose(scan.schema, ())
    batches = filter(len, scan.batches(wanted, n_rows))
    if (first := next(batches, None)) is None:
        raise ValueError(f"{scan.title} has no rows")
    return ((scan.title, rows) for rows in itertools.chain([first], batches))


@contextmanager
def _opened(part: _Part) -> Iterator[Any]:
    parquet = need("pyarrow.parquet", "parquet")
    with blaming(str(part.path)), part.filesystem.open_input_file(str(part.path)) as file:
        # In PyArrow's default of nanoseconds, Spark's INT96 timestamps would wrap around after the year 2262.
        yield parquet.ParquetFile(file, buffer_size=2**14, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _read_part(part: _Part, choose: Choose) -> Iterator[TitledRows]:
    arrow = need("pyarrow", "parquet")
    with _opened(part) as opened:
        if not opened.metadata.num_rows:  # A job that had no rows may not have written any columns either.
            return
        (wanted, n_rows), stored = choose(opened.schema_arrow, part.constants), opened.schema_arrow.names
        added, read = [name for name in wanted if name not in stored], [name for name in wanted if name in stored]
        for rows in opened.iter_batches(n_rows, columns=read, use_threads=False):
            for name in added:
                rows = rows.append_column(name, arrow.repeat(part.constants[name], len(rows)))
            yield str(part.path), rows.select(wanted) if added else rows


def _find_parts(paths: Any) -> Sequence[_Part | Scan]:
    """Return the Parquet files and the tables at `paths`: a file, folder, glob pattern or URI, or a list of those.

    A list keeps its order. The files of a folder or a pattern are in natural sort order.
    """
    parts = [part for path in ([paths] if isinstance(paths, str | os.PathLike) else paths) for part in _parts_at(path)]
    files = [part for part in parts if isinstance(part, _Part)]
    for filesystem, run in itertools.groupby(files, lambda part: part.filesystem):
        refuse_parts_of_tables(filesystem, (part.path for part in run))
    n_shared = len(os.path.commonprefix([part.root.parts for part in files]))
    keys = iter(_read_keys([PurePosixPath(*part.path.parts[n_shared:]) for part in files]))
    return [replace(part, constants=next(keys)) if isinstance(part, _Part) else part for part in parts]


def _parts_at(given: Any) -> Sequence[_Part | Scan]:
    fs, text = need("pyarrow.fs", "parquet"), os.fspath(given)
    is_local = "://" not in text
    filesystem, path = (fs.LocalFileSystem(), _absolute(text)) if is_local else fs.FileSystem.from_uri(text)
    # On Windows, PyArrow raises an error for a path that has a pattern's characters.
    kind = fs.FileType.NotFound if is_local and not os.path.exists(path) else filesystem.get_file_info(path).type
    root, location = PurePosixPath(path), path if filesystem.type_name == "local" else text.rstrip("/")
    may_be_table = kind == fs.FileType.Directory or path.endswith(".metadata.json")
    if may_be_table and (table := open_table_format(filesystem, root, location)):
        return [table]
    if kind == fs.FileType.File:
        return [_Part(filesystem, root, root.parent, {})]
    matches = [path] if kind == fs.FileType.Directory else []
    if is_local and not matches:
        matches = list(map(_absolute, glob.glob(text, recursive=True)))
        root = PurePosixPath(os.path.commonpath([*map(os.path.dirname, matches)] or ["."]).replace("\\", "/"))
    fixed = PurePosixPath(re.split(r"[*?[]", path)[0] + "_").parent if matches != [path] else root
    found = sorted({file for match in matches for file in _list_files(filesystem, match)}, key=_natural)
    found = [file for file in found if not _is_hidden(file.parts[len(fixed.parts) :]) and _is_part(filesystem, file)]
    if is_local:  # Drop the files that are reached a second time through a symbolic link.
        links_first = sorted(found, key=lambda file: _absolute(os.path.realpath(file)) == str(file))
        found = sorted({os.path.realpath(file): file for file in links_first}.values(), key=_natural)
    if not found:
        raise FileNotFoundError(f"no Parquet file matches {text!r}")
    return [_Part(filesystem, file, root, {}) for file in found]


def _absolute(path: str) -> str:
    return os.path.abspath(path).replace(os.sep, "/")


def _list_files(filesystem: Any, path: str) -> list[PurePosixPath]:
    # Passing an empty schema stops PyArrow from opening any file.
    arrow, dataset = need("pyarrow", "parquet"), need("pyarrow.dataset", "parquet")
    listed = dataset.dataset(path, arrow.schema([]), "parquet", filesystem, ignore_prefixes=["."])
    return list(map(PurePosixPath, listed.files))


def _is_hidden(names: Sequence[str]) -> bool:
    """Return whether any path component is hidden by Spark's rule: _temporary and _metadata are, _year=2024 is not."""
    return any(name.startswith("_") and "=" not in name for name in names)


def _is_part(filesystem: Any, file: PurePosixPath) -> bool:
    """Return whether `file` is Parquet, by its suffix or its leading magic bytes.

    The footer is not checked, so that a truncated file raises an error later instead of being skipped.
    """
    if file.suffix == ".parquet":
        return True
    with filesystem.open_input_file(str(file)) as opened:
        return opened.read(4) in (b"PAR1", b"PARE")


def _natural(file: PurePosixPath) -> list[Any]:
    """Return the key for natural sort order: runs of digits compare as numbers, and ties are broken by spelling."""
    return [
        ([int(run) if place % 2 else run for place, run in enumerate(re.split("([0-9]+)", name))], name)
        for name in file.parts
    ]


def _read_keys(paths: Sequence[PurePosixPath]) -> list[dict[str, Any]]:
    """Return the Hive partition values that the folders of each of `paths` name, by column, outermost first.

    PyArrow reads them as text, because its own choice of types would merge "007" with "7", leave dates as text, and
    refuse a column that is null in every file.
    """
    arrow, dataset = need("pyarrow", "parquet"), need("pyarrow.dataset", "parquet")
    names = dict.fromkeys(unquote(each.split("=")[0]) for path in paths for each in path.parent.parts if "=" in each)
    hive = dataset.HivePartitioning(arrow.schema([(name, arrow.string()) for name in names]))
    texts = [dataset.get_partition_keys(hive.parse(str(path))) for path in paths]
    values = {name: _read_values({each.get(name) for each in texts} - {None}) for name in names}
    return [{name: values[name].get(each[name]) for name in names if name in each} for each in texts]


def _read_values(texts: set[str]) -> dict[str, Any]:
    """Map a partition column's strings to values: integers or dates if all parse to distinct ones, and else text.

    A month may have a leading zero, but a longer number with one is a code, such as a postcode.
    """
    for pattern, parse in (
        (r"-?(0[0-9]?|[1-9][0-9]{0,17})", int),
        (r"[0-9]{4}-[0-9]{2}-[0-9]{2}", dt.date.fromisoformat),
    ):
        try:
            values = {text: parse(text) for text in texts if re.fullmatch(pattern, text)}
        except ValueError:
            continue
        if len(set(values.values())) == len(texts):
            return values
    return {text: text for text in texts}
