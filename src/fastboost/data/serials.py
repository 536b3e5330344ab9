"""Detecting serial columns, which identify a row: a saved index, a primary key or a load timestamp."""

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import RowLayout
from fastboost.data.matrix import AnyMatrix, is_sparse, to_dense
from fastboost.data.schema.schema import Schema

SAMPLE_ROWS = 2000
END_COLUMNS = 128  # in a wide table, only this many columns at each end are checked


def find_serials(matrix: AnyMatrix, layout: RowLayout, schema: Schema) -> list[int]:
    """Return the indices of the integer and datetime columns that have no missing or repeated value in a row sample.

    Such columns may be row ids. Only the first and last `END_COLUMNS` columns are tried, and none of a sparse matrix.
    """
    if is_sparse(matrix):
        return []
    every = range(schema.n_columns)
    columns = sorted({*every[:END_COLUMNS], *every[-END_COLUMNS:]})
    sample = to_dense(matrix[layout.spread_sample(key_for(1, Purpose.COPIES), SAMPLE_ROWS)][:, columns], 0)

    def is_serial(kind: str, values: np.ndarray) -> bool:
        may_be = kind == "datetime" or (kind == "number" and np.array_equal(values, np.floor(values)))
        return may_be and np.unique(values[np.isfinite(values)]).size == values.size

    by_column = zip(columns, layout.comm.join(sample).T, strict=True)
    return [index for index, values in by_column if is_serial(schema[index].kind, values)]
