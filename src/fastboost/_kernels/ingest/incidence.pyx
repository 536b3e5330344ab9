"""Products with a 0/1 matrix A in CSR form: row r has ones in the columns places[starts[r]:starts[r + 1]].

Each function multiplies several vectors at once. It runs on one thread, and adds in a fixed order.
"""
from libc.stdint cimport int32_t, int64_t

import numpy as np


def sum_by_row(const int32_t[::1] places, const int64_t[::1] starts, const double[:, ::1] values):
    """Return A @ values, (rows, k), for `values` of (columns, k).

    A is the 0/1 matrix whose row r has ones in the columns places[starts[r]:starts[r + 1]].
    """
    result = np.zeros((starts.shape[0] - 1, values.shape[1]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t row, entry
    with nogil:
        for row in range(sums.shape[0]):
            for entry in range(starts[row], starts[row + 1]):
                add_lanes(&sums[row, 0], &values[places[entry], 0], values.shape[1])
    return result


def sum_by_column(const int32_t[::1] places, const int64_t[::1] starts, const double[:, ::1] values,
                  Py_ssize_t n_columns):
    """Return A.T @ values, (n_columns, k), for `values` of (rows, k). Sums of integers are exact below 2^53.

    A is the 0/1 matrix whose row r has ones in the columns places[starts[r]:starts[r + 1]].
    """
    result = np.zeros((n_columns, values.shape[1]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t row, entry
    with nogil:
        for row in range(values.shape[0]):
            for entry in range(starts[row], starts[row + 1]):
                add_lanes(&sums[places[entry], 0], &values[row, 0], values.shape[1])
    return result


cdef inline void add_lanes(double* sums, const double* values, Py_ssize_t n_lanes) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(n_lanes):
        sums[lane] += values[lane]
