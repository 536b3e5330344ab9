"""`Profile`: a few quantiles and shares of each training column, with which new rows are compared."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_row_blocks
from fastboost._kernels.predict.ranges import find_ranges
from fastboost.data.matrix import AnyMatrix, Matrix, chunks, column_of, is_sparse, take_columns
from fastboost.data.schema.schema import Schema

# The commonest categories of a column that get a bin each; a numeric column has nine deciles or so.
N_MARKS = 24  # Saved models depend on it.
OTHER, UNSEEN, MISSING = N_MARKS, N_MARKS + 1, N_MARKS + 2  # These bins follow those of the marks.
N_BINS = N_MARKS + 3

MAX_COLUMNS = 2000
SAMPLE_CELLS = 200_000  # Quantiles come from a sample of about this many values.
SAMPLE_ROWS = 1000, 4000  # The sample's size is kept within these bounds.
MIN_CATEGORY_ROWS = 5  # A rarer category gets no bin of its own.
MIN_TIME_CORRELATION, MIN_COUNTER_CORRELATION = 0.9, 0.995


@dataclass(frozen=True, eq=False)
class Profile:
    """The distribution of the input `columns` in training, unweighted. It holds no rows.

    Every array has an item or a row for each of `columns`. A column's `marks` ascend, and are padded with infinity.
    For numbers, bin k has the values above mark k - 1 and up to mark k. For categories, it has the code that is mark
    k, and the bin `OTHER` has all other known categories.
    """

    columns: np.ndarray  # They are ascending int64. Of thousands of columns, only those with the most gain are here.
    marks: np.ndarray  # (columns, N_MARKS)
    shares: np.ndarray  # (columns, N_BINS). The `UNSEEN` share is an estimate for new rows, and is part of `OTHER`.
    lows: np.ndarray  # The least value, or infinity if there was none.
    highs: np.ndarray
    magnitudes: np.ndarray  # The median size of the nonzero values. It is 0 for categories and for what follows time.
    is_whole: np.ndarray  # It is 1 for a column of whole numbers, and else 0.
    zeros: np.ndarray  # The share of the rows that are 0.
    gains: np.ndarray  # The column's share of the model's gain.
    n_rows: int  # The number of rows in the training table.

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


def profile_of(
    matrix: AnyMatrix, schema: Schema, rows: WeightedRows, time: np.ndarray | None, gain_shares: np.ndarray
) -> Profile:
    """Return the profile of a training table, which is the same in memory, streamed and on a cluster.

    `time` is the argument of `fit`, and `gain_shares` has each input column's share of the model's gain. The ignored
    columns are left out.
    """
    by_gain = np.setdiff1d(np.argsort(-gain_shares, kind="stable"), list(schema.ignored), assume_unique=True)
    columns = np.sort(by_gain[:MAX_COLUMNS]).astype(np.int64)
    n_rows = rows.n_global_rows
    size = min(max(SAMPLE_CELLS // len(columns), SAMPLE_ROWS[0]), SAMPLE_ROWS[1])
    drawn = rows.sample(size, key_for(5, Purpose.DIAGNOSIS))
    sample = np.ascontiguousarray(drawn.join(take_columns(matrix, columns, drawn.chosen)).T) + 0.0  # -0 becomes 0.

    lows, highs, n_missing = _ranges(matrix, columns, rows)
    marks, shares = _bins(sample, highs)
    shares *= 1 - n_missing[:, None] / n_rows
    shares[:, MISSING] = n_missing / n_rows
    is_whole = ~np.any(sample > np.floor(sample), axis=1)
    zeros = np.count_nonzero(sample == 0, axis=1) / sample.shape[1]
    is_time = _follows_time(sample, is_whole, None if time is None else drawn.of(time))
    magnitudes = np.where(is_time, 0, typical_magnitudes(sample))
    for index, column in schema.special.items():
        if (place := int(columns.searchsorted(index))) == len(columns) or columns[place] != index:
            continue
        if column.has_categories:
            marks[place], shares[place, :MISSING] = _commonest(column_of(matrix, index), len(column.categories), rows)
        if column.has_categories or column.kind == "datetime":
            magnitudes[place] = 0
    shares = shares.astype(np.float32).astype(np.float64)  # This makes the file smaller.
    return Profile(columns, marks, shares, lows, highs, magnitudes, 1.0 * is_whole, zeros, gain_shares[columns], n_rows)


def joint_profile(own: Profile, old: Profile | None) -> Profile:
    """Return the profile of a model that went on from an `old` one: the larger table's, with both tables' ranges."""
    if not old or not np.array_equal(old.columns, own.columns):
        return own
    larger = old if old.n_rows > own.n_rows else own
    return replace(larger, lows=np.minimum(old.lows, own.lows), highs=np.maximum(old.highs, own.highs), gains=own.gains)


def _ranges(matrix: AnyMatrix, columns: np.ndarray, rows: WeightedRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the least value, the greatest and the number of missing values in each of `columns`."""
    found = [find_ranges(np.empty((0, 0)), columns)]
    found += [each for _, chunk in chunks(matrix) for each in _chunk_ranges(chunk, columns, rows.n_threads)]
    lows, highs, n_missing = rows.comm.join(np.array(found)).transpose(1, 0, 2)
    return lows.min(axis=0) + 0.0, highs.max(axis=0) + 0.0, n_missing.sum(axis=0)


def _chunk_ranges(matrix: Matrix, columns: np.ndarray, n_threads: int) -> list[np.ndarray]:
    """Return the result of `find_ranges` for each block of rows. A sparse matrix is one block."""
    if not is_sparse(matrix):
        return map_row_blocks(lambda block: find_ranges(matrix[block], columns), len(matrix), n_threads)
    stored = matrix[:, columns].tocsc()
    counts = np.diff(stored.indptr)
    found = np.where(counts < matrix.shape[0], 0, np.array([[np.inf], [-np.inf], [0]]))  # An absent entry is 0.
    filled, starts = counts > 0, stored.indptr[:-1][counts > 0]
    found[0, filled] = np.fmin(found[0, filled], np.fmin.reduceat(stored.data, starts))
    found[1, filled] = np.fmax(found[1, filled], np.fmax.reduceat(stored.data, starts))
    found[2, filled] = np.add.reduceat(np.isnan(stored.data), starts, dtype=np.int64)
    return [found]


def _bins(sample: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the marks of each numeric column of `sample`, (columns, rows), and its shares in their bins."""
    ordered, counts = np.sort(sample), np.count_nonzero(sample == sample, axis=1)
    marks, shares = np.full((len(sample), N_MARKS), np.inf), np.zeros((len(sample), N_BINS))
    marks[:, :9] = np.take_along_axis(ordered, counts[:, None] * np.arange(1, 10) // 10, axis=1)
    marks[counts == 0] = np.inf
    has_ties = np.any(marks[:, 1:9] == marks[:, :8], axis=1) & (counts > 0)
    marks[has_ties] = _marks_around_ties(ordered[has_ties], marks[has_ties, :9], highs[has_ties])
    at_most = np.array([values.searchsorted(own, "right") for values, own in zip(ordered, marks, strict=True)])
    shares[:, :N_MARKS] = np.diff(at_most, prepend=0) / np.maximum(counts, 1)[:, None]
    return marks, shares


def _marks_around_ties(others: np.ndarray, deciles: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Return the marks of columns in which some value, such as 0, is several `deciles`, and would hide the others.

    Each such value gets a bin to itself, the `others` are split into quarters, and what exceeds `highs` has a bin too.
    `others` starts as the columns' values, and is overwritten.
    """
    tied = np.where(deciles[:, 1:] == deciles[:, :-1], deciles[:, 1:], np.nan)
    for values in tied.T:
        others[others == values[:, None].astype(others.dtype)] = np.nan
    counts = np.count_nonzero(others == others, axis=1)
    quartiles = np.take_along_axis(np.sort(others), counts[:, None] * np.arange(1, 4) // 4, axis=1)
    found = np.sort(np.column_stack([deciles, np.nextafter(tied, -np.inf), quartiles, highs]))
    marks = np.full((len(found), N_MARKS), np.inf)
    marks[:, 0] = found[:, 0]
    marks[:, 1 : found.shape[1]] = np.where(found[:, 1:] > found[:, :-1], found[:, 1:], np.inf)
    return np.sort(marks)


def typical_magnitudes(sample: np.ndarray) -> np.ndarray:
    """Return the median size of the finite, nonzero values in each column of `sample`, (columns, rows), or else 0."""
    sizes = np.sort(np.abs(sample))
    n_zeros, n_finite = np.count_nonzero(sizes == 0, axis=1), np.count_nonzero(sizes < np.inf, axis=1)
    middles = sizes[np.arange(len(sizes)), np.minimum((n_zeros + n_finite) // 2, sizes.shape[1] - 1)]
    return np.where(n_finite > n_zeros, middles, 0).astype(np.float64)


def _follows_time(sample: np.ndarray, is_whole: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return a mask of the columns that later rows will outgrow: those that move with `times`, or else counters."""
    if times is not None:
        return np.abs(_correlations(sample, times)) > MIN_TIME_CORRELATION
    is_counter = is_whole & np.all(sample[:, 1:] >= sample[:, :-1], axis=1)
    if is_counter.any():  # A counter rises evenly, unlike most columns that a file may be sorted by.
        is_counter[is_counter] = _correlations(sample[is_counter], np.arange(sample.shape[1])) > MIN_COUNTER_CORRELATION
    return is_counter


def _correlations(sample: np.ndarray, times: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = np.nan_to_num(sample.astype(np.float64), nan=0, posinf=0, neginf=0)
        values, times = values - values.mean(axis=1, keepdims=True), times - times.mean()
        return np.mean(values * times, axis=1) / values.std(axis=1) / times.std()


def _commonest(values: np.ndarray, n_categories: int, rows: WeightedRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the marks of a categorical column, and its shares of all rows in the bins before `MISSING`."""
    codes = np.fmin(values, n_categories + 1).astype(np.intp)  # Missing values come last.
    counts = rows.comm.sum(np.bincount(codes, minlength=n_categories + 2))
    known, n_unseen = counts[:-2], counts[-2]
    common = np.argsort(-known, kind="stable")[:N_MARKS]
    common = np.sort(common[known[common] >= MIN_CATEGORY_ROWS])
    marks, bins = np.full(N_MARKS, np.inf), np.zeros(MISSING)
    marks[: len(common)], bins[: len(common)] = common, known[common]
    bins[OTHER] = known.sum() - known[common].sum() + n_unseen
    bins[UNSEEN] = n_unseen + np.count_nonzero(known == 1)  # By Good-Turing, as many rows will be new as were unique.
    return marks, bins / rows.n_global_rows
