"""Computes the values of a grown tree's nodes."""
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int64_t

from fastboost._kernels.grow.gain cimport leaf_value
from fastboost._kernels.grow.structs cimport Penalty
from fastboost._kernels.runtime.maths cimport clip
from fastboost._kernels.runtime.nodes cimport TreeNode


ctypedef struct LeafRules:  # These are in the loss's own units, and not in fixed point.
    Penalty penalty
    double max_step  # the largest magnitude of a Newton step, before the learning rate
    double learning_rate


cdef inline void fit_values(TreeNode* nodes, Py_ssize_t n_nodes, int64_t* sums, double g_scale, double h_scale,
                            const double* steps, LeafRules rules, const int8_t* direction,
                            double* ranges) noexcept nogil:
    # Sets the cover and value of every node, including the learning rate. Parents must precede their children.
    # `sums` is (nodes, 2): the leaves' gradient and Hessian sums at `g_scale` and `h_scale`. The split nodes' sums are
    # filled in. `steps`, unless NULL, replaces the leaves' Newton steps. `ranges` is scratch of (nodes, 2).
    # `direction` holds each feature's monotone constraint. Constraints hold by construction: a constrained split gives
    # its children ranges that do not overlap, and every value is clipped to its node's range.
    cdef Py_ssize_t index, left, child
    cdef int sign
    for index in range(n_nodes - 1, -1, -1):
        left = nodes[index].left
        if left:
            sums[2 * index] = sums[2 * left] + sums[2 * left + 2]
            sums[2 * index + 1] = sums[2 * left + 1] + sums[2 * left + 3]
        nodes[index].cover = sums[2 * index + 1] / h_scale
        nodes[index].value = 0
        if steps and not left:
            nodes[index].value = clip(steps[index], -rules.max_step, rules.max_step)
        elif steps and sums[2 * index + 1]:
            nodes[index].value = nodes[left].value + (nodes[left + 1].value - nodes[left].value) * (
                <double>sums[2 * left + 3] / sums[2 * index + 1])
        elif sums[2 * index + 1] or rules.penalty.l2:
            nodes[index].value = leaf_value(sums[2 * index] / g_scale, nodes[index].cover, rules.penalty,
                                            -rules.max_step, rules.max_step)

    ranges[0], ranges[1] = -INFINITY, INFINITY
    for index in range(n_nodes):
        left = nodes[index].left
        if left:
            for child in range(left, left + 2):
                ranges[2 * child], ranges[2 * child + 1] = ranges[2 * index], ranges[2 * index + 1]
                nodes[child].value = clip(nodes[child].value, ranges[2 * child], ranges[2 * child + 1])
            sign = direction[nodes[index].feature]
            if nodes[index].gain == 0 or sign * (nodes[left + 1].value - nodes[left].value) < 0:
                nodes[left].value = nodes[left + 1].value = nodes[index].value
            if sign:
                ranges[2 * (left + (sign < 0)) + 1] = ranges[2 * (left + (sign > 0))] = (
                    nodes[left].value + nodes[left + 1].value) / 2
        nodes[index].value *= rules.learning_rate
