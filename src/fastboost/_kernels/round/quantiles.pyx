"""Weighted quantiles within groups of rows, such as leaves. Weights are integers, so row order does not matter."""
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.runtime.maths cimport mix
from fastboost._kernels.runtime.threads cimport run_tasks, threads_for

import numpy as np


ctypedef struct Item:
    double value
    int64_t weight


cdef inline Py_ssize_t move_forward(Item* items, Py_ssize_t count, double pivot, const bint with_equal,
                                    int64_t* weight) noexcept nogil:
    # Moves the items below `pivot` (or equal to it too, if `with_equal`) to the front, by a branchless Lomuto
    # partition. Returns their number, and writes their total weight to `weight`.
    cdef Py_ssize_t i, n_below = 0
    cdef int64_t below, total = 0
    cdef Item item
    for i in range(count):
        item = items[i]
        below = item.value <= pivot if with_equal else item.value < pivot
        items[i] = items[n_below]
        items[n_below] = item
        n_below += below
        total += item.weight & -below
    weight[0] = total
    return n_below


cdef double select(Item* items, Py_ssize_t count, int64_t goal) noexcept nogil:
    # Weighted quickselect: returns the smallest value with at least `goal` weight at or below it. Reorders `items`.
    cdef double a, b, c, pivot
    cdef int64_t weight
    cdef Py_ssize_t n_below
    while count > 1:
        a, b, c = items[0].value, items[mix(0, count) % count].value, items[count - 1].value
        pivot = max(min(a, b), min(max(a, b), c))
        n_below = move_forward(items, count, pivot, False, &weight)
        if n_below == 0:
            n_below = move_forward(items, count, pivot, True, &weight)
            if weight >= goal:
                return pivot
        if weight >= goal:
            count = n_below
        else:
            items, count, goal = items + n_below, count - n_below, goal - weight
    return items[0].value


ctypedef struct SelectJob:
    Item* items
    const int64_t* starts  # (groups + 1,): the bounds of each group in `items`
    const int64_t* goals
    double* out


cdef void select_task(void* shared, Py_ssize_t group, int thread) noexcept nogil:
    cdef const SelectJob* job = <const SelectJob*>shared
    cdef Py_ssize_t start = job.starts[group]
    if job.goals[group]:
        job.out[group] = select(job.items + start, job.starts[group + 1] - start, job.goals[group])


def group_weights(const int64_t[::1] weights, const int32_t[::1] groups, Py_ssize_t n_groups):
    """Return the sum of `weights` in each of `n_groups` groups. `groups` gives each row's group; None weights are 1."""
    result = np.zeros(n_groups, np.int64)
    cdef int64_t[::1] sums = result
    cdef bint weighted = weights is not None
    cdef Py_ssize_t row
    with nogil:
        for row in range(groups.shape[0]):
            sums[groups[row]] += weights[row] if weighted else 1
    return result


def group_quantiles(const double[::1] values, const int64_t[::1] weights, const int32_t[::1] groups,
                    const int64_t[::1] goals, int n_threads):
    """Return, for each group g, the smallest of its `values` with a weight of at least goals[g] at or below it.

    `groups` gives each row's group. The result is 0 where the goal is 0. Values must be finite, a goal must be at most
    its group's weight, and `weights` of None are ones. A thread owns whole groups.
    """
    cdef Py_ssize_t row, group, n_groups = goals.shape[0]
    cdef int64_t[::1] ends = np.zeros(n_groups + 2, np.int64)
    cdef int64_t[:, ::1] room = np.empty((values.shape[0] + 1, 2), np.int64)
    cdef Item* items = <Item*>&room[0, 0]
    cdef bint weighted = weights is not None
    result = np.zeros(n_groups)
    cdef double[::1] out = result
    cdef SelectJob job = SelectJob(items, &ends[0], &goals[0], &out[0])
    with nogil:
        for row in range(values.shape[0]):
            ends[groups[row] + 2] += 1
        for group in range(n_groups):
            ends[group + 2] += ends[group + 1]
        for row in range(values.shape[0]):
            items[ends[groups[row] + 1]] = Item(values[row], weights[row] if weighted else 1)
            ends[groups[row] + 1] += 1
        run_tasks(select_task, &job, n_groups, threads_for(n_threads, 4 * values.shape[0]))
    return result
