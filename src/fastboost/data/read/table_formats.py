"""Telling whether Parquet files belong to a Delta, Iceberg or Hudi table that has deleted some of their rows.

These formats delete a row by recording that in their metadata, and leave its file in place.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from fastboost._core.extras import need
from fastboost._core.warn import warn
from fastboost.warnings import TableFormatWarning

_DELTA_COMMIT = re.compile(r"[0-9]+\.json")
_ICEBERG_METADATA = re.compile(r"v?([0-9]+)(-[0-9a-f-]+)?(\.gz)?\.metadata\.json(\.gz)?")
_HUDI_BASE_FILE = re.compile(r"(?P<group>[^_]+)_[0-9-]+_(?P<instant>[0-9]+)\.parquet")
_HUDI_LOG_FILE = re.compile(r".+_[0-9]+\.(log|deletes)\..+")


class Suspicion(NamedTuple):
    """Files that may hold deleted rows, or certainly do. `cure` says how to read the table rightly."""

    is_certain: bool
    cure: str


@dataclass(frozen=True)
class Table:
    """A table's `folder` in a PyArrow `filesystem`, and the `files` under it that are about to be read."""

    filesystem: Any
    folder: PurePosixPath
    files: set[PurePosixPath]

    @property
    def location(self) -> str:
        """The folder, as the format's own reader takes it."""
        scheme = {"local": "", "gcs": "gs://"}.get(self.filesystem.type_name, f"{self.filesystem.type_name}://")
        return f"{scheme}{self.folder}"

    def listing(self, folder: str | PurePosixPath, *, recursive: bool = False) -> list[PurePosixPath]:
        """Return the files in `folder`, which is relative to the table's, by name. It need not exist."""
        selector = need("pyarrow.fs", "parquet").FileSelector(str(self.folder / folder), True, recursive)
        return sorted(PurePosixPath(each.path) for each in self.filesystem.get_file_info(selector) if each.is_file)

    def read(self, file: PurePosixPath) -> bytes:
        """Return the content of a file of metadata, which is compressed if its name says so."""
        with self.filesystem.open_input_stream(str(file), "gzip" if ".gz" in file.suffixes else None) as stream:
            return stream.read()


def check_table_formats(filesystem: Any, files: Iterable[PurePosixPath]) -> None:
    """Raise `ValueError` if `files` hold rows that a table in a folder above them has deleted. Warn if they may."""
    files_under: dict[PurePosixPath, set[PurePosixPath]] = {}
    for file in files:
        for folder in file.parents:
            files_under.setdefault(folder, set()).add(file)
    files_under.pop(PurePosixPath("."), None)  # above a bucket or a drive
    for folder, own in files_under.items():
        for name, marker, inspect in _FORMATS:
            if _is_folder(filesystem, folder / marker):
                _report(name, Table(filesystem, folder, own), inspect)


def _report(name: str, table: Table, inspect: Callable[[Table], Suspicion | None]) -> None:
    try:
        suspicion = inspect(table)
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        suspicion = Suspicion(False, f"its metadata cannot be read ({error!r:.100}), so use that format's own reader")
    if suspicion and suspicion.is_certain:
        raise ValueError(f"{table.folder} is {name}, whose files hold rows that it has removed: {suspicion.cure}")
    if suspicion:
        warn(TableFormatWarning(f"{table.folder} is {name}, whose files may hold removed rows: {suspicion.cure}"))


def _is_folder(filesystem: Any, path: PurePosixPath) -> bool:
    try:
        return filesystem.get_file_info(str(path)).type == need("pyarrow.fs", "parquet").FileType.Directory
    except OSError:  # a user may have no right to look above the files
        return False


def _inspect_delta(table: Table) -> Suspicion | None:
    """Replay the log, to learn what last happened to each file."""
    is_live: dict[PurePosixPath, bool] = {}
    has_deletion_vector: dict[PurePosixPath, bool] = {}
    for actions in _delta_versions(table):
        for kind in ("remove", "add"):  # a commit that gives a file a deletion vector does both
            for action in filter(None, (each.get(kind) for each in actions)):
                file = table.folder / unquote(action["path"])
                is_live[file], has_deletion_vector[file] = kind == "add", bool(action.get("deletionVector"))
    opened = f"deltalake.DeltaTable({table.location!r})"
    if any(map(has_deletion_vector.get, table.files)):
        # A PyArrow dataset cannot apply these, and the batches of a scan come in another order on each pass.
        return Suspicion(True, f"read it into memory with pyarrow.table({opened}.scan())")
    states = set(map(is_live.get, table.files))
    cure = f"pass {opened}.to_pyarrow_dataset() in place of the path"
    return None if states == {True} else Suspicion(False in states, cure)


def _delta_versions(table: Table) -> Iterator[list[dict[str, Any]]]:
    """Yield the actions of each commit in order, and those of the checkpoints if the first commits are gone."""
    log = table.listing("_delta_log")
    is_whole = any(file.name.lstrip("0") == ".json" for file in log)
    for file in log:
        if _DELTA_COMMIT.fullmatch(file.name):
            yield [json.loads(line) for line in table.read(file).splitlines() if line.strip()]
        elif ".checkpoint" in file.suffixes and file.suffix == ".parquet" and not is_whole:
            with table.filesystem.open_input_file(str(file)) as opened:
                checkpoint = need("pyarrow.parquet", "parquet").ParquetFile(opened)
                yield checkpoint.read(["add.path", "add.deletionVector", "remove.path"]).to_pylist()


def _inspect_iceberg(table: Table) -> Suspicion | None:
    """Compare the files with the counts in the current snapshot's summary. Their names are in Avro manifests."""
    listed = table.listing("metadata")
    versions = {int(match[1]): file for file in listed if (match := _ICEBERG_METADATA.fullmatch(file.name))}
    if not versions:  # any folder may be called "metadata"
        return None
    latest = versions[max(versions)]
    opened = f"pyiceberg.table.StaticTable.from_metadata({f'{table.location}/metadata/{latest.name}'!r})"
    cure, metadata = _from_batches(f"{opened}.scan().to_arrow_batch_reader"), json.loads(table.read(latest))
    if "format-version" not in metadata:
        return None
    summaries = {each.get("snapshot-id"): each.get("summary", {}) for each in metadata.get("snapshots", [])}
    current = summaries.get(metadata.get("current-snapshot-id"))
    if current is None or int(current.get("total-delete-files", 0)):
        return Suspicion(True, cure)
    if "total-data-files" not in current:  # the counts are optional
        operations = {summary.get("operation") for summary in summaries.values()}
        return None if operations == {"append"} else Suspicion(bool(operations - {"append", None}), cure)
    n_live = int(current["total-data-files"])
    stored = table.files | {file for file in table.listing("data", recursive=True) if file.suffix == ".parquet"}
    return None if len(stored) <= n_live else Suspicion(len(table.files) > n_live, cure)


def _inspect_hudi(table: Table) -> Suspicion | None:
    """Look beside each file for a later version of its file group, or a log of changes, by the files' names."""
    cure = _from_batches(f"hudi.HudiTable({table.location!r}).read")
    partitions = {file.parent.relative_to(table.folder) for file in table.files}
    neighbours = [file for partition in partitions for file in table.listing(partition)]
    base_files = {file: match for file in neighbours if (match := _HUDI_BASE_FILE.fullmatch(file.name))}
    by_age = sorted(base_files, key=lambda file: base_files[file]["instant"])
    latest = set({(file.parent, base_files[file]["group"]): file for file in by_age}.values())
    if table.files & (set(base_files) - latest) or any(_HUDI_LOG_FILE.fullmatch(file.name) for file in neighbours):
        return Suspicion(True, cure)
    timeline = [*table.listing(".hoodie"), *table.listing(".hoodie/timeline")]
    has_replaced_groups = any(file.suffix == ".replacecommit" for file in timeline)
    return Suspicion(False, cure) if has_replaced_groups or not table.files <= latest else None


def _from_batches(reader: str) -> str:
    return f"read it with fb.Dataset.from_batches({reader}, target=...)"


_FORMATS = (  # each with the folder that marks it
    ("a Delta table", "_delta_log", _inspect_delta),
    ("an Iceberg table", "metadata", _inspect_iceberg),
    ("a Hudi table", ".hoodie", _inspect_hudi),
)
