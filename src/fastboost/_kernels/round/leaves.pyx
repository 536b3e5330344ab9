"""The values of a grown tree's nodes."""
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int64_t

from fastboost._kernels.grow.gain cimport leaf_value
from fastboost._kernels.grow.structs cimport Penalty
from fastboost._kernels.runtime.maths cimport clip
from fastboost._kernels.runtime.nodes cimport TreeNode

import numpy as np


def fit_values(TreeNode[::1] nodes, int64_t[:, ::1] sums, const double[::1] refitted, double g_scale, double h_scale,
               double gain_unit, Penalty penalty, double max_step, const int8_t[::1] direction, double learning_rate):
    """Set covers and values from the leaves' fixed-point (G, H), and bring the gains to the loss's units.

    `sums` is (nodes, 2) and gets the splits' sums too. `refitted`, unless None, overrides the leaves' Newton steps.
    Parents come before their children. Monotone constraints hold by construction: a constrained split hands its
    children disjoint ranges, and every value is clipped to its own.
    """
    cdef double[:, ::1] ranges = np.empty((nodes.shape[0], 2))
    cdef Py_ssize_t index, left, child
    cdef int way
    for index in range(nodes.shape[0] - 1, -1, -1):
        left = nodes[index].left
        if left:
            sums[index, 0], sums[index, 1] = sums[left, 0] + sums[left + 1, 0], sums[left, 1] + sums[left + 1, 1]
        nodes[index].cover = sums[index, 1] / h_scale
        nodes[index].value = 0
        if refitted is not None and not left:
            nodes[index].value = refitted[index]
        elif refitted is not None and sums[index, 1]:
            nodes[index].value = nodes[left].value + (nodes[left + 1].value - nodes[left].value) * (
                <double>sums[left + 1, 1] / sums[index, 1])
        elif sums[index, 1] or penalty.l2:
            nodes[index].value = leaf_value(sums[index, 0] / g_scale, nodes[index].cover, penalty, -max_step, max_step)

    ranges[0, 0], ranges[0, 1] = -INFINITY, INFINITY
    for index in range(nodes.shape[0]):
        left = nodes[index].left
        if left:
            for child in range(left, left + 2):
                ranges[child, 0], ranges[child, 1] = ranges[index, 0], ranges[index, 1]
                nodes[child].value = clip(nodes[child].value, ranges[child, 0], ranges[child, 1])
            way = direction[nodes[index].feature]
            if nodes[index].gain == 0 or way * (nodes[left + 1].value - nodes[left].value) < 0:
                nodes[left].value = nodes[left + 1].value = nodes[index].value
            if way:
                ranges[left + (way < 0), 1] = ranges[left + (way > 0), 0] = (
                    nodes[left].value + nodes[left + 1].value) / 2
        nodes[index].value *= learning_rate
        nodes[index].gain *= gain_unit
