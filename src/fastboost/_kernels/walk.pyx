"""Prediction by walking trees: for few rows, sparse rows and very large trees.

Eight (tree, row) pairs step down together without branches, so their loads overlap. Each row's scores are added in
the order of the trees, as in training. The forest is checked by `model/forest.py`, and the matrix's width by the
caller. A thread owns a block of rows.
"""
from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastboost._kernels.memory cimport allocate
from fastboost._kernels.structs cimport TreeNode
from fastboost._kernels.threads cimport blocks, team

import numpy as np


cdef enum:
    LANES = 8
    BLOCK = 128
    MISSING_RIGHT = 1
    BY_CATEGORY = 2


ctypedef struct Members:
    int32_t start
    int32_t count

ctypedef union Test:
    double threshold
    Members members

ctypedef struct Step:  # a leaf leads to itself
    Test test
    uint32_t feature  # times 4, plus the flags
    uint32_t left

ctypedef struct Output:  # for a block of rows: scores by output, or else leaves by tree
    double* scores
    int32_t* leaves
    Py_ssize_t stride

ctypedef fused index_t:
    int32_t
    int64_t


cdef inline bint is_listed(const int32_t* members, int32_t count, double code) noexcept nogil:
    cdef int32_t half
    while count > 1:
        half = count // 2
        members += half * (members[half] <= code)
        count -= half
    return count and members[0] == code


cdef class Walker:
    """The trees of a forest, packed for walking."""

    cdef list buffers
    cdef Step* steps
    cdef double* values
    cdef const int32_t* members
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] outputs

    def __init__(self, const TreeNode[::1] nodes, const int64_t[::1] starts, const int32_t[::1] outputs,
                 const int32_t[::1] members):
        cdef Py_ssize_t tree, index
        cdef int32_t n_members = 0
        cdef Step* step
        self.buffers, self.starts, self.outputs = [members], starts, outputs
        self.members = &members[0] if members.shape[0] else NULL
        self.steps = <Step*>allocate(self.buffers, nodes.shape[0], sizeof(Step) + 8)
        self.values = <double*>(self.steps + nodes.shape[0])
        for tree in range(outputs.shape[0]):
            for index in range(starts[tree], starts[tree + 1]):
                step, self.values[index] = &self.steps[index], nodes[index].value
                step.test.threshold, step.feature, step.left = INFINITY, 0, index
                if nodes[index].feature >= 0:
                    step.test.threshold, step.left = nodes[index].threshold, starts[tree] + nodes[index].left
                    step.feature = 4 * nodes[index].feature + (0 if nodes[index].missing_left else MISSING_RIGHT)
                if nodes[index].set_size >= 0:
                    step.test.members = Members(n_members, nodes[index].set_size)
                    step.feature += BY_CATEGORY
                    n_members += nodes[index].set_size

    def walk_dense(self, const floating[:, :] matrix, double[:, ::1] scores, int32_t[:, ::1] leaves, int n_threads):
        """Add to `scores`, (outputs, rows), or if that is None write `leaves`, (trees, rows)."""
        cdef Py_ssize_t block, n_rows = matrix.shape[0]
        if n_rows == 0 or self.outputs.shape[0] == 0:
            return
        cdef Output out = output_to(scores, leaves)
        if n_rows <= BLOCK:
            with nogil:
                walk_rows(self, &matrix[0, 0], matrix.strides[0], matrix.strides[1], n_rows, out, 0)
            return
        for block in prange(blocks(n_rows, BLOCK), nogil=True, schedule="static",
                            num_threads=team(n_threads, 8.0 * n_rows * self.outputs.shape[0])):
            walk_rows(self, &matrix[block * BLOCK, 0], matrix.strides[0], matrix.strides[1],
                      min(<Py_ssize_t>BLOCK, n_rows - block * BLOCK), out, block * BLOCK)

    def walk_row(self, row, scores):
        """The same for one row, (1, features), and its scores. Making memoryviews would take as long as the walk."""
        cdef Py_buffer values, sums
        cdef Output out
        PyObject_GetBuffer(row, &values, PyBUF_STRIDES)
        try:
            PyObject_GetBuffer(scores, &sums, PyBUF_WRITABLE)
            out = Output(<double*>sums.buf, NULL, 1)
            if values.itemsize == 4:
                walk_rows(self, <const float*>values.buf, 0, values.strides[1], 1, out, 0)
            else:
                walk_rows(self, <const double*>values.buf, 0, values.strides[1], 1, out, 0)
            PyBuffer_Release(&sums)
        finally:
            PyBuffer_Release(&values)

    def walk_sparse(self, const floating[::1] data, const index_t[::1] indices, const index_t[::1] indptr,
                    Py_ssize_t n_features, double absent, double[:, ::1] scores, int32_t[:, ::1] leaves, int n_threads):
        """The same for compressed rows without duplicates. Each is spread over its thread's dense row, then wiped."""
        cdef Py_ssize_t row, entry, n_rows = indptr.shape[0] - 1
        cdef double* dense
        if n_rows == 0 or self.outputs.shape[0] == 0:
            return
        cdef Output out = output_to(scores, leaves)
        n_threads = team(n_threads, 8.0 * n_rows * self.outputs.shape[0])
        cdef double[:, ::1] room = np.full((n_threads, n_features + 8), absent)
        for row in prange(n_rows, nogil=True, schedule="static", num_threads=n_threads):
            dense = &room[threadid(), 0]
            for entry in range(indptr[row], indptr[row + 1]):
                dense[indices[entry]] = data[entry]
            walk_rows(self, <const double*>dense, 0, 8, 1, out, row)
            for entry in range(indptr[row], indptr[row + 1]):
                dense[indices[entry]] = absent


cdef Output output_to(double[:, ::1] scores, int32_t[:, ::1] leaves) noexcept:
    if scores is None:
        return Output(NULL, &leaves[0, 0], leaves.shape[1])
    return Output(&scores[0, 0], NULL, scores.shape[1])


cdef inline void descend(const Step* steps, const int32_t* members, const floating** rows, Py_ssize_t stride,
                         uint32_t* places, const int n_lanes) noexcept nogil:
    cdef const Step* step
    cdef uint32_t place, right, moved = True
    cdef double x
    cdef int lane
    while moved:
        moved = False
        for lane in range(n_lanes):
            step = steps + places[lane]
            x = (<const floating*>(<const char*>rows[lane] + (step.feature >> 2) * stride))[0]
            if step.feature & BY_CATEGORY:
                right = (x == x) & (not is_listed(members + step.test.members.start, step.test.members.count, x))
            else:
                right = x > step.test.threshold
            place = step.left + (right | (<uint32_t>(x != x) & step.feature))
            moved |= place ^ places[lane]
            places[lane] = place


cdef void walk_rows(Walker forest, const floating* first, Py_ssize_t row_stride, Py_ssize_t stride, Py_ssize_t n_rows,
                    Output out, Py_ssize_t first_row) noexcept nogil:
    cdef const floating* rows[LANES]
    cdef uint32_t[LANES] places
    cdef Py_ssize_t[LANES] lane_tree, lane_row
    cdef Py_ssize_t walked, tree = 0, row = 0, n_trees = forest.outputs.shape[0]
    cdef int lane, n_lanes
    while tree < n_trees:
        n_lanes = 0
        while n_lanes < LANES and tree < n_trees:
            rows[n_lanes] = <const floating*>(<const char*>first + row * row_stride)
            places[n_lanes], lane_tree[n_lanes], lane_row[n_lanes] = forest.starts[tree], tree, first_row + row
            n_lanes, row = n_lanes + 1, row + 1
            if row == n_rows:
                tree, row = tree + 1, 0
        if n_lanes == LANES:  # a constant count unrolls the lanes
            descend(forest.steps, forest.members, rows, stride, places, LANES)
        else:
            descend(forest.steps, forest.members, rows, stride, places, n_lanes)
        for lane in range(n_lanes):
            walked = lane_tree[lane]
            if out.scores:
                out.scores[forest.outputs[walked] * out.stride + lane_row[lane]] += forest.values[places[lane]]
            else:
                out.leaves[walked * out.stride + lane_row[lane]] = places[lane] - forest.starts[walked]
