"""Opening the files that the command reads. A table comes as batches of Arrow columns, whichever format it has."""

import bz2
import difflib
import gzip
import io
import itertools
import lzma
import os
import re
import sys
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fastboost._core.wording import shortened
from fastboost.cli.csv_file import CsvFile
from fastboost.cli.parts import common_types, with_types
from fastboost.data.read.parquet import parquet_columns, parquet_reader
from fastboost.data.read.periods import with_period_types

STANDARD = "-"  # This stands for standard input or output.
CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
CSV_OPTIONS = ("separator", "skip", "encoding", "decimal", "thousands", "missing", "date_format")
PARQUET_MAGIC = b"PAR1"
PARQUET_BATCH_VALUES = 2**21


def suffix_of(path: str) -> str:
    """Return the end of a file's name that says its format, in lower case, without that of any compression."""
    name = Path(path.lower())
    return name.with_suffix("").suffix if name.suffix in CODECS else name.suffix


def is_parquet(path: str) -> bool:
    """Return whether `path` is named as a Parquet file."""
    return suffix_of(path) in (".parquet", ".pq")


def open_input(path: str) -> Any:
    """Open a file or a pipe for reading bytes, which are decompressed if its name says so."""
    if path == STANDARD:
        return nullcontext(sys.stdin.buffer)
    if not os.path.exists(path):
        raise FileNotFoundError(f"there is no file {path!r}")
    return codec.open(path, "rb") if (codec := _codec_of(path)) else open(path, "rb")


def _codec_of(path: str) -> Any:
    """Return the module that decompresses a file, if any. A Parquet file may be named for the codec inside it."""
    if (codec := CODECS.get(Path(path.lower()).suffix)) and os.path.isfile(path):
        with open(path, "rb") as file:
            return None if file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC else codec
    return codec


@dataclass(frozen=True)
class TableFile:
    """An open table, whose rows can be read once. `batches(columns)` yields them. If it `is_text`, they are strings."""

    path: str
    names: list[str]
    batches: Callable[[Sequence[str]], Iterator[pa.Table]]
    is_text: bool = False
    n_title_lines: int = 0
    is_folder: bool = False  # Its rows can be read again.

    def require(self, names: Sequence[str]) -> None:
        """Raise ValueError, with the likely cause, unless the table has all the columns `names`."""
        present = set(self.names)
        if absent := [name for name in names if name not in present]:
            more = f" (nor {len(absent) - 1} more)" if len(absent) > 1 else ""
            listed = ", ".join(repr(shortened(name, 40)) for name in self.names[:6]) + ", …" * (len(self.names) > 6)
            cure = " If those are not its names, see --skip, --separator and --encoding" * self.is_text
            if near := difflib.get_close_matches(absent[0], self.names, 1, 0.75):
                cure = f" Did you mean {near[0]!r}?"
            raise ValueError(f"{self.path} has no column {absent[0]!r}{more}: it has {listed}.{cure}")

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield the rows with those `columns`, in batches. There must be a row."""
        with explaining(self.path):
            batches = self.batches(list(dict.fromkeys(columns)))
            if (first := next(batches, None)) is None:
                raise ValueError("it has no rows")
            yield from itertools.chain([first], batches)

    def types_of(self, columns: Sequence[str]) -> dict[str, pa.DataType]:
        """Return one type for each of the `columns` that differ between the files of a folder."""
        with explaining(self.path):
            return common_types(self.batches(list(dict.fromkeys(columns)))) if self.is_folder and columns else {}

    def read_whole(self, columns: Sequence[str]) -> pa.Table:
        """Return all rows with those `columns`, whose types may differ between the files of a folder."""
        tables = list(self.read(columns))
        with explaining(self.path):
            types = common_types(tables)
            return pa.concat_tables([with_types(table, types) for table in tables], promote_options="default")


@contextmanager
def open_file(given: Namespace, required: Sequence[str], inputs: Sequence[str] | None = None) -> Iterator[TableFile]:
    """Open the table that the command names. The columns `required` and a model's `inputs` show a CSV file's header."""
    path, wanted = given.table, [*required, *(inputs or ())]
    if suffix_of(path) in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise ValueError(f"{path} is a workbook: save its sheet as CSV")
    with ExitStack() as stack:
        if os.path.isdir(path) or path.endswith(".metadata.json"):
            table = _open_folder(path)
        else:
            file = stack.enter_context(open_input(path))
            with explaining(path):
                is_text = not is_parquet(path) and not (hasattr(file, "peek") and file.peek(4)[:4] == PARQUET_MAGIC)
                table = _open_csv(file, given, wanted) if is_text else _open_parquet(file, path)
        if not table.is_text and (options := [name for name in CSV_OPTIONS if getattr(given, name) is not None]):
            raise ValueError(f"--{options[0].replace('_', '-')} applies to a CSV file alone: remove it")
        table.require(required)
        yield table


def _open_csv(file: io.BufferedReader, given: Namespace, wanted: Sequence[str]) -> TableFile:
    text = io.TextIOWrapper(file, given.encoding or "utf-8", newline="")
    opened = CsvFile(text, wanted, given.separator, given.skip)
    path = "standard input" if given.table == STANDARD else given.table
    return TableFile(path, opened.names, opened.batches, True, opened.n_title_lines)


def _open_parquet(file: io.BufferedReader, path: str) -> TableFile:
    # The footer comes last, so a pipe or a compressed file is read whole.
    source = path if os.path.isfile(path) and not _codec_of(path) else pa.BufferReader(file.read())
    opened = pq.ParquetFile(source, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit="us")

    def batches(columns: Sequence[str]) -> Iterator[pa.Table]:
        n_rows = max(PARQUET_BATCH_VALUES // len(columns), 2048)
        return (_as_table(rows, columns) for rows in opened.iter_batches(n_rows, columns=columns))

    return TableFile(path, _named(opened.schema_arrow.names), batches)


def _open_folder(path: str) -> TableFile:
    def batches(columns: Sequence[str]) -> Iterator[pa.Table]:
        read = parquet_reader(path, list(columns), [])
        return (_as_table(rows, columns) for _, rows in read() if len(rows))

    with explaining(path):
        return TableFile(path, _named(parquet_columns(path)), batches, is_folder=True)


def _as_table(rows: pa.RecordBatch, columns: Sequence[str]) -> pa.Table:
    return with_period_types(pa.Table.from_batches([rows]).select(columns))


def _named(columns: Sequence[str]) -> list[str]:
    """Return `columns` without the levels of a pandas index that have no name. The others are columns like any."""
    return [name for name in columns if not re.fullmatch(r"__index_level_\d+__", name)]


@contextmanager
def explaining(path: str) -> Iterator[None]:
    """Turn an error in reading the file at `path` into a ValueError that names it."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "that")
        raise ValueError(f"{path} is not in the {encoding} encoding: pass --encoding, as cp1252 or utf-16") from None
    except (ValueError, OSError, EOFError, KeyError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
