from libc.stdint cimport int32_t, uint32_t

from fastboost._kernels.grow.loops cimport BinColumn, SparseBins, Tile


cdef inline Py_ssize_t rows_below(const uint32_t* rows, Py_ssize_t count, Py_ssize_t limit) noexcept nogil:
    # Returns how many of the `count` ascending `rows` are less than `limit`, by binary search.
    cdef Py_ssize_t half, first = 0
    if count == 0 or rows[0] >= limit:
        return 0
    if rows[count - 1] < limit:
        return count
    while count > 1:
        half = count // 2
        first += half * (rows[first + half] < limit)
        count -= half
    return first + 1


# A feature's place in a row-major tile. Features with few bins are packed as digits of one byte.
ctypedef struct Digit:
    int32_t column  # in the row-major tile
    int32_t lowest  # the bin that the digit 0 stands for
    int32_t radix  # the number of values of the digit; 0 if the column is not packed in this way
    int32_t step  # the digit is byte // step % radix
    int32_t n_values  # the number of values of the whole byte


ctypedef struct PageView:  # pointers into one `Page`, which holds the bins of rows [start, end)
    Py_ssize_t start
    Py_ssize_t end
    int n_tiles
    Tile* tiles
    const void** tile_columns  # each tile again, in column-major order and without packed digits
    const int32_t* tile_of  # by feature: its tile, or n_tiles if it is stored as sparse entries
    const int32_t* column_of  # by feature: its column in the column-major tile
    const int32_t* shift_of  # by feature: its column stores shift + bin
    const Digit* digits  # by feature
    const int32_t* features  # all features, grouped by tile
    const int32_t* tile_starts  # where each tile's group begins in `features`, and then where the sparse features begin
    bint has_entries
    SparseBins by_row  # the sparse entries as CSR
    SparseBins by_column  # the same entries as CSC


cdef BinColumn column_of(const PageView* page, int feature, int common_bin) noexcept nogil


cdef class PageSource:
    cdef list pages
    cdef list buffers
    cdef PageView* views
    cdef int count
    cdef bint on_disk
    cdef int done_with(self, int page) except -1 nogil
