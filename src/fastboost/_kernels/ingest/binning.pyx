"""Converts values to bin numbers, and transposes bins. Bin 0 is NaN. Threads write disjoint blocks of rows."""
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from fastboost._kernels.grow.loops cimport bin_t
from fastboost._kernels.ingest.grids cimport MAX_VALUES, Grid, Grids, locate
from fastboost._kernels.runtime.maths cimport edges_below
from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


ctypedef struct BinJob:
    MatrixView matrix
    const int32_t* features
    Py_ssize_t n_features
    const Grid* grids
    void* out  # (features, rows)
    bint is_short


ctypedef struct TransposeJob:
    const void* columns
    void* rows
    Py_ssize_t n_rows
    Py_ssize_t width
    bint is_short


cdef inline void narrow(const int32_t* bins, Py_ssize_t count, bin_t* out) noexcept nogil:
    for i in range(count):
        out[i] = bins[i]


cdef void bin_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const BinJob* job = <const BinJob*>shared
    cdef double[MAX_VALUES] values
    cdef int32_t[MAX_VALUES] bins
    cdef Py_ssize_t column
    for column in range(job.n_features):
        read_column(&job.matrix, job.features[column], start, count, values)
        locate(&job.grids[column], values, count, bins)
        if job.is_short:
            narrow(bins, count, <uint16_t*>job.out + column * job.matrix.n_rows + start)
        else:
            narrow(bins, count, <uint8_t*>job.out + column * job.matrix.n_rows + start)


def bin_columns(matrix, features, Grids grids, out, int n_threads):
    """Write the bins of matrix[:, features] to `out`, which is (features, rows) of uint8 or uint16.

    `features` is int32, and the i-th of them is binned by the i-th of `grids`.
    """
    cdef BinJob job = BinJob(view_matrix(matrix), <const int32_t*>address_of(features), len(features), grids.grids,
                             <void*>address_of(out), out.itemsize == 2)
    n_threads = threads_for(n_threads, 2 * out.size)
    with nogil:
        run_blocks(bin_block, &job, job.matrix.n_rows, MAX_VALUES, n_threads)


def bin_entries(const floating[::1] values, const int64_t[::1] starts, const double[::1] edges,
                const int64_t[::1] first_edge, const int32_t[::1] n_edges):
    """Return the uint16 bin of each stored value of a CSC matrix, whose data is `values` and indptr is `starts`.

    Column j has `n_edges[j]` ascending `edges` from `first_edge[j]`. A value's bin is 1 + the number of those edges
    below it, not counting the last edge, or 0 for NaN.
    """
    result = np.empty(values.shape[0], np.uint16)
    cdef uint16_t[::1] out = result
    cdef Py_ssize_t column, entry, place
    with nogil:
        for column in range(starts.shape[0] - 1):
            for entry in range(starts[column], starts[column + 1]):
                place = edges_below(&edges[first_edge[column]], n_edges[column], values[entry])
                out[entry] = place + 1 if values[entry] == values[entry] else 0
    return result


cdef inline void transpose_rows(const bin_t* columns, bin_t* rows, Py_ssize_t n_rows, Py_ssize_t width,
                                Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t column, row
    for column in range(width):
        for row in range(start, start + count):
            rows[row * width + column] = columns[column * n_rows + row]


cdef void transpose_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const TransposeJob* job = <const TransposeJob*>shared
    if job.is_short:
        transpose_rows(<const uint16_t*>job.columns, <uint16_t*>job.rows, job.n_rows, job.width, start, count)
    else:
        transpose_rows(<const uint8_t*>job.columns, <uint8_t*>job.rows, job.n_rows, job.width, start, count)


def transpose(columns, rows, int n_threads):
    """Write the transpose of the bins `columns`, (columns, rows), to `rows`, a cache-sized block at a time."""
    cdef TransposeJob job = TransposeJob(address_of(columns), <void*>address_of(rows), len(rows), len(columns),
                                         rows.itemsize == 2)
    with nogil:
        run_blocks(transpose_block, &job, job.n_rows, 256, threads_for(n_threads, job.n_rows * job.width))
