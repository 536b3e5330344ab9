"""The files that the command names: opening them, and making sure that an output destroys nothing."""

import bz2
import gzip
import lzma
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, Literal

from fastboost._core.files import check_destination, is_stream, replacing
from fastboost.model.storage.file import MAGIC

Kind = Literal["table", "model", "report"]
STANDARD = "-"  # This stands for standard input or output.
PARQUET_MAGIC = b"PAR1"

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "table": (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", *_CODECS),
    "model": (".fb",),
    "report": (".html", ".htm"),
}
_OTHER_SUFFIXES = (
    ".xlsx .xlsm .xlsb .xls .ods .json .jsonl .ndjson .xml .yaml .yml .toml .feather .arrow .ipc .orc .avro .npy .npz "
    ".h5 .hdf5 .db .zstd .br .rar .tgz .ipynb .js .sh "
    ".sqlite .duckdb .sql .rds .sav .dta .pkl .pickle .joblib .onnx .zip .zst .lz4 .7z .tar .pdf .docx .png .md .py .c"
)


def suffix_of(path: str) -> str:
    """Return the end of a file's name that says its format, in lower case, without that of any compression."""
    name = Path(path.lower())
    return name.with_suffix("").suffix if name.suffix in _CODECS else name.suffix


def is_parquet(path: str) -> bool:
    """Return whether `path` is named as a Parquet file."""
    return suffix_of(path) in (".parquet", ".pq")


def is_standard_output(path: str) -> bool:
    """Return whether `path` is where the command would print."""
    return path in (STANDARD, "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def open_input(path: str) -> Any:
    """Open a file or a pipe for reading bytes, which are decompressed if its name says so."""
    if path == STANDARD:
        return nullcontext(sys.stdin.buffer)
    if not os.path.exists(path):
        raise FileNotFoundError(f"there is no file {path!r}")
    codec = _CODECS.get(Path(path.lower()).suffix)
    return codec.open(path, "rb") if codec else open(path, "rb")


@contextmanager
def open_output(path: str) -> Iterator[IO[bytes]]:
    """Open an output. A file is replaced only once the block succeeds, and a pipe or a device is appended to."""
    if is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    codec = _CODECS.get(Path(path.lower()).suffix)
    with (
        open(path, "ab") if is_stream(path) else replacing(path) as file,
        codec.open(file, "wb") if codec else nullcontext(file) as opened,
    ):
        yield opened


def check_outputs(inputs: list[str], outputs: Mapping[Kind, str | None]) -> None:
    """Refuse an output that cannot be written, is named as another format, or would replace another kind of file."""
    if inputs.count(STANDARD) > 1 or sum(is_standard_output(path or "") for path in outputs.values()) > 1:
        raise ValueError(f"only one input and one output can be {STANDARD!r}: name a file for the other")
    taken = [Path(path).resolve() for path in inputs]
    for kind, path in outputs.items():
        if path is None or is_standard_output(path) or (is_stream(path) and not os.path.isdir(path)):
            continue
        if any(map((target := check_destination(path)).is_relative_to, taken)):
            raise ValueError(f"the output {path!r} would replace or join another file of this command: rename it")
        taken.append(target)
        others = [suffix for other, suffixes in _SUFFIXES.items() if other != kind for suffix in suffixes]
        suffixes = {suffix_of(path), Path(path.lower()).suffix}
        if suffixes.intersection(others + _OTHER_SUFFIXES.split()) or (is_parquet(path) and len(suffixes) > 1):
            raise ValueError(
                f"{path!r} is named as a format in which no {kind} is written: end it in {_SUFFIXES[kind][0]}"
            )
        if target.exists() and _kind_of(target) not in (None, kind):
            raise ValueError(f"the output {path!r} would replace a file that is no {kind}: choose another name")


def _kind_of(path: Path) -> str | None:
    """Return what an existing file holds, by its first bytes, or None if it is empty."""
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith(MAGIC):
        return "model"
    if start.lower().startswith((b"<!doctype html", b"<html")):
        return "report"
    has_header = path.suffix.lower() in _SUFFIXES["table"] or re.match(rb"[^#\n]*([,;\t|]|prediction)", start)
    is_table = start.startswith(PARQUET_MAGIC) or path.suffix.lower() in _CODECS or (has_header and b"\0" not in start)
    return None if not start else "table" if is_table else "other"
