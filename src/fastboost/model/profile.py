"""`Profile`: a few quantiles and shares of each training column, with which new rows are compared."""

from dataclasses import dataclass, fields

import numpy as np

# The commonest categories of a column that get a bin each; a numeric column has nine deciles or so.
N_MARKS = 24  # saved models depend on it
OTHER, UNSEEN, MISSING = N_MARKS, N_MARKS + 1, N_MARKS + 2  # the bins after those of the marks
N_BINS = N_MARKS + 3


@dataclass(frozen=True, eq=False)
class Profile:
    """The distribution of the input `columns` in training, unweighted. It holds no rows.

    Every array has an item or a row for each of `columns`. A column's `marks` ascend, and are padded with infinity.
    For numbers, bin k has the values above mark k - 1 and up to mark k. For categories, it has the code that is mark
    k, and the bin `OTHER` has all other known categories.
    """

    columns: np.ndarray  # int64, ascending: all input columns, or those with the most gain if there are thousands
    marks: np.ndarray  # (columns, N_MARKS)
    shares: np.ndarray  # (columns, N_BINS). That of `UNSEEN` is an estimate for new rows, and is part of `OTHER`'s.
    lows: np.ndarray  # the least value; infinity if there was none
    highs: np.ndarray  # the greatest
    magnitudes: np.ndarray  # the median size of the values other than 0; 0 for categories and for what follows time
    is_whole: np.ndarray  # 1 for a column of whole numbers, and else 0
    zeros: np.ndarray  # the share of the rows that are 0
    gains: np.ndarray  # the column's share of the model's gain
    n_rows: int  # of the table

    def arrays(self) -> list[np.ndarray]:
        """Return its arrays, flat and in the order in which a file stores them."""
        return [getattr(self, each.name).ravel() for each in fields(self)[:-1]]


def count_bins(values: np.ndarray, marks: np.ndarray, n_categories: int | None) -> np.ndarray:
    """Return how many of a column's encoded `values` fall in each of the `N_BINS` bins that its `marks` define.

    `n_categories` is None for numbers. For categories, it is also the code of an unseen value.
    """
    bins = marks.searchsorted(values)
    if n_categories is not None:
        bins = np.where(np.append(marks, np.inf)[bins] == values, bins, np.where(values < n_categories, OTHER, UNSEEN))
    return np.bincount(np.where(np.isnan(values), MISSING, bins), minlength=N_BINS)


def typical_magnitude(values: np.ndarray) -> float:
    """Return the median size of the finite `values` other than 0, or 0 if there are none."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 0.0
