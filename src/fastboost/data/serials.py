"""Finding columns that number or stamp the rows, as a saved index, a key or a load time does."""

import numpy as np

from fastboost._core.layout import RowLayout
from fastboost._core.random import Purpose, key_for
from fastboost.data.matrix import AnyMatrix, is_sparse, to_dense
from fastboost.data.schema.schema import Schema

SAMPLE_ROWS = 2000
END_COLUMNS = 128  # at each end of a wide table, that are looked at


def find_serials(matrix: AnyMatrix, layout: RowLayout, schema: Schema) -> list[int]:
    """Return the columns of whole numbers or datetimes in which no value is missing or repeats, in a sample."""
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
