from libc.stdint cimport int32_t

from fastboost._kernels.runtime.maths cimport clip


cdef enum:
    MAX_VALUES = 512  # the most values in one call of `locate`


ctypedef struct Grid:
    # An index for finding a value among sorted bin edges. Equal-width buckets give the first candidate edge, and a
    # short binary search does the rest: usually one step, where searching 255 edges takes eight.
    const double* edges  # ascending; the last is infinite, except that a categorical feature's may be a category code
    const int32_t* first_edge  # by bucket: the index of the first edge in that bucket or a later one
    double origin
    double scale  # buckets per unit of value
    double last_bucket
    int32_t last_edge
    int32_t first_step  # The binary search starts with a power of two that covers the fullest bucket, or 0.


cdef inline int32_t bucket_of(const Grid* grid, double x) noexcept nogil:
    # Returns the bucket of `x`; 0 for NaN. The search relies only on this being non-decreasing in `x`.
    cdef double place = (x - grid.origin) * grid.scale
    return <int32_t>clip(place if place > 0 else 0, 0, grid.last_bucket)


cdef inline void locate(const Grid* shared, const double* values, Py_ssize_t count, int32_t* bins) noexcept nogil:
    # bins[i] = 1 + the number of edges below values[i], or 0 for NaN. Each loop is simple enough to vectorise.
    cdef Grid grid = shared[0]
    cdef Py_ssize_t i
    cdef int32_t step = grid.first_step
    cdef int32_t[MAX_VALUES] places
    for i in range(count):
        places[i] = bucket_of(&grid, values[i])
    for i in range(count):
        places[i] = grid.first_edge[places[i]]
    while step:
        for i in range(count):
            places[i] += step if grid.edges[min(places[i] + step - 1, grid.last_edge)] < values[i] else 0
        step //= 2
    for i in range(count):
        bins[i] = places[i] + 1 if values[i] == values[i] else 0


cdef class Grids:
    cdef list buffers
    cdef Grid* grids
