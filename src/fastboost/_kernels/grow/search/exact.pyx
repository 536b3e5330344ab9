"""Exact split search, which tries every threshold.

Each feature keeps a list of the rows in order of value, sorted once per fit, and a node owns the same range in every
feature's list. The scan is given a histogram with one cell for each distinct value in the node. When rows are listed or
partitioned, each task owns one feature's list.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from fastboost._kernels.grow.feature_set cimport FeatureSet
from fastboost._kernels.grow.search.base cimport SplitSearch
from fastboost._kernels.grow.structs cimport FeatureHistogram, Node, Split, count_rows, sends_left, word_count
from fastboost._kernels.runtime.maths cimport between
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport run_tasks, threads_for


cdef enum:
    MAX_NODES = 64


ctypedef struct RankedRow:
    uint32_t row
    int32_t bin  # the rank of the row's value among the distinct values, from 1; 0 if it is missing


cdef void sample_task(void* search, Py_ssize_t feature, int thread) noexcept nogil:
    (<ExactSearch>search).sample(feature)


cdef void divide_task(void* search, Py_ssize_t feature, int thread) noexcept nogil:
    (<ExactSearch>search).divide(feature, thread)


cdef class ExactSearch(SplitSearch):
    """Split search over presorted rows. `ranked` is (features, rows, 2) of (row index, bin), by ascending bin."""

    cdef const uint32_t[:, :, ::1] ranked
    cdef RankedRow* entries  # (features, rows + 1): the sampled rows, by node and then by value
    cdef RankedRow* spare  # (threads, rows)
    cdef int32_t* cell_bins  # (threads, widest): the bin of each cell in the thread's latest histogram
    cdef uint8_t* goes_left  # (rows,)
    cdef const double* weights
    cdef Node** dividing  # the nodes being partitioned
    cdef Py_ssize_t n_dividing

    def __init__(self, FeatureSet features, ranked, int n_threads):
        super().__init__(features, ranked.shape[1], MAX_NODES, n_threads)
        self.ranked = ranked
        self.entries = <RankedRow*>allocate(self.buffers, features.count * (self.n_rows + 1), sizeof(RankedRow))
        self.spare = <RankedRow*>allocate(self.buffers, n_threads * self.n_rows, sizeof(RankedRow))
        self.cell_bins = <int32_t*>allocate(self.buffers, n_threads * self.widest, 4)
        self.goes_left = <uint8_t*>allocate(self.buffers, self.n_rows, 1)

    cdef inline RankedRow* entries_of(self, Py_ssize_t feature) noexcept nogil:
        return self.entries + feature * (self.n_rows + 1)

    cdef Py_ssize_t start_tree(self, const double* weights) except -1 nogil:
        cdef Py_ssize_t row, n_sampled = 0
        self.weights = weights
        run_tasks(sample_task, <void*>self, self.features.count,
                  threads_for(self.n_threads, self.n_rows * self.features.count))
        for row in range(self.n_rows):
            n_sampled += weights == NULL or weights[row] > 0
        return n_sampled

    cdef void sample(self, Py_ssize_t feature) noexcept nogil:
        # Fills the list of `feature` with the rows of positive weight, in sorted order.
        cdef const RankedRow* ranked = <const RankedRow*>&self.ranked[feature, 0, 0]
        cdef RankedRow* entries = self.entries_of(feature)
        cdef Py_ssize_t index, count = 0
        if not self.features.in_tree[feature]:
            return
        for index in range(self.n_rows):
            entries[count] = ranked[index]
            count += self.weights == NULL or self.weights[ranked[index].row] > 0

    cdef int evaluate(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t ready
        while count:
            ready = min(count, <Py_ssize_t>MAX_NODES)
            self.choose_splits(nodes, ready, 4.0 * count_rows(nodes, ready) * self.features.count)
            nodes, count = nodes + ready, count - ready
        return 0

    cdef bint cells_of(self, const Node* node, int feature, int thread, FeatureHistogram* cells) noexcept nogil:
        cdef const RankedRow* entries = self.entries_of(feature) + node.begin
        cdef Py_ssize_t count = node.end - node.begin
        cells[0] = FeatureHistogram(self.workspaces[thread].words, self.widest, self.features.n_cells[feature])
        if entries[0].bin == entries[count - 1].bin:
            return False
        if self.features.is_category[feature]:
            sum_by_category(entries, count, self.words.start, word_count(&self.rules), cells)
        elif word_count(&self.rules) == 2:  # Passing a constant unrolls the loop over words.
            sum_by_value(entries, count, self.words.start, 2, cells, self.cell_bins + thread * self.widest)
        else:
            sum_by_value(entries, count, self.words.start, 3, cells, self.cell_bins + thread * self.widest)
        return True

    cdef void note_cut(self, const Node* node, Split* split, int thread) noexcept nogil:
        cdef const int32_t* bins = self.cell_bins + thread * self.widest
        split.cut, split.above = bins[split.cut], bins[split.cut + 1]

    cdef double threshold(self, const Split* split) noexcept nogil:
        cdef const double* values = &self.features.edges[self.features.first_cell[split.feature]]
        return between(values[split.cut], values[split.above]) if split.above else INFINITY

    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t index
        for index in range(count):
            self.mark_left(nodes[index])
        self.dividing, self.n_dividing = nodes, count
        run_tasks(divide_task, <void*>self, self.features.count,
                  threads_for(self.n_threads, count_rows(nodes, count) * self.features.count))
        return 0

    cdef void mark_left(self, Node* node) noexcept nogil:
        # Records in `goes_left` the side of each row of `node`, and sets its children's row ranges.
        cdef const Split* split = &node.split
        cdef const RankedRow* entries = self.entries_of(split.feature)
        cdef Py_ssize_t index, middle = node.begin
        cdef bint left, is_category = self.features.is_category[split.feature]
        for index in range(node.begin, node.end):
            left = sends_left(split, is_category, entries[index].bin)
            self.goes_left[entries[index].row] = left
            middle += left
        node.children[0].begin, node.children[0].end = node.begin, middle
        node.children[1].begin, node.children[1].end = middle, node.end

    cdef void divide(self, Py_ssize_t feature, int thread) noexcept nogil:
        # Partitions the list of `feature` by `goes_left`, in each node being split that has an open child. The
        # partition is stable, so both children stay sorted.
        cdef RankedRow* entries = self.entries_of(feature)
        cdef RankedRow* right = self.spare + thread * self.n_rows
        cdef const uint8_t* goes_left = self.goes_left
        cdef Py_ssize_t number, index, next_left
        cdef const Node* node
        cdef RankedRow entry
        if not self.features.in_tree[feature]:
            return
        for number in range(self.n_dividing):
            node = self.dividing[number]
            if node.children[0].is_open or node.children[1].is_open:
                next_left = node.begin
                for index in range(node.begin, node.end):
                    entry = entries[index]
                    entries[next_left] = right[index - next_left] = entry
                    next_left += goes_left[entry.row]
                memcpy(entries + next_left, right, (node.end - next_left) * sizeof(RankedRow))


cdef inline void sum_by_value(const RankedRow* entries, Py_ssize_t count, const int64_t* words, const int n_words,
                              FeatureHistogram* cells, int32_t* cell_bins) noexcept nogil:
    # Builds the cumulative histogram `cells` from `count` sorted entries: cell 0 for missing values, then one cell for
    # each distinct value. `cell_bins` gets each cell's bin, followed by a 0. To avoid a branch, every row overwrites
    # its value's cell with the running sums.
    cdef int64_t[3] totals
    cdef int64_t* sums = cells.words
    cdef Py_ssize_t index, w, cell = 0, stride = cells.stride
    cdef int32_t previous = 0
    for w in range(n_words):
        totals[w] = sums[w * stride] = 0
    for index in range(count):
        cell += entries[index].bin != previous
        previous = cell_bins[cell] = entries[index].bin
        for w in range(n_words):
            totals[w] += words[<Py_ssize_t>entries[index].row * n_words + w]
            sums[w * stride + cell] = totals[w]
    cells.count, cell_bins[cell + 1] = cell + 1, 0


cdef void sum_by_category(const RankedRow* entries, Py_ssize_t count, const int64_t* words, int n_words,
                          FeatureHistogram* cells) noexcept nogil:
    # Builds the cumulative histogram `cells` from `count` entries, with one cell for each bin of a categorical feature.
    cdef Py_ssize_t index, w
    cdef int64_t* sums
    for w in range(n_words):
        sums = cells.words + w * cells.stride
        memset(sums, 0, 8 * cells.count)
        for index in range(count):
            sums[entries[index].bin] += words[<Py_ssize_t>entries[index].row * n_words + w]
        for index in range(1, cells.count):
            sums[index] += sums[index - 1]
