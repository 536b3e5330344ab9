"""The shifting grid, which searches a few of each feature's cuts, and others for each tree.

    bins                0 | 1 2 3 4 5 6 7 8 9 10 11 12 ...        A *coarse* feature has GRID_CELLS cells, and not
    cells of one tree   0 | 1 1 1 2 2 2 2 3 3  3  3  4 ...        one for each bin. Cell 0 has the missing values.
    cells of the next   0 | 1 2 2 2 2 3 3 3 3  4  4  4 ...

The cells of two features then fit a byte, so one store adds a row to both (`histograms/accumulate.pyx`), and there are
a sixteenth as many sums to subtract and scan. The cut that wins is moved to the best bin nearby (`search/windows.pyx`).
Only the calling thread writes here, between trees.
"""
from fastboost._kernels.grow.loops cimport N_PAIRS, cell_of
from fastboost._kernels.runtime.constants cimport GRID_CELLS
from fastboost._kernels.runtime.maths cimport mix

import numpy as np


cdef class Grid:
    """The cells of a node's histogram: `n_cells` for each of `features`, from `first_cell` on.

    A feature has a cell for each bin, unless it `is_coarse`. Then it must be numeric and have at most 255 bins.
    """

    def __init__(self, FeatureSet features, is_coarse, n_cells, first_cell):
        self.features, self.n_cells, self.first_cell = features, n_cells, first_cell
        self.is_coarse, self.has_coarse = is_coarse.view(np.uint8), is_coarse.any()
        spans = np.maximum(np.asarray(features.n_cells) - 2, 1)
        self.slope = np.where(is_coarse, 256 * (GRID_CELLS - 2) // spans, 256).astype(np.uint16)
        self.offset = np.zeros(features.count, np.uint16)

    cdef void shift(self, uint64_t key) noexcept nogil:
        # Moves each coarse feature's cells by a random share of their width. Bin 1 stays in cell 1.
        cdef Py_ssize_t feature
        for feature in range(self.features.count if self.has_coarse else 0):
            if self.is_coarse[feature]:
                self.offset[feature] = 256 - self.slope[feature] + (mix(key, self.features.numbers[feature]) >> 56)

    cdef int last_bin(self, int feature, int cell) noexcept nogil:
        # Returns the highest bin that is in `cell` or below it.
        cdef int bin = (256 * cell + 255 - self.offset[feature]) // self.slope[feature]
        return min(bin, self.features.n_cells[feature] - 1) if cell else 0

    cdef void pair_up(self, const PageView* page, int tile, Pairing* pairing) noexcept nogil:
        # Writes how the rows of a tile become cells in the current tree. Two adjacent columns are joined if each is one
        # feature that the tree uses, and has at most GRID_CELLS cells.
        cdef bint[2 * N_PAIRS] fits
        cdef int index, column, feature
        pairing.is_needed = False
        for column in range(2 * N_PAIRS):
            pairing.slope[column & 1][column >> 1], pairing.offset[column & 1][column >> 1] = 256, 0
            fits[column] = False
        for index in range(page.tile_starts[tile], page.tile_starts[tile + 1]):
            feature = page.features[index]
            column = page.digits[feature].column
            if page.digits[feature].radix == 0 and self.features.common_bin[feature] < 0:
                pairing.slope[column & 1][column >> 1] = self.slope[feature]
                pairing.offset[column & 1][column >> 1] = self.offset[feature]
                pairing.is_needed |= self.is_coarse[feature] & self.features.in_tree[feature]
                fits[column] = self.features.in_tree[feature] and self.n_cells[feature] <= GRID_CELLS
        for index in range(N_PAIRS):
            pairing.join[index] = GRID_CELLS * (pairing.is_needed and fits[2 * index] and fits[2 * index + 1])

    cdef void coarsen(self, int feature, int64_t* tally, int n_words) noexcept nogil:
        # Turns a `tally` by bin, (bins, n_words), into one by cell, in place.
        cdef int bin, cell, w
        cdef int64_t value
        for bin in range(self.features.n_cells[feature]):
            cell = cell_of(bin, self.slope[feature], self.offset[feature])
            for w in range(n_words):
                value, tally[bin * n_words + w] = tally[bin * n_words + w], 0
                tally[cell * n_words + w] += value
