"""Recognising Delta, Iceberg and Hudi tables, and reading the first two by their own libraries.

The Parquet files of such a table are not its rows: only its metadata says which files, rows and columns still count.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from fastboost._core.extras import need

TableFormat = Literal["Delta", "Iceberg", "Hudi"]


@dataclass(frozen=True)
class Scan:
    """One version of a table, which messages call `title`.

    `batches(columns, n_rows)` yields the same PyArrow record batches on every call, of about `n_rows` rows or fewer.
    """

    title: str
    schema: Any
    batches: Callable[[list[str], int], Iterable[Any]]


def open_table_format(filesystem: Any, path: PurePosixPath, location: str) -> Scan | None:
    """Open the table whose folder or Iceberg metadata file is at `path`, or return None if there is no such table.

    `path` is in the PyArrow `filesystem`, and `location` is the same place as a local path or a URI.
    """
    is_metadata = path.name.endswith(".metadata.json")
    name = "Iceberg" if is_metadata else _format_of(filesystem, path)
    if name is None:
        return None
    if name == "Hudi":
        raise _refusal(name, location)
    with _naming(title := f"the {name} table {location}"):
        if name == "Delta":
            return _open_delta(title, location)
        load = need("pyiceberg.table", "iceberg").StaticTable.from_metadata
        return _open_iceberg(title, load(location) if is_metadata else _load_current(load, filesystem, path, location))


def refuse_parts_of_tables(filesystem: Any, files: Iterable[PurePosixPath]) -> None:
    """Raise `ValueError` if a folder above any of `files` is a Delta, Iceberg or Hudi table."""
    for folder in sorted({folder for file in files for folder in file.parents} - {PurePosixPath(".")}):
        if name := _format_of(filesystem, folder):
            scheme = {"local": "", "gcs": "gs://"}.get(filesystem.type_name, f"{filesystem.type_name}://")
            raise _refusal(name, f"{scheme}{folder}")


def _refusal(name: TableFormat, location: str) -> ValueError:
    cure = "pass that folder itself"
    if name == "Hudi":
        cure = f"export it to Parquet, or use fb.Dataset.from_batches(hudi.HudiTable({location!r}).read, target=...)"
    return ValueError(f"the files of the {name} table {location} may hold rows that it does not have: {cure}")


@contextmanager
def _naming(title: str) -> Iterator[None]:
    """Name the table in any error. The libraries' errors share no base class but `Exception`."""
    try:
        yield
    except Exception as error:
        kind = ImportError if isinstance(error, ImportError) else ValueError
        raise kind(f"{title} cannot be read: {error}") from error


def _format_of(filesystem: Any, folder: PurePosixPath) -> TableFormat | None:
    fs = need("pyarrow.fs", "parquet")
    try:
        markers = filesystem.get_file_info([str(folder / name) for name in (".hoodie", "_delta_log", "metadata")])
        has_hudi, has_delta, has_metadata = (each.type == fs.FileType.Directory for each in markers)
        if has_hudi or has_delta:
            return "Hudi" if has_hudi else "Delta"
        names = _metadata_versions(filesystem, folder) if has_metadata else {}
    except OSError:  # A user may have no right to look above the files.
        return None
    # Any folder may be called "metadata", so one of its files must have the key that Iceberg requires.
    with _naming(f"the metadata of what may be an Iceberg table in {folder}"):
        for name in names:
            with filesystem.open_input_stream(f"{folder}/metadata/{name}", "gzip" if ".gz" in name else None) as file:
                if b'"format-version"' in file.read():
                    return "Iceberg"
    return None


def _open_delta(title: str, location: str) -> Scan:
    table, arrow = need("deltalake", "delta").DeltaTable(location), need("pyarrow", "delta")
    schema = arrow.schema(table.schema().to_arrow())

    def batches(columns: list[str], n_rows: int) -> Iterator[Any]:
        # Unlike the table's PyArrow dataset, a scan applies deletion vectors and column mapping. With more than one
        # partition, its batches would come in another order on each pass.
        config = {"datafusion.execution.target_partitions": 1, "datafusion.execution.batch_size": n_rows}
        with _naming(title):
            for rows in arrow.RecordBatchReader.from_stream(table.scan(columns, session_config=config)):
                yield rows.cast(arrow.schema(map(schema.field, columns)))  # Few of PyArrow's kernels take string views.

    return Scan(title, schema, batches)


def _metadata_versions(filesystem: Any, folder: PurePosixPath) -> dict[str, int]:
    """Return the version that each Iceberg metadata file has in its name, or 0 if it has none."""
    listed = filesystem.get_file_info(need("pyarrow.fs", "parquet").FileSelector(str(folder / "metadata")))
    matches = (re.fullmatch(r"(?:v?(\d+)(?=[-.]))?.*\.metadata\.json(\.gz)?", each.base_name) for each in listed)
    return {match[0]: int(match[1] or 0) for match in matches if match}


def _load_current(load: Callable[[str], Any], filesystem: Any, folder: PurePosixPath, location: str) -> Any:
    """Load an Iceberg table's highest version, unless its folder casts doubt on that. Only a catalog knows for sure."""
    versions = _metadata_versions(filesystem, folder)
    *others, highest = sorted(versions, key=versions.__getitem__)
    table, counts = load(f"{location}/metadata/{highest}"), Counter(versions.values())
    # A commit that lost a race repeats a version, and a table that was dropped and created again starts afresh.
    rivals = (name for name in others if counts[versions[name]] > 1 or name == others[0])
    times = (load(f"{location}/metadata/{name}").metadata.last_updated_ms for name in rivals)
    if filesystem.get_file_info(f"{folder}/metadata/version-hint.text").is_file:
        is_doubtful = load(location).metadata != table.metadata
    else:
        is_doubtful = counts[versions[highest]] > 1 or any(time > table.metadata.last_updated_ms for time in times)
    if is_doubtful:
        raise ValueError(
            "its folder does not show which version is current: pass the .metadata.json file that its catalog names"
        )
    return table


def _open_iceberg(title: str, table: Any) -> Scan:
    io, schema, tasks = need("pyiceberg.io.pyarrow", "iceberg"), table.schema(), list(table.scan().plan_files())
    for task in tasks:
        if task.file.file_format == "PARQUET":
            _refuse_far_int96(table.io.new_input(task.file.file_path))

    def batches(columns: list[str], n_rows: int) -> Iterator[Any]:
        with _naming(title):
            scan = io.ArrowScan(table.metadata, table.io, schema.select(*columns), table.scan().row_filter)
            for task in tasks:  # Given all files at once, pyiceberg would read them all ahead into memory.
                for rows in scan.to_record_batches([task]):
                    yield from (rows.select(columns).slice(start, n_rows) for start in range(0, len(rows), n_rows))

    return Scan(title, schema.as_arrow(), batches)


def _refuse_far_int96(file: Any) -> None:
    """Raise `ValueError` if a file has Spark's INT96 timestamps that would wrap around in pyiceberg's nanoseconds."""
    with file.open() as stream:
        opened = need("pyarrow.parquet", "iceberg").ParquetFile(stream, coerce_int96_timestamp_unit="us")
        for name in (each.name for each in opened.schema if each.physical_type == "INT96" and each.path == each.name):
            try:
                opened.read([name])[name].cast("timestamp[ns]")
            except ValueError:
                raise ValueError(
                    f"pyiceberg misreads INT96 timestamps outside the years 1678 to 2261, which the column {name!r} of "
                    f"{file.location} has: rewrite the table's data files"
                ) from None
