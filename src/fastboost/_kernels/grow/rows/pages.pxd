from libc.stdint cimport int32_t, uint32_t

from fastboost._kernels.grow.loops cimport BinColumn, SparseBins, Tile


cdef inline Py_ssize_t rows_below(const uint32_t* rows, Py_ssize_t count, Py_ssize_t limit) noexcept nogil:
    # How many of these ascending numbers are under the limit.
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


ctypedef struct Digit:  # where a feature is in its tile's rows, in which features with few bins share a byte
    int32_t column
    int32_t lowest  # the bin that the digit 0 stands for
    int32_t radix  # 0 if the column is not shared in this way
    int32_t step  # the digit is byte // step % radix
    int32_t n_values  # of the byte


ctypedef struct PageView:
    Py_ssize_t start
    Py_ssize_t end
    int n_tiles
    Tile* tiles
    const void** tile_columns  # each tile again, column by column
    const int32_t* tile_of  # by feature; n_tiles for one that is stored as entries
    const int32_t* column_of
    const int32_t* shift_of  # a column stores shift + bin
    const Digit* digits
    const int32_t* features  # in order of tile and column
    const int32_t* tile_starts  # where each tile's begin among those, then where the entries' do
    bint has_entries
    SparseBins by_row
    SparseBins by_column


cdef BinColumn column_of(const PageView* page, int feature, int common_bin) noexcept nogil


cdef class PageSource:
    cdef list pages
    cdef list buffers
    cdef PageView* views
    cdef int count
    cdef bint on_disk
    cdef int done_with(self, int page) except -1 nogil
