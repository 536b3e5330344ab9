"""Bit-sliced prediction for batches. A *mask* has one bit for each of 512 rows, so one operation handles them all.

For a block of rows:
1. Each value sets its row's bit in the mask of its bin. Running ORs make that the mask of "x > threshold", for every
   threshold in the forest.
2. Number a tree's leaves from left to right, and let from[j] be the rows that reach leaf j or a later one. A node over
   leaves [low, high) whose right side starts at `middle` gives from[middle] = (from[low] & goes right) | from[high].
3. Bit k of the Gray code of a row's leaf flips at every j that has k trailing zeros, so it is an XOR of those from[j].
   In a symmetric tree the bits of the leaf's number are simply the masks of its levels.
4. Transposing those bits gives each row an index into the tree's values.

`model/predictor.py` prepares the plan, which is the forest as tables of the structs below.
A thread owns its blocks of rows and its workspace.
"""
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from fastboost._kernels.ingest.grids cimport Grids, locate
from fastboost._kernels.runtime.maths cimport plus
from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.threads cimport prefetch
from fastboost._kernels.runtime.waves cimport run_in_waves


cpdef enum:
    AHEAD = 24  # Masks are prefetched this many splits ahead, since they may not fit the L2 cache.

cdef enum:
    WORDS = 8
    ROWS = 512
    TOGETHER = 4  # This many trees' values are added in one pass over the scores.
    N_PLANES = 8 * TOGETHER


ctypedef struct Mask:  # Row r is bit r // 64 of byte r % 64, which is the order that `transpose` undoes.
    uint64_t words[WORDS]


ctypedef struct SlicedFeature:
    int32_t column
    int32_t first_mask  # This mask has the rows with NaN. One mask for each bin follows.
    int32_t n_bins
    int32_t is_category  # If so, its edges are the codes that splits list, and its last bin has all other codes.

ctypedef struct SlicedSplit:  # The rows that go right are masks[test] | masks[missing].
    int32_t test
    int32_t missing
    int32_t low  # The node is over leaves [low, high), and its right child over [middle, high).
    int32_t middle
    int32_t high

# A categorical split sets masks[target] to the rows in none of subset_masks[first:first + count].
ctypedef struct Subset:
    int32_t target
    int32_t first
    int32_t count

ctypedef struct SlicedTree:
    int32_t output
    int32_t first_split
    int32_t n_splits
    int32_t first_subset
    int32_t n_subsets
    int32_t first_value
    int32_t n_bits  # The number of bits in a leaf's index.
    int32_t is_symmetric  # If so, it has one split for each level, the deepest first.


ctypedef struct Job:
    void* slicer
    MatrixView matrix
    double* scores  # (outputs, rows), or NULL
    int32_t* leaves  # (trees, rows), or NULL
    Mask* workspace  # (threads, workspace_size)
    Py_ssize_t workspace_size


cdef inline Mask either(Mask a, Mask b) noexcept nogil:
    for w in range(WORDS):
        a.words[w] |= b.words[w]
    return a


cdef inline Mask both(Mask a, Mask b) noexcept nogil:
    for w in range(WORDS):
        a.words[w] &= b.words[w]
    return a


cdef inline Mask differ(Mask a, Mask b) noexcept nogil:
    for w in range(WORDS):
        a.words[w] ^= b.words[w]
    return a


cdef inline Mask filled(uint64_t word) noexcept nogil:
    cdef Mask mask
    for w in range(WORDS):
        mask.words[w] = word
    return mask


cdef inline void swap_bits(uint64_t* a, uint64_t* b, const int distance, const uint64_t keep) noexcept nogil:
    # Swaps the bits of b[0] under the mask `keep` with the bits of a[0] that lie `distance` higher.
    cdef uint64_t moved = ((a[0] >> distance) ^ b[0]) & keep
    b[0] ^= moved
    a[0] ^= moved << distance


cdef inline void transpose(Mask* planes) noexcept nogil:
    # Transposes eight masks in place into 512 bytes: bit k of byte r is row r's bit in mask k.
    cdef uint64_t[8] x
    cdef int w, k
    for w in range(WORDS):
        for k in range(8):
            x[k] = planes[k].words[w]
        for k in range(4):
            swap_bits(&x[k], &x[k + 4], 4, 0x0F0F0F0F0F0F0F0FULL)
        for k in range(4):
            swap_bits(&x[k + (k & 2)], &x[k + (k & 2) + 2], 2, 0x3333333333333333ULL)
        for k in range(4):
            swap_bits(&x[2 * k], &x[2 * k + 1], 1, 0x5555555555555555ULL)
        for k in range(8):
            planes[k].words[w] = x[k]


cdef class Slicer:
    """Predicts for batches of dense rows with a `Plan` of `model/predictor.py`. It sums as a `Walker` does."""

    cdef object plan
    cdef Grids grids
    cdef const SlicedFeature* features
    cdef const SlicedTree* trees
    cdef const SlicedSplit* splits
    cdef const Subset* subsets
    cdef const int32_t* subset_masks
    cdef const double* values  # For vector leaves, these are row numbers in `vectors`.
    cdef const double[:, ::1] vectors
    cdef Py_ssize_t n_features, n_trees, n_masks, max_leaves
    cdef const int32_t* leaves
    cdef bint in_float32
    cdef readonly double block_cost, row_cost  # The estimated nanoseconds for a block, and for each of its rows.

    def __init__(self, plan, bint in_float32):
        self.plan, self.grids, self.vectors, self.in_float32 = plan, plan.grids, plan.vectors, in_float32
        self.features, self.n_features = <const SlicedFeature*>address_of(plan.features), len(plan.features)
        self.trees, self.n_trees = <const SlicedTree*>address_of(plan.trees), len(plan.trees)
        self.splits, self.values = <const SlicedSplit*>address_of(plan.splits), <const double*>address_of(plan.values)
        self.subsets = <const Subset*>address_of(plan.subsets)
        self.subset_masks = <const int32_t*>address_of(plan.subset_masks)
        self.n_masks, self.max_leaves = plan.n_masks, plan.max_leaves
        self.leaves = <const int32_t*>address_of(plan.leaves)
        self.block_cost = 4.0 * (plan.n_masks + len(plan.splits) + len(plan.subset_masks)) + 40 * self.n_trees
        self.row_cost = 4 * self.n_features + self.n_trees * (0.5 + 0.2 * self.vectors.shape[1])

    def add_scores(self, matrix, double[:, ::1] scores, int n_threads):
        """Add the trees' values for the rows of `matrix` to `scores`, (outputs, rows)."""
        self.run(matrix, &scores[0, 0], NULL, n_threads)

    def write_leaves(self, matrix, int32_t[:, ::1] leaves, int n_threads):
        """Write the leaf that each row of `matrix` reaches to `leaves`, (trees, rows), as an index within its tree."""
        self.run(matrix, NULL, &leaves[0, 0], n_threads)

    cdef run(self, matrix, double* scores, int32_t* leaves, int n_threads):
        cdef MatrixView view = view_matrix(matrix)
        # After the masks come the bit planes, from[0] to from[max_leaves], and the rows' sums of vector leaves.
        cdef Py_ssize_t size = self.n_masks + N_PLANES + self.max_leaves + 1 + ROWS // WORDS * self.vectors.shape[1]
        n_threads = n_threads if view.n_rows > ROWS else 1
        owner = []
        cdef Job job = Job(<void*>self, view, scores, leaves, <Mask*>allocate(owner, n_threads * size, sizeof(Mask)),
                           size)
        run_in_waves(run_block, &job, view.n_rows, ROWS, self.row_cost + self.block_cost / <double>ROWS, n_threads)

    cdef void find_leaves(self, const SlicedTree* tree, Mask* masks, Mask* planes) noexcept nogil:
        # Writes each row's index into the values of `tree` to `planes`, given the block's `masks` (steps 2 to 4): ROWS
        # low bytes and, if the index has more than 8 bits, ROWS high bytes.
        cdef const SlicedSplit* splits = self.splits + tree.first_split
        cdef Py_ssize_t k
        for k in range(tree.first_subset, tree.first_subset + tree.n_subsets):
            fill_subset(&self.subsets[k], self.subset_masks, masks)
        for k in range(tree.n_bits, 8 if tree.n_bits <= 8 else 16):
            planes[k] = filled(0)
        if tree.is_symmetric:
            for k in range(tree.n_bits):
                planes[k] = either(masks[splits[k].test], masks[splits[k].missing])
        else:
            fill_gray_code(splits, tree.n_splits, tree.n_bits, masks, masks + self.n_masks + N_PLANES, planes)
        transpose(planes)
        if tree.n_bits > 8:
            transpose(planes + 8)

    cdef void add_trees(self, Mask* masks, Py_ssize_t count, double* scores, Py_ssize_t stride) noexcept nogil:
        # Adds all trees' values for the `count` rows of a block to `scores`, whose outputs lie `stride` apart.
        cdef const SlicedTree* tree = self.trees
        cdef const SlicedTree* end = tree + self.n_trees
        cdef Mask* planes = masks + self.n_masks
        cdef const uint8_t* index = <const uint8_t*>planes
        cdef const double* values[TOGETHER]
        cdef double* own
        cdef double total
        cdef bint in_float32 = self.in_float32
        cdef Py_ssize_t k, row
        while tree < end:
            own = scores + tree.output * stride
            if end - tree >= TOGETHER and can_add_together(tree):
                for k in range(TOGETHER):
                    self.find_leaves(tree + k, masks, planes + 8 * k)
                    values[k] = self.values + tree[k].first_value
                for row in range(count):
                    total = own[row]
                    for k in range(TOGETHER):
                        total = plus(total, values[k][index[k * ROWS + row]], in_float32)
                    own[row] = total
                tree += <int>TOGETHER
            else:
                self.find_leaves(tree, masks, planes)
                for row in range(count):
                    own[row] = plus(own[row], self.values[tree.first_value + index_of(tree, index, row)], in_float32)
                tree += 1

    cdef void list_leaves(self, Mask* masks, Py_ssize_t count, int32_t* leaves, Py_ssize_t stride) noexcept nogil:
        # Writes all trees' leaves for the `count` rows of a block to `leaves`, whose trees lie `stride` apart.
        cdef Mask* planes = masks + self.n_masks
        cdef SlicedTree tree
        cdef const int32_t* nodes
        cdef Py_ssize_t number, row
        for number in range(self.n_trees):
            tree, nodes = self.trees[number], self.leaves + self.trees[number].first_value
            self.find_leaves(&tree, masks, planes)
            for row in range(count):
                leaves[number * stride + row] = nodes[index_of(&tree, <const uint8_t*>planes, row)]

    cdef void add_vector_trees(self, Mask* masks, Py_ssize_t count, double* scores, Py_ssize_t stride) noexcept nogil:
        # `add_trees` for vector leaves. The sums are kept row by row, so that adding a leaf's vector vectorises.
        cdef Mask* planes = masks + self.n_masks
        cdef double* sums = <double*>(planes + <int>N_PLANES + self.max_leaves + 1)
        cdef const SlicedTree* tree
        cdef const double* vector
        cdef bint in_float32 = self.in_float32
        cdef Py_ssize_t number, row, output, width = self.vectors.shape[1]
        for output in range(width):
            for row in range(count):
                sums[row * width + output] = scores[output * stride + row]
        for number in range(self.n_trees):
            tree = self.trees + number
            self.find_leaves(tree, masks, planes)
            for row in range(count):
                vector = &self.vectors[
                    <Py_ssize_t>self.values[tree.first_value + index_of(tree, <const uint8_t*>planes, row)], 0]
                for output in range(width):
                    sums[row * width + output] = plus(sums[row * width + output], vector[output], in_float32)
        for output in range(width):
            for row in range(count):
                scores[output * stride + row] = sums[row * width + output]


cdef inline Py_ssize_t index_of(const SlicedTree* tree, const uint8_t* index, Py_ssize_t row) noexcept nogil:
    # Reads one row's result of `find_leaves`.
    return index[row] if tree.n_bits <= 8 else index[row] + 256 * index[ROWS + row]


cdef inline bint can_add_together(const SlicedTree* trees) noexcept nogil:
    # Whether the first TOGETHER `trees` have the same output, and indices of one byte.
    for k in range(TOGETHER):
        if trees[k].output != trees[0].output or trees[k].n_bits > 8:
            return False
    return True


cdef void run_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Mask* masks = job.workspace + thread * job.workspace_size
    fill_masks(<Slicer>job.slicer, &job.matrix, start, count, masks)
    if job.leaves:
        (<Slicer>job.slicer).list_leaves(masks, count, job.leaves + start, job.matrix.n_rows)
    elif (<Slicer>job.slicer).vectors.shape[0]:
        (<Slicer>job.slicer).add_vector_trees(masks, count, job.scores + start, job.matrix.n_rows)
    else:
        (<Slicer>job.slicer).add_trees(masks, count, job.scores + start, job.matrix.n_rows)


cdef void fill_masks(Slicer plan, const MatrixView* matrix, Py_ssize_t start, Py_ssize_t count,
                     Mask* masks) noexcept nogil:
    # Fills the features' `masks` for `count` rows of `matrix` from `start` (step 1). A numeric bin's mask gets the rows
    # above that bin, and a categorical bin's mask the rows in it.
    cdef double[ROWS] values
    cdef int32_t[ROWS] bins
    cdef Py_ssize_t index, row, bit
    cdef SlicedFeature feature
    cdef const double* codes
    cdef Mask* own
    cdef Mask above
    for index in range(plan.n_features):
        feature = plan.features[index]
        own, codes = masks + feature.first_mask, plan.grids.grids[index].edges
        read_column(matrix, feature.column, start, count, values)
        locate(&plan.grids.grids[index], values, count, bins)
        for row in range(count if feature.is_category else 0):
            bins[row] = feature.n_bins if bins[row] and codes[bins[row] - 1] != values[row] else bins[row]
        memset(own, 0, (1 + feature.n_bins) * sizeof(Mask))
        for bit in range(8):
            for row in range(min(64, count - 64 * bit)):
                (<uint8_t*>&own[bins[64 * bit + row]])[row] |= 1 << bit
        above = filled(0)
        for row in range(0 if feature.is_category else feature.n_bins, 0, -1):
            above, own[row] = either(above, own[row]), above


cdef inline void fill_subset(const Subset* subset, const int32_t* listed, Mask* masks) noexcept nogil:
    cdef Mask inside = filled(0)
    for k in range(subset.first, subset.first + subset.count):
        inside = either(inside, masks[listed[k]])
    masks[subset.target] = differ(inside, filled(~0ULL))


cdef inline void fill_gray_code(const SlicedSplit* splits, Py_ssize_t n_splits, int n_bits, const Mask* masks,
                                Mask* reach, Mask* planes) noexcept nogil:
    # Writes bit k of the Gray code of each row's leaf to planes[k] (steps 2 and 3). `reach` is scratch for from[].
    cdef Py_ssize_t k, leaf
    cdef SlicedSplit split
    cdef uint64_t[WORDS] plane
    cdef int w
    reach[0], reach[n_splits + 1] = filled(~0ULL), filled(0)
    for k in range(n_splits):
        split = splits[k]
        prefetch(masks + splits[k + AHEAD].test)
        reach[split.middle] = either(both(reach[split.low], either(masks[split.test], masks[split.missing])),
                                     reach[split.high])
    for k in range(n_bits):
        for w in range(WORDS):
            plane[w] = 0
        for leaf in range(((n_splits >> k) + 1) >> 1):
            for w in range(WORDS):
                plane[w] ^= reach[(2 * leaf + 1) << k].words[w]
        for w in range(WORDS):
            planes[k].words[w] = plane[w]
