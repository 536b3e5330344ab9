"""Histograms for nodes with fewer rows than bins, made straight from the rows, one feature at a time.

A numeric feature gets cells only for the bins that the node's rows are in, so the work is in proportion to the rows.
The scan then finds the same split, since a cut at an empty bin repeats the cut before it. A row has one word. Each
thread writes only its own scratch and the cells that it passes.
"""
from libc.stdint cimport uint32_t, uint64_t

from fastboost._kernels.grow.rows.pages cimport column_of
from fastboost._kernels.runtime.memory cimport allocate

import numpy as np


cdef extern from "platform.h" nogil:
    int trailing_zeros "fb_trailing_zeros"(uint64_t bits)


cdef enum:
    MAX_ROWS = 96  # If the parent has more rows, subtracting whole histograms is faster.
    MIN_MEAN_CELLS = 64  # If features have fewer cells on average, whole histograms cost too little to avoid.


cdef class DirectHistograms:
    """Makes the histograms of small nodes of the list `rows`, if it `is_whole`: all rows, and no coarse feature."""

    def __init__(self, RowList rows, bint is_whole):
        self.features, self.rows, self.buffers = rows.features, rows, []
        self.scratch = <DirectScratch*>allocate(self.buffers, rows.n_threads, sizeof(DirectScratch))
        usable = np.asarray(self.features.usable, bool)
        n_cells, common_bin = np.asarray(self.features.n_cells)[usable], np.asarray(self.features.common_bin)[usable]
        are_dense_bytes = np.all((n_cells <= 256) & (common_bin < 0))
        has_many_cells = n_cells.sum() > MIN_MEAN_CELLS * len(n_cells)
        self.is_possible = is_whole and rows.pages.count == 1 and are_dense_bytes and has_many_cells

    cdef bint suits(self, const Node* parent) noexcept nogil:
        # Whether to make the histograms of the children of `parent`, and so of all nodes below, directly.
        return self.is_possible and parent.end - parent.begin <= MAX_ROWS

    cdef void fill(self, const Node* node, int feature, const int64_t* words, int thread,
                   FeatureHistogram* cells) noexcept nogil:
        # Writes the cumulative histogram of `feature` in `node` to `cells.words`, and sets `cells.count`. For a numeric
        # feature, the thread's `bin_of_cell` then has the bin that a cut at each cell stands for.
        cdef const uint8_t* column = column_of(self.rows.pages.views, feature, -1).bytes
        cdef const uint32_t* rows = self.rows.rows
        cdef int64_t* tally = self.scratch[thread].tally
        cdef uint8_t* bin_of_cell = self.scratch[thread].bin_of_cell
        cdef int64_t* sums = cells.words
        cdef Py_ssize_t index, bin, count = 0, n_cells = self.features.n_cells[feature]
        cdef int64_t total = 0
        cdef uint64_t[4] has_cell = [0b11, 0, 0, 0]  # Bins 0 and 1 always get cells, to split off missing values.
        cdef uint64_t bits
        for index in range(node.begin, node.end):
            bin = column[rows[index]]
            tally[bin] += words[rows[index]]
            has_cell[bin >> 6] |= 1ULL << (bin & 63)
        if self.features.is_category[feature]:
            for count in range(n_cells):
                total += tally[count]
                sums[count], tally[count] = total, 0
            cells.count = n_cells
            return
        for index in range(4):
            bits = has_cell[index]
            while bits:
                bin, bits = 64 * index + trailing_zeros(bits), bits & (bits - 1)
                total += tally[bin]
                sums[count], bin_of_cell[count], tally[bin] = total, bin, 0
                count += 1
        cells.count, bin_of_cell[count - 1] = count, n_cells - 1  # The last cut sends even larger values left.
