"""The command's arguments, and its one-line messages."""

import argparse
import re
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import Any, Literal, NoReturn

from fastboost._core.extras import need
from fastboost._core.wording import printable
from fastboost.data.read.spellings import CONVERT_DATES, CONVERT_NUMBERS

# The library's messages name cures in Python. These patterns turn them into the command's options.
_IN_OWN_WORDS = {
    re.escape(CONVERT_NUMBERS): "see --decimal, --thousands and --missing",
    re.escape(CONVERT_DATES): "pass --date-format, such as %d/%m/%Y or %m/%d/%Y",
    "list it in categorical_features": "name it in --categorical",
    "pass y as a categorical": "name the target in --categorical",
    "Pass numbers, or an ordered categorical.*": "Number them",
    "list it in ignored_features.*": "name it in --drop",
    r"Use FastBoostRegressor\b.*|use a regressor": "Pass --task numbers",
    r'\b(loss|effort|threshold)="(\w+)"': r"--\1 \2",
    r"\b(time|groups)=": r"--\1",
    r"\bsample_weight\b": "--weight",
    r"\btime_budget\b": "--time-budget",
    "^qid, each row's query.*": "the command cannot pass a ranker's queries: leave out --target, or use fb.report",
    r"^y\b": "the target",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastboost: error: {printable(message)}. See {self.prog} --help\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with `arguments`, by default those of the process, and return its exit status."""
    given, said = _parser().parse_args(arguments), set[tuple[type, str]]()

    def show(message: Warning | str, category: type, *_: object, **__: object) -> None:
        # Each batch may repeat a warning, with other numbers and examples.
        kind = category, re.sub(r"""(columns? '[^']*')|'[^']*'|[\d.,]+""", r"\1", str(message))
        if kind not in said:
            said.add(kind)
            _complain("warning", str(message))

    try:
        with warnings.catch_warnings(action="always", category=UserWarning), ExitStack() as stack:
            warnings.showwarning = show
            if threading.current_thread() is threading.main_thread():
                # A request to terminate counts as Ctrl-C, so that no draft of an output is left behind.
                before = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
            failure = need("pyarrow", "cli").ArrowException
            try:
                getattr(import_module("fastboost.cli.commands"), given.command)(given)
            except failure as error:
                raise ValueError(str(error).partition("\n")[0]) from None
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _complain("error", str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        _complain("error", "interrupted")
        return 130
    return 0


def _separator(text: str) -> str:
    text = {"\\t": "\t", "tab": "\t"}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError("it must be one ASCII character, and no quote")
    return text


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"Python knows no encoding {name!r}") from None
    return name


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("it must be a whole number from 0 up")
    return int(text)


def _complain(kind: Literal["warning", "error"], message: str) -> None:
    for pattern, replacement in _IN_OWN_WORDS.items():
        message = re.sub(rf"(?<!')(?:{pattern})", replacement, message)
    print(f"fastboost: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastboost", description="Fit a model to a CSV or Parquet file, predict, and review it.")
    parser.add_argument("--version", action="version", version=import_module("fastboost").__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    column: dict[str, Any] = {"metavar": "COLUMN"}
    columns: dict[str, Any] = {"metavar": "COLUMN", "action": "append", "default": []}

    fit = commands.add_parser("fit", help="learn a model from a table")
    fit.add_argument("table", help="a CSV or Parquet file, a folder of Parquet files, or - for standard input")
    fit.add_argument("--target", required=True, help="the column to predict", **column)
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    fit.add_argument("--time", help="each row's time, if the model is for later rows", **column)
    fit.add_argument("--groups", help="each row's group, such as a patient, if it is for new groups", **column)
    fit.add_argument("--weight", help="each row's weight", **column)
    fit.add_argument("--drop", help="a column to leave out; may be repeated", **columns)
    fit.add_argument("--categorical", help="a column of codes or categories; may be repeated", **columns)
    fit.add_argument("--task", choices=["classes", "numbers"], help="what the target is, if it could be either")
    fit.add_argument("--loss", default="auto", help="for numbers, such as huber, poisson or tweedie")
    fit.add_argument("--threshold", default="auto", help="for two classes, a probability, or a metric such as f1")
    fit.add_argument("--effort", choices=["fast", "balanced", "best"], default="balanced", help="time to spend")
    fit.add_argument("--time-budget", type=float, metavar="SECONDS", help="a limit on the training time")
    fit.add_argument("--report", metavar="HTML", help="also write a report on the rows that the fit held out")

    predict = commands.add_parser("predict", help="predict each row of a table, of any size")
    report = commands.add_parser("report", help="review a model on a table that it was not fitted on")
    for command in (predict, report):
        command.add_argument("model", help="a model file")
        command.add_argument("table", help="a CSV or Parquet file, a folder of Parquet files, or - for standard input")
    predict.add_argument("-o", "--output", required=True, metavar="FILE", help="a CSV or Parquet file, or -")
    predict.add_argument("--keep", help="a column to copy to the output, such as an id; may be repeated", **columns)
    predict.add_argument("--reasons", type=_count, default=0, metavar="N", help="name each row's N strongest columns")
    report.add_argument("--target", help="the true outcome; without it there are no scores", **column)
    report.add_argument("-o", "--output", required=True, metavar="HTML", help="the report to write")
    report.add_argument("--weight", help="each row's weight", **column)
    report.add_argument("--by", help="a column to break the scores down by", **column)

    for command in (fit, predict, report):
        csv = command.add_argument_group("reading a CSV file")
        csv.add_argument("--separator", type=_separator, metavar="CHARACTER", help="between the fields, if not found")
        csv.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="if numbers such as 1,200 leave it open")
        csv.add_argument("--thousands", metavar="MARK", help="as in 1,200; with --decimal ',' it is '.' unless set")
        csv.add_argument("--missing", action="append", metavar="TEXT", help="marks a missing number, such as '-'")
        csv.add_argument("--skip", type=_count, metavar="N", help="lines above the column names, such as a title")
        csv.add_argument("--encoding", type=_encoding, metavar="NAME", help="if not utf-8, such as cp1252 or utf-16")
        csv.add_argument("--date-format", metavar="FORMAT", help="such as %%m/%%d/%%Y, if dates are ambiguous")
    return parser
