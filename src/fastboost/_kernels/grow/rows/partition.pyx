"""A stable partition of a node's row indices between its children, in two steps.

    rows        3 4 6 7 9       `separate` works on any run of rows independently, so threads can share a node:
    separated   3 7 9 | 6 4     left rows are written forward from the start, and right rows backward from the end.
    rows        3 7 9 | 4 6     `rejoin` copies each run to its final place, once all runs' counts are known.

`sweep` divides rows among all the leaves of a tree at once, for `labels.pyx`.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from fastboost._kernels.grow.loops cimport SWEPT_ROWS, BinColumn, Move, PartitionLoops, RowSlice, bin_t
from fastboost._kernels.grow.rows.pages cimport rows_below


cdef extern from "vectors.h" nogil:
    void deal_eight "fb_deal_eight"(const uint32_t* rows, const uint8_t* order, uint32_t* front, uint32_t* back)
    unsigned positive_eight "fb_positive_eight"(const double* values)


ctypedef struct Deal:  # a permutation of eight rows: those that go left in order, then the others in reverse
    uint8_t order[8]
    uint8_t n_left


cdef Deal[256] deals  # indexed by the bit mask of the rows that go left
for left_mask in range(256):
    lefts = [lane for lane in range(8) if left_mask >> lane & 1]
    deals[left_mask].order = lefts + [lane for lane in range(7, -1, -1) if lane not in lefts]
    deals[left_mask].n_left = len(lefts)


cdef Py_ssize_t separate_dense(const bin_t* bins, const uint8_t* goes_left, const uint32_t* rows, Py_ssize_t count,
                               uint32_t* out) noexcept nogil:
    # `separate` for a dense column. Every row is written to both ends of `out`, and only one end advances, so there is
    # no branch to mispredict. The rows' sides are looked up in a loop of their own, so that those loads overlap.
    cdef Py_ssize_t i = 0, eight, n_eights, lane, n_left = 0
    cdef uint8_t[128] masks
    cdef unsigned mask
    while i + 16 <= count:
        n_eights = min((count - i) // 8 - 1, 128)
        for eight in range(n_eights):
            mask = 0
            for lane in range(7, -1, -1):
                mask = 2 * mask + goes_left[bins[rows[i + 8 * eight + lane]]]
            masks[eight] = mask
        for eight in range(n_eights):
            deal_eight(rows + i, deals[masks[eight]].order, out + n_left, out + count - 8 - i + n_left)
            i, n_left = i + 8, n_left + deals[masks[eight]].n_left
    for i in range(i, count):
        out[n_left] = out[count - 1 - i + n_left] = rows[i]
        n_left += goes_left[bins[rows[i]]]
    return n_left


cdef Py_ssize_t separate_sparse(const BinColumn* column, const uint8_t* goes_left, const RowSlice* rows,
                                uint32_t* out) noexcept nogil:
    # `separate` for a sparse column. The rows between two entries all follow the common bin, and are copied as a run.
    cdef const uint32_t* numbers = rows.numbers
    cdef Py_ssize_t count = rows.count, done = 0, n_left = 0, place, k
    cdef Py_ssize_t entry = rows_below(column.entry_rows, column.n_entries, numbers[0] - rows.page_start)
    cdef uint8_t common_goes_left = goes_left[column.common_bin]
    while done < count:
        while entry < column.n_entries and (goes_left[column.entry_bins[entry]] == common_goes_left
                                            or column.entry_rows[entry] + rows.page_start < numbers[done]):
            entry += 1
        place = count
        if entry < column.n_entries:
            k = column.entry_rows[entry] + rows.page_start
            place = done + rows_below(numbers + done, min(count - done, k - numbers[done]), k)
        if common_goes_left:
            memcpy(out + n_left, numbers + done, (place - done) * 4)
            n_left += place - done
        else:
            for k in range(done, place):
                out[count - 1 - k + n_left] = numbers[k]
        done = place
        if place < count and numbers[place] == column.entry_rows[entry] + rows.page_start:
            out[count - 1 - place + n_left if common_goes_left else n_left] = numbers[place]
            n_left += not common_goes_left
            done += 1
    return n_left


cdef Py_ssize_t separate(const BinColumn* column, const uint8_t* goes_left, const RowSlice* rows,
                         uint32_t* out) noexcept nogil:
    # Writes the rows that go left to the start of `out`, and the others in reverse to its end. Returns the number that
    # go left. `goes_left` holds 0 or 1 for each value that `column` can store. `rows` must not be empty.
    if column.bytes:
        return separate_dense(column.bytes - rows.page_start, goes_left, rows.numbers, rows.count, out)
    if column.shorts:
        return separate_dense(column.shorts - rows.page_start, goes_left, rows.numbers, rows.count, out)
    return separate_sparse(column, goes_left, rows, out)


cdef Py_ssize_t separate_weighted(const double* weights, Py_ssize_t first, Py_ssize_t count,
                                  uint32_t* out) noexcept nogil:
    # `separate` for the `count` consecutive rows from `first`, where those of positive weight go left.
    cdef Py_ssize_t i = 0, n_left = 0
    cdef uint32_t lane, mask
    cdef uint32_t[8] rows
    while i + 16 <= count:
        mask = positive_eight(weights + first + i)
        for lane in range(8):
            rows[lane] = <uint32_t>(first + i) + lane
        deal_eight(rows, deals[mask].order, out + n_left, out + count - 8 - i + n_left)
        i, n_left = i + 8, n_left + deals[mask].n_left
    for i in range(i, count):
        out[n_left] = out[count - 1 - i + n_left] = first + i
        n_left += weights[first + i] > 0
    return n_left


cdef void tally_window(const uint8_t* bins, uint8_t first, uint8_t span, const RowSlice* rows,
                       int64_t* tally) noexcept nogil:
    # Adds those of `rows` whose bin is in [first, first + span] to `tally`, (span + 1, words). They are listed first,
    # without a branch.
    cdef uint32_t[SWEPT_ROWS] inside
    cdef const uint32_t* numbers = rows.numbers
    cdef const int64_t* words = rows.words.start
    cdef Py_ssize_t i, w, n_inside, start = 0, n_words = rows.words.n_words, size = n_words + rows.words.counts_one
    bins -= rows.page_start
    while start < rows.count:
        n_inside = 0
        for i in range(start, min(start + SWEPT_ROWS, rows.count)):
            inside[n_inside] = numbers[i]
            n_inside += <uint8_t>(bins[numbers[i]] - first) <= span
        for w in range(size):
            for i in range(n_inside):
                tally[(bins[inside[i]] - first) * size + w] += words[inside[i] * n_words + w] if w < n_words else 1
        start += SWEPT_ROWS


cdef void rejoin(const uint32_t* separated, Py_ssize_t count, Py_ssize_t n_left, uint32_t* left,
                 uint32_t* right) noexcept nogil:
    # Copies the output of `separate` to `left` and `right`, both in ascending order.
    cdef Py_ssize_t i
    memcpy(left, separated, n_left * 4)
    for i in range(count - n_left):
        right[i] = separated[count - 1 - i]


cdef void sweep(const Move* moves, const int32_t* leaf_of_group, Py_ssize_t start, Py_ssize_t count,
                int32_t* leaves) noexcept nogil:
    # Puts `count` rows from `start`, at most SWEPT_ROWS, in group 0, makes the `moves` in order, and writes each row's
    # leaf to `leaves`. The inner loop is on bytes and has no branch, so it vectorises. A move without bins ends the
    # list: given a count, GCC merges two moves' loops, and then fails to vectorise them.
    cdef uint8_t[SWEPT_ROWS] groups
    cdef const uint8_t* bins
    cdef Move move
    cdef Py_ssize_t row
    cdef uint8_t change
    memset(groups, 0, count)
    while moves.bins:
        move, moves = moves[0], moves + 1
        bins, change = move.bins + start, move.source ^ move.target
        for row in range(count):
            groups[row] ^= (change if groups[row] == move.source else 0) & (
                0xFF if <uint8_t>(bins[row] - move.first) <= move.span else 0)
    for row in range(count):
        leaves[row] = leaf_of_group[groups[row]]


cdef PartitionLoops loops = PartitionLoops(separate_weighted, separate, tally_window, rejoin, sweep)
LOOPS = PyCapsule_New(&loops, b"PartitionLoops", NULL)
