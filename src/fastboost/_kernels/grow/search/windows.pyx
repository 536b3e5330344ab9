"""Histograms of the bins around a coarse cut, in which the scan can then find a sharp threshold.

A split's *window* is the two cells of the grid on either side of its cut, which hold about a seventh of a node's rows.
Only those rows' gradients are read: the sums below the window follow from the coarse split's own. Each thread adds to
its own tallies, whose sums are bounded as in `grow/histograms/accumulate.pyx`.
"""
from libc.string cimport memset

from fastboost._kernels.grow.loops cimport RowSlice
from fastboost._kernels.grow.rows.pages cimport column_of
from fastboost._kernels.grow.rows.row_list cimport MAX_NODES
from fastboost._kernels.grow.structs cimport pack
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport sum_over_threads, sum_over_workers


cdef void tally_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    (<Windows>owner).tally_run((<Windows>owner).rows.runs + (<Windows>owner).rows.first_run + task, thread)


cdef class Windows:
    """Sums the windows of up to MAX_NODES nodes of the list `rows` at a time, over the `communicator`'s workers."""

    def __init__(self, RowList rows, Grid grid, communicator):
        self.rows, self.grid, self.buffers = rows, grid, []
        self.communicator, self.is_alone = communicator, communicator.size == 1
        self.tallies = <int64_t*>allocate(self.buffers, grid.has_coarse * rows.n_threads * MAX_NODES,
                                          WINDOW_CELLS * 3 * 8)

    cdef int tally(self, Node** nodes, int count, RowWords words) except -1 nogil:
        # Sums the packed gradients `words` by bin, in the window of each of `count` nodes with sharp splits.
        cdef int n_words = words.n_words + words.counts_one
        cdef Py_ssize_t size = count * WINDOW_CELLS * n_words
        cdef int n_threads = self.rows.threads_to_split(nodes, count)
        self.words, self.count, self.n_words = words, count, n_words
        memset(self.tallies, 0, 8 * size * n_threads)
        self.rows.visit(nodes, count, tally_task, <void*>self, n_threads)
        sum_over_threads(self.tallies, size, n_threads)
        if not self.is_alone:
            with gil:
                sum_over_workers(self.communicator, self.tallies, size)
        return 0

    cdef void tally_run(self, const RowRun* run, int thread) noexcept nogil:
        cdef const Split* split = &run.node.split
        cdef int first = self.bin_of(split, 1), last = self.grid.last_bin(split.feature, split.cut + 1)
        cdef RowSlice rows = RowSlice(self.rows.rows + run.begin, run.count, self.rows.page.start, self.words)
        cdef int64_t* tally = self.tallies + (thread * self.count + run.place) * WINDOW_CELLS * self.n_words
        if first <= last:
            self.rows.loops.tally_window(column_of(self.rows.page, split.feature, -1).bytes, first, last - first, &rows,
                                         tally)

    cdef int bin_of(self, const Split* coarse, int cell) noexcept nogil:
        # Returns the bin that a `cell` of the window's histogram ends with.
        return self.grid.last_bin(coarse.feature, coarse.cut - 1) + cell

    cdef int cell_of_cut(self, const Split* coarse) noexcept nogil:
        # Returns the cell of the window's histogram whose cut is the `coarse` one.
        return self.grid.last_bin(coarse.feature, coarse.cut) - self.bin_of(coarse, 0)

    cdef FeatureHistogram cells(self, int place, const Split* coarse, const SplitRules* rules,
                                int64_t* room) noexcept nogil:
        # Returns the cumulative histogram of a window, in `room`. Cell 0 is empty, and cell 1 also has all the rows
        # outside the window that go left.
        cdef int count = self.grid.last_bin(coarse.feature, coarse.cut + 1) - self.bin_of(coarse, 0) + 1
        cdef const int64_t* tally = self.tallies + place * WINDOW_CELLS * self.n_words
        cdef int w, cell, at_cut = self.cell_of_cut(coarse)
        cdef int64_t[3] left
        cdef int64_t total
        pack(coarse.left, rules, left)
        for w in range(self.n_words):
            total, room[w * WINDOW_CELLS] = left[w], 0
            for cell in range(at_cut):
                total -= tally[cell * self.n_words + w]
            for cell in range(1, count):
                total += tally[(cell - 1) * self.n_words + w]
                room[w * WINDOW_CELLS + cell] = total
        return FeatureHistogram(room, WINDOW_CELLS, count)
