"""Whatever holds the rows, and however many come at once, they get the same features."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import regressor
from hypothesis import given
from hypothesis import strategies as st

from fastboost.data.read.tables import open_table
from fastboost.data.schema.schema import Schema
from fastboost.model.model import scorer_of

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
FRAMES = [lambda table: table, pl.from_arrow, pa.Table.to_pandas, lambda table: table.to_batches()[0]]


def extremes(name, has_null):
    kind = np.dtype(name).kind
    values = [0, 1] if kind == "b" else [0.1, -np.inf] if kind == "f" else [np.iinfo(name).min, np.iinfo(name).max]
    return pa.array(np.array([*values, 1], name), mask=np.array([False, False, has_null]))


@given(st.lists(st.tuples(st.sampled_from(TYPES), st.booleans()), min_size=1, max_size=4), st.sampled_from(FRAMES))
def test_numbers_read_together_are_those_read_one_by_one(types, convert):
    columns = {f"c{index}": extremes(*each) for index, each in enumerate(types)}
    expected = np.column_stack([np.array(each.to_pylist(), float) for each in columns.values()])
    schema, table = Schema(len(columns), tuple(columns)), pa.table(columns)
    for given_table in (table, table.select(table.column_names[::-1]).append_column("other", [["a", "b", "c"]])):
        np.testing.assert_array_equal(schema.encode(open_table(convert(given_table)), is_new=True).matrix, expected)


def raw_table(n_rows):
    random = np.random.default_rng(n_rows)
    times = np.datetime64("2024-01-01", "ms") + random.integers(10**10, size=n_rows)
    table = {"x": random.normal(size=n_rows), "job": random.choice(["cook", "nurse"], n_rows), "at": times.astype(str)}
    return pd.DataFrame(table | {"id": [f"u{number:x}" for number in random.integers(2**40, size=n_rows)]})


@pytest.mark.parametrize("columns", [["x", "job"], ["x", "job", "at", "id"]])
@pytest.mark.parametrize("n_rows", [1, 9, 300])
def test_all_containers_agree(columns, n_rows):
    training, X = raw_table(400)[columns], raw_table(n_rows)[columns]
    model = regressor().fit(training, training.x + (training.job == "cook")).model_
    expected = np.vstack([scorer_of(model).features(row) for row in X.to_dict("records")])
    for held in (X, X.to_dict("records"), X.to_numpy(), X.to_numpy().tolist(), pa.table(X), pl.from_pandas(X)):
        np.testing.assert_array_equal(scorer_of(model).features(held), expected)


def test_an_idle_id_is_not_read_for_predictions():
    X = raw_table(400)
    model = regressor().fit(X, X.x + 1).model_
    np.testing.assert_array_equal(model.predict(X.assign(id=[{}] * 400)), model.predict(X))
