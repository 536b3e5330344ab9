"""The commands `fit`, `predict` and `report`. Each takes the parsed arguments."""

import re
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from fastboost._core.files import check_destination
from fastboost._core.wording import format_number, printable, shortened
from fastboost.cli.reading import TableFile, Types, open_file, read_whole, require_columns
from fastboost.cli.target import as_known_classes, guess_task, has_target
from fastboost.cli.writing import predictions, reasons, write_tables
from fastboost.data.read.strings import parse_number
from fastboost.model.model import Model, load, model_data, scorer_of
from fastboost.review.report import report as review
from fastboost.review.report import validation_report

BATCH_VALUES = 2**21  # About this many of the file's values, or SHAP values, are in memory at a time.
MIN_BATCH_ROWS = 256


def fit(given: Namespace) -> None:
    """Learn a model from a file, and save it."""
    _check_outputs([given.table], [given.output, *filter(None, [given.report])])
    file = open_file(given, {})
    others = [name for name in (given.target, given.groups, given.weight, *given.drop) if name is not None]
    require_columns(file, others + ([] if given.time is None else [given.time]))
    table = _with_target(read_whole(file, file.find_types()), given.target)
    # A spreadsheet may end its lines with spare separators, for which DuckDB makes up names.
    others += [name for name in file.names if re.fullmatch(r"column\d+", name) and table[name].null_count == len(table)]
    X, y = table.select([name for name in file.names if name not in others]), table[given.target]
    if not X.num_columns:
        raise ValueError(f"{file.path} has no column to learn from, beside the target")
    _say(f"Read {len(X):,} rows and {X.num_columns:,} columns to learn from.")
    formats = [file.notation[kind] for kind in ("DATE", "TIMESTAMP") if kind in file.notation]
    if formats and not given.date_format:
        _say(f"Dates are read as {' and '.join(formats)}. If that is wrong, pass --date-format.")

    estimator, started = _estimator(given, y), time.monotonic()
    weights, groups, times = (_column(table, name) for name in (given.weight, given.groups, given.time))
    estimator.fit(X, y, weights, groups=groups, time=times)
    data = model_data(estimator)
    Model(replace(data, record=replace(data.record, notation=file.notation))).save(given.output)
    _say(f"Fitted in {time.monotonic() - started:.1f} s, and saved {given.output}.")
    if numbers := data.record.row_numbers:
        _say(f"Ignored as a row number: {', '.join(map(repr, numbers))}.")
    if validation := data.record.validation:
        _say(f"Its {validation.metric} is {format_number(validation.score)} on {validation.method}.")
    if data.link.threshold not in (None, 0.5):
        _say(f"Its threshold is {format_number(estimator.threshold_, 3)}.")
    if given.report:
        validation_report(estimator, X, y, weights).save(given.report)
        _say(f"Saved {given.report}.")


def predict(given: Namespace) -> None:
    """Predict a file batch by batch, and write the results."""
    _check_outputs([given.model, given.table], [given.output])
    if given.reasons < 0:
        raise ValueError("--reasons must be 0 or more")
    model = _load(given.model)
    file = open_file(given, model_data(model).record.notation)
    require_columns(file, given.keep)
    names, n_outputs = _input_names(model, file, given.keep), len(model_data(model).forest.baseline)
    width = max(len(file.names), model_data(model).n_features) * (n_outputs if given.reasons else 1) + n_outputs
    n_rows = max(BATCH_VALUES // width, MIN_BATCH_ROWS)
    texts = list(dict.fromkeys([*given.keep, *(names if given.reasons else ())]))
    n_done = 0

    def outputs() -> Iterator[pa.Table]:
        nonlocal n_done
        with tqdm(unit=" rows", unit_scale=True, disable=None, leave=False, delay=1) as bar:
            for typed, written in file.batches(_types(model, file, names), texts, n_rows):
                X = typed.select(names)
                raw = scorer_of(model).scores(X, None, None)
                columns: dict[str, Any] = predictions(model, raw)
                columns |= reasons(model, X, written.select(names), raw, given.reasons) if given.reasons else {}
                if taken := [name for name in given.keep if name in columns]:
                    raise ValueError(f"--keep {taken[0]!r} has the name of a column of the output: rename it")
                yield pa.table({name: written[name] for name in given.keep} | columns)
                n_done += len(X)
                bar.update(len(X))
        if not n_done:
            raise ValueError(f"{file.path} has no rows")

    write_tables(outputs(), given.output)
    _say(f"Predicted {n_done:,} rows, and saved {given.output}.")


def report(given: Namespace) -> None:
    """Review a model on a file, and save the page."""
    _check_outputs([given.model, given.table], [given.output])
    model = _load(given.model)
    file = open_file(given, model_data(model).record.notation)
    roles = [name for name in (given.target, given.weight) if name is not None]
    require_columns(file, roles + ([] if given.by is None else [given.by]))
    names = _input_names(model, file, roles)
    numbers = [name for name in roles if name == given.weight or model.classes is None]
    types = {**_types(model, file, names), **dict.fromkeys(numbers, "DOUBLE")}
    extra = [] if given.by is None or given.by in names else [given.by]
    if extra and (kind := file.find_types().get(given.by)):
        types.setdefault(given.by, kind)
    table, y = read_whole(file, types), None
    if given.target is not None:
        table = _with_target(table, given.target)
        y = table[given.target]
        y = y if model.classes is None else as_known_classes(y, model.classes, given.target)
    result = review(model, table.select(names + extra), y, sample_weight=_column(table, given.weight), by=given.by)
    result.save(given.output)
    for name, value in result.metrics.items():
        if name != "loss":
            _say(f"{name}: {format_number(value)}")
    _say(f"Reviewed {len(table):,} rows, with {len(result.findings)} finding(s), and saved {given.output}.")


def _column(table: pa.Table, name: str | None) -> pa.ChunkedArray | None:
    return None if name is None else table[name]


def _say(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _check_outputs(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace another of the files."""
    taken = [Path(path).resolve() for path in inputs]
    for path in outputs:
        if (target := check_destination(path)) in taken:
            raise ValueError(f"the output {path!r} would replace another file of this command: choose another name")
        taken.append(target)


def _with_target(table: pa.Table, name: str) -> pa.Table:
    """Return the rows of `table` that have a target."""
    is_known = has_target(table[name])
    if not is_known.any():
        raise ValueError(f"the target {name!r} is empty in every row")
    if is_known.all():
        return table
    _say(f"Left out {np.count_nonzero(~is_known):,} rows in which {name!r} is empty. Row numbers below skip them.")
    return table.filter(is_known)


def _estimator(given: Namespace, y: pa.ChunkedArray) -> Any:
    """Return the estimator for the target `y`, and say which it is."""
    from fastboost.estimators.boosters import FastBoostClassifier, FastBoostRegressor  # They are slow to import.

    task = given.task or ("numbers" if given.loss not in ("auto", "log_loss") else guess_task(y, given.target))
    if task == "classes":
        labels = sorted(y.unique().to_pylist())
        listed = ", ".join(shortened(label, 30) for label in labels[:5]) + ", …" * (len(labels) > 5)
        cure = " For regression, pass --task numbers." * (len(labels) > 2 and not isinstance(labels[0], str))
        _say(f"The target {given.target!r} is {len(labels):,} classes ({listed}), so this is classification.{cure}")
    else:
        _say(f"The target {given.target!r} is numbers, so this is regression.")
    threshold = parse_number(given.threshold)
    return (FastBoostClassifier if task == "classes" else FastBoostRegressor)(
        effort=given.effort,
        loss=given.loss,
        threshold=given.threshold if threshold is None else threshold,
        time_budget=given.time_budget,
    )


def _load(path: str) -> Model:
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file {path!r}")
    if model_data(model := load(path)).record.offset:
        raise ValueError(
            f"{path} was fitted with an offset, which the command cannot pass: use it from Python, or save "
            "model.with_offset(value) there"
        )
    return model


def _input_names(model: Model, file: TableFile, others: Sequence[str]) -> list[str]:
    """Return the file's columns that the model takes, in its order. A model of an array takes all but `others`."""
    schema = model_data(model).schema
    if schema.names:
        require_columns(file, schema.names)
        return list(schema.names)
    names = file.names if len(file.names) == schema.n_columns else [name for name in file.names if name not in others]
    if len(names) != schema.n_columns:
        raise ValueError(
            f"the model takes {schema.n_columns:,} columns by position, and {file.path} has {len(names):,}"
        )
    return names


def _types(model: Model, file: TableFile, names: Sequence[str]) -> Types:
    """Return the types that the model's columns had in its fit. The library reads the others from their text."""
    schema, types = model_data(model).schema, {}
    for index, name in enumerate(names):
        column = schema[index]
        if column.kind == "number" and not column.reading and index not in schema.empty:
            types[name] = "BIGINT" if column.origin else "DOUBLE"
        elif column.kind == "datetime" and not column.zone and {"DATE", "TIMESTAMP"} & set(file.notation):
            types[name] = "TIMESTAMP"
    return types
