"""Histogram accumulation.

Rows are added into a *tally*: a thread's own scratch of (cells, n_words), all zero between uses. `cumulate` then
moves each feature's tally into a histogram, as running sums. No sum overflows: see `tree/fixed_point.py`.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from fastboost._kernels.loops cimport BYTE_CELLS, Entries, HistogramLoops, Rows, Tile
from fastboost._kernels.structs cimport Cells
from fastboost._kernels.threads cimport prefetch


cdef extern from "vectors.h" nogil:
    void running_sum "fb_running_sum"(const int64_t* values, int64_t* sums, Py_ssize_t count)


cdef enum:
    BLOCK = 2048  # rows at a time: they stay in the L2 cache while each group of columns passes over them
    GROUP = 8  # columns at a time: their tallies stay in the L1 cache


ctypedef struct One:
    int64_t words[1]

ctypedef struct Two:
    int64_t words[2]

ctypedef struct Three:
    int64_t words[3]

ctypedef fused cell_t:
    One
    Two
    Three

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef inline void add(cell_t* cell, cell_t row) noexcept nogil:
    cdef size_t w
    for w in range(sizeof(cell_t) // 8):
        cell.words[w] += row.words[w]


cdef inline void tally_group(const bin_t* bins, Py_ssize_t width, const int32_t* columns, const int n_columns,
                             const uint32_t* rows, const cell_t* gradients, Py_ssize_t count,
                             cell_t* tally) noexcept nogil:
    # A 16-bit bin is stored as its cell in the tally, so those columns need no spacing.
    cdef Py_ssize_t i, k, spacing = BYTE_CELLS if bin_t is uint8_t else 0
    cdef Py_ssize_t[GROUP] places
    cdef const bin_t* row
    cdef cell_t gradient
    for k in range(n_columns):
        places[k] = columns[k]
    for i in range(count):
        row = bins + rows[i] * width
        gradient = gradients[rows[i]]
        for k in range(n_columns):
            add(tally + k * spacing + row[places[k]], gradient)


cdef void tally_columns(const bin_t* bins, Py_ssize_t width, const int32_t* columns, int n_columns,
                        const uint32_t* rows, const cell_t* gradients, Py_ssize_t count, cell_t* tally) noexcept nogil:
    # A constant count unrolls the inner loop.
    if n_columns == 8:
        tally_group(bins, width, columns, 8, rows, gradients, count, tally)
    elif n_columns == 7:
        tally_group(bins, width, columns, 7, rows, gradients, count, tally)
    elif n_columns == 6:
        tally_group(bins, width, columns, 6, rows, gradients, count, tally)
    elif n_columns == 5:
        tally_group(bins, width, columns, 5, rows, gradients, count, tally)
    elif n_columns == 4:
        tally_group(bins, width, columns, 4, rows, gradients, count, tally)
    elif n_columns == 3:
        tally_group(bins, width, columns, 3, rows, gradients, count, tally)
    elif n_columns == 2:
        tally_group(bins, width, columns, 2, rows, gradients, count, tally)
    else:
        tally_group(bins, width, columns, 1, rows, gradients, count, tally)


cdef void tally_blocks(const bin_t* bins, Py_ssize_t width, const int32_t* columns, int n_columns, const Rows* rows,
                       cell_t* tally) noexcept nogil:
    cdef const cell_t* gradients = <const cell_t*>rows.words
    cdef Py_ssize_t start = 0, count, spacing = BYTE_CELLS if bin_t is uint8_t else 0
    cdef int group, first, n_groups = (n_columns + GROUP - 1) // GROUP
    bins -= rows.page_start * width
    while start < rows.count:
        count = min(<Py_ssize_t>BLOCK, rows.count - start)
        for group in range(n_groups):
            first = group * n_columns // n_groups
            tally_columns(bins, width, columns + first, (group + 1) * n_columns // n_groups - first,
                          rows.numbers + start, gradients, count, tally + first * spacing)
        start += count


cdef void tally_either(const Tile* tile, const int32_t* columns, int n_columns, const Rows* rows,
                       cell_t* tally) noexcept nogil:
    if tile.is_short:
        tally_blocks(<const uint16_t*>tile.bins, tile.width, columns, n_columns, rows, tally)
    else:
        tally_blocks(<const uint8_t*>tile.bins, tile.width, columns, n_columns, rows, tally)


cdef void tally_tile(const Tile* tile, const int32_t* columns, int n_columns, const Rows* rows,
                     int64_t* tally) noexcept nogil:
    # The k-th of the given byte columns lands at cell k * BYTE_CELLS.
    if rows.n_words == 1:
        tally_either(tile, columns, n_columns, rows, <One*>tally)
    elif rows.n_words == 2:
        tally_either(tile, columns, n_columns, rows, <Two*>tally)
    else:
        tally_either(tile, columns, n_columns, rows, <Three*>tally)


cdef void tally_stored(const Entries* entries, const int64_t* first_cell, const Rows* rows, cell_t* tally,
                       uint8_t* touched) noexcept nogil:
    cdef const int64_t* starts = entries.starts - rows.page_start
    cdef const uint32_t* features = entries.places
    cdef const uint16_t* bins = entries.bins
    cdef Py_ssize_t i, entry, row
    cdef cell_t gradient
    for i in range(rows.count):
        row = rows.numbers[i]
        gradient = (<const cell_t*>rows.words)[row]
        for entry in range(starts[row], starts[row + 1]):
            add(tally + first_cell[features[entry]] + bins[entry], gradient)
            touched[features[entry]] = True


cdef void tally_entries(const Entries* entries, const int64_t* first_cell, const Rows* rows, int64_t* tally,
                        uint8_t* touched) noexcept nogil:
    if rows.n_words == 1:
        tally_stored(entries, first_cell, rows, <One*>tally, touched)
    elif rows.n_words == 2:
        tally_stored(entries, first_cell, rows, <Two*>tally, touched)
    else:
        tally_stored(entries, first_cell, rows, <Three*>tally, touched)


cdef void cumulate(int64_t* tally, int n_words, const Cells* cells, bint add) noexcept nogil:
    # Writes the tally's running sums to the cells, or adds them, and clears it.
    cdef Py_ssize_t w, cell, count = cells.count
    cdef int64_t total
    cdef int64_t* sums
    if n_words == 1 and not add:
        running_sum(tally, cells.words, count)
    else:
        for w in range(n_words):
            sums = cells.words + w * cells.stride
            total = 0
            for cell in range(count):
                total += tally[cell * n_words + w]
                sums[cell] = total + (sums[cell] if add else 0)
    memset(tally, 0, count * n_words * 8)


cdef void subtract(const Cells* whole, const Cells* part, int n_words) noexcept nogil:
    cdef Py_ssize_t w, cell, count = whole.count
    cdef int64_t* rest
    cdef const int64_t* taken
    for w in range(n_words):
        rest, taken = whole.words + w * whole.stride, part.words + w * part.stride
        for cell in range(count):
            rest[cell] -= taken[cell]


cdef void restore_bin(const Cells* cells, int common_bin, const int64_t* total, int n_words,
                      const Cells* out) noexcept nogil:
    # A sparse feature's commonest bin is never tallied: it holds whatever the other bins lack of the node's total.
    cdef Py_ssize_t w, cell, count = cells.count
    cdef int64_t rest
    cdef const int64_t* sums
    cdef int64_t* restored
    for w in range(n_words):
        sums, restored = cells.words + w * cells.stride, out.words + w * out.stride
        rest = total[w] - sums[count - 1]
        for cell in range(count):
            restored[cell] = sums[cell] + (rest if cell >= common_bin else 0)


cdef HistogramLoops loops = HistogramLoops(tally_tile, tally_entries, cumulate, subtract, restore_bin)
LOOPS = PyCapsule_New(&loops, b"HistogramLoops", NULL)
