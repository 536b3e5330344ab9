"""Builds the histograms of a batch of nodes, over threads, pages and workers.

A task covers one tile of features, or a slice of one, for one part of a node's rows. So threads divide wide data by
tiles, tall data by parts, and small nodes by slices. Tasks are numbered by features first, as the scan's are, so a core
scans the histograms that it has built. A task sums into its thread's private tally, and then adds the tally to the
node's histogram, under locks if the node has several parts. Sums are integers, so their order does not matter.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memset

from fastboost._kernels.grow.loops cimport BYTE_CELLS
from fastboost._kernels.grow.rows.pages cimport Digit
from fastboost._kernels.grow.structs cimport count_rows
from fastboost._kernels.runtime.constants cimport TILE_WIDTH
from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.threads cimport ceil_div, destroy_lock, init_lock, lock, run_tasks, threads_for, unlock

from fastboost._kernels import load

cdef object LOOPS = load("grow.histograms.accumulate").LOOPS


cdef enum:
    MIN_PART = 512  # With fewer rows, merging the tally into the histogram costs more than another thread saves.
    SMALL_NODE = 8192  # With fewer rows, moving a histogram between cores costs more than gathering rows on each.
    MAX_SLICES = 4
    MIN_SLICE = 3  # A slice has at least this many columns.
    AMPLE_PART = 8192  # With this many rows, merging costs next to nothing, and more parts balance the threads.
    PARTS_PER_THREAD = 8
    MIN_JOINED_ROWS = 96  # With fewer, folding the tally of two columns costs more than its shared stores save.
    LOCKED_FEATURES = 4  # This many features share one lock.


cdef void build_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    # Runs one slice of a tile for one part, or the part's sparse entries. `owner` is the `HistogramBuilder`.
    cdef int n_slices = (<HistogramBuilder>owner).n_slices, place = task // (<HistogramBuilder>owner).n_parts
    cdef const BuildPart* part = (<HistogramBuilder>owner).parts + task % (<HistogramBuilder>owner).n_parts
    if place < (<HistogramBuilder>owner).page.n_tiles * n_slices:
        (<HistogramBuilder>owner).add_tile(part, place // n_slices, place % n_slices, thread)
    else:
        (<HistogramBuilder>owner).add_entries(part, thread)


cdef void sum_digit(const int64_t* shared, const Digit* digit, int n_cells, int n_words, int64_t* own) noexcept nogil:
    # Marginalises `shared`, the tally of a byte that packs several features, to the one feature that `digit` describes.
    # Writes that feature's tally, (n_cells, n_words), to `own`.
    cdef Py_ssize_t _, value, low, w, span = digit.step * digit.radix
    cdef int64_t total
    memset(own, 0, 8 * n_cells * n_words)
    own += digit.lowest * n_words
    for _ in range(digit.n_values // span):
        if digit.step == 1:
            for value in range(span * n_words):
                own[value] += shared[value]
        elif n_words == 1:
            for value in range(digit.radix):
                total = 0
                for low in range(digit.step):
                    total += shared[value * digit.step + low]
                own[value] += total
        else:
            for value in range(span):
                for w in range(n_words):
                    own[value // digit.step * n_words + w] += shared[value * n_words + w]
        shared += span * n_words


cdef class HistogramBuilder:
    """Builds the histograms of up to `max_nodes` nodes at a time from all workers' `rows`, into `pool`."""

    def __cinit__(self):
        for index in range(N_LOCKS):
            init_lock(&self.locks[index])

    def __dealloc__(self):
        for index in range(N_LOCKS):
            destroy_lock(&self.locks[index])

    def __init__(self, RowList rows, Grid grid, HistogramPool pool, int max_nodes, communicator):
        self.features, self.rows, self.pool, self.n_threads = rows.features, rows, pool, rows.n_threads
        self.communicator, self.is_alone = communicator, communicator.size == 1
        self.loops = <const HistogramLoops*>PyCapsule_GetPointer(LOOPS, b"HistogramLoops")
        self.grid, self.buffers = grid, []
        self.pairings = <Pairing*>allocate(self.buffers, max([len(page.tiles) for page in rows.pages.pages]),
                                           sizeof(Pairing))
        self.parts = <BuildPart*>allocate(self.buffers, max_nodes + PARTS_PER_THREAD * self.n_threads + 1,
                                          sizeof(BuildPart))
        self.tallies = <int64_t**>allocate(self.buffers, self.n_threads, sizeof(void*))
        self.touched = <uint8_t**>allocate(self.buffers, self.n_threads, sizeof(void*))
        for thread in range(self.n_threads):
            self.tallies[thread] = <int64_t*>allocate(self.buffers, max(pool.stride, TILE_WIDTH * BYTE_CELLS), 3 * 8)
            self.touched[thread] = <uint8_t*>allocate(self.buffers, self.features.count, 1)

    cdef FeatureHistogram cells(self, const Slot* slot, int feature) noexcept nogil:
        # Returns the part of the histogram in `slot` that belongs to `feature`.
        return FeatureHistogram(slot.words + self.grid.first_cell[feature], self.pool.stride,
                                self.grid.n_cells[feature])

    cdef int build(self, Node** nodes, int count, RowWords words) except -1 nogil:
        # Builds the histograms of `count` nodes from the packed gradients `words`, summed over all pages and workers.
        # Each node must already own an empty slot.
        cdef double work = 0.6 * (count_rows(nodes, count) * self.features.count + count * self.pool.stride)
        cdef int index, tile, n_threads = threads_for(self.n_threads, work)
        cdef Py_ssize_t n_tasks
        for index in range(self.rows.pages.count):
            self.page = &self.rows.pages.views[index]
            for tile in range(self.page.n_tiles if self.grid.has_coarse and not self.is_paired else 0):
                self.grid.pair_up(self.page, tile, self.pairings + tile)
            self.is_paired = self.rows.pages.count == 1
            self.plan(nodes, count, words, n_threads)
            n_tasks = self.n_parts * (self.page.n_tiles * self.n_slices + self.page.has_entries)
            run_tasks(build_task, <void*>self, n_tasks, n_threads)
            self.rows.pages.done_with(index)
        if not self.is_alone:
            with gil:
                self.exchange(nodes, count)
        return 0

    cdef void plan(self, Node** nodes, int count, RowWords words, int n_threads) noexcept nogil:
        # Divides the nodes' rows on the current page into `self.parts`, only as finely as it takes to keep `n_threads`
        # busy. Sets `n_parts` and `n_slices`.
        cdef Py_ssize_t index, part, pieces, begin, total = 0
        cdef RowSlice rows
        for index in range(count):
            total += self.rows.on_page(nodes[index].begin, nodes[index].end, self.page).count
        cdef Py_ssize_t wanted = 1 if self.page.n_tiles >= 4 * n_threads else n_threads * (1 + (count > 1))
        self.n_parts, self.n_slices = 0, 1
        if total == 0:
            return
        if (n_threads <= MAX_SLICES and total < SMALL_NODE * count and self.page.n_tiles == 1
                and self.page.tiles[0].width >= MIN_SLICE * n_threads):
            self.n_slices, wanted = n_threads, 1
        elif wanted > 1:
            wanted = max(wanted, n_threads * min(total // (AMPLE_PART * n_threads), <Py_ssize_t>PARTS_PER_THREAD))
        cdef Py_ssize_t size = total if n_threads == 1 else max(<Py_ssize_t>MIN_PART, ceil_div(total, wanted))
        for index in range(count):
            rows = self.rows.on_page(nodes[index].begin, nodes[index].end, self.page)
            pieces = ceil_div(rows.count, size)
            for part in range(pieces):
                begin = part * rows.count // pieces
                self.parts[self.n_parts] = BuildPart(&self.pool.slots[nodes[index].slot], RowSlice(
                    rows.numbers + begin, (part + 1) * rows.count // pieces - begin, rows.page_start, words),
                    pieces > 1)
                self.n_parts += 1

    cdef void add_tile(self, const BuildPart* part, int tile, int slice, int thread) noexcept nogil:
        # Adds the rows of `part` to its node's histogram, for the features of one slice of a tile that the tree uses.
        cdef const PageView* page = self.page
        cdef const int32_t* features = page.features + page.tile_starts[tile]
        cdef int index, column, n_columns = 0, n_features = page.tile_starts[tile + 1] - page.tile_starts[tile]
        cdef int32_t[TILE_WIDTH] columns, place_of
        cdef Py_ssize_t spacing = 0 if page.tiles[tile].is_short else BYTE_CELLS * self.pool.n_words
        cdef int64_t* tally = self.tallies[thread]
        cdef const Digit* digit
        cdef int n_words = self.pool.n_words, n_pairs = ceil_div(page.tiles[tile].width, 2)
        cdef int low = 2 * (n_pairs * slice // self.n_slices), high = 2 * (n_pairs * (slice + 1) // self.n_slices)
        cdef Pairing pairing = self.pairings[tile]
        if part.rows.count < MIN_JOINED_ROWS:
            memset(pairing.join, 0, sizeof(pairing.join))
        memset(place_of, -1, sizeof(place_of))
        for index in range(n_features):
            column = page.digits[features[index]].column
            if (self.features.in_tree[features[index]] and low <= column < high and place_of[column] < 0
                    and not (column & 1 and pairing.join[column >> 1])):
                columns[n_columns], place_of[column] = column, n_columns
                n_columns += 1
        if n_columns == 0:
            return
        self.loops.tally_tile(&page.tiles[tile], &pairing if pairing.is_needed else NULL, columns, n_columns,
                              &part.rows, tally)
        for column in range(low, high, 2):
            if pairing.join[column >> 1]:
                self.loops.fold(tally + place_of[column] * spacing, tally + n_columns * spacing, n_words)
                place_of[column + 1], n_columns = n_columns, n_columns + 1

        # Threads that share a node start at different groups of features, so that they seldom wait for a lock.
        cdef int turn, first, size = LOCKED_FEATURES if part.is_shared else n_features
        cdef int n_groups = ceil_div(n_features, size)
        for turn in range(n_groups):
            first = (turn + thread) % n_groups * size
            if part.is_shared:
                lock(self.lock_of(part.slot, tile + first // size))
            self.deposit_group(part.slot, features + first, min(size, n_features - first), place_of, spacing, tally)
            if part.is_shared:
                unlock(self.lock_of(part.slot, tile + first // size))
        # Zero what `deposit` did not: a bundle's cell 0, which belongs to no feature, and the cells of a shared byte.
        for index in range(n_features):
            digit = &page.digits[features[index]]
            if place_of[digit.column] >= 0 and digit.step == 1:
                memset(tally + place_of[digit.column] * spacing, 0, 8 * n_words * digit.n_values)

    cdef void deposit_group(self, Slot* slot, const int32_t* features, int count, const int32_t* place_of,
                            Py_ssize_t spacing, int64_t* tally) noexcept nogil:
        # Deposits `count` of a tile's `features`. Column c has its tally at place_of[c] * spacing, or none if that is
        # negative. The features are marked as filled last, all at once, since other threads' marks share a cache line.
        cdef int64_t[3 * BYTE_CELLS] own
        cdef int64_t* source
        cdef const Digit* digit
        cdef int index, feature
        for index in range(count):
            feature, digit = features[index], &self.page.digits[features[index]]
            if place_of[digit.column] < 0:
                continue
            source = tally + place_of[digit.column] * spacing
            if digit.radix == 0:
                self.deposit(slot, feature, source + self.page.shift_of[feature] * self.pool.n_words)
            elif self.features.in_tree[feature]:
                sum_digit(source, digit, self.features.n_cells[feature], self.pool.n_words, own)
                if self.grid.is_coarse[feature]:
                    self.grid.coarsen(feature, own, self.pool.n_words)
                self.deposit(slot, feature, own)
        for index in range(count):
            feature, digit = features[index], &self.page.digits[features[index]]
            if place_of[digit.column] >= 0 and (digit.radix == 0 or self.features.in_tree[feature]):
                slot.filled[feature] = True

    cdef void add_entries(self, const BuildPart* part, int thread) noexcept nogil:
        # Adds the rows of `part` to its node's histogram, for the tree's features that are sparse entries.
        cdef const PageView* page = self.page
        cdef uint8_t* touched = self.touched[thread]
        cdef int feature
        self.loops.tally_entries(&page.by_row, &self.grid.first_cell[0], &self.features.in_tree[0], &part.rows,
                                 self.tallies[thread], touched)
        lock(self.lock_of(part.slot, page.n_tiles))
        for feature in range(self.features.count):
            if touched[feature]:
                touched[feature] = False
                self.deposit(part.slot, feature,
                             self.tallies[thread] + self.grid.first_cell[feature] * self.pool.n_words)
                part.slot.filled[feature] = True
        unlock(self.lock_of(part.slot, page.n_tiles))

    cdef void deposit(self, Slot* slot, int feature, int64_t* tally) noexcept nogil:
        # Adds one feature's tally to the histogram in `slot`, and zeroes the tally. The caller marks it as filled.
        cdef FeatureHistogram cells
        cells.words, cells.stride = slot.words + self.grid.first_cell[feature], self.pool.stride
        cells.count = self.grid.n_cells[feature]
        self.loops.cumulate(tally, self.pool.n_words, &cells, slot.filled[feature])

    cdef Lock* lock_of(self, const Slot* slot, int group) noexcept nogil:
        return &self.locks[(17 * (slot - self.pool.slots) + group) % N_LOCKS]

    cdef int exchange(self, Node** nodes, int count) except -1:
        # Sums the nodes' histograms over all workers, in one all-reduce. Unfilled features are zeroed first.
        cdef Slot* slot
        cdef FeatureHistogram cells
        cdef int index, feature, w
        for index in range(count):
            slot = &self.pool.slots[nodes[index].slot]
            for feature in range(self.features.count):
                if slot.filled[feature]:
                    continue
                cells = self.cells(slot, feature)
                for w in range(self.pool.n_words):
                    memset(cells.words + w * cells.stride, 0, 8 * cells.count)
                slot.filled[feature] = True
        size = self.pool.n_words * self.pool.stride
        histograms = self.pool.storage[:self.pool.capacity * size].reshape(-1, size)
        slots = [nodes[index].slot for index in range(count)]
        histograms[slots] = self.communicator.sum(histograms[slots])
        return 0
