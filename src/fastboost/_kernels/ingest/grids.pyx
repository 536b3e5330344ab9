"""Bucket indexes over sorted bin edges, which speed up binning in fitting and in prediction."""
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from fastboost._kernels.runtime.memory cimport allocate

import numpy as np


cdef enum:
    BUCKETS_PER_EDGE = 4


cdef void lay_out(Grid* grid, const double* edges, int32_t count, int32_t* first_edge) noexcept nogil:
    # Builds `grid` over `count` edges, with its buckets stored in `first_edge`. The buckets span all but the outermost
    # edges, which are often outliers or infinite.
    cdef int32_t edge, bucket = 0, max_in_bucket = 0, n_buckets = BUCKETS_PER_EDGE * count
    cdef int32_t margin = (count + 120) // 128 if count > 3 else 0
    cdef double low = edges[margin], high = edges[max(count - 2 - margin, 0)]
    cdef double scale = (n_buckets - 2) / (high - low)
    grid[0] = Grid(edges, first_edge, 0, 0, n_buckets - 1, count - 1, 0)
    if isfinite(scale) and scale > 0 and isfinite(low - 1.5 / scale):
        grid.origin, grid.scale = low - 1.5 / scale, scale
    for edge in range(count - 1):
        while bucket <= bucket_of(grid, edges[edge]):
            first_edge[bucket] = edge
            bucket += 1
        max_in_bucket = max(max_in_bucket, edge + 1 - first_edge[bucket - 1])
    for bucket in range(bucket, n_buckets):
        first_edge[bucket] = count - 1
    while 2 * grid.first_step <= max_in_bucket and max_in_bucket:
        grid.first_step = max(1, 2 * grid.first_step)


cdef class Grids:
    """Search indexes that find a value's bin quickly: one `Grid` (see `grids.pxd`) for each feature.

    Feature i has the ascending bin edges edges[starts[i]:starts[i] + counts[i]]. A numeric feature's edges end in
    infinity. A categorical feature's edges are category codes, and need not end in infinity.
    """

    def __init__(self, const double[::1] edges, const int64_t[::1] starts, const int32_t[::1] counts):
        cdef Py_ssize_t index
        self.buffers = [edges]
        self.grids = <Grid*>allocate(self.buffers, starts.shape[0], sizeof(Grid))
        cdef int32_t* buckets = <int32_t*>allocate(self.buffers, np.sum(counts), 4 * BUCKETS_PER_EDGE)
        for index in range(starts.shape[0]):
            lay_out(&self.grids[index], &edges[starts[index]], counts[index], buckets)
            buckets += BUCKETS_PER_EDGE * counts[index]
