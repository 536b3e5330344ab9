"""The commands `fit`, `predict` and `report`. Each takes the parsed arguments."""

import re
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from fastboost._core.rows import ALONE
from fastboost._core.wording import format_number, printable, shortened
from fastboost.cli import columns
from fastboost.cli.parts import with_types
from fastboost.cli.reading import TableFile, explaining, open_file, open_input
from fastboost.cli.writing import check_outputs, is_standard_output, open_output, predictions, reasons, write_tables
from fastboost.data.arguments import as_numbers, read_text
from fastboost.data.read.amounts import Mark
from fastboost.data.read.dates import TimeStyle
from fastboost.data.read.spellings import Notation
from fastboost.data.read.strings import parse_number
from fastboost.data.read.tables import open_table, read_column
from fastboost.model.model import Model, model_data, scorer_of
from fastboost.model.model_data import ModelData
from fastboost.model.storage.file import MAGIC, decode, encode
from fastboost.review.report import Report, validation_report
from fastboost.review.report import report as review

BATCH_VALUES = 2**21  # About this many features, or SHAP values, are in memory at a time.
MIN_BATCH_ROWS = 256


def fit(given: Namespace) -> None:
    """Learn a model from a file, and save it."""
    check_outputs([given.table], {"model": given.output, "report": given.report})
    others, notation = _named(given.target, given.groups, given.weight, *given.drop), columns.stated_notation(given)
    with open_file(given, others + _named(given.time, *given.categorical)) as file:
        dropped = set(given.drop).difference(_named(given.target, given.groups, given.weight, given.time))
        read = [name for name in file.names if name not in dropped]
        table, marks = _read_whole(file, read, given), dict[str, Mark]()
    written = table[given.target]
    if file.is_text:
        _check_date_format(table, notation, file.path)
        table, marks = columns.cast_sure_numbers(table, notation, _named(given.groups, *given.categorical, *given.drop))
        if len(shown := set(marks.values())) == 1:
            notation = replace(notation, cast_decimal=shown.pop())
    task = given.task or _task_of(given) or columns.guess_task(table[given.target], given.target, notation)
    if file.is_text and task == "classes" and {"none", "None", "nil"} & set(written.unique().to_pylist()):
        table = table.set_column(read.index(given.target), given.target, written)  # Such a word is a level.
    table = _with_target(table, task, notation, given)
    # A spreadsheet may end its lines with spare separators.
    others += [name for name in read if re.fullmatch(r"column\d+", name) and table[name].null_count == len(table)]
    if not (names := [name for name in read if name not in others]):
        raise ValueError(f"{file.path} has no column to learn from, beside the target")
    _say(given, f"Read {len(table):,} rows and {len(names):,} columns to learn from.")

    X = replace(open_table(table.select(names)), notation=notation if file.is_text else None)
    y = table[given.target].dictionary_encode() if given.target in given.categorical else table[given.target]
    estimator, started = _estimator(given, task, table[given.target], names), time.monotonic()
    weights, groups, times = _weights(table, given, notation), _column(table, given.groups), _column(table, given.time)
    data = model_data(estimator.fit(X, y, weights, groups=groups, time=times))
    with open_output(given.output) as output:
        output.write(encode(replace(data, schema=columns.with_marks(data.schema, marks, data.record.notation))))
    _say(given, f"Fitted in {time.monotonic() - started:.1f} s, and saved {given.output}.")
    for line in _summary(data):
        _say(given, line)
    if given.report:
        _save(validation_report(estimator, X, y, weights), given.report)
        _say(given, f"Saved {given.report}.")


def predict(given: Namespace) -> None:
    """Predict a file batch by batch, and write the results."""
    check_outputs([given.model, given.table], {"table": given.output})
    data, n_done = _load(given.model), 0

    def outputs(file: TableFile) -> Iterator[pa.Table]:
        nonlocal n_done
        model, names = _for(file, data, given), _input_names(data, file, given.keep)
        n_outputs, kept_types = len(data.forest.baseline), file.types_of(given.keep)
        width = data.n_features * (n_outputs if given.reasons else 1) + n_outputs
        n_rows = max(BATCH_VALUES // width, MIN_BATCH_ROWS)
        with tqdm(unit=" rows", unit_scale=True, disable=None, leave=False, delay=1) as bar:
            for batch in file.read(names + given.keep):
                inputs = _inputs(batch.select(names), model, file)
                for start in range(0, len(batch), n_rows):
                    written, X = batch.slice(start, n_rows), inputs.slice(start, n_rows)
                    raw = scorer_of(model).scores(X, None, None)
                    added: dict[str, Any] = predictions(model, raw)
                    added |= reasons(model, X, written.select(names), raw, given.reasons) if given.reasons else {}
                    if taken := [name for name in given.keep if name in added]:
                        raise ValueError(f"--keep {taken[0]!r} has the name of a column of the output: rename it")
                    yield with_types(pa.table({name: written[name] for name in given.keep} | added), kept_types)
                    n_done += len(X)
                    bar.update(len(X))

    with open_file(given, given.keep, data.schema.names) as file:
        write_tables(outputs(file), given.output)
    _say(given, f"Predicted {n_done:,} rows, and saved {given.output}.")


def report(given: Namespace) -> None:
    """Review a model on a file, and save the page."""
    check_outputs([given.model, given.table], {"report": given.output})
    data, roles = _load(given.model), _named(given.target, given.weight)
    with open_file(given, roles + _named(given.by), data.schema.names) as file:
        model, names = _for(file, data, given), _input_names(data, file, roles)
        extra = [name for name in _named(given.by) if name not in names]
        table = _read_whole(file, names + roles + extra, given)
    notation = model_data(model).record.notation
    if given.target is not None:
        table = _with_target(table, "numbers" if data.classes is None else "classes", notation, given)
    X, rest = _inputs(table.select(names), model, file), table.select(list(dict.fromkeys(roles + extra)))
    rest = columns.cast_sure_numbers(rest, notation, ())[0] if file.is_text else rest
    y = _column(rest, given.target)
    if y is not None and data.classes is not None:
        y = columns.as_known_classes(table[given.target], data.classes, given.target)
    for name in extra:
        X = X.append_column(name, rest[name])
    result = review(model, X, y, sample_weight=_weights(rest, given, notation), by=given.by)
    _save(result, given.output)
    for name, value in result.metrics.items():
        if name != "loss":
            _say(given, f"{name}: {format_number(value)}")
    _say(given, f"Reviewed {len(table):,} rows, with {len(result.findings)} finding(s), and saved {given.output}.")


def _named(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]


def _column(table: pa.Table, name: str | None) -> pa.ChunkedArray | None:
    return None if name is None else table[name]


def _weights(table: pa.Table, given: Namespace, notation: Notation) -> np.ndarray | None:
    if given.weight is None:
        return None
    title = f"--weight {given.weight!r}"
    return as_numbers(read_text([read_column(table[given.weight])], notation, ALONE, title), title)[0]


def _say(given: Namespace, line: str) -> None:
    """Print a line, where it does not mix with an output."""
    outputs = _named(given.output, getattr(given, "report", None))
    stream = sys.stderr if any(map(is_standard_output, outputs)) else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _save(page: Report, path: str) -> None:
    with open_output(path) as file:
        file.write(page._page.encode())


def _read_whole(file: TableFile, names: Sequence[str], given: Namespace) -> pa.Table:
    if file.n_title_lines and given.skip is None:
        _say(given, f"Skipped {file.n_title_lines:,} line(s) above the column names.")
    return file.read_whole(names)


def _check_date_format(table: pa.Table, notation: Notation, path: str) -> None:
    style = TimeStyle(formats=notation.date_formats)
    values = (value for column in table.columns for value in column.drop_null().unique()[:20].to_pylist())
    if style.formats and not any(style.parse_by_format(part) for value in values for part in (value, *value.split())):
        raise ValueError(f"no column of {path} has dates like {style}: mend --date-format")


def _with_target(table: pa.Table, task: columns.Task, notation: Notation, given: Namespace) -> pa.Table:
    """Return the rows of `table` that have a target."""
    is_known = columns.has_target(table[given.target], task, notation)
    if not is_known.any():
        raise ValueError(f"the target {given.target!r} is empty in every row")
    if n_empty := np.count_nonzero(~is_known):
        _say(given, f"Left out {n_empty:,} rows in which {given.target!r} is empty. Row numbers below skip them.")
    return table.filter(is_known) if n_empty else table


def _task_of(given: Namespace) -> columns.Task | None:
    """Return the task that other options than `--task` tell."""
    if given.loss in ("log_loss", "ordinal") or given.target in given.categorical:
        return "classes"
    return None if given.loss == "auto" else "numbers"


def _estimator(given: Namespace, task: columns.Task, y: pa.ChunkedArray, names: Sequence[str]) -> Any:
    """Return the estimator for the target `y` and the columns `names`, and say which it is."""
    from fastboost.estimators.boosters import FastBoostClassifier, FastBoostRegressor  # They are slow to import.

    if task == "classes":
        labels = sorted(y.unique().to_pylist())
        listed = ", ".join(shortened(label, 30) for label in labels[:5]) + ", …" * (len(labels) > 5)
        _say(given, f"The target {given.target!r} is {len(labels):,} classes ({listed}), so this is classification.")
    else:
        _say(given, f"The target {given.target!r} is numbers, so this is regression.")
    threshold = parse_number(given.threshold)
    return (FastBoostClassifier if task == "classes" else FastBoostRegressor)(
        effort=given.effort,
        loss=given.loss,
        threshold=given.threshold if threshold is None else threshold,
        time_budget=given.time_budget,
        categorical_features=[name for name in given.categorical if name in names] or None,
    )


def _summary(data: ModelData) -> Iterator[str]:
    """Yield what the user should know of a new model."""
    for index, column in data.schema.special.items():
        if column.kind == "datetime" and str(column.style or ""):
            yield f"The dates in {data.schema.name(index)!r} are read as {column.style}."
    if numbers := data.record.row_numbers:
        yield f"Ignored as a row number: {', '.join(map(repr, numbers))}."
    if validation := data.record.validation:
        yield f"Its {validation.metric} is {format_number(validation.score)} on {validation.method}."
    for branch in data.record.branches:
        if own := branch.validation:
            yield f"For {branch.rows} in {' and '.join(map(repr, branch.columns))} it is {format_number(own.score)}."
    if (threshold := data.link.threshold) and threshold != 0.5:
        yield f"Its threshold is {format_number(threshold, 3)}."


def _load(path: str) -> ModelData:
    with open_input(path) as file, explaining(path):
        content = start + file.read() if (start := file.read(len(MAGIC))) == MAGIC else start
    data = decode(content)
    if data.record.offset:
        raise ValueError(
            f"{path} was fitted with an offset, which the command cannot pass: use it from Python, or save "
            "model.with_offset(value) there"
        )
    return data


def _for(file: TableFile, data: ModelData, given: Namespace) -> Model:
    """Return the model that reads `file`, by the command's options and by what it remembers of its own file."""
    if not file.is_text:
        return Model(data)
    schema, notation = columns.for_file(data.schema, data.record.notation, columns.stated_notation(given))
    return Model(replace(data, schema=schema, record=replace(data.record, notation=notation)))


def _inputs(table: pa.Table, model: Model, file: TableFile) -> pa.Table:
    return columns.cast_known_numbers(table, model_data(model).schema) if file.is_text else table


def _input_names(data: ModelData, file: TableFile, others: Sequence[str]) -> list[str]:
    """Return the file's columns that the model takes, in its order. A model of an array takes all but `others`."""
    schema, n_columns = data.schema, data.schema.n_columns
    if schema.names:
        file.require(schema.names)
        return list(schema.names)
    names = file.names if len(file.names) == n_columns else [name for name in file.names if name not in others]
    if len(names) != n_columns:
        raise ValueError(f"the model takes {n_columns:,} columns by position, and {file.path} has {len(names):,}")
    return names
