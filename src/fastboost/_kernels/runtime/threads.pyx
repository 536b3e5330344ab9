"""Running independent tasks on the threads of `pool.h`."""

cdef extern from "pool.h" nogil:
    int fb_thread_cap
    void fb_run(Task task, void* job, Py_ssize_t count, int n_threads)
    void fb_allow_core(int core)
    void fb_survive_forks()

fb_survive_forks()


cdef enum:
    MIN_WORK = 6000  # nanoseconds for each thread, which pay for handing it over
    CHUNKS_PER_THREAD = 8  # enough to even out the load, and few enough to cost nothing


ctypedef struct Blocks:
    BlockTask task
    void* job
    Py_ssize_t n_items
    Py_ssize_t block_size
    Py_ssize_t chunk_size  # a whole number of blocks


cdef void run_tasks(Task task, void* job, Py_ssize_t count, int n_threads) noexcept nogil:
    # Calls the task once for each index below `count`, in any order.
    fb_run(task, job, count, capped(n_threads))


cdef inline int capped(int n_threads) noexcept nogil:
    return min(n_threads, fb_thread_cap) if n_threads > 1 and fb_thread_cap else n_threads


cdef int threads_for(int n_threads, double work) noexcept nogil:
    # As many as have enough to do. `work` is in nanoseconds, roughly.
    return capped(<int>max(1.0, min(<double>n_threads, work / MIN_WORK)))


def cap_threads(int count):
    """Let the kernels that this thread calls use at most that many threads; 0 lifts the cap."""
    global fb_thread_cap
    fb_thread_cap = count


def allow_cores(cores):
    """Let helpers that start from now on run on these cores, whatever their caller is bound to."""
    for core in cores:
        fb_allow_core(core)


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
