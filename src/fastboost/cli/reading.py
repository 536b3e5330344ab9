"""Reading a CSV or Parquet file as Arrow batches. DuckDB finds a CSV file's dialect and the types of its columns."""

import difflib
import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from fastboost._core.wording import shortened
from fastboost.data.read.strings import MISSING_MARKERS

Types = Mapping[str, str]  # by column: "BIGINT", "DOUBLE", "DATE" or "TIMESTAMP". Any other column stays as it is.

GAPS = ["", "N/A", "n/a", *sorted(MISSING_MARKERS)]  # in a column of numbers or dates
_OPTIONS = {"separator": "delim", "skip": "skip", "encoding": "encoding"}  # the command's, by DuckDB's names
_NUMBERS = ("BIGINT", "DOUBLE")


class TableFile(Protocol):
    """A file of rows. `notation` has what `predict` must know to read numbers and dates as `fit` did."""

    path: str
    names: list[str]
    notation: dict[str, str]

    def find_types(self) -> Types:
        """Return the types to read the columns as, and add the formats of any dates to `notation`."""

    def batches(self, types: Types, texts: Sequence[str], n_rows: int) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield up to `n_rows` at a time: all columns as `types` says, and the columns `texts` as they are written."""


def is_parquet(path: str) -> bool:
    """Return whether `path` is named as a Parquet file."""
    return Path(path).suffix.lower() in (".parquet", ".pq")


def open_file(given: Any, notation: Mapping[str, str]) -> TableFile:
    """Open the table that the command's arguments name. Their options take precedence over a model's `notation`."""
    if not Path(given.table).is_file():
        raise FileNotFoundError(f"there is no file {given.table!r}")
    if Path(given.table).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{given.table} is a workbook: save its sheet as CSV")
    if not Path(given.table).stat().st_size:
        raise ValueError(f"{given.table} is empty")
    options = {name: getattr(given, name) for name in (*_OPTIONS, "decimal", "thousands", "missing", "date_format")}
    options = {name: value for name, value in options.items() if value is not None}
    if not is_parquet(given.table):
        return CsvFile(given.table, options, notation)
    if options:
        raise ValueError(f"--{next(iter(options)).replace('_', '-')} applies to a CSV file alone: remove it")
    return ParquetFile(given.table)


def require_columns(file: TableFile, names: Sequence[str]) -> None:
    """Raise ValueError, with the likely cause, unless `file` has all the columns `names`."""
    if absent := [name for name in names if name not in file.names]:
        more = f" (nor {len(absent) - 1} more)" if len(absent) > 1 else ""
        listed = ", ".join(repr(shortened(name, 40)) for name in file.names[:6]) + ", …" * (len(file.names) > 6)
        cure = (
            "" if is_parquet(file.path) else " If a title or empty rows come first, pass --skip; see also --separator"
        )
        if near := difflib.get_close_matches(absent[0], file.names, 1, 0.75):
            cure = f" Did you mean {near[0]!r}?"
        elif len(file.names) == 1 and absent[0] in file.names[0]:
            cure = " Its lines differ in their number of fields, as with a note at the end, or it needs --separator"
        raise ValueError(f"{file.path} has no column {absent[0]!r}{more}: it has {listed}.{cure}")


def read_whole(file: TableFile, types: Types) -> pa.Table:
    """Return all of `file`, which must have a row."""
    if not (parts := [typed for typed, _ in file.batches(types, [], 2**20)]):
        raise ValueError(f"{file.path} has no rows")
    return pa.concat_tables(parts).combine_chunks()


class ParquetFile:
    """A `TableFile` whose columns keep their stored types. An unnamed index that pandas has stored is left out."""

    def __init__(self, path: str) -> None:
        self.path, self.notation = path, dict[str, str]()
        try:
            self.file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
        except pa.ArrowInvalid:
            raise ValueError(f"{path} is not a Parquet file, or is damaged") from None
        self.names = [name for name in self.file.schema_arrow.names if not re.fullmatch(r"__index_level_\d+__", name)]

    def find_types(self) -> Types:
        """Return no types, since the file has its own."""
        return {}

    def batches(self, types: Types, texts: Sequence[str], n_rows: int) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield up to `n_rows` at a time, with all columns and with the columns `texts`."""
        for batch in self.file.iter_batches(n_rows):
            table = pa.Table.from_batches([batch])
            yield table.select(self.names), table.select(texts)


class CsvFile:
    """A `TableFile` that is read as text and then converted, so that `fit` and `predict` type a column alike."""

    def __init__(self, path: str, options: Mapping[str, Any], notation: Mapping[str, str]) -> None:
        self.path, self.notation = path, dict(notation)
        if "decimal" in options:
            self.notation |= {"decimal": options["decimal"], "thousands": "." * (options["decimal"] == ",")}
        if "thousands" in options:
            if len(options["thousands"]) != 1 or options["thousands"] in "0123456789" + self.notation.get(
                "decimal", "."
            ):
                raise ValueError("--thousands must be one character, and not the decimal mark")
            self.notation["thousands"] = options["thousands"]
        if "missing" in options:
            self.notation["missing"] = "\n".join(options["missing"])
        self.gaps, self.options = GAPS + self.notation.get("missing", "").splitlines(), options
        if "date_format" in options:
            self.notation |= dict.fromkeys(("DATE", "TIMESTAMP"), options["date_format"])
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        self.connection.execute("SET enable_progress_bar = false")
        # Left to guess, DuckDB may take an apostrophe for a quote, or a row that starts with # for a comment.
        dialect = {"header": True, "quote": '"', "comment": ""}
        dialect |= {theirs: options[ours] for ours, theirs in _OPTIONS.items() if ours in options}
        self.source = f"{_literal(glob.escape(str(Path(path).absolute())))}, {_arguments(dialect)}"
        self.text = f"read_csv({self.source}, all_varchar = true, hive_partitioning = false)"
        with self._explaining():
            self.names = self.connection.sql(f"FROM {self.text}").columns

    def find_types(self) -> Types:
        """Return the types that fit all of each column. Words, booleans and ISO dates are left to the library."""
        wanted = {"sample_size": -1, "auto_type_candidates": [*_NUMBERS, "DATE", "TIMESTAMP"], "nullstr": self.gaps}
        names = {
            "decimal": "decimal_separator",
            "thousands": "thousands",
            "DATE": "dateformat",
            "TIMESTAMP": "timestampformat",
        }
        wanted |= {names[key]: value for key, value in self.notation.items() if key in names and value}
        query = f"SELECT Columns, DateFormat, TimestampFormat FROM sniff_csv({self.source}, {_arguments(wanted)})"
        with self._explaining():
            ((columns, *formats),) = self.connection.sql(query).fetchall()
        types = dict(zip(self.names, (column["type"] for column in columns), strict=True))
        for kind, found in zip(("DATE", "TIMESTAMP"), formats, strict=True):
            if found and kind in types.values() and not found.startswith("%Y-%m-%d"):
                if found.startswith("%y") and "date_format" not in self.options:
                    raise ValueError(f"the dates in {self.path} have an unclear year: pass --date-format, as %d.%m.%y")
                self.notation[kind] = found
        if "date_format" in self.options and not {"DATE", "TIMESTAMP"} & set(types.values()):
            raise ValueError(
                f"no column of {self.path} has dates like {self.options['date_format']}: mend --date-format"
            )
        return {name: kind for name, kind in types.items() if kind in _NUMBERS or kind in self.notation}

    def batches(self, types: Types, texts: Sequence[str], n_rows: int) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield up to `n_rows` at a time, converted and as text. A row with nothing in it is skipped."""
        columns = [*(self._converted(name, types.get(name)) for name in self.names), *map(_identifier, texts)]
        selected = ", ".join(f"{column} AS c{place}" for place, column in enumerate(columns))
        query = (
            f"SELECT {selected} FROM {self.text} WHERE trim(concat({', '.join(map(_identifier, self.names))})) <> ''"
        )
        with self._explaining():
            for batch in self.connection.sql(query).to_arrow_reader(n_rows):
                yield (
                    pa.table(batch.columns[: len(self.names)], self.names),
                    pa.table(batch.columns[len(self.names) :], list(texts)),
                )

    def _converted(self, name: str, kind: str | None) -> str:
        """Return the SQL that reads the column `name` as the type `kind`, and fails with a message if it cannot."""
        text = f"trim({_identifier(name)})"
        if kind in _NUMBERS:
            mark, plain = self.notation.get("decimal", "."), text
            if thousands := self.notation.get("thousands"):  # only where it stands between groups of three
                grouped = _literal(rf"[+-]?\d{{1,3}}(\Q{thousands}\E\d{{3}})+([{mark}]\d*)?")
                plain = f"if(regexp_full_match({text}, {grouped}), replace({text}, {_literal(thousands)}, ''), {text})"
            plain = plain if mark == "." else f"translate({plain}, ',.', '.,')"
            value = f"try_cast({plain} AS {kind})"
            complaint = f"no number with the decimal mark '{mark}': see --decimal, --thousands and --missing"
        elif kind:
            formats = [self.notation[key] for key in ("DATE", "TIMESTAMP") if key in self.notation]
            # %Y would take 23 for the year 23. A spreadsheet may also have saved the dates in ISO's form.
            tried = [*(each.replace("%Y", "%y") for each in formats), *formats]
            iso = f"if({text} LIKE '____-__%', try_cast({text} || if(len({text}) = 7, '-01', '') AS TIMESTAMP), NULL)"
            value = f"coalesce(try_strptime({text}, {_literal(tried)}), {iso})"
            complaint = f"no date like {formats[0]}: see --date-format and --missing"
        else:
            return _identifier(name)
        before, after = _literal(f"column {name!r} has the value '"), _literal(f"', which is {complaint}")
        failure = f"error({before} || {text}[:40] || {after})"
        is_gap = f"{text} IS NULL OR {text} IN {_literal(self.gaps)}"
        return f"CASE WHEN {is_gap} THEN NULL ELSE coalesce({value}, {failure}) END"

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Turn DuckDB's page about a failure into one line, which names the command's own options."""
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise ValueError(f"{self.path} cannot be read: {_cause(str(error))}") from None


def _cause(message: str) -> str:
    if own := re.search(r"column .* has the value .*", message, re.DOTALL):
        return own[0].partition("\n\n")[0]
    if re.search("unicode|encoded|encoding", message.partition("Possible")[0], re.IGNORECASE):
        return "it has another encoding: save it as CSV UTF-8. --encoding takes utf-16, or latin-1, which has no €"
    if line := re.search(r"Error on Line: (\d+)", message):
        return f"line {line[1]} has another number of fields than the header, or a stray quote: mend it"
    if "sniffing" in message:
        return "its lines differ in their number of fields, or a quote is left open: see --separator and --skip"
    return message.partition("\n")[0]


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(value: Any) -> str:
    """Return a string, a number, a boolean or a list of those as SQL."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def _arguments(named: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_literal(value)}" for name, value in named.items())
