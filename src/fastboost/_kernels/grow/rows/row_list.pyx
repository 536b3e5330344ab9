"""Tracks which rows are in which node, for histogram search.

One list of row indices holds the sampled rows, followed by the rows left out of the sample. Each node owns a range of
the list, in ascending order. Each task writes only its own range of the list and of the spare list.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memset

from fastboost._kernels.grow.rows.pages cimport column_of, rows_below
from fastboost._kernels.grow.structs cimport RowWords, count_rows
from fastboost._kernels.runtime.constants cimport MAX_CELLS
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport run_tasks, threads_for

from fastboost._kernels import load

cdef object LOOPS = load("grow.rows.partition").LOOPS


cdef void separate_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    cdef RowRun* run = (<RowList>owner).runs + (<RowList>owner).first_run + task
    run.n_left = (<RowList>owner).separate(&run.node.split, run.begin, run.count, thread)


cdef void rejoin_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    cdef RowRun* run = (<RowList>owner).runs + task
    cdef uint32_t* rows = (<RowList>owner).rows
    (<RowList>owner).loops.rejoin((<RowList>owner).spare + run.begin, run.count, run.n_left, rows + run.left_to,
                                  rows + run.right_to)


cdef void list_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    (<RowList>owner).list_run((<RowList>owner).runs + task)


cdef class RowList:
    """The indices of `n_rows` rows, partitioned by node as a tree grows."""

    def __init__(self, FeatureSet features, PageSource pages, Py_ssize_t n_rows, int n_threads):
        self.features, self.pages, self.n_rows, self.n_threads = features, pages, n_rows, n_threads
        self.loops = <const PartitionLoops*>PyCapsule_GetPointer(LOOPS, b"PartitionLoops")
        self.buffers = []
        self.rows = <uint32_t*>allocate(self.buffers, n_rows, 4)
        self.spare = <uint32_t*>allocate(self.buffers, n_rows, 4)
        self.goes_left = <uint8_t*>allocate(self.buffers, n_threads, MAX_CELLS)
        max_runs = n_rows // RUN + 2 * n_threads + MAX_NODES * pages.count + 1
        self.runs = <RowRun*>allocate(self.buffers, max_runs, sizeof(RowRun))

    cdef Py_ssize_t reset(self, const double* weights) noexcept nogil:
        # Lists the rows of positive weight first (all rows if `weights` is NULL), and returns how many those are.
        cdef int n_threads = threads_for(self.n_threads, self.n_rows * (1.5 if weights else 0.3))
        cdef Py_ssize_t index, size = even_share(self.n_rows, RUN, n_threads), n_runs = ceil_div(self.n_rows, size)
        cdef Node[3] family  # Treat the whole list as a node that is split into the sampled rows and the others.
        cdef Node* whole = family
        whole.begin, whole.children, self.weights = 0, whole + 1, weights
        for index in range(n_runs):
            self.runs[index] = RowRun(whole, 0, index * size, min(size, self.n_rows - index * size), 0, 0, 0)
        run_tasks(list_task, <void*>self, n_runs, n_threads)
        self.n_sampled = self.n_rows
        if weights:
            self.place_runs(&whole, 1, n_runs)
            run_tasks(rejoin_task, <void*>self, n_runs, n_threads)
            self.n_sampled = whole.children[0].end
        return self.n_sampled

    cdef void list_run(self, RowRun* run) noexcept nogil:
        # Writes the indices of the rows in `run` to the list or, with weights, to `spare` as `separate` would.
        cdef Py_ssize_t row
        cdef uint32_t* rows = self.rows
        if self.weights:
            run.n_left = self.loops.separate_weighted(self.weights, run.begin, run.count, self.spare + run.begin)
        else:
            for row in range(run.begin, run.begin + run.count):
                rows[row] = row

    cdef RowSlice on_page(self, Py_ssize_t begin, Py_ssize_t end, const PageView* page) noexcept nogil:
        # Returns the part of the list's ascending range [begin, end) whose rows lie on `page`, without gradients.
        cdef const uint32_t* rows = self.rows + begin
        cdef Py_ssize_t first = rows_below(rows, end - begin, page.start)
        cdef Py_ssize_t last = rows_below(rows, end - begin, page.end)
        return RowSlice(rows + first, last - first, page.start, RowWords(NULL, 0, False))

    cdef Py_ssize_t separate(self, const Split* split, Py_ssize_t begin, Py_ssize_t count, int thread) noexcept nogil:
        # Partitions `count` rows of the list from `begin`, all on the current page, by `split` into `spare`. Returns
        # how many go left.
        cdef BinColumn column = column_of(self.page, split.feature, self.features.common_bin[split.feature])
        cdef RowSlice rows = RowSlice(self.rows + begin, count, self.page.start, RowWords(NULL, 0, False))
        return self.loops.separate(&column, self.fill_sides(split, &column, thread), &rows, self.spare + begin)

    cdef const uint8_t* fill_sides(self, const Split* split, const BinColumn* column, int thread) noexcept nogil:
        # Returns the table of `thread`, filled with whether `split` sends each value that `column` can store left.
        cdef int index, feature = split.feature
        cdef int n_cells = self.features.n_cells[feature], shift = self.page.shift_of[feature]
        cdef uint8_t* table = self.goes_left + thread * <Py_ssize_t>MAX_CELLS
        cdef uint8_t* goes_left = table + shift
        memset(goes_left, False, n_cells)
        if self.features.is_category[feature]:
            for index in range(split.cut):
                goes_left[split.left_bins[index]] = True
        else:
            memset(goes_left, True, split.cut + 1)
        goes_left[0] = split.missing_left
        if column.bytes and column.common_bin >= 0:  # In a bundle, other features' values mean the common bin.
            memset(table, goes_left[column.common_bin], shift)
            memset(goes_left + n_cells, goes_left[column.common_bin], 256 - shift - n_cells)
        return table

    cdef int threads_to_split(self, Node** nodes, Py_ssize_t count) noexcept nogil:
        # Returns how many threads are worth using for a pass over the rows of `count` nodes.
        return threads_for(self.n_threads, 1.5 * count_rows(nodes, count) + 100 * count)

    cdef Py_ssize_t visit(self, Node** nodes, Py_ssize_t count, Task task, void* owner, int n_threads) except -1 nogil:
        # Divides the rows of `count` nodes, at most MAX_NODES, into `runs`, and returns how many those are. Page by
        # page, it calls `task` with each run's index from `first_run`.
        cdef Py_ssize_t index, part, n_parts, begin, n_runs = 0, total = count_rows(nodes, count)
        cdef int page
        cdef RowSlice rows
        cdef Py_ssize_t size = even_share(total, RUN, n_threads * (1 + (count > 1)) if n_threads > 1 else 1)
        for page in range(self.pages.count):
            self.page, self.first_run = &self.pages.views[page], n_runs
            for index in range(count):
                rows = self.on_page(nodes[index].begin, nodes[index].end, self.page)
                n_parts = ceil_div(rows.count, size)
                for part in range(n_parts):
                    begin = part * rows.count // n_parts
                    self.runs[n_runs] = RowRun(nodes[index], index, rows.numbers - self.rows + begin,
                                               (part + 1) * rows.count // n_parts - begin, 0, 0, 0)
                    n_runs += 1
            run_tasks(task, owner, n_runs - self.first_run, n_threads)
            self.pages.done_with(page)
        return n_runs

    cdef int partition(self, Node** nodes, Py_ssize_t count) except -1 nogil:
        # Partitions the rows of `count` nodes, at most MAX_NODES, by their splits, and sets their children's ranges.
        cdef int n_threads = self.threads_to_split(nodes, count)
        cdef Py_ssize_t n_runs = self.visit(nodes, count, separate_task, <void*>self, n_threads)
        self.place_runs(nodes, count, n_runs)
        run_tasks(rejoin_task, <void*>self, n_runs, n_threads)
        return 0

    cdef void place_runs(self, Node** nodes, Py_ssize_t count, Py_ssize_t n_runs) noexcept nogil:
        # Sets the children's ranges and each run's destinations, by prefix sums over the runs. Left children are done
        # first, because a right child begins where its sibling ends.
        cdef Py_ssize_t index
        cdef Node* children
        cdef RowRun* run
        for index in range(count):
            children = nodes[index].children
            children[0].begin = children[0].end = nodes[index].begin
        for index in range(n_runs):
            run = &self.runs[index]
            run.left_to = run.node.children[0].end
            run.node.children[0].end += run.n_left
        for index in range(count):
            children = nodes[index].children
            children[1].begin = children[1].end = children[0].end
        for index in range(n_runs):
            run = &self.runs[index]
            run.right_to = run.node.children[1].end
            run.node.children[1].end += run.count - run.n_left
