"""Dense linear algebra on one thread. It adds in a fixed order, which BLAS does not, so results are reproducible."""
import numpy as np


def multiply(const double[:, :] left, const double[:, ::1] right):
    """Return left @ right. It is fastest when `right` has many columns."""
    result = np.zeros((left.shape[0], right.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row, inner
    if right.shape[1] == 0:
        return result
    with nogil:
        for row in range(left.shape[0]):
            for inner in range(left.shape[1]):
                add_multiple(&out[row, 0], &right[inner, 0], left[row, inner], right.shape[1])
    return result


def gram(const double[:, ::1] rows):
    """Return the Gram matrix rows.T @ rows."""
    result = np.zeros((rows.shape[1], rows.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(rows.shape[0]):
            for column in range(rows.shape[1]):
                add_multiple(&out[column, 0], &rows[row, 0], rows[row, column], column + 1)
    return result + np.tril(result, -1).T


def solve(matrix, goals):
    """Return x with matrix @ x = goals, by Gauss-Jordan elimination without pivoting.

    `matrix` is (n, n) and positive definite, and `goals` is (n, k).
    """
    both = np.ascontiguousarray(np.hstack([matrix, goals]), np.float64)
    cdef double[:, ::1] rows = both
    cdef Py_ssize_t pivot, row, size = rows.shape[0], width = rows.shape[1]
    with nogil:
        for pivot in range(size):
            for row in range(size):
                if row != pivot:
                    add_multiple(&rows[row, pivot], &rows[pivot, pivot], -rows[row, pivot] / rows[pivot, pivot],
                                 width - pivot)
    return both[:, size:] / np.diag(both)[:, None]


cdef inline void add_multiple(double* sums, const double* values, double factor, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        sums[index] += factor * values[index]
