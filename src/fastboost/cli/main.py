"""The command's arguments, and its one-line messages."""

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Literal, NoReturn

from fastboost._core.extras import need
from fastboost._core.wording import printable
from fastboost.warnings import ReadingWarning


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastboost: error: {printable(message)}. See {self.prog} --help\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with `arguments`, by default those of the process, and return its exit status."""
    given, said = _parser().parse_args(arguments), set[str]()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (kind := re.sub(r"[\d.,]+", "", str(message))) not in said:  # Each batch may repeat a warning.
            said.add(kind)
            hint = ". For a CSV file, see --decimal, --thousands, --missing and --date-format"
            _complain("warning", f"{message}{hint * isinstance(message, ReadingWarning)}")

    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = show
            failures = need("duckdb", "cli").Error, need("pyarrow", "cli").ArrowException
            try:
                getattr(import_module("fastboost.cli.commands"), given.command)(given)
            except failures as error:
                raise ValueError(str(error).partition("\n")[0]) from None
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _complain("error", str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        _complain("error", "interrupted")
        return 130
    return 0


def _complain(kind: Literal["warning", "error"], message: str) -> None:
    print(f"fastboost: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastboost", description="Fit a model to a CSV or Parquet file, predict, and review it.")
    parser.add_argument("--version", action="version", version=import_module("fastboost").__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    column: dict[str, Any] = {"metavar": "COLUMN"}
    columns: dict[str, Any] = {"metavar": "COLUMN", "action": "append", "default": []}

    fit = commands.add_parser("fit", help="learn a model from a table")
    fit.add_argument("table", help="a CSV or Parquet file")
    fit.add_argument("--target", required=True, help="the column to predict", **column)
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    fit.add_argument("--time", help="each row's time, if the model is for later rows", **column)
    fit.add_argument("--groups", help="each row's group, such as a patient, if it is for new groups", **column)
    fit.add_argument("--weight", help="each row's weight", **column)
    fit.add_argument("--drop", help="a column to leave out; may be repeated", **columns)
    fit.add_argument("--task", choices=["classes", "numbers"], help="what the target is, if the guess is wrong")
    fit.add_argument("--loss", default="auto", help="for numbers, such as huber, poisson or tweedie")
    fit.add_argument("--threshold", default="auto", help="for two classes, a probability, or a metric such as f1")
    fit.add_argument("--effort", choices=["fast", "balanced", "best"], default="balanced", help="time to spend")
    fit.add_argument("--time-budget", type=float, metavar="SECONDS", help="a limit on the training time")
    fit.add_argument("--report", metavar="HTML", help="also write a report on the rows that the fit held out")

    predict = commands.add_parser("predict", help="predict each row of a table, of any size")
    report = commands.add_parser("report", help="review a model on a table that it was not fitted on")
    for command in (predict, report):
        command.add_argument("model", help="a model file")
        command.add_argument("table", help="a CSV or Parquet file")
    predict.add_argument("-o", "--output", required=True, metavar="FILE", help="the CSV or Parquet file to write")
    predict.add_argument("--keep", help="a column to copy to the output, such as an id; may be repeated", **columns)
    predict.add_argument("--reasons", type=int, default=0, metavar="N", help="name each row's N strongest columns")
    report.add_argument("--target", help="the true outcome; without it there are no scores", **column)
    report.add_argument("-o", "--output", required=True, metavar="HTML", help="the report to write")
    report.add_argument("--weight", help="each row's weight", **column)
    report.add_argument("--by", help="a column to break the scores down by", **column)

    for command in (fit, predict, report):
        csv = command.add_argument_group("reading a CSV file")
        csv.add_argument("--separator", metavar="CHARACTER", help="between the fields, if it is not found")
        csv.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="',' for a decimal comma")
        csv.add_argument("--thousands", metavar="MARK", help="as in 1,200; with --decimal ',' it is '.' unless set")
        csv.add_argument("--missing", action="append", metavar="TEXT", help="marks a missing number, such as '-'")
        csv.add_argument("--skip", type=int, metavar="N", help="lines above the column names, such as a title")
        csv.add_argument("--encoding", choices=["utf-8", "utf-16", "latin-1"], help="the default is utf-8")
        csv.add_argument("--date-format", metavar="FORMAT", help="such as %%m/%%d/%%Y, if dates are ambiguous")
    return parser
