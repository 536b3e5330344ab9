"""`drift`: how far each column of a table has moved from the training rows."""

from functools import partial
from typing import Any

import numpy as np

from fastboost._core.lazy import is_lazy, row_blocks
from fastboost._core.threads import count_threads
from fastboost.data.matrix import dense_blocks, in_memory
from fastboost.data.schema.schema import Schema
from fastboost.model.model import model_data
from fastboost.model.profile import MISSING, N_BINS, OTHER, UNSEEN, Profile, count_bins

BLOCK_VALUES = 2**22  # The table is counted in blocks of about this many values.
MIN_SHARE = 1e-4  # An empty bin counts as this share, or as half a row, so that the index stays finite.


def drift(model: Any, X: Any) -> dict[str, Any]:
    """Compare each column of a table with the model's training rows.

    Parameters
    ----------
    model : Model or fitted estimator
        A model that this release has fitted, which keeps a profile of its training columns.
    X : table
        Rows with the columns of training. A Dask collection is counted partition by partition.

    Returns
    -------
    dict
        A table's columns by name, to pass to `pandas.DataFrame` or the like, with a row for each input column, the
        largest shift first. "column" is its name. "shift" is the population stability index: by custom, under 0.1 is
        stable and over 0.25 has moved. "missing", "unseen" and "out_of_range" are shares of the rows of `X`.
        "importance" is the column's share of the model's gain. For an ignored column, and beyond the 2,000 with the
        most gain, the shift and the shares are NaN.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> moved = fb.drift(model, {"size": [100, 200], "city": ["a", "b"]})
    >>> moved["column"][0], float(moved["out_of_range"][0])
    ('size', 1.0)
    """
    data = model_data(model)
    profile, schema = data.profile, data.schema
    if profile is None:
        raise ValueError(
            "this model has no profile of its training rows, since it was imported, saved by an earlier release or "
            "taken from a checkpoint: fit it again with this release, and the new model will keep one"
        )
    counts = _count(profile, schema, X)
    n_rows = int(counts[0, :N_BINS].sum())
    if not n_rows:
        raise ValueError("X has no rows to compare with training")
    table = np.full((4, schema.n_columns), np.nan)
    table[0, profile.columns] = _stability_index(profile.shares, counts[:, :N_BINS] / n_rows, n_rows)
    table[1:, profile.columns] = counts[:, [MISSING, UNSEEN, N_BINS]].T / n_rows
    order = np.argsort(-table[0], kind="stable")
    return {
        "column": list(map(schema.name, order.tolist())),
        **dict(zip(("shift", "missing", "unseen", "out_of_range"), table[:, order], strict=True)),
        "importance": data.gain_shares()[order],
    }


def _count(profile: Profile, schema: Schema, X: Any) -> np.ndarray:
    """Return, for each column of `profile`, the rows of `X` in each of its bins, and then those out of its range."""
    if is_lazy(X):
        import dask

        count = dask.delayed(partial(_count, profile, schema))
        return np.sum(dask.compute(*(count(block) for (block,) in row_blocks(X))), axis=0)
    matrix = schema.with_unseen_apart().encode(schema.open(X), n_threads=count_threads(None)).matrix
    counts = np.zeros((len(profile.columns), N_BINS + 1), np.int64)
    for _, block in dense_blocks(in_memory(matrix), profile.columns, BLOCK_VALUES // len(profile.columns)):
        for place, values in enumerate(np.ascontiguousarray(block.T, np.float64)):
            column = schema[int(profile.columns[place])]
            n_categories = len(column.categories) if column.has_categories else None
            counts[place, :N_BINS] += count_bins(values, profile.marks[place], n_categories)
            if n_categories is None:
                is_outside = (values < profile.lows[place]) | (values > profile.highs[place])
                counts[place, N_BINS] += np.count_nonzero(is_outside)
    return counts


def _stability_index(expected: np.ndarray, observed: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the population stability index of each column, from its shares in training and now: (columns, bins)."""
    expected, observed = expected.copy(), observed.copy()
    # A column of many rare categories always brings new ones. Up to that share they count among its rare ones.
    usual = np.minimum(observed[:, UNSEEN], 1.5 * expected[:, UNSEEN])
    observed[:, OTHER] += usual
    observed[:, UNSEEN] -= usual
    expected[:, UNSEEN] = 0
    least = max(MIN_SHARE, min(0.5 / n_rows, 0.01))
    expected, observed = np.maximum(expected, least), np.maximum(observed, least)
    return np.sum((observed - expected) * np.log(observed / expected), axis=1)
