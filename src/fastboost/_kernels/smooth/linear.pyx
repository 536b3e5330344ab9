"""Dense linear algebra on one thread. It adds in a fixed order, which BLAS does not, so results are reproducible."""
from fastboost._kernels.smooth.cholesky cimport CHUNK, PANEL, add_gram, factorise, solve_factored
from fastboost._kernels.smooth.products cimport add_product

import numpy as np


def multiply(left, const double[:, ::1] right):
    """Return left @ right. It is fastest when `right` has many columns."""
    result = np.zeros((len(left), right.shape[1]))
    cdef const double[:, ::1] rows = np.ascontiguousarray(left)
    cdef double[:, ::1] out = result
    cdef Py_ssize_t depth = right.shape[0], width = right.shape[1]
    if result.size and depth:
        with nogil:
            add_product(&out[0, 0], width, &rows[0, 0], depth, 1, &right[0, 0], width, out.shape[0], depth, width)
    return result


def gram(const double[:, ::1] rows, const double[::1] weights):
    """Return rows.T @ diag(weights) @ rows."""
    result = np.zeros((rows.shape[1], rows.shape[1]))
    cdef double[:, ::1] out = result, scratch = np.empty((CHUNK, rows.shape[1]))
    if result.size and rows.shape[0]:
        with nogil:
            add_gram(&out[0, 0], &rows[0, 0], &weights[0], rows.shape[0], rows.shape[1], &scratch[0, 0])
    return np.triu(result) + np.triu(result, 1).T


def solve(matrix, goals):
    """Return the x with matrix @ x = goal for each row of `goals`, (k, n). `matrix` is positive definite, and n > 0."""
    result = np.array(goals, np.float64, order="C")
    cdef double[:, ::1] out = result, factor = np.array(matrix, np.float64, order="C")
    cdef double[:, ::1] scratch = np.empty((len(matrix), PANEL))
    cdef Py_ssize_t row
    with nogil:
        factorise(&factor[0, 0], factor.shape[0], &scratch[0, 0])
        for row in range(out.shape[0]):
            solve_factored(&factor[0, 0], factor.shape[0], &out[row, 0])
    return result
