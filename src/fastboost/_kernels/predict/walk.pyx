"""Prediction by walking down the trees: used for few rows, sparse rows and very large trees.

Up to LANES (tree, row) pairs step down together without branches, so that their memory loads overlap, and a pair drops
out when it reaches a leaf. Each row's leaf values are then added in the order of the trees, as in training.
`model/storage/packing.py` validates the forest, and the caller the matrix's width. A thread owns a block of rows.
"""
from cython cimport floating
from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastboost._kernels.runtime.maths cimport bits_of, plus, rounder
from fastboost._kernels.runtime.matrix cimport MatrixView, view_matrix
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.nodes cimport TreeNode
from fastboost._kernels.runtime.threads cimport prefetch, threads_for
from fastboost._kernels.runtime.waves cimport count_in_wave, run_in_waves

import numpy as np


cdef enum:
    LANES = 128  # This many (tree, row) pairs are walked together.
    BLOCK = 128  # A block has this many rows, or fewer if they would take more than a wave.
    MAX_CACHED_NODES = 50_000  # In a larger forest, a few rows miss the L2 cache at most steps.
    MAX_PREFETCHED = 64  # At most this many values of a leaf's vector are prefetched.
    MISSING_RIGHT = 1  # This and the next four are the flags of a node.
    BY_MASK = 2  # The split's categories all have codes under 63, and are stored as a bit mask.
    BY_LIST = 4  # The split's categories are stored as a sorted list.
    LEFT_IS_LEAF = 8
    RIGHT_IS_LEAF = 16
    N_FLAGS = 5  # This leaves 27 bits for the feature.


ctypedef struct CategorySet:  # This is a range of `Walker.categories`.
    int32_t start
    int32_t count

ctypedef union Test:
    double threshold
    uint64_t mask
    CategorySet categories
    double value  # A leaf has its value.
    int64_t vector  # A vector leaf has its row of `Walker.vectors`.

ctypedef struct PackedNode:  # A leaf's left child is 0.
    Test test
    uint32_t feature  # feature << N_FLAGS | flags
    uint32_t left  # The index of the left child in the whole forest.

ctypedef struct Output:  # It has either scores, (outputs, rows), or leaves, (trees, rows). The other is NULL.
    double* scores
    int32_t* leaves
    Py_ssize_t stride

ctypedef struct DenseJob:
    void* walker
    MatrixView matrix
    Output out

ctypedef struct SparseJob:
    void* walker
    const void* data
    const void* indices
    const void* indptr
    bint is_float32
    bint is_int32
    double absent  # The value of an entry that is not stored.
    double* dense  # (threads, width): each thread's dense row, filled with `absent` between uses
    Py_ssize_t width
    Output out


cdef inline bint is_listed(const int32_t* categories, int32_t count, double code) noexcept nogil:
    # Whether `code` is among the `count` ascending `categories`.
    cdef int32_t half
    while count > 1:
        half = count // 2
        categories += half * (categories[half] <= code)
        count -= half
    return count and categories[0] == code


cdef class Walker:
    """Predicts by walking the trees of a forest. The arrays are the `Forest`'s of the same names.

    With `in_float32`, each partial sum is rounded to float32.
    """

    cdef list buffers
    cdef PackedNode* steps
    cdef const int32_t* categories
    cdef bint has_masks, has_one_output, in_float32
    cdef readonly double row_cost  # The estimated nanoseconds to walk all trees for one row.
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] outputs  # Each tree's output, or -1 for vector leaves.
    cdef const double[:, ::1] vectors
    cdef const float[:, ::1] short_vectors  # Where float32 is exact, it halves the memory traffic.

    def __init__(self, const TreeNode[::1] nodes, const int64_t[::1] starts, const int32_t[::1] outputs,
                 const int32_t[::1] categories, const double[:, ::1] vectors, bint in_float32):
        cdef Py_ssize_t tree, index, listed, n_vectors = 0
        cdef int32_t n_listed = 0
        cdef PackedNode* step
        self.buffers, self.starts, self.outputs, self.vectors = [categories], starts, outputs, vectors
        self.categories = &categories[0] if categories.shape[0] else NULL
        self.steps = <PackedNode*>allocate(self.buffers, nodes.shape[0], sizeof(PackedNode))
        self.has_one_output, self.short_vectors, self.in_float32 = not np.any(outputs), None, in_float32
        if outputs.shape[0] >= LANES and vectors.shape[0]:  # Fewer trees stay in cache.
            with np.errstate(over="ignore"):
                rounded = np.asarray(vectors).astype(np.float32)
            self.short_vectors = rounded if np.array_equal(rounded, vectors) else None
        for tree in range(outputs.shape[0]):
            self.row_cost += 4 * log2(starts[tree + 1] - starts[tree] + 1) + vectors.shape[1] * (outputs[tree] < 0)
            for index in range(starts[tree], starts[tree + 1]):
                step = &self.steps[index]
                step.test.value = nodes[index].value
                if nodes[index].feature >= 0:
                    step.test.threshold, step.left = nodes[index].threshold, starts[tree] + nodes[index].left
                    step.feature = ((<uint32_t>nodes[index].feature << N_FLAGS)
                                    + MISSING_RIGHT * (not nodes[index].missing_left)
                                    + LEFT_IS_LEAF * (nodes[step.left].feature < 0)
                                    + RIGHT_IS_LEAF * (nodes[step.left + 1].feature < 0))
                elif outputs[tree] < 0:
                    step.test.vector = n_vectors
                    n_vectors += 1
                if nodes[index].set_size > 0 and categories[n_listed + nodes[index].set_size - 1] >= 63:
                    step.test.categories = CategorySet(n_listed, nodes[index].set_size)
                    step.feature += BY_LIST
                elif nodes[index].set_size >= 0:
                    step.test.mask, step.feature, self.has_masks = 0, step.feature + BY_MASK, True
                    for listed in range(n_listed, n_listed + nodes[index].set_size):
                        step.test.mask |= <uint64_t>1 << categories[listed]
                n_listed += max(nodes[index].set_size, 0)

    def walk_dense(self, matrix, double[:, ::1] scores, int32_t[:, ::1] leaves, int n_threads):
        """Add the trees' values for the rows of `matrix` to `scores`, (outputs, rows).

        If `scores` is None, write each row's leaf to `leaves`, (trees, rows), as a node index within its tree.
        """
        cdef MatrixView view = view_matrix(matrix)
        if view.n_rows == 0 or self.outputs.shape[0] == 0:
            return
        cdef DenseJob job = DenseJob(<void*>self, view, output_to(scores, leaves))
        n_threads = threads_for(n_threads, 8.0 * job.matrix.n_rows * self.outputs.shape[0])
        run_in_waves(dense_block, &job, view.n_rows, min(BLOCK, count_in_wave(self.row_cost)), self.row_cost, n_threads)

    def walk_row(self, row, scores):
        """Add the trees' values for `row`, (1, features), to `scores`, which is (outputs, 1) and contiguous.

        It avoids typed memoryviews, because making them would take as long as the walk.
        """
        cdef MatrixView out = view_matrix(scores)
        if out.is_float32:
            raise TypeError("the kernels need scores of float64, not float32")
        cdef DenseJob job = DenseJob(<void*>self, view_matrix(row), Output(<double*>out.data, NULL, 1))
        dense_block(&job, 0, 1, 0)

    def walk_sparse(self, data, indices, indptr, Py_ssize_t n_features, double absent,
                    double[:, ::1] scores, int32_t[:, ::1] leaves, int n_threads):
        """Like `walk_dense`, for a CSR matrix without duplicates, whose other entries have the value `absent`."""
        cdef Py_ssize_t n_rows = len(indptr) - 1
        if n_rows == 0 or self.outputs.shape[0] == 0:
            return
        n_threads = threads_for(n_threads, 8.0 * n_rows * self.outputs.shape[0])
        cdef double[:, ::1] dense = np.full((n_threads, n_features + 8), absent)
        cdef SparseJob job = SparseJob(
            <void*>self, address_of(data), address_of(indices), address_of(indptr), data.itemsize == 4,
            indices.itemsize == 4, absent, &dense[0, 0], dense.shape[1], output_to(scores, leaves))
        cdef double row_cost = self.row_cost + 2.0 * len(data) / n_rows
        run_in_waves(sparse_block, &job, n_rows, min(BLOCK, count_in_wave(row_cost)), row_cost, n_threads)


cdef void dense_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const DenseJob* job = <const DenseJob*>shared
    cdef Py_ssize_t row_stride = job.matrix.row_stride, stride = job.matrix.column_stride
    cdef const char* first = job.matrix.data + start * row_stride
    if job.matrix.is_float32:
        walk_rows(<Walker>job.walker, <const float*>first, row_stride, stride, count, job.out, start)
    else:
        walk_rows(<Walker>job.walker, <const double*>first, row_stride, stride, count, job.out, start)


cdef inline Py_ssize_t index_at(const SparseJob* job, const void* array, Py_ssize_t place) noexcept nogil:
    # Returns array[place] of the job's `indices` or `indptr`, which may be int32 or int64.
    return (<const int32_t*>array)[place] if job.is_int32 else (<const int64_t*>array)[place]


cdef void sparse_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    # Scatters each sparse row into the thread's dense row, walks the trees, and resets the dense row.
    cdef const SparseJob* job = <const SparseJob*>shared
    cdef double* dense = job.dense + thread * job.width
    cdef Py_ssize_t row, entry, first, end
    for row in range(start, start + count):
        first, end = index_at(job, job.indptr, row), index_at(job, job.indptr, row + 1)
        for entry in range(first, end):
            dense[index_at(job, job.indices, entry)] = (
                (<const float*>job.data)[entry] if job.is_float32 else (<const double*>job.data)[entry])
        walk_rows(<Walker>job.walker, <const double*>dense, 0, 8, 1, job.out, row)
        for entry in range(first, end):
            dense[index_at(job, job.indices, entry)] = job.absent


cdef Output output_to(double[:, ::1] scores, int32_t[:, ::1] leaves) noexcept:
    if scores is None:
        return Output(NULL, &leaves[0, 0], leaves.shape[1])
    return Output(&scores[0, 0], NULL, scores.shape[1])


cdef inline void descend(const PackedNode* steps, const int32_t* categories, const floating** rows, Py_ssize_t stride,
                         uint32_t* places, Py_ssize_t n_lanes, const bint has_masks,
                         const bint is_large) noexcept nogil:
    # Moves each lane's node index in `places` from a root to its leaf. rows[lane] points to the lane's row, whose
    # columns are `stride` bytes apart. If the forest `is_large`, it prefetches each lane's next node.
    cdef uint32_t[LANES] moving
    cdef const PackedNode* step
    cdef uint32_t lane, right, by_mask, flags
    cdef Py_ssize_t turn, n_before, n_moving = 0
    cdef uint64_t code
    cdef double x
    for lane in range(n_lanes):
        moving[n_moving] = lane
        n_moving += steps[places[lane]].left > 0
    while n_moving:
        n_before, n_moving = n_moving, 0
        for turn in range(n_before):
            lane = moving[turn]
            step = steps + places[lane]
            flags = step.feature
            x = (<const floating*>(<const char*>rows[lane] + (flags >> N_FLAGS) * stride))[0]
            right = x > step.test.threshold
            if has_masks:  # A code outside 0 to 62 tests bit 63, which no mask sets.
                code = min(<uint64_t>bits_of(x + rounder()) - <uint64_t>bits_of(rounder()), <uint64_t>63)
                by_mask = flags // BY_MASK & 1
                right &= ~by_mask
                right |= by_mask & (x == x) & <uint32_t>(~step.test.mask >> code)
            if flags & BY_LIST:
                right = x == x and not is_listed(categories + step.test.categories.start, step.test.categories.count, x)
            right |= <uint32_t>(x != x) & flags
            places[lane], moving[n_moving] = step.left + right, lane
            n_moving += not flags & (LEFT_IS_LEAF << right)
            if is_large:
                prefetch(steps + step.left + right)


cdef void walk_rows(Walker forest, const floating* first, Py_ssize_t row_stride, Py_ssize_t stride, Py_ssize_t n_rows,
                    Output out, Py_ssize_t first_row) noexcept nogil:
    # Walks all trees for `n_rows` rows that start at `first`, and writes to `out` from row `first_row` on. `row_stride`
    # and `stride` are the bytes between rows and between columns.
    cdef const floating* rows[LANES]
    cdef uint32_t[LANES] places
    cdef Py_ssize_t[LANES] lane_tree, lane_row
    cdef Py_ssize_t walked, tree = 0, row = 0, n_trees = forest.outputs.shape[0]
    cdef int lane, n_lanes
    cdef double total
    cdef bint is_large = forest.starts[n_trees] > MAX_CACHED_NODES and n_rows < LANES // 8
    while tree < n_trees:
        n_lanes = 0
        while n_lanes < LANES and tree < n_trees:
            rows[n_lanes] = <const floating*>(<const char*>first + row * row_stride)
            places[n_lanes], lane_tree[n_lanes], lane_row[n_lanes] = forest.starts[tree], tree, first_row + row
            n_lanes, row = n_lanes + 1, row + 1
            if row == n_rows:
                tree, row = tree + 1, 0
        if forest.has_masks:  # Constants let the compiler drop the steps that are not needed.
            descend(forest.steps, forest.categories, rows, stride, places, n_lanes, True, is_large)
        elif is_large:
            descend(forest.steps, forest.categories, rows, stride, places, n_lanes, False, True)
        else:
            descend(forest.steps, forest.categories, rows, stride, places, n_lanes, False, False)
        if not out.scores:
            for lane in range(n_lanes):
                walked = lane_tree[lane]
                out.leaves[walked * out.stride + lane_row[lane]] = places[lane] - forest.starts[walked]
        elif n_rows == 1 and forest.has_one_output:  # A sum in a register need not wait for the last store.
            total = out.scores[first_row]
            for lane in range(n_lanes):
                total = plus(total, forest.steps[places[lane]].test.value, forest.in_float32)
            out.scores[first_row] = total
        elif forest.short_vectors is not None:
            add_leaves(forest, &forest.short_vectors[0, 0], places, lane_tree, lane_row, n_lanes, out)
        else:
            add_leaves(forest, &forest.vectors[0, 0] if forest.vectors.shape[0] else <const double*>NULL, places,
                       lane_tree, lane_row, n_lanes, out)


cdef void add_leaves(Walker forest, const floating* vectors, const uint32_t* places, const Py_ssize_t* trees,
                     const Py_ssize_t* rows, int n_lanes, Output out) noexcept nogil:
    # Adds the leaf at each lane's place, in its tree, to its row's scores. `vectors` is NULL if no tree has any.
    cdef const floating* vector
    cdef double* scores
    cdef bint in_float32 = forest.in_float32
    cdef Py_ssize_t lane, output, width = forest.vectors.shape[1]
    for lane in range(n_lanes if vectors else 0):
        if forest.outputs[trees[lane]] < 0:
            vector, output = vectors + forest.steps[places[lane]].test.vector * width, 0
            while output < min(width, <Py_ssize_t>MAX_PREFETCHED):
                prefetch(vector + output)
                output += 64 // sizeof(floating)
            prefetch(vector + width - 1)
    for lane in range(n_lanes):
        scores, output = out.scores + rows[lane], forest.outputs[trees[lane]]
        if output >= 0:
            scores += output * out.stride
            scores[0] = plus(scores[0], forest.steps[places[lane]].test.value, in_float32)
        else:
            vector = vectors + forest.steps[places[lane]].test.vector * width
            for output in range(width):
                scores[output * out.stride] = plus(scores[output * out.stride], vector[output], in_float32)
