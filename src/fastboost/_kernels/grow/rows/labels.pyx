"""Finds every row's leaf in a finished tree, in the cheaper of two ways.

*Routing* reads the sampled rows' leaves from the row list, and partitions the other rows down the tree. A *sweep*
ignores the list: it applies every split to every row, a vector of bytes at a time, which is faster for a small tree on
which many rows were not trained. Each task writes only the leaves of its own rows.
"""
from libc.math cimport log2
from libc.stdint cimport uint32_t

from fastboost._kernels.grow.loops cimport SWEPT_ROWS, BinColumn, RowSlice
from fastboost._kernels.grow.rows.pages cimport column_of, rows_below
from fastboost._kernels.grow.rows.row_list cimport RUN, even_share
from fastboost._kernels.runtime.threads cimport run_blocks, run_range, threads_for


cdef enum:
    SPAN = 131072  # The leaves of this many consecutive rows fit the L2 cache.

# These are the nanoseconds for one row to be labelled, to be routed down one level, and to pass one move of a sweep.
cdef double LABEL_COST = 0.5, LEVEL_COST = 0.7, MOVE_COST = 0.015


cdef void label_task(void* owner, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    (<LeafLabeller>owner).label_span(start, start + count)


cdef void route_task(void* owner, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    (<LeafLabeller>owner).route((<LeafLabeller>owner).root, start, start + count, thread)


cdef void sweep_task(void* owner, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    (<LeafLabeller>owner).rows.loops.sweep((<LeafLabeller>owner).moves, (<LeafLabeller>owner).leaf_of_group, start,
                                           count, (<LeafLabeller>owner).leaf_of_row + start)


cdef class LeafLabeller:
    """Labels the rows of the list `rows` with their leaves."""

    def __init__(self, RowList rows):
        self.rows = rows

    cdef int label(self, const Node* root, Py_ssize_t n_nodes, int32_t* leaf_of_row) except -1 nogil:
        # Writes each row's leaf, as `Node.number`, to `leaf_of_row`.
        cdef RowSlice left_out
        cdef Py_ssize_t first, n_rows = self.rows.n_rows, n_sampled = self.rows.n_sampled
        cdef int page, n_threads = self.rows.n_threads
        self.root, self.n_nodes, self.leaf_of_row = root, n_nodes, leaf_of_row
        self.rows.page, self.n_moves, self.n_groups = self.rows.pages.views, 0, 1
        # These are the nanoseconds, for each of all rows, that partitioning the left-out ones down the tree takes.
        cdef double routing_cost = (n_rows - n_sampled) / <double>max(n_rows, 1) * LEVEL_COST * log2(n_nodes + 1)
        cdef int max_moves = <int>min(routing_cost / MOVE_COST, <double>MAX_MOVES)
        if self.rows.pages.count == 1 and n_nodes // 2 <= max_moves and self.plan_sweep(root, 0, max_moves):
            self.moves[self.n_moves].bins = NULL
            n_threads = threads_for(n_threads, n_rows * (LABEL_COST + MOVE_COST * self.n_moves))
            run_blocks(sweep_task, <void*>self, n_rows, SWEPT_ROWS, n_threads)
            return self.rows.pages.done_with(0)

        n_threads = threads_for(n_threads, n_sampled)
        run_blocks(label_task, <void*>self, n_rows, even_share(n_rows, SPAN, n_threads), n_threads)
        if n_sampled == n_rows:
            return 0
        for page in range(self.rows.pages.count):
            self.rows.page = &self.rows.pages.views[page]
            left_out = self.rows.on_page(n_sampled, n_rows, self.rows.page)
            first, n_threads = left_out.numbers - self.rows.rows, threads_for(self.rows.n_threads, 5 * left_out.count)
            run_range(route_task, <void*>self, first, first + left_out.count,
                      even_share(left_out.count, RUN, n_threads), n_threads)
            self.rows.pages.done_with(page)
        return 0

    cdef bint plan_sweep(self, const Node* node, uint8_t group, int max_moves) noexcept nogil:
        # Appends the moves that divide `group`, the rows of `node`, into its leaves. Returns False if a sweep cannot
        # do that in `max_moves`. One child keeps the group's number, and the other's rows move to a new group.
        if not node.children or node.children.number == node.number:  # Dropped children share their parent's number.
            self.leaf_of_group[group] = node.number
            return True
        cdef int new_group = self.n_groups
        cdef bint moves_left
        self.n_groups += 1
        return (new_group < MAX_SWEPT_LEAVES and self.plan_split(&node.split, group, new_group, &moves_left)
                and self.n_moves <= max_moves and self.plan_sweep(node.children + moves_left, group, max_moves)
                and self.plan_sweep(node.children + (not moves_left), new_group, max_moves))

    cdef bint plan_split(self, const Split* split, uint8_t source, uint8_t target, bint* moves_left) noexcept nogil:
        # Appends the moves of one side of `split` from the group `source` to `target`, and writes whether that is the
        # left side. Returns False if the feature is not stored as bytes, or there is no room.
        cdef int feature = split.feature
        cdef BinColumn column = column_of(self.rows.page, feature, self.rows.features.common_bin[feature])
        if not column.bytes or self.n_moves == MAX_MOVES:
            return False
        cdef int value, first = not split.missing_left, n_values = self.rows.features.n_cells[feature]
        if column.common_bin < 0 and not self.rows.features.is_category[feature] and split.cut >= first:
            self.moves[self.n_moves] = Move(column.bytes, source, target, first, split.cut - first)
            self.n_moves, moves_left[0] = self.n_moves + 1, True
            return True
        cdef const uint8_t* goes_left = self.rows.fill_sides(split, &column, 0)
        moves_left[0] = not goes_left[0]
        for value in range(1, 256 if column.common_bin >= 0 else n_values):  # Each run of values takes one move.
            if goes_left[value] != moves_left[0]:
                continue
            if goes_left[value - 1] == moves_left[0]:
                self.moves[self.n_moves - 1].span += 1
            elif self.n_moves < MAX_MOVES:
                self.moves[self.n_moves] = Move(column.bytes, source, target, value, 0)
                self.n_moves += 1
            else:
                return False
        return True

    cdef void label_span(self, Py_ssize_t first_row, Py_ssize_t last_row) noexcept nogil:
        # Writes the leaves of the sampled rows whose index is in [first_row, last_row).
        cdef const Node* node
        cdef const uint32_t* rows
        cdef Py_ssize_t index, count
        for index in range(self.n_nodes):
            node = self.root + index
            if not node.children:
                rows, count = self.rows.rows + node.begin, node.end - node.begin
                self.label_range(node, node.begin + rows_below(rows, count, first_row),
                                 node.begin + rows_below(rows, count, last_row))

    cdef void label_range(self, const Node* leaf, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
        # Assigns the rows at [begin, end) of the list to `leaf`.
        cdef Py_ssize_t index
        cdef int32_t number = leaf.number
        cdef int32_t* leaf_of_row = self.leaf_of_row
        cdef const uint32_t* rows = self.rows.rows
        for index in range(begin, end):
            leaf_of_row[rows[index]] = number

    cdef void route(self, const Node* node, Py_ssize_t begin, Py_ssize_t end, int thread) noexcept nogil:
        # Routes the left-out rows at [begin, end) of the list from `node` down to their leaves, and labels them. Only
        # the smaller side recurses, so the stack stays shallow.
        cdef Py_ssize_t middle
        cdef uint32_t* rows = self.rows.rows
        while node.children and begin < end:
            middle = begin + self.rows.separate(&node.split, begin, end - begin, thread)
            self.rows.loops.rejoin(self.rows.spare + begin, end - begin, middle - begin, rows + begin, rows + middle)
            if middle - begin < end - middle:
                self.route(node.children, begin, middle, thread)
                node, begin = node.children + 1, middle
            else:
                self.route(node.children + 1, middle, end, thread)
                node, end = node.children, middle
        self.label_range(node, begin, end)
