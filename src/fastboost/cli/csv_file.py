"""Reading a CSV file as text, once from start to end, so that it may be a pipe."""

import csv
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # A file of one column is read with this, so that its values may hold any of the others.
MAX_TITLE_LINES = 100
MIN_CHUNK, CHUNK_PER_COLUMN = 2**22, 2**14  # About so many characters are parsed at a time.
BYTE_ORDER_MARK = "\ufeff"


class CsvFile:
    """The rows of the open `text`, whose header is the first line that has the columns `wanted`.

    `names` has the columns' names, and `n_title_lines` counts the lines above them. `separator` and `skip` are the
    command's options. A `ValueError` says what is wrong with the file, and leaves its name to the caller.
    """

    def __init__(self, text: IO[str], wanted: Collection[str], separator: str | None, skip: int | None) -> None:
        csv.field_size_limit(2**31 - 1)
        self.text = text
        lines = list(itertools.islice(text, (skip or 0) + MAX_TITLE_LINES))
        if not "".join(lines[skip:]).strip():
            raise ValueError("it is empty")
        lines[0] = lines[0].removeprefix(BYTE_ORDER_MARK)
        first, self.separator = _find_header(lines[skip:], set(wanted), separator or SEPARATORS)
        self.n_title_lines = first + (skip or 0)
        reader = csv.reader(lines[self.n_title_lines :], delimiter=self.separator)
        self.header, self.n_lines = next(reader), self.n_title_lines + reader.line_num
        self.names, self.pending = _name_columns(self.header, set(wanted)), lines[self.n_lines :]

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield the rows with those `columns`, as strings that are null where a field is empty."""
        size = max(MIN_CHUNK, CHUNK_PER_COLUMN * len(self.names))
        while lines := self.pending + self.text.readlines(size):
            self.pending = []
            if any('"' in line for line in lines):
                self._complete_last_row(lines)
            table = self._parse(self._without_headers(lines), columns)
            self.n_lines += len(lines)
            if len(table):
                yield table

    def _complete_last_row(self, lines: list[str]) -> None:
        """Add to `lines` until no quote is open. Refuse a stray quote, after which PyArrow would lose rows."""

        def more() -> Iterator[str]:
            for line in self.text:
                lines.append(line)
                yield line

        reader = csv.reader(itertools.chain(lines[:], more()), delimiter=self.separator, strict=True)
        n_lines, start = len(lines), 0
        try:
            while (start := reader.line_num) < n_lines:
                next(reader)
        except csv.Error:
            raise ValueError(f"line {self.n_lines + start + 1:,} has a stray quote, or one that is left open") from None

    def _without_headers(self, lines: list[str]) -> list[str]:
        """Drop the header where it comes again, as in joined exports. Refuse it if its columns have moved."""
        longest, names = max(self.header, key=len), sorted(self.header)
        if all(name.isdigit() for name in names if name):  # A row may well equal pandas' header "0,1,2".
            return lines
        repeats = {line: _fields(line, self.separator) for line in lines if longest in line}
        repeats = {line: fields for line, fields in repeats.items() if len(names) > 1 and sorted(fields) == names}
        for line, fields in repeats.items():
            if fields != self.header:
                number = self.n_lines + lines.index(line) + 1
                raise ValueError(f"line {number:,} is a header with the columns in another order")
        return [line for line in lines if line not in repeats] if repeats else lines

    def _parse(self, lines: list[str], columns: Sequence[str]) -> pa.Table:
        def judge(row: Any) -> str:
            odd.extend([row] if row.text.strip() else [])
            return "error" if odd else "skip"

        odd: list[Any] = []
        content = "".join(lines).encode() or b"\n"
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=self.names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=len(self.names) > 1,  # With one column, such a line is a missing value.
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, pa.large_string()),
                    include_columns=columns,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            if not odd:
                raise
            start = odd[0].text.partition("\n")[0].rstrip("\r")
            number = next((place for place, line in enumerate(lines) if line.rstrip("\r\n") == start), 0)
            raise ValueError(
                f"line {self.n_lines + number + 1:,} has {odd[0].actual_columns} fields, and the header has "
                f"{len(self.names)}: mend it, or see --separator and --skip"
            ) from None


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.removeprefix(BYTE_ORDER_MARK)], delimiter=separator), [])


def _find_header(lines: list[str], wanted: set[str], separators: str) -> tuple[int, str]:
    """Return the index of the header among `lines`, and the separator.

    It is the first line with a wanted column, unless an earlier one has as many fields, and so is no title.
    """
    found = []
    for index, line in enumerate(lines):
        splits = {each: [field for field in _fields(line, each) if field.strip()] for each in separators}
        ranks = {each: (sum(x in wanted or x.strip() in wanted for x in own), len(own)) for each, own in splits.items()}
        separator = max(separators, key=ranks.__getitem__)
        n_wanted, n_fields = ranks[separator]
        is_alone = len(separators) > 1 and len(_fields(line, separator)) == 1
        found.append((n_wanted, n_fields, index, NO_SEPARATOR if is_alone else separator))
        if n_wanted and n_fields > 1:
            break
    has_names = [each for each in found if each[0]]
    chosen = has_names[-1] if has_names and has_names[-1][1] > 1 else has_names[0] if has_names else None
    is_title = chosen and all(each[1] < max(chosen[1], 2) for each in found[: chosen[2]])
    if not (chosen and is_title):
        chosen = next((each for each in found[:3] if each[1] > 1), None) or next(each for each in found if each[1])
    return chosen[2:]


def _name_columns(header: list[str], wanted: set[str]) -> list[str]:
    """Return a distinct name for each field of the `header`: a wanted one that it may stand for, or its own."""
    names, seen, seen_in_any_case = dict[str, None](), Counter[str](), Counter[str]()
    for index, field in enumerate(header):
        own = field.strip() or f"column{index:0{len(str(len(header) - 1))}}"
        # The command names an empty or repeated field so, and pandas as in the last two. Saved models have both.
        count, count_in_any_case = seen[own], seen_in_any_case[own.lower()]
        default = f"{own}_{count}" if count else own
        others = [f"{own}_{count_in_any_case}"] * (count_in_any_case > 0) + [f"{field}.{count}"] * (count > 0)
        options = [field, default, *others, *[f"Unnamed: {index}"] * (not field)]
        name = next((name for name in options if name in wanted and name not in names), default)
        while name in names:
            name += "_1"
        names[name] = None
        seen[own] += 1
        seen_in_any_case[own.lower()] += 1
    return list(names)
