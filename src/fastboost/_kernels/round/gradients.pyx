"""The compiled losses: each one's gradient, Hessian and value for one row, and the loops over rows that they share.

`y` is (rows,). Raw scores, gradients and Hessians are (outputs, rows), with one output for all formulas but softmax and
the Gaussian. `fill_block` is the round's entry point, and `gradient_pair` and `loss` hold the formulas. Nothing is
weighted or summed, and `exp` saturates beyond ±700. Threads write disjoint blocks of rows.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport fabs, floor

from fastboost._kernels.round.loops cimport GradientJob, GradientLoops, ProjectJob, UpdateJob
from fastboost._kernels.round.passes cimport PASS_BLOCK
from fastboost._kernels.runtime.maths cimport clip, exp, exp_in_place, log, softplus
from fastboost._kernels.runtime.memory cimport address_of, start_of
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


cdef extern from *:
    """
    #ifdef __GNUC__
    #define FB_FLAT_VOID __attribute__((flatten)) void
    #else
    #define FB_FLAT_VOID void
    #endif
    """
    # A function of this type inlines all its calls. Left alone, GCC's budget runs out, and some loops stay scalar.
    ctypedef void flat_void "FB_FLAT_VOID"


cpdef enum Formula:
    SQUARED
    LOGISTIC
    PINBALL  # `parameter` is the quantile level
    HUBER  # `parameter` is delta
    POISSON
    GAMMA
    TWEEDIE  # `parameter` is the power, between 1 and 2
    SOFTMAX  # all outputs are computed at once; `parameter` multiplies the Hessians
    SHARES  # the logistic loss for a fractional `y` in [0, 1]
    LOG_LOGISTIC  # `y` is a duration, negated if it is censored; `parameter` is the scale of its logarithm
    GAUSSIAN  # two outputs, the mean and the log standard deviation; `parameter` multiplies the latter's gradient
    ORDINAL  # `y` is the cutpoints around a row's class, from `pack_cuts`; `parameter` multiplies the score
    PERCENTAGE  # the absolute error over |y|; its derivatives are those of a row with the weight `parameter` / |y|


cpdef enum:
    ALLOWS_NAN = 64  # Added to a formula of one output, this flag gives a `y` of NaN a gradient and Hessian of 0.


cdef enum:
    BLOCK = PASS_BLOCK
    CUT_LIMIT = 512  # A cutpoint of this size stands for an open end.
    CUT_UNITS = 65536  # At this resolution a cutpoint takes 26 bits, so two fit a double exactly.


ctypedef struct GradientPair:
    double g
    double h


ctypedef struct LossJob:
    Formula formula
    double parameter
    const double* y
    const double* raw  # `n_sets` sets of (n_outputs, n_rows), which lie `stride` apart
    Py_ssize_t stride
    Py_ssize_t n_sets
    Py_ssize_t n_outputs
    Py_ssize_t n_rows
    double* out  # (n_sets, n_rows)
    double* scratch  # (n_outputs, n_rows), for softmax


cdef inline GradientPair logistic_gradients(double y, double raw, double odds) noexcept nogil:
    # `odds` is exp(-|raw|). It works from the smaller of p and 1 - p, so that precision is kept in both tails.
    cdef double larger = 1 / (1 + odds), smaller = odds * larger
    return GradientPair((1 - y) - smaller if raw > 0 else smaller - y, smaller * larger)


cdef inline GradientPair tweedie_gradients(double y, double raw, double power) noexcept nogil:
    cdef double rising = exp((2 - power) * raw), falling = y * exp((1 - power) * raw)
    return GradientPair(rising - falling, (2 - power) * rising + (power - 1) * falling)


cdef inline GradientPair duration_gradients(double y, double raw, double scale) noexcept nogil:
    # The log-logistic accelerated failure time loss. `y` is negative if censored, and a higher `raw` is a shorter time.
    cdef double error = (log(fabs(y)) + raw) / scale
    cdef GradientPair odds = logistic_gradients(0, error, exp(-fabs(error)))
    cdef double is_event = y > 0
    return GradientPair(((1 + is_event) * odds.g - is_event) / scale, (1 + is_event) * odds.h / (scale * scale))


def pack_cuts(lows, highs):
    """Return each pair of cutpoints as one number. They are rounded to 2**-16, and clipped to ±512."""
    low, high = np.round((np.clip([lows, highs], -CUT_LIMIT, CUT_LIMIT - 1) + CUT_LIMIT) * CUT_UNITS)
    return low * (2 * CUT_LIMIT * CUT_UNITS) + high


cdef inline double low_cut(double packed) noexcept nogil:
    return floor(packed / (2.0 * CUT_LIMIT * CUT_UNITS)) / CUT_UNITS - CUT_LIMIT


cdef inline double high_cut(double packed) noexcept nogil:
    return packed / CUT_UNITS - (low_cut(packed) + CUT_LIMIT) * (2.0 * CUT_LIMIT * CUT_UNITS) - CUT_LIMIT


cdef inline GradientPair ordinal_gradients(double y, double raw, double scale) noexcept nogil:
    # Up to a constant, the loss is that of two logistic events: being above the low cutpoint, and below the high.
    cdef double over_low = scale * raw - low_cut(y), over_high = scale * raw - high_cut(y)
    cdef GradientPair low = logistic_gradients(1, over_low, exp(-fabs(over_low)))
    cdef GradientPair high = logistic_gradients(0, over_high, exp(-fabs(over_high)))
    return GradientPair(scale * (low.g + high.g), scale * scale * (low.h + high.h))


cdef inline GradientPair gradient_pair(Formula formula, double y, double raw, double parameter) noexcept nogil:
    # Returns one row's gradient and Hessian, but not for LOGISTIC. The robust losses get a Hessian of 1.
    if formula == SQUARED:
        return GradientPair(raw - y, 1)
    if formula == PINBALL:
        return GradientPair(1 - parameter if raw > y else -parameter if raw < y else 0, 1)
    if formula == PERCENTAGE:
        parameter /= max(fabs(y), 1e-100)
        return GradientPair(parameter * ((raw > y) - <double>(raw < y)), parameter)
    if formula == HUBER:
        return GradientPair(clip(raw - y, -parameter, parameter), 1)
    if formula == POISSON:
        return GradientPair(exp(raw) - y, exp(raw))
    if formula == GAMMA:
        return GradientPair(1 - y * exp(-raw), y * exp(-raw))
    if formula == LOG_LOGISTIC:
        return duration_gradients(y, raw, parameter)
    if formula == ORDINAL:
        return ordinal_gradients(y, raw, parameter)
    return tweedie_gradients(y, raw, parameter)


cdef inline double tweedie_loss(double y, double raw, double power) noexcept nogil:
    cdef double saturated = exp((2 - power) * log(y)) / ((1 - power) * (2 - power))
    return exp((2 - power) * raw) / (2 - power) - y * exp((1 - power) * raw) / (1 - power) + (saturated if y else 0)


cdef inline double loss(Formula formula, double y, double raw, double parameter) noexcept nogil:
    # Returns one row's loss. The Poisson, gamma and Tweedie losses are half the deviance.
    cdef double error = fabs(raw - y)
    if formula == SQUARED:
        return error * error / 2
    if formula == LOGISTIC:
        return softplus(-raw if y else raw)
    if formula == PINBALL:
        return error * (1 - parameter if raw > y else parameter)
    if formula == PERCENTAGE:
        return error / max(fabs(y), 1e-100)
    if formula == HUBER:
        return error * error / 2 if error < parameter else parameter * (error - parameter / 2)
    if formula == POISSON:
        return y * (log(y) - raw) + exp(raw) - y
    if formula == GAMMA:
        return raw - log(y) + y * exp(-raw) - 1
    if formula == SHARES:
        return y * softplus(-raw) + (1 - y) * softplus(raw)
    if formula == LOG_LOGISTIC:
        error = (log(fabs(y)) + raw) / parameter
        return softplus(error) + (softplus(-error) if y > 0 else 0)
    if formula == ORDINAL:
        return (softplus(low_cut(y) - parameter * raw) + softplus(parameter * raw - high_cut(y))
                - log(1 - exp(low_cut(y) - high_cut(y))))
    return tweedie_loss(y, raw, parameter)


cdef inline void gradients_loop(const Formula formula, const double* y, const double* raw, double parameter,
                                Py_ssize_t count, double* g, double* h) noexcept nogil:
    cdef Py_ssize_t i
    cdef GradientPair row
    for i in range(count):
        row = gradient_pair(formula, y[i], raw[i], parameter)
        g[i], h[i] = row.g, row.h


cdef inline void logistic_loop(const double* y, const double* raw, Py_ssize_t count, double* g,
                               double* h) noexcept nogil:
    cdef double[BLOCK] odds, scratch
    cdef Py_ssize_t i
    cdef GradientPair row
    for i in range(count):
        odds[i] = -fabs(raw[i])
    exp_in_place(odds, scratch, count)
    for i in range(count):
        row = logistic_gradients(y[i], raw[i], odds[i])
        g[i], h[i] = row.g, row.h


cdef flat_void gradients_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Passing the formula as a constant gives each one a loop without branches, which vectorises.
    cdef const GradientJob* job = <const GradientJob*>shared
    cdef double[BLOCK] unwanted
    cdef Formula formula = <Formula>(job.formula & ~ALLOWS_NAN)
    cdef Py_ssize_t i
    cdef double parameter = job.parameter
    cdef const double* y = job.y + start
    cdef const double* raw = job.raw + start
    cdef double* g = job.g + start
    cdef double* h = job.h + start if job.h else unwanted
    if formula == SQUARED:
        gradients_loop(SQUARED, y, raw, parameter, count, g, h)
    elif formula == LOGISTIC or formula == SHARES:
        logistic_loop(y, raw, count, g, h)
    elif formula == PINBALL:
        gradients_loop(PINBALL, y, raw, parameter, count, g, h)
    elif formula == PERCENTAGE:
        gradients_loop(PERCENTAGE, y, raw, parameter, count, g, h)
    elif formula == HUBER:
        gradients_loop(HUBER, y, raw, parameter, count, g, h)
    elif formula == POISSON:
        gradients_loop(POISSON, y, raw, parameter, count, g, h)
    elif formula == GAMMA:
        gradients_loop(GAMMA, y, raw, parameter, count, g, h)
    elif formula == LOG_LOGISTIC:
        gradients_loop(LOG_LOGISTIC, y, raw, parameter, count, g, h)
    elif formula == ORDINAL:
        gradients_loop(ORDINAL, y, raw, parameter, count, g, h)
    else:
        gradients_loop(TWEEDIE, y, raw, parameter, count, g, h)
    if job.formula & ALLOWS_NAN:
        for i in range(count):
            g[i], h[i] = g[i] if y[i] == y[i] else 0, h[i] if y[i] == y[i] else 0


cdef void gaussian_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Natural gradients, with Hessians of 1. The standardised error is clipped to 5, so that no outlier dominates.
    cdef GradientJob job = (<const GradientJob*>shared)[0]
    cdef Py_ssize_t i
    cdef double error, z
    for i in range(start, start + count):
        error = job.raw[i] - job.y[i]
        z = clip(error * exp(-job.raw[job.n_rows + i]), -5, 5)
        job.g[i], job.g[job.n_rows + i] = error, job.parameter * (1 - z * z)
    for i in range(start, start + count if job.h else start):
        job.h[i] = job.h[job.n_rows + i] = 1


cdef void fill_block(void* job, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Computes `job.g`, and `job.h` unless it is NULL, from `job.y` and `job.raw`.
    if (<const GradientJob*>job).formula == SOFTMAX:
        softmax_gradients_block(job, start, count, thread)
    elif (<const GradientJob*>job).formula == GAUSSIAN:
        gaussian_block(job, start, count, thread)
    else:
        gradients_block(job, start, count, thread)


def fill_gradients(int formula, double parameter, const double[::1] y, const double[:, ::1] raw,
                   double[:, ::1] gradients, double[:, ::1] hessians, int n_threads):
    """Write the gradients of the loss `formula` to `gradients`, and its Hessians to `hessians` unless that is None."""
    cdef GradientJob job = GradientJob(formula, parameter, start_of(y), start_of(raw[0]),
                                       <double*>start_of(gradients[0]), NULL, raw.shape[0], raw.shape[1])
    if hessians is not None:
        job.h = <double*>start_of(hessians[0])
    with nogil:
        run_blocks(fill_block, &job, job.n_rows, BLOCK, threads_for(n_threads, 2 * job.n_rows * job.n_outputs))


cdef flat_void losses_loop(Formula formula, double parameter, const double* y, const double* raw, Py_ssize_t count,
                           double* out) noexcept nogil:
    # Writes the loss of each of `count` rows to `out`. The common formulas get their own loops, which vectorise.
    cdef Py_ssize_t i
    if formula == SQUARED:
        for i in range(count):
            out[i] = loss(SQUARED, y[i], raw[i], parameter)
    elif formula == LOGISTIC:
        for i in range(count):
            out[i] = loss(LOGISTIC, y[i], raw[i], parameter)
    elif formula == POISSON:
        for i in range(count):
            out[i] = loss(POISSON, y[i], raw[i], parameter)
    else:
        for i in range(count):
            out[i] = loss(formula, y[i], raw[i], parameter)


cdef void losses_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const LossJob* job = <const LossJob*>shared
    cdef Py_ssize_t index
    for index in range(job.n_sets):
        losses_loop(job.formula, job.parameter, job.y + start, job.raw + index * job.stride + start, count,
                    job.out + index * job.n_rows + start)


def losses(Formula formula, double parameter, const double[::1] y, const double[:, :] raw, int n_threads=1):
    """Return each row's loss under each of k sets of raw scores, as (k, rows).

    `raw` is (k, rows), and must be contiguous along its last axis. The formula must have a single output.
    """
    result = np.empty((raw.shape[0], y.shape[0]))
    if result.size == 0:
        return result
    cdef LossJob job = LossJob(formula, parameter, &y[0], &raw[0, 0], raw.strides[0] // 8, raw.shape[0], 1, y.shape[0],
                               <double*>address_of(result), NULL)
    with nogil:
        run_blocks(losses_block, &job, job.n_rows, BLOCK, threads_for(n_threads, 3 * job.n_sets * job.n_rows))
    return result


cdef void softmax_losses_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const LossJob* job = <const LossJob*>shared
    cdef GradientJob one_set = GradientJob(SOFTMAX, 0, NULL, NULL, job.scratch, NULL, job.n_outputs, job.n_rows)
    cdef Py_ssize_t index, row
    for index in range(job.n_sets):
        one_set.raw = job.raw + index * job.stride
        softmax_block(&one_set, start, count, thread)
        for row in range(start, start + count):
            job.out[index * job.n_rows + row] = -log(job.scratch[<Py_ssize_t>job.y[row] * job.n_rows + row])


def softmax_losses(const double[::1] y, const double[:, :, ::1] raw, int n_threads=1):
    """Return (k, rows): the log loss of each row's class index `y` under each set of `raw`, (k, classes, rows)."""
    result, probabilities = np.empty((raw.shape[0], y.shape[0])), np.empty((raw.shape[1], raw.shape[2]))
    if result.size == 0:
        return result
    cdef LossJob job = LossJob(SOFTMAX, 0, &y[0], &raw[0, 0, 0], probabilities.size, raw.shape[0], raw.shape[1],
                               y.shape[0], <double*>address_of(result), <double*>address_of(probabilities))
    with nogil:
        run_blocks(softmax_losses_block, &job, job.n_rows, BLOCK, threads_for(n_threads, 3 * job.n_sets * job.stride))
    return result


cdef void softmax_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Writes the class probabilities of a block of rows to `job.g`.
    cdef const GradientJob* job = <const GradientJob*>shared
    cdef const double* raw = job.raw + start
    cdef double* out = job.g + start
    cdef double[BLOCK] highest, total, powers, scratch
    cdef Py_ssize_t k, i, stride = job.n_rows
    for i in range(count):
        highest[i], total[i] = raw[i], 0
    for k in range(1, job.n_outputs):
        for i in range(count):
            highest[i] = max(highest[i], raw[k * stride + i])
    for k in range(job.n_outputs):
        for i in range(count):
            powers[i] = raw[k * stride + i] - highest[i]
        exp_in_place(powers, scratch, count)
        for i in range(count):
            out[k * stride + i], total[i] = powers[i], total[i] + powers[i]
    for i in range(count):
        total[i] = 1 / total[i]
    for k in range(job.n_outputs):
        for i in range(count):
            out[k * stride + i] *= total[i]


cdef void softmax_gradients_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const GradientJob* job = <const GradientJob*>shared
    cdef const double* y = job.y + start
    cdef double damping = job.parameter
    cdef double[BLOCK] unwanted
    cdef double* g
    cdef double* h
    cdef Py_ssize_t k, i
    softmax_block(shared, start, count, thread)
    for k in range(job.n_outputs):
        g, h = job.g + k * job.n_rows + start, job.h + k * job.n_rows + start if job.h else &unwanted[0]
        for i in range(count):
            h[i] = damping * g[i] * (1 - g[i])
            g[i] -= 1.0 if y[i] == <double>k else 0.0


def softmax(const double[:, ::1] raw, double[:, ::1] out, int n_threads):
    """Write the class probabilities of the scores `raw`, (classes, rows), to `out`, which has the same shape."""
    cdef GradientJob job = GradientJob(SOFTMAX, 0, NULL, start_of(raw[0]), <double*>start_of(out[0]), NULL,
                                       raw.shape[0], raw.shape[1])
    with nogil:
        run_blocks(softmax_block, &job, job.n_rows, BLOCK, threads_for(n_threads, 2 * job.n_rows * job.n_outputs))


def logistic(const double[::1] raw):
    """Return (rows, 2): the probabilities of the negative and the positive class, from the log-odds `raw`."""
    result = np.empty((raw.shape[0], 2))
    cdef double[:, ::1] out = result
    for i in range(raw.shape[0]):
        out[i, 0], out[i, 1] = 1 / (1 + exp(raw[i])), 1 / (1 + exp(-raw[i]))
    return result


def exps(const double[::1] values):
    """Return exp(values), with the same bits on every CPU, which NumPy does not promise."""
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = exp(values[i])
    return result


def logs(const double[::1] values):
    """Return log(values), with the same bits on every CPU. Values must be finite, and count as at least 1e-300."""
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = log(values[i])
    return result


cdef void project_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef ProjectJob job = (<const ProjectJob*>shared)[0]
    cdef double[BLOCK] g, h
    cdef const double* values
    cdef double share
    cdef Py_ssize_t k, i
    for i in range(count):
        g[i] = h[i] = 0
    for k in range(job.source.n_outputs):
        share, values = job.direction[k], job.source.g + k * job.source.n_rows + start
        for i in range(count):
            g[i] += share * values[i]
        if job.source.h:
            share, values = job.direction[job.source.n_outputs + k], job.source.h + k * job.source.n_rows + start
            for i in range(count):
                h[i] += share * share * values[i]
    for i in range(count):
        job.g[start + i], job.h[start + i] = g[i], h[i]


cdef void update_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef UpdateJob job = (<const UpdateJob*>shared)[0]
    cdef Py_ssize_t i
    for i in range(start, start + count):
        job.raw[i] += job.values[job.leaf_of_row[i]]


cdef GradientLoops loops = GradientLoops(fill_block, project_block, update_block)
LOOPS = PyCapsule_New(&loops, b"GradientLoops", NULL)
