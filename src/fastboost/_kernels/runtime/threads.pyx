"""Running independent tasks on threads."""
from cython.parallel cimport prange, threadid


cdef enum:
    CHUNKS_PER_THREAD = 8  # enough to even out the load, and few enough to cost nothing


ctypedef struct Blocks:
    BlockTask task
    void* job
    Py_ssize_t n_items
    Py_ssize_t block_size
    Py_ssize_t chunk_size  # a whole number of blocks


cdef void run_tasks(Task task, void* job, Py_ssize_t count, int n_threads) noexcept nogil:
    # Calls the task once for each index below `count`, in any order.
    cdef Py_ssize_t index
    if n_threads == 1 or count == 1:  # even a team of one costs a microsecond, which is as much as a small node
        for index in range(count):
            task(job, index, 0)
    else:
        for index in prange(count, num_threads=n_threads, schedule="dynamic"):
            task(job, index, threadid())


cdef void run_chunk(void* job, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const Blocks* blocks = <const Blocks*>job
    cdef Py_ssize_t start = chunk * blocks.chunk_size, end = min(start + blocks.chunk_size, blocks.n_items)
    while start < end:
        blocks.task(blocks.job, start, min(blocks.block_size, end - start), thread)
        start += blocks.block_size


cdef void run_blocks(BlockTask task, void* job, Py_ssize_t n_items, Py_ssize_t block_size,
                     int n_threads) noexcept nogil:
    # Calls the task once for each block of consecutive items. Only the last block may be short.
    cdef Py_ssize_t per_chunk = max(1, ceil_div(n_items, block_size * CHUNKS_PER_THREAD * n_threads))
    cdef Blocks blocks = Blocks(task, job, n_items, block_size, per_chunk * block_size)
    run_tasks(run_chunk, &blocks, ceil_div(n_items, blocks.chunk_size), n_threads)
