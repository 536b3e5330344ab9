"""The command's outputs: making sure that they destroy nothing, and the columns and files that `predict` writes."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fastboost._core.files import check_destination, is_stream, replacing
from fastboost.cli.reading import CODECS, PARQUET_MAGIC, STANDARD, is_parquet, suffix_of
from fastboost.data.read.periods import as_periods
from fastboost.explain.shap import shap_values
from fastboost.model.model import Model, model_data
from fastboost.model.storage.file import MAGIC

Kind = Literal["table", "model", "report"]
_SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "table": (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", *CODECS),
    "model": (".fb",),
    "report": (".html", ".htm"),
}
_OTHER_SUFFIXES = (
    ".xlsx .xlsm .xlsb .xls .ods .json .jsonl .ndjson .xml .yaml .yml .toml .feather .arrow .ipc .orc .avro .npy .npz "
    ".h5 .hdf5 .db .zstd .br .rar .tgz .ipynb .js .sh "
    ".sqlite .duckdb .sql .rds .sav .dta .pkl .pickle .joblib .onnx .zip .zst .lz4 .7z .tar .pdf .docx .png .md .py .c"
)
_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[=+\-@＝＋－＠])"  # A spreadsheet runs a cell that starts so as a formula.
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"


def is_standard_output(path: str) -> bool:
    """Return whether `path` is where the command would print."""
    return path in (STANDARD, "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


@contextmanager
def open_output(path: str) -> Iterator[IO[bytes]]:
    """Open an output. A file is replaced only once the block succeeds, and a pipe or a device is appended to."""
    if is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    codec = CODECS.get(Path(path.lower()).suffix)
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
            usual = _SUFFIXES[kind][0]
            raise ValueError(f"{path!r} is named as a format in which no {kind} is written: end it in {usual}")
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
    is_table = start.startswith(PARQUET_MAGIC) or path.suffix.lower() in CODECS or (has_header and b"\0" not in start)
    return None if not start else "table" if is_table else "other"


def predictions(model: Model, raw: np.ndarray) -> dict[str, np.ndarray]:
    """Return the output's columns by name, for the raw scores `raw`, which is (outputs, rows)."""
    data = model_data(model)
    link, levels = data.link, data.record.quantiles or []
    if link.has_spread:
        return dict(zip(("prediction", "spread"), link.transform(raw), strict=True))
    decisions = link.decide(raw, data.classes)
    if decisions.ndim == 1:
        columns = {"prediction": decisions}
    else:
        names = [f"quantile_{levels[k]}" if len(levels) > 1 else f"prediction_{k}" for k in range(len(raw))]
        columns = dict(zip(names, decisions.T, strict=True))
    if data.classes is not None:
        columns.update(zip((f"probability_{label}" for label in data.classes), link.probabilities(raw).T, strict=True))
    return columns


def reasons(model: Model, X: pa.Table, shown: pa.Table, raw: np.ndarray, count: int) -> dict[str, pa.Array]:
    """Return the name, the value and the SHAP value of each row's `count` strongest columns.

    `shown` has the model's columns as the file writes them. Of many classes, a row's likeliest is explained.
    """
    data, effects, rows = model_data(model), shap_values(model, X).values, np.arange(len(X))
    if effects.ndim == 3:
        middle = len(raw) // 2 if len(data.record.quantiles or []) > 1 else 0
        effects = effects[rows, :, middle if data.classes is None else raw.argmax(axis=0)]
    texts = pa.chunked_array([chunk for column in shown.columns for chunk in _as_reason(column).chunks], pa.string())
    columns = {}
    for rank, strongest in enumerate(np.argsort(-np.abs(effects), kind="stable").T[:count], 1):
        effect = effects[rows, strongest]
        places = pa.array(strongest, mask=effect == 0)  # A column without any effect is no reason.
        columns[f"reason_{rank}"] = pa.array(shown.column_names).take(places)
        columns[f"reason_{rank}_value"] = texts.take(pa.array(strongest * len(X) + rows, mask=effect == 0))
        columns[f"reason_{rank}_effect"] = pa.array(effect, mask=effect == 0)
    return columns


def _as_reason(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column's values as text. A vector is too long to show."""
    is_vector = pa.types.is_nested(column.type) and pa.types.is_primitive(column.type.value_type)
    return pa.chunked_array([pa.nulls(len(column), pa.string())]) if is_vector else _as_text(column)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column's values as text. Python spells those that Arrow cannot, such as UUIDs and lists."""
    if (periods := as_periods(column)) is not None:
        return pa.chunked_array([pa.array(list(map(str, periods)), pa.string(), mask=periods.isna())])
    if not isinstance(column.type, pa.BaseExtensionType | pa.DurationType):  # Arrow would drop a duration's unit.
        with suppress(pa.ArrowException):
            return column.cast(pa.string())
    return pa.chunked_array([[None if item is None else str(item) for item in column.to_pylist()]], pa.string())


def write_tables(tables: Iterable[pa.Table], path: str) -> None:
    """Write `tables` one after another to one file. There must be at least one, and all must have the same types."""
    options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix_of(path) in (".tsv", ".tab") else ",")
    start = pyarrow.parquet.ParquetWriter if is_parquet(path) else partial(pyarrow.csv.CSVWriter, write_options=options)
    with open_output(path) as file, ExitStack() as stack:
        writer = None
        for table in tables if is_parquet(path) else map(_without_formulas, tables):
            writer = writer or stack.enter_context(start(file, table.schema))
            writer.write_table(table)


def _without_formulas(table: pa.Table) -> pa.Table:
    """Return `table` with an apostrophe before any name or text that a spreadsheet would run as a formula."""

    def defused(column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_plain = pa.types.is_primitive(column.type) and not pa.types.is_duration(column.type)
        if is_plain or pa.types.is_decimal(column.type):
            return column
        text = _as_text(column)
        is_formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
        return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)

    return pa.table(list(map(defused, table.columns)), defused(pa.chunked_array([table.column_names])).to_pylist())
