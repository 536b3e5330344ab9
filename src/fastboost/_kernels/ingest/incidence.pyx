"""Products with a sparse 0/1 matrix A, whose row r has ones in the columns places[starts[r]:ends[r]].

Each function multiplies several vectors at once, which are the *lanes* of a row, and gives the same bits on any number
of threads.
"""
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


cdef enum:
    BLOCK_ROWS = 16
    MAX_LANES = 6  # This many lanes stay in registers. More take several passes over a row's entries.


ctypedef struct Product:
    const int32_t* places
    const int64_t* starts  # (rows,)
    const int64_t* ends  # (rows,)
    const double* values
    double* sums
    Py_ssize_t n_lanes  # the width of `values` and of `sums`
    Py_ssize_t n_columns


def sum_by_row(const int32_t[::1] places, const int64_t[::1] starts, const int64_t[::1] ends,
               const double[:, ::1] values, int n_threads=1):
    """Return A @ values, (rows, k), for `values` of (columns, k). One thread adds up each row's entries, in order."""
    result = np.zeros((starts.shape[0], values.shape[1]))
    cdef double[:, ::1] sums = result
    cdef double work = count_entries(starts, ends) * values.shape[1]
    if work == 0:
        return result
    cdef Product job = Product(&places[0], &starts[0], &ends[0], &values[0, 0], &sums[0, 0], values.shape[1],
                               values.shape[0])
    with nogil:
        run_blocks(gather_rows, &job, starts.shape[0], BLOCK_ROWS, threads_for(n_threads, work))
    return result


def sum_by_column(const int32_t[::1] places, const int64_t[::1] starts, const int64_t[::1] ends,
                  const double[:, ::1] values, Py_ssize_t n_columns, int n_threads=1):
    """Return A.T @ values, (n_columns, k), for `values` of (rows, k): whole numbers whose sums stay below 2^53.

    Each thread adds its rows to a result of its own. Those sums are exact, so it does not matter which rows it takes.
    """
    cdef double n_entries = count_entries(starts, ends)
    if n_entries * values.shape[1] == 0:
        return np.zeros((n_columns, values.shape[1]))
    # A thread must have several entries for each column, to pay for clearing and adding its own result.
    n_threads = threads_for(<int>min(n_threads, n_entries / (4 * n_columns)), n_entries * values.shape[1])
    by_thread = np.zeros((n_threads, n_columns, values.shape[1]))
    cdef double[:, :, ::1] sums = by_thread
    cdef Product job = Product(&places[0], &starts[0], &ends[0], &values[0, 0], &sums[0, 0, 0], values.shape[1],
                               n_columns)
    with nogil:
        run_blocks(scatter_rows, &job, starts.shape[0], BLOCK_ROWS, n_threads)
    return by_thread.sum(axis=0) if n_threads > 1 else by_thread[0]


cdef int64_t count_entries(const int64_t[::1] starts, const int64_t[::1] ends) noexcept:
    cdef int64_t total = 0
    cdef Py_ssize_t row
    for row in range(starts.shape[0]):
        total += ends[row] - starts[row]
    return total


cdef void gather_rows(void* job, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
    # Writes these rows of `sums`, (rows, lanes), from `values`, (columns, lanes).
    cdef Py_ssize_t row
    for row in range(first, first + count):
        pass_lanes(<const Product*>job, row, NULL)


cdef void scatter_rows(void* job, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
    # Adds these rows of `values`, (rows, lanes), to sums[thread] of `sums`, (threads, columns, lanes).
    cdef const Product* product = <const Product*>job
    cdef Py_ssize_t row
    for row in range(first, first + count):
        pass_lanes(product, row, product.sums + thread * product.n_columns * product.n_lanes)


cdef inline void pass_lanes(const Product* product, Py_ssize_t row, double* by_column) noexcept nogil:
    # Gathers all lanes of a row or, given `by_column`, scatters them. Each call has a constant width, so that the
    # compiler unrolls it.
    cdef Py_ssize_t lane = 0
    while lane + MAX_LANES <= product.n_lanes:
        lane += pass_entries(product, row, by_column, lane, MAX_LANES)
    if lane + 4 <= product.n_lanes:
        lane += pass_entries(product, row, by_column, lane, 4)
    while lane < product.n_lanes:
        lane += pass_entries(product, row, by_column, lane, 1)


cdef inline int pass_entries(const Product* product, Py_ssize_t row, double* by_column, Py_ssize_t first_lane,
                             int width) noexcept nogil:
    # Gathers or scatters `width` lanes in one pass over the row's entries, and returns `width`.
    cdef Py_ssize_t entry, stride = product.n_lanes
    cdef const double* values = product.values + first_lane
    cdef const int32_t* places = product.places
    cdef double[MAX_LANES] lanes
    cdef int lane
    for lane in range(width):
        lanes[lane] = values[row * stride + lane] if by_column else 0
    if by_column:
        for entry in range(product.starts[row], product.ends[row]):
            add_lanes(by_column + first_lane + places[entry] * stride, lanes, width)
    else:
        for entry in range(product.starts[row], product.ends[row]):
            add_lanes(lanes, values + places[entry] * stride, width)
        add_lanes(product.sums + first_lane + row * stride, lanes, width)
    return width


cdef inline void add_lanes(double* sums, const double* values, int width) noexcept nogil:
    cdef int lane
    for lane in range(width):
        sums[lane] += values[lane]
