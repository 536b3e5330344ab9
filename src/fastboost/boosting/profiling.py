"""Summarising the training columns as a model's `Profile`, alike in memory, streamed and on a cluster."""

from dataclasses import replace

import numpy as np

from fastboost._core.jobs import map_row_blocks
from fastboost._core.random import Purpose, key_for
from fastboost._kernels.predict.ranges import find_ranges
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import Matrix, chunks, column_of, is_sparse, take_columns
from fastboost.model.model_data import ModelData
from fastboost.model.profile import MISSING, N_BINS, N_MARKS, OTHER, UNSEEN, Profile

MAX_COLUMNS = 2000
SAMPLE_CELLS = 200_000  # quantiles come from a sample of about this many values
SAMPLE_ROWS = 1000, 4000  # at least, and at most
MIN_CATEGORY_ROWS = 5  # a rarer category gets no bin of its own
MIN_TIME_CORRELATION, MIN_COUNTER_CORRELATION = 0.9, 0.995


def profile_of(data: TrainingData, gain_shares: np.ndarray) -> Profile:
    """Return the profile of the training table. `gain_shares` has each input column's share of the model's gain."""
    columns = np.sort(np.argsort(-gain_shares, kind="stable")[:MAX_COLUMNS]).astype(np.int64)
    layout, schema = data.target.rows.layout, data.schema
    size = min(max(SAMPLE_CELLS // len(columns), SAMPLE_ROWS[0]), SAMPLE_ROWS[1])
    chosen = layout.spread_sample(key_for(5, Purpose.DIAGNOSIS), size)
    join = layout.take(chosen).join
    sample = np.ascontiguousarray(join(take_columns(data.matrix, columns, chosen)).T) + 0.0  # -0 becomes 0

    lows, highs, n_missing = _ranges(data, columns)
    marks, shares = _bins(sample, highs)
    shares *= 1 - n_missing[:, None] / layout.n_global_rows
    shares[:, MISSING] = n_missing / layout.n_global_rows
    is_whole = ~np.any(sample > np.floor(sample), axis=1)
    zeros = np.count_nonzero(sample == 0, axis=1) / sample.shape[1]
    is_time = _follows_time(sample, is_whole, None if data.time is None else join(data.time[chosen]))
    magnitudes = np.where(is_time, 0, _magnitudes(sample))
    for index, column in schema.special.items():
        if (place := int(columns.searchsorted(index))) == len(columns) or columns[place] != index:
            continue
        if column.has_categories:
            marks[place], shares[place, :MISSING] = _commonest(data, index)
        if column.has_categories or column.kind == "datetime":
            magnitudes[place] = 0
    shares = shares.astype(np.float32).astype(np.float64)  # for a smaller file
    return Profile(
        columns,
        marks,
        shares,
        lows,
        highs,
        magnitudes,
        1.0 * is_whole,
        zeros,
        gain_shares[columns],
        layout.n_global_rows,
    )


def joint_profile(own: Profile, earlier: ModelData | None) -> Profile:
    """Return the profile of a model that went on from `earlier`: that of the larger table, with both tables' ranges."""
    old = earlier.profile if earlier else None
    if not old or not np.array_equal(old.columns, own.columns):
        return own
    larger = old if old.n_rows > own.n_rows else own
    return replace(larger, lows=np.minimum(old.lows, own.lows), highs=np.maximum(old.highs, own.highs), gains=own.gains)


def _ranges(data: TrainingData, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the least value, the greatest and the number of gaps in each of `columns`, over all rows."""
    rows, found = data.target.rows, [find_ranges(np.empty((0, 0)), columns)]
    for _, chunk in chunks(data.matrix):
        if is_sparse(chunk):
            found.append(_sparse_ranges(chunk, columns))
        else:
            found += _dense_ranges(chunk, columns, rows.n_threads)
    lows, highs, n_missing = rows.comm.join(np.array(found)).transpose(1, 0, 2)
    return lows.min(axis=0) + 0.0, highs.max(axis=0) + 0.0, n_missing.sum(axis=0)


def _dense_ranges(matrix: np.ndarray, columns: np.ndarray, n_threads: int) -> list[np.ndarray]:
    return map_row_blocks(lambda block: find_ranges(matrix[block], columns), len(matrix), n_threads)


def _sparse_ranges(matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    """Do as `find_ranges` does, for a sparse matrix."""
    assert is_sparse(matrix)
    stored = matrix[:, columns].tocsc()
    counts = np.diff(stored.indptr)
    found = np.where(counts < matrix.shape[0], 0, np.array([[np.inf], [-np.inf], [0]]))  # an absent entry is 0
    filled, starts = counts > 0, stored.indptr[:-1][counts > 0]
    found[0, filled] = np.fmin(found[0, filled], np.fmin.reduceat(stored.data, starts))
    found[1, filled] = np.fmax(found[1, filled], np.fmax.reduceat(stored.data, starts))
    found[2, filled] = np.add.reduceat(np.isnan(stored.data), starts, dtype=np.int64)
    return found


def _bins(sample: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the marks of each numeric column of `sample`, (columns, rows), and its shares in their bins."""
    ordered, counts = np.sort(sample), np.count_nonzero(sample == sample, axis=1)
    marks, shares = np.full((len(sample), N_MARKS), np.inf), np.zeros((len(sample), N_BINS))
    marks[:, :9] = np.take_along_axis(ordered, counts[:, None] * np.arange(1, 10) // 10, axis=1)
    marks[counts == 0] = np.inf
    for place in np.flatnonzero(np.any(marks[:, 1:9] == marks[:, :8], axis=1) & (counts > 0)):
        marks[place] = _marks_around_ties(ordered[place, : counts[place]], marks[place, :9], highs[place])
    at_most = np.array([values.searchsorted(own, "right") for values, own in zip(ordered, marks, strict=True)])
    shares[:, :N_MARKS] = np.diff(at_most, prepend=0) / np.maximum(counts, 1)[:, None]
    return marks, shares


def _marks_around_ties(ordered: np.ndarray, deciles: np.ndarray, high: float) -> np.ndarray:
    """Return the marks of a column in which some value, such as 0, is several `deciles`, and would hide the others.

    Each such value gets a bin to itself, the others are cut into quarters, and what exceeds `high` has a bin too.
    """
    tied = deciles[1:][deciles[1:] == deciles[:-1]]
    others = ordered[~np.any(ordered == tied[:, None], axis=0)]
    quartiles = others[len(others) * np.arange(1, 4) // 4] if len(others) else others
    found = np.unique(np.concatenate([deciles, np.nextafter(tied, -np.inf), quartiles, [high]]))
    return np.append(found, np.full(N_MARKS - len(found), np.inf))


def _magnitudes(sample: np.ndarray) -> np.ndarray:
    """Return `typical_magnitude` of each column of `sample`, (columns, rows)."""
    sizes = np.sort(np.abs(sample))
    n_zeros, n_finite = np.count_nonzero(sizes == 0, axis=1), np.count_nonzero(sizes < np.inf, axis=1)
    middles = sizes[np.arange(len(sizes)), np.minimum((n_zeros + n_finite) // 2, sizes.shape[1] - 1)]
    return np.where(n_finite > n_zeros, middles, 0).astype(np.float64)


def _follows_time(sample: np.ndarray, is_whole: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return a mask of the columns that later rows will outgrow: those that move with `times`, or else counters."""
    if times is not None:
        return np.abs(_correlations(sample, times)) > MIN_TIME_CORRELATION
    is_counter = is_whole & np.all(sample[:, 1:] >= sample[:, :-1], axis=1)
    if is_counter.any():  # a counter rises evenly, unlike most columns that a file may be sorted by
        is_counter[is_counter] = _correlations(sample[is_counter], np.arange(sample.shape[1])) > MIN_COUNTER_CORRELATION
    return is_counter


def _correlations(sample: np.ndarray, times: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = np.nan_to_num(sample.astype(np.float64), nan=0, posinf=0, neginf=0)
        values, times = values - values.mean(axis=1, keepdims=True), times - times.mean()
        return np.mean(values * times, axis=1) / values.std(axis=1) / times.std()


def _commonest(data: TrainingData, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the marks of the categorical column `index`, and its shares of all rows in the bins before `MISSING`."""
    rows, n_categories = data.target.rows, len(data.schema[index].categories)
    codes = np.fmin(column_of(data.matrix, index), n_categories + 1).astype(np.intp)  # gaps come last
    counts = rows.comm.sum(np.bincount(codes, minlength=n_categories + 2))
    known, n_unseen = counts[:-2], counts[-2]
    common = np.argsort(-known, kind="stable")[:N_MARKS]
    common = np.sort(common[known[common] >= MIN_CATEGORY_ROWS])
    marks, bins = np.full(N_MARKS, np.inf), np.zeros(MISSING)
    marks[: len(common)], bins[: len(common)] = common, known[common]
    bins[OTHER] = known.sum() - known[common].sum() + n_unseen
    bins[UNSEEN] = n_unseen + np.count_nonzero(known == 1)  # Good and Turing: as many rows will be new as were unique
    return marks, bins / rows.n_global_rows
