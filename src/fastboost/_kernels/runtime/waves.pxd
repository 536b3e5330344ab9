"""Long compiled calls, divided into short *waves* of work between which Python handles signals such as Ctrl-C.

A wave is sized from an estimate of its cost. Where it ends changes no result.
"""
from fastboost._kernels.runtime.threads cimport BlockTask, check_interrupts, run_range


cdef enum:
    WAVE_WORK = 50_000_000  # estimated nanoseconds for each thread; an estimate four times too low still gives 0.2 s


cdef inline Py_ssize_t count_in_wave(double cost) noexcept nogil:
    # Returns how many things that take `cost` nanoseconds each one thread does in a wave. It is at least 1.
    return <Py_ssize_t>max(1.0, <double>WAVE_WORK / max(cost, 1.0))


cdef inline int run_wave(BlockTask task, void* job, Py_ssize_t first, Py_ssize_t end, Py_ssize_t block_size,
                         int n_threads) except -1:
    # Does `run_range` without the GIL. Then checks for interrupts.
    with nogil:
        run_range(task, job, first, end, block_size, n_threads)
    return check_interrupts()


cdef inline int run_in_waves(BlockTask task, void* job, Py_ssize_t n_items, Py_ssize_t block_size, double item_cost,
                             int n_threads) except -1:
    # Does `run_blocks` in waves. An item takes about `item_cost` nanoseconds.
    cdef Py_ssize_t first = 0, size = count_in_wave(block_size * item_cost) * block_size * n_threads
    while first < n_items:
        run_wave(task, job, first, min(first + size, n_items), block_size, n_threads)
        first += size
    return 0


cdef inline int count_work(Py_ssize_t* work, Py_ssize_t cost) except -1 nogil:
    # For a serial loop: adds `cost` nanoseconds to work[0], and checks for interrupts whenever that makes a wave.
    work[0] += cost
    if work[0] > WAVE_WORK:
        work[0] = 0
        with gil:
            check_interrupts()
    return 0
