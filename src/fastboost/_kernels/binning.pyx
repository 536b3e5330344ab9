"""Turning values into bins, and laying bins out. Bin 0 is NaN. Threads write disjoint blocks of rows."""
from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from fastboost._kernels.grids cimport MOST_VALUES, Grids, locate
from fastboost._kernels.threads cimport blocks, team

import numpy as np

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef void bin_block(const floating[:, :] matrix, const int32_t[::1] features, Grids grids, Py_ssize_t start,
                    Py_ssize_t count, bin_t[:, ::1] out) noexcept nogil:
    cdef double[MOST_VALUES] values
    cdef int32_t[MOST_VALUES] bins
    cdef Py_ssize_t column, i
    cdef bin_t* target
    for column in range(features.shape[0]):
        for i in range(count):
            values[i] = matrix[start + i, features[column]]
        locate(&grids.grids[column], values, count, bins)
        target = &out[column, start]
        for i in range(count):
            target[i] = bins[i]


def bin_columns(const floating[:, :] matrix, const int32_t[::1] features, Grids grids, bin_t[:, ::1] out,
                int n_threads):
    """Fill `out`, (features, rows), from those columns of the matrix, each by its own grid."""
    cdef Py_ssize_t block, n_rows = matrix.shape[0]
    for block in prange(blocks(n_rows, MOST_VALUES), nogil=True, schedule="static",
                        num_threads=team(n_threads, 2 * n_rows * features.shape[0])):
        bin_block(matrix, features, grids, block * MOST_VALUES,
                  min(<Py_ssize_t>MOST_VALUES, n_rows - block * MOST_VALUES), out)


def bin_entries(const floating[::1] values, const int64_t[::1] starts, const double[::1] edges,
                const int64_t[::1] first_edge, const int32_t[::1] n_edges):
    """The bins of compressed columns' values, by a binary search without branches. A column's last edge is infinite."""
    result = np.empty(values.shape[0], np.uint16)
    cdef uint16_t[::1] out = result
    cdef Py_ssize_t column, entry, place, count, half
    with nogil:
        for column in range(starts.shape[0] - 1):
            for entry in range(starts[column], starts[column + 1]):
                place, count = first_edge[column], n_edges[column]
                while count > 1:
                    half = count // 2
                    place += half * (edges[place + half - 1] < values[entry])
                    count -= half
                out[entry] = place - first_edge[column] + 1 if values[entry] == values[entry] else 0
    return result


def transpose(const bin_t[:, ::1] columns, bin_t[:, ::1] rows, int n_threads):
    """Copy (columns, rows) to (rows, columns), a cache-sized block at a time."""
    cdef Py_ssize_t block, column, row, n_rows = rows.shape[0], width = rows.shape[1]
    cdef const bin_t* source
    cdef bin_t* target
    for block in prange(blocks(n_rows, 256), nogil=True, schedule="static",
                        num_threads=team(n_threads, n_rows * width)):
        for column in range(width):
            source, target = &columns[column, 0], &rows[0, column]
            for row in range(block * 256, min(n_rows, (block + 1) * 256)):
                target[row * width] = source[row]
