"""Dividing a node's rows between its children, in two steps that keep them ascending.

    rows        3 4 6 7 9           `separate` works on any run of rows by itself, so threads can share a node;
    separated   3 7 9 | 6 4         the left ones go forward from the start, and the right ones back from the end
    rows        3 7 9 | 4 6         `rejoin` copies each run to its place, once all the counts are known
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from fastboost._kernels.loops cimport Column, PartitionLoops, Rows
from fastboost._kernels.pages cimport rows_below

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef Py_ssize_t separate_dense(const bin_t* bins, const uint8_t* goes_left, const uint32_t* rows, Py_ssize_t count,
                               uint32_t* out) noexcept nogil:
    # Every row is written to both ends, and only one end moves on: no branch to mispredict.
    cdef Py_ssize_t i, n_left = 0
    cdef uint32_t row
    for i in range(count):
        row = rows[i]
        out[n_left] = row
        out[count - 1 - i + n_left] = row
        n_left += goes_left[bins[row]]
    return n_left


cdef Py_ssize_t separate_sparse(const Column* column, const uint8_t* goes_left, const Rows* rows,
                                uint32_t* out) noexcept nogil:
    # Rows between two stored entries all go the common way, and are copied as a run.
    cdef const uint32_t* numbers = rows.numbers
    cdef Py_ssize_t count = rows.count, done = 0, n_left = 0, place, k
    cdef Py_ssize_t entry = rows_below(column.entry_rows, column.n_entries, numbers[0] - rows.page_start)
    cdef uint8_t common_way = goes_left[column.common_bin]
    while done < count:
        while entry < column.n_entries and (goes_left[column.entry_bins[entry]] == common_way
                                            or column.entry_rows[entry] + rows.page_start < numbers[done]):
            entry += 1
        place = count
        if entry < column.n_entries:
            k = column.entry_rows[entry] + rows.page_start
            place = done + rows_below(numbers + done, min(count - done, k - numbers[done]), k)
        if common_way:
            memcpy(out + n_left, numbers + done, (place - done) * 4)
            n_left += place - done
        else:
            for k in range(done, place):
                out[count - 1 - k + n_left] = numbers[k]
        done = place
        if place < count and numbers[place] == column.entry_rows[entry] + rows.page_start:
            out[count - 1 - place + n_left if common_way else n_left] = numbers[place]
            n_left += not common_way
            done += 1
    return n_left


cdef Py_ssize_t separate(const Column* column, const uint8_t* goes_left, const Rows* rows,
                         uint32_t* out) noexcept nogil:
    # goes_left has 0 or 1 for each stored value. Takes at least one row, and returns how many go left.
    if column.bytes:
        return separate_dense(column.bytes - rows.page_start, goes_left, rows.numbers, rows.count, out)
    if column.shorts:
        return separate_dense(column.shorts - rows.page_start, goes_left, rows.numbers, rows.count, out)
    return separate_sparse(column, goes_left, rows, out)


cdef void rejoin(const uint32_t* separated, Py_ssize_t count, Py_ssize_t n_left, uint32_t* left,
                 uint32_t* right) noexcept nogil:
    cdef Py_ssize_t i
    memcpy(left, separated, n_left * 4)
    for i in range(count - n_left):
        right[i] = separated[count - 1 - i]


cdef PartitionLoops loops = PartitionLoops(separate, rejoin)
LOOPS = PyCapsule_New(&loops, b"PartitionLoops", NULL)
