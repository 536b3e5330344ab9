"""The range of each training column, and a quick test of whether new rows have left it. Callers check `columns`."""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix

import numpy as np


cdef enum:
    BLOCK_ROWS = 256  # This many rows of a row-major matrix stay in cache while its columns are read in turn.
    LANES = 4  # With several running extremes, no comparison waits for the last.
    GLANCE = 12  # This many nonzero values clear a column, if nearly all are usual.
    MAX_LOOKS = 200  # At most this many rows of a column are read.

cdef double GOLDEN_STEP = 0.6180339887498949  # This step spreads any number of looks evenly over the rows.


def find_ranges(matrix, const int64_t[::1] columns):
    """Return the least value, the greatest value and the number of NaN in each of `columns`, as (3, columns).

    A column without values has the range from infinity to -infinity. One thread writes everything.
    """
    cdef MatrixView view = view_matrix(matrix)
    found = np.empty((3, columns.shape[0], LANES))
    found[0], found[1], found[2] = INFINITY, -INFINITY, 0
    cdef double[:, :, ::1] out = found
    cdef double[BLOCK_ROWS + LANES] values
    cdef Py_ssize_t start = 0, count, place
    with nogil:
        while start < view.n_rows:
            count = min(<Py_ssize_t>BLOCK_ROWS, view.n_rows - start)
            for place in range(columns.shape[0]):
                read_column(&view, columns[place], start, count, values)
                widen(values, count, &out[0, place, 0], &out[1, place, 0], &out[2, place, 0])
            start += count
    return np.array([found[0].min(axis=1), found[1].max(axis=1), found[2].sum(axis=1)])


cdef inline void widen(double* values, Py_ssize_t count, double* lows, double* highs, double* nans) noexcept nogil:
    # Takes `count` values into the LANES of each output. `values` has room for LANES more, and is overwritten there.
    cdef double[LANES] low, high, n_missing
    cdef double value
    cdef Py_ssize_t group, lane, n_groups = (count + LANES - 1) // LANES
    for lane in range(LANES):
        values[count + lane], low[lane], high[lane], n_missing[lane] = values[0], lows[lane], highs[lane], nans[lane]
    if values[0] != values[0]:
        n_missing[0] -= n_groups * LANES - count  # The padding does not count.
    for group in range(n_groups):
        for lane in range(LANES):
            value = values[group * LANES + lane]
            low[lane] = value if value < low[lane] else low[lane]
            high[lane] = value if value > high[lane] else high[lane]
            n_missing[lane] += 1.0 if value != value else 0.0
    for lane in range(LANES):
        lows[lane], highs[lane], nans[lane] = low[lane], high[lane], n_missing[lane]


cdef class Screen:
    """Picks out the columns of new rows that deserve a closer look, by reading a few values of each.

    `limits` has a row for each of `columns`: the lowest and the highest usual value, the smallest and the largest
    usual magnitude, the share of missing values from which the column is suspect, and the fewest nonzero values that
    it usually shows in `MAX_LOOKS` rows.
    """

    cdef const int64_t[::1] columns
    cdef const double[:, ::1] limits

    def __init__(self, columns, limits):
        self.columns, self.limits = columns, limits

    def suspects(self, matrix):
        """Return the places in `columns` of those that have many missing or unusual values in `matrix`."""
        cdef MatrixView view = view_matrix(matrix)
        cdef Py_ssize_t place
        return [place for place in range(self.columns.shape[0])
                if is_suspect(&view, self.columns[place], &self.limits[place, 0])]


cdef bint is_suspect(const MatrixView* matrix, Py_ssize_t column, const double* limits) noexcept nogil:
    cdef double low = limits[0], high = limits[1], small = limits[2], large = limits[3], max_missing = limits[4]
    cdef double value, position = 0
    cdef int look, n_missing = 0, n_values = 0, n_outside = 0, n_small = 0, n_large = 0
    for look in range(1, MAX_LOOKS + 1 if matrix.n_rows else 0):
        position += GOLDEN_STEP
        position -= position >= 1
        read_column(matrix, column, min(<Py_ssize_t>(position * matrix.n_rows), matrix.n_rows - 1), 1, &value)
        if value != value:
            n_missing += 1
        elif value or low > 0 or high < 0:  # A zero in the range is the same on any scale, and so tells nothing.
            n_values += 1
            n_outside += value < low or value > high
            n_small += fabs(value) < small
            n_large += fabs(value) > large
            if n_values % GLANCE == 0 and 3 * n_missing < max_missing * look:
                if 6 * max(n_outside, n_small, n_large) <= n_values:
                    return False
    if n_missing >= max_missing * MAX_LOOKS or n_values < limits[5]:
        return True
    return 5 * max(n_outside, n_small, n_large) > 2 * n_values
