"""Each loss's formulas, written once for one row, and the loop that they share.

`y`, `raw` and the outputs are (rows,); softmax has (classes, rows). Threads write disjoint blocks of rows.
"""
from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int32_t

from fastboost._kernels.maths cimport clip, exp, log, softplus
from fastboost._kernels.structs cimport TreeNode
from fastboost._kernels.threads cimport blocks, team

import numpy as np


cpdef enum Formula:
    SQUARED
    LOGISTIC
    PINBALL  # `parameter` is the level
    HUBER  # `parameter` is delta
    POISSON
    GAMMA
    TWEEDIE  # `parameter` is the power, between 1 and 2


cdef enum:
    BLOCK = 256


ctypedef struct Slopes:
    double g
    double h


cdef inline Slopes logistic_slopes(double y, double raw) noexcept nogil:
    # From the smaller of p and 1 - p, which keeps its precision on both sides.
    cdef double odds = exp(-fabs(raw))
    cdef double larger = 1 / (1 + odds), smaller = odds * larger
    return Slopes((1 - y) - smaller if raw > 0 else smaller - y, smaller * larger)


cdef inline Slopes tweedie_slopes(double y, double raw, double power) noexcept nogil:
    cdef double rising = exp((2 - power) * raw), falling = y * exp((1 - power) * raw)
    return Slopes(rising - falling, (2 - power) * rising + (power - 1) * falling)


cdef inline Slopes slopes(Formula formula, double y, double raw, double parameter) noexcept nogil:
    if formula == SQUARED:
        return Slopes(raw - y, 1)
    if formula == LOGISTIC:
        return logistic_slopes(y, raw)
    if formula == PINBALL:
        return Slopes(1 - parameter if raw > y else -parameter if raw < y else 0, 1)
    if formula == HUBER:
        return Slopes(clip(raw - y, -parameter, parameter), 1)
    if formula == POISSON:
        return Slopes(exp(raw) - y, exp(raw))
    if formula == GAMMA:
        return Slopes(1 - y * exp(-raw), y * exp(-raw))
    return tweedie_slopes(y, raw, parameter)


cdef inline double tweedie_loss(double y, double raw, double power) noexcept nogil:
    cdef double saturated = exp((2 - power) * log(y)) / ((1 - power) * (2 - power))
    return exp((2 - power) * raw) / (2 - power) - y * exp((1 - power) * raw) / (1 - power) + (saturated if y else 0)


cdef inline double loss(Formula formula, double y, double raw, double parameter) noexcept nogil:
    # The log-link losses are half deviances.
    cdef double error = fabs(raw - y)
    if formula == SQUARED:
        return error * error / 2
    if formula == LOGISTIC:
        return softplus(-raw if y else raw)
    if formula == PINBALL:
        return error * (1 - parameter if raw > y else parameter)
    if formula == HUBER:
        return error * error / 2 if error < parameter else parameter * (error - parameter / 2)
    if formula == POISSON:
        return y * (log(y) - raw) + exp(raw) - y
    if formula == GAMMA:
        return raw - log(y) + y * exp(-raw) - 1
    return tweedie_loss(y, raw, parameter)


cdef inline void slopes_loop(const Formula formula, const double* y, const double* raw, double parameter,
                             Py_ssize_t count, double* g, double* h) noexcept nogil:
    cdef Py_ssize_t i
    cdef Slopes row
    for i in range(count):
        row = slopes(formula, y[i], raw[i], parameter)
        g[i], h[i] = row.g, row.h


cdef void slopes_block(Formula formula, const double* y, const double* raw, double parameter, Py_ssize_t count,
                       double* g, double* h) noexcept nogil:
    # A constant formula leaves a loop without branches, which vectorises.
    cdef double[BLOCK] unwanted
    h = h if h else unwanted
    if formula == SQUARED:
        slopes_loop(SQUARED, y, raw, parameter, count, g, h)
    elif formula == LOGISTIC:
        slopes_loop(LOGISTIC, y, raw, parameter, count, g, h)
    elif formula == PINBALL:
        slopes_loop(PINBALL, y, raw, parameter, count, g, h)
    elif formula == HUBER:
        slopes_loop(HUBER, y, raw, parameter, count, g, h)
    elif formula == POISSON:
        slopes_loop(POISSON, y, raw, parameter, count, g, h)
    elif formula == GAMMA:
        slopes_loop(GAMMA, y, raw, parameter, count, g, h)
    else:
        slopes_loop(TWEEDIE, y, raw, parameter, count, g, h)


def fill_slopes(Formula formula, double parameter, const double[::1] y, const double[::1] raw, double[::1] gradients,
                double[::1] hessians, int n_threads):
    """Write each row's gradient, and its Hessian unless that buffer is None."""
    cdef Py_ssize_t block, start, n_rows = y.shape[0]
    cdef bint curved = hessians is not None
    for block in prange(blocks(n_rows, BLOCK), nogil=True, num_threads=team(n_threads, n_rows), schedule="static"):
        start = block * BLOCK
        slopes_block(formula, &y[start], &raw[start], parameter, min(<Py_ssize_t>BLOCK, n_rows - start),
                     &gradients[start], &hessians[start] if curved else NULL)


def losses(Formula formula, double parameter, const double[::1] y, const double[::1] raw):
    """Each row's loss."""
    result = np.empty(y.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        if formula == LOGISTIC:  # the dearest two of the common ones get loops that vectorise
            for i in range(y.shape[0]):
                out[i] = loss(LOGISTIC, y[i], raw[i], parameter)
        elif formula == POISSON:
            for i in range(y.shape[0]):
                out[i] = loss(POISSON, y[i], raw[i], parameter)
        else:
            for i in range(y.shape[0]):
                out[i] = loss(formula, y[i], raw[i], parameter)
    return result


cdef void softmax_block(const double[:, ::1] raw, Py_ssize_t start, Py_ssize_t count,
                        double[:, ::1] out) noexcept nogil:
    cdef double[BLOCK] highest, total
    cdef Py_ssize_t k, i
    for i in range(count):
        highest[i], total[i] = raw[0, start + i], 0
    for k in range(1, raw.shape[0]):
        for i in range(count):
            highest[i] = max(highest[i], raw[k, start + i])
    for k in range(raw.shape[0]):
        for i in range(count):
            out[k, start + i] = exp(raw[k, start + i] - highest[i])
            total[i] += out[k, start + i]
    for i in range(count):
        total[i] = 1 / total[i]
    for k in range(raw.shape[0]):
        for i in range(count):
            out[k, start + i] *= total[i]


def softmax(const double[:, ::1] raw, double[:, ::1] out, int n_threads):
    """Write each row's class probabilities."""
    cdef Py_ssize_t block, n_rows = raw.shape[1]
    for block in prange(blocks(n_rows, BLOCK), nogil=True, num_threads=team(n_threads, 2 * n_rows * raw.shape[0]),
                        schedule="static"):
        softmax_block(raw, block * BLOCK, min(<Py_ssize_t>BLOCK, n_rows - block * BLOCK), out)


def fill_softmax_slopes(const double[::1] y, const double[:, ::1] raw, double damping, double[:, ::1] gradients,
                        double[:, ::1] hessians, int n_threads):
    """Write the gradients, and the diagonal of each row's Hessian times `damping`."""
    cdef Py_ssize_t k, i, n_rows = y.shape[0]
    softmax(raw, gradients, n_threads)
    for k in prange(raw.shape[0], nogil=True, num_threads=team(n_threads, n_rows * raw.shape[0]), schedule="static"):
        for i in range(n_rows):
            hessians[k, i] = damping * gradients[k, i] * (1 - gradients[k, i])
            gradients[k, i] -= 1.0 if y[i] == <double>k else 0.0


def logistic(const double[::1] raw):
    """(rows, 2): the probabilities of the two classes."""
    result = np.empty((raw.shape[0], 2))
    cdef double[:, ::1] out = result
    for i in range(raw.shape[0]):
        out[i, 0], out[i, 1] = 1 / (1 + exp(raw[i])), 1 / (1 + exp(-raw[i]))
    return result


def exps(const double[::1] values):
    """e^x, with the same bits on every CPU, which NumPy's does not promise."""
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = exp(values[i])
    return result


def logs(const double[::1] values):
    """ln x, likewise."""
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = log(values[i])
    return result


def add_leaf_values(const TreeNode[::1] nodes, const int32_t[::1] leaf_of_row, double[::1] raw, int n_threads):
    """Add to each row's score the value of its leaf."""
    cdef Py_ssize_t i
    for i in prange(raw.shape[0], nogil=True, num_threads=team(n_threads, 0.7 * raw.shape[0]), schedule="static"):
        raw[i] += nodes[leaf_of_row[i]].value
